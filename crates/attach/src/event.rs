//! What happens while a task is executed.

use serde::{Deserialize, Serialize};

use crate::{Decision, MessageId, QuestionId, StoppedBy, Usage};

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
    /// A tool call moved on.
    ToolUpdate {
        /// The id that it began with.
        id: String,
        /// Where it stands.
        state: ToolState,
        /// What it has put out, which may be nothing.
        output: String,
    },
    /// What the turn has used so far.
    Usage(Usage),
    /// The turn asked for permission.
    Asked {
        /// Absent where the task's plan gave the answer.
        question: Option<QuestionId>,
        /// What it wants to do.
        title: String,
    },
    /// The turn got its answer.
    Answered {
        /// Absent where the task's plan gave the answer.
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
    /// No more turns will run, and the children are being seen to.
    Settling,
    /// The journal has reached [its limit](crate::limits::JOURNAL_BYTES), and holds nothing later.
    JournalFull,
    /// An event of a newer build.
    #[serde(other)]
    Unknown,
}

impl Event {
    /// The longest of its fields that have no bound of their own.
    pub(crate) fn longest_text(&mut self) -> Option<&mut String> {
        let longer = |one, other| std::cmp::max_by_key(one, other, |text: &&mut String| text.len());
        match self {
            Self::TurnStarted { text, .. }
            | Self::Text { text }
            | Self::Thought { text }
            | Self::Notice { text }
            | Self::Asked { title: text, .. } => Some(text),
            Self::ToolCall { id, title: text } | Self::ToolUpdate { id, output: text, .. } => {
                Some(longer(id, text))
            }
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
