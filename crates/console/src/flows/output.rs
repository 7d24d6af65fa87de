//! Following what a worker writes, at a cost that does not grow with how much that is.
//!
//! The end of the output is read anew whenever there is more, and never oftener than a person could
//! see. So a flood is skipped over rather than read through.

use std::time::Duration;

use exeunt_detached::{BoxError, blocking, describe};
use exeunt_host::evidence::WorkerId;
use exeunt_host::screen::PlainText;
use exeunt_host::{Host, HostError, LogQuery, Piece};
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
        let look = || async {
            let page = match watch.extent {
                Extent::Screen => match host.screen(id).await {
                    Ok(screen) => Page::plain(&screen.text()),
                    Err(HostError::NoScreen(_) | HostError::Orphaned(_)) => {
                        Page::plain(&tail(host, id, PREVIEW).await?.text)
                    }
                    Err(error) => return Err(error.into()),
                },
                Extent::Tail => Page::plain(&tail(host, id, PREVIEW).await?.text),
                Extent::Log => {
                    let LogTail { text, is_whole } = tail(host, id, PANE).await?;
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

pub(super) async fn tail(host: &dyn Host, id: &WorkerId, tail: Tail) -> Result<LogTail, BoxError> {
    let query = LogQuery::default().tail(tail.lines);
    let mut pieces = host.log(id, query).await?;
    let (mut kept, mut end) = (Vec::new(), 0);
    while let Some(piece) = pieces.try_next().await? {
        end = piece.range().end;
        match piece {
            Piece::Output { bytes, .. } => kept.extend(bytes),
            Piece::Gap { range, .. } if range.is_empty() => {}
            // What is shown must have no hole in it.
            Piece::Gap { .. } => kept.clear(),
        }
        if kept.len() > 2 * tail.bytes {
            kept.drain(..kept.len() - tail.bytes);
        }
    }
    let as_text = move || {
        let (kept, mut text) = (&kept[kept.len().saturating_sub(tail.bytes)..], Vec::new());
        PlainText::new().feed(kept, &mut text);
        LogTail { text: String::from_utf8_lossy(&text).into(), is_whole: kept.len() as u64 == end }
    };
    Ok(blocking("read a log as text", as_text).await?)
}
