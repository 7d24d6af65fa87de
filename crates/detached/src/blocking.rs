//! Blocking calls whose result the caller waits for.

use exeunt_error_boundary::{BoxError, Failure, catch};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::contain::attempt;
use crate::delivery::Delivery;
use crate::guarded::log_unread;
use crate::log::{StartSpan, Subject};
use crate::{Cancelled, Label, landing};

/// Runs `job` on the runtime's blocking pool, and returns its result or its panic.
///
/// Nothing is logged when the caller gets the failure. If the caller has stopped waiting, `job`
/// still runs to its end and a panic is logged. Its value is then dropped unseen, so where that
/// value is a `Result` whose error matters, use [`on_thread`] or [`report`](crate::report) it.
///
/// Dropping the runtime waits for the pool, so this is no place for a call that may never return.
pub async fn blocking<T: Send + 'static>(
    label: impl Into<Label>,
    job: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Failure> {
    let (send, receiver) = result_channel(label.into());
    let job = |started: Result<(), Failure>| send(started.and_then(|()| catch(job)));
    landing::on_pool(Handle::try_current(), Box::new(job));
    collect(receiver).await
}

/// Runs `job` on a thread of its own, and returns its result, its error or its panic.
///
/// Nothing ever waits for that thread but this future. That makes it the way to give a time limit to
/// a sync step of a [`Root`](crate::Root) or a [`Retirement`](crate::Retirement): one that hangs is
/// left behind. If it fails after the caller has stopped waiting, that is logged.
pub async fn on_thread<T: Send + 'static, E: Into<BoxError>>(
    label: impl Into<Label>,
    job: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, Failure> {
    let label = label.into();
    let (send, receiver) = result_channel(label.clone());
    landing::on_new_thread(&label, Box::new(|| send(attempt(job)))).map_err(Failure::new)?;
    collect(receiver).await
}

#[derive(Debug, thiserror::Error)]
#[error("the runtime shut down before the work began")]
struct NeverRan(#[source] Cancelled);

fn result_channel<T: 'static>(
    label: Label,
) -> (impl FnOnce(Result<T, Failure>), oneshot::Receiver<Delivery<T>>) {
    let span = StartSpan::current();
    Delivery::channel(Box::new(move |result| {
        log_unread(Subject::new(&label).within(&span), result);
    }))
}

async fn collect<T>(receiver: oneshot::Receiver<Delivery<T>>) -> Result<T, Failure> {
    let result = receiver.await.map_or(None, Delivery::read);
    result.unwrap_or_else(|| Err(Failure::new(NeverRan(Cancelled))))
}
