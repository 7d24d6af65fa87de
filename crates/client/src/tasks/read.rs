//! Reading tasks. Nothing here executes one.

use std::path::PathBuf;

use exeunt_attach::{Cursor, Error as TaskError, Journal, TaskId};

use super::about;
use crate::{Client, Error, MessageReport, Result, TaskReport, TurnReport};

/// Which tasks to list. The default is all.
#[derive(Debug, Clone, Default)]
pub struct TaskFilter {
    /// Only those of that workspace.
    pub workspace: Option<PathBuf>,
    /// Only those that are running or resumable.
    pub unfinished: bool,
}

/// Tasks, oldest first.
#[derive(Debug)]
#[non_exhaustive]
pub struct TaskListing {
    /// Those that the filter lets through.
    pub tasks: Vec<TaskReport>,
    /// One for each that cannot be read.
    pub errors: Vec<Error>,
}

impl Client {
    /// Where a task stands.
    pub async fn task(&self, id: TaskId) -> Result<TaskReport> {
        Ok(self.tasks().await?.status(id).await.map_err(about(id))?.into())
    }

    /// As [`task`](Self::task), with its children and what its tools did.
    pub async fn show_task(&self, id: TaskId) -> Result<TaskReport> {
        let (tasks, mut task) = (self.tasks().await?, self.task(id).await?);
        task.children = Some(tasks.children(id).await.map_err(about(id))?);
        task.audit = Some(tasks.audit(id).await.map_err(about(id))?);
        Ok(task)
    }

    /// Lists tasks.
    pub async fn list_tasks(&self, filter: &TaskFilter) -> Result<TaskListing> {
        let canonical = |path: &PathBuf| {
            path.canonicalize()
                .map_err(|source| TaskError::Workspace { path: path.clone(), source })
        };
        let workspace = filter.workspace.as_ref().map(canonical).transpose()?;
        let listing = self.tasks().await?.list().await?;
        let wanted = listing.tasks.into_iter().filter(|task| {
            workspace.as_ref().is_none_or(|wanted| *wanted == task.workspace)
                && !(filter.unfinished && task.outcome.is_some())
        });
        let errors = listing.unreadable.into_iter().map(|(id, error)| about(id)(error));
        Ok(TaskListing { tasks: wanted.map(TaskReport::from).collect(), errors: errors.collect() })
    }

    /// The messages that were sent to a task, and what has become of each.
    pub async fn inbox(&self, id: TaskId) -> Result<Vec<MessageReport>> {
        let messages = self.tasks().await?.inbox(id).await.map_err(about(id))?;
        let reports = messages.into_iter().map(|message| MessageReport {
            state: message.state,
            text: Some(message.text),
            ..MessageReport::pending(id, message.id)
        });
        Ok(reports.collect())
    }

    /// The completed turns of a task's conversation, inherited ones included.
    pub async fn turns(&self, id: TaskId) -> Result<Vec<TurnReport>> {
        let turns = self.tasks().await?.turns(id).await.map_err(about(id))?;
        Ok(turns.into_iter().map(TurnReport).collect())
    }

    /// A task's journal from its start, to replay and to follow.
    pub async fn journal(&self, id: TaskId) -> Result<Journal> {
        self.tasks().await?.journal(id, Cursor::default()).await.map_err(about(id))
    }
}
