//! macOS: `libproc`. It has no pidfd, no subreaper and no parent-death signal.

use std::ops::RangeInclusive;
use std::os::fd::{BorrowedFd, RawFd};
use std::ptr;

use super::{check_then_kill, result};
use crate::{Errno, ProcessId, Signal};

pub(crate) const HAS_SUBREAPERS: bool = false;

/// Room for the processes that start between counting them and listing them.
const LISTING_SLACK: usize = 256;

pub(crate) fn last_signal() -> i32 {
    libc::SIGUSR2
}

pub(crate) fn real_time_signals() -> Option<RangeInclusive<i32>> {
    None
}

pub(crate) fn all_pids() -> Result<Vec<u32>, Errno> {
    // SAFETY: given no buffer, the call only counts.
    let expected = result(unsafe { libc::proc_listallpids(ptr::null_mut(), 0) })?;
    let mut pids = vec![0_u32; expected as usize + LISTING_SLACK];
    let bytes = size_of_val(pids.as_slice()) as i32;
    // SAFETY: `pids` has room for the `bytes` that the call may write.
    let listed = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), bytes) };
    // We are in the list ourselves, so an empty one is a failure.
    if listed <= 0 {
        return Err(Errno::last());
    }
    if listed as usize >= pids.len() {
        return Err(Errno::new(libc::EAGAIN));
    }
    pids.truncate(listed as usize);
    Ok(pids)
}

pub(crate) fn hides_processes() -> bool {
    false
}

/// macOS has no lists of children to identify it by, so the signal is refused.
pub(crate) fn kill_hidden(_pid: u32, _ancestor: u32, _signal: Signal) -> Result<(), Errno> {
    Err(Errno::PERM)
}

/// Only a handover needs this, and that takes pidfds.
pub(crate) fn open_slave(_master: BorrowedFd<'_>) -> Result<std::os::fd::OwnedFd, Errno> {
    Err(Errno::new(libc::ENOTSUP))
}

pub(crate) fn status_of_other(
    _id: ProcessId,
    _pidfd: BorrowedFd<'_>,
) -> Option<std::process::ExitStatus> {
    None
}

pub(crate) fn is_sending_a_signal(_pid: u32) -> Option<bool> {
    None
}

pub(crate) fn lists_children() -> bool {
    false
}

pub(crate) fn children(_pid: u32) -> Result<Vec<u32>, Errno> {
    Err(Errno::new(libc::ENOTSUP))
}

pub(crate) fn kill_exactly(id: ProcessId, whole_group: bool, signal: Signal) -> Result<(), Errno> {
    check_then_kill(id, whole_group, signal)
}

/// Orphans go to launchd whatever we ask.
pub(crate) fn set_subreaper(_on: bool) -> Result<(), Errno> {
    Ok(())
}

/// `FIONREAD` counts only on the reading end here, but `fstat` counts on either.
pub(crate) fn unread_in_pipe(write_end: BorrowedFd<'_>) -> rustix::io::Result<u64> {
    Ok(rustix::fs::fstat(write_end)?.st_size.unsigned_abs())
}

// What follows runs between fork and exec, where nothing may allocate or take a lock.

pub(super) fn die_with_parent_thread() -> Result<(), Errno> {
    Ok(())
}

pub(super) fn restore_default_action(signal: i32) -> Result<(), Errno> {
    // SAFETY: `SIG_DFL` runs no code of ours.
    match unsafe { libc::signal(signal, libc::SIG_DFL) } {
        libc::SIG_ERR => Err(Errno::last()),
        _ => Ok(()),
    }
}

/// # Safety
/// Nothing may use or close a descriptor from `first` up afterwards.
pub(super) unsafe fn close_from(first: RawFd) -> Result<(), Errno> {
    // SAFETY: the call takes nothing and touches no memory.
    for fd in first..result(unsafe { libc::getdtablesize() })? {
        // SAFETY: the caller gives the descriptor up. Most are not open, which is harmless.
        unsafe { libc::close(fd) };
    }
    Ok(())
}
