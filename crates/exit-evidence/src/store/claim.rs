//! Starting at most once: claims, their retraction, and seals.

use std::io;

use super::{RECEIPT_ROOM, Store, fences::Fence, keys::Key, spare_of};
use crate::{
    Detail, Incarnation, Reason, Record, Seal, StorageError, Timestamp, Verdict, WorkerId,
    probe::Probe, record::FORMAT,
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
    /// Hold that child back until the claim is granted, and no work can ever run unrecorded.
    pub fn new(id: WorkerId, pid: u32, detail: D) -> Self {
        Self { id, pid, detail, pinned: false, key: None }
    }

    /// Keeps the receipt from eviction until it is consumed.
    #[must_use]
    pub fn pinned(self, pinned: bool) -> Self {
        Self { pinned, ..self }
    }

    /// Makes the start safe to retry: a later claim with this key is told which id it stands for.
    ///
    /// `request` is any encoding of what was asked. It tells a retry from a reuse of the key.
    #[must_use]
    pub fn key(self, key: &[u8], request: &[u8]) -> Self {
        Self { key: Some(Key::new(key, request)), ..self }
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
    #[error("this incarnation was minted more than seven days ago by this host's clock")]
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
        let (id, shelf) = (&record.id, self.shelf(pinned));

        // The slow writes come before the lock, so that starts wait for the disk side by side.
        let encoded = record.encode().map_err(StorageError::of("write in", shelf.path()))?;
        let spare = shelf.stage(&vec![b' '; encoded.len() + RECEIPT_ROOM])?;
        let staged = shelf.stage_durably(&encoded)?;
        let mut staged_key = None;
        if let Some(key) = &key {
            let given =
                key.given_to(id).map_err(StorageError::of("write in", self.keys.0.path()))?;
            staged_key = Some((self.keys.0.stage_durably(&given)?, &key.file));
        }

        let lock = self.lock()?;
        self.admit(&record, key.as_ref())?;
        // The record goes last. A key or a name that points to no record is free.
        if let Some((staged, file)) = staged_key {
            staged.publish(file)?;
        }
        self.names.give(id)?;
        spare.publish(spare_of(id.incarnation()))?;
        staged.publish(id.incarnation().to_string())?;
        drop(lock);

        let synced = shelf.sync().and_then(|()| key.map_or(Ok(()), |_| self.keys.0.sync()));
        if let Err(error) = synced {
            self.retract(record)?;
            return Err(error.into());
        }
        Ok(record)
    }

    /// Takes back a claim whose program never ran, as when its exec failed.
    ///
    /// The incarnation ends up sealed, and its name and key are free again. A record that has a
    /// receipt is left alone.
    pub fn retract(&self, claimed: Record<D>) -> Result<(), StorageError> {
        let _lock = self.lock()?;
        let incarnation = claimed.id.incarnation();
        if self.read(incarnation).is_ok_and(|record| record.receipt.is_none()) {
            self.turn_into_fence(&claimed.id, &self.fences.sealed(incarnation))?;
            self.fences.0.sync()?;
        }
        Ok(())
    }

    /// Atomically finds that the start happened, or forbids it for good.
    ///
    /// This is how an owner who never heard back from a start proves that nothing ran.
    pub fn seal(&self, id: &WorkerId) -> Result<Seal, StorageError> {
        let _lock = self.lock()?;
        if self.holds(id.incarnation())? {
            return Ok(Seal::Started(self.inspect(id).verdict));
        }
        match self.fences.against(id.incarnation(), Timestamp::now())? {
            Some(Fence::Released | Fence::Expired) => Ok(Seal::Unprovable),
            Some(Fence::Sealed) | None => {
                self.fences.seal(id.incarnation()).map(|()| Seal::Forbidden)
            }
        }
    }

    fn admit(&self, record: &Record<D>, key: Option<&Key>) -> Result<(), ClaimError> {
        let id = &record.id;
        if let Some(key) = key
            && let Some(used) = self.keys.last_use(&key.file)?
            && self.may_have_run(used.id.incarnation(), record.started_at)?
        {
            let same = used.request == key.request;
            return Err(if same {
                ClaimError::Retry(used.id)
            } else {
                ClaimError::KeyConflict(used.id)
            });
        }
        if self.holds(id.incarnation())? {
            return Err(ClaimError::AlreadyStarted);
        }
        match self.fences.against(id.incarnation(), record.started_at)? {
            Some(Fence::Released) => return Err(ClaimError::AlreadyStarted),
            Some(Fence::Sealed) => return Err(ClaimError::Sealed),
            Some(Fence::Expired) => return Err(ClaimError::TooOld),
            None => {}
        }
        if let Some(holder) = self.names.holder(id.name())? {
            let holder = WorkerId::new(id.name().clone(), holder);
            let found = self.judge(holder.clone(), self.read(holder.incarnation()));
            if !matches!(
                found.verdict,
                Verdict::Exited(_) | Verdict::Unverifiable(Reason::NoRecord)
            ) {
                return Err(ClaimError::NameInUse(found.record.map_or(holder, |held| held.id)));
            }
        }
        if record.pinned { self.admit_pinned() } else { Ok(()) }
    }

    fn may_have_run(&self, incarnation: Incarnation, now: Timestamp) -> Result<bool, StorageError> {
        Ok(self.holds(incarnation)?
            || self.fences.against(incarnation, now)? == Some(Fence::Released))
    }

    /// Listing 100,000 records at each start would be slow, so a tally that only ever runs ahead of
    /// the truth says when they need counting.
    fn admit_pinned(&self) -> Result<(), ClaimError> {
        use std::os::unix::fs::FileExt;
        const TALLY: &str = "pinned.tally";

        let tally = self.root.read(TALLY)?.and_then(|bytes| bytes.try_into().ok());
        let held = match tally.map(usize::from_le_bytes) {
            Some(at_most) if at_most < self.limits.pinned => at_most,
            Some(_) | None => {
                self.pinned.names()?.iter().filter(|name| !name.contains('.')).count()
            }
        };
        if held >= self.limits.pinned {
            return Err(ClaimError::TooManyPinned(self.limits.pinned));
        }
        let written = self.root.file(TALLY)?.write_all_at(&(held + 1).to_le_bytes(), 0);
        Ok(written.map_err(StorageError::of("write", &self.root.join(TALLY)))?)
    }
}
