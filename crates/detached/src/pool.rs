//! A pool of idle handles, each of which is eventually claimed or retired.

use std::convert::Infallible;
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Once};

use parking_lot::Mutex;

use crate::{Label, Owner, Retirement};

/// A handle that knows how to take itself out of service.
pub trait Retire {
    /// Gives the handle up, in return for the steps that release what it holds.
    fn into_retirement(self) -> Retirement;
}

/// A bounded pool of idle handles.
///
/// Every handle given to the pool leaves it exactly once: by a [claim](Self::claim), or by
/// retirement. None is ever evicted. Dropping the pool starts the same retirements as
/// [`shutdown`](Self::shutdown), without waiting for them.
pub struct OwnerPool<Id, H: Retire> {
    capacity: usize,
    /// Oldest first. `None` once the pool is closed.
    parked: Mutex<Option<Vec<(Id, H)>>>,
    closing: Once,
    retiring: Owner,
    /// How many retirements have ended badly.
    unclean: Arc<AtomicUsize>,
}

impl<Id, H: Retire> OwnerPool<Id, H> {
    /// An empty pool for at most `capacity` handles.
    pub fn new(label: impl Into<Label>, capacity: usize) -> Self {
        Self {
            capacity,
            parked: Mutex::new(Some(Vec::new())),
            closing: Once::new(),
            retiring: Owner::new(label),
            unclean: Arc::default(),
        }
    }

    /// Keeps `handle` under `id`. One that cannot be kept is retired at once, and the error says why.
    pub fn park(&self, id: Id, handle: H) -> Result<(), NotParked>
    where
        Id: PartialEq,
    {
        let refusal = match &mut *self.parked.lock() {
            None => NotParked::Closed,
            Some(parked) if parked.iter().any(|(taken, _)| *taken == id) => NotParked::Duplicate,
            Some(parked) if parked.len() >= self.capacity => NotParked::Full,
            Some(parked) => {
                parked.push((id, handle));
                return Ok(());
            }
        };
        self.retire(handle);
        Err(refusal)
    }

    /// Takes out the handle kept under `id`. The caller is then responsible for retiring it.
    #[must_use = "a claimed handle is no longer retired by the pool"]
    pub fn claim(&self, id: &Id) -> Option<H>
    where
        Id: PartialEq,
    {
        let mut parked = self.parked.lock();
        let parked = parked.as_mut()?;
        let position = parked.iter().position(|(taken, _)| taken == id)?;
        Some(parked.remove(position).1)
    }

    /// The ids that can be claimed, oldest first.
    pub fn ids(&self) -> Vec<Id>
    where
        Id: Clone,
    {
        self.parked.lock().iter().flatten().map(|(id, _)| id.clone()).collect()
    }

    /// Closes the pool, retires all its handles side by side, and waits for that.
    ///
    /// The wait is bounded by the limits of their phases. Asking again retires nothing twice.
    pub async fn shutdown(&self) -> Result<(), UncleanShutdown> {
        self.close();
        self.retiring.idle().await;
        match self.unclean.load(Ordering::SeqCst) {
            0 => Ok(()),
            handles => Err(UncleanShutdown { handles }),
        }
    }

    /// A second caller waits here until the first has started every retirement.
    fn close(&self) {
        self.closing.call_once_force(|_| {
            let parked = self.parked.lock().take();
            parked.into_iter().flatten().for_each(|(_, handle)| self.retire(handle));
        });
    }

    fn retire(&self, handle: H) {
        let mut counter = UncleanCounter { clean: false, unclean: Arc::clone(&self.unclean) };
        self.retiring.runner().run_detached("retiring a pooled handle", |_| {
            let retired = handle.into_retirement().retire();
            async move {
                counter.clean = retired.await.is_clean();
                drop(counter);
                Ok::<(), Infallible>(())
            }
        });
    }
}

/// Counts a retirement as unclean when dropped, unless it reported success.
struct UncleanCounter {
    clean: bool,
    unclean: Arc<AtomicUsize>,
}

impl Drop for UncleanCounter {
    fn drop(&mut self) {
        self.unclean.fetch_add((!self.clean).into(), Ordering::SeqCst);
    }
}

impl<Id, H: Retire> Drop for OwnerPool<Id, H> {
    fn drop(&mut self) {
        self.close();
    }
}

impl<Id, H: Retire> fmt::Debug for OwnerPool<Id, H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OwnerPool").field("capacity", &self.capacity).finish_non_exhaustive()
    }
}

/// Why [`OwnerPool::park`] retired a handle instead of keeping it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NotParked {
    /// The pool is at its capacity.
    #[error("the pool is full")]
    Full,
    /// The pool has a handle under that id, and keeps it.
    #[error("the pool has a handle with that id already")]
    Duplicate,
    /// The pool has been shut down.
    #[error("the pool has shut down")]
    Closed,
}

/// Not every handle of a pool retired cleanly. The log has each failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{handles} of the pooled handles did not retire cleanly")]
pub struct UncleanShutdown {
    handles: usize,
}
