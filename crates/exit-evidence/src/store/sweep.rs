//! Weekly expiry: archives fences, and removes old keys, names and the leftovers of crashes.
//!
//! Each sweep lists the files that exist, and the next one, at least [`RETENTION`] later, removes those
//! on that list. So no file's age is read, and the interval must pass on both the wall clock and
//! the uptime.

use std::{io::Read, os::unix::fs::FileExt, time::Duration};

use exeunt_detached::report;
use exeunt_sys::fs::{LockKind, STAGING_PREFIX};
use exeunt_sys::time::uptime;
use serde::{Deserialize, Serialize};

use super::{
    CLAIM, SPARE, Store,
    fences::{RETENTION, fenced_by},
    keys::Keys,
    names::Names,
};
use crate::{Detail, DirLock, Incarnation, PrivateDir, Reason, StorageError, Timestamp};

/// The sweep's lock file, which also stores the [`Timer`].
const TIMER: &str = "sweep";
/// The names of the files that the last sweep found, one to a line.
const EXPIRING: &str = "expiring";

/// The time since the last sweep, and the clocks as they stood when it was last brought up to date.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Timer {
    elapsed: Duration,
    wall: Timestamp,
    uptime: Duration,
}

impl Timer {
    fn start() -> Self {
        Self { elapsed: Duration::ZERO, wall: Timestamp::now(), uptime: uptime() }
    }

    /// Adds only the time that both clocks agree has passed. A lower uptime is that of a new boot.
    fn advanced_to(self, now: Self) -> Self {
        let up = now.uptime.checked_sub(self.uptime).unwrap_or(now.uptime);
        Self { elapsed: self.elapsed.saturating_add(up.min(now.wall.since(self.wall))), ..now }
    }

    fn load(lock: &DirLock) -> std::io::Result<Option<Self>> {
        let mut stored = Vec::new();
        lock.file().read_to_end(&mut stored)?;
        // A damaged timer restarts, which only keeps files for longer.
        Ok(serde_json::from_slice(&stored).ok())
    }

    fn store(self, lock: &DirLock) -> std::io::Result<()> {
        let line = format!("{:<160}\n", serde_json::to_string(&self)?);
        lock.file().write_all_at(line.as_bytes(), 0)
    }
}

impl<D: Detail> Store<D> {
    /// Removes the keys and names of runs that were released at least seven days ago, and the
    /// leftovers of crashes. [`tidy`](Self::tidy) calls it.
    ///
    /// About once a week it reads the whole store, and otherwise it returns at once. The days count
    /// only as far as the wall clock and the system's uptime agree on them.
    pub fn sweep(&self) -> Result<(), StorageError> {
        let Some(lock) = self.root.try_lock(TIMER)? else { return Ok(()) };
        let path = self.root.join(TIMER);
        let failed = || StorageError::of("write", &path);
        let now = Timer::start();
        let timer = Timer::load(&lock).map_err(failed())?.map_or(now, |it| it.advanced_to(now));
        if timer.elapsed < RETENTION {
            return timer.store(&lock).map_err(failed());
        }

        let expired = self.root.read(EXPIRING)?.unwrap_or_default();
        let expired = String::from_utf8_lossy(&expired);
        report(self.expire(&Vec::from_iter(expired.lines())), "expire fences and keys");

        // The timer restarts after the listing and before the list is stored, so no crash shortens
        // the wait.
        let mut expiring = Vec::new();
        for dir in self.written_dirs() {
            let can_expire =
                |file: &String| file.starts_with(STAGING_PREFIX) || fenced_by(file).is_some();
            expiring.extend(dir.names()?.into_iter().filter(can_expire));
        }
        Timer::start().store(&lock).and_then(|()| lock.file().sync_data()).map_err(failed())?;
        self.root.write(EXPIRING, expiring.join("\n").as_bytes())
    }

