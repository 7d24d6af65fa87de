//! Bells and notifications that nobody was there for.

use serde_json::{Value, json};

use super::{attach, detach, file, send};
use crate::support::{Home, wait_until};

/// Each line that it is sent is a format for `printf`.
const PRINTER: &str = r#"stty -echo; echo ready; while read -r line; do printf "$line"; done"#;

fn notifications(home: &Home) -> Vec<Value> {
    let events = home.events().into_iter().filter(|event| event["type"] == "notification");
    events.map(|event| json!([event["notification"]["message"], event["repeated"]])).collect()
}

#[test]
fn a_notification_needs_the_user_until_the_next_attach() {
    let home =
        Home::with_settings(r#"notify = ["sh", "-c", 'echo "$EXEUNT_MESSAGE" >>"$HOME/told"']"#);
    let id = home.start_ready(&["--name", "w"], PRINTER);
    for (count, output) in [r"\a", r"\033]9;Build done\a", r"\a"].into_iter().enumerate() {
        send(&home, &id, &["--submit", output]);
        wait_until("its event", || notifications(&home).len() > count);
    }
    assert_eq!(
        notifications(&home),
        [json!([null, false]), json!(["Build done", false]), json!([null, true])]
    );
    assert_eq!(home.status(&id)["notification"]["message"], "Build done");
    assert!(home.run(&["status", &id]).passes().text().contains("Build done"));
    let needs = home.run(&["wait", "--needs-me"]).passes().text();
    assert!(needs.contains("notification") && needs.contains("exeunt attach w"), "{needs}");
    wait_until("`notify`", || file(&home, "told") == "w rang the bell\nw says: Build done\n");

    let mut viewer = attach(&home, &id, "ready");
    send(&home, &id, &["--submit", r"\aseen"]);
    viewer.wait_text("seen");
    detach(&mut viewer);
    assert!(viewer.received.contains(&7));
    assert_eq!(home.status(&id)["notification"], Value::Null);
    assert_eq!(home.run(&["ps", "--needs-me", "--json"]).passes().text(), "");
    assert_eq!(notifications(&home).len(), 3);
}

#[test]
fn a_flood_of_bells_is_few_events_and_the_last_notification_is_not_lost() {
    let home = Home::new();
    let id =
        home.start(&[], r"yes $(printf '\a') | head -100000; printf '\033]777;notify;t;last\a'");
    assert_eq!(home.wait(&id)["notification"], json!({"title": "t", "message": "last"}));
    let events = notifications(&home);
    assert!(events.len() < 100 && events.last() == Some(&json!(["last", false])), "{events:?}");
}
