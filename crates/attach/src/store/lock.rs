//! Kernel locks, which end with the process that holds them.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use exeunt_detached::report;

use super::dir::{private, unless_missing};
use crate::limits::LOCK_PATIENCE;
use crate::{Error, os};

#[derive(Debug)]
pub(crate) struct Lock(File);

impl Lock {
    pub(crate) fn try_take(path: &Path) -> Result<Option<Self>, Error> {
        Self::take_within(path, Duration::ZERO)
    }

    /// Waits for a lock that is only ever held briefly.
    pub(crate) fn take(path: &Path) -> Result<Self, Error> {
        let stuck = || io::Error::new(io::ErrorKind::TimedOut, "another process holds it");
        Self::take_within(path, LOCK_PATIENCE)?.ok_or_else(|| Error::cannot("lock", path)(stuck()))
    }

    fn take_within(path: &Path, timeout: Duration) -> Result<Option<Self>, Error> {
        let take = || {
            let (mut file, began) = (private().open(path)?, Instant::now());
            loop {
                match Self::try_on(file)? {
                    Ok(lock) => return Ok(Some(lock)),
                    Err(_) if began.elapsed() >= timeout => return Ok(None),
                    Err(busy) => file = busy,
                }
                Self::pause(began.elapsed());
            }
        };
        take().map_err(Error::cannot("lock", path))
    }

    /// Gives the file back if another holds its lock.
    pub(super) fn try_on(file: File) -> io::Result<Result<Self, File>> {
        Ok(if os::try_lock(&file)? { Ok(Self(file)) } else { Err(file) })
    }

    /// Sleeps between tries. The kernel's own wait has no timeout, and the holder may be suspended.
    pub(super) fn pause(waited: Duration) {
        std::thread::sleep((waited / 4).clamp(Duration::from_micros(50), Duration::from_millis(5)));
    }

    /// Takes nothing, so it can make nobody fail to take the lock, and wakes no watcher.
    pub(crate) fn is_held(path: &Path) -> Result<bool, Error> {
        let held = unless_missing(File::open(path).and_then(|file| os::is_locked(&file)));
        Ok(held.map_err(Error::cannot("read", path))?.unwrap_or(false))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing would not do: a child that another thread has forked shares the lock until it execs.
        report(os::unlock(&self.0), "release a lock");
    }
}
