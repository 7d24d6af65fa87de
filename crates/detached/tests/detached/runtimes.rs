//! Work is accounted for when its runtime shuts down, is gone, or was never there.

use std::future::{pending, ready};
use std::sync::mpsc::channel;
use std::time::Duration;

use exeunt_detached::{Handlers, Owner, blocking, is_cancellation};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::yield_now;
use tokio::time::sleep;

use crate::cancellation::noting_handlers;
use crate::hostile::{Fault, PanicsOnDrop};
use crate::support::{Calls, Fallible, LONG, Log, NONE, hang, join, succeed};

pub(crate) fn runtime() -> Runtime {
    Builder::new_current_thread().enable_time().build().unwrap()
}

fn owner_in(runtime: &Runtime) -> Owner {
    runtime.block_on(async { Owner::new("test") })
}

fn shut_down(label: &str) -> [String; 2] {
    let warning = format!("WARN {label} had not finished when its runtime shut down");
    [warning, Fault::Cancellation.line(label)]
}

#[test]
fn a_runtime_shutdown_reaches_on_cancel() {
    for begun in [false, true] {
        let (log, calls, runtime) = (Log::start(), Calls::default(), runtime());
        let owner = owner_in(&runtime);
        let work = owner.runner().run_owned("job", |_| hang(), noting_handlers(&calls));
        if begun {
            runtime.block_on(yield_now());
        }
        drop(runtime);
        assert_eq!(calls.take(), ["on_cancel"]);
        assert_eq!(log.take(), shut_down("job"));
        assert!(work.is_finished() && owner.list().is_empty());
    }
}

#[test]
fn a_shutdown_of_work_that_was_asked_to_stop_is_no_warning() {
    let (log, runtime) = (Log::start(), runtime());
    owner_in(&runtime).runner().run_detached("job", |_| PanicsOnDrop::held());
    drop(runtime);
    assert_eq!(log.take(), [PanicsOnDrop::line("job"), Fault::Cancellation.line("job")]);
}

#[test]
fn a_shutdown_does_not_pass_a_factorys_panic_off_as_a_cancellation() {
    let (log, calls, runtime) = (Log::start(), Calls::default(), runtime());
    let owner = owner_in(&runtime);
    owner.runner().run_owned("job", |_| ready(Fault::Panic.trigger()), noting_handlers(&calls));
    drop(runtime);
    assert_eq!(calls.take(), ["on_error"]);
    assert_eq!(log.take(), [Fault::Panic.line("job")]);
}

#[test]
fn a_callback_cut_off_by_a_shutdown_has_failed() {
    const CUT_OFF: &str = "it had to wait, and no runtime is running";
    let (log, calls, runtime) = (Log::start(), Calls::default(), runtime());
    let owner = owner_in(&runtime);
    let check = |label, fault: Option<Fault>, handlers| {
        let task = |_| ready(fault.map_or(Ok(()), Fault::trigger));
        owner.runner().run_owned(label, task, handlers);
    };
    let on_error = calls.step("async on_error", succeed());
    check("a", None, Handlers::on_result(|()| PanicsOnDrop::held()).on_error(|_| on_error));
    check("b", Some(Fault::Cancellation), noting_handlers(&calls).on_cancel(hang));
    let undecided = |_: &_| pending::<bool>();
    check("c", Some(Fault::Plain), noting_handlers(&calls).is_cancellation(undecided));
    runtime.block_on(yield_now());
    assert_eq!(log.take(), [Fault::Cancellation.line("b")]);

    drop(runtime);
    let (mut calls, mut lines) = (calls.take(), log.take());
    calls.sort();
    lines.sort();
    assert_eq!(calls, ["async on_error", "on_error"]);
    let expected = [
        PanicsOnDrop::line("a"),
        format!("ERROR a failed: {CUT_OFF}"),
        format!("ERROR b handler failed: on_cancel: {CUT_OFF}"),
        "ERROR c failed: boom".into(),
        format!("ERROR c handler failed: is_cancellation: {CUT_OFF}"),
    ];
    assert_eq!(lines, expected);
}

