//! A directory of task records: [`PrivateDir`] with this crate's errors and failpoints.
//!
//! | Failpoint | Reached |
//! |---|---|
//! | `task-write` | before and after each change to a file |
//! | `task-turn`, `task-completion`, `task-outcome` and so on | before a record of that name is written |
//! | `task-lock` | before the attach lock is tried |
//! | `task-settled` | between settling the children and the last check for a cancel |
//! | `task-publish`, `task-published` | before and after the rename that makes a task exist |

use std::path::{Path, PathBuf};
use std::{fs, io};

use exeunt_sys::failpoint::reach;
use exeunt_sys::fs::{DirLock, LockKind, PrivateDir, private_dir, private_file, unless_missing};
use exeunt_sys::record::{self, DecodeError};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::task::{SPEC, Spec};
use crate::{Error, TaskId};

/// The format of a task with a schedule. A build that reads only format 1 would run it at once.
const SCHEDULED_FORMAT: u32 = 2;

#[derive(Debug, Clone)]
pub(crate) struct Dir(pub(crate) PrivateDir);

impl Dir {
    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub(crate) fn sub(&self, name: &str) -> Self {
        Self(PrivateDir::at(self.join(name)))
    }

    /// Creates it and its parents, unless they exist.
    pub(crate) fn create(&self) -> Result<(), Error> {
        change("create", self.path(), |path| private_dir().recursive(true).create(path))
    }

    /// Creates a directory in this one, which must exist.
    pub(crate) fn create_sub(&self, name: &str) -> Result<(), Error> {
        change("create", &self.join(name), |path| private_dir().create(path))
    }

    pub(crate) fn has(&self, name: &str) -> Result<bool, Error> {
        Ok(self.0.has(name)?)
    }

    /// The names of its entries, in no order. A missing directory has none.
    pub(crate) fn names(&self) -> Result<Vec<String>, Error> {
        match self.0.names() {
            Err(error) if error.cause().kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            names => Ok(names?),
        }
    }

    /// The entries that are named for a task, oldest first.
    pub(crate) fn ids(&self) -> Result<Vec<TaskId>, Error> {
        let mut ids: Vec<_> = self.names()?.iter().filter_map(|name| name.parse().ok()).collect();
        ids.sort_unstable();
        Ok(ids)
    }

    /// Counts the records `name(0)`, `name(1)` and so on by binary search. They must be created in
    /// that order and never removed.
    pub(crate) fn count(&self, name: impl Fn(u32) -> String) -> Result<u32, Error> {
        let (mut at_least, mut at_most) = (0, 0);
        while self.has(&name(at_most))? {
            (at_least, at_most) = (at_most + 1, at_most * 2 + 1);
        }
        while at_least < at_most {
            let middle = at_least.midpoint(at_most);
            if self.has(&name(middle))? { at_least = middle + 1 } else { at_most = middle }
        }
        Ok(at_least)
    }

    pub(crate) fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Error> {
        let Some(stored) = self.0.read(name)? else { return Ok(None) };
        let newest = if name == SPEC { SCHEDULED_FORMAT } else { record::FORMAT };
        record::decode_up_to(newest, &stored).map(Some).map_err(|error| match error {
            DecodeError::Damaged(cause) => Error::damaged(self.join(name), cause),
            DecodeError::Newer(format) => Error::NewerFormat { path: self.join(name), format },
        })
    }

    /// Reads a record that must exist.
    pub(crate) fn require<T: DeserializeOwned>(&self, name: &str) -> Result<T, Error> {
        self.read(name)?.ok_or_else(|| Error::damaged(self.join(name), "it is missing"))
    }

    /// Creates or replaces a record, durably. A lock must make the caller its only writer.
    pub(crate) fn write(&self, name: &str, value: &impl Serialize) -> Result<(), Error> {
        self.replace(name, encode(name, value), true)?;
        self.sync()
    }

    /// Like [`write`](Self::write), for a task's own record.
    pub(crate) fn write_spec(&self, spec: &Spec) -> Result<(), Error> {
        let format = if spec.schedule.is_default() { record::FORMAT } else { SCHEDULED_FORMAT };
        self.replace(SPEC, encode_as(format, SPEC, spec), true)?;
        self.sync()
    }

    /// Like [`write`](Self::write), for a record that means nothing after a loss of power.
    pub(crate) fn write_unsynced(&self, name: &str, value: &impl Serialize) -> Result<(), Error> {
        self.replace(name, encode(name, value), false)
    }

    fn replace(&self, name: &str, line: io::Result<Vec<u8>>, sync: bool) -> Result<(), Error> {
        let path = self.join(name);
        let line = line.map_err(Error::cannot("write", &path))?;
        let staged = if sync { self.0.stage_durably(&line) } else { self.0.stage(&line) }?;
        change("write", &path, |_| staged.publish(name).map_err(|error| error.into_parts().2))
    }

    /// Creates an empty file as a flag. It is durable after a [`sync`](Self::sync).
    pub(crate) fn mark(&self, name: &str) -> Result<(), Error> {
        change("write", &self.join(name), |path| private_file().open(path))
    }

    pub(crate) fn remove(&self, name: &str) -> Result<(), Error> {
        change("remove", &self.join(name), |path| unless_missing(fs::remove_file(path)))
    }

    pub(crate) fn remove_all(&self) -> Result<(), Error> {
        change("remove", self.path(), |path| unless_missing(fs::remove_dir_all(path)))
    }

    pub(crate) fn move_to(&self, target: &Self) -> Result<(), Error> {
        change("move", self.path(), |path| fs::rename(path, target.path()))
    }

    /// Makes its entries durable.
    pub(crate) fn sync(&self) -> Result<(), Error> {
        Ok(self.0.sync()?)
    }

    pub(crate) fn try_lock(&self, name: &str) -> Result<Option<DirLock>, Error> {
        Ok(self.0.try_lock_as(name, LockKind::Ofd)?)
    }

    /// Takes a lock that any number may hold, to show that this process lives.
    pub(crate) fn lock_shared(&self, name: &str) -> Result<DirLock, Error> {
        Ok(self.0.lock_as(name, LockKind::Shared, DirLock::TIMEOUT)?)
    }

    pub(crate) fn is_locked(&self, name: &str) -> Result<bool, Error> {
        Ok(self.0.is_locked(name)?)
    }
}

pub(super) fn encode(name: &str, value: &impl Serialize) -> io::Result<Vec<u8>> {
    encode_as(record::FORMAT, name, value)
}

fn encode_as(format: u32, name: &str, value: &impl Serialize) -> io::Result<Vec<u8>> {
    reach(&format!("task-{}", name.split('.').next().unwrap_or(name)))?;
    record::encode_as(format, value)
}

/// Makes a change to a file, between two failpoints.
pub(super) fn change<T>(
    action: &'static str,
    path: &Path,
    make: impl FnOnce(&Path) -> io::Result<T>,
) -> Result<(), Error> {
    let made = reach("task-write").and_then(|()| make(path)).and_then(|_| reach("task-write"));
    made.map_err(Error::cannot(action, path))
}
