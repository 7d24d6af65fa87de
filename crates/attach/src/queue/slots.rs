//! A group's slots, and the queue for them.
//!
//! One record lists the holders, and changes only in a transaction. A slot is the task's and not a
//! process's, since a turn can outlive its executor. The record is not synced: a loss of power ends
//! every turn.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::group::SETTINGS;
use super::{Group, standby};
use crate::store::task::{OUTCOME, SPEC};
use crate::store::{Dir, Task, Transaction};
use crate::{Error, Name, TaskId};

const SLOTS: &str = "slots";
/// Held by the waits of a task's turn, for as long as its slot is lent.
pub(super) const LOAN_LOCK: &str = "loan-lock";

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Slot {
    task: TaskId,
    /// Its turn waits for other tasks, or waits to get the slot back.
    lent: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Slots {
    name: Name,
    pub dir: Dir,
    /// An empty file for each task whose needs are met. The names sort in the order of the queue.
    pub ready: Dir,
    tasks: Dir,
}

impl Task {
    pub(crate) fn slots(&self) -> Option<Slots> {
        Some(Slots::of(&self.root, self.spec.schedule.group.as_ref()?))
    }

    fn place_in_queue(&self) -> String {
        let rank = i32::MAX.abs_diff(self.spec.schedule.priority);
        let spawned = SystemTime::from(self.spec.spawned_at).duration_since(UNIX_EPOCH);
        format!("{rank:010}.{:020}.{}", spawned.unwrap_or_default().as_nanos(), self.id)
    }
}

impl Slots {
    pub(super) fn directory(root: &Dir) -> Dir {
        root.sub("groups")
    }

    pub(crate) fn of(root: &Dir, name: &Name) -> Self {
        let dir = Self::directory(root).sub(name.as_str());
        Self { name: name.clone(), ready: dir.sub("ready"), dir, tasks: root.sub("all") }
    }

    pub(super) fn create(&self, root: &Dir) -> Result<(), Error> {
        if !self.dir.has("ready")? {
            self.ready.create()?;
            Self::directory(root).sync()?;
            root.sync()?;
        }
        Ok(())
    }

    pub(crate) fn settings(&self) -> Result<Group, Error> {
        self.dir.read(SETTINGS)?.ok_or_else(|| Error::NoGroup(self.name.clone()))
    }

    pub(super) fn transact<T>(
        &self,
        job: impl FnMut(&Transaction) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.dir.transact("lock", job)
    }

    /// The unfinished tasks that hold a slot.
    pub(crate) fn holders(&self) -> Result<Vec<TaskId>, Error> {
        Ok(self.held()?.iter().map(|slot| slot.task).collect())
    }

    pub(crate) fn is_held_by(&self, task: TaskId) -> Result<bool, Error> {
        Ok(self.stored()?.iter().any(|slot| slot.task == task))
    }

    pub(crate) fn enqueue(&self, task: &Task) -> Result<(), Error> {
        let place = task.place_in_queue();
        if self.ready.has(&place)? { Ok(()) } else { self.ready.mark(&place) }
    }

    /// Wakes the tasks that may take a slot now, and returns them.
    pub(crate) fn wake_next(&self) -> Result<Vec<TaskId>, Error> {
        let next = self.next(&self.held()?)?;
        next.iter().try_for_each(|&task| standby::wake(&self.dir_of(task))).map(|()| next)
    }

    /// Takes a slot, if the task's turn has come. Returns whether it holds one.
    pub(crate) fn try_take(&self, task: &Task) -> Result<bool, Error> {
        let is_taken = self.transact(|transaction| {
            let mut held = self.held()?;
            if self.next(&held)?.contains(&task.id) {
                held.push(Slot { task: task.id, lent: false });
                transaction.write_unsynced(&self.dir, SLOTS, &held)?;
            }
            Ok(held.iter().any(|slot| slot.task == task.id))
        })?;
        if is_taken {
            self.ready.remove(&task.place_in_queue())?;
        }
        Ok(is_taken)
    }

    /// Takes the task out of its slot and out of the queue.
    pub(crate) fn release(&self, task: &Task) -> Result<(), Error> {
        self.ready.remove(&task.place_in_queue())?;
        if self.is_held_by(task.id)? {
            self.change(|held| held.retain(|slot| slot.task != task.id))?;
        }
        self.wake_next().map(drop)
    }

    /// Lets another task use this one's slot, for as long as its [`LOAN_LOCK`] is held.
    pub(super) fn lend(&self, task: TaskId) -> Result<(), Error> {
        self.change(|held| held.iter_mut().for_each(|slot| slot.lent |= slot.task == task))?;
        self.wake_next().map(drop)
    }

    /// Ends a loan if the limit allows that, or with `force` in any case. Returns whether it is over.
    pub(super) fn try_reclaim(&self, task: TaskId, force: bool) -> Result<bool, Error> {
        let parallel = self.settings()?.parallel as usize;
        self.transact(|transaction| {
            let mut held = self.held()?;
            // Other lenders do not count, or two that want their slots back would wait for each other.
            let is_full = held.iter().filter(|slot| !slot.lent).count() >= parallel.max(1);
            match held.iter_mut().find(|slot| slot.task == task && slot.lent) {
                Some(_) if is_full && !force => return Ok(false),
                Some(own) => own.lent = false,
                None => return Ok(true),
            }
            transaction.write_unsynced(&self.dir, SLOTS, &held).map(|()| true)
        })
    }

    /// The first tasks of the queue, as many as there are free slots. One that has lost its waiter keeps
    /// its place, and holds nobody up.
    fn next(&self, held: &[Slot]) -> Result<Vec<TaskId>, Error> {
        let (group, mut used, mut next) = (self.settings()?, 0, Vec::new());
        for slot in held {
            used += usize::from(!(slot.lent && self.dir_of(slot.task).is_locked(LOAN_LOCK)?));
        }
        let free = (group.parallel as usize).saturating_sub(used);
        if group.paused || free == 0 {
            return Ok(next);
        }
        let mut places = self.ready.names()?;
        places.sort_unstable();
        for place in places {
            let Some(Ok(task)) = place.rsplit('.').next().map(str::parse) else { continue };
            if self.is_over(task)? {
                self.ready.remove(&place)?;
            } else if held.iter().all(|slot| slot.task != task)
                && standby::is_awaited(&self.dir_of(task))?
            {
                next.push(task);
            }
            if next.len() == free {
                break;
            }
        }
        Ok(next)
    }

    fn change(&self, change: impl Fn(&mut Vec<Slot>)) -> Result<(), Error> {
        self.transact(|transaction| {
            let mut held = self.held()?;
            change(&mut held);
            transaction.write_unsynced(&self.dir, SLOTS, &held)
        })
    }

    fn held(&self) -> Result<Vec<Slot>, Error> {
        let mut held = Vec::new();
        for slot in self.stored()? {
            held.extend((!self.is_over(slot.task)?).then_some(slot));
        }
        Ok(held)
    }

    fn stored(&self) -> Result<Vec<Slot>, Error> {
        match self.dir.read(SLOTS) {
            // A loss of power tears it.
            Err(Error::Damaged { .. }) => Ok(Vec::new()),
            read => read.map(Option::unwrap_or_default),
        }
    }

    fn is_over(&self, task: TaskId) -> Result<bool, Error> {
        let dir = self.dir_of(task);
        Ok(dir.has(OUTCOME)? || !dir.has(SPEC)?)
    }

    fn dir_of(&self, task: TaskId) -> Dir {
        self.tasks.sub(&task.to_string())
    }
}
