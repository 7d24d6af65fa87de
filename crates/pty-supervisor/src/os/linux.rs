//! Linux: `/proc`, pidfds and `prctl`.

use std::ffi::c_uint;
use std::mem::MaybeUninit;
use std::ops::RangeInclusive;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::{fs, io, ptr};

use rustix::fs::{Mode, OFlags, RawDir};
use rustix::process;

use super::{check_then_kill, checked, find, kill, pidfd, result};
use crate::{Errno, ProcessId, Signal, Target};

pub(crate) const HAS_SUBREAPERS: bool = true;

/// From `linux/pidfd.h`. Kernels before 6.9 answer it with `EINVAL`.
const PIDFD_SIGNAL_PROCESS_GROUP: c_uint = 1 << 2;

pub(crate) fn last_signal() -> i32 {
    libc::SIGRTMAX()
}

pub(crate) fn real_time_signals() -> Option<RangeInclusive<i32>> {
    Some(libc::SIGRTMIN()..=libc::SIGRTMAX())
}

/// Turns the two errors with which `/proc` says "no such process" into `None`.
fn present<T>(read: io::Result<T>) -> Result<Option<T>, Errno> {
    match read.map_err(Errno::from) {
        Err(Errno::NOENT | Errno::SRCH) => Ok(None),
        other => other.map(Some),
    }
}

/// Whether `/proc` may leave out or close processes that run.
pub(crate) fn hides_processes() -> bool {
    let has_option = |mounts: Vec<u8>| String::from_utf8_lossy(&mounts).contains("hidepid=");
    fs::read("/proc/self/mounts").map_or(true, has_option)
}

fn numbered_entries(directory: &str) -> io::Result<Vec<u32>> {
    let mut numbers = Vec::new();
    for entry in fs::read_dir(directory)? {
        numbers.extend(entry?.file_name().to_str().and_then(|name| name.parse::<u32>().ok()));
    }
    Ok(numbers)
}

pub(crate) fn all_pids() -> Result<Vec<u32>, Errno> {
    Ok(numbered_entries("/proc")?)
}

/// Whether [`children`] works, which takes a kernel built with `CONFIG_PROC_CHILDREN`.
pub(crate) fn lists_children() -> bool {
    Path::new("/proc/thread-self/children").exists()
}

/// The children of all of a process's threads, zombies included.
pub(crate) fn children(pid: u32) -> Result<Vec<u32>, Errno> {
    let mut children = Vec::new();
    for thread in present(numbered_entries(&format!("/proc/{pid}/task")))?.unwrap_or_default() {
        let list = present(fs::read_to_string(format!("/proc/{pid}/task/{thread}/children")))?;
        children.extend(list.unwrap_or_default().split_whitespace().flat_map(str::parse::<u32>));
    }
    Ok(children)
}

/// Whether a thread of a suspended process is in a call that sends a signal, as one is that has suspended
/// itself. `None` if we may not look.
pub(crate) fn is_sending_a_signal(pid: u32) -> Option<bool> {
    use libc::{SYS_kill, SYS_pidfd_send_signal, SYS_rt_sigqueueinfo, SYS_tgkill, SYS_tkill};
    let senders = [SYS_kill, SYS_tkill, SYS_tgkill, SYS_rt_sigqueueinfo, SYS_pidfd_send_signal];
    for thread in numbered_entries(&format!("/proc/{pid}/task")).ok()? {
        let call = fs::read_to_string(format!("/proc/{pid}/task/{thread}/syscall")).ok()?;
        if call.split(' ').next()?.parse().is_ok_and(|number| senders.contains(&number)) {
            return Some(true);
        }
    }
    Some(false)
}

/// Signals exactly that process, or the group that it leads. `ESRCH` if it has been reaped.
pub(crate) fn kill_exactly(id: ProcessId, whole_group: bool, signal: Signal) -> Result<(), Errno> {
    checked(id.pid)?;
    let Some(pidfd) = pidfd(id.pid)? else {
        return check_then_kill(id, whole_group, signal);
    };
    // The descriptor is tied to whoever had the pid when it was opened. If `id` still has the pid
    // now, then it had it then.
    find(id)?.ok_or(Errno::SRCH)?;
    let flags = if whole_group { PIDFD_SIGNAL_PROCESS_GROUP } else { 0 };
    match send_through(&pidfd, signal, flags) {
        Err(errno) if whole_group && errno.number() == libc::EINVAL => {
            check_then_kill(id, whole_group, signal)
        }
        other => other,
    }
}

/// Signals a process whose start time cannot be read, if the lists of children lead to it from
/// `ancestor`. `EACCES` if they do not.
pub(crate) fn kill_hidden(pid: u32, ancestor: u32, signal: Signal) -> Result<(), Errno> {
    // As in `kill_exactly`, the descriptor comes first and the check after it.
    let pidfd = pidfd(pid)?;
    // A search misses a process that moves to the ancestor meanwhile, as when its parent has just been signalled.
    for _ in 0..3 {
        let mut unvisited = children(ancestor)?;
        while let Some(next) = unvisited.pop() {
            if next == pid {
                return match &pidfd {
                    Some(pidfd) => send_through(pidfd, signal, 0),
                    None => kill(Target::Process(pid), signal),
                };
            }
            unvisited.extend(children(next).unwrap_or_default());
        }
    }
    Err(Errno::ACCES)
}

