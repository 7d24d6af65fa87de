//! macOS.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::PathBuf;

/// A holder takes subreapers, pidfds and `splice`. So the calls that only it needs are never made.
pub(crate) const HAS_HOLDERS: bool = false;
pub(super) const DESCRIPTORS: &str = "/dev/fd";

pub(crate) fn this_program() -> io::Result<PathBuf> {
    std::env::current_exe()
}

pub(super) fn other_signals() -> impl Iterator<Item = libc::c_int> {
    std::iter::empty()
}

pub(crate) fn name_process(_name: &std::ffi::CStr) {}

pub(crate) fn first_argument(pid: u32) -> Option<Vec<u8>> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, i32::try_from(pid).ok()?];
    // With less room than the arguments take, the kernel gives their end rather than their start.
    let mut buffer = vec![0u8; 1 << 20];
    let mut len = buffer.len();
    // SAFETY: The name has three elements, and the buffer has room for `len` bytes.
    let status = unsafe {
        libc::sysctl(
            name.as_mut_ptr(),
            3,
            buffer.as_mut_ptr().cast(),
            &mut len,
            std::ptr::null_mut(),
            0,
        )
    };
    // A count, the program's path, padding, and then the arguments.
    let strings = buffer.get(size_of::<libc::c_int>()..len).filter(|_| status == 0)?;
    strings.split(|&byte| byte == 0).filter(|text| !text.is_empty()).nth(2).map(<[u8]>::to_vec)
}

/// There is no such call, so the sync at the exit does it all.
pub(crate) fn start_writeback(_: &std::fs::File) -> io::Result<()> {
    Ok(())
}

/// None are looked for, so a stop only says that there may be some.
pub(crate) fn marked(_: &str) -> Vec<exeunt_pty_supervisor::ProcessId> {
    Vec::new()
}

/// No path leads through a descriptor here.
pub(crate) fn path_through(_dir: &std::fs::File) -> Option<std::path::PathBuf> {
    None
}

pub(crate) fn prefer_for_oom_kill(_pid: u32) -> io::Result<()> {
    Ok(())
}

/// The usage is told only at the reap, which comes after the receipt.
pub(crate) fn peek_exit(_child: Option<u32>) -> io::Result<Option<super::Exited>> {
    Ok(None)
}

pub(crate) fn usage_of_reaped() -> Option<crate::Usage> {
    None
}

pub(crate) fn become_subreaper() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn memory_file() -> io::Result<OwnedFd> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn splice(
    _from: BorrowedFd<'_>,
    _to: BorrowedFd<'_>,
    _at: Option<u64>,
    _len: usize,
) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn set_pipe_size(_pipe: BorrowedFd<'_>, _bytes: usize) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn child_signals() -> io::Result<OwnedFd> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn take_suspension() -> io::Result<Option<(rustix::process::Pid, i32)>> {
    Err(io::ErrorKind::Unsupported.into())
}
