//! Where a worker's output ended, which the files of its log alone cannot show.

use std::path::Path;

use exeunt_exit_evidence::{Reason, StorageError, Verdict, WorkerId};

use super::Home;
use crate::{Notes, Worker, log, stored};

/// Written only for a log whose files may stop short, since it can outlast its record.
const FILE: &str = "end.json";

/// What is known of the end of a log, beyond its files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LogEnd {
    /// The output goes at least that far, and any more of it is in the files.
    AtLeast(u64),
    /// Its keeper is gone, or its record cannot be used, so more may have been written and lost.
    Unknown,
}

impl LogEnd {
    /// As far as the worker's record tells.
    pub(crate) fn of(worker: &Worker) -> Self {
        use Reason::{AwaitingReceipt, NameReused, NoRecord};
        match (worker.log_end(), &worker.verdict) {
            (Some(end), _) => Self::AtLeast(end),
            (
                None,
                Verdict::Live { orphaned: false }
                | Verdict::Unverifiable(AwaitingReceipt | NoRecord | NameReused),
            ) => Self::AtLeast(0),
            (None, Verdict::Live { .. } | Verdict::Exited(_) | Verdict::Unverifiable(_)) => {
                Self::Unknown
            }
        }
    }
}

impl Home {
    pub(crate) fn log_end(&self, worker: &Worker) -> Result<LogEnd, StorageError> {
        if self.may_lack_late_output(worker) {
            return Ok(LogEnd::Unknown);
        }
        if !worker.is_unknown() {
            return Ok(LogEnd::of(worker));
        }
        let saved: Option<Option<u64>> = stored::read(&self.worker_dir(&worker.id), FILE)?;
        Ok(saved.unwrap_or(Some(0)).map_or(LogEnd::Unknown, LogEnd::AtLeast))
    }

    /// Output that follows the verdict is counted in no record. It may be missing if the keeper was
    /// killed while it was open, or if a log that was empty at the verdict has been dropped.
    fn may_lack_late_output(&self, worker: &Worker) -> bool {
        let id = &worker.id;
        let was_open = worker.run.as_ref().map(|run| run.notes.output_open);
        let is_open = || self.worker_dir(id).join(log::OPEN).exists();
        // A keeper removes the mark before it stops listening, so the mark is checked again last.
        let was_cut = || is_open() && self.has_no_lingering_keeper(id.incarnation()) && is_open();
        let was_dropped = || worker.log_end() == Some(0) && !self.has_log(id);
        was_open != Some(false) && (was_cut() || was_dropped())
    }

    /// Notes, in the directory of a log that has none of its output, how much there was.
    pub(super) fn save_lost_log_end(dir: &Path, end: Option<u64>) -> Result<(), StorageError> {
        stored::write(dir, FILE, &end)
    }

    /// Copies what a record that is about to be released says of the end of its log.
    pub(super) fn save_log_end(&self, id: &WorkerId, notes: &Notes) -> Result<(), StorageError> {
        if (notes.log_end.is_none() || notes.log_incomplete) && self.has_log(id) {
            stored::write(&self.worker_dir(id), FILE, &notes.log_end)?;
        }
        Ok(())
    }
}
