//! An observer that dies, and has a successor.

use std::fs::File;

use exeunt_detached::ignore;

use super::Store;
use crate::probe::Probe;
use crate::{Detail, Incarnation, Presence, Record, StorageError};

impl<D: Detail> Store<D> {
    /// Promises that the run has an observer for as long as any process has this file open, whichever one its
    /// record names. Until then it is not orphaned, and nobody else records its exit.
    pub fn promise_observer(&self, run: Incarnation) -> Result<File, StorageError> {
        self.locks.lock_number(run.random_bits())
    }

    /// Makes the calling process the observer of a run that has no receipt yet.
    ///
    /// If the disk is full, only `record` says so until the receipt is written.
    pub fn succeed_observer(&self, record: &mut Record<D>) -> Result<(), StorageError> {
        if record.receipt.is_none() {
            let this = Probe::identify(std::process::id());
            record.observer =
                this.map_err(StorageError::of("identify a writer of", self.root.path()))?;
        }
        self.amend(record)
    }

    /// The presence of the observer, or of one that has been promised.
    pub(super) fn observer_of(&self, record: &Record<D>) -> Presence {
        let recorded = self.probe(record, record.observer);
        if recorded != Presence::Gone {
            return recorded;
        }
        let promised = self.locks.is_number_locked(record.id.incarnation().random_bits());
        if matches!(promised, Ok(true)) {
            return Presence::Running;
        }
        ignore(promised, "where that lock cannot be tested, nobody could take it");
        Presence::Gone
    }
}
