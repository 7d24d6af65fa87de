//! Links that close, fall silent or are flooded.

use std::time::Duration;

use exeunt_exit_evidence::Ending;
use exeunt_host::{Attachment, Condition, Host, HostError, Input, LogQuery, Typed, View};
use exeunt_relay::Notice;
use exeunt_screen::Size;
use futures_util::{FutureExt, SinkExt};

use crate::support::{Machine, Viewed, ending, sh, soon, start, text_of, until};
use crate::wire::{Cut, LinkState, Net, SHORT_TIMEOUT};

fn keys(text: &str) -> Typed {
    Typed::Keys(text.into())
}

#[tokio::test]
async fn heartbeats_find_a_half_open_link_at_both_ends() {
    let machine = Machine::new();
    let net = Net::to(&machine);
    let host = net.builder().patience(SHORT_TIMEOUT).build();
    let id = start(&*machine.host, machine.sh("gate go; exit 255")).await;
    while host.identity().await.is_err() {}

    net.set(LinkState::Frozen);
    let outage = async {
        until(|| net.notices.has_a_loss()).await;
        machine.open("go");
        net.set(LinkState::Up);
    };
    assert_eq!(tokio::join!(ending(&host, &id), outage).0, Some(Ending::Code(255)));
    assert!(net.notices.has(&Notice::Restored));

    net.set(LinkState::Frozen);
    until(|| net.traffic.lock().relays == 0).await;
}

#[tokio::test(start_paused = true)]
async fn reconnects_back_off_and_give_up() {
    let machine = Machine::new();
    let net = Net::to(&machine);
    let host = net.builder().reconnect_for(Duration::from_secs(600)).build();
    host.identity().await.unwrap();
    net.set(LinkState::Frozen);

    let began = tokio::time::Instant::now();
    assert_eq!(host.wait(sh("").id()).await.unwrap_err().code(), "host_unreachable");
    assert!((600..660).contains(&began.elapsed().as_secs()));
    assert!((20..30).contains(&net.traffic.lock().links));
    assert_eq!(net.notices.0.lock().len(), 1);
}

#[tokio::test]
async fn a_caller_who_stops_polling_holds_nobody_up() {
    let machine = Machine::new();
    let host = Net::to(&machine).host();
    let mut unpolled = Box::pin(host.identity());
    assert!((&mut unpolled).now_or_never().is_none());
    assert_eq!(soon(host.identity()).await, soon(unpolled).await);
}

#[tokio::test]
async fn a_host_that_has_never_answered_is_not_waited_for() {
    let net = Net::to(&Machine::new());
    net.set(LinkState::Down);
    assert_eq!(soon(net.host().wait(sh("").id())).await.unwrap_err().code(), "connection_refused");
}

#[tokio::test]
async fn a_start_that_cannot_be_settled_is_unknown() {
    let machine = Machine::new();
    let net = Net::to(&machine);
    let host = net.builder().patience(SHORT_TIMEOUT).build();
    while host.identity().await.is_err() {}
    net.set(LinkState::Frozen);
    let it = sh("true");
    let (id, (started, ())) = (it.id().clone(), tokio::join!(biased; host.start(it), net.cut()));
    assert!(matches!(started, Err(HostError::StartUnknown { id: unknown, .. }) if unknown == id));
}

#[tokio::test]
async fn a_send_whose_reply_is_lost_is_reported_and_not_repeated() {
    let machine = Machine::new();
    let net = Net::to(&machine);
    let id = start(&*machine.host, sh("exec cat").pipes_with_input()).await;
    // Two greetings, the open and the request come before the reply.
    net.traffic.lock().cut_at = Some((4, Cut::Torn(0)));
    let host = net.builder().patience(Duration::MAX).build();
    assert_eq!(host.send(&id, Input::text("once")).await.unwrap_err().code(), "unanswered");
    host.send(&id, Input::text("").eof(true)).await.unwrap();
    assert_eq!(
        text_of(host.log(&id, LogQuery::default().follow(true)).await.unwrap()).await,
        "once"
    );
}

#[tokio::test]
async fn a_tail_is_where_it_was_when_first_asked_for() {
    let machine = Machine::new();
    let net = Net::to(&machine);
    let host = net.host();
    let id = start(&host, machine.sh("echo old; gate go; seq 3").pipes()).await;
    machine.wrote(&id, "old").await;
    let log = host.log(&id, LogQuery::default().tail(0).follow(true)).await.unwrap();
    net.cut().await;
    machine.open("go");
    ending(&*machine.host, &id).await;
    net.set(LinkState::Up);
    assert_eq!(text_of(log).await, "1\n2\n3\n");
}

