//! Git worktrees for tasks and workers.
//!
//! Each is `worktrees/REPOSITORY/NAME` in the state directory, on a new branch called NAME. Its record
//! is in `.records` beside it. A task or a worker has a worktree if its directory is in one.

mod add;
mod diff;
mod git;
mod include;
mod remove;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use exeunt_attach::Name;
use exeunt_sys::fs::{DirLock, PrivateDir, StorageError};
use exeunt_sys::record;
use serde::{Deserialize, Serialize};

pub use self::diff::Diff;
use self::git::Git;
use crate::files::{lock, on_disk};
use crate::{Client, Error, ErrorCode, Result};

const RECORDS: &str = ".records";

/// A new worktree of the repository that a task or a worker would otherwise have run in.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WorktreeRequest {
    /// Its name, and that of its new branch.
    pub name: Name,
    /// The revision that the branch starts from. The default is `HEAD`.
    pub base: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Record {
    /// The repository's common git directory.
    repository: PathBuf,
    /// The commit that its branch started from.
    base: String,
    /// The digest of the key of the request that made it.
    key: Option<String>,
    /// The digest of each ignored file that was copied into it.
    copied: BTreeMap<PathBuf, String>,
    /// Until this is set, nothing has been given the worktree.
    is_ready: bool,
}

/// Where one worktree is, or would be.
#[derive(Debug, Clone)]
struct Place {
    name: String,
    path: PathBuf,
    records: PrivateDir,
}

#[derive(Debug)]
pub(crate) struct Worktree {
    place: Place,
    record: Record,
    git: Git,
}

impl Place {
    fn new(of_repository: &Path, name: &str) -> Self {
        let records = PrivateDir::at(of_repository.join(RECORDS));
        Self { name: name.to_owned(), path: of_repository.join(name), records }
    }

    fn branch(&self) -> String {
        format!("refs/heads/{}", self.name)
    }

    /// Excludes whoever else would make or remove this worktree. No name begins with a dot.
    async fn lock(&self) -> Result<DirLock> {
        lock(&self.records, format!(".lock.{}", self.name)).await
    }

    /// Git reads all the worktrees of a repository when it adds or removes one, and fails on a half-made one.
    async fn lock_repository(&self) -> Result<DirLock> {
        lock(&self.records, ".lock".to_owned()).await
    }

    async fn read(&self) -> Result<Option<Record>> {
        let Self { name, records, .. } = self.clone();
        on_disk(move || {
            let decoded = records.read(&name)?.map(|stored| record::decode(&stored)).transpose();
            decoded.map_err(|why| StorageError::of("read", &records.join(name))(why.into()))
        })
        .await
    }

    async fn write(&self, record: &Record) -> Result<()> {
        let (Self { name, records, .. }, encoded) = (self.clone(), record::encode(record));
        on_disk(move || {
            records.write(&name, &encoded.map_err(StorageError::of("write", records.path()))?)
        })
        .await
    }
}

impl Worktree {
    pub(crate) fn path(&self) -> &Path {
        &self.place.path
    }
}

impl Client {
    fn git_in(&self, dir: &Path) -> Git {
        Git { dir: dir.to_owned(), limit: self.settings().worktree_timeout(), index: None }
    }

    /// Canonical, as the directories of tasks and workers are.
    async fn worktrees_dir(&self) -> Result<PathBuf> {
        let state = self.state()?.dir.clone();
        let canonical = move || state.canonicalize().map_err(StorageError::of("read", &state));
        Ok(on_disk(canonical).await?.join("worktrees"))
    }

    /// The worktree that `dir` is in, if it is one of ours.
    pub(crate) async fn worktree_around(&self, dir: &Path) -> Result<Option<Worktree>> {
        let all = self.worktrees_dir().await?;
        let mut below = dir.strip_prefix(&all).into_iter().flatten().map(|part| part.to_str());
        let (Some(Some(repository)), Some(Some(name))) = (below.next(), below.next()) else {
            return Ok(None);
        };
        if repository.starts_with('.') || name.starts_with('.') {
            return Ok(None);
        }
        let place = Place::new(&all.join(repository), name);
        let git = self.git_in(&place.path);
        Ok(place.read().await?.map(|record| Worktree { place, record, git }))
    }

    pub(crate) async fn require_worktree(&self, dir: &Path) -> Result<Worktree> {
        let none =
            format!("{dir:?} is in no worktree that --worktree has made, or that has been removed");
        self.worktree_around(dir).await?.ok_or(Error::new(ErrorCode::NoWorktree, none))
    }
}