fn send_through(pidfd: &OwnedFd, signal: Signal, flags: c_uint) -> Result<(), Errno> {
    let (fd, no_info) = (pidfd.as_raw_fd(), ptr::null::<libc::siginfo_t>());
    // SAFETY: the descriptor is open, and the only pointer is null, which the call allows.
    let sent =
        unsafe { libc::syscall(libc::SYS_pidfd_send_signal, fd, signal.number(), no_info, flags) };
    result(sent).map(drop)
}

pub(crate) fn set_subreaper(on: bool) -> Result<(), Errno> {
    process::set_child_subreaper(on.then(process::getpid)).map_err(Errno::of)
}

pub(crate) fn unread_in_pipe(write_end: BorrowedFd<'_>) -> rustix::io::Result<u64> {
    rustix::io::ioctl_fionread(write_end)
}

pub(crate) fn open_slave(master: BorrowedFd<'_>) -> Result<OwnedFd, Errno> {
    use rustix::pty::{OpenptFlags as Flags, ioctl_tiocgptpeer};
    ioctl_tiocgptpeer(master, Flags::RDWR | Flags::NOCTTY | Flags::CLOEXEC).map_err(Errno::of)
}

/// The status of a process that has exited and is not our child, if the kernel tells it.
pub(crate) fn status_of_other(id: ProcessId, pidfd: BorrowedFd<'_>) -> Option<ExitStatus> {
    status_of_zombie(id).or_else(|| status_after_reap(pidfd)).map(ExitStatus::from_raw)
}

fn status_of_zombie(id: ProcessId) -> Option<i32> {
    let stat = fs::read(format!("/proc/{}/stat", id.pid)).ok()?;
    let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    // The field is 0 for one who may not trace the process, and this link takes the same permission.
    fs::read_link(format!("/proc/{}/ns/pid", id.pid)).ok()?;
    find(id).ok()??;
    // It is field 52 of proc_pid_stat(5), where the first after the name is 3.
    fields.split_ascii_whitespace().nth(52 - 3)?.parse().ok()
}

/// Linux keeps it with the pidfd from 6.15 on.
fn status_after_reap(pidfd: BorrowedFd<'_>) -> Option<i32> {
    let wanted = u64::from(libc::PIDFD_INFO_EXIT);
    // SAFETY: the structure is plain integers, and the request writes no more than it holds.
    unsafe {
        let mut info: libc::pidfd_info = std::mem::zeroed();
        info.mask = wanted;
        let is_told = libc::ioctl(pidfd.as_raw_fd(), libc::PIDFD_GET_INFO, &raw mut info) == 0;
        (is_told && info.mask & wanted != 0).then_some(info.exit_code)
    }
}

// What follows runs between fork and exec, where nothing may allocate or take a lock.

pub(super) fn die_with_parent_thread() -> Result<(), Errno> {
    process::set_parent_process_death_signal(Some(process::Signal::KILL)).map_err(Errno::of)
}

/// Goes straight to the kernel: glibc refuses to touch signals 32 and 33, yet its `posix_spawn`
/// hands them down ignored.
pub(super) fn restore_default_action(signal: i32) -> Result<(), Errno> {
    // All zeroes mean `SIG_DFL`, no flags and an empty mask in every architecture's layout.
    let action = [0_u64; 8];
    let (new, old) = (action.as_ptr(), ptr::null_mut::<u64>());
    let mask_bytes = (last_signal() as usize).div_ceil(8);
    // SAFETY: `action` is larger than the kernel's structure, and is only read.
    result(unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, new, old, mask_bytes) }).map(drop)
}

/// # Safety
/// Nothing may use or close a descriptor from `first` up afterwards.
pub(super) unsafe fn close_from(first: RawFd) -> Result<(), Errno> {
    // SAFETY: the call takes integers, and the caller gives the descriptors up.
    if unsafe { libc::syscall(libc::SYS_close_range, first, c_uint::MAX, 0) } == 0 {
        return Ok(());
    }
    // Before Linux 5.9. Counting up to the limit will not do: a container's can be a billion.
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let directory = rustix::fs::open(c"/proc/self/fd", flags, Mode::empty()).map_err(Errno::of)?;
    let mut buffer = [MaybeUninit::uninit(); 512];
    let mut entries = RawDir::new(&directory, &mut buffer);
    while let Some(entry) = entries.next() {
        if let Ok(Ok(fd)) = entry.map_err(Errno::of)?.file_name().to_str().map(str::parse::<RawFd>)
            && fd >= first
            && fd != directory.as_raw_fd()
        {
            // SAFETY: the descriptor is open, and the caller gives it up.
            unsafe { rustix::io::close(fd) };
        }
    }
    Ok(())
}
