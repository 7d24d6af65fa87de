//! The storage trait. A ledger keeps rows and compares revisions, and decides nothing.

use std::error::Error;

use async_trait::async_trait;
use exeunt_detached::describe;
use exeunt_exit_evidence::{Incarnation, Name};

use crate::{Dispatch, HostName, HostRef};

/// Durable storage for [`Dispatch`]es, which any number of coordinators may share.
///
/// A write is durable when it returns. After an error it may or may not have been made.
#[async_trait]
pub trait Ledger: Send + Sync {
    /// Adds a dispatch, unless another holds its [key](Dispatch::held_key). Returns whether it did.
    async fn insert(&self, dispatch: &Dispatch) -> Result<bool, LedgerError>;

    /// Stores each dispatch whose [revision](Dispatch::revision) is one past the stored one, and
    /// gives the incarnations of those. The others lost a race, and change nothing.
    async fn replace(&self, dispatches: &[Dispatch]) -> Result<Vec<Incarnation>, LedgerError>;

    /// The dispatches that are selected.
    async fn select(&self, selection: Selection) -> Result<Vec<Dispatch>, LedgerError>;

    /// The hosts of the dispatches that are [due](Dispatch::is_due), each once.
    async fn due_hosts(&self) -> Result<Vec<HostRef>, LedgerError>;
}

/// The questions that a [`Ledger`] answers.
///
/// A page holds the next `limit` dispatches past `after`, oldest first.
#[derive(Debug, Clone, PartialEq, Eq)]
#[expect(missing_docs, reason = "the fields of a page are described above")]
pub enum Selection {
    /// Those of these incarnations that it has, each once and in any order.
    These(Vec<Incarnation>),
    /// The one that [holds](Dispatch::held_key) this key.
    Holding(String),
    /// The newest of this name that was sent to a host of this name. One that never started counts
    /// only if there is no other, so that a refused namesake cannot hide a worker.
    Newest(HostName, Name),
    /// A page of those on this host that are [due](Dispatch::is_due).
    Due { host: HostRef, after: Option<Incarnation>, limit: u32 },
    /// A page of all.
    All { after: Option<Incarnation>, limit: u32 },
}

/// The ledger could not be used. That is no evidence about any worker.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{fault}: {detail}")]
pub struct LedgerError {
    fault: LedgerFault,
    pub(crate) detail: String,
}

/// What is wrong with a ledger.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LedgerFault {
    /// Somebody else has held it for too long.
    #[error("the ledger is locked")]
    Locked,
    /// It has no room.
    #[error("the ledger is full")]
    Full,
    /// It does not hold what was written to it, or is no ledger at all.
    #[error("the ledger is damaged")]
    Damaged,
    /// It cannot be opened or connected to, or stopped answering.
    #[error("the ledger cannot be reached")]
    Unreachable,
    /// A later release has changed its schema.
    #[error("the ledger is from a later release")]
    Newer,
    /// It refused for some other reason, such as a lack of permission.
    #[error("the ledger refused")]
    Refused,
}

impl LedgerFault {
    pub(crate) fn because(self, detail: impl Into<String>) -> LedgerError {
        LedgerError { fault: self, detail: detail.into() }
    }
}

impl LedgerError {
    /// That fault, with the text of its cause. The text must hold no secret.
    pub fn new(fault: LedgerFault, cause: &(dyn Error + 'static)) -> Self {
        fault.because(describe(cause).to_string())
    }

    /// Says which ledger it was.
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub(crate) fn at(self, place: impl std::fmt::Display) -> Self {
        Self { detail: format!("{place}: {}", self.detail), ..self }
    }

    /// What is wrong.
    pub fn fault(&self) -> LedgerFault {
        self.fault
    }

    /// A stable word for the fault.
    pub fn code(&self) -> &'static str {
        match self.fault {
            LedgerFault::Locked => "ledger_locked",
            LedgerFault::Full => "ledger_full",
            LedgerFault::Damaged => "ledger_damaged",
            LedgerFault::Unreachable => "ledger_unreachable",
            LedgerFault::Newer => "ledger_newer",
            LedgerFault::Refused => "ledger_refused",
        }
    }
}
