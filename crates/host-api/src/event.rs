//! What happens on a host, in order.

use std::fmt;
use std::str::FromStr;

use exeunt_exit_evidence::{Ending, Incarnation, InvalidId, Timestamp, WorkerId};
use exeunt_screen::{Notification, ProgramStatus};
use serde::{Deserialize, Serialize};

/// The random identity of a state directory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct HostId(Incarnation);

impl fmt::Display for HostId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for HostId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        text.parse().map(Self)
    }
}

/// The position just after an event. Its text is opaque, and valid on one host.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "EventCursor"))]
#[serde(try_from = "String", into = "String")]
pub struct Cursor {
    /// The host whose events these are.
    pub host: HostId,
    /// A position in them, which only that host can interpret.
    pub offset: u64,
}

/// Text that is not a [`Cursor`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a cursor is the text that came with an earlier event")]
#[non_exhaustive]
pub struct InvalidCursor;

impl FromStr for Cursor {
    type Err = InvalidCursor;

    fn from_str(text: &str) -> Result<Self, InvalidCursor> {
        let (host, offset) = text.split_once('.').ok_or(InvalidCursor)?;
        match (host.parse(), offset.parse()) {
            (Ok(host), Ok(offset)) => Ok(Self { host: HostId(host), offset }),
            (Err(_), _) | (_, Err(_)) => Err(InvalidCursor),
        }
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.host, self.offset)
    }
}

impl TryFrom<String> for Cursor {
    type Error = InvalidCursor;

    fn try_from(text: String) -> Result<Self, InvalidCursor> {
        text.parse()
    }
}

impl From<Cursor> for String {
    fn from(cursor: Cursor) -> Self {
        cursor.to_string()
    }
}

/// One item of a host's stream of events.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// Resume from this to get what follows.
    pub cursor: Cursor,
    /// What happened. `None` is a gap: events that expired or were damaged before they were read.
    pub entry: Option<Entry>,
}

impl Event {
    /// For implementers of [`Host`](crate::Host).
    pub fn new(cursor: Cursor, entry: Option<Entry>) -> Self {
        Self { cursor, entry }
    }
}

/// Something that happened to a worker. It is only a notification: the receipt is the evidence.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    /// The worker.
    pub id: WorkerId,
    /// When this was noted, by the host's clock.
    pub at: Timestamp,
    /// What happened to it.
    pub change: Change,
}

impl Entry {
    /// Something that has just happened.
    pub fn now(id: WorkerId, change: Change) -> Self {
        Self { id, at: Timestamp::now(), change }
    }
}

/// The kinds of event.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Change {
    /// Its program began to run.
    Started,
    /// It reported a new status, or cleared it.
    Status(Option<ProgramStatus>),
    /// It rang the bell or sent a notification, with nobody attached.
    Notified {
        /// What it said.
        notification: Notification,
        /// Whether that adds nothing to the one before, which nobody has attached to see.
        repeated: bool,
    },
    /// Somebody has attached, and so has seen its notification.
    Seen,
    /// It ended.
    Exited(Ending),
    /// Its receipt made room for newer ones.
    Evicted,
    /// Its log made room for others. Any receipt stays.
    LogDropped,
    /// Its record was consumed or removed.
    Removed,
    /// Something happened to a task, which a higher layer describes. The id is then that task's.
    Task(serde_json::Value),
}
