//! What counts as a cancellation, and what asking for one does.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::sync::mpsc::channel;

use exeunt_detached::{BoxError, Cancel, Cancelled, Failure, Handlers, Owner, is_cancellation};
use tokio::sync::oneshot;
use tokio::task::{JoinError, yield_now};

use crate::hostile::{Fault, PanicsOnDrop};
use crate::support::{Calls, Fallible, Log, NONE, hang, join, succeed};

#[derive(Debug, thiserror::Error)]
enum Wrapper<E: Error + 'static> {
    #[error("while saving")]
    Source(#[source] E),
    #[error(transparent)]
    Transparent(E),
}

fn counts(error: impl Into<BoxError>) -> bool {
    is_cancellation(&Failure::new(error))
}

#[expect(clippy::disallowed_methods, reason = "only a raw task gives a `JoinError`")]
async fn join_error(aborted: bool) -> JoinError {
    let task = tokio::spawn(Fault::Panic.later::<()>());
    if aborted {
        task.abort();
    }
    task.await.unwrap_err()
}

pub(crate) fn noting_handlers(calls: &Calls) -> Handlers<()> {
    let (on_result, on_error) = (calls.noting("on_result"), calls.noting("on_error"));
    Handlers::on_result(move |()| on_result())
        .on_cancel(calls.noting("on_cancel"))
        .on_error(move |_| on_error())
}

#[test]
fn a_cancellation_is_found_inside_any_wrapper() {
    assert!(is_cancellation(&Cancelled));
    assert!(counts(Wrapper::Source(Wrapper::Source(Cancelled))));
    assert!(counts(Wrapper::Transparent(Cancelled)));
    assert!(counts(Wrapper::Source(Failure::new(io::Error::other(Cancelled)))));
    assert!(counts(Arc::new(Cancelled)));
    assert!(counts(anyhow::Error::new(Cancelled)));
    assert!(counts(anyhow::Error::new(Cancelled).context("while saving")));
}

#[tokio::test]
async fn an_aborted_task_is_a_cancellation_and_one_that_panicked_is_not() {
    assert!(counts(join_error(true).await));
    assert!(counts(Wrapper::Source(join_error(true).await)));
    assert!(counts(anyhow::Error::new(join_error(true).await)));
    assert!(counts(anyhow::Error::new(join_error(true).await).context("while saving")));
    assert!(!counts(join_error(false).await));
}

#[tokio::test]
async fn a_wrapper_that_hides_a_type_errs_towards_failure() {
    assert!(!counts(Arc::new(join_error(true).await)));
    assert!(!counts(Wrapper::Transparent(Failure::new(Cancelled))));
}

#[tokio::test]
async fn text_never_makes_a_cancellation() {
    let real = [Failure::new(Cancelled).to_string(), join_error(true).await.to_string()];
    for text in ["cancelled", "Cancelled", "AbortError", &real[0], &real[1]] {
        assert!(!counts(text), "{text}");
    }
    assert!(!counts(io::Error::from(io::ErrorKind::Interrupted)));
}

#[tokio::test]
async fn work_hears_a_request_made_before_or_while_it_waits() {
    Log::start();
    let (calls, owner) = (Calls::default(), Owner::new("test"));
    let heed = |cancel: Cancel| async move {
        cancel.cancelled().await;
        cancel.check()
    };
    let [early, late] =
        [(); 2].map(|()| owner.runner().run_owned("job", heed, noting_handlers(&calls)));
    early.cancel();
    early.finished().await;
    assert!(!late.is_finished());
    late.cancel();
    join(&owner).await;
    assert_eq!(calls.take(), ["on_cancel"; 2]);
}

#[tokio::test]
async fn a_task_that_succeeds_after_its_cancel_flag_was_set_goes_to_on_result() {
    let (log, calls, owner) = (Log::start(), Calls::default(), Owner::new("test"));
    let finish_anyway = |cancel: Cancel| {
        assert_eq!((cancel.is_cancelled(), cancel.check()), (false, Ok(())));
        async move {
            cancel.cancelled().await;
            succeed().await
        }
    };
    owner.runner().run_owned("job", finish_anyway, noting_handlers(&calls)).cancel();
    join(&owner).await;
    assert_eq!(calls.take(), ["on_result"]);
    assert_eq!(log.take(), NONE);
}

#[tokio::test]
async fn a_task_that_fails_after_its_cancel_flag_was_set_has_failed() {
    let (log, calls, owner) = (Log::start(), Calls::default(), Owner::new("test"));
    owner.runner().run_owned("job", |_| Fault::Plain.later(), noting_handlers(&calls)).cancel();
    join(&owner).await;
    assert_eq!(calls.take(), ["on_error"]);
    assert_eq!(log.take(), ["ERROR job failed: boom"]);
}

#[tokio::test]
async fn an_abort_drops_the_task_and_reaches_on_cancel() {
    let (log, calls, owner) = (Log::start(), Calls::default(), Owner::new("test"));
    let (began, has_begun) = oneshot::channel();
    let task = |_| async {
        began.send(()).unwrap();
        PanicsOnDrop::held().await
    };
    let work = owner.runner().run_owned("job", task, noting_handlers(&calls));
    has_begun.await.unwrap();
    work.abort();
    join(&owner).await;
    assert_eq!(calls.take(), ["on_cancel"]);
    assert_eq!(log.take(), [PanicsOnDrop::line("job"), Fault::Cancellation.line("job")]);
}

#[tokio::test]
async fn a_task_aborted_before_it_began_is_never_polled() {
    Log::start();
    let (calls, owner) = (Calls::default(), Owner::new("test"));
    owner
        .runner()
        .run_owned("job", |_| calls.step("task", hang()), noting_handlers(&calls))
        .abort();
    join(&owner).await;
    assert_eq!(calls.take(), ["on_cancel"]);
}

#[tokio::test]
async fn an_abort_leaves_a_handler_to_finish() {
    let (log, calls, owner) = (Log::start(), Calls::default(), Owner::new("test"));
    let (began, has_begun) = oneshot::channel();
    let (release, released) = oneshot::channel();
    let finish = calls.step("finished", succeed());
    let handlers = noting_handlers(&calls).on_error(|_| async {
        began.send(()).unwrap();
        released.await?;
        finish.await
    });
    let work = owner.runner().run_owned("job", |_| Fault::Plain.later(), handlers);
    has_begun.await.unwrap();
    work.abort();
    yield_now().await;
    assert!(!work.is_finished());
    release.send(()).unwrap();
    join(&owner).await;
    assert_eq!(calls.take(), ["finished"]);
    assert_eq!(log.take(), ["ERROR job failed: boom"]);
}

#[tokio::test]
async fn an_abort_can_only_ask_a_thread_or_blocking_work() {
    let (log, owner) = (Log::start(), Owner::new("test"));
    let gated = || {
        let (open, gate) = channel();
        let job = move |cancel: Cancel| -> Fallible {
            gate.recv()?;
            Ok(cancel.check()?)
        };
        (open, job)
    };
    let [(open_thread, thread), (open_blocking, blocking)] = [gated(), gated()];
    owner.runner().run_thread("sync job", thread).unwrap();
    owner.runner().run_blocking("sync job", blocking);
    owner.abort();
    assert_eq!(owner.list().len(), 2);
    [open_thread, open_blocking].iter().for_each(|open| open.send(()).unwrap());
    join(&owner).await;
    assert_eq!(log.take_about("sync job"), vec![Fault::Cancellation.line("sync job"); 2]);
}
