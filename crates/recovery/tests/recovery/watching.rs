//! The watch, on a paused clock.

use std::sync::Arc;
use std::time::Duration;

use exeunt_recovery::{News, State};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::rig::{Rig, line, order};

/// What a watch says while `scenario` plays, each with its second.
async fn watch(rig: &Rig, scenario: impl Future<Output = ()>) -> Vec<String> {
    let (began, mut said, coordinator) = (Instant::now(), Vec::new(), rig.coordinator());
    let watch = coordinator.watch(|item| {
        let text = item.map_or_else(|error| error.code().to_owned(), |swept| line(&swept));
        said.push(format!("{} {text}", began.elapsed().as_secs()));
    });
    tokio::select! {
        biased;
        never = watch => match never {},
        () = scenario => said,
    }
}

async fn pass(seconds: f64) {
    sleep(Duration::from_secs_f64(seconds)).await;
}

/// Fails the steps that begin with `prefix` until that second, and notes when they were tried.
fn down_until(rig: &Rig, prefix: &'static str, second: u64) -> (Rig, Arc<Mutex<Vec<u64>>>) {
    let (began, tries) = (Instant::now(), Arc::new(Mutex::new(Vec::new())));
    let log = tries.clone();
    let rig = rig.hooked(move |step| {
        let now = began.elapsed().as_secs();
        let fails = step.starts_with(prefix) && now < second;
        log.lock().extend(fails.then_some(now));
        std::future::ready(!fails)
    });
    (rig, tries)
}

#[tokio::test(start_paused = true)]
async fn an_exit_is_settled_as_its_news_comes_and_nothing_is_said_twice() {
    let rig = Rig::in_memory();
    let id = rig.run("a").await;
    let said = watch(&rig, async {
        pass(70.5).await;
        rig.near().lock().exit(&id, 0);
        pass(70.0).await;
    });
    assert_eq!(said.await, ["0 a adopted running", "70 a settled exited"]);
    assert_eq!(rig.near().lock().consumed, [id]);
}

#[tokio::test(start_paused = true)]
async fn later_dispatches_and_new_hosts_are_found() {
    let rig = Rig::in_memory();
    rig.run("a").await;
    let said = watch(&rig, async {
        pass(2.5).await;
        rig.run("b").await;
        rig.submit(order("far", "c")).await.unwrap();
        rig.unconfirmed("d", false).await;
        pass(40.0).await;
    });
    let adopted = ["0 a adopted running", "2 b adopted running", "3 c adopted running"];
    assert_eq!(said.await, [&adopted[..], &["30 d settled not_started"]].concat());
}

#[tokio::test(start_paused = true)]
async fn retries_back_off_from_one_second_to_thirty() {
    let rig = Rig::in_memory();
    rig.ended("a", 0).await;
    let (cut, tries) = down_until(&rig, "identity", 100);
    let said = watch(&cut, pass(200.0)).await;
    assert_eq!(*tries.lock(), [0, 1, 3, 7, 15, 31, 61, 91]);
    assert_eq!(said, ["0 a deferred host_unreachable", "121 a settled exited"]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_consume_is_retried() {
    let rig = Rig::in_memory();
    let id = rig.ended("a", 0).await;
    let (cut, _) = down_until(&rig, "consume", 2);
    assert_eq!(watch(&cut, pass(3.5)).await, ["0 a settled exited"]);
    assert_eq!(rig.near().lock().consumed, [id]);
}

#[tokio::test(start_paused = true)]
async fn an_exit_is_found_after_a_gap_or_a_broken_feed() {
    let rig = Rig::in_memory();
    let (near, a, b) = (rig.near(), rig.run("a").await, rig.run("b").await);
    let said = watch(&rig, async {
        pass(2.5).await;
        let listeners = std::mem::take(&mut near.lock().listeners);
        near.lock().exit(&a, 0);
        near.lock().listeners = listeners;
        near.lock().announce(News::Gap);
        pass(2.0).await;
        near.lock().listeners.clear();
        near.lock().exit(&b, 0);
        pass(2.0).await;
    });
    assert_eq!(said.await[2..], ["2 a settled exited", "5 b settled exited"]);
}

#[tokio::test(start_paused = true)]
async fn a_watch_outlasts_its_ledger() {
    let rig = Rig::in_memory();
    rig.ended("a", 0).await;
    for step in ["select", "due hosts"] {
        let (cut, _) = down_until(&rig, step, 2);
        let said = watch(&cut, pass(5.0)).await;
        assert_eq!(said, ["0 ledger_unreachable", "1 ledger_unreachable", "3 a settled exited"]);
        rig.ended("a", 0).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_view_hears_of_what_another_coordinator_settles() {
    let other = Rig::in_memory();
    let (rig, id) = (other.clone().with_view(), other.run("a").await);
    let said = watch(&rig, async {
        pass(1.5).await;
        let deafened = std::mem::take(&mut other.near().lock().listeners);
        other.near().lock().exit(&id, 0);
        other.sweep().await;
        pass(40.0).await;
        drop(deafened);
    });
    assert_eq!(said.await, ["0 a adopted running", "30 a settled exited"]);
    assert_eq!(rig.panes.lock().settled[&id], State::Exited);
}

#[tokio::test(start_paused = true)]
async fn an_abandonment_is_the_last_that_is_said_of_a_dispatch() {
    let rig = Rig::in_memory();
    let id = rig.run("a").await;
    let said = watch(&rig, async {
        pass(1.5).await;
        crate::operating::abandon(&rig, &id, "ann").await;
        pass(70.0).await;
        rig.near().lock().exit(&id, 0);
        pass(1.0).await;
    });
    assert_eq!(said.await, ["0 a adopted running", "30 a deferred abandoned"]);
    assert_eq!(rig.near().lock().consumed, [id]);
}

#[tokio::test(start_paused = true)]
async fn a_silent_host_holds_up_no_other() {
    let rig = Rig::in_memory();
    rig.submit(order("far", "a")).await.unwrap();
    let (id, hanging) = (rig.run("b").await, rig.hanging("identity on far"));
    let said = watch(&hanging, async {
        pass(5.5).await;
        rig.near().lock().exit(&id, 0);
        pass(1.0).await;
    });
    assert_eq!(said.await, ["0 b adopted running", "5 b settled exited"]);
}
