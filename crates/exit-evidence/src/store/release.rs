//! The owner's ways to let a record go. None of them sends a signal or makes a receipt.

use std::{fs, path::Path};

use exeunt_detached::report;

use super::{Store, spare_of};
use crate::{Detail, Reason, StorageError, Verdict, WorkerId, dir::unless_missing};

impl<D: Detail> Store<D> {
    /// Releases that receipt, pinned or not, and says whether this call did so.
    ///
    /// It does nothing to a worker that is live or unverifiable, nor to another of the same name.
    pub fn consume(&self, id: &WorkerId) -> Result<bool, StorageError> {
        self.release_if(id, |verdict| matches!(verdict, Verdict::Exited(_)))
    }

    /// Drops a record that is unverifiable, which frees its name, and says whether this call did so.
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
        let _lock = self.lock()?;
        if !due(&self.inspect(id).verdict) {
            return Ok(false);
        }
        self.turn_into_fence(id, &self.fences.released(id.incarnation()))?;
        Ok(true)
    }

    /// One rename, so there is no moment with neither a record nor a fence, and it needs no free
    /// space. It is not synced, since a power cut can only bring the record back. Needs the lock.
    ///
    /// After the rename nothing is an error: the record is gone, and the caller must know that.
    pub(super) fn turn_into_fence(&self, id: &WorkerId, fence: &Path) -> Result<(), StorageError> {
        for shelf in [&self.unpinned, &self.pinned] {
            let record = shelf.join(id.incarnation().to_string());
            let moved = unless_missing(fs::rename(&record, fence));
            if moved.map_err(StorageError::of("release", &record))?.is_some() {
                // A reader may still have the record open, so it is replaced rather than emptied.
                let empty = self.fences.0.stage(b"").and_then(|empty| empty.publish(fence));
                report(empty, "empty a fence");
                report(shelf.remove(&spare_of(id.incarnation())), "remove a spare");
            }
        }
        report(self.names.release(id), "free a name");
        Ok(())
    }
}
