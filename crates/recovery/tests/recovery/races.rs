//! One coordinator does a whole job at each step of another's, and both must agree.

use std::sync::Arc;

use exeunt_exit_evidence::Ending;
use exeunt_recovery::{Abandoned, DispatchError, State};
use futures_util::future::join_all;
use parking_lot::Mutex;

use crate::crashes::nth;
use crate::operating::{abandon, stop};
use crate::rig::{Rig, order};

/// Gives both results, or `None` once `step` is past the end of `ours`.
async fn race<A, B: Send + 'static>(
    rig: &Rig,
    step: usize,
    ours: impl AsyncFnOnce(&Rig) -> A,
    theirs: impl Future<Output = B> + Send + 'static,
) -> Option<(A, B)> {
    let result = Arc::new(Mutex::new(None));
    let slot = result.clone();
    let racing = rig.interrupted(nth(step), async move {
        let theirs = theirs.await;
        *slot.lock() = Some(theirs);
    });
    let ours = ours(&racing).await;
    let theirs = result.lock().take();
    assert!(theirs.is_some() || step > 3, "there was no race");
    Some(ours).zip(theirs)
}

fn sweep_by_another(rig: &Rig) -> impl Future<Output = Vec<String>> + use<> {
    let rig = rig.clone();
    async move { rig.sweep().await }
}

on_both! {
    async fn two_sweeps_agree(engine) {
        let rig = Rig::on(engine).await;
        for step in 0.. {
            let id = rig.ended("a", 7).await;
            let Some((ours, theirs)) = race(&rig, step, Rig::sweep, sweep_by_another(&rig)).await else { break };
            let said = [ours, theirs].concat();
            assert!(!said.is_empty() && said.iter().all(|it| it == "a settled exited"), "{said:?}");
            let stored = rig.stored(&id).await;
            assert_eq!((stored.ending(), stored.is_due(), stored.revision()), (Some(Ending::Code(7)), false, 3));
        }
    }

    async fn a_sweep_neither_fails_nor_doubles_a_dispatch(engine) {
        let rig = Rig::on(engine).await;
        for step in 0.. {
            let submit = async |rig: &Rig| rig.submit(order("near", "a")).await.unwrap();
            let Some((made, _)) = race(&rig, step, submit, sweep_by_another(&rig)).await else { break };
            assert_eq!(rig.near().lock().processes.len(), step + 1);
            assert_eq!(rig.sweep().await, ["a adopted running"]);
            stop(&rig, made.dispatch.id()).await;
        }
        assert!(rig.all().await.iter().any(|it| it.state() == State::NotStarted));
    }

    async fn two_orders_with_one_key_start_one_worker(engine) {
        let rig = Rig::on(engine).await;
        for step in 0.. {
            let name = format!("w{step}");
            let (keyed, other) = (order("near", &name).key(name, b""), rig.clone());
            let same = keyed.clone();
            let theirs = async move { other.submit(same).await.unwrap() };
            let ours = async |rig: &Rig| rig.submit(keyed).await.unwrap();
            let Some((ours, theirs)) = race(&rig, step, ours, theirs).await else { break };
            assert_eq!(ours.dispatch.id(), theirs.dispatch.id());
            assert_ne!(ours.retried, theirs.retried);
            assert_eq!(rig.near().lock().processes.len(), step + 1);
        }
    }

    async fn a_stopped_dispatch_is_not_started_again(engine) {
        let rig = Rig::on(engine).await;
        let other = rig.clone();
        let stop_it = async move { drop(stop(&other, other.all().await[0].id()).await) };
        let racing = rig.interrupted(|step| step == "start on near", stop_it);
        assert!(matches!(racing.submit(order("near", "a")).await, Err(DispatchError::NotStarted { .. })));
        assert!(rig.near().lock().processes.is_empty());
    }

    async fn a_sweep_and_a_stop_agree(engine) {
        let rig = Rig::on(engine).await;
        for step in 0.. {
            let id = rig.run("a").await;
            let ours = async |rig: &Rig| stop(rig, &id).await;
            let Some((stopped, _)) = race(&rig, step, ours, sweep_by_another(&rig)).await else { break };
            assert_eq!(stopped, "a settled stopped");
        }
        for step in 0.. {
            let (id, other) = (rig.run("a").await, rig.clone());
            let theirs = async move { stop(&other, &id).await };
            let Some((swept, stopped)) = race(&rig, step, Rig::sweep, theirs).await else { break };
            assert_eq!(stopped, "a settled stopped");
            assert!(!swept.concat().contains("deferred"), "{swept:?}");
        }
    }

    async fn a_sweep_and_an_abandon_agree(engine) {
        let rig = Rig::on(engine).await;
        for step in 0.. {
            let (id, other) = (rig.ended("a", 7).await, rig.clone());
            let same = id.clone();
            let theirs = async move { abandon(&other, &same, "ann").await };
            let Some((swept, abandoned)) = race(&rig, step, Rig::sweep, theirs).await else { break };
            let stored = rig.stored(&id).await;
            match abandoned {
                Abandoned::Now(_) => assert_eq!((stored.state(), swept.len()), (State::Abandoned, 0)),
                _ => assert_eq!((stored.state(), swept.len()), (State::Exited, 1)),
            }
            assert_eq!((stored.ending(), stored.is_due()), (Some(Ending::Code(7)), false));
        }
    }

    async fn four_coordinators_open_and_sweep_one_ledger_at_once(engine) {
        let scratch = crate::storage::Scratch::new(engine).await;
        let ledgers = join_all((0..4).map(|_| scratch.open())).await;
        let rig = Rig::over(ledgers[0].clone());
        for n in 0..40 {
            rig.ended(&format!("w{n}"), n).await;
        }
        let sweeps = ledgers.into_iter().map(|ledger| {
            let mut rig = rig.clone();
            rig.ledger = ledger;
            sweep_by_another(&rig)
        });
        assert!(join_all(sweeps).await.concat().iter().all(|it| it.ends_with("settled exited")));
        assert!(rig.all().await.iter().all(|it| it.revision() == 3 && !it.is_due()));
        assert_eq!(rig.near().lock().consumed.len(), 40);
    }
}

#[tokio::test(start_paused = true)]
async fn a_coordinators_work_can_move_between_threads() {
    async fn sendable<T>(work: impl Future<Output = T> + Send) -> Option<T> {
        tokio::time::timeout(std::time::Duration::from_secs(1), work).await.ok()
    }
    let coordinator = Rig::in_memory().coordinator();
    let start = |_: &_| async { Ok(exeunt_recovery::Launch::Started) };
    let made = sendable(coordinator.dispatch(order("near", "a"), start)).await.unwrap().unwrap();
    assert!(sendable(coordinator.sweep(drop)).await.is_some());
    assert!(sendable(coordinator.watch(drop)).await.is_none());
    assert!(sendable(coordinator.look(&made.dispatch)).await.is_some());
    assert!(sendable(coordinator.abandon(&made.dispatch, "ann", None)).await.is_some());
    assert!(sendable(coordinator.stop(&made.dispatch, Default::default())).await.is_some());
}