#[tokio::test]
async fn a_viewer_gets_just_what_it_missed_even_from_inside_an_escape_sequence() {
    let machine = Machine::new();
    let net = Net::to(&machine);
    let script = r"stty -echo; printf old; gate 1; printf 'seen\033['; gate 2
        printf '31mmissed\033[6n'; gate 3; stty size; exit 3";
    let id = start(&*machine.host, machine.sh(script)).await;
    machine.wrote(&id, "old").await;
    let Attachment { mut output, mut input } =
        net.host().attach(&id, View::default()).await.unwrap();
    let mut viewed = Viewed::default();
    viewed.read(&mut output, Some("old")).await;
    machine.open("1");
    viewed.read(&mut output, Some("seen")).await;

    net.cut().await;
    input.send(Typed::Resized(Size::clamped(50, 9))).await.unwrap();
    machine.open("2");
    machine.wrote(&id, "missed").await;
    net.set(LinkState::Up);
    viewed.read(&mut output, Some("missed")).await;
    machine.open("3");
    viewed.read(&mut output, None).await;
    assert!(viewed.text.ends_with("seen\x1b[31mmissed9 50\r\n"), "{:?}", viewed.text);
    assert_eq!((viewed.repaints, viewed.ending), (1, Some(Ending::Code(3))));
}

#[tokio::test]
async fn a_viewer_whose_place_the_log_has_dropped_is_repainted() {
    let machine = Machine::new();
    let net = Net::to(&machine);
    let it = machine.sh("printf first; gate go; seq 50000; echo last; read x").log_limit(10_000);
    let started = net.host().start(it.attached(View::default())).await.unwrap();
    let (mut output, mut viewed) = (started.attachment.unwrap().output, Viewed::default());
    viewed.read(&mut output, Some("first")).await;
    net.cut().await;
    machine.open("go");
    machine.wrote(&started.worker.id, "last").await;
    net.set(LinkState::Up);
    viewed.read(&mut output, Some("last")).await;
    assert!(viewed.repaints == 1 && viewed.text.len() < 10_000);
}

#[tokio::test]
async fn a_pipe_says_what_the_outage_cost() {
    let machine = Machine::new();
    let net = Net::to(&machine);
    let it = sh("printf a; cat; seq 50000").pipes_with_input().log_limit(10_000);
    let started = net.host().start(it.attached(View::default())).await.unwrap();
    let (mut attachment, mut viewed) = (started.attachment.unwrap(), Viewed::default());
    viewed.read(&mut attachment.output, Some("a")).await;
    net.cut().await;
    let ended = soon(machine.host.wait(&started.worker.id)).await.unwrap().run.unwrap().notes;
    net.set(LinkState::Up);
    viewed.read(&mut attachment.output, None).await;

    let missed = 1..ended.log_end.unwrap() - viewed.text.len() as u64 + 1;
    assert!(ended.input_cut && net.notices.has(&Notice::InputCut));
    assert!(viewed.missed == [missed] && viewed.text.ends_with("50000\n"));
}

#[tokio::test]
async fn keys_of_unknown_fate_are_reported_and_not_resent() {
    let machine = Machine::new();
    let net = Net::to(&machine);
    let it = sh("read x; echo \"<$x>\"").attached(View::default());
    let Attachment { mut output, mut input } =
        net.host().start(it).await.unwrap().attachment.unwrap();
    let mut viewed = Viewed::default();
    let typing = async {
        net.set(LinkState::Frozen);
        input.send(keys("lost")).await.unwrap();
        net.cut().await;
        until(|| net.notices.has(&Notice::InputUnknown(4))).await;
        input.send(keys("ignored")).await.unwrap();
        net.set(LinkState::Up);
        until(|| net.notices.has(&Notice::InputDropped(7))).await;
        input.send(keys("typed\r")).await.unwrap();
    };
    tokio::join!(viewed.read(&mut output, None), typing);
    assert_eq!(viewed.text, "typed\r\n<typed>\r\n");
}

#[tokio::test]
async fn what_is_typed_just_before_leaving_arrives() {
    let machine = Machine::new();
    let it = sh("read x; exit $x").attached(View::default());
    let mut started = Net::to(&machine).host().start(it).await.unwrap();
    started.attachment.take().unwrap().input.send(keys("8\r")).await.unwrap();
    assert_eq!(ending(&*machine.host, &started.worker.id).await, Some(Ending::Code(8)));
}

#[tokio::test]
async fn an_unread_flood_delays_neither_a_keystroke_nor_a_stop() {
    let machine = Machine::new();
    let host = Net::to(&machine).host();
    let flood = start(&host, sh("yes & read x; echo; touch $x; wait").log_limit(8 << 20)).await;
    let _unread = host.log(&flood, LogQuery::default().follow(true)).await.unwrap();
    let mut viewer = host.attach(&flood, View::default()).await.unwrap();
    let past_every_window = Condition::text("y").unwrap().after(6 << 20);
    soon(host.wait_for(&flood, past_every_window)).await.unwrap();

    let typed = machine.path("typed");
    viewer.input.send(keys(&format!("{}\r", typed.display()))).await.unwrap();
    until(|| typed.exists()).await;
    assert!(soon(host.stop(&flood, Duration::ZERO)).await.unwrap().verdict.ending().is_some());
}
