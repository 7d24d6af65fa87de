//! Handing a result to a caller who may have stopped waiting for it.

use exeunt_error_boundary::Failure;
use tokio::sync::oneshot;

/// A result in transit to its caller. If either side drops it unread, it goes to `unread`.
pub(crate) struct Delivery<T>(Option<(Result<T, Failure>, Unread<T>)>);

type Unread<T> = Box<dyn FnOnce(Result<T, Failure>) + Send>;

impl<T> Delivery<T> {
    /// Returns the function that sends the result, and its receiver.
    pub(crate) fn channel(
        unread: Unread<T>,
    ) -> (impl FnOnce(Result<T, Failure>), oneshot::Receiver<Self>) {
        let (sender, receiver) = oneshot::channel();
        (|result| sender.send(Self(Some((result, unread)))).unwrap_or_else(drop), receiver)
    }

    pub(crate) fn read(mut self) -> Option<Result<T, Failure>> {
        Some(self.0.take()?.0)
    }
}

impl<T> Drop for Delivery<T> {
    fn drop(&mut self) {
        if let Some((result, unread)) = self.0.take() {
            unread(result);
        }
    }
}
