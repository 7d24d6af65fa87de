//! The entries: what has happened when they return, and what their lines say.

use std::future::{Ready, ready};
use std::num::ParseIntError;
use std::task::Poll;
use std::thread;

use exeunt_detached::{Cancel, Failure, Handlers, Owner, Runner};
use tokio::sync::oneshot;

use crate::hostile::{Fault, PanicsOnDrop};
use crate::support::{Calls, Fallible, Log, NONE, join, succeed};

fn notifying(owner: &Owner, calls: &Calls) -> Runner {
    let calls = calls.clone();
    owner.runner().with_notifier(move |label, failure| calls.note(format!("{label}: {failure}")))
}

#[tokio::test]
async fn the_factory_runs_before_the_call_returns() {
    Log::start();
    let (calls, owner) = (Calls::default(), Owner::new("test"));
    // It may borrow, since it is over before the borrow is.
    let factory = |_| {
        calls.note("factory");
        calls.step("task", succeed())
    };
    let on_result = calls.noting("on_result");
    owner.runner().run_owned("owned", factory, Handlers::on_result(move |()| on_result()));
    assert_eq!(calls.take(), ["factory"]);
    join(&owner).await;
    assert_eq!(calls.take(), ["task", "on_result"]);

    owner.runner().run_detached("detached", factory);
    assert_eq!(calls.take(), ["factory"]);
}

#[tokio::test]
async fn a_panic_of_the_factory_is_handled_after_the_call_has_returned() {
    let (log, calls, owner) = (Log::start(), Calls::default(), Owner::new("test"));
    let factory = |_| -> Ready<Fallible> { ready(Fault::Panic.trigger()) };
    notifying(&owner, &calls).run_detached("job", factory);
    // The caller may hold a lock that the handler wants.
    assert_eq!(calls.take(), NONE);
    join(&owner).await;
    assert_eq!(calls.take(), ["job: panicked: boom"]);
    assert_eq!(log.take(), ["ERROR job failed: panicked: boom"]);
}

#[tokio::test]
async fn unattended_work_of_every_kind_logs_once_and_notifies_only_of_failures() {
    let (log, calls, owner) = (Log::start(), Calls::default(), Owner::new("test"));
    let runner = notifying(&owner, &calls);
    for fault in Fault::ALL {
        runner.run_detached("unattended", |_| fault.later());
        runner.run_blocking("unattended", move |_| fault.trigger());
        runner.run_thread("unattended", move |_| fault.trigger()).unwrap();
        join(&owner).await;
        assert_eq!(log.take_about("unattended"), vec![fault.line("unattended"); 3]);
        let notices = if fault.is_cancellation() { 0 } else { 3 };
        assert_eq!(calls.take(), vec![format!("unattended: {fault}"); notices]);
    }
}

#[tokio::test]
async fn unattended_work_that_succeeds_says_nothing() {
    let (log, calls, owner) = (Log::start(), Calls::default(), Owner::new("test"));
    let runner = notifying(&owner, &calls);
    let job = |ran: &str| {
        let ran = calls.noting(ran);
        move |_: Cancel| {
            ran();
            Fallible::Ok(())
        }
    };
    runner.run_detached("quiet one", |_| calls.step("task", succeed())).finished().await;
    runner.run_blocking("quiet one", job("blocking")).finished().await;
    runner.run_thread("quiet one", job("thread")).unwrap().finished().await;
    assert_eq!(calls.take(), ["task", "blocking", "thread"]);
    assert_eq!(log.take_about("quiet one"), NONE);
}

#[tokio::test]
async fn a_notifier_that_panics_is_a_handler_failure() {
    let (log, owner) = (Log::start(), Owner::new("test"));
    let runner = owner.runner().with_notifier(|_, _| Fault::Panic.trigger().unwrap());
    runner.run_detached("job", |_| Fault::Plain.later()).finished().await;
    let handler_failed = "ERROR job handler failed: on_error: panicked: boom";
    assert_eq!(log.take(), ["ERROR job failed: boom", handler_failed]);
}

