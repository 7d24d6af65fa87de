//! Identifying a process, and reading its entry in the process table.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod platform;

use std::io;
use std::os::fd::OwnedFd;

use rustix::process::Pid;

/// One process on one machine, in one boot. A pid is reused, but not within the clock tick in which
/// its last holder started.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct ProcessId {
    /// Its pid.
    pub pid: u32,
    /// When it started: in ticks since boot on Linux, in microseconds since 1970 on macOS.
    /// Zero for a process that `/proc` hides.
    pub start: u64,
}

impl ProcessId {
    /// The process that has this pid now, even if it is a zombie.
    pub fn of(pid: u32) -> io::Result<Option<Self>> {
        Ok(probe(pid)?.as_ref().map(ProcessInfo::id))
    }
}

/// A process's entry in the process table.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the ids are as in `ps`")]
pub struct ProcessInfo {
    pub pid: u32,
    /// See [`ProcessId::start`].
    pub start: u64,
    pub parent: u32,
    pub group: u32,
    pub session: u32,
    /// The foreground group of its controlling terminal, if it has both.
    pub foreground: Option<u32>,
    /// All its threads have ended, and it only waits to be reaped.
    pub ended: bool,
    pub suspended: bool,
    /// It has a handler for `TERM`, and `HUP` would end it at once.
    pub handles_only_term: bool,
    /// `/proc` hides it, so its start is unknown. [`probe`] never sets this.
    pub hidden: bool,
}

impl ProcessInfo {
    /// Its pid and start time.
    pub fn id(&self) -> ProcessId {
        ProcessId { pid: self.pid, start: self.start }
    }
}

/// Describes the process that has this pid now. `None` is proof that there is none: a process that
/// is only hidden from the caller gives `EPERM` or `EACCES`.
pub fn probe(pid: u32) -> io::Result<Option<ProcessInfo>> {
    platform::probe(checked(pid)?)
}

/// A descriptor that becomes readable when the process exits. There is none on macOS, before Linux
/// 5.3, or where a sandbox forbids the call. The error is `ESRCH` if the process has been reaped.
pub fn pidfd(pid: u32) -> io::Result<Option<OwnedFd>> {
    Ok(platform::pidfd(checked(pid)?)?)
}

fn checked(pid: u32) -> rustix::io::Result<Pid> {
    i32::try_from(pid).ok().and_then(Pid::from_raw).ok_or(rustix::io::Errno::INVAL)
}
