//! A coordinator that ends at each step in turn, and whose successor ends at each of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use exeunt_exit_evidence::Ending;
use exeunt_recovery::{Order, State};
use tokio::sync::Notify;

use crate::operating::stop;
use crate::rig::{Rig, order};

/// Picks the step with that number.
pub(crate) fn nth(number: usize) -> impl Fn(&str) -> bool {
    let steps = AtomicUsize::new(0);
    move |_| steps.fetch_add(1, Ordering::Relaxed) == number
}

/// Drops `work` at that step, and returns whether it got so far.
async fn crashes_at<T>(rig: &Rig, step: usize, work: impl AsyncFnOnce(&Rig) -> T) -> bool {
    let crash = Arc::new(Notify::new());
    let signal = crash.clone();
    let doomed = rig.interrupted(nth(step), async move {
        signal.notify_one();
        std::future::pending().await
    });
    tokio::select! {
        biased;
        () = crash.notified() => true,
        _done = work(&doomed) => false,
    }
}

fn keyed(name: &str) -> Order {
    order("near", name).key(name, b"request")
}

/// Every worker is in the ledger, and every receipt is there or on its host.
async fn nothing_is_lost(rig: &Rig) {
    let all = rig.all().await;
    let near = rig.near();
    let near = near.lock();
    for (id, exit) in &near.processes {
        let stored = all.iter().find(|it| it.id() == id).expect("a worker is not in the ledger");
        assert_ne!(stored.state(), State::NotStarted);
        assert!(near.records.contains(id) || stored.receipt() == exit.as_ref() && exit.is_some());
    }
}

on_both! {
    async fn a_crash_at_any_step_of_a_dispatch_loses_and_repeats_nothing(engine) {
        let rig = Rig::on(engine).await;
        for sweeps_between in [false, true] {
            'steps: for first in 0.. {
                for second in 0.. {
                    let name = format!("w{first}-{second}-{sweeps_between}");
                    let submit = async |rig: &Rig| rig.submit(keyed(&name)).await.unwrap();
                    if !crashes_at(&rig, first, submit).await {
                        assert!(first >= 10, "only {first} steps");
                        stop(&rig, submit(&rig).await.dispatch.id()).await;
                        break 'steps;
                    }
                    let crashed_again = match sweeps_between {
                        true => crashes_at(&rig, second, Rig::sweep).await,
                        false => crashes_at(&rig, second, submit).await,
                    };
                    nothing_is_lost(&rig).await;

                    let id = submit(&rig).await.dispatch.id().clone();
                    let near = rig.near();
                    assert_eq!(near.lock().processes.iter().filter(|(it, _)| it.name() == id.name()).count(), 1);
                    near.lock().exit(&id, 0);
                    assert_eq!(rig.sweep().await, [format!("{name} settled exited")]);
                    if !crashed_again {
                        break;
                    }
                }
            }
        }
    }

    async fn a_crash_at_any_step_of_a_sweep_loses_nothing(engine) {
        let rig = Rig::on(engine).await.with_view();
        for first in 0.. {
            let ended = rig.ended(&format!("ended{first}"), 7).await;
            let unsent = rig.unconfirmed(&format!("unsent{first}"), false).await;
            let live = rig.unconfirmed(&format!("live{first}"), true).await;

            let crashed = crashes_at(&rig, first, Rig::sweep).await;
            // Each successor gets one step further than the last, until one is done.
            for step in 0.. {
                nothing_is_lost(&rig).await;
                if !crashes_at(&rig, step, Rig::sweep).await {
                    break;
                }
            }

            assert_eq!(rig.stored(&ended).await.ending(), Some(Ending::Code(7)));
            assert_eq!(rig.stored(&unsent).await.state(), State::NotStarted);
            assert_eq!(rig.stored(&live).await.state(), State::Running);
            assert_eq!(rig.panes.lock().settled[&ended], State::Exited);
            assert_eq!(rig.panes.lock().settled[&unsent], State::NotStarted);
            assert_eq!(rig.panes.lock().showing[&live], live.incarnation());
            assert_eq!(rig.near().lock().records, [live.clone()].into());
            stop(&rig, &live).await;
            assert!(rig.ledger.due_hosts().await.unwrap().is_empty());
            if !crashed {
                assert!(first >= 30, "only {first} steps");
                break;
            }
        }
    }

    async fn a_crash_at_any_step_of_a_stop_never_leaves_a_signal_unrecorded(engine) {
        let rig = Rig::on(engine).await;
        for step in 0.. {
            let id = rig.run("a").await;
            let crashed = crashes_at(&rig, step, async |rig| stop(rig, &id).await).await;
            let was_signalled = rig.near().lock().stops.contains(&id);
            assert!(!was_signalled || rig.stored(&id).await.stop_ordered_at().is_some());
            nothing_is_lost(&rig).await;
            assert_eq!(stop(&rig, &id).await, "a settled stopped");
            if !crashed {
                break;
            }
        }
    }
}
