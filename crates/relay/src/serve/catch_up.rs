//! Giving a viewer that was cut off just what it missed, from the log.
//!
//! 1. The relay attaches afresh. The keeper paints its screen, and says which offset that stands for.
//! 2. The log from the viewer's offset to that one is sent in place of that repaint.
//! 3. The new attachment carries on from there.

use std::future::ready;

use exeunt_exit_evidence::{Verdict, WorkerId};
use exeunt_host_api::{Feed, HostError, LogQuery, Piece, Stream, View};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::Relay;
use super::viewing::ServedAttachment;
use crate::wire::message::{AttachItem, Resume};

/// A viewer that is further behind than this is repainted instead, unless it is lossless.
const MAX_REPLAY: u64 = 4 << 20;
/// How much is read before an offset, in case that falls within an escape sequence.
const LOOKBEHIND: u64 = 4096;

type Items = Feed<(AttachItem, Vec<u8>)>;

impl Relay {
    pub(super) async fn catch_up(
        &self,
        id: WorkerId,
        view: View,
        resume: Resume,
    ) -> Result<ServedAttachment, HostError> {
        let is_lossless = view.lossless;
        let mut live = match self.host.attach(&id, view.history(0).offsets(true)).await {
            Ok(attachment) => ServedAttachment::from(attachment),
            Err(HostError::Ended(_) | HostError::NoTerminal(_)) => {
                return self.rest_of(id, resume).await;
            }
            Err(error) => return Err(error),
        };
        let Resume::From { offset, shown } = resume else { return Ok(live) };

        let mut paint = Vec::new();
        let now = loop {
            match live.output.try_next().await? {
                Some((AttachItem::Reached(now), _)) => break now,
                Some((AttachItem::Ended(_), _)) | None => return self.rest_of(id, resume).await,
                Some(item) => paint.push(Ok(item)),
            }
        };
        let is_near = now.saturating_sub(offset) <= MAX_REPLAY;
        let missed = if is_lossless || is_near && self.log_holds(&id, offset).await? {
            self.replay(&id, offset, shown, now).await?
        } else {
            stream::iter(paint).boxed()
        };
        let reached = stream::iter([Ok((AttachItem::Reached(now), Vec::new()))]);
        Ok(ServedAttachment { output: missed.chain(reached).chain(live.output).boxed(), ..live })
    }

    /// For a worker that cannot be attached to: it has ended, or it runs on pipes.
    async fn rest_of(&self, id: WorkerId, resume: Resume) -> Result<ServedAttachment, HostError> {
        let on_pipes = self.host.status(&id).await?.run.is_some_and(|run| !run.notes.pty);
        let rest = match resume {
            Resume::From { offset, shown } if on_pipes => {
                let query = LogQuery::default().from_offset(offset.saturating_add(shown));
                let log = self.host.log(&id, query.follow(true)).await?;
                log.map_ok(items_of).map_ok(stream::iter).try_flatten().boxed()
            }
            Resume::From { offset, shown } => self.replay(&id, offset, shown, u64::MAX).await?,
            Resume::Repaint => {
                let rows = self.host.screen(&id).await?.ansi.replace('\n', "\r\n");
                let paint =
                    (AttachItem::Output(Stream::Stdout), format!("\x1b[H\x1b[2J{rows}").into());
                stream::iter([Ok((AttachItem::Repaint, Vec::new())), Ok(paint)]).boxed()
            }
        };
        let host = self.host.clone();
        let end = stream::once(async move {
            let worker = host.wait(&id).await?;
            match worker.verdict {
                Verdict::Unverifiable(reason) => Err(HostError::Unverifiable { id, reason }),
                _ => Ok((AttachItem::Ended(Box::new(worker)), Vec::new())),
            }
        });
        Ok(ServedAttachment { output: rest.chain(end).boxed(), input: None })
    }

    async fn log_holds(&self, id: &WorkerId, offset: u64) -> Result<bool, HostError> {
        let mut log = self.host.log(id, LogQuery::default().from_offset(offset)).await?;
        Ok(!matches!(log.try_next().await?, Some(Piece::Gap { .. })))
    }

    /// What a viewer of a terminal would have been shown between two offsets, less the first `shown`.
    async fn replay(
        &self,
        id: &WorkerId,
        from: u64,
        mut shown: u64,
        to: u64,
    ) -> Result<Items, HostError> {
        let query = LogQuery::default().from_offset(from.saturating_sub(LOOKBEHIND));
        let log = self.host.log(id, query).await?;
        let mut filter = Filter::new();
        let filtered = move |piece| match piece {
            Piece::Output { offset, stream, bytes } => {
                let at = |position: u64| {
                    position.saturating_sub(offset).min(bytes.len() as u64) as usize
                };
                filter.pass(&bytes[..at(from)]);
                let all = filter.pass(&bytes[at(from)..at(to.max(from))]);
                let had = shown.min(all.len() as u64);
                shown -= had;
                let bytes = all[had as usize..].to_vec();
                Some(Piece::Output { offset, stream, bytes })
            }
            Piece::Gap { range, .. } if range.end <= from => None,
            Piece::Gap { range, past_limit } => {
                (filter, shown) = (Filter::new(), 0);
                Some(Piece::Gap { range: range.start.max(from)..range.end.min(to), past_limit })
            }
        };
        let wanted = log.try_take_while(move |piece| ready(Ok(piece.range().start < to)));
        let items = wanted.map_ok(filtered).map_ok(|piece| piece.into_iter().flat_map(items_of));
        Ok(items.map_ok(stream::iter).try_flatten().boxed())
    }
}

fn items_of(piece: Piece) -> Vec<Result<(AttachItem, Vec<u8>), HostError>> {
    match piece {
        Piece::Output { bytes, .. } if bytes.is_empty() => Vec::new(),
        Piece::Output { stream, bytes, .. } => vec![Ok((AttachItem::Output(stream), bytes))],
        Piece::Gap { range: gap, .. } => {
            let past = AttachItem::Reached(gap.end);
            vec![Ok((AttachItem::Missed(gap), Vec::new())), Ok((past, Vec::new()))]
        }
    }
}

/// Removes terminal queries from logged output, as a keeper does, since it has answered them.
#[cfg(feature = "emulator")]
struct Filter(exeunt_screen::Screen, exeunt_screen::Effects);

#[cfg(feature = "emulator")]
impl Filter {
    fn new() -> Self {
        // Only the width bears on what is shown: it caps a repeat. So the widest caps none.
        let size = exeunt_screen::Size::clamped(u16::MAX, 1);
        Self(exeunt_screen::Screen::new(size), exeunt_screen::Effects::new())
    }

    fn pass(&mut self, logged: &[u8]) -> &[u8] {
        self.0.feed(logged, &mut self.1);
        self.1.shown()
    }
}

#[cfg(not(feature = "emulator"))]
struct Filter;

#[cfg(not(feature = "emulator"))]
impl Filter {
    fn new() -> Self {
        Self
    }

    fn pass<'a>(&mut self, logged: &'a [u8]) -> &'a [u8] {
        logged
    }
}
