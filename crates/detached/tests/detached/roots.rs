//! Each step of start-up and exit is guarded alone, and the exit happens once.

use std::pin::pin;
use std::process::ExitCode;
use std::sync::mpsc::channel;
use std::time::Duration;

use exeunt_detached::{Flush, Root, TimedOut, on_thread};
use tokio::sync::oneshot;
use tokio::task::yield_now;
use tokio::time::Instant;

use crate::hostile::{Fault, PanicsOnDrop};
use crate::runtimes::runtime;
use crate::support::{Calls, Fallible, LONG, Log, NONE, hang, succeed, waits};

const LIMIT: Duration = Duration::from_secs(3);

#[tokio::test]
async fn a_clean_life_logs_its_start_and_exit_and_flushes_last() {
    let (log, calls, root) = (Log::start(), Calls::default(), Root::start("app"));
    assert_eq!(root.step("read", LONG, async { Fallible::Ok(5) }).await.unwrap(), 5);
    root.on_flush("save", LONG, calls.step("flush", succeed()));
    root.on_exit("first", LONG, calls.step("first", succeed()));
    root.on_exit("second", LONG, calls.step("second", succeed()));
    assert_eq!(calls.take(), NONE);

    let exit = root.exit(7).await;
    assert_eq!((exit.status(), exit.flush()), (7, Flush::Ok));
    assert_eq!(ExitCode::from(exit), ExitCode::from(7));
    assert_eq!(calls.take(), ["first", "second", "flush"]);
    assert_eq!(log.take(), ["INFO app started", "INFO app exited with status 7"]);
}

