//! The owner of background work.

use std::time::Duration;

use tokio::time::timeout;

use crate::registry::StopRequest;
use crate::{Label, Runner, Work};

/// Owns background work: lists it, cancels it and waits for it.
///
/// Work is started through the owner's [`Runner`], which is the part to hand to other code.
///
/// # Dropping
/// Dropping an owner [cancels](Self::cancel) its work, and neither waits for it nor aborts it. The
/// work runs until it heeds the request or the runtime shuts down, and its outcome is still handled.
#[derive(Debug)]
#[must_use = "dropping an owner cancels its work"]
pub struct Owner {
    runner: Runner,
}

impl Owner {
    /// An owner with no work. Its label appears in every line about that work.
    pub fn new(label: impl Into<Label>) -> Self {
        Self { runner: Runner::new(label.into()) }
    }

    /// A handle that starts work for this owner.
    pub fn runner(&self) -> Runner {
        self.runner.clone()
    }

    /// The work that has not finished, in order of label.
    pub fn list(&self) -> Vec<Work> {
        let mut list = self.runner.registry().unfinished();
        list.sort_by(|a, b| a.label().cmp(b.label()));
        list
    }

    /// Asks all the work to stop. Work that starts later is asked from the outset.
    pub fn cancel(&self) {
        self.runner.registry().request(StopRequest::Cancel);
    }

    /// [Aborts](Work::abort) all the work. Work that starts later is never polled.
    pub fn abort(&self) {
        self.runner.registry().request(StopRequest::Abort);
    }

    /// Waits until no work is left, handlers included, or until `limit` has passed.
    ///
    /// It cancels nothing. Work that is late goes on, and can be joined again.
    ///
    /// # Panics
    /// If it has to wait on a runtime that has no timers.
    pub async fn join(&self, limit: Duration) -> Result<(), Unfinished> {
        if self.runner.registry().unfinished().is_empty()
            || timeout(limit, self.idle()).await.is_ok()
        {
            return Ok(());
        }
        let labels: Vec<_> = self.list().iter().map(|work| work.label().to_owned()).collect();
        let owner = self.label().clone();
        if labels.is_empty() { Ok(()) } else { Err(Unfinished { owner, limit, labels }) }
    }

    pub(crate) async fn idle(&self) {
        // Work may start more work, so the list is read again until it is empty.
        while let running @ [_, ..] = &self.runner.registry().unfinished()[..] {
            for work in running {
                work.finished().await;
            }
        }
    }

    pub(crate) fn label(&self) -> &Label {
        self.runner.owner()
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.cancel();
    }
}

/// Work was still going when [`Owner::join`] ran out of time.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{owner} still has work after {limit:?}: {}", labels.join(", "))]
pub struct Unfinished {
    owner: Label,
    limit: Duration,
    labels: Vec<String>,
}

impl Unfinished {
    /// The labels of that work, in order.
    pub fn labels(&self) -> &[String] {
        &self.labels
    }
}
