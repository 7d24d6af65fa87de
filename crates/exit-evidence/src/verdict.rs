//! The answers that a host can give about a worker.

use std::fmt;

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
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// The worker was never here, or its receipt was consumed or evicted.
    NoRecord,
    /// There is no record, and another incarnation holds the name.
    NameReused,
    /// The record was made on another machine, or on one that cannot be told from this one.
    OtherMachine,
    /// The record's pids belong to another pid or time namespace.
    OtherPidNamespace,
    /// The record does not parse, fails its checksum, or contradicts itself.
    Damaged,
    /// The record could not be read.
    Unreadable,
    /// A later release wrote the record.
    NewerFormat,
    /// The process has ended, and its observer still runs but has not recorded how.
    AwaitingReceipt,
    /// The system would not say whether the process runs.
    ProbeFailed,
    /// The host did not answer.
    HostUnreachable,
    /// There is no way to reach the host from here.
    NoRoute,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoRecord => "there is no record of it: never here, removed or evicted",
            Self::NameReused => "there is no record of it, and another run has its name",
            Self::OtherMachine => "it was started on another machine",
            Self::OtherPidNamespace => "it was started in another pid namespace",
            Self::Damaged => "its record is damaged",
            Self::Unreadable => "its record cannot be read",
            Self::NewerFormat => "its record is in a newer format",
            Self::AwaitingReceipt => "its process has ended, but its keeper has not recorded how",
            Self::ProbeFailed => "the system would not say whether its process runs",
            Self::HostUnreachable => "its host did not answer",
            Self::NoRoute => "there is no route to its host",
        })
    }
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
