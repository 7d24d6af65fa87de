//! `exeunt logs`

use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clap::Args;
use exeunt_host::{LogQuery, Missing, Piece, Stream};
use exeunt_screen::PlainText;
use futures_util::TryStreamExt;
use schemars::JsonSchema;
use serde::Serialize;

use crate::app::App;
use crate::fault::Fault;
use crate::status::Status;
use crate::target::Target;

/// Write what a worker wrote, byte for byte
///
/// Any range that the log no longer holds is named on stderr. The status is then 3. With --tail
/// or --from, only a range within the part that was asked for counts.
#[derive(Debug, Args)]
#[command(after_help = "Examples:\n  exeunt logs build -f\n  exeunt logs agent --plain --tail 40")]
pub(crate) struct Logs {
    #[command(flatten)]
    worker: Target,
    /// Go on until the worker has ended
    #[arg(short, long)]
    follow: bool,
    /// Begin at that offset
    #[arg(long, value_name = "OFFSET")]
    from: Option<u64>,
    /// Begin that many lines before the end
    #[arg(long, value_name = "N")]
    tail: Option<u64>,
    /// Drop escape sequences and carriage returns
    #[arg(long)]
    plain: bool,
    /// Only its standard output
    #[arg(long, conflicts_with = "stderr")]
    stdout: bool,
    /// Only its standard error, which is apart only on pipes
    #[arg(long)]
    stderr: bool,
}

/// From `logs`: a piece of output, or a range that the log does not hold. An empty range stands for
/// an unknown number of bytes at the end.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum LogLine<'a> {
    Text { offset: u64, end: u64, stream: Stream, text: &'a str },
    Bytes { offset: u64, end: u64, stream: Stream, base64: String },
    Gap { gap: Range<u64> },
}

impl Logs {
    pub(super) async fn run(self, app: &App) -> Result<Status, Fault> {
        let (worker, out) = (app.locate(&self.worker).await?, &app.out);
        let mut pieces = worker.ask(async |host, id| host.log(id, self.query()).await).await?;
        let (mut stdout_text, mut stderr_text) = (PlainText::new(), PlainText::new());
        while !out.is_closed()
            && let Some(piece) = pieces.try_next().await.map_err(|error| worker.fault(error))?
        {
            match piece {
                Piece::Output { offset, stream, mut bytes } => {
                    let end = offset + bytes.len() as u64;
                    if self.plain {
                        let filter = if stream == Stream::Stdout {
                            &mut stdout_text
                        } else {
                            &mut stderr_text
                        };
                        filter.feed(&std::mem::take(&mut bytes), &mut bytes);
                    }
                    if out.is_json() {
                        let line = serde_json::to_vec(&match str::from_utf8(&bytes) {
                            Ok(text) => LogLine::Text { offset, end, stream, text },
                            Err(_) => {
                                let base64 = BASE64_STANDARD.encode(&bytes);
                                LogLine::Bytes { offset, end, stream, base64 }
                            }
                        });
                        bytes = line.map_err(Fault::cannot("write JSON"))?;
                        bytes.push(b'\n');
                    }
                    out.bulk(bytes).await?;
                }
                Piece::Gap { range: gap, .. } => {
                    out.note_loss(format_args!("{}: {}", worker.full(), Missing(&gap)));
                    if out.is_json() {
                        out.json(&LogLine::Gap { gap })?;
                    }
                }
            }
        }
        Ok(if out.has_loss() { Status::UNSURE } else { Status::DONE })
    }

    fn query(&self) -> LogQuery {
        let query = LogQuery::default().follow(self.follow).from_offset(self.from.unwrap_or(0));
        let only = self.stdout.then_some(Stream::Stdout).or(self.stderr.then_some(Stream::Stderr));
        only.into_iter().fold(self.tail.into_iter().fold(query, LogQuery::tail), LogQuery::only)
    }
}
