//! Locks that can be asked about without being taken, file events, and the uptime.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod other;

#[cfg(target_os = "linux")]
pub(crate) use linux::FileEvents;
#[cfg(not(target_os = "linux"))]
pub(crate) use other::FileEvents;

/// These are open-file-description locks. Like `flock`'s they belong to one opening of the file, so
/// they exclude within a process too. Unlike those, they can be tested.
fn control(file: &File, command: libc::c_int, kind: libc::c_short) -> io::Result<libc::c_short> {
    // SAFETY: `flock` is plain integers. Zeroes mean the whole file, and the pid that these need.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    lock.l_type = kind;
    // SAFETY: The descriptor is open, and both commands take a pointer to one `flock`.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(lock.l_type),
    }
}

const EXCLUSIVE: libc::c_short = libc::F_WRLCK as _;
const UNLOCKED: libc::c_short = libc::F_UNLCK as _;

pub(crate) fn try_lock(file: &File) -> io::Result<bool> {
    match control(file, libc::F_OFD_SETLK, EXCLUSIVE) {
        Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => {
            Ok(false)
        }
        taken => taken.map(|_| true),
    }
}

pub(crate) fn unlock(file: &File) -> io::Result<()> {
    control(file, libc::F_OFD_SETLK, UNLOCKED).map(drop)
}

pub(crate) fn is_locked(file: &File) -> io::Result<bool> {
    Ok(control(file, libc::F_OFD_GETLK, EXCLUSIVE)? != UNLOCKED)
}

/// How long the machine has been up, sleep included. Setting the wall clock does not change this.
pub(crate) fn uptime() -> Duration {
    #[cfg(target_os = "linux")]
    let clock = ClockId::Boottime;
    #[cfg(not(target_os = "linux"))]
    let clock = ClockId::Monotonic;
    clock_gettime(clock).try_into().unwrap_or_default()
}

/// Stops the process. Unlike `kill`, this stops the calling thread before it returns.
#[cfg(feature = "failpoints")]
pub(crate) fn suspend() -> io::Result<()> {
    // SAFETY: The signal runs no handler.
    match unsafe { libc::raise(libc::SIGSTOP) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
