//! `exeunt logs`

use clap::Args;
use exeunt_client::{LogPiece, Result};
use exeunt_host::{LogQuery, Missing, Stream};
use futures_util::TryStreamExt;

use super::WorkerArg;
use crate::app::App;
use crate::out;
use crate::status::Status;

/// Write what a worker wrote, byte for byte
///
/// Any range that the log no longer holds is named on stderr. The status is then 3. With --tail
/// or --from, only a range within the part that was asked for counts.
#[derive(Debug, Args)]
#[command(after_help = "Examples:\n  exeunt logs build -f\n  exeunt logs agent --plain --tail 40")]
pub(crate) struct Logs {
    #[command(flatten)]
    worker: WorkerArg,
    /// Go on until the worker has ended
    #[arg(short, long)]
    follow: bool,
    /// Begin at that offset
    #[arg(long, value_name = "OFFSET")]
    from: Option<u64>,
    /// Begin that many lines before the end
    #[arg(long, value_name = "N")]
    tail: Option<u64>,
    /// Give the text as it was shown: no escape sequences, and only the last state of what was redrawn
    #[arg(long)]
    plain: bool,
    /// Only its standard output
    #[arg(long, conflicts_with = "stderr")]
    stdout: bool,
    /// Only its standard error, which is apart only on pipes
    #[arg(long)]
    stderr: bool,
}

impl Logs {
    pub(super) async fn run(self, App { client, out, .. }: &App) -> Result<Status> {
        let mut query = LogQuery::default().follow(self.follow).from_offset(self.from.unwrap_or(0));
        if let Some(lines) = self.tail {
            query = query.tail(lines);
        }
        if self.stdout || self.stderr {
            query = query.only(if self.stdout { Stream::Stdout } else { Stream::Stderr });
        }
        let id = client.resolve(&self.worker.target()?).await?;
        let mut pieces = client.logs(&id, query, self.plain).await?;
        while !out.is_closed()
            && let Some(piece) = pieces.try_next().await?
        {
            if let LogPiece::Gap(gap) = &piece {
                out.note_loss(format_args!("{id}: {}", Missing(gap)));
            }
            match piece {
                _ if out.is_json => out.bulk(out::encode([piece])?).await?,
                LogPiece::Output { bytes, .. } => out.bulk(bytes).await?,
                LogPiece::Gap(_) => {}
            }
        }
        Ok(if out.has_loss() { Status::UNSURE } else { Status::DONE })
    }
}
