//! What follows an exit: its event, the host's limits, and the owner's release of it.
//!
//! Nothing here sends a signal or makes a receipt.

use exeunt_detached::report;
use exeunt_exit_evidence::{Ending, Reason, StorageError, Verdict, WorkerId};

use super::Home;
use crate::{Change, HostError};

impl Home {
    /// Applies the limits and announces an exit, unless that has been done. Anyone may call this.
    pub(crate) fn finalize_exit(&self, id: &WorkerId, ending: Ending) {
        if !self.is_unannounced(id.incarnation()) {
            return;
        }
        self.evict();
        report(self.count_ended_log(id), "drop old logs");
        report(self.announce(id, ending), "announce an exit");
    }

    pub(crate) fn mark_delivered(&self, id: &WorkerId) -> Result<(), StorageError> {
        self.store().mark_delivered(id).inspect(|()| self.evict())
    }

    fn evict(&self) {
        // Once a receipt is gone, nobody can announce its exit.
        let evicted = self.store().tidy_if(|old| {
            let ending = old.receipt().map(|receipt| receipt.exit().ending());
            ending.is_none_or(|ending| self.announce_durably(old.id(), ending))
        });
        for evicted in report(evicted, "evict old receipts").into_iter().flatten() {
            report(self.delete_log(evicted.id()), "delete an evicted log");
            self.remove_dead_linger_socket(evicted.id().incarnation());
            self.publish(evicted.id(), Change::Evicted);
        }
    }

    /// As [`finalize_exit`](Self::finalize_exit), and also settles the journal, which a dead keeper cannot.
    pub(crate) fn finalize_and_settle(&self, id: &WorkerId, ending: Ending) {
        if self.is_unannounced(id.incarnation()) {
            self.finalize_exit(id, ending);
            report(self.settle_journal(), "settle the journal");
        }
    }

    /// Finds the exits that a dead keeper did not announce.
    pub(crate) fn finalize_all_exits(&self) -> Result<(), StorageError> {
        for id in self.unannounced()?.into_iter().filter_map(|run| self.store().id_of(run)) {
            if let Some(ending) = self.store().inspect(&id).verdict.ending() {
                self.finalize_and_settle(&id, ending);
            }
        }
        Ok(())
    }

    pub(crate) fn consume(&self, id: &WorkerId) -> Result<bool, StorageError> {
        let found = self.store().inspect(id);
        let Some(ending) = found.verdict.ending() else { return Ok(false) };
        // A release must work on a full disk too, so it goes ahead even if the event is lost.
        if !self.announce_durably(id, ending) {
            report(self.remove_socket(id.incarnation()), "remove a socket");
        }
        if let Some(record) = &found.record {
            report(self.save_log_end(id, &record.detail), "store the end of a log");
        }
        let consumed = self.store().consume(id)?;
        if consumed {
            self.remove_dead_linger_socket(id.incarnation());
            self.publish(id, Change::Removed);
            if found.record.is_some_and(|record| record.pinned()) {
                report(self.count_ended_log(id), "drop old logs");
            }
        }
        Ok(consumed)
    }

    pub(crate) fn remove(&self, id: &WorkerId, force: bool) -> Result<bool, HostError> {
        let found = self.store().inspect(id);
        match found.verdict {
            Verdict::Live { .. } => Err(HostError::Live(found.id)),
            Verdict::Exited(_) if !force && found.record.is_some_and(|record| record.pinned()) => {
                Err(HostError::Pinned(found.id))
            }
            // The log goes first, since on a full disk the rest needs its space.
            Verdict::Exited(_) => Ok(self.delete_log(id)? | self.consume(id)?),
            Verdict::Unverifiable(Reason::NoRecord | Reason::NameReused) => {
                // A log whose record is absent just now may be that of a worker which is starting.
                Ok(self.has_log(id) && self.read_worker(id).is_unknown() && self.delete_log(id)?)
            }
            Verdict::Unverifiable(_) if force => self.forget(id),
            Verdict::Unverifiable(reason) => Err(HostError::Unverifiable { id: found.id, reason }),
        }
    }

    fn forget(&self, id: &WorkerId) -> Result<bool, HostError> {
        if !self.store().forget(id)? {
            // A verdict has become available since we looked, and `force` does not override one.
            return self.remove(id, false);
        }
        self.remove_socket(id.incarnation())?;
        // A damaged record may have lost its name, so the log is found by incarnation.
        for logged in self.logged()?.iter().filter(|it| it.incarnation() == id.incarnation()) {
            self.delete_log(logged)?;
        }
        self.publish(id, Change::Removed);
        Ok(true)
    }

    /// Says whether the exit is durably among the events.
    fn announce_durably(&self, id: &WorkerId, ending: Ending) -> bool {
        let announce = || self.announce(id, ending).and_then(|()| self.settle_journal());
        !self.is_unannounced(id.incarnation()) || report(announce(), "announce an exit").is_some()
    }
}
