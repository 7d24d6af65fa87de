//! Which handler an outcome goes to, and what is logged: every row, with sync and async callbacks.

use exeunt_detached::{Failure, Handlers, Owner};
use tokio::task::yield_now;

use crate::hostile::Fault::{self, Cancellation, Panic, Plain};
use crate::support::{Calls, Fallible, Log, NONE, join};

/// What each phase does. Those without a fault succeed.
#[derive(Debug, Clone, Copy, Default)]
struct Script {
    factory: Option<Fault>,
    task: Option<Fault>,
    predicate: Option<Result<bool, Fault>>,
    on_result: Option<Fault>,
    on_cancel: Option<Fault>,
    on_error: Option<Fault>,
}

fn task(fault: Fault) -> Script {
    Script { task: Some(fault), ..Script::default() }
}

fn act(fault: Option<Fault>) -> Fallible {
    fault.map_or(Ok(()), Fault::trigger)
}

async fn later<T>(callback: impl FnOnce() -> T) -> T {
    yield_now().await;
    callback()
}

fn handlers(script: Script, calls: &Calls, asynchronous: bool) -> Handlers<u32> {
    let [a, b, c, d] = [(); 4].map(|()| calls.clone());
    let on_result = move |value: u32| {
        a.note(format!("on_result {value}"));
        act(script.on_result)
    };
    let on_cancel = move || {
        b.note("on_cancel");
        act(script.on_cancel)
    };
    let on_error = move |failure: Failure| {
        c.note(format!("on_error {failure}"));
        act(script.on_error)
    };
    let predicate = move |verdict: Result<bool, Fault>| {
        d.note("predicate");
        verdict.or_else(Fault::trigger)
    };

    let handlers = if asynchronous {
        Handlers::on_result(|value| later(move || on_result(value)))
            .on_cancel(|| later(on_cancel))
            .on_error(|failure| later(move || on_error(failure)))
    } else {
        Handlers::on_result(on_result).on_cancel(on_cancel).on_error(on_error)
    };
    match (script.predicate, asynchronous) {
        (None, _) => handlers,
        (Some(verdict), false) => handlers.is_cancellation(move |_| predicate(verdict)),
        (Some(verdict), true) => {
            handlers.is_cancellation(move |_| later(move || predicate(verdict)))
        }
    }
}

/// Requires exactly these calls and these lines.
async fn check(script: Script, expected_calls: &[&str], expected_lines: &[&str]) {
    let (log, calls, owner) = (Log::start(), Calls::default(), Owner::new("test"));
    for asynchronous in [false, true] {
        let factory = |_| {
            act(script.factory).unwrap();
            later(move || act(script.task).map(|()| 7))
        };
        owner.runner().run_owned("job", factory, handlers(script, &calls, asynchronous));
        join(&owner).await;
        assert_eq!(calls.take(), expected_calls, "{script:?}, async {asynchronous}");
        assert_eq!(log.take(), expected_lines, "{script:?}, async {asynchronous}");
    }
}

const FAILED: &str = "ERROR job failed: boom";
const CANCELLED: &str = "DEBUG job was cancelled: cancelled: the work was asked to stop";

#[tokio::test]
async fn a_result_goes_to_on_result_and_is_not_logged() {
    check(Script::default(), &["on_result 7"], &NONE).await;
}

#[tokio::test]
async fn a_cancellation_is_a_debug_line_and_goes_to_on_cancel() {
    check(task(Cancellation), &["on_cancel"], &[CANCELLED]).await;
}

#[tokio::test]
async fn any_other_error_or_panic_is_an_error_line_and_goes_to_on_error() {
    check(task(Plain), &["on_error boom"], &[FAILED]).await;
    check(task(Panic), &["on_error panicked: boom"], &["ERROR job failed: panicked: boom"]).await;
}

#[tokio::test]
async fn the_predicate_decides_an_error_of_the_task() {
    let script = |verdict| Script { predicate: Some(Ok(verdict)), ..task(Plain) };
    check(script(true), &["predicate", "on_cancel"], &["DEBUG job was cancelled: boom"]).await;
    check(script(false), &["predicate", "on_error boom"], &[FAILED]).await;
}

