use std::{fs, io, path::Path};

use exeunt_sys::fs::unless_missing;

use crate::probe::PidScope;

/// The `statfs` types of file systems that only one running kernel can have mounted.
const LOCAL_FILE_SYSTEMS: [u32; 9] = [
    0x0000_ef53, // ext2, ext3 and ext4
    0x5846_5342, // XFS
    0x9123_683e, // Btrfs
    0x2fc1_2fc1, // ZFS
    0xf2f5_2010, // F2FS
    0xca45_1a4e, // bcachefs
    0x794c_7630, // overlayfs
    0x0102_1994, // tmpfs
    0x8584_58f6, // ramfs
];

pub(crate) fn here() -> io::Result<PidScope> {
    let machine = unless_missing(fs::read_to_string("/etc/machine-id"))?;
    let namespace = |kind| unless_missing(fs::read_link(format!("/proc/self/ns/{kind}")));
    let namespaces = [namespace("pid")?, namespace("time")?];
    // A /proc that is mounted with `subset=pid` has no sys, and a sandbox may close it.
    let boot = match fs::read_to_string("/proc/sys/kernel/random/boot_id") {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => None,
        read => unless_missing(read)?,
    };
    Ok(PidScope {
        // Images ship the file empty, and systemd writes this word in it until the first boot ends.
        machine: machine
            .map(|id| id.trim().to_owned())
            .filter(|id| !id.is_empty() && id != "uninitialized"),
        boot: boot.unwrap_or_default().trim().to_owned(),
        namespaces: namespaces.iter().flatten().map(|link| link.to_string_lossy()).collect(),
    })
}

pub(crate) fn is_local(dir: &Path) -> io::Result<bool> {
    // The field's width and sign differ between architectures, but every type fits 32 bits.
    Ok(LOCAL_FILE_SYSTEMS.contains(&(rustix::fs::statfs(dir)?.f_type as u32)))
}

/// Fails unless a pid means the same in `/proc` as to us.
pub(crate) fn check_pids() -> io::Result<()> {
    if fs::read_link("/proc/self")? != Path::new(&std::process::id().to_string()) {
        return Err(io::Error::other("/proc was mounted for another pid namespace"));
    }
    Ok(())
}
