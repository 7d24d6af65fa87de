//! Transactions: any reads and one write, under a lock that a suspended process cannot keep.
//!
//! The kernel lock only makes processes queue. A waiter takes it away from a holder that makes no
//! progress, and what keeps that safe is the holder's *staging file*:
//!
//! 1. A transaction begins by making its staging file, and deleting every other.
//! 2. It reads.
//! 3. It commits by renaming its staging file into place.
//!
//! Of two that overlap, one has deleted the other's file. That one cannot commit, and starts again.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use exeunt_detached::report;
use exeunt_sys::Backoff;
use exeunt_sys::fs::{DirLock, LockKind, is_same_file, private_dir, private_file, unless_missing};
use serde::Serialize;

use super::dir::{Dir, change, encode};
use crate::Error;
use crate::limits::LOCK_TAKEOVER;

/// The directory of staging files, beside the lock.
pub(super) const STAGING: &str = "staging";

#[derive(Debug)]
pub(crate) struct Transaction {
    staged: PathBuf,
    is_committed: Cell<bool>,
    _lock: DirLock,
}

impl Dir {
    /// Runs `job` under the lock of that name, and again whenever the lock was taken away before its
    /// commit. Whatever else `job` writes must be safe to write late, and twice.
    pub(crate) fn transact<T>(
        &self,
        lock: &str,
        mut job: impl FnMut(&Transaction) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let lock = self.join(lock);
        let mut timeout = LOCK_TAKEOVER;
        while timeout < 2 * DirLock::TIMEOUT {
            let transaction = Transaction::begin(&self.sub(STAGING), &lock, timeout)?;
            match job(&transaction) {
                // On a disk so slow that every holder seems stuck, a longer wait lets one finish.
                Err(error) if !error.may_have_landed() && transaction.was_aborted() => timeout *= 2,
                result => return result,
            }
        }
        let cause = io::Error::new(io::ErrorKind::TimedOut, "other processes keep taking it over");
        Err(Error::cannot("lock", &lock)(cause))
    }
}

impl Transaction {
    fn begin(staging: &Dir, lock: &Path, timeout: Duration) -> Result<Self, Error> {
        let lock = take_or_replace(lock, staging, timeout)?;
        let name =
            format!("{:016x}", getrandom::u64().map_err(|e| Error::internal(e.to_string()))?);
        let staged = staging.join(&name);
        let create = || match private_file().open(&staged) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                make_dir(staging.path()).and_then(|()| private_file().open(&staged))
            }
            opened => opened,
        };
        create().map_err(Error::cannot("write", &staged))?;
        let transaction = Self { staged, is_committed: Cell::new(false), _lock: lock };

        // Repeat until no other entry is listed, since a transaction that removes a file adds a second.
        loop {
            let mut others = staging.names()?;
            others.retain(|other| *other != name);
            if others.is_empty() {
                return Ok(transaction);
            }
            for other in others.iter().map(|other| staging.join(other)) {
                delete(&other).map_err(Error::cannot("remove", &other))?;
            }
        }
    }

    /// Whether its write is in place, whatever has failed since.
    pub(crate) fn is_committed(&self) -> bool {
        self.is_committed.get()
    }

    fn was_aborted(&self) -> bool {
        !self.is_committed() && self.staged.try_exists().is_ok_and(|exists| !exists)
    }

    /// Commits by creating or replacing a record, durably.
    pub(crate) fn write(&self, dir: &Dir, name: &str, value: &impl Serialize) -> Result<(), Error> {
        let fill =
            |mut file: File| file.write_all(&encode(name, value)?).and_then(|()| file.sync_data());
        self.commit(&dir.join(name), fill).and_then(|()| dir.sync())
    }

    /// Like [`write`](Self::write), for a record that means nothing after a loss of power.
    pub(crate) fn write_unsynced(
        &self,
        dir: &Dir,
        name: &str,
        value: &impl Serialize,
    ) -> Result<(), Error> {
        self.commit(&dir.join(name), |mut file| file.write_all(&encode(name, value)?))
    }

    /// Commits by creating an empty file, durably.
    pub(crate) fn mark(&self, dir: &Dir, name: &str) -> Result<(), Error> {
        self.commit(&dir.join(name), |_| Ok(())).and_then(|()| dir.sync())
    }

    /// Commits by removing a file. It is moved into a directory that the next transaction deletes.
    pub(crate) fn remove(&self, dir: &Dir, name: &str) -> Result<(), Error> {
        let (path, trash) = (dir.join(name), self.staged.with_extension("removed"));
        let ready = make_dir(&trash).and_then(|()| fs::metadata(&self.staged));
        ready.map_err(Error::cannot("remove", &path))?;
        change("remove", &path, |path| self.rename(path, &trash.join(name)))?;
        delete(&trash).map_err(Error::cannot("remove", &path))
    }

    fn commit(&self, path: &Path, fill: impl FnOnce(File) -> io::Result<()>) -> Result<(), Error> {
        let filled = File::options().write(true).open(&self.staged).and_then(fill);
        filled.map_err(Error::cannot("write", path))?;
        change("write", path, |path| self.rename(&self.staged, path))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to).map(|()| self.is_committed.set(true))
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        report(unless_missing(fs::remove_file(&self.staged)), "remove a staging file");
    }
}

