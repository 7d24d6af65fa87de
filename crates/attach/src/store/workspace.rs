//! The limit on the unfinished tasks of one workspace.

use std::path::Path;

use exeunt_sys::digest::sha256_of_parts;

use super::task::OUTCOME;
use super::{Dir, Store};
use crate::limits::UNFINISHED_TASKS;
use crate::{Error, TaskId};

/// No fewer than the index has entries. It spares a spawn the listing of them.
const COUNT: &str = "count";

impl Store {
    /// A directory with an entry for each unfinished task of a workspace, and some that have finished.
    fn workspace_index(&self, workspace: &Path) -> Dir {
        let digest = sha256_of_parts(&[workspace.as_os_str().as_encoded_bytes()]);
        self.root.sub("workspaces").sub(&digest)
    }

    /// Counts the task against its workspace's limit. Spawns call this one at a time.
    pub(crate) fn register(&self, id: TaskId, workspace: &Path) -> Result<(), Error> {
        let index = self.workspace_index(workspace);
        let count = match index.read::<usize>(COUNT) {
            Ok(Some(count)) if count < UNFINISHED_TASKS => count,
            // A loss of power tears the record.
            Ok(_) | Err(Error::Damaged { .. }) => self.recount(&index, id)?,
            Err(error) => return Err(error),
        };
        if count >= UNFINISHED_TASKS {
            return Err(Error::TooManyTasks(workspace.to_owned()));
        }
        index.write_unsynced(COUNT, &(count + 1))?;
        index.mark(&id.to_string())
    }

    /// Takes a removed task out of its workspace's index, which goes with its last entry. No spawn may
    /// run meanwhile.
    pub(crate) fn unregister(&self, id: TaskId, workspace: &Path) -> Result<(), Error> {
        let (index, entry) = (self.workspace_index(workspace), id.to_string());
        let was_counted = index.has(&entry)?;
        index.remove(&entry)?;
        match index.read::<usize>(COUNT) {
            Ok(Some(1..)) if !was_counted => Ok(()),
            Ok(Some(count @ 2..)) => index.write_unsynced(COUNT, &(count - 1)),
            Ok(_) | Err(Error::Damaged { .. }) if index.ids()?.is_empty() => index.remove_all(),
            Ok(_) | Err(Error::Damaged { .. }) => index.remove(COUNT),
            Err(error) => Err(error),
        }
    }

    /// Counts the unfinished tasks other than `except`. Nothing is written after a terminal record, so
    /// finished tasks leave the index here.
    fn recount(&self, index: &Dir, except: TaskId) -> Result<usize, Error> {
        index.create()?;
        let mut unfinished = 0;
        for other in index.ids()?.into_iter().filter(|&other| other != except) {
            // An unreadable task still counts, and does not fail this spawn.
            if !self.has_or_abort(other)? || self.dir_of(other).has(OUTCOME).is_ok_and(|has| has) {
                index.remove(&other.to_string())?;
            } else {
                unfinished += 1;
            }
        }
        Ok(unfinished)
    }
}
