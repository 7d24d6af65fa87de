//! A terminal's log on any host, read with the sizes that it was written for.

#[cfg(feature = "emulator")]
mod replay;

use std::iter::{self, Peekable};
use std::ops::Range;
use std::sync::Arc;

use exeunt_exit_evidence::WorkerId;
use exeunt_screen::{Checkpoint, Size};
use futures_util::{StreamExt, TryStreamExt, future, stream};

#[cfg(feature = "emulator")]
pub use self::replay::Replayed;
use crate::{Feed, Host, HostError, LogQuery, Piece, Resize};

/// The most pieces for which the host is asked about sizes at once.
const BATCH: usize = 4;

/// The log of a worker that has a terminal.
#[derive(Debug, Clone)]
pub struct TerminalLog {
    host: Arc<dyn Host>,
    id: WorkerId,
    /// The size at offset 0. For a log that was stored without sizes it is the only one known, the last.
    first_size: Size,
    has_sizes: bool,
}

/// Something that happened to a terminal, as its log tells it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TerminalEvent {
    /// The program wrote this.
    Output {
        /// The offset of the first byte.
        offset: u64,
        /// The bytes.
        bytes: Vec<u8>,
    },
    /// The terminal took this size.
    Resized(Size),
    /// The log lacks this output. See [`Piece::Gap`].
    Gap {
        /// Its offsets.
        range: Range<u64>,
        /// It was dropped at the log's limit.
        past_limit: bool,
    },
}

impl TerminalLog {
    /// `None` for a worker that is not known to have had a terminal.
    pub async fn open(host: Arc<dyn Host>, id: &WorkerId) -> Result<Option<Self>, HostError> {
        use HostError::{NoScreen, NoTerminal, Orphaned, Unsupported, Unverifiable};
        let first = match host.sizes(id, 0..1).await {
            Err(Unsupported(_)) => None,
            sizes => sizes?.first().map(|resize| resize.size),
        };
        let first_size = match first {
            Some(size) => size,
            None if host.status(id).await?.run.is_some_and(|run| !run.notes.pty) => {
                return Ok(None);
            }
            None => match host.screen(id).await {
                Err(NoTerminal(_) | NoScreen(_) | Orphaned(_) | Unverifiable { .. }) => {
                    return Ok(None);
                }
                screen => screen?.size,
            },
        };
        Ok(Some(Self { host, id: id.clone(), first_size, has_sizes: first.is_some() }))
    }

    /// The newest checkpoint at that offset or before it, which may be the start.
    pub async fn checkpoint(&self, offset: u64) -> Result<Checkpoint, HostError> {
        let stored = if self.has_sizes && offset > 0 {
            self.host.checkpoint(&self.id, offset).await?
        } else {
            None
        };
        Ok(stored.unwrap_or_else(|| Checkpoint::start(self.first_size)))
    }

    /// What happened at those offsets, as far as the log goes now. With `follow`, until the worker has ended.
    ///
    /// The resizes that come after the last byte are included, unless it follows.
    pub async fn events(
        &self,
        offsets: Range<u64>,
        follow: bool,
    ) -> Result<Feed<TerminalEvent>, HostError> {
        let Range { start, end } = offsets;
        let pieces =
            self.host.log(&self.id, LogQuery::default().from_offset(start).follow(follow)).await?;
        let is_wanted =
            move |piece: &Piece| piece.range().start < end || piece.range() == (end..end);
        let batches = pieces
            .try_take_while(move |piece| future::ready(Ok(is_wanted(piece))))
            .ready_chunks(BATCH);
        let reading = (self.clone(), Some(batches.boxed()), start);
        let events = stream::try_unfold(reading, move |(log, batches, at)| async move {
            let Some(mut batches) = batches else { return Ok::<_, HostError>(None) };
            let Some(batch) = batches.next().await else {
                let last = log.sizes(at..at.saturating_add((!follow).into())).await?;
                let events = last.into_iter().map(|resize| Ok(TerminalEvent::Resized(resize.size)));
                return Ok(Some((events.collect(), (log, None, at))));
            };
            let until =
                batch.iter().flatten().last().map_or(at, |piece| piece.range().end.min(end));
            let mut sizes = log.sizes(at..until).await?.into_iter().peekable();
            let mut events = Vec::new();
            for piece in batch {
                match piece {
                    Ok(piece) => events.extend(split(piece, end, &mut sizes).into_iter().map(Ok)),
                    Err(error) => events.push(Err(error)),
                }
            }
            Ok(Some((events, (log, Some(batches), until))))
        });
        Ok(events.map_ok(stream::iter).try_flatten().boxed())
    }

    pub(crate) async fn sizes(&self, offsets: Range<u64>) -> Result<Vec<Resize>, HostError> {
        if self.has_sizes && !offsets.is_empty() {
            self.host.sizes(&self.id, offsets).await
        } else {
            Ok(Vec::new())
        }
    }
}

/// Cuts a piece off at `end`, and divides it at the resizes within it, which it takes from `sizes`.
pub(crate) fn split(
    piece: Piece,
    end: u64,
    sizes: &mut Peekable<impl Iterator<Item = Resize>>,
) -> Vec<TerminalEvent> {
    let (range, mut events) = (piece.range().start..piece.range().end.min(end), Vec::new());
    let within = iter::from_fn(|| sizes.next_if(|resize| resize.offset < range.end));
    match piece {
        Piece::Gap { past_limit, .. } => {
            events.push(TerminalEvent::Gap { range: range.clone(), past_limit });
            events.extend(within.last().map(|resize| TerminalEvent::Resized(resize.size)));
        }
        Piece::Output { mut offset, mut bytes, .. } => {
            bytes.truncate((range.end - offset) as usize);
            let mut done = 0;
            for resize in within {
                let len = resize.offset.saturating_sub(offset) as usize;
                events.extend((len > 0).then(|| TerminalEvent::Output {
                    offset,
                    bytes: bytes[done..][..len].to_vec(),
                }));
                events.push(TerminalEvent::Resized(resize.size));
                (offset, done) = (offset + len as u64, done + len);
            }
            bytes.drain(..done);
            events.push(TerminalEvent::Output { offset, bytes });
        }
    }
    events
}