#[tokio::test]
async fn owned_work_with_no_handler_for_its_ending_is_still_logged_and_never_notifies() {
    let (log, calls, owner) = (Log::start(), Calls::default(), Owner::new("test"));
    for fault in [Fault::Plain, Fault::Cancellation] {
        let handlers = Handlers::on_result(|()| ());
        notifying(&owner, &calls).run_owned("job", |_| fault.later(), handlers).finished().await;
        assert_eq!(log.take(), [fault.line("job")]);
    }
    assert_eq!(calls.take(), NONE);
}

#[tokio::test]
async fn lines_carry_the_label_and_context_and_never_the_payload() {
    let (log, owner) = (Log::start(), Owner::new("chat"));
    let handlers = || Handlers::on_result(|_: &str| Fault::Plain.trigger::<()>());
    for runner in [owner.runner().with_context("worker 7"), owner.runner()] {
        let secret = |_| async { Fallible::Ok("the secret") };
        runner.run_owned("send\nit", secret, handlers()).finished().await;
    }
    let line = r#"ERROR send\nit failed: boom owner="chat""#;
    assert_eq!(log.take_with_fields(), [&format!(r#"{line} context="worker 7""#), line]);
}

#[tokio::test]
async fn callbacks_get_the_original_error_and_the_original_payload() {
    Log::start();
    let owner = Owner::new("test");
    let (sender, received) = oneshot::channel();
    let handlers = Handlers::on_result(|_: u8| ())
        .is_cancellation(|error| error.downcast_ref::<ParseIntError>().is_none())
        .on_error(|failure: Failure| sender.send(failure));
    owner.runner().run_owned("job", |_| async { "x".parse::<u8>() }, handlers);
    assert!(received.await.unwrap().downcast::<ParseIntError>().is_ok());

    let (sender, received) = oneshot::channel();
    let handlers = Handlers::on_result(|()| ()).on_error(|failure: Failure| sender.send(failure));
    owner.runner().run_owned("job", |_| Fault::PanicWithANumber.later(), handlers);
    assert_eq!(received.await.unwrap().into_panic().unwrap().downcast_ref(), Some(&42));
}

#[tokio::test]
async fn destructors_that_panic_are_logged_and_change_no_outcome() {
    let (log, calls, owner) = (Log::start(), Calls::default(), Owner::new("test"));
    let [in_task, in_on_cancel, in_on_error, in_predicate] =
        [PanicsOnDrop, PanicsOnDrop, PanicsOnDrop, PanicsOnDrop];
    let task = std::future::poll_fn(move |_| {
        let _held = &in_task;
        Poll::Ready(Fallible::Ok(()))
    });
    let on_result = calls.noting("on_result");
    let handlers = Handlers::on_result(move |()| on_result())
        .on_cancel(|| drop(in_on_cancel))
        .on_error(|_| drop(in_on_error))
        .is_cancellation(|_| Some(in_predicate).is_some());
    owner.runner().run_owned("job", |_| task, handlers).finished().await;
    assert_eq!(calls.take(), ["on_result"]);
    assert_eq!(log.take(), vec![PanicsOnDrop::line("job"); 4]);

    let handlers = Handlers::on_result({
        let unused = PanicsOnDrop;
        |()| drop(unused)
    });
    owner.runner().run_owned("job", |_| Fault::Plain.later(), handlers).finished().await;
    assert_eq!(log.take(), [Fault::Plain.line("job"), PanicsOnDrop::line("job")]);
}

#[tokio::test]
async fn a_destructor_that_panics_inside_a_handler_is_that_handlers_failure() {
    let (log, owner) = (Log::start(), Owner::new("test"));
    let panics_on_drop = PanicsOnDrop;
    let handler = async move {
        let _held = panics_on_drop;
    };
    let handlers = Handlers::on_result(|()| ()).on_error(|_| handler);
    owner.runner().run_owned("job", |_| Fault::Plain.later(), handlers).finished().await;
    let handler_failed = "ERROR job handler failed: on_error: panicked: <payload is not a string>";
    assert_eq!(log.take(), ["ERROR job failed: boom", handler_failed]);
}

#[tokio::test]
async fn a_thread_is_named_after_its_label() {
    Log::start();
    let (calls, owner) = (Calls::default(), Owner::new("test"));
    let names = calls.clone();
    let job = move |_| thread::current().name().map(|name| names.note(name)).ok_or("no name");
    owner.runner().run_thread("read\0pty", job).unwrap().finished().await;
    assert_eq!(calls.take(), [r"read\u{0}pty"]);
}
