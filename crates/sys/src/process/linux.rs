//! Linux: `/proc` and pidfds.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{self, Pid, PidfdFlags, WaitId, WaitIdOptions};

use super::ProcessInfo;

/// `hidepid` hides other users' processes, and our own that are not dumpable, such as ssh-agent. So a
/// missing file does not show that a process is gone, and a kill of signal 0 decides.
pub(super) fn probe(pid: Pid) -> io::Result<Option<ProcessInfo>> {
    let is_missing =
        |error: &io::Error| matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::SRCH));
    let error = match read_stat(pid) {
        Ok(info) => return Ok(Some(info)),
        Err(error) => match process::test_kill_process(pid) {
            Err(Errno::SRCH) => return Ok(None),
            _ if !is_missing(&error) => error,
            Err(errno) => errno.into(),
            // It may have started since the first read.
            Ok(()) => match read_stat(pid) {
                Err(error) if is_missing(&error) => Errno::ACCESS.into(),
                read => return read.map(Some),
            },
        },
    };
    let is_hidden = error.kind() == io::ErrorKind::PermissionDenied;
    if is_hidden && has_exited(pid) { Ok(None) } else { Err(error) }
}

fn read_stat(pid: Pid) -> io::Result<ProcessInfo> {
    // The kernel returns the whole line to one read that has room for it. `fs::read` takes six.
    let (pid, mut line) = (pid.as_raw_pid().cast_unsigned(), [0; 2048]);
    let len = File::open(format!("/proc/{pid}/stat"))?.read(&mut line)?;
    Ok(parse_stat(pid, &line[..len]).ok_or(Errno::BADMSG)?)
}

/// Reads a line of `/proc/PID/stat`. Fields are numbered as in proc_pid_stat(5).
fn parse_stat(pid: u32, line: &[u8]) -> Option<ProcessInfo> {
    // Field 2 is the program's name in parentheses, and may hold any byte.
    let rest = line.rsplit(|&byte| byte == b')').next()?;
    let fields = Vec::from_iter(str::from_utf8(rest).ok()?.split_ascii_whitespace());
    let field = |number: usize| fields.get(number - 3).copied();
    let count = |number| field(number)?.parse::<u64>().ok();
    // A process that is being reaped shows -1 for its ids.
    let id = |number| Some(field(number)?.parse::<i32>().ok()?.max(0).cast_unsigned());
    let in_mask = |mask: u64, signal: i32| mask >> (signal - 1) & 1 == 1;
    let (state, threads, ignored, caught) = (field(3)?, count(20)?, count(33)?, count(34)?);
    Some(ProcessInfo {
        pid,
        start: count(22)?,
        parent: id(4)?,
        group: id(5)?,
        session: id(6)?,
        foreground: Some(id(8)?).filter(|&group| group > 0),
        // The state is the main thread's, which can be a zombie while the others run.
        ended: matches!(state, "Z" | "X") && threads <= 1,
        suspended: state == "T",
        handles_only_term: in_mask(caught, libc::SIGTERM)
            && !in_mask(caught | ignored, libc::SIGHUP),
        hidden: false,
    })
}

/// Whether a process has certainly exited, found without `/proc`.
fn has_exited(pid: Pid) -> bool {
    match pidfd(pid) {
        Ok(Some(pidfd)) => {
            poll(&mut [PollFd::new(&pidfd, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
        }
        Err(Errno::SRCH) => true,
        Ok(None) | Err(_) => {
            let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
            matches!(process::waitid(WaitId::Pid(pid), peek), Ok(Some(status)) if !status.trapped())
        }
    }
}

pub(super) fn pidfd(pid: Pid) -> Result<Option<OwnedFd>, Errno> {
    match process::pidfd_open(pid, PidfdFlags::empty()) {
        Err(Errno::NOSYS | Errno::PERM | Errno::NODEV) => Ok(None),
        // The number now belongs to a thread, or to a process that is being reaped.
        Err(Errno::INVAL | Errno::NOENT) => Err(Errno::SRCH),
        opened => opened.map(Some),
    }
}
