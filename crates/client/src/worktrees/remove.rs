//! Removing a worktree and its branch. Without force, nothing that is only there is lost.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::{Worktree, include};
use crate::files::on_disk;
use crate::{Client, Error, ErrorCode, Result, TaskFilter, WorkerFilter};

impl Client {
    /// Fails unless the worktree that `dir` is in could be removed without force.
    pub(crate) async fn check_worktree_here(&self, dir: PathBuf) -> Result<()> {
        let worktree = self.require_worktree(&dir).await?;
        self.check_unused(worktree.path()).await?;
        worktree.check_saved().await
    }

    pub(crate) async fn remove_worktree_here(&self, dir: PathBuf, force: bool) -> Result<()> {
        let worktree = self.require_worktree(&dir).await?;
        let _lock = worktree.place.lock().await?;
        self.check_unused(worktree.path()).await?;
        let tip = worktree.repository_git().commit(&worktree.place.branch()).await?;
        if !force {
            worktree.check_saved().await?;
        }
        worktree.delete(force, tip.as_deref()).await
    }

    async fn check_unused(&self, worktree: &Path) -> Result<()> {
        let tasks =
            self.list_here(TaskFilter { unfinished: true, ..TaskFilter::default() }).await?.tasks;
        let task = tasks.iter().find(|task| task.workspace.starts_with(worktree));
        let workers = self.list(&WorkerFilter::default()).await?.workers;
        let worker = workers.iter().find(|worker| {
            !worker.left_nothing()
                && !worker.is_helper()
                && worker.has(|run| Path::new(&run.notes.cwd).starts_with(worktree))
        });
        let user =
            task.map(|task| format!("task {}", task.id)).or(worker.map(|it| it.target.to_string()));
        let in_use = |user| format!("{user} may still use the worktree {worktree:?}");
        user.map_or(Ok(()), |user| Err(Error::new(ErrorCode::WorktreeInUse, in_use(user))))
    }
}

impl Worktree {
    fn repository_git(&self) -> super::Git {
        self.git.at(&self.record.repository)
    }

    async fn check_saved(&self) -> Result<()> {
        let Some(unsaved) = self.unsaved().await? else { return Ok(()) };
        let message = format!("the worktree {:?} has {unsaved}", self.path());
        let remedy = "`rm` and `task rm` remove it all the same with --worktree --force";
        Err(Error::new(ErrorCode::UnsavedWork, message).and(remedy))
    }

    /// What its removal would lose, as a noun phrase.
    async fn unsaved(&self) -> Result<Option<String>> {
        let (name, git) = (&self.place.name, self.repository_git());
        let mut tips = Vec::from_iter(git.commit(&self.place.branch()).await?);
        if self.path().exists() {
            let status =
                ["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none"];
            if !self.git.run(&status).await?.is_empty() {
                return Ok(Some("uncommitted changes".to_owned()));
            }
            let (path, copied) = (self.path().to_owned(), self.record.copied.clone());
            if let Some(file) = on_disk(move || include::edited(&path, &copied)).await? {
                return Ok(Some(format!("an edited copy of {file:?}")));
            }
            tips.extend(self.git.commit("HEAD").await?);
        }
        if tips.is_empty() {
            return Ok(None);
        }
        // A branch that was only pushed is not merged. No name holds a character that a glob knows.
        let (own, pushed) = (format!("--exclude={name}"), format!("--exclude=*/{name}"));
        let elsewhere =
            ["--not", &self.record.base, &own, "--branches", &pushed, "--remotes", "--"];
        let args = ["rev-list", "--max-count=1"].into_iter().chain(tips.iter().map(String::as_str));
        let unmerged = git.run(&Vec::from_iter(args.chain(elsewhere))).await?;
        Ok((!unmerged.is_empty()).then(|| "commits that no other branch has".to_owned()))
    }

    /// Deletes the worktree and its record, and its branch if that is still at `tip`.
    pub(super) async fn delete(&self, force: bool, tip: Option<&str>) -> Result<()> {
        let (git, branch) = (self.repository_git(), self.place.branch());
        let _repository_lock = self.place.lock_repository().await?;
        let flags = if force { &["--force", "--force", "--"][..] } else { &["--"] };
        let remove = ["worktree", "remove"].iter().chain(flags).map(OsStr::new);
        let remove = Vec::from_iter(remove.chain([self.path().as_os_str()]));
        match self.path().exists() {
            true => git.run(&remove).await.map(drop)?,
            // Git may or may not still know of it.
            false => git.status(&remove, b"").await.map(drop)?,
        }
        if tip.is_some() && git.commit(&branch).await?.as_deref() == tip {
            git.run(&["branch", "--quiet", "-D", "--", &self.place.name]).await?;
        }
        let place = self.place.clone();
        on_disk(move || place.records.remove(&place.name)).await
    }
}
