//! Interrupting, cancelling, retrying, forking and removing a task.

use std::time::Duration;

use derive_more::Display;
use exeunt_attach::{Error as TaskError, Event, Fork, ForkOutcome, MessageId, State, TaskId, Wait};
use exeunt_detached::describe;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::about;
use crate::rpc::calls::{
    CancelTask, ForkTask, InterruptBefore, InterruptTurn, RemoveTask, RetryTask,
};
use crate::{Client, Result, TaskRef, TaskReport};

/// How long an interrupt or a cancel executes a task that nobody else does. Its turn may still be running.
const CARRY_OUT_TIMEOUT: Duration = Duration::from_secs(30);

/// From `task interrupt`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Interrupted {
    /// The task.
    pub id: TaskRef,
    /// The message whose turn was interrupted.
    pub message: MessageId,
}

/// From `task rm`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct TaskRemoved {
    id: TaskRef,
    removed: bool,
}

impl TaskRemoved {
    pub(crate) fn of(id: TaskRef) -> Self {
        Self { id, removed: true }
    }
}

/// From `task fork` and `task rewind`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Forked {
    /// Whether the copy exists.
    pub outcome: ForkResult,
    /// The fork's id, or the one to look for.
    pub id: Option<TaskRef>,
    /// The task whose conversation was to be copied.
    pub source: TaskRef,
    /// What went wrong.
    pub reason: Option<String>,
}

/// The kinds of [`ForkOutcome`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
#[expect(missing_docs, reason = "the variants are described where they come from")]
pub enum ForkResult {
    Forked,
    Rejected,
    PublishedWithError,
    Indeterminate,
}

/// Where a fork leaves its source.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ForkPoint {
    /// It keeps the turns up to this one.
    At(u32),
    /// It leaves out so many of the last turns.
    Back(u32),
}

impl Client {
    /// Ends the running turn, if it is that message's or no message is given. The task goes on with its inbox.
    pub async fn interrupt(
        &self,
        task: &TaskRef,
        message: Option<MessageId>,
    ) -> Result<Interrupted> {
        self.call(task.on.as_ref(), InterruptTurn { id: task.id, message }).await
    }

    /// Interrupts the turn that is ahead of a message, if one runs, and never that message's own.
    pub async fn interrupt_before(&self, task: &TaskRef, message: MessageId) -> Result<()> {
        self.call(task.on.as_ref(), InterruptBefore { id: task.id, message }).await
    }

    /// Cancels a task and its descendants, other than detached ones. Its executor then ends the running
    /// turn and settles it. If it has none, this call does.
    pub async fn cancel_task(&self, task: &TaskRef) -> Result<TaskReport> {
        self.call(task.on.as_ref(), CancelTask { id: task.id }).await
    }

    /// Spawns new tasks, under the same names, for one that failed or was cancelled and for those that it
    /// held up. They run in the background, with this process's environment.
    pub async fn retry_task(&self, task: &TaskRef) -> Result<Vec<TaskReport>> {
        self.call(task.on.as_ref(), RetryTask { id: task.id }).await
    }

    /// Copies a conversation into a new, finished task. There is one attempt, and the source never changes.
    pub async fn fork(&self, source: &TaskRef, point: ForkPoint) -> Result<Forked> {
        self.call(source.on.as_ref(), ForkTask { id: source.id, point }).await
    }

    /// Removes a finished task, and with `worktree` its worktree and branch. If those hold unsaved work,
    /// nothing is removed without `force`.
    ///
    /// With `force` the task may also be unreadable, needed or unfinished, and what runs for it is ended.
    pub async fn remove_task(
        &self,
        task: &TaskRef,
        force: bool,
        worktree: bool,
    ) -> Result<TaskRemoved> {
        self.call(task.on.as_ref(), RemoveTask { id: task.id, force, worktree }).await
    }

    pub(crate) async fn interrupt_here(
        &self,
        id: TaskId,
        message: Option<MessageId>,
    ) -> Result<Interrupted> {
        let message = self.tasks().await?.interrupt(id, message).await.map_err(about(id))?;
        self.carry_out(id, Some(message)).await.map(|()| Interrupted { id: self.own(id), message })
    }

