//! The outcome of a fork, and where its handle goes if the user has navigated away meanwhile.

use std::time::Duration;

use exeunt_error_boundary::{BoxError, Failure};

use crate::guarded::with_timeout;
use crate::log::Subject;
use crate::{Label, NotParked, OwnerPool, Retire};

/// What the host did when asked for a fork.
///
/// A fork goes [`attempt`](Self::attempt), [`open`](Self::open), [`Fork::settle`]. The first two
/// belong in a task, and the last in its `on_result`, where the user's navigation can be read.
#[derive(Debug)]
#[must_use = "a child may have been published"]
pub enum ForkOutcome<Id> {
    /// The child is published.
    Forked {
        /// Its id.
        child: Id,
    },
    /// Nothing was published.
    Rejected {
        /// Why not.
        reason: Failure,
    },
    /// The child is published, and something after that failed.
    PublishedWithError {
        /// Its id as the host gave it, which need not be the one proposed.
        child: Id,
        /// What failed.
        error: Failure,
    },
    /// The child may or may not exist. Trying again could make two.
    Indeterminate {
        /// The id to look for.
        proposed: Id,
        /// Why there was no answer.
        error: Failure,
    },
}

impl<Id> ForkOutcome<Id> {
    /// Makes the one attempt to publish the child `proposed`.
    ///
    /// Only the host's own answer, `Ok`, can say that a fork was rejected. An error, a panic or
    /// running past `limit` is no answer: it is logged, and the outcome is indeterminate.
    pub async fn attempt<E: Into<BoxError>>(
        label: impl Into<Label>,
        proposed: Id,
        limit: Duration,
        publish: impl Future<Output = Result<Self, E>>,
    ) -> Self {
        let answer = with_timeout(Subject::new(&label.into()), limit, publish).await;
        answer.unwrap_or_else(|error| Self::Indeterminate { proposed, error })
    }

    /// Gets a handle on a child that was forked cleanly. For any other outcome `open` is not called.
    ///
    /// If it fails, panics or runs past `limit`, that is logged. The child exists all the same, so
    /// the outcome becomes [`PublishedWithError`](Self::PublishedWithError).
    pub async fn open<H, E: Into<BoxError>, F: Future<Output = Result<H, E>>>(
        self,
        label: impl Into<Label>,
        limit: Duration,
        open: impl FnOnce(Id) -> F,
    ) -> Fork<Id, H>
    where
        Id: Clone,
    {
        let Self::Forked { child } = self else { return Fork { outcome: self, handle: None } };
        let id = child.clone();
        match with_timeout(Subject::new(&label.into()), limit, async { open(id).await }).await {
            Ok(handle) => Fork { outcome: Self::Forked { child }, handle: Some(handle) },
            Err(error) => Fork { outcome: Self::PublishedWithError { child, error }, handle: None },
        }
    }

    /// The child's id, where it is known to be published.
    pub fn child(&self) -> Option<&Id> {
        match self {
            Self::Forked { child } | Self::PublishedWithError { child, .. } => Some(child),
            Self::Rejected { .. } | Self::Indeterminate { .. } => None,
        }
    }

    /// `forked`, `rejected`, `published_with_error` or `indeterminate`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Forked { .. } => "forked",
            Self::Rejected { .. } => "rejected",
            Self::PublishedWithError { .. } => "published_with_error",
            Self::Indeterminate { .. } => "indeterminate",
        }
    }
}

/// Whether the user is still where they asked for a fork. See [`Focus::navigation`](crate::Focus::navigation).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Navigation {
    /// They are, and expect to be taken to the child.
    Current,
    /// They have moved on. That cancels nothing on the host.
    Superseded,
}

/// An outcome, with the handle on its child if it has one, waiting to be settled.
#[derive(Debug)]
#[must_use = "the child's handle is retired only if the fork is settled"]
pub struct Fork<Id, H> {
    outcome: ForkOutcome<Id>,
    handle: Option<H>,
}

impl<Id: Clone + PartialEq, H: Retire> Fork<Id, H> {
    /// Gives the child's handle to a user who is still there, and otherwise to `pool`.
    pub fn settle(self, navigation: Navigation, pool: &OwnerPool<Id, H>) -> Settlement<Id, H> {
        let Self { outcome, handle } = self;
        let handle = match (outcome.child().zip(handle), navigation) {
            (None, Navigation::Current | Navigation::Superseded) => Placement::None,
            (Some((_, handle)), Navigation::Current) => Placement::Yours(handle),
            (Some((child, handle)), Navigation::Superseded) => pool
                .park(child.clone(), handle)
                .map_or_else(Placement::Retired, |()| Placement::Parked),
        };
        Settlement { outcome, navigation, handle }
    }
}

/// A settled fork.
#[derive(Debug)]
#[must_use = "it may hold the child's handle"]
#[non_exhaustive]
pub struct Settlement<Id, H> {
    /// What the host did.
    pub outcome: ForkOutcome<Id>,
    /// Where the user was when that became known.
    pub navigation: Navigation,
    /// What became of the handle on the child.
    pub handle: Placement<H>,
}

/// What became of the handle on a forked child.
#[derive(Debug, PartialEq, Eq)]
pub enum Placement<H> {
    /// There was none. Leave the view as it is.
    None,
    /// The caller has it, and should show the child.
    Yours(H),
    /// It waits in the pool, under the child's id.
    Parked,
    /// The pool could not keep it, and is retiring it. The child itself is still published.
    Retired(NotParked),
}
