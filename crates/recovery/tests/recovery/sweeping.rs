//! The sweep's table, row by row, and the order of its writes.

use std::sync::Arc;

use exeunt_exit_evidence::{Ending, Incarnation, Reason, Seal, Verdict, WorkerId};
use exeunt_recovery::State;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::hosts::Host;
use crate::rig::{LONG_TIMEOUT, Rig, order};

on_both! {
    async fn the_live_are_adopted_and_the_ended_settled(engine) {
        let rig = Rig::on(engine).await;
        let (live, ended, stopped) = (rig.run("a").await, rig.ended("b", 7).await, rig.run("c").await);
        rig.near().lock().stop(&stopped);

        assert_eq!(rig.sweep().await, ["a adopted running", "b settled exited", "c settled stopped"]);
        assert_eq!(rig.stored(&ended).await.ending(), Some(Ending::Code(7)));
        assert_eq!(rig.stored(&stopped).await.ending(), Some(Ending::Signal(15.try_into().unwrap())));
        assert_eq!(rig.near().lock().records, [live].into());
    }

    async fn settling_twice_changes_nothing(engine) {
        let rig = Rig::on(engine).await;
        rig.ended("a", 0).await;
        rig.sweep().await;
        let settled = rig.all().await;
        assert!(rig.sweep().await.is_empty());
        assert_eq!(rig.all().await, settled);
        assert!(rig.ledger.due_hosts().await.unwrap().is_empty());
    }

    async fn an_unconfirmed_start_is_found_or_forbidden(engine) {
        let rig = Rig::on(engine).await;
        let lost = rig.unconfirmed("a", false).await;
        rig.unconfirmed("b", true).await;
        let ended = rig.unconfirmed("c", true).await;
        rig.near().lock().exit(&ended, 1);

        assert_eq!(rig.sweep().await, ["a settled not_started", "b adopted running", "c settled exited"]);
        assert_eq!(rig.near().lock().fences[&lost], Seal::Forbidden);
    }

    async fn absence_settles_nothing(engine) {
        let rig = Rig::on(engine).await;
        let (lost, evicted) = (rig.run("a").await, rig.ended("b", 0).await);
        let (too_old, released) = (rig.unconfirmed("c", false).await, rig.unconfirmed("d", true).await);
        let (near, before) = (rig.near(), rig.all().await);
        // It leaves no fence, so a seal would call it not started.
        near.lock().records.remove(&lost);
        near.lock().evict(&evicted);
        near.lock().fences.insert(too_old, Seal::Unprovable);
        near.lock().evict(&released);

        let reasons = ["a deferred no_record", "b deferred no_record"];
        let unprovable = ["c deferred start_unprovable", "d deferred start_unprovable"];
        assert_eq!(rig.sweep().await, [reasons, unprovable].concat());
        assert_eq!(rig.all().await, before);
    }

    async fn another_runs_exit_settles_nothing(engine) {
        let rig = Rig::on(engine).await;
        let (near, id) = (rig.near(), rig.run("a").await);
        let successor = WorkerId::new(id.name().clone(), Incarnation::mint().unwrap());
        near.lock().evict(&id);
        near.lock().start(&successor).unwrap();
        near.lock().exit(&successor, 0);
        assert_eq!(rig.sweep().await, ["a deferred name_reused"]);

        let by_name = near.lock().inspect(&successor);
        near.lock().lies.insert(id.clone(), by_name);
        assert_eq!(rig.sweep().await, ["a deferred other_worker"]);
        assert_eq!(rig.stored(&id).await.state(), State::Running);
        assert!(near.lock().consumed.is_empty());
    }

    async fn a_transport_error_settles_nothing(engine) {
        let rig = Rig::on(engine).await;
        rig.ended("a", 0).await;
        rig.unconfirmed("b", true).await;
        let before = rig.all().await;
        for cut in [&["identity on near"][..], &["inspect on near", "seal on near: done"]] {
            let deferred = ["a deferred host_unreachable", "b deferred host_unreachable"];
            assert_eq!(rig.failing(cut).sweep().await, deferred);
            assert_eq!(rig.all().await, before);
        }
        assert_eq!(rig.sweep().await, ["a settled exited", "b adopted running"]);
    }

    async fn another_host_is_never_asked_instead(engine) {
        let rig = Rig::on(engine).await;
        rig.unconfirmed("a", true).await;
        let (first, stranger) = (rig.near(), Host::new("stranger"));

        rig.hosts.lock().insert("near".into(), stranger.clone());
        assert_eq!(rig.sweep().await, ["a deferred host_changed"]);
        rig.hosts.lock().remove("near");
        assert_eq!(rig.sweep().await, ["a deferred no_route"]);
        assert!(stranger.lock().fences.is_empty() && rig.host("far").lock().fences.is_empty());

        rig.hosts.lock().insert("renamed".into(), first);
        assert_eq!(rig.sweep().await, ["a adopted running"]);
    }

    async fn a_host_that_is_replaced_in_mid_sweep_proves_nothing(engine) {
        let rig = Rig::on(engine).await;
        rig.unconfirmed("a", true).await;
        let hosts = rig.hosts.clone();
        let replace = async move { drop(hosts.lock().insert("near".into(), Host::new("new"))) };
        let racing = rig.interrupted(|step| step == "seal on near", replace);
        assert_eq!(racing.sweep().await, ["a deferred host_changed"]);
    }

    async fn a_failed_commit_keeps_the_receipt(engine) {
        let rig = Rig::on(engine).await.with_view();
        let id = rig.ended("a", 7).await;
        for (cut, outcome) in [
            (&["settle"], "a deferred view_failed"),
            (&["replace"], "a deferred ledger_unreachable"),
            (&["replace: done"], "a deferred ledger_unreachable"),
        ] {
            assert_eq!(rig.stored(&id).await.state(), State::Running);
            assert_eq!(rig.failing(cut).sweep().await, [outcome]);
            assert!(rig.near().lock().records.contains(&id));
        }
        rig.sweep().await;
        assert_eq!(rig.stored(&id).await.ending(), Some(Ending::Code(7)));
        assert_eq!(rig.near().lock().consumed, [id]);
    }

    async fn output_is_discarded_only_on_order_and_a_later_sweep_finishes_that(engine) {
        let rig = Rig::on(engine).await;
        let kept = rig.ended("a", 0).await;
        let made = rig.submit(order("near", "b").discard_output(true)).await.unwrap();
        let discarded = made.dispatch.id();
        rig.near().lock().exit(discarded, 0);

        rig.failing(&["discard on near"]).sweep().await;
        assert!(!rig.stored(&kept).await.is_due() && rig.stored(discarded).await.is_due());
        rig.sweep().await;
        assert!(!rig.stored(discarded).await.is_due());
    }

    async fn a_later_sweep_finishes_a_consume(engine) {
        let rig = Rig::on(engine).await;
        let (near, id) = (rig.near(), rig.ended("a", 7).await);
        let tally = rig.failing(&["consume on near"]).coordinator().sweep(drop).await.unwrap();
        assert_eq!((tally.settled, tally.deferred, tally.unreleased), (1, 0, 1));

        near.lock().lies.insert(id.clone(), Verdict::Unverifiable(Reason::Unreadable));
        assert_eq!(rig.coordinator().sweep(drop).await.unwrap().unreleased, 1);
        near.lock().lies.clear();
        rig.failing(&["consume on near: done"]).sweep().await;
        assert!(near.lock().records.is_empty() && rig.stored(&id).await.is_due());

        assert_eq!(rig.coordinator().sweep(drop).await.unwrap(), Default::default());
        assert!(!rig.stored(&id).await.is_due() && near.lock().stops.is_empty());
    }

    async fn a_worker_that_takes_the_name_before_the_consume_is_untouched(engine) {
        let rig = Rig::on(engine).await;
        let first = rig.ended("a", 1).await;
        let other = rig.clone();
        let take_the_name = async move {
            // An incarnation is newer only by the millisecond.
            tokio::time::sleep(std::time::Duration::from_millis(2)).await;
            other.ended("a", 2).await;
        };
        rig.interrupted(|step| step == "inspect on near: done", take_the_name).sweep().await;

        assert_eq!(rig.near().lock().consumed, [first]);
        assert_eq!(rig.sweep().await, ["a settled exited"]);
    }

    async fn every_page_of_every_host_is_swept(engine) {
        let rig = Rig::on(engine).await;
        for n in 0..260 {
            rig.ended(&format!("w{n}"), 0).await;
        }
        rig.submit(order("far", "live")).await.unwrap();
        let tally = rig.coordinator().sweep(drop).await.unwrap();
        assert_eq!((tally.settled, tally.adopted, tally.unreleased), (260, 1, 0));
        assert_eq!(rig.all().await.len(), 261);
    }
}

