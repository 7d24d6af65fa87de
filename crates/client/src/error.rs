//! Why a call failed, for people and for programs.

use std::fmt;
use std::ops::Range;

use derive_more::Display;
use exeunt_detached::describe;
use exeunt_exit_evidence::{Name, Reason};
use exeunt_host::{HostError, LinkFault};
use exeunt_pty_supervisor::SignalError;
use exeunt_recovery::LedgerError;
use schemars::JsonSchema;
use serde::de::value;
use serde::{Deserialize, Deserializer, Serialize};

use crate::Target;

/// The result of a call of the [`Client`](crate::Client).
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Its text names the cause and, where there is one, the way out.
#[derive(Debug, Clone, Serialize, JsonSchema, Display)]
#[display("{}", _0.message)]
#[serde(transparent)]
#[schemars(inline)]
pub struct Error(Box<Facts>);

/// The line of JSON that any verb gives when it fails.
#[derive(Debug, Serialize, JsonSchema)]
pub struct ErrorReport<'a> {
    /// Why it failed.
    pub error: &'a Error,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[schemars(rename = "Error")]
struct Facts {
    code: ErrorCode,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<Name>,
    #[serde(flatten)]
    detail: Option<Detail>,
    #[serde(skip)]
    is_in_doubt: bool,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(untagged)]
enum Detail {
    Unverifiable { reason: Reason },
    Launch { errno: i32, errno_name: String },
    Signal(SignalError),
    Input { written: usize, total: usize },
    Gap { gap: Range<u64> },
}

/// The kind of an [`Error`]. In JSON it is the name in snake case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Display)]
#[display(rename_all = "snake_case")]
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
    Blocked, Busy, InputIncomplete, LogGap, Unanswered, Detached, NotAWorker, NotPermitted,
    // Hosts.
    NoRoute, ForeignCursor, Unsupported, ConnectionRefused, Unauthenticated, NotInstalled,
    Incompatible, HostUnreachable, HostChanged, HostExists, InstallFailed, Link, Refused, Pending,
    HostGone,
    // The ledger.
    NoDispatch, Settled, LedgerLocked, LedgerFull, LedgerDamaged, LedgerUnreachable, LedgerNewer,
    LedgerRefused,
    // Tasks.
    NoSuchTask, NoSuchMessage, NoSuchTurn, NoQuestion, NoRunningTurn, NotQueued, TaskFinished,
    TaskSettling, TaskUnfinished, TaskAttached, TaskRemoved, SeveralQuestions, WouldDeadlock,
    OutsideSubtree, BadWorkspace, NoExecutor, ExecutorRefused, UnmeasurableBudget, OtherExecutor,
    BlankMessage, MessageTooLong, InboxFull, TooManyTasks, TreeTooDeep, Damaged, NewerFormat,
    UnreadableChild, Unconfirmed, AmbiguousTask, TaskNeeded, NotRetryable, NoSuchGroup, GroupInUse,
    // Worktrees and hooks.
    NoRepository, BranchExists, NoWorktree, WorktreeInUse, UnsavedWork, GitFailed, HookFailed,
    // The machine.
    Storage, Internal,
}

impl ErrorCode {
    /// The code that a lower crate gives by name.
    pub(crate) fn named(name: &str) -> Self {
        let code = Self::deserialize(value::StrDeserializer::<value::Error>::new(name));
        debug_assert!(code.is_ok(), "{name} is missing from ErrorCode");
        code.unwrap_or(Self::Internal)
    }
}

