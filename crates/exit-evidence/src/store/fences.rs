//! What may not start again. A fence is an empty file, and no evidence of an exit.

use std::{path::PathBuf, time::Duration};

use crate::{Incarnation, PrivateDir, StorageError, Timestamp};

/// How long after its minting an incarnation may start, and so how long its fence must stand.
const LIFETIME: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// The file that names the newest incarnation whose fence has been taken down. It keeps those
/// incarnations out even if the clock is later set back to when they were fresh.
const HORIZON: &str = "horizon";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fence {
    /// It had a record, which is gone.
    Released,
    /// It never ran.
    Sealed,
    /// It is so old that it may have had either fence.
    Expired,
}

#[derive(Debug, Clone)]
pub(super) struct Fences(pub PrivateDir);

impl Fences {
    pub(super) fn released(&self, incarnation: Incarnation) -> PathBuf {
        self.0.join(format!("{incarnation}.released"))
    }

    pub(super) fn sealed(&self, incarnation: Incarnation) -> PathBuf {
        self.0.join(Self::seal_name(incarnation))
    }

    fn seal_name(incarnation: Incarnation) -> String {
        format!("{incarnation}.sealed")
    }

    /// Needs the store's lock.
    pub(super) fn seal(&self, incarnation: Incarnation) -> Result<(), StorageError> {
        self.0.file(&Self::seal_name(incarnation))?;
        self.0.sync()
    }

    /// What keeps that incarnation from starting, if anything does.
    pub(super) fn against(
        &self,
        incarnation: Incarnation,
        now: Timestamp,
    ) -> Result<Option<Fence>, StorageError> {
        let stands = |path: PathBuf| path.try_exists().map_err(StorageError::of("read", &path));
        // The horizon is read last because it moves before the fences behind it come down.
        Ok(if stands(self.released(incarnation))? {
            Some(Fence::Released)
        } else if stands(self.sealed(incarnation))? {
            Some(Fence::Sealed)
        } else if is_expired(incarnation, now) || Some(incarnation) <= self.horizon()? {
            Some(Fence::Expired)
        } else {
            None
        })
    }

    /// Takes down the fences that age alone now replaces. Needs the store's lock.
    pub(super) fn expire(&self, now: Timestamp) -> Result<(), StorageError> {
        let fenced = |name: String| Some((name.split_once('.')?.0.parse().ok()?, name));
        let mut expired: Vec<(Incarnation, String)> =
            self.0.names()?.into_iter().filter_map(fenced).collect();
        expired.retain(|&(incarnation, _)| is_expired(incarnation, now));

        let newest = expired.iter().map(|&(incarnation, _)| incarnation).max();
        if let Some(newest) = newest
            && Some(newest) > self.horizon()?
        {
            self.0.write(HORIZON, newest.to_string().as_bytes())?;
        }
        expired.iter().try_for_each(|(_, name)| self.0.remove(name))
    }

    fn horizon(&self) -> Result<Option<Incarnation>, StorageError> {
        let Some(text) = self.0.read(HORIZON)? else { return Ok(None) };
        let horizon = String::from_utf8_lossy(&text).parse().map_err(std::io::Error::other);
        horizon.map(Some).map_err(StorageError::of("read", &self.0.join(HORIZON)))
    }
}

pub(super) fn is_expired(incarnation: Incarnation, now: Timestamp) -> bool {
    now.since(incarnation.minted_at()) > LIFETIME
}

#[cfg(test)]
mod tests {
    use super::*;

    fn day(number: u64) -> Timestamp {
        Timestamp::from_millis(number * 86_400_000)
    }

    #[test]
    fn a_fence_stands_for_seven_days_and_age_takes_over() {
        let dir = tempfile::tempdir().unwrap();
        let fences = Fences(PrivateDir::open(dir.path()).unwrap());
        let [sealed, unused] = [100, 101].map(|n| Incarnation::mint_at(day(n)).unwrap());
        fences.seal(sealed).unwrap();

        fences.expire(day(107)).unwrap();
        assert_eq!(fences.against(sealed, day(107)).unwrap(), Some(Fence::Sealed));
        fences.expire(day(108)).unwrap();
        assert_eq!(fences.0.names().unwrap(), [HORIZON]);
        assert_eq!(fences.against(unused, day(108)).unwrap(), None);
        assert_eq!(fences.against(unused, day(109)).unwrap(), Some(Fence::Expired));
    }

    #[test]
    fn a_clock_that_leaps_ahead_and_returns_reopens_nothing() {
        let dir = tempfile::tempdir().unwrap();
        let fences = Fences(PrivateDir::open(dir.path()).unwrap());
        let [older, sealed, fresh] = [99, 100, 101].map(|n| Incarnation::mint_at(day(n)).unwrap());
        for incarnation in [sealed, older] {
            fences.seal(incarnation).unwrap();
            fences.expire(day(500)).unwrap();
        }
        assert_eq!(fences.against(sealed, day(101)).unwrap(), Some(Fence::Expired));
        assert_eq!(fences.against(fresh, day(101)).unwrap(), None);
    }
}
