//! An exit that somebody saw, and the receipt that keeps it.

use std::{num::NonZeroU8, os::unix::process::ExitStatusExt, process::ExitStatus};

use serde::{Deserialize, Serialize};

use crate::{Incarnation, ProcessId, Timestamp, probe::Gone};

/// How a process ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// It exited with this code.
    Code(u8),
    /// The signal with this number ended it.
    Signal(NonZeroU8),
    /// It is gone, and nobody saw its status.
    StatusUnknown,
}

/// An exit that somebody saw.
///
/// One comes from a [wait status](Self::waited), from this crate's probe, from [the report of what the
/// run was inside](Receipt::reported), or from reading back one of those. There is no other way to make one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObservedExit {
    of: Incarnation,
    ending: Ending,
}

impl ObservedExit {
    /// The parent of that run waited for its end, and the kernel gave this status.
    pub fn waited(of: Incarnation, status: ExitStatus) -> Self {
        let byte = |number: i32| u8::try_from(number).ok();
        let code = status.code().and_then(byte).map(Ending::Code);
        let signal = status.signal().and_then(byte).and_then(NonZeroU8::new).map(Ending::Signal);
        Self { of, ending: code.or(signal).unwrap_or(Ending::StatusUnknown) }
    }

    /// The probe found the process gone, and its status went with it.
    pub(crate) fn vanished(proof: Gone) -> Self {
        Self { of: proof.incarnation(), ending: Ending::StatusUnknown }
    }

    /// The run that ended.
    pub fn of(&self) -> Incarnation {
        self.of
    }

    /// How it ended.
    pub fn ending(&self) -> Ending {
        self.ending
    }
}

/// An observed exit, with what else was known at that moment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    pub(crate) exit: ObservedExit,
    pub(crate) seen_at: Timestamp,
    pub(crate) stop_requested: bool,
    pub(crate) survivors: Vec<ProcessId>,
    pub(crate) survivors_omitted: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cause: Option<String>,
}

impl Receipt {
    /// The most survivors that a receipt names.
    pub const MAX_SURVIVORS: usize = 4096;

    /// The supervisor of a sandbox that held that run alone saw it end, with every process in it.
    pub fn reported(of: Incarnation, ending: Ending, seen_at: Timestamp) -> Self {
        let (exit, survivors) = (ObservedExit { of, ending }, Vec::new());
        Self { exit, seen_at, stop_requested: false, survivors, survivors_omitted: 0, cause: None }
    }

    /// Adds what ended the worker from outside, in the words of whoever did that.
    #[must_use]
    pub fn caused_by(self, cause: impl Into<String>) -> Self {
        Self { cause: Some(cause.into()), ..self }
    }

    /// What ended the worker from outside, if its host said.
    pub fn cause(&self) -> Option<&str> {
        self.cause.as_deref()
    }

    /// The observation.
    pub fn exit(&self) -> ObservedExit {
        self.exit
    }

    /// When the exit was seen: never before the start, whatever the clock did meanwhile.
    pub fn seen_at(&self) -> Timestamp {
        self.seen_at
    }

    /// Whether the process was only found gone, so that it may have ended long before
    /// [`seen_at`](Self::seen_at).
    pub fn was_noticed(&self) -> bool {
        self.exit.ending == Ending::StatusUnknown
    }

    /// Whether somebody had asked the worker to stop. The status alone cannot tell.
    pub fn stop_requested(&self) -> bool {
        self.stop_requested
    }

    /// What the worker left running.
    pub fn survivors(&self) -> &[ProcessId] {
        &self.survivors
    }

    /// How many more survivors there were than the receipt had room for.
    pub fn survivors_omitted(&self) -> usize {
        self.survivors_omitted
    }

    /// Names at most that many survivors, and counts the rest as omitted.
    pub fn keep_survivors(&mut self, most: usize) {
        self.survivors_omitted += self.survivors.len().saturating_sub(most);
        self.survivors.truncate(most);
    }
}
