//! Having the executor end and free what it keeps for a task.

use std::sync::Arc;

use exeunt_sys::fs::DirLock;
use tokio::sync::mpsc;

use super::{Attachment, TurnLock};
use crate::executor::hook;
use crate::off_thread::OffThread;
use crate::store::Task;
use crate::store::task::{COMPLETION, TASK_NOTE};
use crate::{Assignment, Error, Note, Tasks};

impl Tasks {
    /// Hands the executor the note of each turn that will never run again.
    ///
    /// A note is released before the next turn begins, so only two can exist: the last committed
    /// turn's, and that of the turn after it.
    pub(super) async fn release_turn_notes(&self, assignment: &Assignment) -> Result<(), Error> {
        let spent = assignment.with(|Attachment { task, .. }| {
            let queue = task.queue()?;
            let given_up = task.dir.has(COMPLETION)?.then(|| queue.head());
            let mut spent = Vec::new();
            for message in queue.last_answered().into_iter().chain(given_up) {
                spent.extend(task.has_note(message)?.then_some(message));
            }
            Ok(spent)
        });
        for message in spent.await? {
            self.release(assignment, Note::of_turn(assignment, message)).await?;
        }
        Ok(())
    }

    pub(super) async fn release_task_note(&self, assignment: &Assignment) -> Result<(), Error> {
        match assignment.with(|at| at.task.dir.has(TASK_NOTE)).await? {
            true => self.release(assignment, assignment.note()).await,
            false => Ok(()),
        }
    }

    pub(super) async fn release(&self, assignment: &Assignment, note: Note) -> Result<(), Error> {
        let executor = self.executor(&assignment.plan().executor)?;
        let released = hook(executor.release(assignment, &note)).await;
        released.map_err(|source| Error::Lack { task: assignment.id(), source })?;
        note.remove().await
    }

    /// Has the executor end what runs for the conversation, and releases the conversation's lock.
    pub(super) async fn clean_up(
        &self,
        assignment: &Assignment,
        turn_lock: Option<OffThread<TurnLock>>,
    ) -> Result<(), Error> {
        let Some(turn_lock) = turn_lock else { return Ok(()) };
        // A process without the executor can still settle a task that left no note.
        if let Ok(executor) = self.executor(&assignment.plan().executor) {
            let cleaned = hook(executor.clean_up(assignment)).await;
            cleaned.map_err(|source| Error::Lack { task: assignment.id(), source })?;
        }
        turn_lock.close().await;
        Ok(())
    }

    /// Cancels a task that is about to be removed unfinished, and releases all its notes.
    pub(crate) async fn release_all(
        &self,
        task: Arc<Task>,
        lock: Arc<DirLock>,
    ) -> Result<(), Error> {
        let (token, _) = mpsc::channel(1);
        let attachment = Attachment::new(self, task, None, Arc::default(), lock, token.clone());
        // If we crash from here on, the task is cancelled, and runs no turn again.
        let cancel = attachment.with(|Attachment { task, .. }| {
            task.mark_cancelled()?;
            task.pending_outcome(false)?;
            Ok(TurnLock::try_take(task, token)?.map(OffThread::new))
        });
        let turn_lock = cancel.await?;
        let assignment = Assignment::new(self, &attachment, turn_lock.as_ref());
        self.release_turn_notes(&assignment).await?;
        self.clean_up(&assignment, turn_lock).await?;
        self.release_task_note(&assignment).await
    }
}
