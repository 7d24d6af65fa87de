//! The system calls. All `unsafe` code, and all that differs between platforms, is here.
#![allow(unsafe_code)]

pub(crate) mod fork;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod platform;

use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::ptr;

pub(crate) use exeunt_sys::process::{ProcessInfo, pidfd};
use nix::sys::signal::{SigSet, SigmaskHow, Signal::SIGTTOU};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub(crate) use self::platform::{
    HAS_SUBREAPERS, all_pids, children, hides_processes, is_sending_a_signal, kill_exactly,
    kill_hidden, last_signal, lists_children, open_slave, real_time_signals, set_subreaper,
    status_of_other, unread_in_pipe,
};
use crate::{Errno, ProcessId, Signal, Target};

/// Describes the process that has this pid now.
pub(crate) fn probe(pid: u32) -> Result<Option<ProcessInfo>, Errno> {
    if checked(pid).is_ok() { Ok(exeunt_sys::process::probe(pid)?) } else { Ok(None) }
}

/// The table entry of exactly that process, or `None` if it has been reaped.
pub(crate) fn find(id: ProcessId) -> Result<Option<ProcessInfo>, Errno> {
    Ok(probe(id.pid)?.filter(|row| row.id() == id))
}

/// Refuses the numbers that system calls take to mean "myself", "my group" or "everyone".
fn checked(pid: u32) -> Result<Pid, Errno> {
    i32::try_from(pid).ok().and_then(Pid::from_raw).ok_or(Errno::SRCH)
}

fn result<T: PartialOrd + Default>(returned: T) -> Result<T, Errno> {
    if returned < T::default() { Err(Errno::last()) } else { Ok(returned) }
}

/// Sends a signal. The caller must ensure that the id has not been reused.
pub(crate) fn kill(target: Target, signal: Signal) -> Result<(), Errno> {
    let value = match target {
        Target::Process(pid) => checked(pid)?.as_raw_pid(),
        // To `kill`, -1 is every process that the user may signal.
        Target::Group(1) => return Err(Errno::new(libc::EINVAL)),
        Target::Group(id) => -checked(id)?.as_raw_pid(),
    };
    // SAFETY: the call takes two integers and touches no memory.
    result(unsafe { libc::kill(value, signal.number()) }).map(drop)
}

/// Goes through libc because rustix panics on the 0 that a kernel thread gives.
pub(crate) fn group_of(pid: u32) -> Result<u32, Errno> {
    // SAFETY: the call takes an integer and touches no memory.
    result(unsafe { libc::getpgid(checked(pid)?.as_raw_pid()) }).map(i32::cast_unsigned)
}

/// Goes through libc for the same reason as [`group_of`].
pub(crate) fn session_of(pid: u32) -> Result<u32, Errno> {
    // SAFETY: the call takes an integer and touches no memory.
    result(unsafe { libc::getsid(checked(pid)?.as_raw_pid()) }).map(i32::cast_unsigned)
}

pub(crate) fn own_session() -> Option<u32> {
    session_of(std::process::id()).ok()
}

/// The status of a child that has exited. It stays a zombie, so its pid stays ours.
pub(crate) fn peek(pid: u32) -> Result<Option<ExitStatus>, Errno> {
    wait(pid, WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT)
}

/// The status of a child that has exited. Its pid is then free for anyone.
pub(crate) fn try_reap(pid: u32) -> Result<Option<ExitStatus>, Errno> {
    wait(pid, WaitIdOptions::NOHANG)
}

/// The signal that has suspended a child, once for each suspension.
pub(crate) fn take_suspension(pid: u32) -> Result<Option<i32>, Errno> {
    match waitid(WaitId::Pid(checked(pid)?), WaitIdOptions::STOPPED | WaitIdOptions::NOHANG) {
        Ok(found) => Ok(found.and_then(|found| found.stopping_signal())),
        // A zombie does not count as a child unless its exit is asked for.
        Err(rustix::io::Errno::CHILD) => Ok(None),
        Err(errno) => Err(Errno::of(errno)),
    }
}