/// Waits for the lock. If one holder keeps it for all of `timeout`, its file is replaced with a new one.
fn take_or_replace(path: &Path, staging: &Dir, timeout: Duration) -> Result<DirLock, Error> {
    let cannot = || Error::cannot("lock", path);
    let mut file = private_file().open(path).map_err(cannot())?;
    let mut holder: Option<(Vec<String>, Instant, Backoff)> = None;
    loop {
        file = match DirLock::try_new(file, LockKind::Ofd).map_err(cannot())? {
            Ok(lock) => return Ok(lock),
            Err(busy) => busy,
        };
        let staged = staging.names()?;
        holder.take_if(|(seen, ..)| *seen != staged);
        let (_, since, backoff) =
            holder.get_or_insert_with(|| (staged, Instant::now(), DirLock::BACKOFF));
        if is_same_file(&file, path).map_err(cannot())? {
            if since.elapsed() < timeout {
                std::thread::sleep(backoff.next_delay());
                continue;
            }
            unless_missing(fs::remove_file(path)).map_err(cannot())?;
        }
        (file, holder) = (private_file().open(path).map_err(cannot())?, None);
    }
}

/// Creates no parent, so that a task which has been removed is not recreated.
fn make_dir(path: &Path) -> io::Result<()> {
    match private_dir().create(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        made => made,
    }
}

/// A directory that has just gained an entry is left for the next listing.
fn delete(path: &Path) -> io::Result<()> {
    let deleted = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    match deleted {
        Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(()),
        other => unless_missing(other).map(drop),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs `commit` in a transaction that another overtakes, and returns the record that stands.
    fn overtaken(commit: impl Fn(&Transaction, &Dir) -> Result<(), Error>) -> Option<String> {
        let scratch = tempfile::tempdir().unwrap();
        let dir = Dir(exeunt_sys::fs::PrivateDir::at(scratch.path()));
        let mut attempts = 0;
        let slow = dir.transact("lock", |slow| {
            attempts += 1;
            if dir.has("record")? {
                return Ok(());
            }
            dir.transact("lock", |fast| fast.write(&dir, "record", &"fast"))?;
            commit(slow, &dir)
        });
        slow.unwrap();
        assert_eq!((attempts, dir.sub(STAGING).names().unwrap()), (2, vec![]));
        dir.read("record").unwrap()
    }

    #[test]
    fn a_transaction_that_lost_its_lock_changes_nothing_and_starts_again() {
        assert_eq!(overtaken(|slow, dir| slow.write(dir, "record", &"slow")).unwrap(), "fast");
        assert_eq!(overtaken(|slow, dir| slow.mark(dir, "record")).unwrap(), "fast");
        assert_eq!(overtaken(|slow, dir| slow.remove(dir, "record")).unwrap(), "fast");
    }
}
