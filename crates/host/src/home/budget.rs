//! The bound on the disk that the logs of ended workers take.
//!
//! Each log is measured once, into a line of `workers/sizes`. The running total of those lines can
//! only overestimate. When it passes the limit, it is recomputed from the logs that are still there.
//! Both files are caches: a log that has no line is measured then.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use exeunt_exit_evidence::{Reason, StorageError, Verdict, WorkerId};
use exeunt_sys::fs::unless_missing;

use super::{Home, transfer};
use crate::Change;

const SIZES: &str = "sizes";
/// The lock of whoever enforces the budget, with the [`Tally`] in it.
const BUDGET: &str = "budget";

/// How the name of a log's directory ends while it is being deleted, or if a crash cut that short.
const DELETED: &str = ".deleted";

/// File sizes are rounded up to this. `st_blocks` is wrong just after a write: XFS has allocated
/// ahead, and ZFS has not allocated yet.
const BLOCK: u64 = 4096;

/// `sizes` is rewritten once it has doubled and grown by this many bytes.
const SLACK: u64 = 1 << 20;

#[derive(Debug, Clone, Copy, Default)]
struct Tally {
    /// At least what the counted logs take.
    bytes: u64,
    /// How much of `sizes` has been counted.
    read: u64,
    /// Its length when it was last rewritten.
    rewritten: u64,
}

impl Tally {
    /// Whether `sizes` has grown enough to be rewritten without the logs that have gone.
    fn needs_rewrite(self) -> bool {
        self.read > self.rewritten.saturating_mul(2).saturating_add(SLACK)
    }
}

impl Home {
    /// The workers that have a log.
    pub(crate) fn logged(&self) -> Result<Vec<WorkerId>, StorageError> {
        Ok(self.0.workers.names()?.iter().flat_map(|name| name.parse()).collect())
    }

    pub(crate) fn has_log(&self, id: &WorkerId) -> bool {
        self.worker_dir(id).exists()
    }

    /// Says whether there was one.
    pub(crate) fn delete_log(&self, id: &WorkerId) -> Result<bool, StorageError> {
        // It is renamed first, so that no reader takes a log that is half deleted for a short one.
        let (dir, aside) = (self.worker_dir(id), self.0.workers.join(format!("{id}{DELETED}")));
        match fs::rename(&dir, &aside) {
            Ok(()) => delete(&aside).map(|_| true),
            // It is not there, an earlier try was cut short, or a full disk has no room for the name.
            Err(_) => Ok(delete(&aside)? | delete(&dir)?),
        }
    }

    /// Counts a log, or counts it again, and drops others if that passes the limit.
    pub(crate) fn count_ended_log(&self, id: &WorkerId) -> Result<(), StorageError> {
        if !self.is_budgeted(id) {
            return Ok(());
        }
        let workers = &self.0.workers;
        workers.append(SIZES, line(self.size_of_log(id)?, id).as_bytes())?;
        // Whoever has the lock looks again after releasing it, and so counts our line too.
        while let Some(lock) = workers.try_lock(BUDGET)? {
            let (mut stored, len) = ([[0; 8]; 3], workers.len_of(SIZES)?);
            let is_known = lock.file().read_exact_at(stored.as_flattened_mut(), 0).is_ok();
            let [bytes, read, rewritten] = stored.map(u64::from_le_bytes);
            let (added, read) = self.sizes_from(read.min(len))?;
            let bytes = added.iter().fold(bytes, |sum, (size, _)| sum.saturating_add(*size));
            let mut tally = Tally { bytes, read, rewritten };
            if !is_known || tally.bytes > self.limits().ended_logs || tally.needs_rewrite() {
                tally = self.drop_largest_logs(id, tally)?;
            }
            let stored = [tally.bytes, tally.read, tally.rewritten].map(u64::to_le_bytes);
            let written = lock.file().write_all_at(stored.as_flattened(), 0);
            written.map_err(StorageError::of("write in", workers.path()))?;
            drop(lock);
            if workers.len_of(SIZES)? <= tally.read {
                break;
            }
        }
        Ok(())
    }

