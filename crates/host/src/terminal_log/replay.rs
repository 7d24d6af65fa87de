//! Rendering the end of a terminal's log, and going back for as much history as is wanted.

use std::ops::Range;

use exeunt_screen::{Checkpoint, Replay, Size};
use futures_util::TryStreamExt;

use super::{TerminalEvent, TerminalLog};
use crate::HostError;

/// A log that has been rendered up to some offset.
#[derive(Debug)]
#[non_exhaustive]
pub struct Replayed {
    /// The terminal, with its history.
    pub replay: Replay,
    /// The offset that it has reached.
    pub end: u64,
    /// The gap after which its history begins, and whether the log's limit made that.
    pub gap: Option<(Range<u64>, bool)>,
}

impl TerminalLog {
    /// Renders the log up to `end`, or as far as it goes, with at least `lines` lines if it has them.
    ///
    /// The cost grows with `lines`, and not with the log.
    pub async fn replay(&self, end: u64, lines: usize) -> Result<Replayed, HostError> {
        let mut from = self.checkpoint(end).await?;
        let mut replayed = self.replay_from(&from, end, None).await?;
        while let Some(since) = replayed.replay.lacks_history_before()
            && replayed.replay.line_count() <= lines
        {
            if from.offset != since {
                from = self.checkpoint(since).await?;
            }
            let history = from
                .history
                .as_ref()
                .filter(|history| from.offset == since && history.since < since);
            if let Some(history) = history {
                replayed.replay.prepend(history);
                continue;
            }
            from = self.checkpoint(since - 1).await?;
            let earlier = self.replay_from(&from, since, None).await?;
            replayed.replay.prepend_replay(earlier.replay);
            replayed.gap = earlier.gap;
        }
        Ok(replayed)
    }

    /// Renders the log up to `end`, for a viewer that has the history up to a resize at `left_at`. That resize
    /// took the terminal from the viewer's size.
    pub(crate) async fn replay_since(
        &self,
        left_at: u64,
        size: Size,
        end: u64,
    ) -> Result<Replay, HostError> {
        let from = self.checkpoint(left_at).await?;
        Ok(self.replay_from(&from, end, Some((left_at, size))).await?.replay)
    }

    /// A blank terminal of that size, with the modes that it last had before a gap ended at `offset`.
    pub async fn after_gap(&self, offset: u64, size: Size) -> Result<Replay, HostError> {
        Ok(Replay::after_gap(&self.checkpoint(offset).await?, size))
    }

    /// With `skip`, the history before the resize at that offset, from that size, is left out.
    async fn replay_from(
        &self,
        from: &Checkpoint,
        end: u64,
        skip: Option<(u64, Size)>,
    ) -> Result<Replayed, HostError> {
        let mut replayed = Replayed { replay: Replay::new(from), end: from.offset, gap: None };
        let mut events = self.events(from.offset..end, false).await?;
        while let Some(event) = events.try_next().await? {
            match event {
                TerminalEvent::Output { offset, bytes } => {
                    replayed.replay.feed(&bytes);
                    replayed.end = offset + bytes.len() as u64;
                }
                TerminalEvent::Resized(size) => {
                    if skip == Some((replayed.end, replayed.replay.size())) {
                        replayed.replay.skip_history();
                    }
                    replayed.replay.resize(size);
                }
                TerminalEvent::Gap { range, .. } if range.is_empty() => {}
                TerminalEvent::Gap { range, past_limit } => {
                    let replay = self.after_gap(range.end, replayed.replay.size()).await?;
                    replayed = Replayed { replay, end: range.end, gap: Some((range, past_limit)) };
                }
            }
        }
        Ok(replayed)
    }
}
