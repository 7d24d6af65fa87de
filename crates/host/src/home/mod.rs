//! The state directory. Every method here blocks on the disk.
//!
//! ```text
//! evidence/               the receipt store
//! live/INCARNATION        a keeper's socket; it stays until the exit is among the events
//! live/INCARNATION.agent  where the worker's SSH_AUTH_SOCK leads
//! workers/ID/             the log, the status reports and the last screen
//! events/                 the journal
//! identity                the host's id
//! ```

mod budget;
mod journal;
mod release;
mod reports;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use exeunt_detached::report;
use exeunt_exit_evidence::{
    self as evidence, Incarnation, Presence, PrivateDir, Record, StorageError, Store, Verdict,
    WorkerId,
};
use exeunt_screen::Snapshot;
use serde::{Deserialize, Serialize};

pub(crate) use reports::Reports;

use crate::{HostError, HostId, Notes, Run, Survivor, Worker, stored};

const IDENTITY: &str = "identity";
const SCREEN: &str = "screen.json";

/// How much a host holds for workers that have ended. Pinned ones do not count, and stay.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Limits {
    /// Past this many receipts the oldest exits are evicted, with their logs. 1,024 by default.
    pub receipts: usize,
    /// Past this many bytes of logs the oldest are dropped, and their receipts stay. 1 GiB by default.
    pub ended_logs: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { receipts: evidence::Limits::default().receipts, ended_logs: 1 << 30 }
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
}

impl Home {
    pub(crate) fn open(dir: &Path, limits: Limits) -> Result<Self, StorageError> {
        let root = PrivateDir::open(dir)?;
        let mut held = evidence::Limits::default();
        // With none, a receipt would be evicted before its own waiter could read the log.
        held.receipts = limits.receipts.max(1);
        Ok(Self(Arc::new(Dirs {
            store: Store::open(root.join("evidence"))?.with_limits(held),
            live: PrivateDir::open(root.join("live"))?,
            workers: PrivateDir::open(root.join("workers"))?,
            events: PrivateDir::open(root.join("events"))?,
            limits,
            root,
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
        let path = self.0.root.join(IDENTITY);
        if let Some(known) = stored::read(&path)? {
            return Ok(known);
        }
        let _lock = self.0.root.lock("identity.lock")?;
        if let Some(known) = stored::read(&path)? {
            return Ok(known);
        }
        let minted = Incarnation::mint().and_then(|id| Ok((HostId(id), stored::encode(&id)?)));
        let (id, encoded) = minted.map_err(HostError::cannot("mint the host's identity"))?;
        self.0.root.write(IDENTITY, &encoded)?;
        Ok(id)
    }

    /// What the disk and the probe say of that worker.
    pub(crate) fn look(&self, id: &WorkerId) -> Worker {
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
        let mut worker =
            Worker { id, verdict, run: None, survivors: Vec::new(), survivors_unlisted: false };
        let Some(record) = record else { return worker };
        if let Some(receipt) = record.receipt() {
            let named = receipt.survivors().iter().copied();
            let left =
                named.filter(|&process| self.store().probe(&record, process) != Presence::Gone);
            worker.survivors = left.map(|process| Survivor { process, error: None }).collect();
            worker.survivors_unlisted = receipt.survivors_omitted() > 0;
        }
        let reports = record.detail.pty.then(|| report(self.reports(&worker.id), "read a status"));
        let status = reports.flatten().and_then(|reports| reports.current().cloned());
        Worker { run: Some(Run::new(record, status)), ..worker }
    }

    pub(crate) fn save_screen(&self, id: &WorkerId, screen: &Snapshot) -> Result<(), StorageError> {
        stored::write(&self.worker_dir(id).join(SCREEN), screen)
    }

    pub(crate) fn last_screen(&self, id: &WorkerId) -> Result<Option<Snapshot>, StorageError> {
        stored::read(&self.worker_dir(id).join(SCREEN))
    }
}
