//! What a terminal's log has beside its bytes: each size, and checkpoints to render it from.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::Path;

use exeunt_detached::report;
use exeunt_screen::{Checkpoint, Size};
use exeunt_sys::fs::{PrivateDir, StorageError};

use super::{HEADER, Header};
use crate::segments::Segments;
use crate::{Resize, stored};

const SIZES: &str = "sizes";
const CHECKPOINTS: &str = "term";
/// An offset, the columns and the rows, all little-endian.
const RESIZE_LEN: usize = 12;
/// The least output between two checkpoints, and so about the most that a reader of the end renders.
const INTERVAL: u64 = 512 << 10;
/// After a large checkpoint comes at least this many times as much output.
const OUTPUT_PER_BYTE: u64 = 16;

#[derive(Debug, Default)]
pub(super) struct TerminalWriter {
    checkpoints: VecDeque<u64>,
    next_checkpoint: u64,
    has_sizes: bool,
}

impl TerminalWriter {
    pub(super) fn resize(&mut self, dir: &PrivateDir, resize: Resize) -> Result<(), StorageError> {
        let Resize { offset, size } = resize;
        let record =
            [&offset.to_le_bytes()[..], &size.cols().to_le_bytes(), &size.rows().to_le_bytes()];
        self.has_sizes = true;
        dir.append(SIZES, &record.concat()).map(drop)
    }

    pub(super) fn is_due(&self, offset: u64) -> bool {
        offset >= self.next_checkpoint.max(INTERVAL)
    }

    /// Of the checkpoints before the oldest byte that the log keeps, only the last stays.
    pub(super) fn store(
        &mut self,
        dir: &Path,
        checkpoint: &Checkpoint,
        limit: u64,
    ) -> Result<(), StorageError> {
        let (files, offset) = (Segments::new(dir, CHECKPOINTS), checkpoint.offset);
        self.next_checkpoint =
            offset + INTERVAL.max(OUTPUT_PER_BYTE * checkpoint.state.len() as u64);
        stored::write(dir, &files.name(offset), checkpoint)?;
        self.checkpoints.push_back(offset);
        while self.checkpoints.get(1).is_some_and(|&next| next <= offset.saturating_sub(limit)) {
            self.checkpoints.pop_front().map(|oldest| files.remove(oldest)).transpose()?;
        }
        Ok(())
    }

    /// Checkpoints are not synced, since the bytes and the sizes are enough to render the log.
    pub(super) fn sync(&self, dir: &PrivateDir) -> Result<(), StorageError> {
        if !self.has_sizes {
            return Ok(());
        }
        dir.file(SIZES)?.sync_data().map_err(StorageError::of("sync", &dir.join(SIZES)))
    }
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
