//! File locks, which the kernel releases when their holder dies.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use exeunt_detached::report;

use super::{PrivateDir, StorageError, unless_missing};
use crate::Backoff;

/// Which kernel lock to take. All users of a file must agree: on Linux `flock` and open-file-description
/// locks do not exclude each other. Each kind also excludes other threads of the same process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LockKind {
    /// `flock`.
    Flock,
    /// `flock` on a file that is removed on release, so that a lock for each name leaves nothing behind.
    Temporary,
    /// An open-file-description lock, which [`PrivateDir::is_locked`] can test without taking it.
    Ofd,
    /// The same, which any number may hold at once.
    Shared,
}

/// A held lock on a file of a [`PrivateDir`]. Dropping it releases the lock.
#[derive(Debug)]
pub struct DirLock {
    file: File,
    kind: LockKind,
    remove_on_drop: Option<PathBuf>,
}

impl DirLock {
    /// The default wait for a lock. Holders keep one for well under a second unless suspended.
    pub const TIMEOUT: Duration = Duration::from_secs(30);
    /// The pauses between tries. The kernel's own wait has no timeout, so locks are polled.
    pub const BACKOFF: Backoff = Backoff::new(Duration::from_micros(50), Duration::from_millis(5));

    /// Locks an open file, or returns the file if somebody else holds its lock.
    pub fn try_new(file: File, kind: LockKind) -> io::Result<Result<Self, File>> {
        let mode = if kind == LockKind::Shared { libc::F_RDLCK } else { libc::F_WRLCK };
        let locked = match kind {
            LockKind::Flock | LockKind::Temporary => file.try_lock(),
            LockKind::Ofd | LockKind::Shared => {
                match ofd(&file, libc::F_OFD_SETLK, mode as _, None) {
                    Err(error)
                        if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) =>
                    {
                        Err(TryLockError::WouldBlock)
                    }
                    locked => locked.map(drop).map_err(TryLockError::Error),
                }
            }
        };
        match locked {
            Ok(()) => Ok(Ok(Self { file, kind, remove_on_drop: None })),
            Err(TryLockError::WouldBlock) => Ok(Err(file)),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// The locked file.
    pub fn file(&self) -> &File {
        &self.file
    }
}

impl Drop for DirLock {
    fn drop(&mut self) {
        if let Some(path) = &self.remove_on_drop {
            report(unless_missing(fs::remove_file(path)), "remove a lock");
        }
        // Closing is not enough: a child that another thread has forked shares the lock until it execs.
        let unlocked = match self.kind {
            LockKind::Flock | LockKind::Temporary => self.file.unlock(),
            LockKind::Ofd | LockKind::Shared => {
                ofd(&self.file, libc::F_OFD_SETLK, libc::F_UNLCK as _, None).map(drop)
            }
        };
        report(unlocked, "release a lock");
    }
}

impl PrivateDir {
    /// Takes the `flock` of that file, or with `"."` of the directory, waiting up to 30 seconds.
    pub fn lock(&self, name: &str) -> Result<DirLock, StorageError> {
        self.lock_within(name, DirLock::TIMEOUT)
    }

    /// Like [`lock`](Self::lock), with the given timeout.
    pub fn lock_within(&self, name: &str, timeout: Duration) -> Result<DirLock, StorageError> {
        self.lock_as(name, LockKind::Flock, timeout)
    }

    /// Takes the `flock` of that file, unless somebody holds it.
    pub fn try_lock(&self, name: &str) -> Result<Option<DirLock>, StorageError> {
        self.try_lock_as(name, LockKind::Flock)
    }

    /// Like [`lock_within`](Self::lock_within), for any kind of lock.
    pub fn lock_as(
        &self,
        name: &str,
        kind: LockKind,
        timeout: Duration,
    ) -> Result<DirLock, StorageError> {
        let (began, mut backoff) = (Instant::now(), DirLock::BACKOFF);
        loop {
            if let Some(lock) = self.try_lock_as(name, kind)? {
                return Ok(lock);
            }
            if began.elapsed() >= timeout {
                let cause = io::Error::new(io::ErrorKind::TimedOut, "another process holds it");
                return Err(StorageError::of("lock", &self.join(name))(cause));
            }
            std::thread::sleep(backoff.next_delay());
        }
    }

    /// Like [`try_lock`](Self::try_lock), for any kind of lock.
    pub fn try_lock_as(&self, name: &str, kind: LockKind) -> Result<Option<DirLock>, StorageError> {
        let path = self.join(name);
        let take = || {
            let file = if name == "." {
                File::open(&path)
            } else {
                super::private_file().read(true).open(&path)
            };
            let Ok(mut lock) = DirLock::try_new(file?, kind)? else { return Ok(None) };
            if kind == LockKind::Temporary {
                // The last holder may have removed the file between our open and our lock.
                if !is_same_file(&lock.file, &path)? {
                    return Ok(None);
                }
                lock.remove_on_drop = Some(path.clone());
            }
            Ok(Some(lock))
        };
        take().map_err(StorageError::of("lock", &path))
    }

    /// Whether somebody holds that file's [`LockKind::Ofd`] or [`LockKind::Shared`] lock. This takes no
    /// lock, and causes no file event.
    pub fn is_locked(&self, name: &str) -> Result<bool, StorageError> {
        let path = self.join(name);
        let found =
            File::open(&path).and_then(|it| ofd(&it, libc::F_OFD_GETLK, libc::F_WRLCK as _, None));
        let found = unless_missing(found).map_err(StorageError::of("read", &path))?;
        Ok(found.is_some_and(|kind| kind != libc::F_UNLCK as libc::c_short))
    }

    /// Takes a shared lock on one number within this directory, for as long as any copy of the file is open.
    ///
    /// It writes nothing, so it works on a full disk, and it never waits.
    pub fn lock_number(&self, number: u64) -> Result<File, StorageError> {
        let lock =
            |dir| ofd(&dir, libc::F_OFD_SETLK, libc::F_RDLCK as _, Some(number)).map(|_| dir);
        File::open(self.path()).and_then(lock).map_err(StorageError::of("lock", self.path()))
    }

    /// Whether somebody has [locked that number](Self::lock_number).
    pub fn is_number_locked(&self, number: u64) -> Result<bool, StorageError> {
        let test = |dir| ofd(&dir, libc::F_OFD_GETLK, libc::F_WRLCK as _, Some(number));
        let found = File::open(self.path()).and_then(test);
        Ok(found.map_err(StorageError::of("read", self.path()))? != libc::F_UNLCK as libc::c_short)
    }
}

/// Whether `path` still names the open `file`.
pub fn is_same_file(file: &File, path: &Path) -> io::Result<bool> {
    let (open, named) = (file.metadata()?, unless_missing(fs::metadata(path))?);
    Ok(named.is_some_and(|named| named.ino() == open.ino()))
}

/// Sets or tests an open-file-description lock on one byte or the whole file, and returns the resulting lock
/// type. Only the low 62 bits of `byte` count.
#[expect(unsafe_code, reason = "rustix does not wrap these commands")]
fn ofd(
    file: &File,
    command: libc::c_int,
    kind: libc::c_short,
    byte: Option<u64>,
) -> io::Result<libc::c_short> {
    // SAFETY: `flock` is plain integers. Zeroes mean the whole file, and the pid that these locks need.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    lock.l_type = kind;
    if let Some(byte) = byte {
        (lock.l_start, lock.l_len) = ((byte % (1 << 62)).cast_signed(), 1);
    }
    // SAFETY: The descriptor is open, and both commands take a pointer to one `flock`.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(lock.l_type),
    }
}
