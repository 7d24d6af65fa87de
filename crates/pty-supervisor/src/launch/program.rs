//! Finding the program, and explaining why it would not run.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, AtFlags, CWD, accessat};

use crate::{Errno, LaunchError, Resource};

/// Searched where the process has no `PATH`.
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// The kernel reads no more of a `#!` line than this.
const MAX_SHEBANG: u64 = 256;

/// An executable file.
pub(super) struct Program {
    /// Its path as the child sees it, from the child's working directory.
    pub(super) path: PathBuf,
    /// Its path as we see it.
    from_here: PathBuf,
}

impl Program {
    /// Searches as a shell in `directory` would: the first executable file wins, and one that
    /// cannot be executed is reported only if there is no other.
    pub(super) fn find(
        name: &OsStr,
        search: Option<&OsStr>,
        directory: Option<&Path>,
    ) -> Result<Self, LaunchError> {
        let at = |path: PathBuf| Self {
            from_here: directory.map_or_else(|| path.clone(), |directory| directory.join(&path)),
            path,
        };
        let not_found = |searched: Option<&OsStr>, errno| LaunchError::NotFound {
            program: name.into(),
            searched: searched.map(OsStr::to_owned),
            errno,
        };
        if name.as_bytes().contains(&b'/') {
            let program = at(name.into());
            return match program.check() {
                Ok(()) => Ok(program),
                Err(errno) if is_absence(errno) => Err(not_found(None, errno)),
                Err(errno) => Err(LaunchError::NotExecutable { path: program.path, errno }),
            };
        }

        let search = search.unwrap_or(OsStr::new(DEFAULT_PATH));
        let mut refused = None;
        for candidate in std::env::split_paths(search).map(|entry| at(entry.join(name))) {
            match candidate.check() {
                Ok(()) => return Ok(candidate),
                // A directory that we may not search also gives `EACCES`, but shows no program.
                Err(errno) if refused.is_none() && candidate.from_here.is_file() => {
                    refused = Some(LaunchError::NotExecutable { path: candidate.path, errno });
                }
                Err(_) => {}
            }
        }
        Err(refused.unwrap_or_else(|| not_found(Some(search), Errno::NOENT)))
    }

    fn check(&self) -> Result<(), Errno> {
        if !fs::metadata(&self.from_here)?.is_file() {
            return Err(Errno::ACCES);
        }
        accessat(CWD, &self.from_here, Access::EXEC_OK, AtFlags::EACCESS).map_err(Errno::of)
    }

    /// The launch error for an exec that failed with `errno`.
    pub(super) fn explain(&self, errno: Errno) -> LaunchError {
        let path = self.path.clone();
        match errno.number() {
            _ if is_absence(errno) && self.from_here.exists() => {
                LaunchError::MissingInterpreter { path, interpreter: self.interpreter(), errno }
            }
            _ if is_absence(errno) => {
                LaunchError::NotFound { program: path, searched: None, errno }
            }
            libc::ENOMEM | libc::EAGAIN | libc::EMFILE | libc::ENFILE => {
                Resource::Process.denied()(errno)
            }
            _ => LaunchError::NotExecutable { path, errno },
        }
    }

    /// The program that the `#!` line names. A carriage return is kept, since it is often the cause.
    fn interpreter(&self) -> Option<PathBuf> {
        let mut head = Vec::new();
        File::open(&self.from_here).ok()?.take(MAX_SHEBANG).read_to_end(&mut head).ok()?;
        let line = head.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
        let word = line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty())?;
        Some(OsStr::from_bytes(word).into())
    }
}

fn is_absence(errno: Errno) -> bool {
    matches!(errno.number(), libc::ENOENT | libc::ENOTDIR)
}
