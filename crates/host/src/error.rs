//! Why a host did not do what was asked.

use std::error::Error;

use exeunt_detached::{Failure, describe};
use exeunt_exit_evidence::{ClaimError, Reason, StorageError, WorkerId};
use exeunt_pty_supervisor::{LaunchError, SignalError};
use serde::{Deserialize, Serialize};

/// A request was refused or failed. That is no evidence about how any worker ended.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum HostError {
    /// The program could not be started.
    #[error(transparent)]
    Launch(#[from] LaunchError),
    /// A worker that is not known to have ended holds the name.
    #[error("the name is held by {0}, which is not known to have ended")]
    NameInUse(WorkerId),
    /// The key already stands for a different request, which was started under this id.
    #[error("the key was already used for a different request, started as {0}")]
    KeyConflict(WorkerId),
    /// The incarnation has been started before, was sealed, or is older than the fences.
    #[error("cannot start {id}: {cause}")]
    Fenced {
        /// The id that was asked for.
        id: WorkerId,
        /// Which of the three.
        cause: String,
    },
    /// The worker may or may not have started. Ask about this id, or seal it.
    #[error("cannot tell whether {id} started: {cause}")]
    StartUnknown {
        /// The id that it has if it did.
        id: WorkerId,
        /// What went wrong.
        cause: String,
    },
    /// There is no evidence about the worker, so nothing was done.
    #[error("{id} is unverifiable: {reason}")]
    Unverifiable {
        /// The worker.
        id: WorkerId,
        /// Why not.
        reason: Reason,
    },
    /// The request needs a worker that runs.
    #[error("{0} has ended")]
    Ended(WorkerId),
    /// The request needs a worker that has ended.
    #[error("{0} is live")]
    Live(WorkerId),
    /// The receipt is pinned, and removing it was not forced.
    #[error("the receipt of {0} is pinned")]
    Pinned(WorkerId),
    /// The request needs the worker's keeper, which is gone.
    #[error("the keeper of {0} is gone, and the worker's terminal or pipes with it")]
    Orphaned(WorkerId),
    /// The request needs a terminal, and the worker has pipes.
    #[error("{0} runs on pipes, and has no terminal")]
    NoTerminal(WorkerId),
    /// No screen of the worker is held.
    #[error("no screen of {0} is held")]
    NoScreen(WorkerId),
    /// The worker's output would feed its own terminal.
    #[error("cannot attach to {0} from inside it")]
    SelfAttach(WorkerId),
    /// A signal was refused.
    #[error(transparent)]
    Signal(#[from] SignalError),
    /// Not all of the input reached the worker.
    #[error("wrote {written} of {total} bytes to {id}: {cause}")]
    InputIncomplete {
        /// The worker.
        id: WorkerId,
        /// How many bytes did, from the start of the input as encoded.
        written: usize,
        /// How many there were to write.
        total: usize,
        /// Why no more.
        cause: String,
    },
    /// The request was sent, and no answer came. It may or may not have been carried out.
    #[error(
        "the keeper of {0} went away before it answered; the request may have been carried out"
    )]
    Unanswered(WorkerId),
    /// The cursor is not one that this host gave out.
    #[error("the cursor is not from this host")]
    ForeignCursor,
    /// The request makes no sense.
    #[error("{0}")]
    Invalid(String),
    /// The request is past a limit.
    #[error("{0}")]
    OverLimit(String),
    /// The other side is of a build that does not know the request.
    #[error("the request is not supported: {0}")]
    Unsupported(String),
    /// The state directory could not be used.
    #[error("{0}")]
    Storage(String),
    /// The system failed us, or we have a bug.
    #[error("{0}")]
    Internal(String),
}

impl HostError {
    /// A stable word for the kind of error.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Launch(LaunchError::NotFound { .. }) => "not_found",
            Self::Launch(
                LaunchError::NotExecutable { .. } | LaunchError::MissingInterpreter { .. },
            ) => "cannot_execute",
            Self::Launch(LaunchError::WorkingDirectory { .. }) => "bad_directory",
            Self::Launch(_) => "launch_failed",
            Self::NameInUse(_) => "name_in_use",
            Self::KeyConflict(_) => "key_conflict",
            Self::Fenced { .. } => "fenced",
            Self::StartUnknown { .. } => "start_unknown",
            Self::Unverifiable { .. } => "unverifiable",
            Self::Ended(_) => "ended",
            Self::Live(_) => "live",
            Self::Pinned(_) => "pinned",
            Self::Orphaned(_) => "orphaned",
            Self::NoTerminal(_) => "no_terminal",
            Self::NoScreen(_) => "no_screen",
            Self::SelfAttach(_) => "self_attach",
            Self::Signal(_) => "signal_refused",
            Self::InputIncomplete { .. } => "input_incomplete",
            Self::Unanswered(_) => "unanswered",
            Self::ForeignCursor => "foreign_cursor",
            Self::Invalid(_) => "invalid",
            Self::OverLimit(_) => "over_limit",
            Self::Unsupported(_) => "unsupported",
            Self::Storage(_) => "storage",
            Self::Internal(_) => "internal",
        }
    }

    /// The worker that the error is about, where it names one.
    pub fn id(&self) -> Option<&WorkerId> {
        match self {
            Self::NameInUse(id)
            | Self::KeyConflict(id)
            | Self::Fenced { id, .. }
            | Self::StartUnknown { id, .. }
            | Self::Unverifiable { id, .. }
            | Self::Ended(id)
            | Self::Live(id)
            | Self::Pinned(id)
            | Self::Orphaned(id)
            | Self::NoTerminal(id)
            | Self::NoScreen(id)
            | Self::SelfAttach(id)
            | Self::InputIncomplete { id, .. }
            | Self::Unanswered(id) => Some(id),
            Self::Launch(_)
            | Self::Signal(_)
            | Self::ForeignCursor
            | Self::Invalid(_)
            | Self::OverLimit(_)
            | Self::Unsupported(_)
            | Self::Storage(_)
            | Self::Internal(_) => None,
        }
    }

    /// For `map_err`: says what was being done, as a verb phrase.
    pub(crate) fn cannot<E: Error + 'static>(action: &'static str) -> impl FnOnce(E) -> Self {
        move |cause| Self::Internal(format!("cannot {action}: {}", describe(&cause)))
    }

    pub(crate) fn of_claim(id: &WorkerId, refusal: ClaimError) -> Self {
        let cause = describe(&refusal).to_string();
        match refusal {
            ClaimError::NameInUse(holder) => Self::NameInUse(holder),
            ClaimError::KeyConflict(earlier) => Self::KeyConflict(earlier),
            ClaimError::AlreadyStarted | ClaimError::Sealed | ClaimError::TooOld => {
                Self::Fenced { id: id.clone(), cause }
            }
            ClaimError::TooManyPinned(_) => Self::OverLimit(cause),
            ClaimError::Storage(_) => Self::Storage(cause),
            _ => Self::Internal(cause),
        }
    }
}

impl From<StorageError> for HostError {
    fn from(error: StorageError) -> Self {
        Self::Storage(describe(&error).to_string())
    }
}

impl From<Failure> for HostError {
    fn from(failure: Failure) -> Self {
        Self::Internal(describe(&failure).to_string())
    }
}
