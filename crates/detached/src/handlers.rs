//! The callbacks of owned work, which may be sync or async.

use std::fmt;

use exeunt_error_boundary::{BoxError, Failure};
use smallbox::space::S2;
use smallbox::{SmallBox, smallbox};

use self::sealed::{Answer, Checked, Later, Plain, Ready};

/// A handler, to be called once. One that captures at most two words costs no allocation.
pub(crate) type Callback<In> = SmallBox<dyn FnMut(In) -> Answer<()> + Send, S2>;
pub(crate) type Predicate = Box<dyn FnOnce(&Failure) -> Answer<bool> + Send>;

pub(crate) fn callback<In>(
    handler: impl FnOnce(In) -> Answer<()> + Send + 'static,
) -> Option<Callback<In>> {
    // Only the standard `Box` can call a `dyn FnOnce`.
    let mut once = Some(handler);
    Some(smallbox!(move |input| once.take().map_or(Answer::Now(Ok(())), |handler| handler(input))))
}

/// Where the outcome of [`run_owned`](crate::Runner::run_owned) goes.
///
/// | What happens | Log | Then |
/// |---|---|---|
/// | The task succeeds, even after it was asked to stop | | `on_result` |
/// | It fails with a [cancellation](crate::is_cancellation), or the predicate says so, or it is aborted | DEBUG | `on_cancel` |
/// | It fails otherwise, or panics | ERROR | `on_error` |
/// | `on_result` fails, even with a cancellation | ERROR | `on_error` |
/// | `on_cancel` or `on_error` fails | ERROR, "LABEL handler failed" | nothing |
/// | The predicate fails | that line, and the task's own error | `on_error` |
///
/// Each runs at most once. Each may be sync or async and may fail or panic: see [`Reply`]. Put
/// state right first and tell the user afterwards, because nothing repeats a handler that failed.
///
/// If the runtime shuts down under the task, `on_cancel` is still called, and an async handler is
/// polled once. One that would have to wait has failed.
///
/// ```
/// use exeunt_detached::{Failure, Handlers};
///
/// let handlers = Handlers::on_result(|bytes: u64| println!("copied {bytes} bytes"))
///     .on_cancel(|| std::fs::remove_file("copy.part"))
///     .on_error(|failure: Failure| async move { eprintln!("not copied: {failure}") });
/// ```
#[must_use = "handlers do nothing until they are given to `run_owned`"]
pub struct Handlers<T> {
    pub(crate) on_result: Option<Callback<T>>,
    pub(crate) on_cancel: Option<Callback<()>>,
    pub(crate) on_error: Option<Callback<Failure>>,
    pub(crate) is_cancellation: Option<Predicate>,
}

impl<T> Handlers<T> {
    /// Handlers that give the task's result to `handler`, and otherwise only log.
    pub fn on_result<R: Reply<(), K>, K>(handler: impl FnOnce(T) -> R + Send + 'static) -> Self {
        let on_result = callback(|value| handler(value).answer());
        Self { on_result, on_cancel: None, on_error: None, is_cancellation: None }
    }

    /// Sets what runs when the task was cancelled.
    pub fn on_cancel<R: Reply<(), K>, K>(
        mut self,
        handler: impl FnOnce() -> R + Send + 'static,
    ) -> Self {
        self.on_cancel = callback(|()| handler().answer());
        self
    }

    /// Sets what runs when the task or `on_result` failed. The failure has been logged already.
    pub fn on_error<R: Reply<(), K>, K>(
        mut self,
        handler: impl FnOnce(Failure) -> R + Send + 'static,
    ) -> Self {
        self.on_error = callback(|failure| handler(failure).answer());
        self
    }

    /// Lets further errors of this task count as cancellations.
    ///
    /// It is asked only about an error of the task itself that is not a cancellation by type, and
    /// never about a panic.
    pub fn is_cancellation<R: Reply<bool, K>, K>(
        mut self,
        predicate: impl FnOnce(&Failure) -> R + Send + 'static,
    ) -> Self {
        self.is_cancellation = Some(Box::new(|failure| predicate(failure).answer()));
        self
    }
}

impl<T> fmt::Debug for Handlers<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handlers").finish_non_exhaustive()
    }
}

/// What a callback may return: a `T`, a `Result<T, E>`, or a future of either.
///
/// `Kind` only keeps those cases apart, and is always inferred. The trait is sealed.
#[diagnostic::on_unimplemented(
    message = "a callback cannot return `{Self}`",
    note = "return `{T}`, `Result<{T}, E>` with `E: Into<BoxError>`, or a `Send + 'static` future of either"
)]
pub trait Reply<T, Kind> {
    #[doc(hidden)]
    fn answer(self) -> Answer<T>;
}

impl<T, R: Ready<T, K>, K> Reply<T, (K,)> for R {
    fn answer(self) -> Answer<T> {
        Answer::Now(self.into_result())
    }
}

impl<T, F, K> Reply<T, Later<K>> for F
where
    F: Future<Output: Ready<T, K>> + Send + 'static,
{
    fn answer(self) -> Answer<T> {
        Answer::Later(Box::pin(async { self.await.into_result() }))
    }
}

impl<T> Ready<T, Plain> for T {
    fn into_result(self) -> Result<T, Failure> {
        Ok(self)
    }
}

impl<T, E: Into<BoxError>> Ready<T, Checked> for Result<T, E> {
    fn into_result(self) -> Result<T, Failure> {
        self.map_err(Failure::new)
    }
}

#[expect(missing_debug_implementations, reason = "no other crate can name these types")]
pub(crate) mod sealed {
    use crate::Failure;
    use crate::contain::BoxFuture;

    pub struct Plain;
    pub struct Checked;
    pub struct Later<K>(K);

    pub trait Ready<T, Kind> {
        fn into_result(self) -> Result<T, Failure>;
    }

    pub enum Answer<T> {
        Now(Result<T, Failure>),
        Later(BoxFuture<T>),
    }
}
