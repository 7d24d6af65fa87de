//! Following what a worker writes, at a cost that does not grow with how much that is.
//!
//! The end of the output is read anew whenever there is more, and never oftener than a person could
//! see. So a flood is skipped over rather than read through.

use std::time::Duration;

use exeunt_client::{LogPiece, Target};
use exeunt_detached::{BoxError, blocking, describe};
use exeunt_host::evidence::WorkerId;
use exeunt_host::{Host, HostError, LogQuery};
use futures_util::{StreamExt, TryStreamExt};
use tokio::time::{Instant, sleep};

use super::Shell;
use crate::state::{Extent, Page, Watch};

/// The cursor must rest on a row for this long before its host is asked.
pub(super) const SETTLE: Duration = Duration::from_millis(20);
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

/// How much of the end of a log is read.
#[derive(Debug, Clone, Copy)]
pub(super) struct Tail {
    pub lines: u64,
    pub bytes: usize,
}

const PREVIEW: Tail = Tail { lines: 200, bytes: 64 << 10 };
const PANE: Tail = Tail { lines: 10_000, bytes: 1 << 20 };

/// The end of a log, as a person would read it.
pub(super) struct LogTail {
    pub text: String,
    pub is_whole: bool,
}

impl Shell {
    /// Keeps the preview or the pane filled with whatever the state wants to see.
    pub(super) fn follow_output(&self) {
        self.detach("refresh the output", async |shell: Shell| {
            let mut wanted = shell.watched.subscribe();
            loop {
                let watch = wanted.borrow_and_update().clone();
                let filling = async {
                    if let Some(watch) = &watch
                        && let Err(fault) = shell.fill(watch).await
                    {
                        let fault = describe(&*fault).to_string();
                        shell.update(|state| state.output(watch, Err(fault)));
                    }
                    std::future::pending().await
                };
                tokio::select! {
                    () = filling => {}
                    changed = wanted.changed() => changed?,
                }
            }
        });
    }

    async fn fill(&self, watch: &Watch) -> Result<(), BoxError> {
        sleep(SETTLE).await;
        let (host, id) = (&*self.host(&watch.at.host)?, &watch.at.id);
        let worker = Target::of(Some(&watch.at.host.as_str().parse()?), id);
        let look = || async {
            let page = match watch.extent {
                Extent::Screen => match host.screen(id).await {
                    Ok(screen) => Page::plain(&screen.text()),
                    Err(HostError::NoScreen(_) | HostError::Orphaned(_)) => {
                        Page::plain(&self.tail(&worker, PREVIEW).await?.text)
                    }
                    Err(error) => return Err(error.into()),
                },
                Extent::Tail => Page::plain(&self.tail(&worker, PREVIEW).await?.text),
                Extent::Log => {
                    let LogTail { text, is_whole } = self.tail(&worker, PANE).await?;
                    let cut = if is_whole { "" } else { "[earlier output is not shown]\n" };
                    blocking("lay out a log", move || Page::plain(&[cut, &text].concat())).await?
                }
            };
            self.update(|state| state.output(watch, Ok(page)));
            Ok(())
        };
        while_it_writes(host, id, look).await
    }
}

/// Calls `look` now, whenever the worker has written more, and once more when it has ended.
pub(super) async fn while_it_writes<F: Future<Output = Result<(), BoxError>>>(
    host: &dyn Host,
    id: &WorkerId,
    look: impl Fn() -> F,
) -> Result<(), BoxError> {
    loop {
        let began = Instant::now();
        // Opened before the look, so that nothing written after that can go unnoticed.
        let more = host.log(id, LogQuery::default().tail(0).follow(true)).await;
        look().await?;
        sleep(BETWEEN_LOOKS.max(began.elapsed() * 4)).await;
        let next = more?.next().await.transpose()?;
        if next.is_none_or(|piece| piece.range().is_empty()) {
            return look().await;
        }
    }
}

impl Shell {
    pub(super) async fn tail(&self, worker: &Target, tail: Tail) -> Result<LogTail, BoxError> {
        let query = LogQuery::default().tail(tail.lines + 1);
        let mut pieces = self.services.client.logs(worker, query, true).await?;
        let (mut kept, mut is_whole) = (Vec::new(), true);
        while let Some(piece) = pieces.try_next().await? {
            match piece {
                LogPiece::Output { bytes, .. } => kept.extend(bytes),
                LogPiece::Gap(range) if range.is_empty() => {}
                // What is shown must have no hole in it.
                LogPiece::Gap(_) => (kept, is_whole) = (Vec::new(), false),
            }
            if kept.len() > 2 * tail.bytes {
                kept.drain(..kept.len() - tail.bytes - 1);
            }
        }
        let text = String::from_utf8_lossy(&kept[kept.len().saturating_sub(tail.bytes)..]);
        // One line more than is wanted was asked for, to learn whether there is one.
        let extra = text.split_once('\n').filter(|_| text.lines().count() as u64 > tail.lines);
        is_whole &= kept.len() <= tail.bytes && extra.is_none();
        Ok(LogTail { text: extra.map_or(&*text, |(_, rest)| rest).to_owned(), is_whole })
    }
}
