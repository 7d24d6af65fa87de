//! From a saved outcome to the terminal record.

use std::sync::Arc;

use exeunt_detached::report;
use exeunt_sys::failpoint::reach;
use futures_util::{StreamExt, stream};
use tokio::sync::Semaphore;

use super::{Attachment, Execution, Goal};
use crate::journal::Writer;
use crate::limits::CHILDREN_AT_ONCE;
use crate::store::task::{OUTCOME, UNANSWERED};
use crate::store::{Store, Task};
use crate::{Ending, Error, Event, Milestone, Outcome, StoppedBy, TaskId};

impl Execution<'_> {
    /// The order is fixed: look for a cancel; settle the children; release the task's note; mark what
    /// is unanswered; take the inbox lock; look again; write the terminal record; unlock. Each step
    /// can be repeated.
    pub(super) async fn settle(&self, mut outcome: Outcome) -> Result<(), Error> {
        self.assignment.emit(Event::Settling).await;
        let store = self.drive.tasks.store.clone();
        let children = self.assignment.with(move |at| unfinished_children(&store, &at.task));
        let children = children.await?;
        if !children.is_empty() {
            // They may be waiting for this very slot.
            self.release_slot().await?;
            if self.goal == Goal::Adoption {
                return Ok(());
            }
            outcome = self.settle_children(children, outcome).await?;
        }
        // A child that missed the deadline which it inherited fails its parent too.
        let outcome = self.revise(outcome).await?;
        self.drive.tasks.release_task_note(self.assignment).await?;
        let outcome = self.assignment.with(|attachment| finish(attachment, outcome)).await?;
        self.drive.tasks.announce(&self.assignment.task, Milestone::Finished(outcome)).await;
        Ok(())
    }

    pub(super) async fn release_slot(&self) -> Result<(), Error> {
        let Some(slots) = self.assignment.task.slots() else { return Ok(()) };
        self.assignment.with(move |at| slots.release(&at.task)).await
    }

    /// Replaces the outcome if the task was cancelled, or if it succeeded but a child missed the
    /// deadline.
    async fn revise(&self, outcome: Outcome) -> Result<Outcome, Error> {
        let store = self.drive.tasks.store.clone();
        let revise = self.assignment.with(move |Attachment { task, .. }| {
            if task.is_cancelled()? {
                Ok(Outcome::cancelled(outcome.usage))
            } else if outcome.ending == Ending::Succeeded && has_late_child(&store, task)? {
                task.save_completion(Outcome::late(outcome.usage))
            } else {
                Ok(outcome)
            }
        });
        revise.await
    }

    async fn settle_children(
        &self,
        children: Vec<TaskId>,
        mut outcome: Outcome,
    ) -> Result<Outcome, Error> {
        let mut all_settled = std::pin::pin!(self.drive_children(children.clone()));
        loop {
            outcome = self.revise(outcome).await?;
            if outcome.ending != Ending::Succeeded {
                let is_late = outcome.stopped_by == Some(StoppedBy::Deadline);
                let cancel = move |store: &Store| cancel_all(store, &children, is_late);
                self.drive.tasks.on_store(cancel).await?;
                return all_settled.await.map(|()| outcome);
            }
            tokio::select! {
                settled = &mut all_settled => return settled.map(|()| outcome),
                () = self.watch.changed() => {}
            }
        }
    }

    /// Drives all the children. An error in one is returned, but does not stop its siblings.
    async fn drive_children(&self, children: Vec<TaskId>) -> Result<(), Error> {
        let (parent, own_permit) = (self.assignment.id(), &Arc::new(Semaphore::new(1)));
        let drive_task = |child| async move {
            match self.drive.submit(child, Goal::Outcome, own_permit.clone()).await {
                Ok(()) | Err(Error::NotFound(_)) => Ok(()),
                Err(error) if error.is_unreadable() => {
                    Err(Error::UnreadableChild { parent, child, source: error.into() })
                }
                Err(error) => Err(error),
            }
        };
        let ends = stream::iter(children).map(drive_task).buffer_unordered(CHILDREN_AT_ONCE);
        ends.fold(Ok(()), |first, next| async { first.and(next) }).await
    }
}

