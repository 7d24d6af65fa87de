//! Why a command did not do its job, for people and for scripts.

use std::error::Error;
use std::ops::Range;

use exeunt_detached::describe;
use exeunt_exit_evidence::{Name, Reason};
use exeunt_host::{HostError, LinkFault};
use exeunt_pty_supervisor::SignalError;
use schemars::JsonSchema;
use serde::Serialize;

use crate::status::{Convention, Status};
use crate::target::{FullId, Target};

#[derive(Debug, Serialize, JsonSchema)]
#[serde(transparent)]
pub(crate) struct Fault(Box<Facts>);

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Fault")]
struct Facts {
    code: &'static str,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<Name>,
    #[serde(flatten)]
    detail: Option<Detail>,
    #[serde(skip)]
    class: Class,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    Failed,
    /// Unverifiable, or only partly done.
    Unsure,
    /// The same status under every convention.
    Always(Status),
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(untagged)]
enum Detail {
    Unverifiable { reason: Reason },
    Launch { errno: i32, errno_name: String },
    Signal(SignalError),
    Input { written: usize, total: usize },
    Gap { gap: Range<u64> },
}

impl Fault {
    pub(crate) fn new(class: Class, code: &'static str, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(Facts { code, message, id: None, host: None, detail: None, class }))
    }

    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::new(Class::Always(Status::USAGE), "usage", message)
    }

    /// For `map_err`: says what was being done, as a verb phrase.
    pub(crate) fn cannot<E: Error + 'static>(action: &'static str) -> impl FnOnce(E) -> Self {
        move |cause| {
            Self::new(Class::Failed, "internal", format!("cannot {action}: {}", describe(&cause)))
        }
    }

    /// A worker that could not even be given an id.
    pub(crate) fn unknown(target: &Target, reason: Reason) -> Self {
        let mut fault =
            Self::new(Class::Unsure, "unverifiable", format!("{target} is unverifiable: {reason}"));
        fault.0.detail = Some(Detail::Unverifiable { reason });
        fault
    }

    /// An error from the host called `on`, or from the local one.
    pub(crate) fn of_host(on: Option<&Name>, error: HostError) -> Self {
        use HostError::{InputIncomplete, Launch, Signal, StartUnknown, Unanswered};
        let reason = error.reason();
        let class = match (&error, error.code()) {
            (_, "not_found") => Class::Always(Status::NOT_FOUND),
            (_, "cannot_execute" | "bad_directory") => Class::Always(Status::CANNOT_EXECUTE),
            (InputIncomplete { written: 1.., .. } | StartUnknown { .. } | Unanswered(_), _) => {
                Class::Unsure
            }
            (HostError::LogGap { .. }, _) => Class::Unsure,
            _ if reason.is_some() => Class::Unsure,
            _ => Class::Failed,
        };
        let mut fault = Self::new(class, error.code(), in_words(on, &error));
        fault.0.id = error.id().map(|id| FullId { on, id }.to_string());
        fault.0.host = on.cloned();
        fault.0.detail = match error {
            Launch(launch) => Some(Detail::Launch {
                errno: launch.errno().number(),
                errno_name: launch.errno().name(),
            }),
            Signal(refusal) => Some(Detail::Signal(refusal)),
            InputIncomplete { written, total, .. } => Some(Detail::Input { written, total }),
            HostError::LogGap { range, .. } => Some(Detail::Gap { gap: range }),
            _ => reason.map(|reason| Detail::Unverifiable { reason }),
        };
        fault
    }

    /// For a request that is known to have done nothing, though its host may be out of reach.
    pub(crate) fn certain(mut self) -> Self {
        if self.0.class == Class::Unsure {
            (self.0.class, self.0.detail) = (Class::Failed, None);
        }
        self
    }

    /// Names the worker or the task, unless the error has named one.
    pub(crate) fn about(mut self, id: impl std::fmt::Display) -> Self {
        self.0.id.get_or_insert_with(|| id.to_string());
        self
    }

    /// Adds to the message.
    pub(crate) fn and(mut self, more: impl std::fmt::Display) -> Self {
        self.0.message = format!("{}; {more}", self.0.message);
        self
    }

    pub(crate) fn code(&self) -> &'static str {
        self.0.code
    }

    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }

    /// Why the worker is unverifiable, if that is what this says.
    pub(crate) fn reason(&self) -> Option<Reason> {
        match self.0.detail {
            Some(Detail::Unverifiable { reason }) => Some(reason),
            _ => None,
        }
    }

    /// The output that is missing, if that is what this says.
    pub(crate) fn gap(&self) -> Option<Range<u64>> {
        match &self.0.detail {
            Some(Detail::Gap { gap }) => Some(gap.clone()),
            _ => None,
        }
    }

    pub(crate) fn status(&self, convention: Convention) -> Status {
        match self.0.class {
            Class::Failed => convention.failed,
            Class::Unsure => convention.unsure,
            Class::Always(status) => status,
        }
    }
}

/// The end of a sentence about a worker that is blocked.
pub(crate) fn how_to_answer(FullId { on, id }: FullId<'_>) -> String {
    let name = on.map_or(id.name().to_string(), |on| format!("{on}/{}", id.name()));
    format!(
        "; `exeunt screen {name}` shows the dialog, and `exeunt keys {name} KEY...` or \
         `exeunt attach {name}` answers it"
    )
}

/// The error, whose it is, and what to do about it.
fn in_words(on: Option<&Name>, error: &HostError) -> String {
    use LinkFault::{Incompatible, NotInstalled};
    let advice = match (error, on) {
        (HostError::Live(_), _) => "; stop it first",
        (HostError::Pinned(_), _) => "; --force removes it all the same",
        (HostError::NoTerminal(_), _) => "; `exeunt logs` shows its output",
        (HostError::LogGap { range, .. }, _) if !range.is_empty() => {
            &format!("; `--after {}` asks only about later output", range.end)
        }
        (HostError::Blocked { id, .. }, _) => &how_to_answer(FullId { on, id }),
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
