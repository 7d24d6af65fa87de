//! What happens while a task is executed.

use serde::{Deserialize, Serialize};

use crate::limits::EVENT_ITEMS;
use crate::{
    DecidedBy, Decision, MessageId, QuestionId, Retry, StoppedBy, ToolCall, ToolOutcome, Usage,
};

/// Begins the text of a notice that is a warning.
const WARNING: &str = "warning: ";

/// One thing that happened. An executor emits text, thoughts, tools and notices; the rest come from
/// the protocol. No event says that a task has finished, for only its terminal record can.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "TaskEvent"))]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// A process began to execute the task.
    Attached {
        /// Its pid.
        pid: u32,
    },
    /// A turn began. What an earlier attempt at the same message emitted was not committed.
    TurnStarted {
        /// Its place in the conversation.
        turn: u32,
        /// The message that it answers.
        message: MessageId,
        /// 1, or more if earlier executors were lost in this turn.
        attempt: u32,
        /// The message's text.
        text: String,
    },
    /// A piece of the reply.
    Text {
        /// It goes straight after the piece before.
        text: String,
    },
    /// A piece of reasoning.
    Thought {
        /// It goes straight after the piece before.
        text: String,
    },
    /// A tool call began. Each counts against the turn's budget.
    ToolCall {
        /// The executor's name for this call.
        id: String,
        /// What it does, for a person.
        title: String,
    },
    /// More is known of a tool call that has not ended. Its input and diff come when it does.
    ToolDetails(ToolCall),
    /// A tool call moved on.
    ToolUpdate {
        /// The id that it began with.
        id: String,
        /// Where it stands.
        state: ToolState,
        /// What it has put out, which may be nothing.
        output: String,
    },
    /// A tool call ended, or its turn did. This has all that is known of it, apart from its output.
    ToolEnded {
        /// What it did.
        #[serde(flatten)]
        call: ToolCall,
        /// How it ended.
        outcome: ToolOutcome,
        /// Who decided whether it may run.
        decided_by: DecidedBy,
    },
    /// The steps that the agent means to take. They replace any earlier ones.
    Plan {
        /// In order.
        steps: Vec<Step>,
    },
    /// The turn waits for a temporary fault to pass.
    Retrying(Retry),
    /// What the turn has used so far.
    Usage(Usage),
    /// The turn asked for permission.
    Asked {
        /// Absent where nobody had to be asked.
        question: Option<QuestionId>,
        /// What it wants to do.
        title: String,
    },
    /// The turn got its answer.
    Answered {
        /// Absent where nobody had to be asked.
        question: Option<QuestionId>,
        /// The answer.
        decision: Decision,
    },
    /// Something that a person should know, and that is no part of the reply.
    Notice {
        /// What it is.
        text: String,
    },
    /// A turn was committed.
    TurnEnded {
        /// Its place in the conversation.
        turn: u32,
        /// The message that it answered.
        message: MessageId,
        /// What ended it early.
        stopped_by: Option<StoppedBy>,
    },
    /// No more turns will run, and the task is waiting for its children or cancelling them.
    Settling,
    /// The journal has reached [its limit](crate::limits::JOURNAL_BYTES), and holds nothing later.
    JournalFull,
    /// An event of a newer build.
    #[serde(other)]
    Unknown,
}

impl Event {
    /// A notice that part of the plan may not be enforced. Even a quiet wait should show it.
    pub fn warning(text: &str) -> Self {
        Self::Notice { text: format!("{WARNING}{text}") }
    }

    /// Whether it is a [`warning`](Self::warning).
    pub fn is_warning(&self) -> bool {
        matches!(self, Self::Notice { text } if text.starts_with(WARNING))
    }

    /// Cuts its list, if it has one, to [`EVENT_ITEMS`]. Returns whether anything was lost.
    pub(crate) fn cut_list(&mut self) -> bool {
        fn cut<T>(list: &mut Vec<T>) -> bool {
            list.drain(EVENT_ITEMS.min(list.len())..).next().is_some()
        }
        match self {
            Self::ToolDetails(call) | Self::ToolEnded { call, .. } => cut(&mut call.files),
            Self::Plan { steps } => cut(steps),
            _ => false,
        }
    }

    /// The longest of its fields that have no bound of their own.
    pub(crate) fn longest_text(&mut self) -> Option<&mut String> {
        let length = |text: &&mut String| text.len();
        match self {
            Self::TurnStarted { text, .. }
            | Self::Text { text }
            | Self::Thought { text }
            | Self::Notice { text }
            | Self::Retrying(Retry { cause: text, .. })
            | Self::Asked { title: text, .. } => Some(text),
            Self::ToolCall { id, title: text } | Self::ToolUpdate { id, output: text, .. } => {
                [id, text].into_iter().max_by_key(length)
            }
            Self::ToolDetails(call) | Self::ToolEnded { call, .. } => {
                call.texts().max_by_key(length)
            }
            Self::Plan { steps } => steps.iter_mut().map(|step| &mut step.text).max_by_key(length),
            Self::Attached { .. }
            | Self::Usage(_)
            | Self::Answered { .. }
            | Self::TurnEnded { .. }
            | Self::Settling
            | Self::JournalFull
            | Self::Unknown => None,
        }
    }
}

/// Where a tool call stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum ToolState {
    /// It has not ended.
    Running,
    /// It succeeded.
    Completed,
    /// It failed, or was denied.
    Failed,
}

/// One step of an agent's plan.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Step {
    /// What is to be done.
    pub text: String,
    /// Where it stands.
    pub state: StepState,
}

/// Where a step stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum StepState {
    /// It has not begun.
    Pending,
    /// The agent is working on it.
    InProgress,
    /// It is done.
    Completed,
}