#[tokio::test]
async fn the_predicate_is_not_asked_about_a_result_a_cancellation_or_a_panic() {
    let script = |verdict, task| Script { predicate: Some(Ok(verdict)), task, ..Script::default() };
    check(script(true, None), &["on_result 7"], &NONE).await;
    check(script(false, Some(Cancellation)), &["on_cancel"], &[CANCELLED]).await;
    check(script(true, Some(Panic)), &["on_error panicked: boom"], &[&Panic.line("job")]).await;
}

#[tokio::test]
async fn an_on_result_failure_is_never_a_cancellation() {
    for fault in [Plain, Cancellation] {
        let script =
            Script { on_result: Some(fault), predicate: Some(Ok(true)), ..Script::default() };
        let on_error = format!("on_error {fault}");
        check(script, &["on_result 7", &on_error], &[&format!("ERROR job failed: {fault}")]).await;
    }
}

#[tokio::test]
async fn a_handler_failure_is_one_line_and_nothing_follows() {
    let script = Script { on_cancel: Some(Plain), ..task(Cancellation) };
    check(script, &["on_cancel"], &[CANCELLED, "ERROR job handler failed: on_cancel: boom"]).await;
    let script = Script { on_error: Some(Plain), ..task(Plain) };
    check(script, &["on_error boom"], &[FAILED, "ERROR job handler failed: on_error: boom"]).await;
}

#[tokio::test]
async fn a_failed_predicate_is_logged_and_the_tasks_own_error_goes_to_on_error() {
    let script = Script { predicate: Some(Err(Panic)), ..task(Plain) };
    let handler_failed = "ERROR job handler failed: is_cancellation: panicked: boom";
    check(script, &["predicate", "on_error boom"], &[handler_failed, FAILED]).await;
}

#[tokio::test]
async fn every_hostile_value_in_every_phase_follows_the_table() {
    for fault in Fault::ALL {
        let on_error = &format!("on_error {fault}");
        let failed = &format!("ERROR job failed: {fault}");
        let handler_failed = |handler| format!("ERROR job handler failed: {handler}: {fault}");

        if fault.failure().is_panic() {
            check(Script { factory: Some(fault), ..Script::default() }, &[on_error], &[failed])
                .await;
        }
        let handler = if fault.is_cancellation() { "on_cancel" } else { on_error };
        check(task(fault), &[handler], &[&fault.line("job")]).await;

        let script = Script { on_result: Some(fault), ..Script::default() };
        check(script, &["on_result 7", on_error], &[failed]).await;

        let script = Script { on_cancel: Some(fault), ..task(Cancellation) };
        check(script, &["on_cancel"], &[CANCELLED, &handler_failed("on_cancel")]).await;

        let script = Script { on_error: Some(fault), ..task(Plain) };
        check(script, &["on_error boom"], &[FAILED, &handler_failed("on_error")]).await;

        let script = Script { predicate: Some(Err(fault)), ..task(Plain) };
        let lines = [&handler_failed("is_cancellation"), FAILED];
        check(script, &["predicate", "on_error boom"], &lines).await;
    }
}

#[tokio::test]
async fn a_hostile_value_can_pass_through_one_failing_callback_after_another() {
    for fault in Fault::ALL {
        let on_error = &format!("on_error {fault}");
        let failed = &format!("ERROR job failed: {fault}");
        let [predicate_failed, on_cancel_failed, on_error_failed] =
            &["is_cancellation", "on_cancel", "on_error"]
                .map(|handler| format!("ERROR job handler failed: {handler}: {fault}"));
        let all = Some(fault);
        let script = Script { on_result: all, on_cancel: all, on_error: all, ..Script::default() };
        check(script, &["on_result 7", on_error], &[failed, on_error_failed]).await;

        if fault.failure().is_panic() || fault.is_cancellation() {
            continue;
        }
        let judged = |verdict| Script { task: all, predicate: Some(verdict), ..script };
        let lines = [predicate_failed, failed, on_error_failed].map(String::as_str);
        check(judged(Err(fault)), &["predicate", on_error], &lines).await;
        let cancelled = &format!("DEBUG job was cancelled: {fault}");
        check(judged(Ok(true)), &["predicate", "on_cancel"], &[cancelled, on_cancel_failed]).await;
    }
}
