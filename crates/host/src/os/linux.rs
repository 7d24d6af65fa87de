//! Linux.

use std::ffi::CStr;
use std::fs::{self, File};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::{io, mem, ptr};

use exeunt_detached::ignore;
use exeunt_pty_supervisor::ProcessId;
use rustix::pipe::SpliceFlags;
use rustix::process::{Pid, getpid, set_child_subreaper};

use super::Exited;
use crate::Usage;

pub(crate) const HAS_HOLDERS: bool = true;
pub(super) const DESCRIPTORS: &str = "/proc/self/fd";

/// This very build, even if its file has been replaced since.
pub(crate) fn this_program() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

/// The signals that end a process and that not every system has.
pub(super) fn other_signals() -> impl Iterator<Item = libc::c_int> {
    let stack_fault = "STKFLT".parse().map(exeunt_pty_supervisor::Signal::number);
    (libc::SIGRTMIN()..=libc::SIGRTMAX()).chain([libc::SIGPWR]).chain(stack_fault)
}

pub(crate) fn name_process(name: &CStr) {
    ignore(rustix::thread::set_name(name), "the name is only for people");
}

pub(crate) fn first_argument(pid: u32) -> Option<Vec<u8>> {
    let arguments = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    arguments.split(|&byte| byte == 0).nth(1).map(<[u8]>::to_vec)
}

/// The processes that were started with the variable `mark`, as `NAME=VALUE`.
pub(crate) fn marked(mark: &str) -> Vec<ProcessId> {
    let is_marked = |process: &ProcessId| {
        let environment = fs::read(format!("/proc/{}/environ", process.pid)).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|variable| variable == mark.as_bytes())
    };
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    // The start time is read before the environment, so a reused pid cannot match by mistake.
    pids.flat_map(ProcessId::of).flatten().filter(is_marked).collect()
}

/// Has the disk begin on what is unwritten of the file. This neither waits nor makes it durable.
pub(crate) fn start_writeback(file: &File) -> io::Result<()> {
    // SAFETY: It takes only numbers, and the descriptor is open.
    match unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// A path that leads to that directory for as long as it is open, whatever it is called by then.
pub(crate) fn path_through(dir: &File) -> Option<PathBuf> {
    Some(Path::new(DESCRIPTORS).join(dir.as_raw_fd().to_string()))
}

/// Has the kernel, when memory runs out, kill this child of ours before us.
pub(crate) fn prefer_for_oom_kill(pid: u32) -> io::Result<()> {
    /// In thousandths of the machine's memory, so it outweighs any keeper.
    const LEAD: i32 = 100;
    let path = format!("/proc/{pid}/oom_score_adj");
    let ours: i32 = fs::read_to_string(&path)?.trim().parse().map_err(io::Error::other)?;
    fs::write(path, (ours + LEAD).min(1000).to_string())
}

pub(crate) fn become_subreaper() -> io::Result<()> {
    Ok(set_child_subreaper(Some(getpid()))?)
}

pub(crate) fn memory_file() -> io::Result<OwnedFd> {
    Ok(rustix::fs::memfd_create(c"exeunt-keeper", rustix::fs::MemfdFlags::CLOEXEC)?)
}

/// Moves bytes to or from a pipe without waiting. They are never in our memory, so our death loses none.
pub(crate) fn splice(
    from: BorrowedFd<'_>,
    to: BorrowedFd<'_>,
    mut at: Option<u64>,
    len: usize,
) -> io::Result<usize> {
    Ok(rustix::pipe::splice(from, None, to, at.as_mut(), len, SpliceFlags::NONBLOCK)?)
}

pub(crate) fn set_pipe_size(pipe: BorrowedFd<'_>, bytes: usize) -> io::Result<()> {
    Ok(rustix::pipe::fcntl_setpipe_size(pipe, bytes).map(drop)?)
}

/// Blocks `SIGCHLD`, and gives a descriptor that is readable while one is pending.
pub(crate) fn child_signals() -> io::Result<OwnedFd> {
    // SAFETY: All zeroes is the empty set. The calls only read it, and nothing else owns the new descriptor.
    unsafe {
        let mut set: libc::sigset_t = mem::zeroed();
        libc::sigaddset(&raw mut set, libc::SIGCHLD);
        libc::sigprocmask(libc::SIG_BLOCK, &raw const set, ptr::null_mut());
        match libc::signalfd(-1, &raw const set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
            -1 => Err(io::Error::last_os_error()),
            fd => Ok(OwnedFd::from_raw_fd(fd)),
        }
    }
}

/// That child, or any, if it has exited. It stays a zombie.
pub(crate) fn peek_exit(child: Option<u32>) -> io::Result<Option<Exited>> {
    let Some((pid, code, status, usage)) = wait(child, libc::WEXITED | libc::WNOWAIT)? else {
        return Ok(None);
    };
    let status = match code {
        libc::CLD_EXITED => status << 8,
        libc::CLD_KILLED => status,
        libc::CLD_DUMPED => status | 0x80,
        // A child that asks to be traced reports its stops as well.
        _ => return Ok(None),
    };
    Ok(Some(Exited { pid, status: ExitStatus::from_raw(status), usage }))
}

/// A child that has been suspended since the last call, and the signal.
pub(crate) fn take_suspension() -> io::Result<Option<(Pid, i32)>> {
    Ok(wait(None, libc::WSTOPPED)?.map(|(pid, _, signal, _)| (pid, signal)))
}

/// Gives the pid, `si_code`, `si_status` and the usage. Only the system call itself tells the last.
fn wait(child: Option<u32>, options: libc::c_int) -> io::Result<Option<(Pid, i32, i32, Usage)>> {
    let (kind, pid) = child.map_or((libc::P_ALL, 0), |pid| (libc::P_PID, pid));
    // SAFETY: All zeroes is valid for both structures, and they are all that the call writes.
    unsafe {
        let (mut info, mut usage): (libc::siginfo_t, libc::rusage) = mem::zeroed();
        if libc::syscall(
            libc::SYS_waitid,
            kind,
            pid,
            &raw mut info,
            options | libc::WNOHANG,
            &raw mut usage,
        ) != 0
        {
            let error = io::Error::last_os_error();
            return if error.raw_os_error() == Some(libc::ECHILD) { Ok(None) } else { Err(error) };
        }
        Ok(Pid::from_raw(info.si_pid())
            .map(|pid| (pid, info.si_code, info.si_status(), convert(&usage))))
    }
}

/// What the children that this process has reaped used.
pub(crate) fn usage_of_reaped() -> Option<Usage> {
    // SAFETY: All zeroes is a valid `rusage`, which is all that the call writes.
    unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        (libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage) == 0).then(|| convert(&usage))
    }
}

fn convert(usage: &libc::rusage) -> Usage {
    let micros = |time: libc::timeval| time.tv_sec as u64 * 1_000_000 + time.tv_usec as u64;
    Usage::new(
        (micros(usage.ru_utime) + micros(usage.ru_stime)) / 1000,
        usage.ru_maxrss as u64 * 1024,
    )
}
