//! The codes of errors.

use std::fmt;

use schemars::JsonSchema;
use serde::de::value::{Error, StrDeserializer};
use serde::{Deserialize, Serialize};

/// The kind of an [`Error`](crate::Error). In JSON it is the name in snake case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "the manual's table of error codes says what each means")]
#[rustfmt::skip]
pub enum ErrorCode {
    // The request or the settings.
    Usage, Invalid, OverLimit, BadSettings,
    // Starting a worker.
    NotFound, CannotExecute, BadDirectory, LaunchFailed, NameInUse, KeyConflict, Fenced,
    StartUnknown, NoKeeper, NotStarted,
    // Using a worker.
    Unverifiable, Live, Ended, Pinned, Orphaned, NoTerminal, NoScreen, SelfAttach, SignalRefused,
    Blocked, Busy, InputIncomplete, LogGap, Unanswered, Detached,
    // Hosts.
    NoRoute, ForeignCursor, Unsupported, ConnectionRefused, Unauthenticated, NotInstalled,
    Incompatible, HostUnreachable, HostChanged, HostExists, InstallFailed, Link,
    // The ledger.
    NoDispatch, Settled, LedgerLocked, LedgerFull, LedgerDamaged, LedgerUnreachable, LedgerNewer,
    LedgerRefused,
    // Tasks.
    NoSuchTask, NoSuchMessage, NoSuchTurn, NoQuestion, NoRunningTurn, NotQueued, TaskFinished,
    TaskSettling, TaskUnfinished, TaskAttached, TaskRemoved, SeveralQuestions, WouldDeadlock,
    OutsideSubtree, BadWorkspace, NoExecutor, ExecutorRefused, UnmeasurableBudget, OtherExecutor,
    BlankMessage, MessageTooLong, InboxFull, TooManyTasks, TreeTooDeep, Damaged, NewerFormat,
    UnreadableChild, Unconfirmed,
    // The machine.
    Storage, Internal,
}

impl ErrorCode {
    /// The code that a lower crate gives by name.
    pub(crate) fn named(name: &str) -> Self {
        let code = Self::deserialize(StrDeserializer::<Error>::new(name));
        debug_assert!(code.is_ok(), "{name} is missing from ErrorCode");
        code.unwrap_or(Self::Internal)
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
