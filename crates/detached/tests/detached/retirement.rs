//! A retirement runs every phase, in order, once.

use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use exeunt_detached::Phase::{self, Cancel, Dispose, DrainDescendants, Flush, WaitForIdle};
use exeunt_detached::{Owner, Retired, Retirement, TimedOut, Unfinished};
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::cancellation::noting_handlers;
use crate::hostile::{Fault, PanicsOnDrop};
use crate::runtimes::runtime;
use crate::support::{Calls, Fallible, LONG, Log, NONE, hang, succeed};

const PHASES: [Phase; 5] = [Cancel, WaitForIdle, DrainDescendants, Flush, Dispose];
const NAMES: [&str; 5] = ["cancel", "wait for idle", "drain descendants", "flush", "dispose"];
const LIMIT: Duration = Duration::from_secs(3);

/// Every phase notes its name and then does `act`. They are added last first.
fn retirement<F>(calls: &Calls, limit: Duration, act: impl Fn(Phase) -> F) -> Retirement
where
    F: Future<Output = Fallible> + Send + 'static,
{
    PHASES.into_iter().rev().fold(Retirement::new("agent"), |retirement, phase| {
        retirement.phase(phase, limit, calls.step(&phase.to_string(), act(phase)))
    })
}

fn failures(retired: &Retired) -> Vec<(Phase, String)> {
    retired.failures().iter().map(|(phase, failure)| (*phase, failure.to_string())).collect()
}

#[tokio::test]
async fn phases_run_in_their_order_and_steps_in_the_order_added() {
    let (log, calls) = (Log::start(), Calls::default());
    let retirement = retirement(&calls, LONG, |_| succeed());
    let retired =
        retirement.phase(Cancel, LONG, calls.step("cancel more", succeed())).retire().await;
    assert!(retired.is_clean());
    assert_eq!(calls.take(), [&["cancel", "cancel more"], &NAMES[1..]].concat());
    assert_eq!(log.take(), ["INFO agent retired"]);
}

#[tokio::test]
async fn a_failed_phase_does_not_skip_the_rest() {
    let (log, calls) = (Log::start(), Calls::default());
    for (failing, fault) in PHASES.into_iter().flat_map(|phase| Fault::ALL.map(|f| (phase, f))) {
        let act =
            |phase| async move { if phase == failing { fault.later().await } else { Ok(()) } };
        let retired = retirement(&calls, LONG, act).retire().await;
        assert_eq!(calls.take(), NAMES, "{fault:?} in {failing}");
        assert!(!retired.is_clean());
        assert_eq!(failures(&retired), [(failing, fault.to_string())]);
        let failed = format!("ERROR agent {failing} failed: {fault}");
        assert_eq!(log.take(), [&failed, "INFO agent retired (failed steps 1)"]);
    }
}

#[tokio::test(start_paused = true)]
async fn each_phase_has_its_own_limit_and_each_failure_is_recorded() {
    Log::start();
    let (calls, start) = (Calls::default(), Instant::now());
    let retired = retirement(&calls, LIMIT, |_| PanicsOnDrop::held()).retire().await;
    assert_eq!(start.elapsed(), 5 * LIMIT);
    assert_eq!(calls.take(), NAMES);
    assert_eq!(failures(&retired), PHASES.map(|phase| (phase, "timed out after 3s".to_owned())));
    assert!(retired.failures()[0].1.downcast_ref::<TimedOut>().is_some());
}

#[test]
fn however_many_paths_ask_it_happens_once() {
    let (log, calls, runtime) = (Log::start(), Calls::default(), runtime());
    let act = |phase| async move { if phase == Flush { Fault::Plain.trigger() } else { Ok(()) } };
    let retirement = runtime.block_on(async { retirement(&calls, LONG, act) });
    let start = Barrier::new(8);
    let ask = || {
        start.wait();
        retirement.retire()
    };
    let asked =
        thread::scope(|scope| [(); 8].map(|()| scope.spawn(ask)).map(|t| t.join().unwrap()));
    for report in asked {
        assert_eq!(failures(&runtime.block_on(report)), [(Flush, "boom".to_owned())]);
    }
    assert!(!runtime.block_on(retirement.retire()).is_clean());
    assert_eq!(calls.take(), NAMES);
    assert_eq!(log.take().len(), 2);
}

#[tokio::test]
async fn it_runs_to_its_end_though_nobody_waits() {
    Log::start();
    let (disposed, was_disposed) = oneshot::channel();
    let dispose = async { disposed.send(()).map_err(|()| "nobody listens") };
    drop(Retirement::new("agent").phase(Dispose, LONG, dispose).retire());
    was_disposed.await.unwrap();
}

#[tokio::test]
async fn an_owners_work_is_cancelled_and_has_landed_before_the_flush() {
    let (log, calls, owner) = (Log::start(), Calls::default(), Arc::new(Owner::new("session")));
    let heed = |cancel: exeunt_detached::Cancel| async move {
        cancel.cancelled().await;
        Fault::Cancellation.later().await
    };
    owner.runner().run_owned("job", heed, noting_handlers(&calls));
    let retirement = Retirement::of_owner(Arc::clone(&owner), LONG);
    assert!(
        retirement.phase(Flush, LONG, calls.step("flush", succeed())).retire().await.is_clean()
    );
    assert_eq!(calls.take(), ["on_cancel", "flush"]);
    assert_eq!(log.take().last().unwrap(), "INFO session retired");
}

#[tokio::test(start_paused = true)]
async fn work_that_will_not_stop_is_named_and_the_rest_goes_on() {
    Log::start();
    let (calls, owner) = (Calls::default(), Arc::new(Owner::new("session")));
    owner.runner().run_detached("stubborn", |_| hang());
    let retirement = Retirement::of_owner(owner, LIMIT);
    let retired = retirement.phase(Dispose, LONG, calls.step("dispose", succeed())).retire().await;
    let [(WaitForIdle, failure)] = retired.failures() else { panic!("{retired:?}") };
    assert_eq!(failure.downcast_ref::<Unfinished>().unwrap().labels(), ["stubborn"]);
    assert_eq!(calls.take(), ["dispose"]);
}

#[tokio::test]
async fn a_step_added_too_late_says_so() {
    let (log, calls, retirement) = (Log::start(), Calls::default(), Retirement::new("agent"));
    retirement.retire().await;
    retirement.phase(Flush, LONG, calls.step("flush", succeed())).retire().await;
    let skipped = "WARN agent flush did not run: the retirement had begun";
    assert_eq!(log.take(), ["INFO agent retired", skipped]);
    assert_eq!(calls.take(), NONE);
}

#[test]
fn a_retirement_that_nobody_asked_for_runs_nothing_and_is_safe_to_drop() {
    let (log, calls) = (Log::start(), Calls::default());
    drop(retirement(&calls, LONG, |_| PanicsOnDrop::held()));
    assert_eq!((calls.take().len(), log.take().len()), (0, PHASES.len()));
}

#[test]
fn a_retirement_that_loses_its_runtime_is_not_reported_as_clean() {
    Log::start();
    let first = runtime();
    let retirement = first.block_on(async { Retirement::new("agent").phase(Cancel, LONG, hang()) });
    let report = retirement.retire();
    drop(first);
    let interrupted = "no runtime was left to finish the retirement".to_owned();
    assert_eq!(failures(&runtime().block_on(report)), [(Dispose, interrupted)]);
}
