//! The state directory. Every method here blocks on the disk.
//!
//! ```text
//! evidence/               the receipt store
//! live/INCARNATION        a keeper's socket; it stays until the exit is among the events
//! live/INCARNATION.agent  where the worker's SSH_AUTH_SOCK leads
//! live/INCARNATION.linger its socket after the exit, while anything of the worker's runs
//! workers/ID/             the log, the status reports and the last screen
//! events/                 the journal
//! identity                the host's id
//! ```

mod budget;
mod journal;
mod log_end;
mod release;
mod reports;
mod starts;
mod survivors;
mod transfer;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use exeunt_detached::report;
use exeunt_exit_evidence::{
    self as evidence, Incarnation, PrivateDir, Record, StorageError, Store, Verdict, WorkerId,
};
use exeunt_screen::Snapshot;
use exeunt_sys::record;
use serde::{Deserialize, Serialize};

pub(crate) use log_end::LogEnd;
pub(crate) use reports::Reports;

use crate::{HostError, HostId, Notes, Run, Survivor, Worker, os, stored};

const IDENTITY: &str = "identity";
const SCREEN: &str = "screen.json";

/// How much a host holds for workers that have ended. Pinned ones do not count, and stay.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Limits {
    /// Past this many receipts the oldest exits are evicted, with their logs. 100,000 by default.
    pub receipts: usize,
    /// Of those that were [delivered](crate::Host::mark_delivered), only this many are kept. 1,024 by
    /// default.
    pub delivered: usize,
    /// Past this much disk for logs the largest are dropped, and their receipts stay. 1 GiB by default.
    pub ended_logs: u64,
}

impl Default for Limits {
    fn default() -> Self {
        let evidence::Limits { receipts, delivered, .. } = evidence::Limits::default();
        Self { receipts, delivered, ended_logs: 1 << 30 }
    }
}

impl Limits {
    /// Whether a host with that many unpinned receipts is near enough to evicting one to warn its user.
    pub fn is_near_receipt_limit(&self, receipts: usize) -> bool {
        receipts >= self.receipts - self.receipts / 5
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Home(Arc<Dirs>);

#[derive(Debug)]
struct Dirs {
    root: PrivateDir,
    store: Store<Notes>,
    live: PrivateDir,
    workers: PrivateDir,
    events: PrivateDir,
    limits: Limits,
    /// The open directory through which these paths lead, if they do.
    _handle: Option<File>,
}

impl Home {
    pub(crate) fn open(dir: &Path, limits: Limits) -> Result<Self, StorageError> {
        Self::open_through(dir, limits, None)
    }

    /// The same directory, even once it has been renamed. Its paths mean nothing to another process.
    pub(crate) fn following_renames(&self) -> Result<Self, StorageError> {
        let handle = File::open(self.path()).map_err(StorageError::of("open", self.path()))?;
        match os::path_through(&handle) {
            Some(dir) => Self::open_through(&dir, self.limits(), Some(handle)),
            None => Ok(self.clone()),
        }
    }

    fn open_through(
        dir: &Path,
        limits: Limits,
        handle: Option<File>,
    ) -> Result<Self, StorageError> {
        let root = PrivateDir::open(dir)?;
        let mut held = evidence::Limits::default();
        // With none, a receipt would be evicted before its own waiter could read the log.
        (held.receipts, held.delivered) = (limits.receipts.max(1), limits.delivered);
        Ok(Self(Arc::new(Dirs {
            store: Store::open(root.join("evidence"))?.with_limits(held),
            live: PrivateDir::open(root.join("live"))?,
            workers: PrivateDir::open(root.join("workers"))?,
            events: PrivateDir::open(root.join("events"))?,
            limits,
            root,
            _handle: handle,
        })))
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.root.path()
    }

    pub(crate) fn limits(&self) -> Limits {
        self.0.limits
    }

    pub(crate) fn store(&self) -> &Store<Notes> {
        &self.0.store
    }

    pub(crate) fn socket(&self, of: Incarnation) -> PathBuf {
        self.0.live.join(of.to_string())
    }

    pub(crate) fn agent_link(&self, of: Incarnation) -> PathBuf {
        self.socket(of).with_extension("agent")
    }

    pub(crate) fn worker_dir(&self, id: &WorkerId) -> PathBuf {
        self.0.workers.join(id.to_string())
    }

    /// The host's id, which is minted when it is first asked for.
    pub(crate) fn identity(&self) -> Result<HostId, HostError> {
        if let Some(known) = stored::read(self.path(), IDENTITY)? {
            return Ok(known);
        }
        let minted = Incarnation::mint().and_then(|id| record::encode(&id));
        let minted = minted.map_err(HostError::cannot("mint the host's identity"))?;
        // Of several that race, the first one's stands.
        self.0.root.write_new(IDENTITY, &minted)?;
        let path = self.0.root.join(IDENTITY);
        stored::read(self.path(), IDENTITY)?
            .ok_or_else(|| HostError::Storage(format!("{path:?} is empty; remove it")))
    }

    /// What the disk and the probe say of that worker.
    pub(crate) fn read_worker(&self, id: &WorkerId) -> Worker {
        let found = self.store().inspect(id);
        self.describe(found.id, found.verdict, found.record)
    }

    pub(crate) fn list(&self) -> Result<Vec<Worker>, StorageError> {
        self.store().list_as(|found| self.describe(found.id, found.verdict, found.record))
    }

    pub(crate) fn describe(
        &self,
        id: WorkerId,
        verdict: Verdict,
        record: Option<Record<Notes>>,
    ) -> Worker {
        let mut worker = Worker::new(id, verdict);
        let Some(record) = record else { return worker };
        if let Some(receipt) = record.receipt() {
            let (left, may_be_more) = self.survivors(&record, receipt);
            worker.survivors = left.into_iter().map(|it| Survivor::new(it, None)).collect();
            worker.survivors_unlisted = may_be_more;
        }
        let reports = record.detail.pty.then(|| report(self.reports(&worker.id), "read a status"));
        let is_live = matches!(worker.verdict, Verdict::Live { .. });
        let status = reports.flatten().and_then(|reports| reports.current(is_live).cloned());
        let before_reboot = self.store().predates_reboot(&record);
        let run = worker.run.insert(Run::new(record, status));
        run.before_reboot = before_reboot;
        // Its keeper and its holder died together, so nobody saw the end of its output.
        run.notes.log_incomplete |= run.notes.holder.is_some()
            && run.notes.log_end.is_none()
            && worker.verdict.ending().is_some();
        worker
    }

    pub(crate) fn save_screen(&self, id: &WorkerId, screen: &Snapshot) -> Result<(), StorageError> {
        stored::write(&self.worker_dir(id), SCREEN, screen)
    }

    pub(crate) fn last_screen(&self, id: &WorkerId) -> Result<Option<Snapshot>, StorageError> {
        stored::read(&self.worker_dir(id), SCREEN)
    }
}
