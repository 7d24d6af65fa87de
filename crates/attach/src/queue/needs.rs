//! The tasks that a task needs, and those that need it.

use exeunt_detached::{Failure, ignore, report};

use crate::outcome::StoredOutcome;
use crate::store::task::{OUTCOME, SPEC};
use crate::store::{Dir, Spec, Store, Task};
use crate::{Ending, Error, Outcome, TaskId, Usage};

/// Has an empty file for each task that is finishing and has yet to wake its dependents.
const FINISHING: &str = "finishing";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Needs {
    Met,
    /// These have not finished, and none of the others has failed.
    Pending(Vec<TaskId>),
    /// This one failed, was cancelled or is gone.
    Unmet(TaskId),
}

impl Task {
    pub(crate) fn needs(&self) -> Result<Needs, Error> {
        let needs = &self.spec.schedule.needs;
        if needs.is_empty() || self.has_begun()? {
            return Ok(Needs::Met);
        }
        let mut pending = Vec::new();
        for &need in needs {
            match self.ending_of(need) {
                Ok(Some(Ending::Succeeded)) => {}
                Ok(Some(Ending::Failed | Ending::Cancelled)) | Err(Error::NotFound(_)) => {
                    return Ok(Needs::Unmet(need));
                }
                Ok(None) => pending.push(need),
                // It is not known to have succeeded, nor to have failed.
                Err(error) if error.is_unreadable() => pending.push(need),
                Err(error) => return Err(error),
            }
        }
        Ok(if pending.is_empty() { Needs::Met } else { Needs::Pending(pending) })
    }

    /// The outcome of this task, which cannot run without `need`.
    pub(crate) fn outcome_without(&self, need: TaskId) -> Outcome {
        let spec = self.sibling(need).read::<Spec>(SPEC);
        let mut called = need.to_string();
        if let Ok(Some(Spec { name: Some(name), .. })) = &spec {
            called = format!("{name} ({need})");
        }
        ignore(spec, "its id names it well enough");
        let fate = match self.ending_of(need) {
            Ok(Some(Ending::Cancelled)) => "was cancelled",
            Err(Error::NotFound(_)) => "was removed",
            Ok(_) | Err(_) => "failed",
        };
        let cause =
            Failure::new(format!("it did not run, because it needs {called}, which {fate}"));
        Outcome { unmet_need: Some(need), ..Outcome::failed(&cause, Usage::default()) }
    }

    /// Says that it is about to get its terminal record. If this process dies before it has woken the
    /// dependents, a waiter that is awake does.
    pub(crate) fn begin_finishing(&self) -> Result<(), Error> {
        match self.root.has(FINISHING)? {
            true => self.root.sub(FINISHING).mark(&self.id.to_string()),
            false => Ok(()),
        }
    }

    fn ending_of(&self, other: TaskId) -> Result<Option<Ending>, Error> {
        let dir = self.sibling(other);
        match dir.read(OUTCOME)? {
            Some(StoredOutcome(outcome)) => Ok(Some(outcome.ending)),
            None if dir.has(SPEC)? => Ok(None),
            None => Err(Error::NotFound(other)),
        }
    }
}

impl Store {
    /// An empty file for each task that needs this one. Some may not exist.
    pub(crate) fn dependents(&self, need: TaskId) -> Dir {
        self.root.sub("dependents").sub(&need.to_string())
    }

    /// Has each of the needs wake `id` when it finishes.
    pub(crate) fn subscribe(&self, id: TaskId, needs: &[TaskId]) -> Result<(), Error> {
        if !needs.is_empty() {
            self.root.sub(FINISHING).create()?;
        }
        needs.iter().map(|&need| self.dependents(need)).try_for_each(|dependents| {
            dependents.create().and_then(|()| dependents.mark(&id.to_string()))
        })
    }

    /// The unfinished tasks that need this one.
    pub(crate) fn unfinished_dependents(&self, need: TaskId) -> Result<Vec<TaskId>, Error> {
        let mut unfinished = Vec::new();
        for id in self.dependents(need).ids()? {
            unfinished.extend((self.has(id)? && !self.dir_of(id).has(OUTCOME)?).then_some(id));
        }
        Ok(unfinished)
    }

    /// Moves on the tasks that need one which has finished, or has been removed.
    pub(crate) fn advance_dependents(&self, need: TaskId) -> Result<(), Error> {
        if !self.root.has(FINISHING)? {
            return Ok(());
        }
        for id in self.unfinished_dependents(need)? {
            match self.with_task(id, |task| task.advance()) {
                Err(Error::NotFound(_)) => {}
                advanced => drop(report(advanced, "wake a task that needed another")),
            }
        }
        self.root.sub(FINISHING).remove(&need.to_string())
    }

    /// Does that for the tasks whose executors have yet to, or died first.
    pub(crate) fn advance_overdue_dependents(&self) -> Result<(), Error> {
        for need in self.root.sub(FINISHING).ids()? {
            if self.dir_of(need).has(OUTCOME)? || !self.has(need)? {
                self.advance_dependents(need)?;
            }
        }
        Ok(())
    }
}
