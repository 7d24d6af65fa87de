//! What a program says of itself through OSC 7501.

use std::fmt;
use std::str::FromStr;

/// The state in a program's report.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "ProgramState"))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "lowercase"))]
#[non_exhaustive]
pub enum State {
    /// Waiting for its next instruction.
    Idle,
    /// Busy.
    Working,
    /// Cannot go on without its user.
    Blocked,
    /// Finished a piece of work.
    Done,
    /// Failed at a piece of work.
    Error,
    /// The last report no longer holds.
    Clear,
}

/// A word that is not a [`State`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{given:?} is not a status: expected idle, working, blocked, done, error or clear")]
pub struct StateError {
    given: String,
}

impl State {
    /// Whether it can hold only while the program that reported it runs: `working` and `blocked`.
    pub const fn ends_with_process(self) -> bool {
        matches!(self, Self::Working | Self::Blocked)
    }

    /// The word that the protocol uses.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Idle => "idle",
            Self::Working => "working",
            Self::Blocked => "blocked",
            Self::Done => "done",
            Self::Error => "error",
            Self::Clear => "clear",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for State {
    type Err = StateError;

    fn from_str(word: &str) -> Result<Self, StateError> {
        [Self::Idle, Self::Working, Self::Blocked, Self::Done, Self::Error, Self::Clear]
            .into_iter()
            .find(|state| state.as_str() == word)
            .ok_or_else(|| StateError { given: word.to_owned() })
    }
}

/// A program's report on itself as a whole. It is never proof of an exit.
///
/// `Display` gives the state, whether it is inferred, and the message with controls escaped.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct ProgramStatus {
    /// What the program is doing.
    pub state: State,
    /// A line for a person to read.
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "Option::is_none"))]
    pub message: Option<String>,
    /// A short label.
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "Option::is_none"))]
    pub title: Option<String>,
    /// The program's name for itself.
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "Option::is_none"))]
    pub app: Option<String>,
    /// What a blocked program needs: `permission`, `question` or `auth`.
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "Option::is_none"))]
    pub kind: Option<String>,
    /// From 0 to 100.
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "Option::is_none"))]
    pub progress: Option<u8>,
    /// Whether it was read from the program's title or screen, and is not the program's own report.
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "std::ops::Not::not"))]
    pub inferred: bool,
}

impl From<State> for ProgramStatus {
    fn from(state: State) -> Self {
        let (message, title, app, kind, progress) = Default::default();
        Self { state, message, title, app, kind, progress, inferred: false }
    }
}

impl fmt::Display for ProgramStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.state)?;
        if self.inferred {
            f.write_str(" (inferred)")?;
        }
        let Some(message) = &self.message else { return Ok(()) };
        f.write_str(": ")?;
        write_escaped(f, message)
    }
}

pub(crate) fn write_escaped(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    text.chars().try_for_each(|c| {
        if c.is_control() { write!(f, "{}", c.escape_default()) } else { write!(f, "{c}") }
    })
}
