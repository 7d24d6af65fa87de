//! From a saved outcome to the terminal record.

use std::sync::Arc;
use std::time::SystemTime;

use futures_util::{StreamExt, stream};
use tokio::sync::Semaphore;

use super::{Attachment, Drive, Goal};
use crate::failpoint::reach;
use crate::journal::Writer;
use crate::limits::CHILDREN_AT_ONCE;
use crate::pool::OffThread;
use crate::store::task::{OUTCOME, UNANSWERED};
use crate::store::{Store, Task};
use crate::watch::Watch;
use crate::{Ending, Error, Event, Outcome, TaskId};

impl Drive {
    /// The order is fixed: look for a cancel; settle the children; take the inbox lock; look again;
    /// mark what is unanswered; write the terminal record; unlock. Each step can be repeated.
    pub(super) async fn settle(
        &self,
        attachment: &OffThread<Attachment>,
        mut outcome: Outcome,
        watch: &OffThread<Watch>,
    ) -> Result<(), Error> {
        attachment.emit(Event::Settling).await;
        let store = self.tasks.store.clone();
        let children = attachment.with(move |at| unfinished_children(&store, &at.task)).await?;
        if !children.is_empty() {
            outcome = self.settle_children(attachment, children, outcome, watch).await?;
        }
        attachment.with(|attachment| finish(attachment, outcome)).await
    }

    async fn settle_children(
        &self,
        attachment: &OffThread<Attachment>,
        children: Vec<TaskId>,
        mut outcome: Outcome,
        watch: &OffThread<Watch>,
    ) -> Result<Outcome, Error> {
        let parent = attachment.task.id;
        let mut all_settled = std::pin::pin!(self.pursue_all(parent, children.clone()));
        loop {
            outcome = attachment.with(|at| revise(&at.task, outcome)).await?;
            if outcome.ending != Ending::Succeeded {
                self.tasks.on_store(move |store| cancel_all(store, &children)).await?;
                return all_settled.await.map(|()| outcome);
            }
            tokio::select! {
                // A child that missed the deadline which it inherited fails its parent too.
                settled = &mut all_settled => {
                    let revised = attachment.with(|at| revise(&at.task, outcome)).await;
                    return settled.and(revised);
                }
                () = watch.changed() => {}
            }
        }
    }

    /// One child's trouble holds up its parent, but none of its siblings.
    async fn pursue_all(&self, parent: TaskId, children: Vec<TaskId>) -> Result<(), Error> {
        let own_place = &Arc::new(Semaphore::new(1));
        let pursue = |child| async move {
            match self.errand(child, Goal::Outcome, own_place.clone()).await {
                Ok(()) | Err(Error::NotFound(_)) => Ok(()),
                Err(error) if error.is_unreadable() => {
                    Err(Error::UnreadableChild { parent, child, source: error.into() })
                }
                Err(error) => Err(error),
            }
        };
        let ends = stream::iter(children).map(pursue).buffer_unordered(CHILDREN_AT_ONCE);
        ends.fold(Ok(()), |first, next| async { first.and(next) }).await
    }
}

/// Those that nobody is executing come first, so that places go to them before those only watched.
fn unfinished_children(store: &Store, parent: &Task) -> Result<Vec<TaskId>, Error> {
    let (mut idle, mut attached) = (Vec::new(), Vec::new());
    for id in parent.children_in_scope()? {
        match store.with_task(id, |child| Ok((child.outcome()?, child.is_attached()?))) {
            Ok((Some(_), _)) | Err(Error::NotFound(_)) => {}
            Ok((None, true)) => attached.push(id),
            // Pursuing an unreadable one gives its error.
            Ok((None, false)) | Err(_) => idle.push(id),
        }
    }
    Ok([idle, attached].concat())
}

/// What a cancel or the deadline makes of a success that still has children to wait for.
fn revise(task: &Task, outcome: Outcome) -> Result<Outcome, Error> {
    if task.is_cancelled()? {
        Ok(Outcome::cancelled(outcome.usage))
    } else if outcome.ending == Ending::Succeeded && task.is_late() {
        task.save_completion(Outcome::late(outcome.usage))
    } else {
        Ok(outcome)
    }
}

/// Each passes it on to its own children as it settles.
fn cancel_all(store: &Store, children: &[TaskId]) -> Result<(), Error> {
    children.iter().try_for_each(|&id| match store.with_task(id, |child| child.mark_cancelled()) {
        Err(Error::NotFound(_)) => Ok(()),
        Err(error) if error.is_unreadable() => Ok(()),
        marked => marked.map(drop),
    })
}

fn finish(attachment: &Attachment, outcome: Outcome) -> Result<(), Error> {
    let task = &attachment.task;
    *attachment.journal.lock() = Writer::Closed;
    reach("settled").map_err(Error::cannot("write", task.dir.path()))?;

    // A cancel is marked under this lock, so one that was accepted cannot be missed.
    let _inbox_lock = task.lock_inbox()?;
    let outcome = if task.is_cancelled()? { Outcome::cancelled(outcome.usage) } else { outcome };
    mark_unanswered(task)?;
    task.dir.write(OUTCOME, &Outcome { at: SystemTime::now(), ..outcome })
}

fn mark_unanswered(task: &Task) -> Result<(), Error> {
    let unanswered: Vec<_> = task.queue()?.pending(task.sent()?).collect();
    if unanswered.is_empty() { Ok(()) } else { task.dir.write(UNANSWERED, &unanswered) }
}
