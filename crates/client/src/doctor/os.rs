//! What the checks ask of the system. Only Linux has an answer.

use std::io;
use std::path::Path;

#[cfg(target_os = "linux")]
pub(super) fn is_in_memory(dir: &Path) -> io::Result<bool> {
    // The field's width and sign differ between architectures, but every type fits 32 bits.
    Ok(rustix::fs::statfs(dir)?.f_type as u32 == libc::TMPFS_MAGIC as u32)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn is_in_memory(_dir: &Path) -> io::Result<bool> {
    Ok(false)
}