    pub(crate) async fn interrupt_before_here(&self, id: TaskId, message: MessageId) -> Result<()> {
        let Some(running) = self.show_here(id, false).await?.in_flight.filter(|&it| it < message)
        else {
            return Ok(());
        };
        match self.tasks().await?.interrupt(id, Some(running)).await {
            Ok(_) | Err(TaskError::NoTurn(_) | TaskError::Finished(_)) => Ok(()),
            Err(error) => Err(about(id)(error)),
        }
    }

    pub(crate) async fn cancel_here(&self, id: TaskId) -> Result<TaskReport> {
        if self.tasks().await?.cancel(id).await.map_err(about(id))?.is_empty() {
            self.warn(format_args!("task {id} had already finished"));
        }
        self.carry_out(id, None).await?;
        self.show_here(id, false).await
    }

    pub(crate) async fn retry_here(&self, id: TaskId) -> Result<Vec<TaskReport>> {
        let mut copies = Vec::new();
        for copy in self.tasks().await?.retry(id).await.map_err(about(id))? {
            copies.push(self.show_here(copy, false).await?);
        }
        Ok(copies)
    }

    /// Executes a task that nobody else does, until that message has its reply or else to its end.
    async fn carry_out(&self, id: TaskId, message: Option<MessageId>) -> Result<()> {
        if !matches!(self.show_here(id, false).await?.state, State::Resumable | State::Queued) {
            return Ok(());
        }
        let (tasks, client) = (self.tasks().await?, self.clone());
        // A notice may say that something could not be stopped.
        let wait = Wait::new().timeout(CARRY_OUT_TIMEOUT).show(move |entry| {
            if let Event::Notice { text } = &entry.event {
                client.warn(text);
            }
            Ok(())
        });
        let waited = match message {
            Some(message) => tasks.reply(id, message, wait).await.map(drop),
            None => tasks.wait(id, wait).await.map(drop),
        };
        match waited {
            // The request is stored for the next executor.
            Ok(()) | Err(TaskError::WouldDeadlock { .. }) => Ok(()),
            Err(error) => Err(about(id)(error).and("the request stands")),
        }
    }

    pub(crate) async fn fork_here(&self, source: TaskId, point: ForkPoint) -> Result<Forked> {
        let fork = match point {
            ForkPoint::At(turn) => Fork::of(source)?.at(turn),
            ForkPoint::Back(turns) => Fork::of(source)?.rewound(turns),
        };
        let (outcome, id, error) = match self.tasks().await?.fork(fork).await {
            ForkOutcome::Forked { child } => (ForkResult::Forked, Some(child), None),
            ForkOutcome::Rejected { reason } => (ForkResult::Rejected, None, Some(reason)),
            ForkOutcome::PublishedWithError { child, error } => {
                (ForkResult::PublishedWithError, Some(child), Some(error))
            }
            ForkOutcome::Indeterminate { proposed, error } => {
                (ForkResult::Indeterminate, Some(proposed), Some(error))
            }
        };
        let reason = error.map(|error| describe(&error).to_string());
        Ok(Forked { outcome, id: id.map(|id| self.own(id)), source: self.own(source), reason })
    }

    pub(crate) async fn remove_here(
        &self,
        id: TaskId,
        force: bool,
        worktree: bool,
    ) -> Result<TaskRemoved> {
        let (tasks, mut dir) = (self.tasks().await?, None);
        if worktree {
            let task = self.show_here(id, false).await?;
            // One that has no worktree, or has lost it with another task, is only removed.
            dir = self.worktree_around(&task.workspace).await?.map(|it| it.path().to_owned());
            if let Some(dir) = dir.clone().filter(|_| !force && task.is_finished()) {
                self.check_worktree_here(dir).await.map_err(about(id))?;
            }
        }
        let removed = if force { tasks.remove_by_force(id).await } else { tasks.remove(id).await };
        removed.map_err(|error| match error {
            TaskError::Unfinished(_) => about(id)(error).and("cancel it first"),
            TaskError::Damaged { .. } | TaskError::Needed { .. } => {
                about(id)(error).and("--force removes it all the same")
            }
            error => about(id)(error),
        })?;
        if let Some(dir) = dir {
            let gone = self.remove_worktree_here(dir, force).await;
            gone.map_err(|error| error.and(format_args!("task {id} is removed")))?;
        }
        Ok(TaskRemoved::of(self.own(id)))
    }
}
