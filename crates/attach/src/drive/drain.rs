//! Lets a wait that has timed out finish the turns which would otherwise be lost.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::watch;

/// Shared by a wait and its [`Drive`](super::Drive).
#[derive(Debug, Clone, Default)]
pub(crate) struct Drain {
    is_draining: Arc<AtomicBool>,
    /// Has one receiver for each task whose turn would be lost if the drive were dropped now.
    at_risk: watch::Sender<()>,
}

impl Drain {
    /// Stops the drive from starting anything. Returns whether it has turns to finish.
    pub(crate) fn begin(&self) -> bool {
        self.is_draining.store(true, Ordering::Relaxed);
        self.at_risk.receiver_count() > 0
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::Relaxed)
    }

    /// Keeps the drive running until the guard is dropped.
    pub(super) fn delay(&self) -> watch::Receiver<()> {
        self.at_risk.subscribe()
    }

    pub(crate) async fn turns_finished(&self) {
        self.at_risk.closed().await;
    }
}
