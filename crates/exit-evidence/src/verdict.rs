//! The answers that a host can give about a worker.

use serde::{Deserialize, Serialize};

use crate::{Ending, Receipt};

/// What is known of one incarnation. `Exited` holds the proof, so a timeout cannot become one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The worker has not ended.
    Live {
        /// The process that would have seen its exit status is gone.
        orphaned: bool,
    },
    /// The worker has ended.
    Exited(Receipt),
    /// There is no evidence either way. Settle, kill and retry nothing on this.
    Unverifiable(Reason),
}

impl Verdict {
    /// How the worker ended, if it is known to have.
    pub fn ending(&self) -> Option<Ending> {
        match self {
            Self::Exited(receipt) => Some(receipt.exit().ending()),
            Self::Live { .. } | Self::Unverifiable(_) => None,
        }
    }
}

/// Why there is no evidence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// The worker was never here, or its receipt was consumed or evicted.
    #[error("there is no record of it: never here, removed or evicted")]
    NoRecord,
    /// There is no record, and another incarnation holds the name.
    #[error("there is no record of it, and another run has its name")]
    NameReused,
    /// The record was made on another machine, or on one that cannot be told from this one.
    #[error("it was started on another machine")]
    OtherMachine,
    /// The record's pids belong to another pid or time namespace.
    #[error("it was started in another pid namespace")]
    OtherPidNamespace,
    /// The record does not parse, fails its checksum, or contradicts itself.
    #[error("its record is damaged")]
    Damaged,
    /// The record could not be read.
    #[error("its record cannot be read")]
    Unreadable,
    /// A later release wrote the record.
    #[error("its record is in a newer format")]
    NewerFormat,
    /// The process has ended, and its observer still runs but has not recorded how.
    #[error("its process has ended, but its keeper has not recorded how")]
    AwaitingReceipt,
    /// The system would not say whether the process runs.
    #[error("the system would not say whether its process runs")]
    ProbeFailed,
    /// The host did not answer.
    #[error("its host did not answer")]
    HostUnreachable,
    /// There is no way to reach the host from here.
    #[error("there is no route to its host")]
    NoRoute,
    /// A start was asked for, and its host is still making room for it.
    #[error("it has not started yet")]
    Pending,
    /// What it ran in was made for it, and has been taken away.
    #[error("what it ran in is gone, and left no record of its exit")]
    HostGone,
}

/// The answer to "did this start happen? If not, forbid it".
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Seal {
    /// The host has a record of it, with this verdict.
    Started(Verdict),
    /// It never ran and now never can.
    Forbidden,
    /// It was released, or is older than the host's fences. This proves nothing.
    Unprovable,
}
