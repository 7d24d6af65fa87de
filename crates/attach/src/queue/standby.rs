//! The process that waits to execute a task in the background, and holds its environment meanwhile.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use exeunt_sys::fs::DirLock;
use exeunt_sys::standby::{Standby, Wakeup};

use super::Needs;
use crate::off_thread::OffThread;
use crate::store::{Dir, Store, Task};
use crate::{Error, TaskId, Tasks};

/// Held by a task's standby, and by whoever is starting that. If the file exists, it has had one.
pub(crate) const STANDBY_LOCK: &str = "standby-lock";
/// Held by each wait that is in the queue for the task, or executes it from there.
pub(crate) const WAITER_LOCK: &str = "waiter-lock";
const SOCKET: &str = "standby";
/// Its holder is the waiter that is awake. Each group has one, and tasks of no group share another.
const QUEUE_LOCK: &str = "queue-lock";

pub(super) fn is_awaited(task: &Dir) -> Result<bool, Error> {
    Ok(task.is_locked(STANDBY_LOCK)? || task.is_locked(WAITER_LOCK)?)
}

pub(super) fn wake(task: &Dir) -> Result<(), Error> {
    let socket = task.join(SOCKET);
    exeunt_sys::standby::wake(&socket).map_err(Error::cannot("write", &socket))
}

impl Task {
    /// Whether some process waits in order to execute it.
    pub(crate) fn is_awaited(&self) -> Result<bool, Error> {
        is_awaited(&self.dir)
    }

    /// Whether it was left to the background, where a process may or may not still have it.
    pub(crate) fn has_had_standby(&self) -> Result<bool, Error> {
        self.dir.has(STANDBY_LOCK)
    }

    /// Whether no process executes it or waits to.
    pub(crate) fn is_unattended(&self) -> Result<bool, Error> {
        // In this order, because a waiter keeps its lock while it attaches and lets go.
        Ok(!self.is_awaited()? && !self.is_attached()?)
    }

    /// Lets a standby that is still asleep start, find nothing to do, and exit.
    pub(crate) fn dismiss_standby(&self) -> Result<(), Error> {
        if self.spec.schedule.is_queued() { wake(&self.dir) } else { Ok(()) }
    }

    fn standby(&self, store: &Store) -> Result<Standby, Error> {
        let relative = |dir: &Dir, name: &str| -> Result<PathBuf, Error> {
            dir.join(name).strip_prefix(&store.home).map(Path::to_owned).map_err(Error::internal)
        };
        let queue = self.slots().map_or(store.root.clone(), |slots| slots.dir);
        let until = Wakeup {
            socket: relative(&self.dir, SOCKET)?,
            lock: relative(&queue, QUEUE_LOCK)?,
            deadline: self.deadline(),
        };
        let must_wait = self.spec.schedule.is_queued() && !self.advance()?;
        Ok(Standby {
            presence: relative(&self.dir, STANDBY_LOCK)?,
            until: must_wait.then_some(until),
        })
    }
}

impl Tasks {
    /// Leaves an unfinished task to the [`Background`](crate::Background), with this process's
    /// environment, unless another process has it. Returns whether it did.
    pub async fn resume(&self, id: TaskId) -> Result<bool, Error> {
        self.resume_if(id, |_| Ok(true)).await
    }

    async fn resume_if(
        &self,
        id: TaskId,
        is_wanted: fn(&Task) -> Result<bool, Error>,
    ) -> Result<bool, Error> {
        self.background.as_ref().ok_or(Error::NoBackground)?;
        let store = self.store.clone();
        let claim = self.on_task(id, move |task| {
            // One that has lost its standby may be attached only for its running turn to be collected.
            let is_taken = task.is_awaited()? || task.is_attached()? && !task.has_had_standby()?;
            if is_taken || task.is_finished()? || !is_wanted(task)? {
                return Ok(None);
            }
            // These marks are not synced.
            store.subscribe(id, &task.spec.schedule.needs)?;
            Ok(Some((task.clone(), OffThread::new(task.dir.lock_shared(STANDBY_LOCK)?))))
        });
        let Some((task, lock)) = claim.await? else { return Ok(false) };
        self.start_standby(&task, lock).await.map(|()| true)
    }

    /// `_lock` keeps the task from seeming lost until its standby holds the same.
    pub(crate) async fn start_standby(
        &self,
        task: &Arc<Task>,
        _lock: OffThread<DirLock>,
    ) -> Result<(), Error> {
        let background = self.background.as_ref().ok_or(Error::NoBackground)?;
        let (id, store) = (task.id, self.store.clone());
        let standby = self.on_task(id, move |task| task.standby(&store)).await?;
        let is_asleep = standby.until.is_some();
        let started = background.stand_by(id, &task.spec.plan, standby).await;
        started.map_err(|cause| Error::lack(id, cause))?;
        if !is_asleep {
            return Ok(());
        }
        // It would have missed a wakeup that came before it listened.
        let look_again = self.on_task(id, |task| match task.is_finished()? {
            true => task.dismiss_standby().map(|()| Needs::Met),
            false => task.advance().and_then(|_| task.needs()),
        });
        // Nothing runs until something waits for it, and this task now waits for its needs.
        let Needs::Pending(needs) = look_again.await? else { return Ok(()) };
        for need in needs {
            match Box::pin(self.resume_if(need, |need| Ok(!need.has_had_standby()?))).await {
                Ok(_) | Err(Error::NotFound(_)) => {}
                Err(error) => return Err(Error::lack(id, error)),
            }
        }
        Ok(())
    }
}
