//! Running work in place, and logging results that nobody else will check.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use exeunt_error_boundary::{BoxError, Failure, describe};
use pin_project_lite::pin_project;
use tracing::Level;

use crate::contain::poll_caught;
use crate::log::Subject;
use crate::{Label, is_cancellation};

/// Runs `future` in place, and returns its error or its panic as a [`Failure`].
///
/// The failure is logged once, here: at ERROR with the label, or at DEBUG if it is a cancellation.
/// The caller acts on it and need not log it again.
pub async fn guarded<T, E: Into<BoxError>>(
    label: impl Into<Label>,
    future: impl Future<Output = Result<T, E>>,
) -> Result<T, Failure> {
    let label = label.into();
    let subject = Subject::new(&label);
    Contained::new(subject, future).await.inspect_err(|failure| log_failure(subject, failure))
}

/// Discards a result whose error does not matter. `reason` says why it does not.
///
/// An error is logged with the reason at DEBUG.
///
/// ```
/// exeunt_detached::ignore(std::fs::remove_file("/no/such.sock"), "the socket may be gone already");
/// ```
///
/// Work that has not finished cannot be ignored:
///
/// ```compile_fail,E0308
/// exeunt_detached::ignore(async { std::io::Result::Ok(()) }, "a future is no result");
/// ```
/// ```compile_fail,E0308
/// exeunt_detached::ignore(std::thread::spawn(|| ()), "nor is a join handle");
/// ```
pub fn ignore<T, E: Into<BoxError>>(result: Result<T, E>, reason: &'static str) {
    if let Err(error) = result {
        let error = Failure::new(error);
        Subject::new(reason).log(Level::DEBUG, format_args!("; ignored: {error}"));
    }
}

/// Gives the value, or logs at WARN that `what` failed and gives `None`.
///
/// This is for a failure that must be seen but must not stop the work.
pub fn report<T, E: Into<BoxError>>(result: Result<T, E>, what: &'static str) -> Option<T> {
    match result {
        Ok(value) => Some(value),
        Err(error) => {
            let error = describe(&Failure::new(error));
            Subject::new(what).log(Level::WARN, format_args!(" failed: {error}"));
            None
        }
    }
}

/// A step ran past its time limit, and was dropped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("timed out after {0:?}")]
pub struct TimedOut(Duration);

/// Runs one step with a timeout, and returns its error or its panic as a failure.
///
/// A failure is always an ERROR: a step that was cancelled has not done its job either.
pub(crate) async fn with_timeout<T, E: Into<BoxError>>(
    subject: Subject<'_>,
    limit: Duration,
    step: impl Future<Output = Result<T, E>>,
) -> Result<T, Failure> {
    let step = Contained::new(subject, step);
    // The timer is contained as well, since it panics on a runtime that has no time driver.
    let timed = Contained::new(subject, async {
        tokio::time::timeout(limit, step).await.map_err(|_| TimedOut(limit))
    });
    timed.await.flatten().inspect_err(|failure| subject.failed(failure))
}

/// Disposes of a result that nobody has read. Returns its failure, unless that is a cancellation.
pub(crate) fn log_unread<T>(subject: Subject<'_>, result: Result<T, Failure>) -> Option<Failure> {
    let failure = result.map(|value| subject.clean_up(|| drop(value))).err()?;
    log_failure(subject, &failure);
    Some(failure).filter(|failure| !is_cancellation(failure))
}

fn log_failure(subject: Subject<'_>, failure: &Failure) {
    if is_cancellation(failure) { subject.cancelled(failure) } else { subject.failed(failure) }
}

pin_project! {
    /// A future that panics neither when it is polled nor when it is dropped.
    struct Contained<'a, F> {
        subject: Subject<'a>,
        #[pin]
        future: Option<F>,
    }

    impl<F> PinnedDrop for Contained<'_, F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            this.subject.clean_up(|| this.future.set(None));
        }
    }
}

impl<'a, F> Contained<'a, F> {
    fn new(subject: Subject<'a>, future: F) -> Self {
        Self { subject, future: Some(future) }
    }
}

impl<T, E: Into<BoxError>, F: Future<Output = Result<T, E>>> Future for Contained<'_, F> {
    type Output = Result<T, Failure>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        // The future is absent only while this is being dropped.
        self.project().future.as_pin_mut().map_or(Poll::Pending, |future| poll_caught(future, cx))
    }
}
