//! What a sweep makes of a dispatch.

use std::borrow::Cow;

use exeunt_exit_evidence::Reason;

use crate::proof::Evidence;
use crate::{Dispatch, HostIdentity, LedgerError};

/// A dispatch as a sweep left it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Swept {
    /// What the ledger holds of it.
    pub dispatch: Dispatch,
    /// What came of asking about it.
    pub outcome: Outcome,
}

impl Swept {
    /// `stored` was read after the evidence was taken, so a settlement by somebody else shows here.
    pub(crate) fn new(stored: Dispatch, evidence: Evidence) -> Self {
        let outcome = match evidence {
            _ if stored.state().is_settled() => Outcome::Settled,
            Evidence::Missing(why) => Outcome::Deferred(why),
            Evidence::Started if stored.state().is_open() => Outcome::Adopted,
            Evidence::Started | Evidence::Ended(_) | Evidence::NeverStarted => {
                Outcome::Deferred(Deferral::Abandoned)
            }
        };
        Self { dispatch: stored, outcome }
    }
}

/// One for each open dispatch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    /// Its worker lives.
    Adopted,
    /// It is closed on proof, by this sweep or by one that raced it.
    Settled,
    /// Nothing was decided, and its receipt, if it has one, is still on its host.
    Deferred(Deferral),
}

/// Why a dispatch was not decided.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Deferral {
    /// Its host answered, and has no evidence.
    #[error("{0}")]
    Unverifiable(Reason),
    /// Its host is still making room for it, and says why that takes long.
    #[error("it has not started yet: {0}")]
    Pending(String),
    /// Its start was never confirmed, and its host can no longer rule it out.
    #[error("its start was never confirmed, and its host can no longer tell whether it happened")]
    StartUnprovable,
    /// The answer was about another incarnation.
    #[error("its host answered with the exit of another run")]
    OtherWorker,
    /// This coordinator knows no way to its host.
    #[error("there is no route to its host")]
    NoRoute,
    /// Its host's name now leads to the host of this identity.
    #[error("its host's name now leads to another host, whose identity is {0}")]
    HostChanged(HostIdentity),
    /// The question failed, or went unanswered.
    #[error("its host did not answer: {0}")]
    Unreachable(String),
    /// The caller's view shows another worker in its place, or none.
    #[error("the view does not show this very worker")]
    ViewMismatch,
    /// The caller's view could not be read or written.
    #[error("the view failed: {0}")]
    View(String),
    /// The ledger could not be read or written.
    #[error(transparent)]
    Ledger(LedgerError),
    /// A stop failed, and the worker still lives.
    #[error("it is still live, and the stop failed: {0}")]
    StopFailed(String),
    /// It is abandoned, so nothing will be decided. A full sweep leaves those out.
    #[error("it is abandoned")]
    Abandoned,
}

impl Deferral {
    /// A stable word for the kind of reason.
    pub fn code(&self) -> Cow<'static, str> {
        Cow::Borrowed(match self {
            Self::Unverifiable(reason) => match serde_json::to_value(reason) {
                Ok(serde_json::Value::String(code)) => return code.into(),
                Ok(_) | Err(_) => "unverifiable",
            },
            Self::Pending(_) => "pending",
            Self::StartUnprovable => "start_unprovable",
            Self::OtherWorker => "other_worker",
            Self::NoRoute => "no_route",
            Self::HostChanged(_) => "host_changed",
            Self::Unreachable(_) => "host_unreachable",
            Self::ViewMismatch => "view_mismatch",
            Self::View(_) => "view_failed",
            Self::Ledger(error) => error.code(),
            Self::StopFailed(_) => "stop_failed",
            Self::Abandoned => "abandoned",
        })
    }
}

/// The counts of one sweep.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// Dispatches whose workers live.
    pub adopted: usize,
    /// Dispatches that were open when the sweep came to them, and are now settled.
    pub settled: usize,
    /// Dispatches that are undecided.
    pub deferred: usize,
    /// Receipts that are safe in the ledger, and that a later sweep must still release on their hosts.
    pub unreleased: usize,
}
