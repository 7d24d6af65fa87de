//! Unix sockets in directories whose paths are too long for an address.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::SocketAddr;
use std::path::{Path, PathBuf};

/// A path to a socket that fits in an address. On macOS its directory's path must be short anyway.
#[derive(Debug)]
pub struct SocketPath {
    path: PathBuf,
    _dir: Option<File>,
}

impl SocketPath {
    /// The path itself, or one through a descriptor of its directory.
    pub fn new(path: &Path) -> io::Result<Self> {
        if cfg!(target_os = "linux")
            && SocketAddr::from_pathname(path).is_err()
            && let (Some(dir), Some(name)) = (path.parent(), path.file_name())
        {
            let dir = File::open(dir)?;
            let path = Path::new("/proc/self/fd").join(dir.as_raw_fd().to_string()).join(name);
            return Ok(Self { path, _dir: Some(dir) });
        }
        Ok(Self { path: path.to_owned(), _dir: None })
    }
}

impl AsRef<Path> for SocketPath {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}
