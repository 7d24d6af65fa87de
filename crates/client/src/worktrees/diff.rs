//! What a worktree has that its base has not.

use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use exeunt_sys::fs::{StorageError, unless_missing};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Git, Worktree};
use crate::files::on_disk;
use crate::rpc::calls::ReadDiff;
use crate::{Client, Error, ErrorCode, Result, Target, TaskTarget};

/// From `diff`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Diff {
    /// The worktree's directory, on its host.
    pub worktree: PathBuf,
    /// The branch that was made for it.
    pub branch: String,
    /// The commit that it started from.
    pub base: String,
    /// What git printed, made valid UTF-8.
    pub text: String,
    /// The exact bytes, if those differ.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
}

impl Diff {
    /// What git printed.
    pub fn bytes(&self) -> Vec<u8> {
        let exact = self.base64.as_ref().and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
        exact.unwrap_or_else(|| self.text.clone().into_bytes())
    }
}

impl Client {
    /// The worktree of a task or a worker against its base: commits, unstaged changes and new files.
    /// With `stat`, only their summary. Nothing in the worktree is changed.
    pub async fn diff(&self, of: &TaskTarget, stat: bool) -> Result<Diff> {
        self.call(of.on.as_ref(), ReadDiff { name: of.task.clone(), stat }).await
    }

    pub(crate) async fn diff_here(&self, name: String, stat: bool) -> Result<Diff> {
        let worker = match name.parse::<Target>() {
            Ok(target) => self.find_run(&target).await?.map(|run| PathBuf::from(run.notes.cwd)),
            Err(_) => None,
        };
        // A worker's name is no prefix of a task's id.
        let task = match worker.is_none() || self.has_task_here(name.clone()).await? {
            true => {
                Some(self.show_here(self.find_here(name.clone()).await?, false).await?.workspace)
            }
            false => None,
        };
        let mut worktrees = Vec::new();
        for dir in task.iter().chain(&worker) {
            worktrees.extend(self.worktree_around(dir).await?);
        }
        worktrees.dedup_by(|a, b| a.path() == b.path());
        match &worktrees[..] {
            [worktree] => worktree.diff(stat).await,
            [] => Err(Error::new(ErrorCode::NoWorktree, format!("{name} has no worktree"))),
            _ => Err(Error::new(
                ErrorCode::AmbiguousTask,
                format!("{name} is a task and a worker; give an id"),
            )),
        }
    }
}

impl Worktree {
    async fn diff(&self, stat: bool) -> Result<Diff> {
        // New files show only once an index knows of them, and the worktree's own must stay as it is.
        let (own, records) = (
            self.git.path(&["rev-parse", "--git-path", "index"]).await?,
            self.place.records.clone(),
        );
        let scratch = on_disk(move || {
            let copy = || {
                let scratch =
                    tempfile::Builder::new().prefix(".diff").tempdir_in(records.path())?;
                let index = scratch.path().join("index");
                if unless_missing(std::fs::copy(&own, &index))?.is_some() {
                    // Git rereads the files that changed in the same instant as the index.
                    let changed = own.metadata()?.modified()?;
                    std::fs::File::options().write(true).open(index)?.set_modified(changed)?;
                }
                Ok(scratch)
            };
            copy().map_err(StorageError::of("copy", &own))
        });
        let scratch = scratch.await?;
        let git = Git { index: Some(scratch.path().join("index")), ..self.git.clone() };
        git.run(&["add", "--intent-to-add", "--all"]).await?;
        let (form, base) = (if stat { "--stat" } else { "--patch" }, &self.record.base);
        let plain =
            ["--no-color", "--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/"];
        let bytes = git.run(&[&["diff", form][..], &plain, &[base, "--"]].concat()).await?;
        Ok(Diff {
            worktree: self.path().to_owned(),
            branch: self.place.name.clone(),
            base: base.clone(),
            text: String::from_utf8_lossy(&bytes).into_owned(),
            base64: str::from_utf8(&bytes).is_err().then(|| BASE64_STANDARD.encode(&bytes)),
        })
    }
}
