//! How turns and tasks end.

use std::time::SystemTime;

use exeunt_detached::{Failure, describe};
use exeunt_sys::time::Timestamp;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{MessageId, TaskId, Usage};

/// A task's terminal record.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "TaskOutcome"))]
#[non_exhaustive]
pub struct Outcome {
    /// How it ended.
    #[serde(rename = "state")]
    pub ending: Ending,
    /// The result of its own last turn, if it succeeded. A fork has none.
    pub result: Option<String>,
    /// Why it failed, in one bounded line.
    pub error: Option<String>,
    /// The deadline that failed it, or what ended its last turn early.
    pub stopped_by: Option<StoppedBy>,
    /// Whether the result may not be whole: it was cut to its limit, or its turn's output had not ended.
    pub truncated: bool,
    /// What its own turns used.
    pub usage: Usage,
    /// The task that it needed, if it failed without running because of that one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unmet_need: Option<TaskId>,
    /// When the record was made.
    #[serde(with = "crate::time")]
    #[cfg_attr(feature = "schemars", schemars(with = "String"))]
    pub at: SystemTime,
}

impl Outcome {
    pub(crate) fn bare(ending: Ending, usage: Usage) -> Self {
        let (at, (result, error, stopped_by, unmet_need)) =
            (crate::time::now(), Default::default());
        Self { ending, result, error, stopped_by, truncated: false, usage, unmet_need, at }
    }

    /// The outcome of a task whose every message has had its turn.
    pub(crate) fn after(last: &TurnRecord) -> Self {
        let outcome = match last.stopped_by.and_then(StoppedBy::failure) {
            Some(cause) => Self::failed(&Failure::new(cause), last.task_usage),
            None => Self {
                result: Some(last.result.clone()),
                truncated: last.truncated,
                ..Self::bare(Ending::Succeeded, last.task_usage)
            },
        };
        Self { stopped_by: last.stopped_by, ..outcome }
    }

    pub(crate) fn failed(cause: &Failure, usage: Usage) -> Self {
        Self { error: Some(describe(cause).into()), ..Self::bare(Ending::Failed, usage) }
    }

    pub(crate) fn late(usage: Usage) -> Self {
        let failed = Self::failed(&Failure::new("the deadline passed"), usage);
        Self { stopped_by: Some(StoppedBy::Deadline), ..failed }
    }

    pub(crate) fn cancelled(usage: Usage) -> Self {
        Self::bare(Ending::Cancelled, usage)
    }
}

/// An outcome as it is read back, perhaps from a build that has more endings than this one.
pub(crate) struct StoredOutcome(pub Outcome);

impl<'de> Deserialize<'de> for StoredOutcome {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Common {
            state: String,
            usage: Usage,
            at: Timestamp,
        }
        let stored = serde_json::Value::deserialize(from)?;
        let Common { state, usage, at } = Common::deserialize(&stored).map_err(D::Error::custom)?;
        if Ending::deserialize(&stored["state"]).is_ok() {
            return Outcome::deserialize(stored).map(Self).map_err(D::Error::custom);
        }
        let cause = format!("this build does not know the outcome {state:?}");
        Ok(Self(Outcome { at: at.into(), ..Outcome::failed(&Failure::new(cause), usage) }))
    }
}

/// The three ways in which a task ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "TaskEnding"))]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// Every message had its turn.
    Succeeded,
    /// Its executor or its workspace failed, its deadline passed, or its last turn was left
    /// [unfinished](StoppedBy::failure).
    Failed,
    /// It was cancelled before it had finished.
    Cancelled,
}

/// What ended a turn before it was complete.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StoppedBy {
    /// The task's deadline. Such a turn is not committed, and the task fails.
    Deadline,
    /// The budget of tool calls.
    ToolBudget,
    /// The budget of tokens.
    TokenBudget,
    /// [`Tasks::interrupt`](crate::Tasks::interrupt).
    Interrupt,
    /// A request for permission was denied, and the executor went no further.
    Denial,
    /// A limit of the executor's own, such as a model's longest answer.
    #[serde(other)]
    Executor,
}

impl StoppedBy {
    /// The name that it is stored under, such as `tool_budget`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Deadline => "deadline",
            Self::ToolBudget => "tool_budget",
            Self::TokenBudget => "token_budget",
            Self::Interrupt => "interrupt",
            Self::Denial => "denial",
            Self::Executor => "executor",
        }
    }

    /// Why a task fails if this ended its last turn. The stops that its user set or asked for do not fail it.
    pub fn failure(self) -> Option<&'static str> {
        match self {
            Self::Denial => Some("a denial ended the turn"),
            Self::Executor => Some("a limit of the executor's own ended the turn"),
            Self::Deadline => Some("the deadline passed"),
            Self::ToolBudget | Self::TokenBudget | Self::Interrupt => None,
        }
    }
}

/// A committed turn. One write makes it the checkpoint, the reply and the record of usage.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TurnRecord {
    /// Its place in the conversation, from 1.
    pub number: u32,
    /// The task that ran it.
    pub task: TaskId,
    /// The message that it answers.
    pub message: MessageId,
    /// That message's text.
    pub input: String,
    /// The reply.
    pub result: String,
    /// What ended this turn early.
    pub stopped_by: Option<StoppedBy>,
    /// Whether the reply may not be whole, as when it was cut to [its limit](crate::limits::RESULT_BYTES).
    pub truncated: bool,
    /// What this turn used.
    pub usage: Usage,
    /// What its task had used, this turn included.
    pub task_usage: Usage,
    /// When it was committed.
    #[serde(with = "crate::time")]
    pub at: SystemTime,
    /// Whether it ended after its task's deadline.
    #[serde(default)]
    pub(crate) late: bool,
}
