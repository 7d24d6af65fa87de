//! Reading a worker's output by offset.

use std::fmt;
use std::ops::Range;

use exeunt_screen::Size;
use serde::{Deserialize, Serialize};

/// One of a worker's outputs. All that a terminal carries counts as stdout.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    /// The standard output, or the terminal.
    Stdout,
    /// The standard error of a worker on pipes.
    Stderr,
}

/// Which part of a log to read. By default, all that it holds now.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[must_use]
#[non_exhaustive]
pub struct LogQuery {
    /// The offset before which nothing is read.
    pub from: u64,
    /// The most lines to read, counted from the end.
    pub tail: Option<u64>,
    /// The one stream to read.
    pub only: Option<Stream>,
    /// Whether to go on until the worker has ended.
    pub follow: bool,
}

impl LogQuery {
    /// Begins at that offset.
    pub fn from_offset(self, offset: u64) -> Self {
        Self { from: offset, ..self }
    }

    /// Begins at most that many lines before the end.
    pub fn tail(self, lines: u64) -> Self {
        Self { tail: Some(lines), ..self }
    }

    /// Leaves out the other stream.
    pub fn only(self, stream: Stream) -> Self {
        Self { only: Some(stream), ..self }
    }

    /// Goes on until the worker has ended.
    pub fn follow(self, follow: bool) -> Self {
        Self { follow, ..self }
    }

    /// The same query for a reader who has come to that offset, wherever it began.
    pub fn resumed_at(self, offset: u64) -> Self {
        Self { from: offset, tail: None, ..self }
    }
}

/// A part of a log.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Piece {
    /// What the worker wrote.
    Output {
        /// The offset of the first byte. Both streams share one count.
        offset: u64,
        /// Where it wrote them.
        stream: Stream,
        /// The bytes, exactly.
        bytes: Vec<u8>,
    },
    /// Output that the log does not hold: it was dropped at a limit, or the disk refused it.
    Gap {
        /// Its offsets. An empty range comes last, where nobody recorded the end of the output, as
        /// after a keeper was killed: any number of bytes may be missing there.
        range: Range<u64>,
        /// All of it is further from the log's end than the log's limit, so no disk would hold it.
        past_limit: bool,
    },
}

impl Piece {
    /// The offsets that it accounts for.
    pub fn range(&self) -> Range<u64> {
        match self {
            Self::Output { offset, bytes, .. } => {
                *offset..offset.saturating_add(bytes.len() as u64)
            }
            Self::Gap { range, .. } => range.clone(),
        }
    }
}

/// The size that a terminal took at some offset of its log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resize {
    /// How many bytes of output came before.
    pub offset: u64,
    /// The size from there on.
    pub size: Size,
}

/// Says in words what a [gap](Piece::Gap) with that range lacks.
#[derive(Debug, Clone, Copy)]
pub struct Missing<'a>(pub &'a Range<u64>);

impl fmt::Display for Missing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Range { start, end } = self.0;
        if start < end {
            write!(f, "bytes {start} to {end} were dropped from its log")
        } else {
            write!(f, "its output past byte {start} is unverifiable, as its end is not on record")
        }
    }
}
