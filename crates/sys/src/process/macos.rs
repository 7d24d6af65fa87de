//! macOS: `sysctl` with `KERN_PROC_PID`. Unlike `libproc`, it describes a setuid process too, and
//! says which signals a process catches.
#![expect(unsafe_code, reason = "rustix does not wrap sysctl")]

use std::os::fd::OwnedFd;
use std::{io, mem, ptr};

use rustix::process::Pid;

use super::ProcessInfo;

/// The fields that we read of `struct kinfo_proc` in `<sys/sysctl.h>`, which the libc crate lacks.
#[repr(C)]
struct KinfoProc {
    p_starttime: libc::timeval,
    _before_stat: [u8; 20],
    p_stat: u8,
    _before_sigignore: [u8; 195],
    p_sigignore: u32,
    p_sigcatch: u32,
    _before_ppid: [u8; 320],
    e_ppid: u32,
    e_pgid: u32,
    _before_tpgid: [u8; 8],
    e_tpgid: i32,
    _rest: [u8; 68],
}

const _: () = assert!(size_of::<KinfoProc>() == 648);

pub(super) fn probe(pid: Pid) -> io::Result<Option<ProcessInfo>> {
    let pid = pid.as_raw_pid();
    let mut name = [libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_PID, pid];
    // SAFETY: the structure is made of integers, for which zero is a value.
    let (mut info, mut size): (KinfoProc, _) = (unsafe { mem::zeroed() }, size_of::<KinfoProc>());
    let buffer = (&raw mut info).cast();
    // SAFETY: `name` has four parts, and `buffer` has room for the `size` bytes that may be written.
    if unsafe { libc::sysctl(name.as_mut_ptr(), 4, buffer, &raw mut size, ptr::null_mut(), 0) } != 0
    {
        return Err(io::Error::last_os_error());
    }
    let in_mask = |mask: u32, signal: i32| mask & (1 << (signal - 1)) != 0;
    let KinfoProc { p_starttime: start, p_sigcatch: caught, p_sigignore: ignored, .. } = info;
    // Nothing is written if there is no such process.
    Ok((size > 0).then(|| ProcessInfo {
        pid: pid.cast_unsigned(),
        start: (start.tv_sec * 1_000_000 + i64::from(start.tv_usec)).cast_unsigned(),
        parent: info.e_ppid,
        group: info.e_pgid,
        // SAFETY: the call takes an integer. It fails for a zombie, which has no session.
        session: unsafe { libc::getsid(pid) }.max(0).cast_unsigned(),
        foreground: (info.e_tpgid > 0).then_some(info.e_tpgid.cast_unsigned()),
        ended: u32::from(info.p_stat) == libc::SZOMB,
        suspended: u32::from(info.p_stat) == libc::SSTOP,
        handles_only_term: in_mask(caught, libc::SIGTERM)
            && !in_mask(caught | ignored, libc::SIGHUP),
        hidden: false,
    }))
}

pub(super) fn pidfd(_pid: Pid) -> rustix::io::Result<Option<OwnedFd>> {
    Ok(None)
}
