//! `host install`: putting a build on a host that is reached by ssh.

use std::env;
use std::fs::File;
use std::path::Path;

use exeunt_detached::describe;
use exeunt_exit_evidence::Name;
use exeunt_relay::{InstallError, Installed, Programs};
use schemars::JsonSchema;
use serde::Serialize;
use tempfile::TempDir;
use tokio::process::Command;

use crate::client::keeper_program;
use crate::hosts::no_such_host;
use crate::{Client, Error, ErrorCode, Result};

const INSTALL_BY_HAND: &str = "give --from a tarball for that platform, or build exeunt there, \
    and put it in ~/.local/share/exeunt/bin, ~/.cargo/bin or the PATH";

/// From `host install`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct HostInstalled {
    name: Name,
    /// Where the programs are on that host.
    pub directory: String,
    /// Their version.
    pub version: String,
}

impl Client {
    /// Copies this program and its keeper, or those in a `tarball` of `cargo xtask dist`, to a host
    /// that is reached by ssh. No worker is disturbed.
    pub async fn install_on(&self, name: &Name, tarball: Option<&Path>) -> Result<HostInstalled> {
        if self.hosts().pool(Some(name)).is_some() {
            let why = format!(
                "{name} is a pool, and gives each new pod a build; `host add --from` says which"
            );
            return Err(Error::new(ErrorCode::Unsupported, why));
        }
        let remote = self.hosts().remote(name).ok_or_else(|| no_such_host(name))?;
        let unpacked = match tarball {
            Some(tarball) => Some(unpack(tarball).await?),
            None => None,
        };
        let (exeunt, keeper) = match unpacked.as_ref().map(TempDir::path) {
            Some(dir) => (dir.join("bin/exeunt"), Some(dir.join("bin/exeunt-keeper"))),
            None => {
                (env::current_exe().map_err(Error::cannot("find this program"))?, keeper_program())
            }
        };
        let programs =
            Programs { exeunt: &exeunt, keeper: keeper.as_deref(), are_native: tarball.is_none() };
        let Installed { directory, version, .. } =
            remote.install(programs).await.map_err(|error| install_error(name, error))?;
        let directory = directory.to_string_lossy().into();
        Ok(HostInstalled { name: name.clone(), directory, version })
    }
}

async fn unpack(tarball: &Path) -> Result<TempDir> {
    let refuse = |why: &str| {
        Error::new(ErrorCode::InstallFailed, format!("cannot install from {tarball:?}: {why}"))
    };
    // On its stdin, since tar takes a name with a colon for a remote file.
    let file = File::open(tarball).map_err(|error| refuse(&error.to_string()))?;
    let dir = tempfile::tempdir().map_err(Error::cannot("make a temporary directory"))?;
    let mut tar = Command::new("tar");
    tar.args(["-xzf", "-", "--strip-components=1"]).current_dir(&dir).stdin(file);
    let ran = tar.kill_on_drop(true).output().await.map_err(Error::cannot("run tar"))?;
    if !ran.status.success() {
        return Err(refuse(String::from_utf8_lossy(&ran.stderr).trim()));
    }
    match dir.path().join("bin/exeunt").is_file() {
        true => Ok(dir),
        false => Err(refuse("it has no bin/exeunt in its top directory")),
    }
}

fn install_error(name: &Name, error: InstallError) -> Error {
    let plain = |code| Error::new(code, format!("{name}: {}", describe(&error)));
    match &error {
        InstallError::Link(error) => Error::of_host(Some(name), error.clone()).in_doubt(false),
        InstallError::NotSsh => {
            plain(ErrorCode::Unsupported).and("put exeunt where its command looks for it")
        }
        InstallError::Platform { .. } => plain(ErrorCode::Incompatible).and(INSTALL_BY_HAND),
        InstallError::Failed(_) => {
            plain(ErrorCode::InstallFailed).and(format_args!("or else {INSTALL_BY_HAND}"))
        }
        _ => plain(ErrorCode::InstallFailed),
    }
}
