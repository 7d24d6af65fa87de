//! The symbolic link that is a worker's `SSH_AUTH_SOCK`, and points to the newest viewer's agent.

use std::os::unix::fs::symlink;
use std::os::unix::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use exeunt_exit_evidence::{Incarnation, StorageError};
use exeunt_sys::fs::unless_missing;

use crate::Start;
use crate::backend::Io;
use crate::home::Home;

pub(super) const VARIABLE: &str = "SSH_AUTH_SOCK";

/// The agent that the worker starts with, if it is to reach that through a link.
///
/// A worker that starts without an agent gets no link, since scripts assume an agent if the variable
/// is set.
pub(super) fn wanted(start: &Start, home: &Home) -> Option<PathBuf> {
    let given = start.env.iter().rev().find(|(name, _)| name.0 == VARIABLE);
    let agent =
        PathBuf::from(given.map(|(_, value)| value.0.clone()).or_else(|| env::var_os(VARIABLE))?);
    let link_fits = SocketAddr::from_pathname(home.agent_link(start.id.incarnation())).is_ok();
    (matches!(start.io, Io::Pty(_)) && agent.is_absolute() && link_fits).then_some(agent)
}

pub(super) fn point_link_at(
    agent: &Path,
    home: &Home,
    run: Incarnation,
) -> Result<(), StorageError> {
    let link = home.agent_link(run);
    let replace = || {
        // Another worker's link ends with that worker, and may lead back to this one.
        // A keeper reaches the directory by another path than its worker does.
        let dir_of = |path: &Path| fs::canonicalize(path.parent()?).ok();
        let is_a_link = dir_of(agent).is_some_and(|dir| Some(dir) == dir_of(&link));
        let theirs = is_a_link.then(|| fs::read_link(agent));
        let agent = unless_missing(theirs.transpose())?.flatten().unwrap_or(agent.to_owned());
        let next = link.with_extension("next");
        unless_missing(fs::remove_file(&next))?;
        symlink(agent, &next)?;
        fs::rename(next, &link)
    };
    replace().map_err(StorageError::of("write", &link))
}