impl Error {
    /// An error of a front's own, after which nothing has been done.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(Facts {
            code,
            message,
            id: None,
            host: None,
            detail: None,
            is_in_doubt: false,
        }))
    }

    /// The request makes no sense as it was put.
    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::Usage, message)
    }

    /// For `map_err`: an internal error that says what was being done, given as a verb phrase.
    pub fn cannot<E: std::error::Error + 'static>(action: &'static str) -> impl FnOnce(E) -> Self {
        move |cause| {
            Self::new(ErrorCode::Internal, format!("cannot {action}: {}", describe(&cause)))
        }
    }

    /// An error from the host called `on`, or from the local one.
    pub fn of_host(on: Option<&Name>, error: HostError) -> Self {
        use HostError::{InputIncomplete, Launch, LogGap, Signal, StartUnknown, Unanswered};
        let reason = error.reason();
        let mut ours = Self::new(ErrorCode::named(error.code()), with_advice(on, &error));
        ours.0.is_in_doubt = reason.is_some()
            || matches!(
                error,
                InputIncomplete { written: 1.., .. }
                    | StartUnknown { .. }
                    | Unanswered(_)
                    | LogGap { .. }
            );
        ours.0.id = error.id().map(|id| Target::of(on, id).to_string());
        ours.0.host = on.cloned();
        ours.0.detail = match error {
            Launch(launch) => Some(Detail::Launch {
                errno: launch.errno().number(),
                errno_name: launch.errno().name(),
            }),
            Signal(refusal) => Some(Detail::Signal(refusal)),
            InputIncomplete { written, total, .. } => Some(Detail::Input { written, total }),
            LogGap { range, .. } => Some(Detail::Gap { gap: range }),
            _ => reason.map(|reason| Detail::Unverifiable { reason }),
        };
        ours
    }

    /// There is no evidence about that worker.
    pub(crate) fn unverifiable(target: &Target, reason: Reason) -> Self {
        let mut error =
            Self::new(ErrorCode::Unverifiable, format!("{target} is unverifiable: {reason}"));
        error.0.detail = Some(Detail::Unverifiable { reason });
        error.in_doubt(true)
    }

    /// A request that is known to have done nothing has no verdict, though its host is out of reach.
    pub(crate) fn in_doubt(mut self, is_in_doubt: bool) -> Self {
        if self.0.is_in_doubt && !is_in_doubt {
            self.0.detail = None;
        }
        self.0.is_in_doubt = is_in_doubt;
        self
    }

    /// An error that the host called `on` gave for a call.
    pub(crate) fn given_by(mut self, on: &Name) -> Self {
        self.0.message = format!("{on}: {}", self.0.message);
        self.0.id =
            self.0.id.take().map(|id| if id.contains('/') { id } else { format!("{on}/{id}") });
        self.0.host = Some(on.clone());
        self
    }

    /// Names the worker or the task, unless the error has named one.
    #[must_use]
    pub fn about(mut self, id: impl fmt::Display) -> Self {
        self.0.id.get_or_insert_with(|| id.to_string());
        self
    }

    /// Adds a clause to the text.
    #[must_use]
    pub fn and(mut self, more: impl fmt::Display) -> Self {
        self.0.message = format!("{}; {more}", self.0.message);
        self
    }

    /// What kind of error it is.
    pub fn code(&self) -> ErrorCode {
        self.0.code
    }

    /// The worker or the task that it is about.
    pub fn id(&self) -> Option<&str> {
        self.0.id.as_deref()
    }

    /// Whether the answer is unverifiable, or the request may have been carried out in whole or in part.
    pub fn is_in_doubt(&self) -> bool {
        self.0.is_in_doubt
    }

    /// Why a program could not be started, if that is what this says.
    pub fn errno(&self) -> Option<i32> {
        match self.0.detail {
            Some(Detail::Launch { errno, .. }) => Some(errno),
            _ => None,
        }
    }

    /// Why the worker is unverifiable, if that is what this says.
    pub fn reason(&self) -> Option<Reason> {
        match self.0.detail {
            Some(Detail::Unverifiable { reason }) => Some(reason),
            _ => None,
        }
    }

    /// The output that is missing, if that is what this says.
    pub fn gap(&self) -> Option<Range<u64>> {
        match &self.0.detail {
            Some(Detail::Gap { gap }) => Some(gap.clone()),
            _ => None,
        }
    }
}

impl std::error::Error for Error {}

/// Reads what another machine has sent. A code of a later release becomes `internal`.
impl<'de> Deserialize<'de> for Error {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Sent {
            code: String,
            message: String,
            id: Option<String>,
            errno: Option<i32>,
            errno_name: Option<String>,
            #[serde(default)]
            in_doubt: bool,
        }

        let sent = Sent::deserialize(from)?;
        let code = ErrorCode::deserialize(value::StrDeserializer::<value::Error>::new(&sent.code));
        let mut error = Self::new(code.unwrap_or(ErrorCode::Internal), sent.message);
        let launch = sent.errno.zip(sent.errno_name);
        error.0.detail = launch.map(|(errno, errno_name)| Detail::Launch { errno, errno_name });
        (error.0.id, error.0.is_in_doubt) = (sent.id, sent.in_doubt);
        Ok(error)
    }
}

impl From<HostError> for Error {
    fn from(error: HostError) -> Self {
        Self::of_host(None, error)
    }
}

impl From<LedgerError> for Error {
    fn from(error: LedgerError) -> Self {
        Self::new(ErrorCode::named(error.code()), error.to_string())
    }
}

/// How to answer a worker that is blocked.
pub(crate) fn how_to_answer(worker: &Target) -> String {
    let name = Target { incarnation: None, ..worker.clone() };
    format!(
        "`exeunt screen {name}` shows the dialog, and `exeunt keys {name} KEY...` or \
         `exeunt attach {name}` answers it"
    )
}

/// The error, its host, and what to do about it.
fn with_advice(on: Option<&Name>, error: &HostError) -> String {
    use LinkFault::{Incompatible, NotInstalled};
    let advice = match (error, on) {
        (HostError::Live(_), _) => "; stop it first",
        (HostError::Pinned(_), _) => "; --force removes it all the same",
        (HostError::NoTerminal(_), _) => "; `exeunt logs` shows its output",
        (HostError::LogGap { range, .. }, _) if !range.is_empty() => {
            &format!("; `--after {}` asks only about later output", range.end)
        }
        (HostError::Blocked { id, .. }, _) => &format!("; {}", how_to_answer(&Target::of(on, id))),
        (HostError::Unsupported(_), Some(on)) => {
            &format!("; `exeunt host install {on}` puts this build there, for new workers")
        }
        (HostError::Orphaned(_), _) => "; `wait`, `stop` and `signal` still work",
        (HostError::Unreachable { fault: NotInstalled | Incompatible, .. }, Some(on)) => {
            &format!("; `exeunt host install {on}` puts this build there")
        }
        (_, Some(_)) if error.code() == "not_found" => {
            "; with --login, the PATH is that of your shell's start-up files"
        }
        _ => "",
    };
    match on.filter(|_| !matches!(error, HostError::Unreachable { .. })) {
        Some(on) => format!("{on}: {}{advice}", describe(error)),
        None => format!("{}{advice}", describe(error)),
    }
}
