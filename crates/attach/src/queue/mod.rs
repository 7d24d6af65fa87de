//! When a task may run: after the tasks that it needs, and within its group's limit.
//!
//! No daemon decides that. Each queued task has a waiter, which takes a slot when its turn has come.
//! Waiters [sleep](exeunt_sys::standby), and whoever finishes a task wakes those that may now run. One
//! waiter of each queue is always awake, and does that for a process that was killed first.

mod group;
mod loan;
mod needs;
mod slots;
mod standby;

use serde::{Deserialize, Serialize};

pub use self::group::Group;
pub use self::loan::Loan;
pub(crate) use self::needs::Needs;
pub(crate) use self::slots::Slots;
pub(crate) use self::standby::{STANDBY_LOCK, WAITER_LOCK};
use crate::limits::{NEEDS, RETRIES};
use crate::store::Task;
use crate::{Error, Name, TaskId};

/// When a task runs, and how often. By default it may run at once, and fails with its first failed turn.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Schedule {
    /// The group in which it waits for a slot.
    pub group: Option<Name>,
    /// In its group, a higher priority goes first, and then an earlier spawn.
    pub priority: i32,
    /// The tasks that must succeed first. If one does not, this fails without running.
    pub needs: Vec<TaskId>,
    /// How many times a failed turn is run again.
    pub retries: u32,
}

impl Schedule {
    /// Whether it has to wait for a group or for other tasks.
    pub fn is_queued(&self) -> bool {
        self.group.is_some() || !self.needs.is_empty()
    }

    pub(crate) fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.needs.len() > NEEDS {
            Err(Error::OverLimit { what: "needs", limit: NEEDS })
        } else if self.retries as usize > RETRIES {
            Err(Error::OverLimit { what: "retries", limit: RETRIES })
        } else {
            Ok(())
        }
    }
}

impl Task {
    /// Whether its needs have succeeded and, if it is in a group, it holds a slot.
    pub(crate) fn is_admitted(&self) -> Result<bool, Error> {
        match self.slots() {
            Some(slots) => slots.is_held_by(self.id),
            None => Ok(matches!(self.needs()?, Needs::Met)),
        }
    }

    /// Moves it on as far as its needs allow: into its group's queue, or else out of its sleep.
    /// Returns whether it has nothing more to wait for.
    pub(crate) fn advance(&self) -> Result<bool, Error> {
        match (self.needs()?, self.slots()) {
            _ if !self.may_run_turns()? => {}
            (Needs::Pending(_), _) => return Ok(false),
            (Needs::Met, Some(slots)) if !slots.is_held_by(self.id)? => {
                return slots.enqueue(self).and_then(|()| slots.wake_next()).map(|_| false);
            }
            (Needs::Met | Needs::Unmet(_), _) => {}
        }
        standby::wake(&self.dir).map(|()| true)
    }
}
