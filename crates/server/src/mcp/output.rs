//! A part of a worker's output, as plain text that fits a model's context.

use std::collections::VecDeque;
use std::fmt::Write;
use std::ops::Range;

use exeunt_client::host::LogQuery;
use exeunt_client::{Client, LogPiece, Result, Target};
use exeunt_detached::ignore;
use exeunt_screen::PlainText;
use futures_util::TryStreamExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const DEFAULT_BYTES: usize = 8 << 10;
const MAX_BYTES: usize = 256 << 10;

/// The most bytes of output to return. By default 8192, and at most 262144.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(transparent)]
pub(super) struct MaxBytes(usize);

impl Default for MaxBytes {
    fn default() -> Self {
        Self(DEFAULT_BYTES)
    }
}

impl MaxBytes {
    /// With room for any character.
    pub(super) fn get(self) -> usize {
        self.0.clamp(16, MAX_BYTES)
    }
}

#[derive(Debug, Default, Serialize)]
pub(super) struct Output {
    output: String,
    /// Where the next `read` begins.
    offset: u64,
    /// The offsets that come before `output`, and were left out for want of room.
    omitted: Option<Range<u64>>,
    /// The offsets that the log does not have.
    gaps: Vec<Range<u64>>,
    /// Whether the log already has more.
    more: bool,
}

impl Output {
    /// The start of what follows `from`.
    pub(super) async fn first(
        client: &Client,
        worker: &Target,
        from: u64,
        most: MaxBytes,
    ) -> Result<Self> {
        let (mut read, mut raw) = (Self { offset: from, ..Self::default() }, Vec::new());
        let mut pieces = client.logs(worker, LogQuery::default().from_offset(from), false).await?;
        while !read.more
            && let Some(piece) = pieces.try_next().await?
        {
            match piece {
                LogPiece::Gap(gap) => read.note_gap(gap),
                LogPiece::Output { range, mut bytes, .. } => {
                    let room = most.get() - raw.len();
                    if bytes.len() > room {
                        // A line is not cut if one ends in there, and a character never.
                        let line_end =
                            bytes[..room].iter().rposition(|&byte| byte == b'\n').map(|at| at + 1);
                        bytes.truncate(
                            line_end
                                .or((0..=room).rfind(|&at| starts_character(bytes[at])))
                                .unwrap_or(room),
                        );
                        read.more = true;
                    }
                    read.offset = range.start + bytes.len() as u64;
                    raw.extend(bytes);
                }
            }
        }
        Ok(Self { output: plain(&raw), ..read })
    }

    /// The end of what follows `from`.
    pub(super) async fn last(
        client: &Client,
        worker: &Target,
        from: u64,
        most: MaxBytes,
    ) -> Result<Self> {
        let (mut read, mut raw, mut start) =
            (Self { offset: from, ..Self::default() }, VecDeque::new(), None);
        // Each line has a byte, so these are enough.
        let query = LogQuery::default().from_offset(from).tail(most.get() as u64);
        let mut pieces = client.logs(worker, query, false).await?;
        while let Some(piece) = pieces.try_next().await? {
            match piece {
                LogPiece::Gap(gap) => {
                    start.get_or_insert(gap.start);
                    read.note_gap(gap);
                }
                LogPiece::Output { range, bytes, .. } => {
                    raw.extend(bytes);
                    let surplus = raw.drain(..raw.len().saturating_sub(most.get())).len();
                    start = if surplus > 0 {
                        Some(range.end - raw.len() as u64)
                    } else {
                        start.or(Some(range.start))
                    };
                    read.offset = range.end;
                }
            }
        }
        let mut raw = &*raw.make_contiguous();
        if let Some(start) = start.filter(|&start| start > from) {
            let line = raw
                .split_last()
                .and_then(|(_, rest)| rest.iter().position(|&byte| byte == b'\n'))
                .map(|at| at + 1);
            let skipped = line.or(raw.iter().position(|&byte| starts_character(byte))).unwrap_or(0);
            (raw, read.omitted) = (&raw[skipped..], Some(from..start + skipped as u64));
        }
        Ok(Self { output: plain(raw), ..read })
    }

    fn note_gap(&mut self, gap: Range<u64>) {
        self.offset = self.offset.max(gap.end);
        self.gaps.push(gap);
    }

    /// The text, with what was left out and how to read that.
    pub(super) fn in_words(&self) -> String {
        let mut words = String::new();
        let mut note = |note: std::fmt::Arguments<'_>| {
            ignore(writeln!(words, "[{note}]"), "a string takes any text")
        };
        if let Some(Range { start, end }) = self.omitted {
            note(format_args!(
                "{} earlier bytes are left out; `read` with offset {start} gives them",
                end - start
            ));
        }
        for gap in &self.gaps {
            match gap.is_empty() {
                true => note(format_args!("the end of the output may be missing")),
                false => {
                    note(format_args!("bytes {} to {} are not in the log", gap.start, gap.end))
                }
            }
        }
        let end = if self.output.is_empty() || self.output.ends_with('\n') { "" } else { "\n" };
        let more = if self.more { "there is more" } else { "that is all so far" };
        format!("{words}{}{end}[{more}; `read` goes on from offset {}]", self.output, self.offset)
    }
}

fn starts_character(byte: u8) -> bool {
    byte & 0xc0 != 0x80
}

fn plain(raw: &[u8]) -> String {
    let (mut renderer, mut text) = (PlainText::new(), Vec::new());
    renderer.feed(raw, &mut text);
    renderer.finish(&mut text);
    String::from_utf8_lossy(&text).into_owned()
}
