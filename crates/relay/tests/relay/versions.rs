//! Builds that differ, and clients that are not ours.

use exeunt_exit_evidence::{Ending, ExitSource, Incarnation};
use exeunt_host::{Event, Host, HostError, Input, StatusRule, View};
use exeunt_screen::{Appearance, State};
use futures_util::TryStreamExt;
use serde_json::{Value, json};

use crate::support::{LIVE, Machine, ending, sh, start};
use crate::wire::{Net, Raw, replace_text};

/// A release that changes what these mean, or needs more, strands the clients of earlier ones.
#[tokio::test]
async fn the_requests_in_the_manual_work_as_written() {
    let machine = Machine::new();
    let mut client = Raw::new(&machine).await;
    let id = format!("job@{}", Incarnation::mint().unwrap());
    let manual = include_str!("../../../../docs/protocol.md");
    let requests = manual.lines().filter_map(|line| line.strip_prefix("→ "));
    let mut replies = Vec::new();
    for request in requests {
        let request: Value = serde_json::from_str(&request.replace("ID", &id)).unwrap();
        let reply = client.ask(request.clone()).await;
        assert!(reply.get("ok").is_some(), "{request}: {reply}");
        replies.push((request, reply));
    }
    let (_, waited) = replies.iter().find(|(request, _)| request.get("wait").is_some()).unwrap();
    assert_eq!(waited["ok"]["verdict"]["exited"]["exit"]["ending"], json!({"code": 7}));
    let mut names =
        Vec::from_iter(replies.iter().flat_map(|(it, _)| it.as_object().unwrap().keys()));
    let mut known = Net::to(&machine).host().peer().await.unwrap().requests;
    known.retain(|name| name != "send_tty");
    names.sort();
    known.sort();
    assert_eq!(names, Vec::from_iter(&known));
}

#[tokio::test]
async fn an_unknown_request_or_option_is_refused_by_name() {
    let machine = Machine::new();
    let mut client = Raw::new(&machine).await;
    let id = start(&*machine.host, sh("read x")).await;
    let grace = json!({"secs": 0, "nanos": 0});
    for (request, named) in [
        (json!({"hibernate": {"id": id}}), "hibernate"),
        (json!({"stop": {"id": id, "grace": grace, "only_if_idle": true}}), "only_if_idle"),
        (json!({"attach": {"id": id, "view": {"as_guest": true}}}), "as_guest"),
        (json!({"stop": {"id": id.name(), "grace": grace}}), "name@incarnation"),
        (json!({"stop": {"grace": grace}}), "`id`"),
    ] {
        let error = &client.ask(request).await["error"];
        assert_eq!(error["code"], "unsupported");
        assert!(error["message"].as_str().unwrap().contains(named), "{error}");
    }
    assert_eq!(machine.host.inspect(&id).await, Ok(LIVE));
}

/// An earlier relay refuses a field that it does not know, and must not be sent one needlessly.
#[test]
fn status_rules_and_prompts_are_fields_that_only_their_users_send() {
    let rules = [StatusRule::screen(State::Blocked, "Sure")];
    assert!(json!(sh("true")).get("status_rules").is_none());
    assert!(json!(sh("true").status_rules(rules))["status_rules"].is_array());
    assert!(json!(Input::text("a").submit(true)).get("is_prompt").is_none());
    assert_eq!(json!(Input::prompt("a"))["is_prompt"], true);
}

#[tokio::test]
async fn a_relay_of_another_protocol_is_incompatible() {
    let machine = Machine::new();
    let net = Net::to(&machine);
    *net.rewrite.lock() = |sent| replace_text(sent, r#""protocols":[1]"#, r#""protocols":[2,3]"#);
    let refusal = net.host().identity().await.unwrap_err();
    assert_eq!(
        refusal.to_string(),
        "far is incompatible: it speaks protocol [2, 3], and this build 1"
    );
    *net.rewrite.lock() =
        |sent| replace_text(sent, r#""protocols":[1]"#, r#""new":0,"protocols":[2,1]"#);
    net.host().identity().await.unwrap();
}

#[tokio::test]
async fn what_a_later_relay_adds_is_no_evidence_and_no_obstacle() {
    let machine = Machine::new();
    let net = Net::to(&machine);
    let host = net.host();
    let id = start(&host, sh("exit 2").pinned(true)).await;

    *net.rewrite.lock() =
        |sent| replace_text(sent, r#""verdict":"#, r#""colour":"red","verdict":"#);
    assert_eq!(ending(&host, &id).await, Some(Ending::Code(2)));

    *net.rewrite.lock() = |sent| replace_text(sent, r#""exited":"#, r#""migrated":"#);
    assert_eq!(host.inspect(&id).await.unwrap_err().code(), "incompatible");
    let events: Vec<Event> = host.events(None, false).await.unwrap().try_collect().await.unwrap();
    assert_eq!(Vec::from_iter(events.iter().map(|event| event.entry.is_some())), [true, false]);

    *net.rewrite.lock() = |sent| replace_text(sent, r#""pinned""#, r#""nailed""#);
    let message = format!("the receipt of {id} is pinned (nailed)");
    assert_eq!(host.remove(&id, false).await, Err(HostError::Internal(message)));
}

#[tokio::test]
async fn a_relay_that_knows_nothing_of_colours_is_not_told_them() {
    let machine = Machine::new();
    let mut white = Appearance::default();
    white.background = Some([255; 3]);
    for (is_old, expected) in [(false, "ffff"), (true, "0000")] {
        let net = Net::to(&machine);
        if is_old {
            *net.rewrite.lock() = |sent| replace_text(sent, r#""send_tty""#, r#""send_old""#);
        }
        let asker =
            sh(r"stty raw -echo; printf '\033]11;?\a'; head -c 13 | tail -c 4").appearance(white);
        let id =
            start(&net.host(), asker.attached(View::default().appearance(white).foreground(true)))
                .await;
        machine.wrote(&id, expected).await;
    }
}
