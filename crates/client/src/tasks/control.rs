//! Interrupting, cancelling, forking and removing a task.

use std::time::Duration;

use exeunt_attach::{Error as TaskError, Event, Fork, ForkOutcome, MessageId, State, TaskId, Wait};
use exeunt_detached::describe;
use schemars::JsonSchema;
use serde::Serialize;

use super::about;
use crate::{Client, Result, TaskReport};

/// How long an interrupt or a cancel executes a task that nobody else does. Its turn may still be running.
const CARRY_OUT_TIMEOUT: Duration = Duration::from_secs(30);

/// From `task interrupt`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Interrupted {
    /// The task.
    pub id: TaskId,
    /// The message whose turn was interrupted.
    pub message: MessageId,
}

/// From `task rm`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct TaskRemoved {
    id: TaskId,
    removed: bool,
}

/// From `task fork` and `task rewind`.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Forked {
    /// Whether the copy exists.
    #[serde(skip)]
    pub outcome: ForkOutcome<TaskId>,
    #[serde(rename = "outcome")]
    outcome_name: &'static str,
    /// The fork's id, or the one to look for.
    pub id: Option<TaskId>,
    /// The task whose conversation was to be copied.
    pub source: TaskId,
    /// What went wrong.
    pub reason: Option<String>,
}

impl Client {
    /// Ends the running turn, if it is that message's or no message is given. The task goes on with its inbox.
    pub async fn interrupt(&self, id: TaskId, message: Option<MessageId>) -> Result<Interrupted> {
        let message = self.tasks().await?.interrupt(id, message).await.map_err(about(id))?;
        self.carry_out(id, Some(message)).await.map(|()| Interrupted { id, message })
    }

    /// Interrupts the turn that is ahead of a message, if one runs, and never that message's own.
    pub async fn interrupt_before(&self, id: TaskId, message: MessageId) -> Result<()> {
        let Some(running) = self.task(id).await?.status.in_flight.filter(|&it| it < message) else {
            return Ok(());
        };
        match self.tasks().await?.interrupt(id, Some(running)).await {
            Ok(_) | Err(TaskError::NoTurn(_) | TaskError::Finished(_)) => Ok(()),
            Err(error) => Err(about(id)(error)),
        }
    }

    /// Cancels a task and its descendants, other than detached ones. Its executor then ends the running
    /// turn and settles it. If it has none, this call does.
    pub async fn cancel_task(&self, id: TaskId) -> Result<TaskReport> {
        if self.tasks().await?.cancel(id).await.map_err(about(id))?.is_empty() {
            self.warn(format_args!("task {id} had already finished"));
        }
        self.carry_out(id, None).await?;
        self.task(id).await
    }

    /// Executes a task that nobody else does, until that message has its reply or else to its end.
    async fn carry_out(&self, id: TaskId, message: Option<MessageId>) -> Result<()> {
        if self.task(id).await?.status.state != State::Resumable {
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

    /// Copies a conversation into a new, finished task. There is one attempt, and the source never changes.
    pub async fn fork(&self, fork: Fork) -> Result<Forked> {
        let (source, outcome) = (fork.source(), self.tasks().await?.fork(fork).await);
        let (id, error) = match &outcome {
            ForkOutcome::Forked { child } => (Some(*child), None),
            ForkOutcome::Rejected { reason } => (None, Some(reason)),
            ForkOutcome::PublishedWithError { child: id, error }
            | ForkOutcome::Indeterminate { proposed: id, error } => (Some(*id), Some(error)),
        };
        let reason = error.map(|error| describe(error).to_string());
        Ok(Forked { outcome_name: outcome.name(), outcome, id, source, reason })
    }

    /// Removes a finished task. With `force` it may be unreadable or unfinished, and what runs for it is ended.
    pub async fn remove_task(&self, id: TaskId, force: bool) -> Result<TaskRemoved> {
        let tasks = self.tasks().await?;
        match if force { tasks.remove_by_force(id).await } else { tasks.remove(id).await } {
            Ok(()) => Ok(TaskRemoved { id, removed: true }),
            Err(error @ TaskError::Unfinished(_)) => Err(about(id)(error).and("cancel it first")),
            Err(error @ TaskError::Damaged { .. }) => {
                Err(about(id)(error).and("--force removes it all the same"))
            }
            Err(error) => Err(about(id)(error)),
        }
    }
}
