//! What a relay and its link may never do to the evidence.

use std::time::Duration;

use exeunt_exit_evidence::{Ending, ExitSource, Incarnation, Reason, Verdict, WorkerId};
use exeunt_host::{Host, HostError, Input, LogQuery, View};
use exeunt_relay::Relay;
use futures_util::future::{join_all, try_join_all};

use crate::support::{LIVE, Machine, Viewed, ending, name, sh, soon, start, text_of};
use crate::wire::{LinkState, Net, replace_text};

#[tokio::test]
async fn delivery_is_not_consumption() {
    let machine = Machine::new();
    let host = Net::to(&machine).host();
    let started = host.start(sh("printf bye; exit 23").attached(View::default())).await.unwrap();
    let (id, mut viewed) = (started.worker.id, Viewed::default());
    viewed.read(&mut started.attachment.unwrap().output, None).await;

    assert_eq!((&*viewed.text, viewed.ending), ("bye", Some(Ending::Code(23))));
    assert_eq!(ending(&host, &id).await, viewed.ending);
    assert_eq!(host.status(&id).await.unwrap().verdict.ending(), viewed.ending);
    assert_eq!(host.inspect(&id).await.unwrap().ending(), viewed.ending);
    assert_eq!(
        text_of(host.log(&id, LogQuery::default().follow(true)).await.unwrap()).await,
        "bye"
    );
    assert_eq!(machine.host.inspect(&id).await.unwrap().ending(), viewed.ending);
}

#[tokio::test]
async fn a_relay_that_ends_changes_nothing() {
    let machine = Machine::new();
    let net = Net::to(&machine);
    let started = net.host().start(sh("read x; exit $x").attached(View::default())).await.unwrap();
    let id = started.worker.id;
    net.cut().await;

    let worker = machine.host.status(&id).await.unwrap();
    assert_eq!((worker.verdict, worker.run.unwrap().stop_requested), (LIVE, false));
    machine.host.send(&id, Input::text("6\n")).await.unwrap();
    assert_eq!(ending(&*machine.host, &id).await, Some(Ending::Code(6)));
}

#[tokio::test]
async fn a_lost_link_is_an_error_and_never_a_verdict() {
    let machine = Machine::new();
    let net = Net::to(&machine);
    let host = net.builder().reconnect_for(Duration::ZERO).build();
    let id = start(&host, sh("read x")).await;
    let (waited, ()) = tokio::join!(host.wait(&id), net.cut());

    for answer in [
        waited.map(|worker| worker.verdict),
        host.status(&id).await.map(|worker| worker.verdict),
        host.stop(&id, Duration::ZERO).await.map(|worker| worker.verdict),
        host.inspect(&id).await,
    ] {
        assert_eq!(answer.unwrap_err().reason(), Some(Reason::HostUnreachable));
    }
    assert!(host.list().await.is_err());
    net.set(LinkState::Up);
    assert_eq!(host.inspect(&id).await, Ok(LIVE));
}

#[tokio::test]
async fn attach_carries_the_incarnation() {
    let machine = Machine::new();
    let host = Net::to(&machine).host();
    let first = start(&host, sh("true").name(name("shared"))).await;
    ending(&host, &first).await;
    start(&host, sh("read x").name(name("shared"))).await;
    assert_eq!(host.attach(&first, View::default()).await.unwrap_err(), HostError::Ended(first));
}

#[tokio::test]
async fn a_refused_consume_stops_nothing() {
    let machine = Machine::new();
    let net = Net::to(&machine);
    *net.rewrite.lock() = |frame| replace_text(frame, r#""consume","#, "");
    let host = net.host();
    let (live, ended) = (start(&host, sh("read x")).await, start(&host, sh("exit 4")).await);
    ending(&host, &ended).await;

    for id in [&live, &ended] {
        let refusal = host.consume(id).await.unwrap_err();
        assert!(matches!(&refusal, HostError::Unsupported(why) if why.contains("`consume`")));
    }
    assert_eq!(host.inspect(&live).await, Ok(LIVE));
    assert_eq!(ending(&host, &ended).await, Some(Ending::Code(4)));
}

#[tokio::test]
async fn a_changed_host_is_asked_nothing() {
    let (old, new) = (Machine::new(), Machine::new());
    let net = Net::to(&old);
    let host = net.host();
    let (id, expected) = (start(&host, sh("read x")).await, host.identity().await.unwrap());
    let found = new.host.identity().await.unwrap();
    let changed = HostError::HostChanged { expected, found };

    let replace_host = async {
        *net.relay.lock() = Relay::new(new.host.clone());
        net.cut().await;
        net.set(LinkState::Up);
    };
    assert_eq!(tokio::join!(soon(host.wait(&id)), replace_host).0, Err(changed.clone()));
    assert_eq!(host.seal(&id).await, Err(changed.clone()));
    assert_eq!(net.host().pinned(expected).identity().await, Err(changed));
    assert_eq!(host.pinned(found).identity().await, Ok(found));
    // No seal was left there.
    start(&*new.host, sh("true").with_id(id)).await;
}

#[tokio::test]
async fn a_state_directory_replaced_under_a_relay_is_another_host() {
    let machine = Machine::new();
    let host = Net::to(&machine).host();
    let id = WorkerId::new(name("w"), Incarnation::mint().unwrap());
    host.identity().await.unwrap();
    std::fs::remove_file(machine.path("state/identity")).unwrap();
    assert_eq!(host.seal(&id).await.unwrap_err().code(), "host_changed");
    assert_eq!(host.inspect(&id).await.unwrap_err().code(), "host_changed");
}

#[tokio::test]
async fn an_exit_of_another_run_is_not_believed() {
    let machine = Machine::new();
    let net = Net::to(&machine);
    let host = net.host();
    let id = start(&host, sh("true")).await;
    ending(&host, &id).await;
    *net.rewrite.lock() = |frame| replace_text(frame, r#""of":"0"#, r#""of":"1"#);
    assert_eq!(host.inspect(&id).await.unwrap_err().code(), "incompatible");
    assert_eq!(host.wait(&id).await.unwrap_err().code(), "incompatible");
}

#[tokio::test]
async fn thousands_of_questions_share_one_link_or_one_failure() {
    let machine = Machine::new();
    let net = Net::to(&machine);
    let host = net.host();
    let ids =
        Vec::from_iter((0..5000).map(|_| WorkerId::new(name("w"), Incarnation::mint().unwrap())));
    let verdicts = soon(try_join_all(ids.iter().map(|id| host.inspect(id)))).await.unwrap();
    assert!(verdicts.iter().all(|verdict| *verdict == Verdict::Unverifiable(Reason::NoRecord)));
    assert_eq!(net.traffic.lock().links, 1);

    net.set(LinkState::Frozen);
    let host = net.builder().patience(Duration::from_millis(100)).build();
    let answers = soon(join_all(ids[..20].iter().map(|id| host.inspect(id)))).await;
    assert!(answers.iter().all(Result::is_err));
    assert_eq!(net.traffic.lock().links, 2);
}
