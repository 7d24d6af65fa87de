//! Where a worker's output ended, which the files of its log alone cannot show.

use exeunt_exit_evidence::{Reason, StorageError, Verdict, WorkerId};

use super::Home;
use crate::{Notes, Worker, stored};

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
        if !worker.is_unknown() {
            return Ok(LogEnd::of(worker));
        }
        let saved: Option<Option<u64>> = stored::read(&self.worker_dir(&worker.id).join(FILE))?;
        Ok(saved.unwrap_or(Some(0)).map_or(LogEnd::Unknown, LogEnd::AtLeast))
    }

    /// Copies what a record that is about to be released says of the end of its log.
    pub(super) fn save_log_end(&self, id: &WorkerId, notes: &Notes) -> Result<(), StorageError> {
        if (notes.log_end.is_none() || notes.log_incomplete) && self.has_log(id) {
            stored::write(&self.worker_dir(id).join(FILE), &notes.log_end)?;
        }
        Ok(())
    }
}
