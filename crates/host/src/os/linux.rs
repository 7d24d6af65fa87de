//! Linux.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use exeunt_detached::ignore;
use exeunt_pty_supervisor::ProcessId;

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

pub(super) fn name_process() {
    ignore(rustix::thread::set_name(c"exeunt-keeper"), "the name is only for people");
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
