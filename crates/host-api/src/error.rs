//! Why a host did not do what was asked.

use std::error::Error;
use std::ops::Range;

use exeunt_detached::{Failure, describe};
use exeunt_exit_evidence::{Reason, StorageError, WorkerId};
use exeunt_pty_supervisor::{LaunchError, SignalError};
use exeunt_screen::ProgramStatus;
use serde::{Deserialize, Serialize};

use crate::{HostId, Missing};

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
    /// Output that could change the answer is not in the log.
    #[error("cannot tell for {id}: {}", Missing(range))]
    LogGap {
        /// The worker.
        id: WorkerId,
        /// The first such [gap](crate::Piece::Gap).
        range: Range<u64>,
    },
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
    /// A prompt was not typed, because the worker waits for an answer.
    #[error("{id} is {status}; nothing was typed")]
    Blocked {
        /// The worker.
        id: WorkerId,
        /// Its status.
        status: Box<ProgramStatus>,
    },
    /// A prompt was not typed, because the worker is working or has no status yet.
    #[error("{0} is not ready for a prompt; nothing was typed")]
    Busy(WorkerId),
    /// The request was sent, and no answer came. It may or may not have been carried out.
    #[error(
        "the keeper of {0} went away before it answered; the request may have been carried out"
    )]
    Unanswered(WorkerId),
    /// The link to the host broke after the request was sent.
    #[error("the request about {id} may or may not have been carried out: {cause}")]
    ReplyLost {
        /// The worker.
        id: WorkerId,
        /// What became of the link.
        cause: String,
    },
    /// There is no working link to the host.
    #[error("{host} {fault}: {detail}")]
    Unreachable {
        /// What the host is called here.
        host: String,
        /// The kind of failure.
        fault: LinkFault,
        /// The transport's error message, if it gave one.
        detail: String,
    },
    /// Another state directory answers for the host. It was asked nothing.
    #[error(
        "the host's identity is now {found}, which proves nothing about the workers of {expected}"
    )]
    HostChanged {
        /// The host that the request was meant for.
        expected: HostId,
        /// The one that is there.
        found: HostId,
    },
    /// There is no route to a host, so the request was not sent.
    #[error("{0}")]
    NoRoute(String),
    /// No keeper could be started, so nothing ran and the id is still unused.
    #[error("{0}")]
    NoKeeper(String),
    /// What provides the host, such as a cluster, refused a request. These are its words.
    #[error("{0}")]
    Refused(String),
    /// The start is still waiting for room, for this reason.
    #[error("it has not started yet: {0}")]
    Pending(String),
    /// The start was given up, and now never runs.
    #[error("{0}")]
    NotStarted(String),
    /// What the worker or the task ran in is gone. That does not say how it ended.
    #[error("{0}")]
    HostGone(String),
    /// The cursor is not one that this host gave out.
    #[error("the cursor is not from this host")]
    ForeignCursor,
    /// The request is invalid.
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
    /// An unexpected failure of the system, or a bug.
    #[error("{0}")]
    Internal(String),
}

/// Why there is no working link to a host.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LinkFault {
    /// Nothing listens where the host should.
    #[error("refused the connection")]
    Refused,
    /// The login was refused, or the host's key was.
    #[error("was not authenticated")]
    Unauthenticated,
    /// The transport works, and found no relay to run.
    #[error("has no relay installed")]
    NotInstalled,
    /// What answers does not speak our protocol.
    #[error("is incompatible")]
    Incompatible,
    /// The link could not be made, closed, or fell silent.
    #[error("did not answer")]
    NoAnswer,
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
            Self::LogGap { .. } => "log_gap",
            Self::SelfAttach(_) => "self_attach",
            Self::Signal(_) => "signal_refused",
            Self::InputIncomplete { .. } => "input_incomplete",
            Self::Blocked { .. } => "blocked",
            Self::Busy(_) => "busy",
            Self::Unanswered(_) | Self::ReplyLost { .. } => "unanswered",
            Self::Unreachable { fault, .. } => match fault {
                LinkFault::Refused => "connection_refused",
                LinkFault::Unauthenticated => "unauthenticated",
                LinkFault::NotInstalled => "not_installed",
                LinkFault::Incompatible => "incompatible",
                LinkFault::NoAnswer => "host_unreachable",
            },
            Self::HostChanged { .. } => "host_changed",
            Self::NoRoute(_) => "no_route",
            Self::NoKeeper(_) => "no_keeper",
            Self::Refused(_) => "refused",
            Self::Pending(_) => "pending",
            Self::NotStarted(_) => "not_started",
            Self::HostGone(_) => "host_gone",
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
            | Self::LogGap { id, .. }
            | Self::SelfAttach(id)
            | Self::InputIncomplete { id, .. }
            | Self::Blocked { id, .. }
            | Self::Busy(id)
            | Self::ReplyLost { id, .. }
            | Self::Unanswered(id) => Some(id),
            Self::Launch(_)
            | Self::Signal(_)
            | Self::Unreachable { .. }
            | Self::HostChanged { .. }
            | Self::NoRoute(_)
            | Self::NoKeeper(_)
            | Self::Refused(_)
            | Self::Pending(_)
            | Self::NotStarted(_)
            | Self::HostGone(_)
            | Self::ForeignCursor
            | Self::Invalid(_)
            | Self::OverLimit(_)
            | Self::Unsupported(_)
            | Self::Storage(_)
            | Self::Internal(_) => None,
        }
    }

    /// Why the worker is unverifiable, where the error is that evidence could not be had.
    pub fn reason(&self) -> Option<Reason> {
        match self {
            Self::Unverifiable { reason, .. } => Some(*reason),
            Self::Unreachable { .. } | Self::ReplyLost { .. } => Some(Reason::HostUnreachable),
            Self::HostChanged { .. } | Self::NoRoute(_) => Some(Reason::NoRoute),
            Self::Pending(_) => Some(Reason::Pending),
            Self::HostGone(_) => Some(Reason::HostGone),
            _ => None,
        }
    }

    /// For `map_err`: an internal error that says what could not be done, as a verb phrase.
    pub fn cannot<E: Error + 'static>(action: &'static str) -> impl FnOnce(E) -> Self {
        move |cause| Self::Internal(format!("cannot {action}: {}", describe(&cause)))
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
