//! What a terminal's log has beside its bytes: each size, and checkpoints to render it from.

use std::collections::VecDeque;
use std::fs::File;
use std::ops::Range;
use std::path::Path;

use exeunt_detached::{ignore, report};
use exeunt_screen::{Checkpoint, Size};
use exeunt_sys::fs::{PrivateDir, StorageError, unless_missing};

use super::{HEADER, Header};
use crate::segments::Segments;
use crate::{Resize, stored};

const SIZES: &str = "sizes";
const CHECKPOINTS: &str = "term";
/// An offset, the columns and the rows, all little-endian.
const RESIZE_LEN: usize = 12;
/// The output between two checkpoints, and so about the most that a reader of the end renders.
const INTERVAL: u64 = 512 << 10;
/// The same for the smallest logs, which always hold this much.
const SHORTEST_INTERVAL: u64 = 2048;
/// After a large checkpoint comes at least this many times as much output.
const OUTPUT_PER_BYTE: u64 = 16;

#[derive(Debug)]
pub(crate) struct TerminalWriter {
    files: Segments,
    limit: u64,
    checkpoints: VecDeque<u64>,
    next_checkpoint: u64,
}

impl TerminalWriter {
    /// For the log in `dir`, which has that limit.
    pub(crate) fn new(dir: &Path, limit: u64) -> Self {
        let next_checkpoint = INTERVAL.min(limit / 2).max(SHORTEST_INTERVAL);
        Self {
            files: Segments::new(dir, CHECKPOINTS),
            limit,
            checkpoints: VecDeque::new(),
            next_checkpoint,
        }
    }

    /// Goes on with the checkpoints that another keeper has stored.
    pub(crate) fn resume(&mut self) -> Result<(), StorageError> {
        self.files.starts().map(|offsets| self.checkpoints = offsets.into())
    }

    pub(crate) fn resize(&self, resize: Resize) {
        let Resize { offset, size } = resize;
        let record =
            [&offset.to_le_bytes()[..], &size.cols().to_le_bytes(), &size.rows().to_le_bytes()];
        report(
            PrivateDir::at(self.files.dir()).append(SIZES, &record.concat()),
            "note a terminal's size",
        );
    }

    /// Stores what `take` gives, if a checkpoint is due at that offset.
    pub(crate) fn checkpoint(&mut self, offset: u64, take: impl FnOnce() -> Option<Checkpoint>) {
        if offset >= self.next_checkpoint
            && let Some(checkpoint) = take()
        {
            ignore(self.store(&checkpoint), "a reader begins at an earlier checkpoint");
        }
    }

    /// Of the checkpoints before the oldest byte that the log keeps, only the last stays.
    fn store(&mut self, checkpoint: &Checkpoint) -> Result<(), StorageError> {
        let (offset, len) = (checkpoint.offset, checkpoint.state.len() as u64);
        // The log must still have all that follows the newest one, for a keeper's successor.
        let interval = INTERVAL.max(OUTPUT_PER_BYTE * len).min(self.limit / 2);
        self.next_checkpoint = offset + interval.max(len).max(SHORTEST_INTERVAL);
        stored::write(self.files.dir(), &self.files.name(offset), checkpoint)?;
        self.checkpoints.push_back(offset);
        while self.checkpoints.get(1).is_some_and(|&next| next <= offset.saturating_sub(self.limit))
        {
            self.checkpoints.pop_front().map(|oldest| self.files.remove(oldest)).transpose()?;
        }
        Ok(())
    }
}

/// Checkpoints are not synced, since the bytes and the sizes are enough to render the log.
pub(super) fn sync(dir: &Path) -> Result<(), StorageError> {
    let path = dir.join(SIZES);
    let synced = unless_missing(File::open(&path).and_then(|sizes| sizes.sync_data()));
    synced.map(drop).map_err(StorageError::of("sync", &path))
}

pub(crate) fn sizes(dir: &Path, offsets: &Range<u64>) -> Result<Vec<Resize>, StorageError> {
    let header = if offsets.contains(&0) { stored::read::<Header>(dir, HEADER) } else { Ok(None) };
    let header = report(header, "read a log's header").flatten();
    let first = header.and_then(|header| header.size).map(|size| Resize { offset: 0, size });
    let records = PrivateDir::at(dir).read(SIZES)?.unwrap_or_default();
    let later =
        records.as_chunks::<RESIZE_LEN>().0.iter().filter_map(|&[offset @ .., c0, c1, r0, r1]| {
            let size =
                Size::new(u16::from_le_bytes([c0, c1]), u16::from_le_bytes([r0, r1])).ok()?;
            Some(Resize { offset: u64::from_le_bytes(offset), size })
        });
    Ok(first.into_iter().chain(later).filter(|resize| offsets.contains(&resize.offset)).collect())
}

/// One that cannot be read is passed over.
pub(crate) fn checkpoint(dir: &Path, at_most: u64) -> Result<Option<Checkpoint>, StorageError> {
    let files = Segments::new(dir, CHECKPOINTS);
    let mut offsets = files.starts()?.into_iter().rev().filter(|&offset| offset <= at_most);
    Ok(offsets.find_map(|offset| {
        let read =
            report(stored::read::<Checkpoint>(dir, &files.name(offset)), "read a checkpoint");
        read.flatten().filter(|checkpoint| checkpoint.offset == offset)
    }))
}
