//! Work that its caller waits for, and results that are let go on purpose.

use std::pin::pin;
use std::sync::mpsc::channel;
use std::time::Duration;

use exeunt_detached::{blocking, guarded, ignore, on_thread, report};
use tokio::time::{sleep, timeout};

use crate::hostile::{Fault, PanicsOnDrop};
use crate::support::{Fallible, LONG, Log, NONE, waits};

/// Waits for the first lines that another thread logs about `label`.
async fn lines_about(log: &Log, label: &str) -> Vec<String> {
    let watch = async {
        loop {
            match log.take_about(label) {
                lines if lines.is_empty() => sleep(Duration::from_millis(1)).await,
                lines => return lines,
            }
        }
    };
    timeout(LONG, watch).await.unwrap()
}

#[tokio::test]
async fn a_value_comes_back_with_no_line() {
    let log = Log::start();
    assert_eq!(guarded("valued", async { Fallible::Ok(1) }).await.unwrap(), 1);
    assert_eq!(blocking("valued", || 2).await.unwrap(), 2);
    assert_eq!(on_thread("valued", || Fallible::Ok(3)).await.unwrap(), 3);
    assert_eq!(report(Fallible::Ok(4), "valued"), Some(4));
    ignore(Fallible::Ok(5), "valued");
    assert_eq!(log.take_about("valued"), NONE);
}

#[tokio::test]
async fn guarded_logs_any_failure_once_and_returns_it() {
    let log = Log::start();
    for fault in Fault::ALL {
        let failure = guarded("job", fault.later::<()>()).await.unwrap_err();
        assert_eq!(failure.to_string(), fault.to_string());
        assert_eq!(log.take(), [fault.line("job")]);
    }
}

#[test]
fn a_guarded_future_is_dropped_under_guard() {
    let log = Log::start();
    assert!(waits(pin!(guarded("job", PanicsOnDrop::held()))));
    assert_eq!(log.take(), [PanicsOnDrop::line("job")]);
}

#[tokio::test]
async fn a_failure_that_its_caller_receives_is_not_logged() {
    let log = Log::start();
    for fault in Fault::ALL {
        let failure = on_thread("received", move || fault.trigger::<()>()).await.unwrap_err();
        assert_eq!(failure.to_string(), fault.to_string());
        if failure.is_panic() {
            let job = move || fault.trigger::<()>().is_ok();
            assert_eq!(blocking("received", job).await.unwrap_err().to_string(), fault.to_string());
        }
    }
    assert_eq!(log.take_about("received"), NONE);
}

#[tokio::test]
async fn a_failure_that_its_caller_stopped_waiting_for_is_logged() {
    let log = Log::start();
    let gated = |fault: Fault| {
        let (open, gate) = channel();
        (open, move || gate.recv().map_or(Ok(()), |()| fault.trigger()))
    };
    for fault in Fault::ALL {
        let (open, job) = gated(fault);
        assert!(waits(pin!(on_thread("abandoned", job))));
        open.send(()).unwrap();
        assert_eq!(lines_about(&log, "abandoned").await, [fault.line("abandoned")]);
    }
    let (open, job) = gated(Fault::Panic);
    assert!(waits(pin!(blocking("abandoned", job))));
    open.send(()).unwrap();
    assert_eq!(lines_about(&log, "abandoned").await, [Fault::Panic.line("abandoned")]);
}

#[tokio::test]
async fn a_value_that_nobody_collects_is_dropped_under_guard() {
    let (log, (open, gate)) = (Log::start(), channel());
    assert!(waits(pin!(on_thread("uncollected", move || gate.recv().map(|()| PanicsOnDrop)))));
    open.send(()).unwrap();
    assert_eq!(lines_about(&log, "uncollected").await, [PanicsOnDrop::line("uncollected")]);
}

#[test]
fn an_error_that_is_let_go_is_logged_with_its_reason() {
    let log = Log::start();
    for fault in Fault::ALL.into_iter().filter(|fault| !fault.failure().is_panic()) {
        ignore(fault.trigger::<()>(), "it may be gone");
        assert_eq!(report(fault.trigger::<()>(), "saving"), None);
        let ignored = format!("DEBUG it may be gone; ignored: {fault}");
        assert_eq!(log.take(), [ignored, format!("WARN saving failed: {fault}")]);
    }
}
