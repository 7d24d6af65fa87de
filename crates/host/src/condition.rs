//! What a script can wait for, short of the exit.

use std::time::Duration;

use exeunt_screen::{PatternError, ProgramStatus, State, TextFinder};
use serde::{Deserialize, Serialize};

use crate::Worker;

/// Something that a running worker may come to do.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[must_use]
pub struct Condition {
    pub(crate) what: What,
    pub(crate) after: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum What {
    Text(String),
    Idle(Duration),
    Status(Vec<State>),
}

impl Condition {
    /// Its log or its screen has text that matches this regular expression, as a person would read it.
    pub fn text(pattern: &str) -> Result<Self, PatternError> {
        TextFinder::new(pattern).map(|_| Self { what: What::Text(pattern.to_owned()), after: None })
    }

    /// It writes nothing for that long, counted from the call at the earliest.
    pub fn idle(quiet: Duration) -> Self {
        Self { what: What::Idle(quiet), after: None }
    }

    /// Its own OSC 7501 report is, or becomes, one of these states.
    pub fn status(states: impl IntoIterator<Item = State>) -> Self {
        Self { what: What::Status(states.into_iter().collect()), after: None }
    }

    /// Counts only text or a report past that offset of the log, or quiet that follows some.
    pub fn after(self, offset: u64) -> Self {
        Self { after: Some(offset), ..self }
    }
}

/// How a wait for a [`Condition`] came out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Awaited {
    /// It holds.
    Matched(Match),
    /// The worker ended without that.
    Ended(Box<Worker>),
}

/// What satisfied a [`Condition`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Match {
    /// An offset of the log from which to wait for what comes next.
    pub offset: u64,
    /// The text that matched a pattern.
    pub text: Option<String>,
    /// The report that had an awaited state.
    pub status: Option<ProgramStatus>,
}
