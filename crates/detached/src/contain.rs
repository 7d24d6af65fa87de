//! Running the caller's code so that both its error and its panic come back as a [`Failure`].

use std::pin::Pin;
use std::task::{Context, Poll};

use exeunt_error_boundary::{BoxError, Failure, catch};

/// Work of any type, with its error already a [`Failure`].
pub(crate) type BoxFuture<T> = Pin<Box<dyn Future<Output = Result<T, Failure>> + Send>>;

pub(crate) fn boxed<T, E: Into<BoxError>>(
    future: impl Future<Output = Result<T, E>> + Send + 'static,
) -> BoxFuture<T> {
    Box::pin(async { future.await.map_err(Failure::new) })
}

pub(crate) fn attempt<T, E: Into<BoxError>>(
    job: impl FnOnce() -> Result<T, E>,
) -> Result<T, Failure> {
    catch(job)?.map_err(Failure::new)
}

/// Polls `future` once. After a panic it is ready, and must not be polled again.
pub(crate) fn poll_caught<T, E: Into<BoxError>>(
    future: Pin<&mut (impl Future<Output = Result<T, E>> + ?Sized)>,
    cx: &mut Context<'_>,
) -> Poll<Result<T, Failure>> {
    catch(|| future.poll(cx))?.map_err(Failure::new)
}