#[test]
fn work_started_after_the_shutdown_is_accounted_for_at_once() {
    let (log, calls, runtime) = (Log::start(), Calls::default(), runtime());
    let (owner, handle) = (owner_in(&runtime), runtime.handle().clone());
    drop(runtime);
    owner.runner().run_owned("job", |_| succeed(), noting_handlers(&calls));
    assert_eq!(calls.take(), ["on_cancel"]);
    owner.runner().run_blocking("blocking", |_| Fault::Plain.trigger());
    assert_eq!(log.take(), [shut_down("job"), shut_down("blocking")].concat());
    assert!(is_cancellation(&handle.block_on(blocking("job", || ())).unwrap_err()));
}

#[test]
fn with_no_runtime_at_all_work_fails_and_nothing_panics() {
    let (log, calls, owner) = (Log::start(), Calls::default(), Owner::new("test"));
    let no_runtime = Handle::try_current().unwrap_err();
    owner.runner().run_owned("job", |_| succeed(), noting_handlers(&calls));
    owner.runner().run_blocking("job", |_| Fault::Plain.trigger());
    assert_eq!(calls.take(), ["on_error"]);
    assert_eq!(log.take(), vec![format!("ERROR job failed: {no_runtime}"); 2]);

    owner.runner().run_detached("job", |_| ready(Fault::Panic.trigger()));
    assert_eq!(log.take(), [Fault::Panic.line("job")]);
    assert!(owner.list().is_empty());
}

#[test]
fn a_thread_needs_no_runtime() {
    Log::start();
    let (owner, (ran, has_run)) = (Owner::new("test"), channel());
    owner.runner().run_thread("job", move |_| ran.send(())).unwrap();
    has_run.recv_timeout(LONG).unwrap();
}

#[test]
fn from_outside_any_runtime_work_goes_to_the_owners_own() {
    let (log, calls, runtime) = (Log::start(), Calls::default(), runtime());
    let owner = owner_in(&runtime);
    let needs_a_context = |_| {
        let timer = sleep(Duration::ZERO);
        async {
            timer.await;
            succeed().await
        }
    };
    owner.runner().run_owned("job", needs_a_context, noting_handlers(&calls));
    runtime.block_on(join(&owner));
    assert_eq!(calls.take(), ["on_result"]);
    assert_eq!(log.take(), NONE);
}

#[test]
fn inside_a_runtime_work_goes_to_that_one() {
    Log::start();
    let (calls, home, current) = (Calls::default(), runtime(), runtime());
    let owner = owner_in(&home);
    current.block_on(async {
        let factory = |_| {
            assert_eq!(Handle::current().id(), current.handle().id());
            succeed()
        };
        owner.runner().run_owned("job", factory, noting_handlers(&calls));
        join(&owner).await;
    });
    assert_eq!(calls.take(), ["on_result"]);
}

#[cfg(target_pointer_width = "64")]
#[test]
fn blocking_work_that_is_refused_a_thread_fails_once() {
    let (log, calls) = (Log::start(), Calls::default());
    let runtime = Builder::new_current_thread().thread_stack_size(1 << 60).build().unwrap();
    let (owner, ran) = (owner_in(&runtime), calls.noting("ran"));
    let work = owner.runner().run_blocking("job", move |_| {
        ran();
        Fallible::Ok(())
    });
    assert!(work.is_finished());
    assert!(runtime.block_on(blocking("job", calls.noting("ran"))).is_err());
    drop(runtime);

    let [line] = &log.take()[..] else { panic!("not one line") };
    assert!(line.starts_with("ERROR job failed: OS can't spawn"), "{line}");
    assert_eq!(calls.take(), NONE);
}
