//! Starting a worker, with and without a key.

use exeunt_recovery::{DispatchError, Order, State};

use crate::hosts::Host;
use crate::rig::{Rig, order};

fn keyed(request: &str) -> Order {
    order("near", "a").key("k", request.as_bytes())
}

on_both! {
    async fn a_dispatch_keeps_what_was_ordered(engine) {
        let rig = Rig::on(engine).await;
        let awkward = "'; \0 \"é\n";
        let made = rig.submit(keyed("secret").label(awkward, awkward).directory(awkward)).await.unwrap();
        let stored = rig.stored(made.dispatch.id()).await;
        assert_eq!((&stored, made.retried), (&made.dispatch, false));
        assert_eq!((stored.state(), stored.key(), stored.directory()), (State::Running, Some("k"), Some(awkward)));
        assert_eq!((stored.host().identity.as_str(), &*stored.labels()[awkward]), ("near", awkward));
        assert!(!serde_json::to_string(&stored).unwrap().contains("secret"));
    }

    async fn nothing_starts_unless_its_row_is_committed(engine) {
        let rig = Rig::on(engine).await;
        for cut in [&["insert"], &["insert: done"]] {
            let refused = rig.failing(cut).submit(order("near", "a")).await;
            assert!(matches!(refused, Err(DispatchError::Ledger(_))));
        }
        assert!(rig.near().lock().processes.is_empty());
    }

    async fn a_key_stands_for_one_run_even_once_that_is_consumed(engine) {
        let rig = Rig::on(engine).await;
        let id = rig.submit(keyed("x")).await.unwrap().dispatch.id().clone();
        rig.near().lock().exit(&id, 0);
        rig.sweep().await;

        let again = rig.failing(&["identity on near"]).submit(keyed("x")).await.unwrap();
        assert_eq!((again.dispatch.id(), again.retried), (&id, true));
        let reused = rig.submit(keyed("y")).await;
        assert!(matches!(reused, Err(DispatchError::KeyConflict(it)) if *it.id() == id));
        assert_eq!(rig.near().lock().processes.len(), 1);
    }

    async fn a_failed_start_is_settled_and_frees_its_key(engine) {
        let rig = Rig::on(engine).await;
        let holder = rig.run("a").await;
        let Err(DispatchError::NotStarted { dispatch, cause }) = rig.submit(keyed("x")).await else { panic!() };
        assert_eq!((dispatch.state(), cause.to_string()), (State::NotStarted, "the name is in use".into()));

        rig.near().lock().exit(&holder, 0);
        assert!(!rig.submit(keyed("y")).await.unwrap().retried);
    }

    async fn a_lost_reply_is_made_good_by_the_host(engine) {
        let rig = Rig::on(engine).await;
        let made = rig.failing(&["start on near: done"]).submit(keyed("x")).await.unwrap();
        assert_eq!(made.dispatch.state(), State::Running);
    }

    async fn a_started_worker_is_reported_though_the_ledger_then_fails(engine) {
        let rig = Rig::on(engine).await;
        let made = rig.failing(&["replace"]).submit(keyed("x")).await.unwrap();
        assert_eq!(made.dispatch.state(), State::Starting);
        assert_eq!(rig.sweep().await, ["a adopted running"]);
    }

    async fn a_retry_never_starts_on_another_host(engine) {
        let rig = Rig::on(engine).await;
        rig.failing(&["start on near: done", "seal on near"]).submit(keyed("x")).await.unwrap_err();
        rig.hosts.lock().insert("near".into(), Host::new("new"));
        assert!(matches!(rig.submit(keyed("x")).await, Err(DispatchError::Unknown { .. })));
        assert!(rig.near().lock().processes.is_empty());
    }

    async fn a_bad_order_or_a_missing_host_leaves_no_row(engine) {
        let rig = Rig::on(engine).await;
        let long = "x".repeat(Order::MAX_NOTES_LEN + 1);
        let keys = ["", "a\0", &long[..Order::MAX_KEY_LEN + 1]].map(|key| order("near", "a").key(key, b""));
        for bad in keys.into_iter().chain([order("near", "a").directory(&long)]) {
            assert!(matches!(rig.submit(bad).await, Err(DispatchError::Invalid(_))));
        }
        assert!(matches!(rig.submit(order("gone", "a")).await, Err(DispatchError::NoHost { .. })));
        assert!(rig.all().await.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_start_that_hangs_is_sealed() {
    let rig = Rig::in_memory();
    let hung = rig.hanging("start on near").submit(keyed("x")).await;
    assert!(matches!(hung, Err(DispatchError::NotStarted { .. })));
}
