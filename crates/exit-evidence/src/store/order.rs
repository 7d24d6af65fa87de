//! The unpinned exits in the order of their observation, so that eviction reads no clock and lists
//! no directory.
//!
//! ```text
//! exits      an entry for each receipt that was written
//! delivered  an entry for each that was marked as delivered
//! released   a byte for each entry of `exits` whose receipt has gone
//! lock       held to evict; it has the [`Cursors`]
//! ```
//!
//! Anyone appends, without a lock. Nothing here is evidence: what a crash or a race loses delays an
//! eviction until the next [rebuild](ExitQueues::rebuild).

use std::{collections::HashSet, fs::File, io, os::unix::fs::FileExt};

use crate::{DirLock, Incarnation, PrivateDir, StorageError};

/// An entry's length. It divides a block, so a full disk tears none.
const ENTRY: usize = 32;

/// A rebuild is due once `exits` has doubled and gained this many entries, so its cost per exit is
/// constant.
const SLACK: u64 = 4096;

const RELEASED: &str = "released";

#[derive(Debug, Clone)]
pub(super) struct ExitQueues(pub PrivateDir);

/// Eviction's position in each queue.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Cursors {
    /// The first entry of `exits` that may still have a receipt.
    pub exits: u64,
    /// The same for `delivered`.
    pub delivered: u64,
    /// How many entries `exits` had after the last rebuild.
    rebuilt: u64,
}

impl ExitQueues {
    pub(super) fn exits(&self) -> Queue<'_> {
        Queue { dir: &self.0, name: "exits" }
    }

    pub(super) fn delivered(&self) -> Queue<'_> {
        Queue { dir: &self.0, name: "delivered" }
    }

    pub(super) fn count_release(&self) -> Result<(), StorageError> {
        self.0.append(RELEASED, &[0]).map(drop)
    }

    pub(super) fn releases(&self) -> Result<u64, StorageError> {
        self.0.len_of(RELEASED)
    }

    pub(super) fn try_lock(&self) -> Result<Option<DirLock>, StorageError> {
        self.0.try_lock("lock")
    }

    /// `None` if the queues have never been built.
    pub(super) fn progress(&self, lock: &DirLock) -> Result<Option<Cursors>, StorageError> {
        let mut stored = [[0; 8]; 3];
        let read = lock.file().read_at(stored.as_flattened_mut(), 0);
        let len = read.map_err(StorageError::of("read in", self.0.path()))?;
        let [exits, delivered, rebuilt] = stored.map(u64::from_le_bytes);
        Ok((len == size_of_val(&stored)).then_some(Cursors { exits, delivered, rebuilt }))
    }

    pub(super) fn store(&self, lock: &DirLock, progress: Cursors) -> Result<(), StorageError> {
        let stored = [progress.exits, progress.delivered, progress.rebuilt].map(u64::to_le_bytes);
        let written = lock.file().write_all_at(stored.as_flattened(), 0);
        written.map_err(StorageError::of("write in", self.0.path()))
    }

    pub(super) fn needs_rebuild(&self, progress: Cursors) -> Result<bool, StorageError> {
        let exits = self.exits().len()?;
        Ok(exits > progress.rebuilt.saturating_mul(2).saturating_add(SLACK)
            || exits < progress.exits.max(progress.rebuilt)
            || self.delivered().len()? < progress.delivered)
    }

    /// Replaces the queues. `arrange` gets the entries of `exits`, and returns the receipts that are
    /// held, oldest first.
    pub(super) fn rebuild(
        &self,
        lock: &DirLock,
        arrange: impl FnOnce(&[Incarnation]) -> Result<Vec<Incarnation>, StorageError>,
    ) -> Result<Cursors, StorageError> {
        let (exits, delivered) = (self.exits().snapshot()?, self.delivered().snapshot()?);
        let releases = self.releases()?;
        let held = arrange(&exits.entries)?;
        let is_held: HashSet<_> = held.iter().collect();
        let mut still_delivered = delivered.entries.clone();
        still_delivered.retain(|entry| is_held.contains(entry));

        // Eviction restarts at the first entry, which is valid whether a crash leaves the old queues or
        // the new.
        let progress = Cursors { rebuilt: held.len() as u64, ..Cursors::default() };
        self.store(lock, progress)?;
        self.delivered().replace(delivered, &still_delivered)?;
        self.exits().replace(exits, &held)?;
        // A release during the listing may count twice, which only keeps more receipts.
        let later = self.releases()?.saturating_sub(releases);
        let reset = self.0.file(RELEASED)?.set_len(later);
        reset.map_err(StorageError::of("write in", self.0.path()))?;
        Ok(progress)
    }
}

pub(super) struct Queue<'a> {
    dir: &'a PrivateDir,
    name: &'static str,
}

/// A queue as it was read, and its file, to which others may have appended since.
struct Snapshot {
    file: File,
    len: usize,
    entries: Vec<Incarnation>,
}

impl Queue<'_> {
    pub(super) fn push(&self, incarnation: Incarnation) -> Result<(), StorageError> {
        self.dir.append(self.name, encode(incarnation).as_bytes()).map(drop)
    }

    pub(super) fn len(&self) -> Result<u64, StorageError> {
        Ok(self.dir.len_of(self.name)? / ENTRY as u64)
    }

    /// `None` if that entry is damaged.
    pub(super) fn get(&self, index: u64) -> Result<Option<Incarnation>, StorageError> {
        let mut entry = [0; ENTRY];
        let read = self.dir.file(self.name)?.read_exact_at(&mut entry, index * ENTRY as u64);
        read.map_err(|cause| self.failed(cause))?;
        Ok(decode(&entry).pop())
    }

    fn snapshot(&self) -> Result<Snapshot, StorageError> {
        let file = self.dir.file(self.name)?;
        let stored = self.rest_of(&file)?;
        Ok(Snapshot { file, len: stored.len(), entries: decode(&stored) })
    }

    /// Replaces the queue's entries, and keeps any that were pushed since `old` was read.
    fn replace(&self, old: Snapshot, entries: &[Incarnation]) -> Result<(), StorageError> {
        if old.entries == entries && old.len == entries.len() * ENTRY {
            return Ok(());
        }
        self.dir
            .write(self.name, String::from_iter(entries.iter().copied().map(encode)).as_bytes())?;
        let mut later = decode(&self.rest_of(&old.file)?).into_iter();
        later.try_for_each(|entry| if entries.contains(&entry) { Ok(()) } else { self.push(entry) })
    }

    fn rest_of(&self, mut file: &File) -> Result<Vec<u8>, StorageError> {
        let mut rest = Vec::new();
        io::Read::read_to_end(&mut file, &mut rest).map_err(|cause| self.failed(cause))?;
        Ok(rest)
    }

    fn failed(&self, cause: io::Error) -> StorageError {
        StorageError::of("read", &self.dir.join(self.name))(cause)
    }
}

fn encode(incarnation: Incarnation) -> String {
    format!("{incarnation:<width$}\n", width = ENTRY - 1)
}

fn decode(stored: &[u8]) -> Vec<Incarnation> {
    String::from_utf8_lossy(stored).split_whitespace().flat_map(str::parse).collect()
}
