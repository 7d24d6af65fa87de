//! Running file calls on the blocking pool, including the closing of files.

use std::ops::Deref;
use std::sync::{Arc, Weak};

use exeunt_detached::{blocking, report};
use futures_util::FutureExt;
use tokio::runtime::Handle;

use crate::Error;

/// Runs `job` on the blocking pool. It runs to its end even if this future is dropped.
pub(crate) async fn on_disk<T: Send + 'static>(
    job: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    blocking("use a task's files", job).await.map_err(Error::Internal)?
}

/// A value whose destructor makes file calls, and so runs on the blocking pool.
#[derive(Debug)]
pub(crate) struct OffThread<T: Send + Sync + 'static>(Option<Arc<T>>);

impl<T: Send + Sync + 'static> OffThread<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Some(Arc::new(value)))
    }

    /// Drops this handle, and returns when that has been done.
    pub(crate) async fn close(mut self) {
        let value = self.0.take();
        report(blocking("close a task's files", || drop(value)).await, "close a task's files");
    }

    pub(crate) fn downgrade(&self) -> Weak<T> {
        self.0.as_ref().map(Arc::downgrade).unwrap_or_default()
    }

    pub(crate) fn upgrade(weak: &Weak<T>) -> Option<Self> {
        weak.upgrade().map(|value| Self(Some(value)))
    }

    /// Runs `job` on the pool. The value lives until `job` ends, whatever becomes of this future, so
    /// a write made under a lock cannot happen after the lock is released.
    pub(crate) async fn with<R: Send + 'static>(
        &self,
        job: impl FnOnce(&T) -> Result<R, Error> + Send + 'static,
    ) -> Result<R, Error> {
        let mut kept = self.clone();
        on_disk(move || {
            let result = job(&kept);
            drop(kept.0.take());
            result
        })
        .await
    }
}

impl<T: Send + Sync + 'static> Clone for OffThread<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Send + Sync + 'static> Deref for OffThread<T> {
    type Target = T;

    fn deref(&self) -> &T {
        match &self.0 {
            Some(value) => value,
            None => unreachable!("a handle is emptied only as it is dropped"),
        }
    }
}

impl<T: Send + Sync + 'static> Drop for OffThread<T> {
    fn drop(&mut self) {
        let last = self.0.take().and_then(Arc::into_inner);
        if let (Some(value), Ok(_)) = (last, Handle::try_current()) {
            // One poll starts the job, which needs no waiter. A runtime that is shutting down refuses
            // it, and then the value has been dropped here.
            if let Some(closed) = blocking("close a task's files", || drop(value)).now_or_never() {
                exeunt_detached::ignore(closed, "the value is dropped either way");
            }
        }
    }
}