/// The unfinished children. Idle ones come first, so that they get permits before those only watched.
fn unfinished_children(store: &Store, parent: &Task) -> Result<Vec<TaskId>, Error> {
    let (mut idle, mut attached) = (Vec::new(), Vec::new());
    for id in store.children_in_scope(parent)? {
        match store.with_task(id, |child| Ok((child.outcome()?, child.is_attached()?))) {
            Ok((Some(_), _)) | Err(Error::NotFound(_)) => {}
            Ok((None, true)) => attached.push(id),
            // Driving an unreadable one reports its error.
            Ok((None, false)) | Err(_) => idle.push(id),
        }
    }
    Ok([idle, attached].concat())
}

/// Whether a child is known to have been unfinished at its parent's deadline.
fn has_late_child(store: &Store, parent: &Task) -> Result<bool, Error> {
    if !parent.is_late() {
        return Ok(false);
    }
    let is_late = |child: &Arc<Task>| {
        // One that missed an earlier deadline of its own has merely failed.
        Ok(child.deadline() == parent.deadline()
            && match child.completion()? {
                Some(outcome) => outcome.stopped_by == Some(StoppedBy::Deadline),
                None => child.has_missed_deadline()?,
            })
    };
    for id in store.children_in_scope(parent)? {
        match store.with_task(id, is_late) {
            Ok(true) => return Ok(true),
            Ok(false) | Err(Error::NotFound(_)) => {}
            Err(error) if error.is_unreadable() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(false)
}

/// Cancels the children, each of which cancels its own as it settles. After the deadline, a child
/// that may have ended in time is not cancelled, so that it can find out.
fn cancel_all(store: &Store, children: &[TaskId], is_late: bool) -> Result<(), Error> {
    let cancel =
        |child: &Arc<Task>| match is_late && child.is_late() && !child.has_missed_deadline()? {
            true => Ok(false),
            false => child.mark_cancelled(),
        };
    children.iter().try_for_each(|&id| match store.with_task(id, cancel) {
        Err(Error::NotFound(_)) => Ok(()),
        Err(error) if error.is_unreadable() => Ok(()),
        marked => marked.map(drop),
    })
}

fn finish(attachment: &Attachment, outcome: Outcome) -> Result<Outcome, Error> {
    let task = &attachment.task;
    *attachment.journal.lock() = Writer::Closed;
    reach("task-settled").map_err(Error::cannot("write", task.dir.path()))?;

    mark_unanswered(task)?;
    task.begin_finishing()?;
    // A cancel is marked in a transaction too, so one that was accepted cannot be missed.
    let outcome = task.transact(|inbox| {
        let outcome = outcome.clone();
        let outcome =
            if task.is_cancelled()? { Outcome::cancelled(outcome.usage) } else { outcome };
        let outcome = Outcome { at: crate::time::now(), ..outcome };
        inbox.write(&task.dir, OUTCOME, &outcome).map(|()| outcome)
    })?;
    // The task has finished whatever happens here, and a waiter that is awake does what is left.
    report(task.slots().map_or(Ok(()), |slots| slots.release(task)), "free a slot");
    report(attachment.tasks.store.advance_dependents(task.id), "wake the tasks that needed one");
    report(task.dismiss_standby(), "wake a task's standby");
    Ok(outcome)
}

fn mark_unanswered(task: &Task) -> Result<(), Error> {
    let unanswered: Vec<_> = task.queue()?.pending(task.sent()?).collect();
    if unanswered.is_empty() { Ok(()) } else { task.dir.write(UNANSWERED, &unanswered) }
}
