//! A task's events, one JSON object a line.

mod reader;
mod writer;

use std::fmt;
use std::str::FromStr;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

pub use reader::Journal;
pub(crate) use writer::Writer;

use crate::limits::{EVENT_BYTES, cut};
use crate::{Event, InvalidId};

/// Streamed text goes in pieces that fit a line even if every byte must be escaped.
const PIECE_BYTES: usize = EVENT_BYTES / 7;

/// A position in one task's journal. The default is its start.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor(pub(crate) u64);

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl FromStr for Cursor {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        text.parse().map(Self).map_err(|_| InvalidId("that is not a cursor of a task's journal"))
    }
}

/// One line of a journal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "JournalEntry"))]
#[non_exhaustive]
pub struct Entry {
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
    /// When.
    #[serde(with = "crate::time")]
    #[cfg_attr(feature = "schemars", schemars(with = "String"))]
    pub at: SystemTime,
    /// Whether the event's text was cut to fit [a line](EVENT_BYTES).
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    #[serde(skip)]
    json: String,
}

impl Entry {
    /// The line as it is in the file, without its newline.
    pub fn json(&self) -> &str {
        &self.json
    }

    /// The lines that an event takes.
    pub(crate) fn of(event: Event) -> serde_json::Result<Vec<Self>> {
        match event {
            Event::Text { text } => {
                pieces(&text).map(|text| Event::Text { text }).map(Self::one).collect()
            }
            Event::Thought { text } => {
                pieces(&text).map(|text| Event::Thought { text }).map(Self::one).collect()
            }
            event => Ok(vec![Self::one(event)?]),
        }
    }

    fn one(mut event: Event) -> serde_json::Result<Self> {
        let truncated = event.cut_list();
        let mut entry = Self { event, at: crate::time::now(), truncated, json: String::new() };
        loop {
            entry.json = serde_json::to_string(&entry)?;
            match entry.event.longest_text() {
                Some(text) if entry.json.len() >= EVENT_BYTES => {
                    entry.truncated |= cut(text, text.len().min(EVENT_BYTES) * 3 / 4);
                }
                Some(_) | None => return Ok(entry),
            }
        }
    }

    /// Reads a line that [`json`](Self::json) gave.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let json = str::from_utf8(line).ok()?;
        Some(Self { json: json.to_owned(), ..serde_json::from_str(json).ok()? })
    }
}

fn pieces(mut text: &str) -> impl Iterator<Item = String> {
    std::iter::from_fn(move || {
        let piece;
        (piece, text) = text.split_at(text.floor_char_boundary(PIECE_BYTES));
        (!piece.is_empty()).then(|| piece.to_owned())
    })
}
