//! Lets a wait that has timed out finish the turns which would otherwise be lost.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::watch;

/// Shared by a wait and its [`Drive`](super::Drive).
#[derive(Debug, Clone, Default)]
pub(crate) struct Departure {
    is_leaving: Arc<AtomicBool>,
    /// It has a receiver for each task whose turn would be lost if the drive were dropped now.
    at_risk: watch::Sender<()>,
}

impl Departure {
    /// From now on the drive begins nothing. Says whether it has turns to finish.
    pub(crate) fn leave(&self) -> bool {
        self.is_leaving.store(true, Ordering::Relaxed);
        self.at_risk.receiver_count() > 0
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.is_leaving.load(Ordering::Relaxed)
    }

    /// Keeps the drive running until the guard is dropped.
    pub(super) fn delay(&self) -> watch::Receiver<()> {
        self.at_risk.subscribe()
    }

    pub(crate) async fn turns_finished(&self) {
        self.at_risk.closed().await;
    }
}