#[tokio::test(start_paused = true)]
async fn a_start_up_step_gives_back_its_failure_panic_or_hang() {
    let (log, root) = (Log::start(), Root::start("app"));
    log.take();
    for fault in Fault::ALL {
        let failure = root.step("read", LIMIT, fault.later::<()>()).await.unwrap_err();
        assert_eq!(failure.to_string(), fault.to_string());
        assert_eq!(log.take_with_fields(), [format!(r#"ERROR read failed: {fault} owner="app""#)]);
    }
    let failure = root.step("read", LIMIT, hang()).await.unwrap_err();
    assert!(failure.downcast_ref::<TimedOut>().is_some());
    assert_eq!(log.take(), ["ERROR read failed: timed out after 3s"]);
}

#[tokio::test(start_paused = true)]
async fn no_exit_step_can_skip_the_rest() {
    let (log, calls, root) = (Log::start(), Calls::default(), Root::start("app"));
    let mut expected = vec!["INFO app started".to_owned()];
    for fault in Fault::ALL {
        root.on_exit("step", LIMIT, fault.later());
        expected.push(format!("ERROR step failed: {fault}"));
    }
    root.on_exit("hung", LIMIT, PanicsOnDrop::held());
    root.on_exit("last", LIMIT, calls.step("last", succeed()));
    root.on_flush("save", LIMIT, calls.step("flush", succeed()));

    let start = Instant::now();
    assert_eq!(root.exit(0).await.status(), 0);
    assert_eq!(start.elapsed(), LIMIT);
    assert_eq!(calls.take(), ["last", "flush"]);
    expected.extend([
        PanicsOnDrop::line("hung"),
        "ERROR hung failed: timed out after 3s".into(),
        "INFO app exited with status 0 (asked for 0, failed steps 17, flush ok)".into(),
    ]);
    assert_eq!(log.take(), expected);
}

#[tokio::test]
async fn a_step_that_blocks_on_its_own_thread_is_left_behind() {
    Log::start();
    let (calls, root) = (Calls::default(), Root::start("app"));
    let (open, gate) = channel();
    root.on_flush("stuck", Duration::from_millis(5), on_thread("stuck", move || gate.recv()));
    root.on_flush("next", LONG, calls.step("next", succeed()));
    assert_eq!(root.exit(0).await.flush(), Flush::TimedOut);
    assert_eq!(calls.take(), ["next"]);
    open.send(()).unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_flush_that_times_out_shows_in_the_status() {
    let (log, root) = (Log::start(), Root::start("app").bad_flush_status(125));
    root.on_flush("hung", LIMIT, hang());
    root.on_flush("fine", LIMIT, succeed());
    let exit = root.exit(7).await;
    assert_eq!((exit.status(), exit.flush()), (125, Flush::TimedOut));
    let exited = "INFO app exited with status 125 (asked for 7, failed steps 0, flush timed out)";
    assert_eq!(log.take().last().unwrap(), exited);
}

#[tokio::test(start_paused = true)]
async fn a_flush_that_fails_in_any_way_shows_in_the_status_and_skips_no_other() {
    for fault in Fault::ALL {
        let (log, calls, root) = (Log::start(), Calls::default(), Root::start("app"));
        root.on_flush("save", LIMIT, fault.later());
        root.on_flush("hung", LIMIT, calls.step("next", hang()));
        let exit = root.exit(0).await;
        assert_eq!((exit.status(), exit.flush()), (1, Flush::Failed), "{fault:?}");
        assert_eq!(calls.take(), ["next"]);
        assert!(log.take().last().unwrap().ends_with("flush failed)"));
    }
}

#[tokio::test]
async fn repeated_requests_run_the_exit_once_and_the_first_decides() {
    let (log, calls, root) = (Log::start(), Calls::default(), Root::start("app"));
    let (release, released) = oneshot::channel();
    root.on_exit("step", LONG, calls.step("step", released));

    // The first caller gives up at once, which must not stop what it began.
    assert!(waits(pin!(root.exit(3))));
    let other = root.clone();
    let mut second = pin!(other.exit(4));
    yield_now().await;
    assert!(waits(second.as_mut()));
    release.send(()).unwrap();

    assert_eq!([second.await.status(), root.exit(5).await.status()], [3, 3]);
    assert_eq!(calls.take(), ["step"]);
    assert_eq!(log.take(), ["INFO app started", "INFO app exited with status 3"]);
}

#[tokio::test]
async fn a_step_that_can_never_run_says_so() {
    let (log, calls, root) = (Log::start(), Calls::default(), Root::start("app"));
    assert_eq!(root.exit(0).await.status(), 0);
    log.take();
    root.on_exit("late", LONG, calls.step("late", succeed()));
    assert_eq!(log.take(), ["WARN late did not run: the exit had begun"]);

    let root = Root::start("app");
    root.on_exit("step", LONG, PanicsOnDrop::held());
    root.on_flush("save", LONG, PanicsOnDrop::held());
    log.take();
    drop(root);
    let unasked = |label| {
        [format!("WARN {label} did not run: nothing asked for the exit"), PanicsOnDrop::line(label)]
    };
    assert_eq!(log.take(), [unasked("step"), unasked("save")].concat());
    assert_eq!(calls.take(), NONE);
}

#[test]
fn an_exit_that_loses_its_runtime_is_not_reported_as_clean() {
    let (log, first, root) = (Log::start(), runtime(), Root::start("app"));
    root.on_exit("hung", LONG, hang());
    root.on_flush("a", LONG, PanicsOnDrop::held());
    root.on_flush("b", LONG, PanicsOnDrop::held());
    first.block_on(async {
        assert!(waits(pin!(root.exit(0))));
        yield_now().await;
    });
    drop(first);

    let exit = runtime().block_on(root.exit(0));
    assert_eq!((exit.status(), exit.flush()), (1, Flush::Failed));
    assert!(log.take().contains(&"WARN exit had not finished when its runtime shut down".into()));
}

#[test]
fn a_runtime_without_timers_fails_the_step_and_not_the_caller() {
    Log::start();
    let root = Root::start("app");
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert!(runtime.block_on(root.step("read", LONG, succeed())).unwrap_err().is_panic());
}
