//! Housekeeping. It removes old receipts and fences, and can write no receipt.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    time::{Duration, SystemTime},
};

use exeunt_detached::report;

use super::{SPARE, Store, fences::is_expired};
use crate::{
    Detail, Incarnation, Reason, Record, StorageError, Timestamp,
    dir::{STAGING_PREFIX, unless_missing},
};

/// How often fences expire, and the age at which a half-made file is taken for a crash's leftover.
const SWEEP_EVERY: Duration = Duration::from_secs(60 * 60);

impl<D: Detail> Store<D> {
    /// Evicts the oldest exits past [`Limits::receipts`], and gives their records so that the host can
    /// delete what it keeps beside them. Call it after each exit.
    ///
    /// [`Limits::receipts`]: crate::Limits::receipts
    pub fn tidy(&self) -> Result<Vec<Record<D>>, StorageError> {
        self.tidy_if(|_| true)
    }

    /// As [`tidy`](Self::tidy), for a host that has something to do while a receipt still exists.
    ///
    /// `is_ready` is called under the store's lock, just before each eviction. If it says no, that
    /// receipt stays until a later call.
    pub fn tidy_if(
        &self,
        mut is_ready: impl FnMut(&Record<D>) -> bool,
    ) -> Result<Vec<Record<D>>, StorageError> {
        report(self.sweep_if_due(), "expire fences");
        if self.candidates()?.len() <= self.limits.receipts {
            return Ok(Vec::new());
        }
        let _lock = self.lock()?;
        let candidates = self.candidates()?;
        let mut excess = candidates.len().saturating_sub(self.limits.receipts);

        // No exit ranks before its incarnation's minting, even if the minter's clock ran ahead. So
        // once `excess` exits are in hand that precede a candidate's minting, neither it nor any
        // later one needs reading.
        let mut oldest = BTreeMap::<(Timestamp, Incarnation), Record<D>>::new();
        for incarnation in candidates {
            let minted_at = incarnation.minted_at();
            let latest = oldest.last_key_value().map(|(&(rank, _), _)| rank);
            if oldest.len() == excess && latest < Some(minted_at) {
                break;
            }
            if let Ok(record) = self.read(incarnation)
                && let Some(receipt) = &record.receipt
            {
                oldest.insert((receipt.seen_at.max(minted_at), incarnation), record);
            } else {
                // What can never be evicted must not take a receipt's place.
                excess = excess.saturating_sub(1);
            }
            if oldest.len() > excess {
                oldest.pop_last();
            }
        }

        let mut evicted: Vec<_> = oldest.into_values().collect();
        evicted.retain(|record @ Record { id, .. }| {
            let fence = self.fences.released(id.incarnation());
            is_ready(record)
                && report(self.turn_into_fence(id, &fence), "evict a receipt").is_some()
        });
        Ok(evicted)
    }

    /// The unpinned records that have used up their spare, in the order of minting.
    fn candidates(&self) -> Result<BTreeSet<Incarnation>, StorageError> {
        let files = self.unpinned.names()?;
        let mut records: BTreeSet<_> = files.iter().flat_map(|file| file.parse()).collect();
        for running in files.iter().filter_map(|file| file.strip_suffix(SPARE)).flat_map(str::parse)
        {
            records.remove(&running);
        }
        Ok(records)
    }

    fn sweep_if_due(&self) -> Result<(), StorageError> {
        let now = SystemTime::now();
        let is_old = |file: fs::Metadata| {
            let age = now.duration_since(file.modified()?).unwrap_or_else(|ahead| ahead.duration());
            Ok(age > SWEEP_EVERY)
        };
        let stamp = self.root.file("swept")?;
        let failed = || StorageError::of("sweep", self.root.path());
        if !stamp.metadata().and_then(is_old).map_err(failed())? {
            return Ok(());
        }
        stamp.set_modified(now).map_err(failed())?;

        let _lock = self.lock()?;
        self.fences.expire(now.into())?;
        self.keys.expire(|used| Ok(is_expired(used, now.into()) && !self.holds(used)?))?;
        for dir in [&self.unpinned, &self.pinned, &self.keys.0, &self.fences.0] {
            for file in dir.names()? {
                let leftover = match file.strip_suffix(SPARE).map(str::parse) {
                    Some(Ok(of)) => match self.read(of) {
                        Ok(record) => record.receipt.is_some(),
                        Err(reason) => reason == Reason::NoRecord,
                    },
                    Some(Err(_)) | None if file.starts_with(STAGING_PREFIX) => {
                        let old = unless_missing(fs::metadata(dir.join(&file)).and_then(is_old));
                        old.map_err(failed())? == Some(true)
                    }
                    Some(Err(_)) | None => false,
                };
                if leftover {
                    dir.remove(&file)?;
                }
            }
        }
        Ok(())
    }
}