/// Whether this process certainly has no child, running or not. This needs no `/proc`.
pub(crate) fn is_childless() -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    matches!(waitid(WaitId::All, options), Err(rustix::io::Errno::CHILD))
}

/// Puts a group in the foreground of our controlling terminal, even from the background.
pub(crate) fn set_foreground(terminal: BorrowedFd<'_>, group: u32) -> Result<(), Errno> {
    let group = checked(group)?;
    let mask = SigSet::from(SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK).map_err(from_nix)?;
    let set = rustix::termios::tcsetpgrp(terminal, group).map_err(Errno::of);
    mask.thread_set_mask().map_err(from_nix).and(set)
}

/// For a session's leader: takes the controlling terminal from all of the session, and sends its
/// foreground group `HUP` and `CONT`. Descriptors that are open go on working.
pub(crate) fn give_up_terminal() -> Result<(), Errno> {
    let flags = OFlags::RDONLY | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let terminal = rustix::fs::open(c"/dev/tty", flags, Mode::empty()).map_err(Errno::of)?;
    // SAFETY: the descriptor is open, and the request takes no argument.
    result(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCNOTTY as _) }).map(drop)
}

fn from_nix(errno: nix::errno::Errno) -> Errno {
    Errno::new(errno as i32)
}

/// Blocks until a child has exited, and leaves it a zombie.
pub(crate) fn wait_for_exit(pid: u32) -> Result<(), Errno> {
    wait(pid, WaitIdOptions::NOWAIT).map(drop)
}

fn wait(pid: u32, options: WaitIdOptions) -> Result<Option<ExitStatus>, Errno> {
    let pid = checked(pid)?;
    let found =
        rustix::io::retry_on_intr(|| waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | options));
    // A child that asks to be traced reports its stops as well, and those are no exits.
    Ok(found.map_err(Errno::of)?.and_then(|found| {
        let signalled = found.terminating_signal().map(|signal| killed_by(signal, found.dumped()));
        found.exit_status().map(exited_with).or(signalled)
    }))
}

pub(crate) fn exited_with(code: i32) -> ExitStatus {
    ExitStatus::from_raw((code & 0xff) << 8)
}

pub(crate) fn killed_by(signal: i32, core_dumped: bool) -> ExitStatus {
    ExitStatus::from_raw(signal & 0x7f | i32::from(core_dumped) << 7)
}

/// Whether this process has told the kernel to throw its children's statuses away.
pub(crate) fn discards_exits() -> Result<bool, Errno> {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action given, the call only writes the current one to `action`.
    result(unsafe { libc::sigaction(libc::SIGCHLD, ptr::null(), action.as_mut_ptr()) })?;
    // SAFETY: it is plain data, zeroed and then filled in.
    let action = unsafe { action.assume_init() };
    Ok(action.sa_sigaction == libc::SIG_IGN || action.sa_flags & libc::SA_NOCLDWAIT != 0)
}

/// Hands a descriptor to the current runtime's reactor.
pub(crate) fn register(fd: OwnedFd, interest: Interest) -> Result<AsyncFd<OwnedFd>, Errno> {
    // SAFETY: an `OwnedFd` stays open, under one number, for as long as the `AsyncFd` holds it.
    let registered = unsafe { AsyncFd::register_with_interest(fd, interest) };
    registered.map_err(|error| error.into_parts().1.into())
}

/// Signals a process, or the group that it heads, if its pid still has that start time.
///
/// This is racy: the pid can be reaped and reused between the check and the kill.
fn check_then_kill(id: ProcessId, whole_group: bool, signal: Signal) -> Result<(), Errno> {
    find(id)?.ok_or(Errno::SRCH)?;
    kill(if whole_group { Target::Group(id.pid) } else { Target::Process(id.pid) }, signal)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_that_kill_reads_as_a_wildcard_is_no_pid() {
        for wildcard in [0, u32::MAX, 1 << 31] {
            assert_eq!(checked(wildcard), Err(Errno::SRCH));
        }
    }
}
