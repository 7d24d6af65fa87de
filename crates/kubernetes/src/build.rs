//! The static `exeunt` that is copied into each pod.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::Duration;

use exeunt_detached::blocking;
use exeunt_host::HostError;

use crate::{Result, kubectl};

const UNPACK_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Debug, Clone, Default)]
pub(crate) enum Source {
    #[default]
    None,
    Program(PathBuf),
    Tarball(PathBuf),
}

pub(crate) struct Build {
    /// The program, and then the settings. A loader ignores what follows the program.
    pub bytes: Vec<u8>,
    pub program_len: usize,
    /// Its processor, as Kubernetes calls that.
    pub arch: &'static str,
}

impl Source {
    pub(crate) async fn load(&self, settings: &str) -> Result<Build> {
        let (path, read) = match self {
            Self::None => {
                let why = "a pod needs a static Linux build of exeunt, and this is none; give the \
                    pool a tarball of one with `host add --from`";
                return Err(HostError::NoKeeper(why.to_owned()));
            }
            Self::Program(path) => (path, read(path.clone()).await),
            Self::Tarball(path) => (path, unpack(path).await),
        };
        let unusable = |why: String| HostError::NoKeeper(format!("cannot use {path:?}: {why}"));
        let mut bytes = read.map_err(unusable)?;
        let arch =
            arch_of(&bytes).ok_or_else(|| unusable("it is not built for Linux".to_owned()))?;
        let program_len = bytes.len();
        bytes.extend(settings.as_bytes());
        Ok(Build { bytes, program_len, arch })
    }
}

async fn read(path: PathBuf) -> Result<Vec<u8>, String> {
    let read = blocking("read a program", || fs::read(path)).await;
    read.map_err(|why| why.to_string())?.map_err(|why| why.to_string())
}

async fn unpack(tarball: &PathBuf) -> Result<Vec<u8>, String> {
    let dir = tempfile::tempdir().map_err(|why| why.to_string())?;
    let mut tar = kubectl::command("tar".as_ref(), ["-xzf", "-", "--strip-components=1"]);
    // On its stdin, since tar takes a name with a colon for a remote file.
    tar.current_dir(&dir).stdin(File::open(tarball).map_err(|why| why.to_string())?);
    kubectl::run(tar, &[], UNPACK_TIMEOUT).await?;
    read(dir.path().join("bin/exeunt")).await.map_err(|why| format!("its bin/exeunt: {why}"))
}

/// From an ELF header's `e_machine`.
fn arch_of(program: &[u8]) -> Option<&'static str> {
    match program.strip_prefix(b"\x7fELF")?.get(14..16)? {
        [62, 0] => Some("amd64"),
        [183, 0] => Some("arm64"),
        [243, 0] => Some("riscv64"),
        [21, 0] => Some("ppc64le"),
        [0, 22] => Some("s390x"),
        _ => None,
    }
}
