//! Starting at most once: claims, their retraction, and seals.

use std::{fs, io};

use exeunt_detached::report;
use exeunt_sys::fs::{DirLock, LockKind, unless_missing};
use exeunt_sys::record::{FORMAT, encode_flat};

use super::{
    RECEIPT_ROOM, Store, claim_of,
    fences::{Fence, RETENTION},
    keys::{Key, Keys},
    names::Names,
    spare_of,
};
use crate::{
    Detail, Incarnation, Reason, Record, Seal, StorageError, Timestamp, Verdict, WorkerId,
    probe::Probe,
};

/// A request to record a start.
#[derive(Debug)]
pub struct Claim<D = ()> {
    id: WorkerId,
    pid: u32,
    detail: D,
    pinned: bool,
    key: Option<Key>,
}

impl<D> Claim<D> {
    /// Claims `id` for the process `pid`, which must be the caller's unreaped child.
    ///
    /// Keep that child from running its program until the claim is granted, so that no work runs
    /// unrecorded.
    pub fn new(id: WorkerId, pid: u32, detail: D) -> Self {
        Self { id, pid, detail, pinned: false, key: None }
    }

    /// Keeps the receipt from eviction until it is consumed.
    #[must_use]
    pub fn pinned(self, pinned: bool) -> Self {
        Self { pinned, ..self }
    }

    /// Makes the start safe to retry: a later claim with this key gets the id that was started first.
    ///
    /// `request` is any encoding of what was asked. It tells a retry from a reuse of the key.
    #[must_use]
    pub fn key(self, key: &[u8], request: &[u8]) -> Self {
        Self { key: Some(Key::new(key, request)), ..self }
    }

    /// Adds an earlier encoding of the request, so that a [key](Self::key) stored with it still
    /// matches.
    #[must_use]
    pub fn formerly(self, request: &[u8]) -> Self {
        Self { key: self.key.map(|key| key.formerly(request)), ..self }
    }
}

