//! A worker's log and its screen.

use std::ops::Range;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use exeunt_host::{HostError, LogQuery, Piece, Stream, TerminalLog};
use exeunt_screen::{Cursor, Size, Snapshot};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use crate::resolve::Located;
use crate::{Client, Result, Target};

/// From `logs`.
#[derive(Debug, Clone, PartialEq, Eq, JsonSchema)]
#[schemars(with = "Json")]
pub enum LogPiece {
    /// What the worker wrote.
    Output {
        /// Where that is in the log. For plain text, how far the log has been read since the piece before.
        range: Range<u64>,
        /// Which of its outputs it wrote to.
        stream: Stream,
        /// The bytes.
        bytes: Vec<u8>,
    },
    /// A range that the log does not hold. An empty one is an unknown number of bytes at the end.
    Gap(Range<u64>),
}

/// From `screen`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Screen {
    /// The worker.
    pub id: Target,
    /// Its terminal's size.
    pub size: Size,
    /// Where the cursor is.
    pub cursor: Cursor,
    /// The window's title.
    pub title: Option<String>,
    /// Whether this is the alternate screen.
    pub alternate: bool,
    /// The rows above the screen that were asked for, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<String>,
    /// Each row.
    pub lines: Vec<String>,
    /// The history and the rows as one text.
    pub text: String,
    /// That text with its colours, if it was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ansi: Option<String>,
}

/// From `resize`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Resized {
    /// The worker.
    pub id: Target,
    /// Its terminal's new size.
    pub size: Size,
}

impl Client {
    /// Reads what a worker wrote. With `plain`, it is the text that a person would have read, line by line.
    pub async fn logs(
        &self,
        target: &Target,
        query: LogQuery,
        plain: bool,
    ) -> Result<BoxStream<'static, Result<LogPiece>>> {
        let worker = self.locate(target).await?;
        let (host, id) = (Arc::clone(&worker.host), &worker.id);
        let pieces = match plain {
            true => super::plain::read(host, id, query).await,
            false => host.log(id, query).await.map(|pieces| pieces.map_ok(LogPiece::from).boxed()),
        };
        Ok(worker.answer(pieces)?.map(move |piece| worker.answer(piece)).boxed())
    }

    /// A worker's screen as it is now, or as it was at the exit.
    pub async fn screen(&self, target: &Target, ansi: bool) -> Result<Screen> {
        self.screen_with_history(target, ansi, 0).await
    }

    /// As [`screen`](Self::screen), with up to that many of the rows above it.
    pub async fn screen_with_history(
        &self,
        target: &Target,
        ansi: bool,
        rows: usize,
    ) -> Result<Screen> {
        let worker = self.locate(target).await?;
        let mut screen = worker.answer(worker.host.screen(&worker.id).await)?;
        if rows > 0 {
            screen = worker.answer(with_history(&worker, screen, rows).await)?;
        }
        Ok(Screen {
            id: worker.target,
            text: screen.text(),
            size: screen.size,
            cursor: screen.cursor,
            title: screen.title,
            alternate: screen.alternate,
            history: screen.history,
            lines: screen.lines,
            ansi: ansi.then_some(screen.ansi),
        })
    }

    /// Resizes a worker's terminal, until a viewer attaches or types.
    pub async fn resize(&self, target: &Target, size: Size) -> Result<Resized> {
        let worker = self.locate(target).await?;
        worker.answer(worker.host.resize(&worker.id, size).await)?;
        Ok(Resized { id: worker.target, size })
    }

    /// Types at the `/dev/tty` of a worker on pipes, for the viewer that was told that it is in use.
    pub async fn send_tty(&self, target: &Target, keys: Vec<u8>) -> Result<()> {
        let worker = self.locate(target).await?;
        worker.answer(worker.host.send_tty(&worker.id, keys).await)
    }

    /// Stops reading one of a worker's outputs, as a reader that goes away does. A pipe breaks, and a
    /// terminal hangs up.
    pub async fn close_output(&self, target: &Target, stream: Stream) -> Result<()> {
        let worker = self.locate(target).await?;
        worker.answer(worker.host.close_output(&worker.id, stream).await)
    }
}

/// The screen and its history both come from the log, so that no row falls between the two.
async fn with_history(
    worker: &Located,
    screen: Snapshot,
    rows: usize,
) -> Result<Snapshot, HostError> {
    let Some(log) = TerminalLog::open(Arc::clone(&worker.host), &worker.id).await? else {
        return Ok(screen);
    };
    let replayed = log.replay(u64::MAX, rows.saturating_add(screen.size.rows().into())).await?;
    let rendered = replayed.replay.snapshot(rows);
    // A log that does not reach back beyond the screen may lack some of that.
    Ok(if replayed.gap.is_some() && rendered.history.is_empty() { screen } else { rendered })
}

impl From<Piece> for LogPiece {
    fn from(piece: Piece) -> Self {
        let range = piece.range();
        match piece {
            Piece::Output { stream, bytes, .. } => Self::Output { range, stream, bytes },
            Piece::Gap { .. } => Self::Gap(range),
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
enum Json<'a> {
    Text { offset: u64, end: u64, stream: Stream, text: &'a str },
    Bytes { offset: u64, end: u64, stream: Stream, base64: String },
    Gap { gap: &'a Range<u64> },
}

impl Serialize for LogPiece {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let json = match *self {
            Self::Gap(ref gap) => Json::Gap { gap },
            Self::Output { range: Range { start: offset, end }, stream, ref bytes } => {
                match str::from_utf8(bytes) {
                    Ok(text) => Json::Text { offset, end, stream, text },
                    Err(_) => {
                        Json::Bytes { offset, end, stream, base64: BASE64_STANDARD.encode(bytes) }
                    }
                }
            }
        };
        json.serialize(to)
    }
}