    /// Drops logs until the rest fit, and gives their exact total. The `newest` stays whatever its
    /// size, for its waiters to read.
    fn drop_largest_logs(&self, newest: &WorkerId, stale: Tally) -> Result<Tally, StorageError> {
        let (lines, read) = self.sizes_from(0)?;
        let measured: HashMap<_, _> =
            lines.into_iter().zip(1..).map(|((size, id), order)| (id, (size, order))).collect();
        let (mut logs, mut found_unlisted) = (Vec::new(), false);
        for name in self.0.workers.names()? {
            if name.ends_with(DELETED) || transfer::is_abandoned(&name) {
                delete(&self.0.workers.join(&name))?;
            }
            let Ok(id) = name.parse::<WorkerId>() else { continue };
            if let Some(&(size, order)) = measured.get(&id) {
                logs.push((size, order, id));
            } else if self.is_budgeted(&id) {
                logs.push((self.size_of_log(&id)?, 0_usize, id));
                found_unlisted = true;
            }
        }
        // Of logs that are as large, the one that ended first goes first.
        logs.sort_unstable_by_key(|(size, order, id)| (Reverse(*size), *order, id.incarnation()));

        let mut bytes = logs.iter().fold(0, |sum: u64, (size, ..)| sum.saturating_add(*size));
        let limit = self.limits().ended_logs;
        // Stopping just under the limit would have every later exit come here again.
        let enough = if bytes > limit { limit / 16 * 15 } else { limit };
        let mut kept = String::new();
        for (size, _, id) in &logs {
            if bytes <= enough || id == newest {
                kept += &line(*size, id);
                continue;
            }
            if self.delete_log(id)? {
                self.publish(id, Change::LogDropped);
            }
            bytes = bytes.saturating_sub(*size);
        }

        // A line that is appended during a rewrite is lost, so there is one only when it is needed.
        if !found_unlisted && !stale.needs_rewrite() {
            return Ok(Tally { bytes, read, ..stale });
        }
        self.0.workers.write(SIZES, kept.as_bytes())?;
        Ok(Tally { bytes, read: kept.len() as u64, rewritten: kept.len() as u64 })
    }

    /// The lines of `sizes` from that position on, and the position of its end.
    fn sizes_from(&self, position: u64) -> Result<(Vec<(u64, WorkerId)>, u64), StorageError> {
        let (mut file, mut text) = (self.0.workers.file(SIZES)?, Vec::new());
        let read = file.seek(SeekFrom::Start(position)).and_then(|_| file.read_to_end(&mut text));
        let len = read.map_err(StorageError::of("read in", self.0.workers.path()))?;
        let parse = |line: &str| {
            let (size, id) = line.split_once(' ')?;
            Some((size.parse().ok()?, id.parse().ok()?))
        };
        let lines = String::from_utf8_lossy(&text).lines().filter_map(parse).collect();
        Ok((lines, position + len as u64))
    }

    /// Whether the worker has ended, and nothing pins its log.
    fn is_budgeted(&self, id: &WorkerId) -> bool {
        let found = self.store().inspect(id);
        match found.verdict {
            Verdict::Exited(_) => found.record.is_some_and(|record| !record.pinned()),
            // A log is made after its record, so this one's receipt has been consumed.
            Verdict::Unverifiable(Reason::NoRecord | Reason::NameReused) => true,
            Verdict::Live { .. } | Verdict::Unverifiable(_) => false,
        }
    }

    /// The blocks of its files and of their directory.
    fn size_of_log(&self, id: &WorkerId) -> Result<u64, StorageError> {
        let dir = self.worker_dir(id);
        let size = |file: io::Result<fs::DirEntry>| {
            let found = unless_missing(file?.metadata())?;
            Ok(found.map_or(0, |found| found.len().next_multiple_of(BLOCK)))
        };
        let measure = || {
            let files = fs::read_dir(&dir)?.map(size).sum::<io::Result<u64>>()?;
            Ok(files + fs::metadata(&dir)?.blocks() * 512)
        };
        Ok(unless_missing(measure()).map_err(StorageError::of("measure", &dir))?.unwrap_or(0))
    }
}

/// Says whether the directory was there.
fn delete(dir: &Path) -> Result<bool, StorageError> {
    let deleted = fs::remove_dir_all(dir).or_else(|error| match error.kind() {
        // A lingering keeper has just begun a segment. It begins none once the header has gone.
        io::ErrorKind::DirectoryNotEmpty => fs::remove_dir_all(dir),
        _ => Err(error),
    });
    Ok(unless_missing(deleted).map_err(StorageError::of("delete", dir))?.is_some())
}

/// A line of `sizes`. It begins with a line break, which ends any line that a full disk has cut
/// short.
fn line(size: u64, id: &WorkerId) -> String {
    format!("\n{size} {id}")
}
