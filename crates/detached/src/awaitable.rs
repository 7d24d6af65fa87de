//! Owned work whose value its starter can wait for.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use exeunt_error_boundary::{BoxError, Failure, catch};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::delivery::Delivery;
use crate::guarded::log_unread;
use crate::log::StartSpan;
use crate::outcome::Outcome;
use crate::{Cancel, Cancelled, Handlers, Label, Runner, Work};

/// The result of [`Runner::run_awaitable`], as a future.
///
/// It is safe to poll by reference in a `select!` loop. It gives its result once, and is pending
/// from then on. Dropping it neither cancels the work nor loses a failure.
pub struct Awaitable<T> {
    work: Work,
    result: oneshot::Receiver<Delivery<T>>,
}

impl Runner {
    /// Starts work whose value can be awaited. Otherwise it is as [`run_detached`](Self::run_detached).
    ///
    /// An error or a panic goes to whoever awaits it, and is then not logged. Once the [`Awaitable`]
    /// has been dropped, it is logged and given to the [notifier](Self::with_notifier) instead. Work
    /// that was cancelled or aborted gives [`Cancelled`].
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), exeunt_detached::Failure> {
    /// let owner = exeunt_detached::Owner::new("editor");
    /// let mut port = owner.runner().run_awaitable("parse", |_| async { "8080".parse::<u16>() });
    /// let mut ticks = tokio::time::interval(std::time::Duration::from_millis(16));
    /// let port = loop {
    ///     tokio::select! {
    ///         port = &mut port => break port?,
    ///         _ = ticks.tick() => println!("redraw"),
    ///     }
    /// };
    /// assert_eq!(port, 8080);
    /// # Ok(())
    /// # }
    /// ```
    pub fn run_awaitable<T, F, E>(
        &self,
        label: impl Into<Label>,
        factory: impl FnOnce(Cancel) -> F,
    ) -> Awaitable<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, E>> + Send + 'static,
        E: Into<BoxError>,
    {
        let guard = self.register(label);
        let (work, span, notifier) = (guard.work.clone(), StartSpan::current(), self.notifier());
        let (send, result) = Delivery::channel(Box::new(move |result| {
            let subject = work.subject().within(&span);
            if let Some((failure, notify)) = log_unread(subject, result).zip(notifier)
                && let Err(panic) = catch(|| notify(work.label(), &failure))
            {
                subject.handler_failed("the notifier", &panic);
            }
        }));
        let work = self.start(Outcome::unlogged(guard, sending(send)), factory);
        Awaitable { work, result }
    }
}

/// Handlers that each pass their outcome to `send`. Only one of them runs.
fn sending<T: 'static>(send: impl FnOnce(Result<T, Failure>) + Send + 'static) -> Handlers<T> {
    let once = Arc::new(Mutex::new(Some(send)));
    let send = move |result| {
        let send = once.lock().take();
        if let Some(send) = send {
            send(result);
        }
    };
    let (on_result, on_cancel) = (send.clone(), send.clone());
    Handlers::on_result(move |value| on_result(Ok(value)))
        .on_cancel(move || on_cancel(Err(Failure::new(Cancelled))))
        .on_error(move |failure| send(Err(failure)))
}

impl<T> Awaitable<T> {
    /// The work, to cancel or abort.
    pub fn work(&self) -> &Work {
        &self.work
    }
}

impl<T> Future for Awaitable<T> {
    type Output = Result<T, Failure>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if self.result.is_terminated() {
            return Poll::Pending;
        }
        let result = ready!(Pin::new(&mut self.result).poll(cx)).map_or(None, Delivery::read);
        Poll::Ready(result.unwrap_or_else(|| Err(Failure::new(Cancelled))))
    }
}

impl<T> fmt::Debug for Awaitable<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Awaitable").field(&self.work).finish()
    }
}
