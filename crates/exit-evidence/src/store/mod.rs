//! The receipt store.
//!
//! ```text
//! records/INCARNATION        a record; pinned ones are in pinned/, which eviction never reads
//! records/INCARNATION.spare  until the exit: disk space set aside for the receipt, and its lock
//! records/INCARNATION.claim  a record that a seal can still take away
//! names/NAME                 a link to the name's newest incarnation
//! fences/                    what may not start again
//! keys/                      which start each retry key stands for
//! order/                     the exits in the order of their observation, for eviction
//! locks/                     held by a claim, on its own incarnation, key and name
//! sweep, expiring            how long since the last sweep, and what the next one takes
//! ```
//!
//! There is no lock on the whole store, since its holder could be suspended. A claim waits only for
//! another claim of the same incarnation, key or name, and housekeeping that is under way elsewhere
//! is skipped.

mod claim;
mod evict;
mod fences;
mod inspect;
mod keys;
mod names;
mod order;
mod release;
mod succession;
mod sweep;
mod update;

use std::{marker::PhantomData, path::Path, sync::Arc};

use exeunt_detached::report;

pub use claim::{Claim, ClaimError};
pub use inspect::Finding;

use crate::{Detail, Incarnation, PrivateDir, Reason, Record, StorageError, probe::Probe};
use {fences::Fences, keys::Keys, names::Names, order::ExitQueues};

const SPARE: &str = ".spare";
const CLAIM: &str = ".claim";

/// How much larger than its record a spare is, for the receipt and the final detail.
const RECEIPT_ROOM: usize = 3072;

/// How much a store holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Past this many unpinned receipts, [`Store::tidy`] evicts the oldest exits. 100,000 by default.
    pub receipts: usize,
    /// Of those that are [delivered](Store::mark_delivered) it keeps only this many. 1,024 by default.
    pub delivered: usize,
    /// With this many pinned records, further pinned claims are refused. 100,000 by default.
    pub pinned: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { receipts: 100_000, delivered: 1024, pinned: 100_000 }
    }
}

/// The records of one host, in a directory that any number of processes may use at once.
///
/// `D` is the host's own [`Detail`]. Every method blocks on the disk; [`ExitSource`] is the async way
/// in.
///
/// [`ExitSource`]: crate::ExitSource
#[derive(Debug, Clone)]
pub struct Store<D = ()> {
    root: PrivateDir,
    unpinned: PrivateDir,
    pinned: PrivateDir,
    names: Names,
    fences: Fences,
    keys: Keys,
    order: ExitQueues,
    locks: PrivateDir,
    probe: Arc<Probe>,
    limits: Limits,
    detail: PhantomData<fn() -> D>,
}

impl<D: Detail> Store<D> {
    /// Opens the store in `dir`, making it if need be.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self, StorageError> {
        let root = PrivateDir::open(dir)?;
        let probe = Probe::new(root.path());
        let probe = probe.map_err(StorageError::of("identify the machine of", root.path()))?;
        Ok(Self {
            unpinned: PrivateDir::open(root.join("records"))?,
            pinned: PrivateDir::open(root.join("pinned"))?,
            names: Names(PrivateDir::open(root.join("names"))?),
            fences: Fences(PrivateDir::open(root.join("fences"))?),
            keys: Keys(PrivateDir::open(root.join("keys"))?),
            order: ExitQueues(PrivateDir::open(root.join("order"))?),
            locks: PrivateDir::open(root.join("locks"))?,
            probe: Arc::new(probe),
            limits: Limits::default(),
            detail: PhantomData,
            root,
        })
    }

    /// Replaces the default limits.
    #[must_use]
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Whether the store is on a file system that only this kernel can have mounted.
    pub fn is_on_local_disk(&self) -> bool {
        self.probe.disk_is_local()
    }

    /// Whether the machine is known to have been rebooted since that run started.
    pub fn predates_reboot(&self, record: &Record<D>) -> bool {
        self.probe.is_earlier_boot(&record.place)
    }

    fn records_dir(&self, pinned: bool) -> &PrivateDir {
        if pinned { &self.pinned } else { &self.unpinned }
    }

    /// The record of that incarnation as it stands, without probing anything.
    fn read(&self, incarnation: Incarnation) -> Result<Record<D>, Reason> {
        for records_dir in [&self.unpinned, &self.pinned] {
            let stored = report(records_dir.read(&incarnation.to_string()), "read a record");
            if let Some(stored) = stored.ok_or(Reason::Unreadable)? {
                return Record::decode(incarnation, &stored);
            }
        }
        Err(Reason::NoRecord)
    }

    /// Whether there is a record of that incarnation, sound or not. A failure to look is neither.
    fn holds(&self, incarnation: Incarnation) -> Result<bool, StorageError> {
        let file = incarnation.to_string();
        Ok(self.unpinned.has(&file)? || self.pinned.has(&file)?)
    }
}

fn spare_of(incarnation: Incarnation) -> String {
    format!("{incarnation}{SPARE}")
}

fn claim_of(incarnation: Incarnation) -> String {
    format!("{incarnation}{CLAIM}")
}
