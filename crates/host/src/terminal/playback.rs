//! Feeding a log to the emulator again, from a checkpoint.

use std::ops::Range;
use std::path::Path;

use exeunt_screen::{Checkpoint, Size};
use exeunt_sys::fs::StorageError;

use super::{FeedResult, Terminal};
use crate::log::{self, Events};
use crate::{Stream, TerminalEvent};

/// Each method blocks on the disk.
#[derive(Debug)]
pub(crate) struct Playback {
    /// Absent on pipes, whose output is played as it is.
    pub terminal: Option<Terminal>,
    /// The last one that the log has told.
    pub size: Option<Size>,
    events: Events,
}

pub(crate) enum Played<'a> {
    Output(Stream, Range<u64>, FeedResult<'a>),
    Gap(Range<u64>),
}

impl Playback {
    /// Plays those offsets. For a terminal it begins earlier, at a checkpoint.
    pub(crate) fn open(
        dir: &Path,
        offsets: Range<u64>,
        is_terminal: bool,
    ) -> Result<Self, StorageError> {
        if !is_terminal {
            return Ok(Self { terminal: None, size: None, events: Events::open(dir, offsets)? });
        }
        let stored = log::terminal::checkpoint(dir, offsets.start)?;
        let size = stored.as_ref().map(|checkpoint| checkpoint.size);
        let from = stored.unwrap_or_else(|| Checkpoint::start(Size::default()));
        Ok(Self {
            terminal: Terminal::resume(&from),
            size,
            events: Events::open(dir, from.offset..offsets.end)?,
        })
    }

    /// Plays the next piece, and says whether there was one. No output spans an offset in `cuts`.
    pub(crate) fn step(
        &mut self,
        cuts: &[u64],
        mut each: impl FnMut(Played<'_>),
    ) -> Result<bool, StorageError> {
        let Some((stream, events)) = self.events.next()? else { return Ok(false) };
        for event in events {
            match event {
                TerminalEvent::Gap { range, .. } => each(Played::Gap(range)),
                TerminalEvent::Resized(size) => {
                    self.size = Some(size);
                    self.terminal.iter_mut().for_each(|terminal| terminal.resize(size));
                }
                TerminalEvent::Output { offset, bytes } => {
                    let (mut at, end) = (offset, offset + bytes.len() as u64);
                    while at < end {
                        let next = cuts.iter().copied().filter(|&cut| cut > at).fold(end, u64::min);
                        let part = &bytes[(at - offset) as usize..(next - offset) as usize];
                        let fed =
                            self.terminal.as_mut().and_then(|terminal| terminal.feed(part, true));
                        each(Played::Output(
                            stream,
                            at..next,
                            fed.unwrap_or(FeedResult { shown: part, ..FeedResult::default() }),
                        ));
                        at = next;
                    }
                }
            }
        }
        Ok(true)
    }
}
