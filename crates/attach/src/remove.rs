//! Removing tasks, and what crashes leave behind.

use std::fs;
use std::io::ErrorKind::{CrossesDevices, QuotaExceeded, StorageFull};
use std::sync::Arc;
use std::time::Duration;

use exeunt_detached::report;

use crate::executor::hook;
use crate::name::NameIndex;
use crate::off_thread::OffThread;
use crate::store::task::{ATTACH_LOCK, JOURNAL, REMOVED, SCRATCH, SPEC};
use crate::store::{ABORTED, Store, Task};
use crate::{ConversationId, Error, TaskId, Tasks};

/// An entry of `scrap/` that is this old was left by a crash.
const ABANDONED: Duration = Duration::from_secs(3600);

impl Tasks {
    /// Removes a finished task that no unfinished one needs, and its conversation unless another task
    /// shares that.
    pub async fn remove(&self, id: TaskId) -> Result<(), Error> {
        let store = self.store.clone();
        self.on_task(id, move |task| {
            match (task.outcome()?, &store.unfinished_dependents(id)?[..]) {
                (None, _) => Err(Error::Unfinished(id)),
                (Some(_), &[by, ..]) => Err(Error::Needed { task: id, by }),
                (Some(_), []) => store.remove(id, Some(task)),
            }
        })
        .await
    }

    /// Removes a task even if it is unreadable, unfinished or needed, unless it is being executed.
    ///
    /// What runs for it is ended and freed first, as by a cancel. Its children stay.
    pub async fn remove_by_force(&self, id: TaskId) -> Result<(), Error> {
        let lock = self.on_store(move |store| {
            let task = match store.task(id) {
                Err(error) if error.is_unreadable() => None,
                task => Some(task?),
            };
            let lock = store.dir_of(id).try_lock(ATTACH_LOCK)?;
            let lock = lock.ok_or(Error::Attached(id))?;
            let is_finished = task.as_ref().is_some_and(|it| it.is_finished().is_ok_and(|is| is));
            Ok((task, is_finished, OffThread::new(Arc::new(lock))))
        });
        let (task, is_finished, lock) = lock.await?;
        let is_released = match &task {
            Some(_) if is_finished => true,
            Some(task) => {
                let released = self.release_all(task.clone(), Arc::clone(&lock)).await;
                report(released, "release the notes of a task").is_some()
            }
            None => false,
        };
        if !is_released {
            for executor in self.executors.values() {
                hook(executor.purge(id)).await.map_err(|cause| Error::lack(id, cause))?;
            }
        }
        let store = self.store.clone();
        lock.with(move |_| store.remove(id, task.as_deref())).await
    }
}

impl Store {
    /// Removes the task by one rename, and then deletes its files.
    fn remove(&self, id: TaskId, task: Option<&Task>) -> Result<(), Error> {
        let (dir, scrap) = (self.dir_of(id), self.staged(id));
        let keep_key = || self.keep_key(id, task.map(|task| &task.spec));
        match keep_key() {
            // A removal must work on a full disk, so first delete the files that no record depends on.
            Err(error) if error.is_io(StorageFull) || error.is_io(QuotaExceeded) => {
                dir.remove(JOURNAL)?;
                dir.sub(SCRATCH).remove_all()?;
                keep_key()?;
            }
            kept => kept?,
        }
        if let Some(task) = task {
            task.spec.name.iter().try_for_each(|name| NameIndex::of(self, name).remove(id))?;
            report(task.dismiss_standby(), "wake a task's standby");
        }
        match dir.move_to(&scrap) {
            Ok(()) => self.all.sync()?,
            // An overlay cannot rename a directory of its lower layer, but can a file.
            Err(error) if error.is_io(CrossesDevices) => {
                scrap.create()?;
                if dir.has(SPEC)? {
                    dir.sub(SPEC).move_to(&dir.sub(REMOVED))?
                } else {
                    dir.mark(REMOVED)?
                }
                dir.sync()?;
                self.delete_in_place(id)?;
            }
            Err(error) => return Err(error),
        }

        if let Some(task) = task {
            let unregister = |_: &_| self.unregister(id, &task.spec.workspace);
            report(self.transact(unregister), "update a workspace's index");
            report(task.slots().map_or(Ok(()), |slots| slots.release(task)), "free a slot");
        }
        self.advance_dependents(id)?;
        self.dependents(id).remove_all()?;
        self.drop_if_unused(task.map_or(ConversationId(id), |task| task.conversation.id))?;
        scrap.remove_all()?;
        report(self.sweep_scrap(), "clear away what a crash left");
        report(self.expire_keys(), "delete expired keys");
        Ok(())
    }

    /// Deletes a directory that is marked as removed. The mark goes last.
    fn delete_in_place(&self, id: TaskId) -> Result<(), Error> {
        let dir = self.dir_of(id);
        for name in dir.names()?.iter().filter(|name| *name != REMOVED) {
            if dir.join(name).is_dir() { dir.sub(name).remove_all()? } else { dir.remove(name)? }
        }
        dir.remove_all()
    }

    /// Clears away what was made for a task, unless it exists.
    pub(crate) fn discard_unpublished(
        &self,
        id: TaskId,
        conversation: ConversationId,
    ) -> Result<(), Error> {
        if !self.has_or_abort(id)? {
            self.drop_if_unused(conversation)?;
        }
        Ok(())
    }

    /// Deletes a conversation that no task uses. This needs no lock: a task joins before it checks
    /// the member that it continues, so once all members are gone and no other has joined
    /// meanwhile, no later one can be published.
    fn drop_if_unused(&self, conversation: ConversationId) -> Result<(), Error> {
        let conversation = self.conversation(conversation);
        let mut gone = Vec::new();
        loop {
            let members = conversation.members()?;
            if members == gone {
                return conversation.dir.remove_all();
            }
            for exists in [Self::has, Self::has_or_abort] {
                for &member in &members {
                    if exists(self, member)? {
                        return Ok(());
                    }
                }
            }
            gone = members;
        }
    }

    fn sweep_scrap(&self) -> Result<(), Error> {
        for name in self.scrap.names()? {
            let Ok(id) = name.trim_end_matches(ABORTED).parse() else { continue };
            // The clock may have jumped either way. A spawn that is swept too soon starts again.
            let changed = fs::metadata(self.scrap.join(&name)).and_then(|at| at.modified());
            let age = changed.map(|at| at.elapsed().unwrap_or_else(|ahead| ahead.duration()));
            if age.is_ok_and(|age| age > ABANDONED) {
                self.discard_unpublished(id, ConversationId(id))?;
                if !self.has(id)? {
                    self.delete_in_place(id)?;
                }
                self.scrap.sub(&name).remove_all()?;
            }
        }
        Ok(())
    }
}
