//! macOS: `libproc`.
#![expect(unsafe_code, reason = "rustix does not wrap libproc")]

use std::os::fd::OwnedFd;
use std::{io, mem};

use rustix::process::Pid;

use super::ProcessInfo;

pub(super) fn probe(pid: Pid) -> io::Result<Option<ProcessInfo>> {
    const SIZE: i32 = size_of::<libc::proc_bsdinfo>() as i32;
    const WITH_ZOMBIES: u64 = 1;
    // SAFETY: the structure is made of integers, for which zero is a value.
    let mut info: libc::proc_bsdinfo = unsafe { mem::zeroed() };
    let (pid, buffer) = (pid.as_raw_pid(), (&raw mut info).cast());
    // SAFETY: `buffer` has room for the `SIZE` bytes that the call may write.
    if unsafe { libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, WITH_ZOMBIES, buffer, SIZE) } < SIZE
    {
        let error = io::Error::last_os_error();
        return if error.raw_os_error() == Some(libc::ESRCH) { Ok(None) } else { Err(error) };
    }
    Ok(Some(ProcessInfo {
        pid: pid.cast_unsigned(),
        start: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec,
        parent: info.pbi_ppid,
        group: info.pbi_pgid,
        // SAFETY: the call takes an integer. It fails for a zombie, which has no session.
        session: unsafe { libc::getsid(pid) }.max(0).cast_unsigned(),
        foreground: (info.e_tpgid > 0).then_some(info.e_tpgid),
        ended: info.pbi_status == libc::SZOMB,
        suspended: info.pbi_status == libc::SSTOP,
        ..ProcessInfo::default()
    }))
}

pub(super) fn pidfd(_pid: Pid) -> rustix::io::Result<Option<OwnedFd>> {
    Ok(None)
}
