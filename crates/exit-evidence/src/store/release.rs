//! Releasing a record. Nothing here sends a signal or writes a receipt.

use std::{fs, path::Path};

use exeunt_detached::report;
use exeunt_sys::fs::unless_missing;

use super::{Store, spare_of};
use crate::{Detail, Incarnation, Reason, StorageError, Verdict, WorkerId};

impl<D: Detail> Store<D> {
    /// Releases that receipt, pinned or not, and returns whether this call did so.
    ///
    /// It does nothing to a worker that is live or unverifiable, nor to another of the same name.
    pub fn consume(&self, id: &WorkerId) -> Result<bool, StorageError> {
        self.release_if(id, |verdict| matches!(verdict, Verdict::Exited(_)))
    }

    /// Drops a record that is unverifiable, which frees its name, and returns whether this call did so.
    ///
    /// This claims no death: the worker may well be running somewhere.
    pub fn forget(&self, id: &WorkerId) -> Result<bool, StorageError> {
        self.release_if(id, |verdict| match verdict {
            Verdict::Unverifiable(reason) => {
                !matches!(reason, Reason::NoRecord | Reason::NameReused)
            }
            Verdict::Live { .. } | Verdict::Exited(_) => false,
        })
    }

    fn release_if(&self, id: &WorkerId, due: fn(&Verdict) -> bool) -> Result<bool, StorageError> {
        let (found, incarnation) = (self.inspect(id), id.incarnation());
        let released = due(&found.verdict)
            && self.turn_into_fence(incarnation, &self.fences.released(incarnation))?;
        if released && found.record.is_some_and(|it| !it.pinned && it.receipt.is_some()) {
            report(self.order.count_release(), "count a release");
        }
        Ok(released)
    }

    /// Renames the record to `fence`, and returns whether this call did so. With one rename there
    /// is always a record or a fence, no free space is needed, and only one caller wins. It is not
    /// synced, since a power cut can only bring the record back.
    ///
    /// After the rename nothing is an error: the record is gone, and the caller must know that.
    pub(super) fn turn_into_fence(
        &self,
        incarnation: Incarnation,
        fence: &Path,
    ) -> Result<bool, StorageError> {
        for records_dir in [&self.unpinned, &self.pinned] {
            let record = records_dir.join(incarnation.to_string());
            let moved = unless_missing(fs::rename(&record, fence));
            if moved.map_err(StorageError::of("release", &record))?.is_some() {
                report(records_dir.remove(&spare_of(incarnation)), "remove a spare");
                // A reader may still have the record open, so it is replaced rather than emptied.
                let empty = self.fences.0.stage(b"").and_then(|empty| empty.publish(fence));
                report(empty, "empty a fence");
                return Ok(true);
            }
        }
        Ok(false)
    }
}
