//! Removing tasks, and what crashes leave behind.

use std::fs;
use std::time::Duration;

use exeunt_detached::report;

use crate::store::task::ATTACH_LOCK;
use crate::store::{Lock, Store, Task};
use crate::{ConversationId, Error, TaskId, Tasks};

/// Nothing is being made or removed that has lain in the scrap for this long.
const ABANDONED: Duration = Duration::from_secs(3600);

impl Tasks {
    /// Removes a finished task, and its conversation unless another task shares that.
    pub async fn remove(&self, id: TaskId) -> Result<(), Error> {
        let store = self.store.clone();
        self.on_task(id, move |task| match task.outcome()? {
            Some(_) => store.remove(id, Some(task)),
            None => Err(Error::Unfinished(id)),
        })
        .await
    }

    /// Removes a task even if it is unreadable or unfinished, unless it is being executed.
    ///
    /// Its children stay, and nothing is stopped that a dead executor left running for it. So where
    /// a task can be cancelled and waited for, do that.
    pub async fn remove_by_force(&self, id: TaskId) -> Result<(), Error> {
        self.on_store(move |store| {
            let task = match store.task(id) {
                Err(error) if error.is_unreadable() => None,
                task => Some(task?),
            };
            let lock = Lock::try_take(&store.dir_of(id).join(ATTACH_LOCK))?;
            let _attach_lock = lock.ok_or(Error::Attached(id))?;
            store.remove(id, task.as_deref())
        })
        .await
    }
}

impl Store {
    /// The task is gone with one rename. The rest frees space.
    fn remove(&self, id: TaskId, task: Option<&Task>) -> Result<(), Error> {
        let scrap = self.scrap.sub(&id.to_string());
        let store_lock = self.lock()?;
        self.dir_of(id).move_to(&scrap)?;
        self.all.sync()?;

        if let Some(task) = task {
            self.roll(&task.spec.workspace).remove(&id.to_string())?;
            task.spec.key.iter().try_for_each(|key| self.keys.remove(key))?;
        }
        self.drop_if_unused(task.map_or(ConversationId(id), |task| task.conversation.id))?;
        drop(store_lock);
        scrap.remove_all()?;
        report(self.sweep_scrap(), "clear away what a crash left");
        Ok(())
    }

    /// Clears away what was made for a task that does not exist.
    pub(crate) fn discard_unpublished(&self, id: TaskId) -> Result<(), Error> {
        self.drop_if_unused(ConversationId(id))?;
        self.scrap.sub(&id.to_string()).remove_all()
    }

    fn drop_if_unused(&self, conversation: ConversationId) -> Result<(), Error> {
        let conversation = self.conversation(conversation);
        for member in conversation.members()? {
            if self.has(member)? {
                return Ok(());
            }
        }
        conversation.dir.remove_all()
    }

    fn sweep_scrap(&self) -> Result<(), Error> {
        for id in self.scrap.ids()? {
            let changed =
                fs::metadata(self.scrap.join(&id.to_string())).and_then(|at| at.modified());
            if changed.is_ok_and(|changed| changed.elapsed().is_ok_and(|age| age > ABANDONED)) {
                let _store_lock = self.lock()?;
                self.discard_unpublished(id)?;
            }
        }
        Ok(())
    }
}
