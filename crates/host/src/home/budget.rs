//! The bound on the logs of ended workers.

use std::os::unix::fs::FileExt;
use std::{fs, io};

use exeunt_exit_evidence::{Reason, StorageError, Timestamp, Verdict, WorkerId};

use super::Home;
use crate::segments::unless_missing;

/// What a log's directory counts for beyond its files, so that empty logs are bounded too.
const OVERHEAD: u64 = 16 << 10;

impl Home {
    /// The workers that have a log.
    pub(super) fn logged(&self) -> Result<Vec<WorkerId>, StorageError> {
        Ok(self.0.workers.names()?.iter().flat_map(|name| name.parse()).collect())
    }

    pub(crate) fn has_log(&self, id: &WorkerId) -> bool {
        self.worker_dir(id).exists()
    }

    /// Says whether there was one.
    pub(crate) fn delete_log(&self, id: &WorkerId) -> Result<bool, StorageError> {
        let dir = self.worker_dir(id);
        let deleted = unless_missing(fs::remove_dir_all(&dir));
        Ok(deleted.map_err(StorageError::of("delete", &dir))?.is_some())
    }

    /// Adds a log to the tally, and drops older ones if that passes the limit.
    ///
    /// Nothing is ever subtracted, so the tally only says when it is time to measure them all.
    pub(super) fn count_ended_log(&self, id: &WorkerId) -> Result<(), StorageError> {
        let lock = self.0.workers.lock("tally")?;
        let mut stored = [0; 8];
        let known = lock.file().read_exact_at(&mut stored, 0).is_ok();
        let mut tally = u64::from_le_bytes(stored).saturating_add(self.size_of_log(id)?);
        if !known || tally > self.limits().ended_logs {
            tally = self.drop_oldest_logs(id)?;
        }
        let written = lock.file().write_all_at(&tally.to_le_bytes(), 0);
        written.map_err(StorageError::of("write in", self.0.workers.path()))
    }

    /// Gives the size of what is left. The `newest` stays whatever its size, for its waiters to read.
    fn drop_oldest_logs(&self, newest: &WorkerId) -> Result<u64, StorageError> {
        let mut ended = Vec::new();
        for id in self.logged()? {
            if let Some(at) = self.ended_unpinned_at(&id) {
                ended.push((at, self.size_of_log(&id)?, id));
            }
        }
        ended.sort_by_key(|&(at, ..)| at);
        let mut total: u64 = ended.iter().map(|(_, size, _)| size).sum();
        // Stopping just under the limit would have every later exit measure everything again.
        let enough = self.limits().ended_logs / 16 * 15;
        for (_, size, id) in ended.iter().filter(|(.., id)| id != newest) {
            if total <= enough {
                break;
            }
            self.delete_log(id)?;
            total -= size;
        }
        Ok(total)
    }

    fn ended_unpinned_at(&self, id: &WorkerId) -> Option<Timestamp> {
        let found = self.store().inspect(id);
        match found.verdict {
            Verdict::Exited(receipt) => (!found.record?.pinned()).then(|| receipt.seen_at()),
            // A log is made after its record, so this one's receipt has been consumed.
            Verdict::Unverifiable(Reason::NoRecord | Reason::NameReused) => {
                let changed = fs::metadata(self.worker_dir(id)).and_then(|dir| dir.modified());
                Some(changed.map_or(id.incarnation().minted_at(), Timestamp::from))
            }
            Verdict::Live { .. } | Verdict::Unverifiable(_) => None,
        }
    }

    fn size_of_log(&self, id: &WorkerId) -> Result<u64, StorageError> {
        let dir = self.worker_dir(id);
        let size = |file: io::Result<fs::DirEntry>| Ok(file?.metadata()?.len());
        let sum = fs::read_dir(&dir).and_then(|files| files.map(size).sum::<io::Result<u64>>());
        let sum = unless_missing(sum).map_err(StorageError::of("measure", &dir))?;
        Ok(sum.map_or(0, |sum| sum + OVERHEAD))
    }
}
