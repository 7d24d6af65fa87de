//! Binding the caller's view, and undoing that.

use exeunt_exit_evidence::{Incarnation, WorkerId};
use exeunt_recovery::State;

use crate::hosts::Host;
use crate::rig::{Rig, line};

#[tokio::test]
async fn a_live_worker_is_bound_once_and_its_end_is_noted() {
    let rig = Rig::in_memory().with_view();
    let id = rig.run("a").await;
    assert_eq!(rig.sweep().await, ["a adopted running"]);
    assert_eq!(rig.failing(&["bind"]).sweep().await, ["a adopted running"]);
    assert_eq!(rig.panes.lock().showing[&id], id.incarnation());

    rig.near().lock().exit(&id, 0);
    rig.sweep().await;
    assert_eq!(rig.panes.lock().settled[&id], State::Exited);
}

#[tokio::test]
async fn a_binding_to_a_successor_is_rolled_back_and_settles_nothing() {
    let rig = Rig::in_memory().with_view();
    let (near, id) = (rig.near(), rig.run("a").await);
    let first = id.clone();
    let succeed = async move {
        near.lock().exit(&first, 0);
        near.lock()
            .start(&WorkerId::new(first.name().clone(), Incarnation::mint().unwrap()))
            .unwrap();
    };

    let outcomes = rig.interrupted(|step| step == "bind", succeed).sweep().await;
    assert_eq!(outcomes, ["a deferred view_mismatch"]);
    assert!(rig.panes.lock().showing.is_empty());
    assert_eq!(rig.stored(&id).await.state(), State::Running);
    assert!(rig.near().lock().stops.is_empty());
    assert_eq!(rig.sweep().await, ["a settled exited"]);
}

#[tokio::test]
async fn a_host_that_changes_under_a_binding_undoes_it() {
    let rig = Rig::in_memory().with_view();
    rig.run("a").await;
    let hosts = rig.hosts.clone();
    let replace = async move { drop(hosts.lock().insert("near".into(), Host::new("new"))) };
    let outcomes = rig.interrupted(|step| step == "bind: done", replace).sweep().await;
    assert_eq!(outcomes, ["a deferred host_changed"]);
    assert!(rig.panes.lock().showing.is_empty());
}

#[tokio::test]
async fn a_binding_that_half_fails_is_undone() {
    let rig = Rig::in_memory().with_view();
    rig.run("a").await;
    assert_eq!(rig.failing(&["bind: done"]).sweep().await, ["a deferred view_failed"]);
    assert!(rig.panes.lock().showing.is_empty());
}

#[tokio::test]
async fn a_place_that_shows_another_worker_is_not_bound_over() {
    let rig = Rig::in_memory().with_view();
    let (id, other) = (rig.run("a").await, Incarnation::mint().unwrap());
    rig.panes.lock().showing.insert(id.clone(), other);
    assert_eq!(rig.failing(&["unbind"]).sweep().await, ["a deferred view_mismatch"]);
    assert_eq!(rig.panes.lock().showing[&id], other);
}

#[tokio::test]
async fn a_view_hears_of_anothers_settlement_before_we_consume() {
    let other = Rig::in_memory();
    let (rig, id) = (other.clone().with_view(), other.ended("a", 0).await);
    other.failing(&["consume on near"]).sweep().await;

    rig.failing(&["settle"]).sweep().await;
    assert!(rig.near().lock().records.contains(&id));
    rig.sweep().await;
    assert_eq!(rig.panes.lock().settled[&id], State::Exited);
    assert_eq!(rig.near().lock().consumed, [id]);
}

#[tokio::test]
async fn one_dispatch_is_swept_on_demand_however_stale_the_copy() {
    let other = Rig::in_memory();
    let (rig, id) = (other.clone().with_view(), other.run("a").await);
    let stale = rig.stored(&id).await;
    rig.run("b").await;
    assert_eq!(line(&rig.coordinator().sweep_one(&stale).await), "a adopted running");
    assert_eq!(rig.panes.lock().showing, [(id.clone(), id.incarnation())].into());

    rig.near().lock().exit(&id, 0);
    other.sweep().await;
    assert_eq!(line(&rig.coordinator().sweep_one(&stale).await), "a settled exited");
    assert_eq!(rig.panes.lock().settled[&id], State::Exited);
}

#[tokio::test(start_paused = true)]
async fn a_view_that_hangs_defers() {
    let rig = Rig::in_memory().with_view();
    let id = rig.ended("a", 0).await;
    assert_eq!(rig.hanging("settle").sweep().await, ["a deferred view_failed"]);
    assert!(rig.near().lock().records.contains(&id));
}
