//! Fences: marks that keep an incarnation from starting again. A fence is no evidence of an exit.
//!
//! A fence begins as an empty file, `INCARNATION.released` or `.sealed`. After [`RETENTION`] that name
//! moves to a line of `day.N`, the archive of the ids that were minted on that day. So whether an
//! id may start never depends on a clock, and a start reads an archive only if its id is that old.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use crate::{Incarnation, PrivateDir, StorageError, Timestamp};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// The least time for which a released run keeps its key, its name and its fence file.
pub(super) const RETENTION: Duration = DAY.saturating_mul(7);

/// The most days that have an archive. Past that the earliest is dropped, and the horizon moves.
const ARCHIVES: usize = 366;

/// The file that names the newest incarnation whose fence has been dropped.
const HORIZON: &str = "horizon";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fence {
    /// It had a record, which is gone.
    Released,
    /// It never ran, unless it has a record: a seal that loses its race leaves this fence too.
    Sealed,
    /// It is behind the horizon, so it may have had either fence.
    Expired,
}

#[derive(Debug, Clone)]
pub(super) struct Fences(pub PrivateDir);

impl Fences {
    pub(super) fn released(&self, incarnation: Incarnation) -> PathBuf {
        self.0.join(released(incarnation))
    }

    pub(super) fn sealed(&self, incarnation: Incarnation) -> PathBuf {
        self.0.join(sealed(incarnation))
    }

    pub(super) fn seal(&self, incarnation: Incarnation) -> Result<(), StorageError> {
        self.0.file(&sealed(incarnation))?;
        self.0.sync()
    }

    /// What keeps that incarnation from starting, if anything does.
    pub(super) fn find(&self, incarnation: Incarnation) -> Result<Option<Fence>, StorageError> {
        // A fence moves from file to archive to horizon, and is written before it is removed. So
        // reading in that order cannot miss it.
        let (released, sealed) = (released(incarnation), sealed(incarnation));
        if self.0.has(&released)? {
            return Ok(Some(Fence::Released));
        }
        let is_sealed = self.0.has(&sealed)?;
        let archive = self.0.read(&archive_of(day_of(incarnation)))?.unwrap_or_default();
        let archive = String::from_utf8_lossy(&archive);
        Ok(if archive.contains(&released) {
            Some(Fence::Released)
        } else if is_sealed || archive.contains(&sealed) {
            Some(Fence::Sealed)
        } else if Some(incarnation) <= self.horizon()? {
            Some(Fence::Expired)
        } else {
            None
        })
    }

    /// Whether its fence has not been archived yet.
    pub(super) fn is_recent(&self, incarnation: Incarnation) -> Result<bool, StorageError> {
        Ok(self.0.has(&released(incarnation))? || self.0.has(&sealed(incarnation))?)
    }

    /// Moves those of `files` that are fences to the archives. Needs the sweep's lock.
    pub(super) fn archive(&self, files: &[&str]) -> Result<(), StorageError> {
        let mut days = BTreeMap::<u64, Vec<&str>>::new();
        for &file in files {
            if let Some(incarnation) = fenced_by(file) {
                days.entry(day_of(incarnation)).or_default().push(file);
            }
        }
        for (day, files) in days {
            let archive = archive_of(day);
            let written = self.0.append(&archive, format!("{}\n", files.join("\n")).as_bytes())?;
            written.sync_data().map_err(StorageError::of("write", &self.0.join(archive)))?;
            self.0.sync()?;
            files.iter().try_for_each(|file| self.0.remove(file))?;
        }
        self.drop_earliest_archives()
    }

    fn drop_earliest_archives(&self) -> Result<(), StorageError> {
        let day = |file: &String| file.strip_prefix("day.")?.parse().ok();
        let mut days: Vec<u64> = self.0.names()?.iter().filter_map(day).collect();
        days.sort_unstable();
        for archive in days.into_iter().rev().skip(ARCHIVES).map(archive_of) {
            let lines = self.0.read(&archive)?.unwrap_or_default();
            let newest = String::from_utf8_lossy(&lines).lines().filter_map(fenced_by).max();
            if let Some(newest) = newest
                && Some(newest) > self.horizon()?
            {
                self.0.write(HORIZON, newest.to_string().as_bytes())?;
            }
            self.0.remove(&archive)?;
        }
        Ok(())
    }

    fn horizon(&self) -> Result<Option<Incarnation>, StorageError> {
        let Some(text) = self.0.read(HORIZON)? else { return Ok(None) };
        let horizon = String::from_utf8_lossy(&text).parse().map_err(std::io::Error::other);
        horizon.map(Some).map_err(StorageError::of("read", &self.0.join(HORIZON)))
    }
}

fn released(incarnation: Incarnation) -> String {
    format!("{incarnation}.released")
}

fn sealed(incarnation: Incarnation) -> String {
    format!("{incarnation}.sealed")
}

pub(super) fn fenced_by(file: &str) -> Option<Incarnation> {
    file.split_once('.')?.0.parse().ok()
}

fn day_of(incarnation: Incarnation) -> u64 {
    incarnation.minted_at().since(Timestamp::from_millis(0)).as_secs() / DAY.as_secs()
}

fn archive_of(day: u64) -> String {
    format!("day.{day}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minted_on(day: u64) -> Incarnation {
        Incarnation::mint_at(Timestamp::from_millis(day * 86_400_000)).unwrap()
    }

    #[test]
    fn an_archived_fence_stands_and_keeps_no_other_id_out() {
        let dir = tempfile::tempdir().unwrap();
        let fences = Fences(PrivateDir::open(dir.path()).unwrap());
        let [ran, never_ran, earlier, same_day] = [100, 100, 99, 100].map(minted_on);
        fences.archive(&[&released(ran), &sealed(ran), &sealed(never_ran)]).unwrap();

        assert_eq!(fences.0.names().unwrap(), ["day.100"]);
        let found = [ran, never_ran, earlier, same_day].map(|it| fences.find(it).unwrap());
        assert_eq!(found, [Some(Fence::Released), Some(Fence::Sealed), None, None]);
    }

    #[test]
    fn past_the_last_archive_the_horizon_takes_over() {
        let dir = tempfile::tempdir().unwrap();
        let fences = Fences(PrivateDir::open(dir.path()).unwrap());
        let ids = Vec::from_iter((0..=ARCHIVES as u64).map(|day| minted_on(100 + day)));
        for &id in &ids {
            fences.0.append(&archive_of(day_of(id)), released(id).as_bytes()).unwrap();
        }
        fences.archive(&[]).unwrap();

        let found = [ids[0], ids[1], minted_on(101)].map(|it| fences.find(it).unwrap());
        assert_eq!(found, [Some(Fence::Expired), Some(Fence::Released), None]);
    }
}
