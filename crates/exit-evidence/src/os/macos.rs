#![expect(unsafe_code, reason = "rustix wraps neither sysctl nor libproc")]

use std::{ffi::CStr, io, mem::MaybeUninit, path::Path, ptr};

use crate::probe::{Place, Sighting};

pub(crate) fn here() -> io::Result<Place> {
    Ok(Place { machine: Some(machine()?), boot: boot()?, namespaces: String::new() })
}

fn machine() -> io::Result<String> {
    let mut id = [0; 16];
    let limit = libc::timespec { tv_sec: 5, tv_nsec: 0 };
    // SAFETY: `id` has the 16 bytes of a UUID, and `limit` outlives the call.
    if unsafe { libc::gethostuuid(id.as_mut_ptr(), &limit) } != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(format!("{:032x}", u128::from_be_bytes(id)))
}

fn boot() -> io::Result<String> {
    let mut text = [0_u8; 64];
    let mut len = text.len();
    let name = c"kern.bootsessionuuid".as_ptr();
    // SAFETY: the name ends in NUL, and the kernel writes at most `len` bytes to `text`.
    if unsafe { libc::sysctlbyname(name, text.as_mut_ptr().cast(), &mut len, ptr::null_mut(), 0) }
        != 0
    {
        return Err(io::Error::last_os_error());
    }
    let text = CStr::from_bytes_until_nul(&text).map_err(io::Error::other)?;
    Ok(text.to_string_lossy().into_owned())
}

/// Counts from the boot, sleep included, and cannot be set.
pub(crate) const UPTIME: rustix::time::ClockId = rustix::time::ClockId::Monotonic;

pub(crate) fn is_local(dir: &Path) -> io::Result<bool> {
    Ok(rustix::fs::statfs(dir)?.f_flags & libc::MNT_LOCAL.cast_unsigned() != 0)
}

/// There are no pid namespaces.
pub(crate) fn check_pids() -> io::Result<()> {
    Ok(())
}

/// The process that holds `pid`, if any does.
pub(crate) fn sight(pid: u32) -> io::Result<Option<Sighting>> {
    const SIZE: libc::c_int = size_of::<libc::proc_bsdinfo>() as libc::c_int;
    /// Without this argument the call does not find zombies.
    const ZOMBIES_TOO: u64 = 1;

    let pid = i32::try_from(pid).map_err(io::Error::other)?;
    let mut info = MaybeUninit::<libc::proc_bsdinfo>::uninit();
    let buffer = info.as_mut_ptr().cast();
    // SAFETY: the buffer has `SIZE` bytes.
    if unsafe { libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, ZOMBIES_TOO, buffer, SIZE) } != SIZE
    {
        let error = io::Error::last_os_error();
        return if error.raw_os_error() == Some(libc::ESRCH) { Ok(None) } else { Err(error) };
    }
    // SAFETY: the kernel has just filled all of it.
    let info = unsafe { info.assume_init() };
    let start = info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec;
    Ok(Some(Sighting { parent: info.pbi_ppid, start, ended: info.pbi_status == libc::SZOMB }))
}
