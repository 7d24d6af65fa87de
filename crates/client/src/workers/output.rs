//! A worker's log and its screen.

use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use exeunt_host::{LogQuery, Piece, Stream};
use exeunt_screen::{Cursor, PlainText, Size};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use crate::{Client, Result, Target};

/// From `logs`.
#[derive(Debug, Clone, PartialEq, Eq, JsonSchema)]
#[schemars(with = "Json")]
pub enum LogPiece {
    /// What the worker wrote.
    Output {
        /// Where that is in the log. Plain text may be shorter.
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
    /// Each row.
    pub lines: Vec<String>,
    /// The rows as one text.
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
    /// Reads what a worker wrote. With `plain`, escape sequences and carriage returns are dropped.
    pub async fn logs(
        &self,
        target: &Target,
        query: LogQuery,
        plain: bool,
    ) -> Result<BoxStream<'static, Result<LogPiece>>> {
        let worker = self.locate(target).await?;
        let pieces = worker.answer(worker.host.log(&worker.id, query).await)?;
        let mut filters = plain.then(|| [PlainText::new(), PlainText::new()]);
        let convert = move |piece| match worker.answer(piece)? {
            Piece::Output { offset, stream, mut bytes } => {
                let range = offset..offset + bytes.len() as u64;
                if let Some([stdout, stderr]) = &mut filters {
                    let filter = if stream == Stream::Stdout { stdout } else { stderr };
                    filter.feed(&std::mem::take(&mut bytes), &mut bytes);
                }
                Ok(LogPiece::Output { range, stream, bytes })
            }
            Piece::Gap { range, .. } => Ok(LogPiece::Gap(range)),
        };
        Ok(pieces.map(convert).boxed())
    }

    /// A worker's screen as it is now, or as it was at the exit.
    pub async fn screen(&self, target: &Target, ansi: bool) -> Result<Screen> {
        let worker = self.locate(target).await?;
        let screen = worker.answer(worker.host.screen(&worker.id).await)?;
        Ok(Screen {
            id: worker.target,
            text: screen.text(),
            size: screen.size,
            cursor: screen.cursor,
            title: screen.title,
            alternate: screen.alternate,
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

    /// Stops reading one of a worker's outputs, as a reader that goes away does. A pipe breaks, and a
    /// terminal hangs up.
    pub async fn close_output(&self, target: &Target, stream: Stream) -> Result<()> {
        let worker = self.locate(target).await?;
        worker.answer(worker.host.close_output(&worker.id, stream).await)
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
