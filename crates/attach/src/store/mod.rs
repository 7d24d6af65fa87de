//! Where everything is on disk. All of this blocks, and so runs on the pool.

mod conversation;
pub(crate) mod dir;
mod lock;
mod queue;
pub(crate) mod task;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use sha2::{Digest, Sha256};

pub(crate) use conversation::Conversation;
pub(crate) use dir::Dir;
pub(crate) use lock::Lock;
pub(crate) use task::{Running, Spec, Task};

use crate::failpoint::reach;
use crate::{ConversationId, Error, TaskId};

#[derive(Debug)]
pub(crate) struct Store {
    pub home: PathBuf,
    root: Dir,
    /// A task exists if, and only if, its directory is here.
    pub all: Dir,
    pub conversations: Dir,
    pub keys: Dir,
    /// Tasks that are being made or removed.
    pub scrap: Dir,
}

impl Store {
    pub(crate) fn open(home: &Path) -> Result<Self, Error> {
        let home = std::path::absolute(home).map_err(Error::cannot("use", home))?;
        let root = Dir::at(home.join("tasks"));
        let [all, conversations, keys, scrap] =
            ["all", "conversations", "keys", "scrap"].map(|name| root.sub(name));
        if !root.has("all")? {
            // `all` comes last, so that it vouches for the rest.
            [&conversations, &keys, &scrap, &all].into_iter().try_for_each(Dir::create)?;
            root.sync()?;
            Dir::at(home.clone()).sync()?;
        }
        // A task names a program to run, so nobody else may be able to write one.
        let check = || match fs::metadata(root.path())? {
            found if found.uid() != rustix::process::geteuid().as_raw() => {
                Err(io::Error::other(format!("it belongs to another user (uid {})", found.uid())))
            }
            found if found.mode() & 0o002 != 0 => Err(io::Error::other("any user may write to it")),
            _ => Ok(()),
        };
        check().map_err(Error::cannot("use", root.path()))?;
        Ok(Self { home, root, all, conversations, keys, scrap })
    }

    /// Held while a task is published or removed. It is taken before any task's inbox lock.
    pub(crate) fn lock(&self) -> Result<Lock, Error> {
        Lock::take(&self.root.join("lock"))
    }

    pub(crate) fn dir_of(&self, id: TaskId) -> Dir {
        self.all.sub(&id.to_string())
    }

    pub(crate) fn has(&self, id: TaskId) -> Result<bool, Error> {
        self.all.has(&id.to_string())
    }

    pub(crate) fn ids(&self) -> Result<Vec<TaskId>, Error> {
        self.all.ids()
    }

    /// Runs `job` on a task. Whatever goes wrong with one that is not there, or is removed
    /// meanwhile, the error is that it was not found.
    pub(crate) fn with_task<T>(
        &self,
        id: TaskId,
        job: impl FnOnce(&Arc<Task>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let run = || {
            let dir = self.dir_of(id);
            let spec: Spec = dir.require(task::SPEC)?;
            let conversation = self.conversation(spec.conversation);
            job(&Arc::new(Task { id, dir, spec, conversation }))
        };
        run().map_err(|error| match self.has(id) {
            Ok(false) => Error::NotFound(id),
            Ok(true) | Err(_) => error,
        })
    }

    pub(crate) fn task(&self, id: TaskId) -> Result<Arc<Task>, Error> {
        self.with_task(id, |task| Ok(task.clone()))
    }

    pub(crate) fn conversation(&self, id: ConversationId) -> Conversation {
        Conversation { id, dir: self.conversations.sub(&id.to_string()) }
    }

    /// Names every unfinished task of a workspace, and some that have finished since.
    pub(crate) fn roll(&self, workspace: &Path) -> Dir {
        self.root.sub("workspaces").sub(&digest(&[workspace.as_os_str().as_encoded_bytes()]))
    }

    /// Lays out a task where nobody sees it. [`publish`](Self::publish) makes it exist.
    pub(crate) fn stage(&self, id: TaskId, spec: &Spec) -> Result<Dir, Error> {
        let staged = self.scrap.sub(&id.to_string());
        staged.sub(task::CHILDREN).create()?;
        staged.sub(task::SCRATCH).create()?;
        staged.mark(task::JOURNAL)?;
        staged.write(task::SPEC, spec)?;
        Ok(staged)
    }

    /// The error is [`Error::Unconfirmed`] if the task exists in spite of it.
    pub(crate) fn publish(&self, id: TaskId, staged: &Dir) -> Result<(), Error> {
        let place = self.dir_of(id);
        let publish = || {
            reach("publish").map_err(Error::cannot("write", place.path()))?;
            staged.move_to(&place)?;
            reach("published").map_err(Error::cannot("sync", place.path()))?;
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

impl Dir {
    /// The entries that are named for a task, oldest first.
    pub(crate) fn ids(&self) -> Result<Vec<TaskId>, Error> {
        let mut ids: Vec<_> = self.names()?.iter().filter_map(|name| name.parse().ok()).collect();
        ids.sort_unstable();
        Ok(ids)
    }
}

/// A file name that stands for these parts.
pub(crate) fn digest(parts: &[&[u8]]) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}