#[tokio::test]
async fn the_order_is_proof_view_commit_consume() {
    let rig = Rig::in_memory().with_view();
    rig.ended("a", 0).await;
    let steps = Arc::new(Mutex::new(Vec::new()));
    let log = steps.clone();
    let watched = rig.hooked(move |step| {
        log.lock().extend(step.strip_suffix(": done").map(str::to_owned));
        async { true }
    });
    watched.sweep().await;
    steps.lock().retain(|step| !["due hosts", "select", "identity on near"].contains(&&**step));
    assert_eq!(
        *steps.lock(),
        ["inspect on near", "settle", "replace", "consume on near", "replace"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_silent_host_costs_one_wait_and_delays_no_other() {
    let rig = Rig::in_memory();
    for n in 0..600 {
        rig.submit(order("far", &format!("w{n}"))).await.unwrap();
    }
    rig.ended("a", 0).await;

    let (began, mut heard) = (Instant::now(), Vec::new());
    let hanging = rig.hanging("identity on far").coordinator();
    let tally =
        hanging.sweep(|swept| heard.push((crate::rig::line(&swept), began.elapsed()))).await;
    assert_eq!(heard[0], ("a settled exited".to_owned(), std::time::Duration::ZERO));
    assert_eq!((tally.unwrap().deferred, began.elapsed()), (600, LONG_TIMEOUT));
}

#[tokio::test(start_paused = true)]
async fn a_question_that_hangs_defers_only_its_own_dispatch() {
    let rig = Rig::in_memory();
    rig.unconfirmed("a", true).await;
    rig.ended("b", 0).await;
    let outcomes = rig.hanging("seal on near").sweep().await;
    assert_eq!(outcomes, ["a deferred host_unreachable", "b settled exited"]);
}
