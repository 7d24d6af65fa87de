#![expect(unsafe_code, reason = "rustix wraps neither sysctl nor gethostuuid")]

use std::{ffi::CStr, io, path::Path, ptr};

use crate::probe::PidScope;

pub(crate) fn here() -> io::Result<PidScope> {
    Ok(PidScope { machine: Some(machine()?), boot: boot()?, namespaces: String::new() })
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

pub(crate) fn is_local(dir: &Path) -> io::Result<bool> {
    Ok(rustix::fs::statfs(dir)?.f_flags & libc::MNT_LOCAL.cast_unsigned() != 0)
}

/// There are no pid namespaces.
pub(crate) fn check_pids() -> io::Result<()> {
    Ok(())
}
