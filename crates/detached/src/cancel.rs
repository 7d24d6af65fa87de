//! Asking work to stop, and recognising that it did.

use std::error::Error;
use std::fmt;

use exeunt_error_boundary::find_cause;
use tokio::task::JoinError;

use crate::work::{Flag, Work};

/// How work learns that it has been asked to stop.
///
/// Cancellation is cooperative. Work that stops returns [`Cancelled`], and work that finishes
/// anyway has succeeded.
#[derive(Debug, Clone)]
pub struct Cancel(pub(crate) Work);

impl Cancel {
    /// Whether the request has been made. It is never taken back.
    pub fn is_cancelled(&self) -> bool {
        self.0.has(Flag::Cancelled)
    }

    /// Completes once the request has been made. Safe to use in `select!`.
    pub async fn cancelled(&self) {
        self.0.wait_for(Flag::Cancelled).await;
    }

    /// Fails once the request has been made, so that `cancel.check()?` is a stopping point.
    pub fn check(&self) -> Result<(), Cancelled> {
        if self.is_cancelled() { Err(Cancelled) } else { Ok(()) }
    }
}

/// The error of work that stopped because it was asked to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cancelled;

impl fmt::Display for Cancelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cancelled")
    }
}

impl Error for Cancelled {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&Requested)
    }
}

/// The source of every [`Cancelled`], and the type that is really looked for.
///
/// `#[error(transparent)]`, `Arc` and a boxed `anyhow::Error` all hide the type of the error that
/// they wrap, but pass on its source.
#[derive(Debug, thiserror::Error)]
#[error("the work was asked to stop")]
struct Requested;

/// Whether `error` or one of its sources is [`Cancelled`], or the `JoinError` of an aborted task.
///
/// Only types count, never text, and a panic is never a cancellation.
///
/// Some wrappers stand in for their content instead of giving it as a source, as
/// `#[error(transparent)]` and `Arc` do. [`Cancelled`] is found through those too. A `JoinError` or a
/// [`Failure`](crate::Failure) directly inside one is not, and counts as a failure.
pub fn is_cancellation(error: &(dyn Error + 'static)) -> bool {
    find_cause::<Requested>(error).is_some()
        || find_cause::<JoinError>(error).is_some_and(JoinError::is_cancelled)
}