    fn written_dirs(&self) -> [&PrivateDir; 6] {
        [&self.root, &self.unpinned, &self.pinned, &self.keys.0, &self.fences.0, &self.order.0]
    }

    fn expire(&self, files: &[&str]) -> Result<(), StorageError> {
        let mut fences = Vec::new();
        for &file in files.iter().filter(|file| !file.contains('/')) {
            if file.starts_with(STAGING_PREFIX) || file.ends_with(CLAIM) {
                self.written_dirs().iter().try_for_each(|dir| dir.remove(file))?;
            } else if let Some(of) = file.strip_suffix(SPARE) {
                if of.parse().is_ok_and(|of| self.needs_no_spare(of)) {
                    [&self.unpinned, &self.pinned].iter().try_for_each(|dir| dir.remove(file))?;
                }
            } else if self.fences.0.has(file)? {
                fences.push(file);
            }
        }
        self.fences.archive(&fences)?;
        self.expire_keys()?;
        self.expire_names()?;
        for lock in self.locks.names()? {
            drop(self.locks.try_lock_as(&lock, LockKind::Temporary)?);
        }
        self.repair_order()
    }

    fn needs_no_spare(&self, of: Incarnation) -> bool {
        match self.read(of) {
            Ok(record) => record.receipt.is_some(),
            Err(reason) => reason == Reason::NoRecord,
        }
    }

    fn expire_keys(&self) -> Result<(), StorageError> {
        for file in self.keys.0.names()?.iter().filter(|name| !name.starts_with(STAGING_PREFIX)) {
            let is_expired = || match report(self.keys.read(file), "expire a key").flatten() {
                Some(used) => self.has_expired(used.id.incarnation()),
                None => Ok(false),
            };
            self.remove_if(&self.keys.0, file, &Keys::lock(file), is_expired)?;
        }
        Ok(())
    }

    /// A name that has had several runs is kept for good, so that none of the older ones, which a
    /// ledger may hold, is ever taken for its newest.
    fn expire_names(&self) -> Result<(), StorageError> {
        for name in self.names.all()? {
            let is_expired = || match self.names.last(&name)? {
                Some(run) => Ok(self.has_expired(run)? && self.names.previous(&name)?.is_none()),
                None => Ok(false),
            };
            self.remove_if(&self.names.0, name.as_str(), &Names::lock(&name), is_expired)?;
        }
        Ok(())
    }

    /// Removes an expired file. A claim may replace it at any time, so it is checked again under
    /// its lock.
    fn remove_if(
        &self,
        dir: &PrivateDir,
        file: &str,
        lock: &str,
        is_expired: impl Fn() -> Result<bool, StorageError>,
    ) -> Result<(), StorageError> {
        if is_expired()?
            && let Some(_lock) = self.locks.try_lock_as(lock, LockKind::Temporary)?
            && is_expired()?
        {
            dir.remove(file)?;
        }
        Ok(())
    }

    fn has_expired(&self, run: Incarnation) -> Result<bool, StorageError> {
        Ok(!self.holds(run)? && !self.fences.is_recent(run)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step is the hour on the wall clock, and the hours since the boot.
    fn check(steps: &[(u64, u64)], hours: u64) {
        let read = |&(wall, up): &(u64, u64)| Timer {
            elapsed: Duration::ZERO,
            wall: Timestamp::from_millis(wall * 3_600_000),
            uptime: Duration::from_hours(up),
        };
        let timer = steps.iter().map(read).reduce(Timer::advanced_to).unwrap();
        assert_eq!(timer.elapsed, Duration::from_hours(hours));
    }

    #[test]
    fn time_counts_as_far_as_both_clocks_agree() {
        check(&[(100, 1), (105, 6), (107, 8)], 7);
        check(&[(100, 1), (9000, 2), (102, 3), (103, 4)], 2);
        check(&[(100, 1), (101, 9000)], 1);
    }

    #[test]
    fn a_new_boot_counts_its_own_uptime() {
        check(&[(100, 50), (9000, 3)], 3);
    }
}
