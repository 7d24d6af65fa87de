//! What the checks ask of the system.

#[cfg(target_os = "linux")]
pub(super) use linux::{cgroups, is_in_memory, try_pidfd};
#[cfg(not(target_os = "linux"))]
pub(super) use other::{cgroups, is_in_memory, try_pidfd};

#[cfg(target_os = "linux")]
mod linux {
    use std::path::Path;
    use std::{fs, io};

    use rustix::process::{PidfdFlags, getpid, pidfd_open};

    pub(crate) fn try_pidfd() -> io::Result<()> {
        Ok(pidfd_open(getpid(), PidfdFlags::empty()).map(drop)?)
    }

    pub(crate) fn is_in_memory(dir: &Path) -> io::Result<bool> {
        // The field's width and sign differ between architectures, but every type fits 32 bits.
        Ok(rustix::fs::statfs(dir)?.f_type as u32 == libc::TMPFS_MAGIC as u32)
    }

    pub(crate) fn cgroups() -> io::Result<String> {
        fs::read_to_string("/proc/self/cgroup")
    }
}

#[cfg(not(target_os = "linux"))]
mod other {
    use std::io;
    use std::path::Path;

    pub(crate) fn try_pidfd() -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn is_in_memory(_dir: &Path) -> io::Result<bool> {
        Ok(false)
    }

    pub(crate) fn cgroups() -> io::Result<String> {
        Ok(String::new())
    }
}
