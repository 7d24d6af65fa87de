//! Work and handlers that are not `Send`, and so stay on the thread that started them.

use std::future::poll_fn;
use std::marker::PhantomData;

use exeunt_error_boundary::{BoxError, Failure, catch};
use send_wrapper::SendWrapper;

use crate::handlers::callback;
use crate::handlers::sealed::{Answer, Later, Ready};
use crate::outcome::Outcome;
use crate::{Cancel, Handlers, Label, Runner, Work, landing};

impl Runner {
    /// As [`run_owned`](Self::run_owned), for work and handlers that need not be `Send`.
    ///
    /// Call it where `tokio::task::spawn_local` works: inside a `LocalSet` or a `LocalRuntime`.
    /// Anywhere else the work fails. Dropping the `LocalSet` is a shutdown of the work's runtime.
    pub fn run_local<T, F, E>(
        &self,
        label: impl Into<Label>,
        factory: impl FnOnce(Cancel) -> F,
        handlers: impl Into<LocalHandlers<T>>,
    ) -> Work
    where
        T: 'static,
        F: Future<Output = Result<T, E>> + 'static,
        E: Into<BoxError>,
    {
        start(Outcome::new(self.register(label), handlers.into().all), factory)
    }

    /// As [`run_detached`](Self::run_detached), under the rules of [`run_local`](Self::run_local).
    pub fn run_local_detached<F, E>(
        &self,
        label: impl Into<Label>,
        factory: impl FnOnce(Cancel) -> F,
    ) -> Work
    where
        F: Future<Output = Result<(), E>> + 'static,
        E: Into<BoxError>,
    {
        start(self.detached_outcome(self.register(label)), factory)
    }
}

fn start<T, F, E>(outcome: Outcome<T>, factory: impl FnOnce(Cancel) -> F) -> Work
where
    T: 'static,
    F: Future<Output = Result<T, E>> + 'static,
    E: Into<BoxError>,
{
    let work = outcome.work().clone();
    landing::on_local_set(catch(|| factory(Cancel(work.clone()))), outcome);
    work
}

/// [`Handlers`] that need not be `Send`, for [`run_local`](Runner::run_local). The same table applies.
#[derive(Debug)]
#[must_use = "handlers do nothing until they are given to `run_local`"]
pub struct LocalHandlers<T> {
    /// Each is in a `SendWrapper`, which panics if it is used on another thread.
    all: Handlers<T>,
    /// That cannot happen, since this and the task that it goes to are not `Send`.
    on_this_thread: PhantomData<*const ()>,
}

impl<T> LocalHandlers<T> {
    /// See [`Handlers::on_result`].
    pub fn on_result<R: LocalReply<(), K>, K>(handler: impl FnOnce(T) -> R + 'static) -> Self {
        let handler = SendWrapper::new(handler);
        let on_result = callback(|value| handler.take()(value).answer());
        Handlers { on_result, on_cancel: None, on_error: None, is_cancellation: None }.into()
    }

    /// See [`Handlers::on_cancel`].
    pub fn on_cancel<R: LocalReply<(), K>, K>(
        mut self,
        handler: impl FnOnce() -> R + 'static,
    ) -> Self {
        let handler = SendWrapper::new(handler);
        self.all.on_cancel = callback(|()| handler.take()().answer());
        self
    }

    /// See [`Handlers::on_error`].
    pub fn on_error<R: LocalReply<(), K>, K>(
        mut self,
        handler: impl FnOnce(Failure) -> R + 'static,
    ) -> Self {
        let handler = SendWrapper::new(handler);
        self.all.on_error = callback(|failure| handler.take()(failure).answer());
        self
    }

    /// See [`Handlers::is_cancellation`].
    pub fn is_cancellation<R: LocalReply<bool, K>, K>(
        mut self,
        predicate: impl FnOnce(&Failure) -> R + 'static,
    ) -> Self {
        let predicate = SendWrapper::new(predicate);
        self.all.is_cancellation = Some(Box::new(|failure| predicate.take()(failure).answer()));
        self
    }
}

impl<T> From<Handlers<T>> for LocalHandlers<T> {
    fn from(all: Handlers<T>) -> Self {
        Self { all, on_this_thread: PhantomData }
    }
}

/// As [`Reply`](crate::Reply), but a future need not be `Send`. The trait is sealed.
#[diagnostic::on_unimplemented(
    message = "a callback cannot return `{Self}`",
    note = "return `{T}`, `Result<{T}, E>` with `E: Into<BoxError>`, or a `'static` future of either"
)]
pub trait LocalReply<T, Kind> {
    #[doc(hidden)]
    fn answer(self) -> Answer<T>;
}

impl<T, R: Ready<T, K>, K> LocalReply<T, (K,)> for R {
    fn answer(self) -> Answer<T> {
        Answer::Now(self.into_result())
    }
}

impl<T, F: Future<Output: Ready<T, K>> + 'static, K> LocalReply<T, Later<K>> for F {
    fn answer(self) -> Answer<T> {
        let mut future = SendWrapper::new(Box::pin(self));
        let poll = poll_fn(move |cx| future.as_mut().poll(cx).map(Ready::into_result));
        Answer::Later(Box::pin(poll))
    }
}
