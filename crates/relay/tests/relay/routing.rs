//! The router's routes, and its degraded mode.

use std::time::Duration;

use exeunt_exit_evidence::{Ending, ExitSource, Reason, Seal, Verdict};
use exeunt_host::{Host, Keepers, LogQuery};
use exeunt_relay::Router;

use crate::support::{LIVE, Machine, ending, name, sh, soon, start, text_of};
use crate::wire::{LinkState, Net};

fn router(near: &Machine, far: &Machine) -> Router {
    Router::new(name("near"), near.host.clone()).with(name("far"), far.host.clone()).unwrap()
}

#[tokio::test]
async fn a_live_worker_is_routed_and_an_ended_one_is_forgotten() {
    let (near, far) = (Machine::new(), Machine::new());
    let router = router(&near, &far);
    let on_far = router.on(&name("far")).unwrap();
    let id = start(&on_far, far.sh("gate go; exit 3").name(name("w"))).await;
    assert_eq!(router.resolve(&name("w")).await, Ok(Some(id.clone())));
    assert_eq!(router.inspect(&id).await, Ok(LIVE));

    far.open("go");
    assert_eq!(ending(&router, &id).await, Some(Ending::Code(3)));
    // Having seen the exit go by gives the router no word of its own.
    assert_eq!(router.inspect(&id).await, Ok(Verdict::Unverifiable(Reason::NoRecord)));
    assert_eq!(on_far.inspect(&id).await.unwrap().ending(), Some(Ending::Code(3)));
}

#[tokio::test]
async fn an_unrouted_id_goes_to_the_default_host_with_its_incarnation() {
    let (near, far) = (Machine::new(), Machine::new());
    let ended = start(&*near.host, sh("exit 9").name(name("w"))).await;
    ending(&*near.host, &ended).await;
    start(&*near.host, sh("read x").name(name("w"))).await;
    let router = router(&near, &far);
    assert_eq!(router.inspect(&ended).await.unwrap().ending(), Some(Ending::Code(9)));
    assert_eq!(router.consume(&ended).await, Ok(true));
    assert_eq!(router.inspect(&ended).await, Ok(Verdict::Unverifiable(Reason::NameReused)));
}

#[tokio::test]
async fn the_default_host_proves_nothing_about_an_id_that_it_has_no_record_of() {
    let (near, far) = (Machine::new(), Machine::new());
    let (here, there) = (start(&*near.host, sh("read x")).await, start(&*far.host, sh("")).await);
    ending(&*far.host, &there).await;
    let router = router(&near, &far);
    assert_eq!(router.seal(&there).await, Ok(Seal::Unprovable));
    assert_eq!(router.seal(&here).await, Ok(Seal::Started(LIVE)));
    for refused in [router.consume(&there).await, router.remove(&there, true).await] {
        assert!(refused.unwrap_err().to_string().contains("is on far"));
    }

    let on_far = router.on(&name("far")).unwrap();
    assert_eq!(on_far.consume(&there).await, Ok(true));
    assert_eq!(router.consume(&there).await, Ok(false));
    let unsent = sh("true");
    assert_eq!(router.seal(unsent.id()).await, Ok(Seal::Unprovable));
    assert_eq!(on_far.seal(unsent.id()).await, Ok(Seal::Forbidden));
}

#[tokio::test]
async fn a_name_is_routed_only_to_the_one_host_that_claims_it() {
    let (near, far) = (Machine::new(), Machine::new());
    let (router, w) = (router(&near, &far), name("w"));
    let id = start(&*near.host, sh("read x").name(w.clone())).await;
    assert_eq!(router.resolve(&w).await.unwrap_err().code(), "no_route");
    router.list().await.unwrap();
    assert_eq!(router.resolve(&w).await, Ok(Some(id)));
    start(&router.on(&name("far")).unwrap(), sh("read x").name(w.clone())).await;
    assert_eq!(router.resolve(&w).await.unwrap_err().code(), "no_route");
}

#[tokio::test]
async fn no_host_stands_in_for_one_that_is_unknown_or_down() {
    let (near, far) = (Machine::new(), Machine::new());
    let net = Net::to(&far);
    net.set(LinkState::Down);
    let router = Router::new(name("near"), near.host.clone());
    let router = router.with(name("far"), std::sync::Arc::new(net.host())).unwrap();
    assert_eq!(router.on(&name("other")).unwrap_err().reason(), Some(Reason::NoRoute));
    assert!(router.on(&name("far")).unwrap().start(sh("true")).await.is_err());

    let survey = router.survey().await;
    assert_eq!(survey[0], (name("near"), Ok(Vec::new())));
    assert_eq!(survey[1].1.as_ref().unwrap_err().code(), "connection_refused");
    assert!(router.list().await.is_err());
}

#[tokio::test]
async fn degraded_mode_drops_no_option() {
    let machine = Machine::new();
    let keeperless = machine.host.with_keepers(Keepers::Program("/no/such/keeper".into()));
    assert_eq!(keeperless.start(sh("true")).await.unwrap_err().code(), "no_keeper");
    let router = Router::degradable(name("local"), keeperless, machine.owner.runner());

    let new = sh("echo $X $PWD").env("X", "y").cwd("/usr").pipes().pinned(true).label("a", "b");
    let new = start(&router, new).await;
    let run = soon(router.wait(&new)).await.unwrap().run.unwrap();
    assert!(run.notes.in_process && run.pinned && run.notes.labels["a"] == "b");
    assert_eq!(text_of(router.log(&new, LogQuery::default()).await.unwrap()).await, "y /usr\n");

    let old = sh(
        "trap 'trap \"\" TERM HUP; sleep 0.3; exit 3' TERM HUP; echo ready; while :; do sleep 0.05; done",
    );
    let old = start(&*machine.host, old).await;
    machine.wrote(&old, "ready").await;
    let stopped = soon(router.stop(&old, Duration::from_secs(600))).await.unwrap();
    assert_eq!(stopped.verdict.ending(), Some(Ending::Code(3)));
}
