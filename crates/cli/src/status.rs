//! The statuses that we exit with.

use std::process::ExitCode;

use exeunt_client::{Error, ErrorCode, Exit, WorkerReport};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Status(pub u8);

impl Status {
    pub(crate) const DONE: Self = Self(0);
    pub(crate) const FAILED: Self = Self(1);
    pub(crate) const USAGE: Self = Self(2);
    /// Unverifiable, or only partly done.
    pub(crate) const UNSURE: Self = Self(3);
    /// A turn needs an answer.
    pub(crate) const BLOCKED: Self = Self(4);
    /// The worker ended before its turn did.
    pub(crate) const EXITED: Self = Self(5);
    pub(crate) const TIMED_OUT: Self = Self(124);
    /// Where the low statuses are the worker's: our own failure, or no known status.
    pub(crate) const OURS: Self = Self(125);
    pub(crate) const CANNOT_EXECUTE: Self = Self(126);
    pub(crate) const NOT_FOUND: Self = Self(127);

    /// What a shell would give for its exit.
    pub(crate) fn of(worker: &WorkerReport) -> Self {
        match worker.exit() {
            Some(Exit::Code { code }) => Self(code),
            Some(Exit::Signal { signal, .. }) => Self(signal.saturating_add(128)),
            Some(Exit::StatusUnknown) | None => Self::OURS,
        }
    }

    /// As [`of`](Self::of). Where that is not the worker's own status, stderr says so.
    pub(crate) fn on_behalf_of(worker: &WorkerReport) -> Self {
        if let None | Some(Exit::StatusUnknown) = worker.exit() {
            crate::out::note(worker);
        }
        Self::of(worker)
    }
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        status.0.into()
    }
}

/// What a command's statuses mean, which decides the ones that are left for its failures.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Convention {
    pub failed: Status,
    unsure: Status,
}

impl Convention {
    pub(crate) const PLAIN: Self = Self { failed: Status::FAILED, unsure: Status::UNSURE };
    /// The command exits as its worker did.
    pub(crate) const SHELL: Self = Self { failed: Status::OURS, unsure: Status::OURS };
    /// 1 means that the worker ended without a match, or that its turn failed.
    pub(crate) const MATCH: Self = Self { failed: Status::OURS, unsure: Status::UNSURE };

    pub(crate) fn status_of(self, error: &Error) -> Status {
        match error.code() {
            ErrorCode::Usage | ErrorCode::NotAWorker => Status::USAGE,
            ErrorCode::NotFound => Status::NOT_FOUND,
            ErrorCode::BadDirectory => Status::CANNOT_EXECUTE,
            // Without an errno, it is a task that this process cannot execute.
            ErrorCode::CannotExecute if error.errno().is_some() => Status::CANNOT_EXECUTE,
            ErrorCode::Detached => Status::OURS,
            _ if error.is_in_doubt() => self.unsure,
            _ => self.failed,
        }
    }
}
