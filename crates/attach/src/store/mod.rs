//! Where everything is on disk. All of this blocks, and so runs on the pool.

mod conversation;
mod dir;
mod keys;
mod queue;
pub(crate) mod task;
mod transaction;
mod workspace;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use exeunt_sys::failpoint::reach;
use exeunt_sys::fs::PrivateDir;

pub(crate) use conversation::Conversation;
pub(crate) use dir::Dir;
pub(crate) use task::{Running, Spec, Task};
pub(crate) use transaction::Transaction;

use crate::{ConversationId, Error, TaskId};

/// Ends the name of a staged task that can no longer be published.
pub(crate) const ABORTED: &str = ".aborted";

#[derive(Debug)]
pub(crate) struct Store {
    pub home: PathBuf,
    pub root: Dir,
    /// A task exists if, and only if, its directory is here and not marked as removed.
    pub all: Dir,
    pub conversations: Dir,
    pub keys: Dir,
    /// What is kept of removed tasks for the sake of their keys.
    removed: Dir,
    /// Tasks that are being made or removed.
    pub scrap: Dir,
}

impl Store {
    const REMOVED: &str = "removed";

    pub(crate) fn open(home: &Path) -> Result<Self, Error> {
        let home = std::path::absolute(home).map_err(Error::cannot("use", home))?;
        let root = Dir(PrivateDir::at(home.join("tasks")));
        let [all, conversations, keys, scrap] =
            ["all", "conversations", "keys", "scrap"].map(|name| root.sub(name));
        if !root.has("all")? {
            // `all` is created last, so its existence shows that the others exist.
            [&conversations, &keys, &scrap, &all].into_iter().try_for_each(Dir::create)?;
            root.sync()?;
            PrivateDir::at(&home).sync()?;
        }
        // A task names a program to run, so nobody else may be able to write one.
        PrivateDir::open_strict(root.path())?;
        let removed = root.sub(Self::REMOVED);
        Ok(Self { home, root, all, conversations, keys, removed, scrap })
    }

    /// A transaction on the keys. Spawns queue for it, and it is begun before any on an inbox.
    pub(crate) fn transact<T>(
        &self,
        job: impl FnMut(&Transaction) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.root.transact("lock", job)
    }

    pub(crate) fn dir_of(&self, id: TaskId) -> Dir {
        self.all.sub(&id.to_string())
    }

    pub(crate) fn has(&self, id: TaskId) -> Result<bool, Error> {
        let dir = self.dir_of(id);
        let has_spec = dir.has(task::SPEC).is_ok_and(|has| has);
        Ok(has_spec
            || !dir.has(task::REMOVED).is_ok_and(|has| has) && self.all.has(&id.to_string())?)
    }

    /// Whether the task exists. If it does not, it never will: a spawn that has staged it, and may be
    /// suspended, can no longer publish it.
    pub(crate) fn has_or_abort(&self, id: TaskId) -> Result<bool, Error> {
        if self.has(id)? {
            return Ok(true);
        }
        // It is renamed first, or a half-deleted task could be published.
        let (staged, aborted) = (self.staged(id), self.scrap.sub(&format!("{id}{ABORTED}")));
        match staged.move_to(&aborted) {
            Ok(()) => aborted.remove_all()?,
            Err(error) if error.is_io(io::ErrorKind::NotFound) => {}
            // If we cannot rename it, its spawn cannot publish it either.
            Err(error) if error.is_io(io::ErrorKind::CrossesDevices) => staged.remove_all()?,
            Err(error) => return Err(error),
        }
        self.has(id)
    }

    /// The children that must finish before `parent`, which must take no more.
    pub(crate) fn children_in_scope(&self, parent: &Task) -> Result<Vec<TaskId>, Error> {
        let mut children = Vec::new();
        for id in parent.dir.sub(task::CHILDREN).ids()? {
            children.extend(self.has_or_abort(id)?.then_some(id));
        }
        Ok(children)
    }

    /// The task's directory while it is being created or removed.
    pub(crate) fn staged(&self, id: TaskId) -> Dir {
        self.scrap.sub(&id.to_string())
    }

    /// Runs `job` on a task. Whatever goes wrong with one that is not there, or is removed
    /// meanwhile, the error is that it was not found.
    pub(crate) fn with_task<T>(
        &self,
        id: TaskId,
        job: impl FnOnce(&Arc<Task>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let run = || job(&self.task_with(id, self.dir_of(id).require(task::SPEC)?));
        run().map_err(|error| match self.has(id) {
            Ok(false) => Error::NotFound(id),
            Ok(true) | Err(_) => error,
        })
    }

    /// The task that has this spec. Nothing is read.
    pub(crate) fn task_with(&self, id: TaskId, spec: Spec) -> Arc<Task> {
        let conversation = self.conversation(spec.conversation);
        Arc::new(Task { id, dir: self.dir_of(id), root: self.root.clone(), spec, conversation })
    }

    pub(crate) fn task(&self, id: TaskId) -> Result<Arc<Task>, Error> {
        self.with_task(id, |task| Ok(task.clone()))
    }

    pub(crate) fn conversation(&self, id: ConversationId) -> Conversation {
        Conversation { id, dir: self.conversations.sub(&id.to_string()) }
    }

    /// Creates a task's files in `scrap/`. [`publish`](Self::publish) makes the task exist.
    pub(crate) fn stage(&self, id: TaskId, spec: &Spec) -> Result<Dir, Error> {
        let staged = self.staged(id);
        staged.create()?;
        for name in [task::CHILDREN, task::SCRATCH, transaction::STAGING] {
            staged.create_sub(name)?;
        }
        staged.mark(task::JOURNAL)?;
        staged.write_spec(spec)?;
        Ok(staged)
    }

    /// The error is [`Error::Unconfirmed`] if the task exists in spite of it.
    pub(crate) fn publish(&self, id: TaskId, staged: &Dir) -> Result<(), Error> {
        let path = self.dir_of(id);
        let publish = || {
            reach("task-publish").map_err(Error::cannot("write", path.path()))?;
            staged.move_to(&path)?;
            reach("task-published").map_err(Error::cannot("sync", path.path()))?;
            self.all.sync()
        };
        publish().map_err(|error| match self.has(id) {
            Ok(false) => error,
            Ok(true) | Err(_) => {
                Error::Unconfirmed { task: id, message: None, source: error.into() }
            }
        })
    }
}
