//! From records and the probe to verdicts.

use std::{panic::resume_unwind, thread};

use exeunt_detached::report;

use super::Store;
use crate::{
    Detail, Incarnation, Name, ObservedExit, Presence, ProcessId, Reason, Record, StorageError,
    Verdict, WorkerId,
};

/// The fewest records for which a listing uses a second thread, which halves its time.
const MIN_RECORDS_PER_THREAD: usize = 32;

/// A verdict, and the record that it is based on.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding<D = ()> {
    /// The worker.
    pub id: WorkerId,
    /// What is known of it.
    pub verdict: Verdict,
    /// Its record, if there is a sound one.
    pub record: Option<Record<D>>,
}

impl<D: Detail> Store<D> {
    /// The verdict on exactly that worker.
    ///
    /// If its process and its observer are both found gone, that observation becomes its receipt.
    pub fn inspect(&self, id: &WorkerId) -> Finding<D> {
        let stored = self.read(id.incarnation());
        let stored = stored
            .and_then(|found| if found.id == *id { Ok(found) } else { Err(Reason::NoRecord) });
        let mut found = self.finding_for(id.clone(), stored);
        if found.verdict == Verdict::Unverifiable(Reason::NoRecord) && self.name_is_reused(id) {
            found.verdict = Verdict::Unverifiable(Reason::NameReused);
        }
        found
    }

    /// Every record with its verdict, in the order of minting. Absence from this is no evidence.
    pub fn list(&self) -> Result<Vec<Finding<D>>, StorageError> {
        self.list_as(|finding| finding)
    }

    /// As [`list`](Self::list), for a host that looks up more about each. Two threads may call `more`.
    pub fn list_as<T: Send>(
        &self,
        more: impl Fn(Finding<D>) -> T + Sync,
    ) -> Result<Vec<T>, StorageError> {
        let all = self.incarnations()?;
        let (first, second) = all.split_at(all.len() / 2);
        if second.len() < MIN_RECORDS_PER_THREAD {
            return self.findings(&all, &more);
        }
        thread::scope(|scope| {
            let helper =
                thread::Builder::new().spawn_scoped(scope, || self.findings(second, &more));
            let mut findings = self.findings(first, &more)?;
            findings.extend(match helper {
                Ok(helper) => helper.join().unwrap_or_else(|panic| resume_unwind(panic))?,
                Err(_no_thread) => self.findings(second, &more)?,
            });
            Ok(findings)
        })
    }

    fn findings<T>(
        &self,
        incarnations: &[Incarnation],
        more: impl Fn(Finding<D>) -> T,
    ) -> Result<Vec<T>, StorageError> {
        let mut findings = Vec::with_capacity(incarnations.len());
        let mut names = None;
        for &incarnation in incarnations {
            let stored = self.read(incarnation);
            let id = match &stored {
                Ok(record) => record.id.clone(),
                Err(Reason::NoRecord) => continue,
                Err(_) => {
                    let names = match &mut names {
                        Some(names) => names,
                        None => names.insert(self.names.by_holder()?),
                    };
                    let name = names.remove(&incarnation).unwrap_or_else(Name::unknown);
                    WorkerId::new(name, incarnation)
                }
            };
            let found = self.finding_for(id, stored);
            if found.verdict != Verdict::Unverifiable(Reason::NoRecord) {
                findings.push(more(found));
            }
        }
        Ok(findings)
    }

    /// The newest worker that was started under that name, even if its record has gone since.
    pub fn resolve(&self, name: &Name) -> Result<Option<WorkerId>, StorageError> {
        // A file system that ignores case can answer with the link of another name.
        let has_name = |run: &Incarnation| self.id_of(*run).is_none_or(|id| id.name() == name);
        Ok(self.holder(name)?.filter(has_name).map(|run| WorkerId::new(name.clone(), run)))
    }

    /// The id of that incarnation, if the store has a sound record of it.
    pub fn id_of(&self, incarnation: Incarnation) -> Option<WorkerId> {
        self.read(incarnation).ok().map(|record| record.id)
    }

    /// Whether a process that `record` names, such as a survivor, still runs.
    pub fn probe(&self, record: &Record<D>, process: ProcessId) -> Presence {
        self.probe.look(&record.place, process)
    }

    pub(super) fn finding_for(
        &self,
        id: WorkerId,
        stored: Result<Record<D>, Reason>,
    ) -> Finding<D> {
        let decided = stored.and_then(|mut record| Ok((self.verdict_of(&mut record)?, record)));
        match decided {
            Ok((verdict, record)) => Finding { id, verdict, record: Some(record) },
            Err(reason) => Finding { id, verdict: Verdict::Unverifiable(reason), record: None },
        }
    }

    /// Fails if the record has been removed or damaged since it was read.
    fn verdict_of(&self, record: &mut Record<D>) -> Result<Verdict, Reason> {
        if let Some(receipt) = &record.receipt {
            return Ok(Verdict::Exited(receipt.clone()));
        }
        if self.probe.is_live_child_of(&record.place, record.process, record.observer) {
            return Ok(Verdict::Live { orphaned: false });
        }
        let incarnation = record.id.incarnation();
        let observer = self.observer_of(record);
        if observer != Presence::Running {
            self.recover_receipt(record);
            if let Some(receipt) = &record.receipt {
                return Ok(Verdict::Exited(receipt.clone()));
            }
        }
        let proof = match self.probe.prove_gone(incarnation, &record.place, record.process) {
            Ok(proof) => proof,
            Err(Presence::Unknown(reason)) => return Ok(Verdict::Unverifiable(reason)),
            Err(_) => return Ok(Verdict::Live { orphaned: observer == Presence::Gone }),
        };
        // 1. We read the record, and it has no receipt.
        // 2. The observer writes the receipt and ends.
        // 3. We find both processes gone.
        // So the record is read again, after the probe.
        *record = self.read(incarnation)?;
        if record.receipt.is_none() && observer == Presence::Gone {
            let recorded = self.record_exit(record, ObservedExit::vanished(proof), []);
            if recorded.is_err() && matches!(self.read(incarnation), Err(Reason::NoRecord)) {
                return Err(Reason::NoRecord);
            }
            report(recorded, "record that a worker vanished");
        }
        Ok(match (&record.receipt, observer) {
            (Some(receipt), _) => Verdict::Exited(receipt.clone()),
            (None, Presence::Unknown(reason)) => Verdict::Unverifiable(reason),
            (None, Presence::Running | Presence::Gone) => {
                Verdict::Unverifiable(Reason::AwaitingReceipt)
            }
        })
    }

    fn name_is_reused(&self, id: &WorkerId) -> bool {
        let reused = self.holder(id.name()).and_then(|holder| match holder {
            Some(other) if other != id.incarnation() => self.holds(other),
            Some(_) | None => Ok(false),
        });
        report(reused, "look up a name") == Some(true)
    }

    fn incarnations(&self) -> Result<Vec<Incarnation>, StorageError> {
        let files = [self.unpinned.names()?, self.pinned.names()?];
        let mut all: Vec<_> = files.iter().flatten().flat_map(|file| file.parse()).collect();
        all.sort_unstable();
        // A directory that is being written to may list an entry twice.
        all.dedup();
        Ok(all)
    }
}
