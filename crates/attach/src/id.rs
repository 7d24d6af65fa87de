//! What tasks, conversations, messages and questions are called. Each is safe as a file name.

use std::fmt;
use std::str::FromStr;

use exeunt_sys::time::Timestamp;
use serde::{Deserialize, Serialize};
use ulid::Ulid;

use crate::Error;

/// Text that is not the kind of id that it was given as.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidId(pub(crate) &'static str);

/// One task: a lower-case ULID, so ids sort by the millisecond of their minting.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(try_from = "String", into = "String")]
pub struct TaskId(Ulid);

impl TaskId {
    pub(crate) fn mint() -> Result<Self, Error> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(|cause| Error::internal(cause.to_string()))?;
        Ok(Self(Ulid::from_parts(Timestamp::now().as_millis(), u128::from_ne_bytes(random))))
    }
}

impl FromStr for TaskId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        // The decoder drops the bits past 128, which would give one task several spellings.
        let ulid = Ulid::from_string(text).ok().filter(|_| text < "8");
        ulid.map(Self).ok_or(InvalidId("a task's id is 26 letters and digits, as its spawn gave"))
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.to_string().to_ascii_lowercase())
    }
}

/// A series of turns that one task began and others may continue. It reads as that task's id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct ConversationId(pub(crate) TaskId);

impl ConversationId {
    /// The task that began it, which may have been removed since.
    pub fn first_task(self) -> TaskId {
        self.0
    }
}

impl fmt::Display for ConversationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

/// A message's number within its task: `m1`, `m2` and so on. The prompt is `m0`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(try_from = "String", into = "String")]
pub struct MessageId(pub(crate) u32);

impl MessageId {
    /// The prompt, which the first turn answers.
    pub const PROMPT: Self = Self(0);
}

/// A question's number within its task: `q1`, `q2` and so on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(try_from = "String", into = "String")]
pub struct QuestionId(pub(crate) u32);

macro_rules! numbered {
    ($type:ty, $letter:literal, $rule:literal) => {
        impl FromStr for $type {
            type Err = InvalidId;

            fn from_str(text: &str) -> Result<Self, InvalidId> {
                let number = text.strip_prefix($letter).and_then(|digits| digits.parse().ok());
                number.map(Self).ok_or(InvalidId($rule))
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&format!("{}{}", $letter, self.0))
            }
        }
    };
}
numbered!(MessageId, 'm', "a message's id is `m` and a number, such as m1");
numbered!(QuestionId, 'q', "a question's id is `q` and a number, such as q1");

exeunt_sys::string_conversions!(TaskId, MessageId, QuestionId);

macro_rules! debug_as_display {
    ($($type:ty),+) => {$(
        impl fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    )+};
}
debug_as_display!(TaskId, ConversationId, MessageId, QuestionId);
