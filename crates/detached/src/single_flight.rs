//! A latch that admits one launch at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Admits one launch at a time. Clones share the latch.
///
/// Move the [`Flight`] into the work. It is then released on every way out: a result, an error, a
/// panic, an abort, or a future that is never polled.
///
/// ```
/// let editor = exeunt_detached::SingleFlight::new();
///
/// let flight = editor.try_launch().expect("nothing is in flight");
/// assert!(editor.try_launch().is_none());
/// drop(flight);
/// assert!(editor.try_launch().is_some());
/// ```
#[derive(Debug, Clone, Default)]
pub struct SingleFlight(Arc<AtomicBool>);

impl SingleFlight {
    /// An open latch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the latch, or gives `None` if a launch has it. Nothing queues.
    #[must_use = "dropping the flight releases the latch"]
    pub fn try_launch(&self) -> Option<Flight> {
        let taken = self.0.swap(true, Ordering::Acquire);
        // Built lazily, since a flight made and thrown away would release somebody else's.
        (!taken).then(|| Flight(Arc::clone(&self.0)))
    }

    /// Whether a launch has the latch at this moment.
    pub fn is_in_flight(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }
}

/// The one launch that a [`SingleFlight`] admitted. Dropping it releases the latch.
#[derive(Debug)]
#[must_use = "dropping the flight releases the latch"]
pub struct Flight(Arc<AtomicBool>);

impl Drop for Flight {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Release);
    }
}
