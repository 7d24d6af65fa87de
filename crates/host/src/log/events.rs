//! A part of a log with its resizes, read in order from the disk.

use std::iter::Peekable;
use std::ops::Range;
use std::path::Path;
use std::vec;

use exeunt_sys::fs::StorageError;

use super::{Reader, terminal};
use crate::terminal_log::split;
use crate::{Piece, Resize, Stream, TerminalEvent};

#[derive(Debug)]
pub(crate) struct Events {
    reader: Reader,
    end: u64,
    sizes: Peekable<vec::IntoIter<Resize>>,
}

impl Events {
    pub(crate) fn open(dir: &Path, offsets: Range<u64>) -> Result<Self, StorageError> {
        let sizes = terminal::sizes(dir, &(offsets.start..offsets.end.saturating_add(1)))?;
        let reader = Reader::open_whole(dir, offsets.start)?;
        Ok(Self { reader, end: offsets.end, sizes: sizes.into_iter().peekable() })
    }

    /// The events of the next piece, and its stream. The resizes that follow the last byte come last.
    pub(crate) fn next(&mut self) -> Result<Option<(Stream, Vec<TerminalEvent>)>, StorageError> {
        let Some(piece) = self.reader.next(self.end)? else {
            return Ok(self
                .sizes
                .next()
                .map(|last| (Stream::Stdout, vec![TerminalEvent::Resized(last.size)])));
        };
        let stream = match piece {
            Piece::Output { stream, .. } => stream,
            Piece::Gap { .. } => Stream::Stdout,
        };
        Ok(Some((stream, split(piece, self.end, &mut self.sizes))))
    }
}
