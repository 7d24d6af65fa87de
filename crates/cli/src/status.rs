//! The statuses that we exit with.

use std::process::ExitCode;

use exeunt_exit_evidence::Ending;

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

    /// What a shell would give for it.
    pub(crate) fn of(ending: Option<Ending>) -> Self {
        match ending {
            Some(Ending::Code(code)) => Self(code),
            Some(Ending::Signal(signal)) => Self(signal.get().saturating_add(128)),
            Some(Ending::StatusUnknown) | None => Self::OURS,
        }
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
    pub unsure: Status,
}

impl Convention {
    pub(crate) const PLAIN: Self = Self { failed: Status::FAILED, unsure: Status::UNSURE };
    /// The command exits as its worker did.
    pub(crate) const SHELL: Self = Self { failed: Status::OURS, unsure: Status::OURS };
    /// 1 means that the worker ended without a match, or that its turn failed.
    pub(crate) const MATCH: Self = Self { failed: Status::OURS, unsure: Status::UNSURE };
}
