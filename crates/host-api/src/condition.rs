//! What a script can wait for, short of the exit.

use std::time::Duration;

use exeunt_screen::{PatternError, ProgramStatus, State, TextFinder};
use serde::{Deserialize, Serialize};

use crate::Worker;

/// Something that a running worker may come to do.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[must_use]
#[non_exhaustive]
pub struct Condition {
    /// What is awaited.
    pub what: ConditionKind,
    /// The offset of the log past which it counts.
    pub after: Option<u64>,
    /// Whether a gap in the log ends the wait. The relay protocol has a separate request for this.
    #[serde(skip)]
    pub stop_at_gap: bool,
}

/// What a [`Condition`] waits for.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConditionKind {
    /// Text that matches this pattern.
    Text(String),
    /// No output for this long.
    Idle(Duration),
    /// A status with one of these states.
    Status(Vec<State>),
    /// The end of a turn.
    TurnEnd,
}

impl Condition {
    /// How long a wait for [the end of a turn](Self::turn_end) goes on while no work shows.
    pub const TURN_TIMEOUT: Duration = Duration::from_secs(10);

    fn new(what: ConditionKind) -> Self {
        Self { what, after: None, stop_at_gap: false }
    }

    /// Its log or its screen has text that matches this regular expression, as a person would read it.
    pub fn text(pattern: &str) -> Result<Self, PatternError> {
        TextFinder::new(pattern).map(|_| Self::new(ConditionKind::Text(pattern.to_owned())))
    }

    /// It writes nothing for that long, counted from the call at the earliest.
    pub fn idle(quiet: Duration) -> Self {
        Self::new(ConditionKind::Idle(quiet))
    }

    /// Its status, reported or inferred, is, or becomes, one of these states.
    ///
    /// `working` and `blocked` never match once the process has ended.
    pub fn status(states: impl IntoIterator<Item = State>) -> Self {
        Self::new(ConditionKind::Status(states.into_iter().collect()))
    }

    /// The first time past that offset that it blocks, or comes to rest from its work.
    ///
    /// It also matches, with no [status](Match::status), once the worker has had a status
    /// other than `working` for [`TURN_TIMEOUT`](Self::TURN_TIMEOUT).
    pub fn turn_end(offset: u64) -> Self {
        Self::new(ConditionKind::TurnEnd).after(offset)
    }

    /// Counts only text or a report past that offset of the log, or quiet that follows some.
    pub fn after(self, offset: u64) -> Self {
        Self { after: Some(offset), ..self }
    }

    /// Has a wait for text fail as [`LogGap`](crate::HostError::LogGap) at the first gap in the log.
    ///
    /// Otherwise it goes on past gaps, and fails so only if the worker ends without a match. A
    /// caller with a timeout learns from this whether "no match so far" would be true.
    pub fn stop_at_gap(self) -> Self {
        Self { stop_at_gap: true, ..self }
    }
}

/// How a wait for a [`Condition`] came out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Awaited {
    /// It holds.
    Matched(Match),
    /// The worker ended without that, and no output that could have held it is missing.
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

impl Match {
    /// For implementers of [`Host`](crate::Host).
    pub fn new(offset: u64, text: Option<String>, status: Option<ProgramStatus>) -> Self {
        Self { offset, text, status }
    }
}