/// Why a start must not go ahead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ClaimError {
    /// The key already stands for the same request, started under this id.
    #[error("this request was already started, as {0}")]
    Retry(WorkerId),
    /// The key already stands for a different request.
    #[error("the key was already used for a different request, started as {0}")]
    KeyConflict(WorkerId),
    /// A worker that is not known to have ended holds the name.
    #[error("the name is held by {0}, which is not known to have ended")]
    NameInUse(WorkerId),
    /// The incarnation has been started before.
    #[error("this incarnation was already started once")]
    AlreadyStarted,
    /// The incarnation was sealed.
    #[error("this incarnation was sealed, and can never start")]
    Sealed,
    /// The incarnation is older than the fences, so it may have been started before.
    #[error(
        "this incarnation is older than this host's fences, so it may have run; mint a new one"
    )]
    TooOld,
    /// The store holds as many pinned records as it may.
    #[error("this host already holds its limit of {0} pinned records")]
    TooManyPinned(usize),
    /// The process could not be told apart from later holders of its pid.
    #[error("cannot identify the process")]
    Unidentified(#[source] io::Error),
    /// The record could not be made.
    #[error(transparent)]
    Storage(#[from] StorageError),
}

impl<D: Detail> Store<D> {
    /// Durably records a start, with the calling process as its observer.
    pub fn claim(&self, claim: Claim<D>) -> Result<Record<D>, ClaimError> {
        let Claim { id, pid, detail, pinned, key } = claim;
        let record = Record {
            format: FORMAT,
            started_at: Timestamp::now(),
            place: self.probe.here().clone(),
            process: Probe::identify(pid).map_err(ClaimError::Unidentified)?,
            observer: Probe::identify(std::process::id()).map_err(ClaimError::Unidentified)?,
            pinned,
            stop_requested: false,
            receipt: None,
            id,
            detail,
        };
        let (id, records_dir) = (&record.id, self.records_dir(pinned));

        // The slow writes come before the locks, so that concurrent starts sync in parallel.
        let encoded =
            encode_flat(&record).map_err(StorageError::of("write in", records_dir.path()))?;
        let spare = records_dir.stage(&vec![b' '; encoded.len() + RECEIPT_ROOM])?;
        let staged = records_dir.stage_durably(&encoded)?;
        let mut staged_key = None;
        if let Some(key) = &key {
            let encoded_key =
                key.encode_for(id).map_err(StorageError::of("write in", self.keys.0.path()))?;
            staged_key = Some((self.keys.0.stage_durably(&encoded_key)?, &key.file));
        }

        // Every claim takes its locks in this order.
        let incarnation = id.incarnation();
        let lock = |name: &str| self.locks.lock_as(name, LockKind::Temporary, DirLock::TIMEOUT);
        let locks = (
            lock(&incarnation.to_string())?,
            key.as_ref().map(|key| lock(&Keys::lock(&key.file))).transpose()?,
            lock(&Names::lock(id.name()))?,
        );
        // From here a seal can stop this claim, by removing that file. See `seal`.
        staged.publish(claim_of(incarnation))?;
        let granted = self.admit(&record, key.as_ref()).and_then(|previous| {
            // The record goes last. A key or a name whose claim was never granted is free.
            if let Some((staged, file)) = staged_key {
                staged.publish(file)?;
            }
            self.names.assign(id, previous)?;
            spare.publish(spare_of(incarnation))?;
            let path = records_dir.join(incarnation.to_string());
            let moved = unless_missing(fs::rename(records_dir.join(claim_of(incarnation)), &path));
            moved.map_err(StorageError::of("write", &path))?.ok_or(ClaimError::Sealed)
        });
        if let Err(refusal) = granted {
            report(records_dir.remove(&claim_of(incarnation)), "withdraw a claim");
            return Err(refusal);
        }
        drop(locks);

        let mut dirs = [records_dir, &self.names.0].into_iter().chain(key.map(|_| &self.keys.0));
        let synced = dirs.try_for_each(|dir| dir.sync());
        if let Err(error) = synced {
            self.retract(record)?;
            return Err(error.into());
        }
        Ok(record)
    }

    /// Takes back a claim whose program never ran, as when its exec failed.
    ///
    /// The incarnation ends up sealed, its key is free again, and its name means what it did before.
    /// A record that has a receipt is left alone.
    pub fn retract(&self, claimed: Record<D>) -> Result<(), StorageError> {
        let incarnation = claimed.id.incarnation();
        if self.read(incarnation).is_ok_and(|record| record.receipt.is_none()) {
            self.turn_into_fence(incarnation, &self.fences.sealed(incarnation))?;
            self.fences.0.sync()?;
        }
        Ok(())
    }

    /// Atomically finds that the start happened, or forbids it for good.
    ///
    /// This is how an owner who never heard back from a start proves that nothing ran.
    pub fn seal(&self, id: &WorkerId) -> Result<Seal, StorageError> {
        let incarnation = id.incarnation();
        if let Some(started) = self.evidence_of_start(id)? {
            return Ok(started);
        }
        // A claim creates its file, checks for a fence, and renames the file to be its record. So a
        // claim that missed this fence has its file by now, and either its rename or our removal
        // wins.
        self.fences.seal(incarnation)?;
        for records_dir in [&self.unpinned, &self.pinned] {
            records_dir.remove(&claim_of(incarnation))?;
        }
        Ok(self.evidence_of_start(id)?.unwrap_or(Seal::Forbidden))
    }

    /// Whether the start happened. The record is checked first, because a release renames it to the
    /// fence.
    fn evidence_of_start(&self, id: &WorkerId) -> Result<Option<Seal>, StorageError> {
        if self.holds(id.incarnation())? {
            return Ok(Some(Seal::Started(self.inspect(id).verdict)));
        }
        Ok(match self.fences.find(id.incarnation())? {
            Some(Fence::Released | Fence::Expired) => Some(Seal::Unprovable),
            Some(Fence::Sealed) | None => None,
        })
    }

    /// Checks that the claim may start, and returns the name's previous run.
    fn admit(
        &self,
        record: &Record<D>,
        key: Option<&Key>,
    ) -> Result<Option<Incarnation>, ClaimError> {
        let id = &record.id;
        if let Some(key) = key
            && let Some(used) = self.keys.read(&key.file)?
            && self.may_have_run(used.id.incarnation())?
        {
            return Err(if key.is_retry_of(&used) {
                ClaimError::Retry(used.id)
            } else {
                ClaimError::KeyConflict(used.id)
            });
        }
        if self.holds(id.incarnation())? {
            return Err(ClaimError::AlreadyStarted);
        }
        // A clock that has been set back mints new ids behind the horizon, and those may start.
        let is_old = record.started_at.since(id.incarnation().minted_at()) > RETENTION;
        match self.fences.find(id.incarnation())? {
            Some(Fence::Released) => return Err(ClaimError::AlreadyStarted),
            Some(Fence::Sealed) => return Err(ClaimError::Sealed),
            Some(Fence::Expired) if is_old => return Err(ClaimError::TooOld),
            Some(Fence::Expired) | None => {}
        }
        let previous = self.holder(id.name())?;
        if let Some(holder) = previous {
            let holder = WorkerId::new(id.name().clone(), holder);
            let found = self.finding_for(holder.clone(), self.read(holder.incarnation()));
            let is_released = found.verdict == Verdict::Unverifiable(Reason::NoRecord);
            if !is_released && found.verdict.ending().is_none() {
                return Err(ClaimError::NameInUse(found.record.map_or(holder, |held| held.id)));
            }
        }
        if record.pinned {
            self.admit_pinned()?;
        }
        Ok(previous)
    }

    fn may_have_run(&self, incarnation: Incarnation) -> Result<bool, StorageError> {
        Ok(self.holds(incarnation)? || self.fences.find(incarnation)? == Some(Fence::Released))
    }

    /// Listing 100,000 records at each start would be slow. So each pinned claim adds a byte to a
    /// file, whose length says when they need counting.
    fn admit_pinned(&self) -> Result<(), ClaimError> {
        const COUNT_FILE: &str = "pinned.count";

        let at_most = self.root.len_of(COUNT_FILE)?;
        if at_most == 0 || at_most >= self.limits.pinned as u64 {
            let held = self.pinned.names()?.iter().filter(|name| !name.contains('.')).count();
            if held >= self.limits.pinned {
                return Err(ClaimError::TooManyPinned(self.limits.pinned));
            }
            let counted = self.root.file(COUNT_FILE)?.set_len(held as u64);
            counted.map_err(StorageError::of("write", &self.root.join(COUNT_FILE)))?;
        }
        Ok(self.root.append(COUNT_FILE, &[0]).map(drop)?)
    }
}
