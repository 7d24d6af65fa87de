//! Kernel locks on the files of a [`PrivateDir`]. A holder's death releases them.

use std::{
    fs::{self, File, TryLockError},
    io,
    os::unix::fs::MetadataExt,
    path::PathBuf,
    time::{Duration, Instant},
};

use exeunt_detached::report;

use crate::{PrivateDir, StorageError, dir::unless_missing};

/// How long a lock is waited for. Holders keep one for well under a second unless suspended.
const TIMEOUT: Duration = Duration::from_secs(30);

/// A held lock, released when dropped or when its process ends.
#[derive(Debug)]
pub struct DirLock {
    file: File,
    /// The file's path, if it exists only while it is held.
    temporary: Option<PathBuf>,
}

impl DirLock {
    /// The locked file.
    pub fn file(&self) -> &File {
        &self.file
    }
}

impl Drop for DirLock {
    fn drop(&mut self) {
        if let Some(path) = &self.temporary {
            report(unless_missing(fs::remove_file(path)), "remove a lock");
        }
        // Closing would not do: a child that another thread has forked shares the lock until it execs.
        report(self.file.unlock(), "release a lock");
    }
}

impl PrivateDir {
    /// Takes the kernel lock on that file, waiting up to 30 seconds for it.
    pub fn lock(&self, name: &str) -> Result<DirLock, StorageError> {
        self.lock_within(name, TIMEOUT)
    }

    /// As [`lock`](Self::lock), with a timeout of the caller's.
    pub fn lock_within(&self, name: &str, timeout: Duration) -> Result<DirLock, StorageError> {
        self.poll(name, timeout, Self::try_lock)
    }

    /// Takes the kernel lock on that file, unless somebody holds it.
    pub fn try_lock(&self, name: &str) -> Result<Option<DirLock>, StorageError> {
        let file = self.file(name)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(DirLock { file, temporary: None })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => {
                Err(StorageError::of("lock", &self.join(name))(cause))
            }
        }
    }

    /// As [`lock`](Self::lock), but the file is removed when the lock is released, so
    /// that a lock for each name or key leaves nothing behind.
    pub(crate) fn lock_temporary_file(&self, name: &str) -> Result<DirLock, StorageError> {
        self.poll(name, TIMEOUT, Self::try_lock_temporary_file)
    }

    pub(crate) fn try_lock_temporary_file(
        &self,
        name: &str,
    ) -> Result<Option<DirLock>, StorageError> {
        let Some(mut lock) = self.try_lock(name)? else { return Ok(None) };
        // The last holder may have removed the file between our open and our lock.
        let path = self.join(name);
        let is_current = lock.file.metadata().and_then(|held| {
            Ok(unless_missing(fs::metadata(&path))?.is_some_and(|named| named.ino() == held.ino()))
        });
        if !is_current.map_err(StorageError::of("lock", &path))? {
            return Ok(None);
        }
        lock.temporary = Some(path);
        Ok(Some(lock))
    }

    /// `flock` has no timeout of its own.
    fn poll(
        &self,
        name: &str,
        timeout: Duration,
        try_lock: fn(&Self, &str) -> Result<Option<DirLock>, StorageError>,
    ) -> Result<DirLock, StorageError> {
        let (began, mut pause) = (Instant::now(), Duration::from_micros(50));
        loop {
            if let Some(lock) = try_lock(self, name)? {
                return Ok(lock);
            }
            if began.elapsed() >= timeout {
                let cause = io::Error::new(io::ErrorKind::TimedOut, "another process holds it");
                return Err(StorageError::of("lock", &self.join(name))(cause));
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(5));
        }
    }
}
