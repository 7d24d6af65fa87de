//! Reading tasks. Nothing here executes one.

use std::path::PathBuf;

use exeunt_attach::{Error as TaskError, Status, TaskId};
use exeunt_detached::describe;
use exeunt_exit_evidence::Name;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::about;
use crate::rpc::Note;
use crate::rpc::calls::{FollowTasks, ListTasks, ReadInbox, ReadTurns, ShowTask};
use crate::{Client, Error, MessageReport, Result, Scope, TaskRef, TaskReport, TurnReport};

/// Which tasks to list. The default is all.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TaskFilter {
    /// Only those of that workspace.
    pub workspace: Option<PathBuf>,
    /// Only those that have not finished.
    pub unfinished: bool,
    /// Only those that have all of these labels.
    pub labels: Vec<(String, String)>,
}

/// Tasks, oldest first for each host.
#[derive(Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskListing {
    /// Those that the filter lets through.
    pub tasks: Vec<TaskReport>,
    /// One for each that cannot be read, and of several hosts for each that did not answer.
    pub errors: Vec<Error>,
}

/// What has changed among a host's tasks.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskChanges {
    /// Tasks that are new or have changed.
    pub tasks: Vec<TaskReport>,
    /// Tasks that have been found unreadable, with the reason.
    pub unreadable: Vec<(TaskId, String)>,
    /// Tasks that are gone.
    pub removed: Vec<TaskId>,
}

impl Client {
    /// Where a task stands.
    pub async fn task(&self, task: &TaskRef) -> Result<TaskReport> {
        self.call(task.on.as_ref(), ShowTask { id: task.id, details: false }).await
    }

    /// As [`task`](Self::task), with its children and what its tools did.
    pub async fn show_task(&self, task: &TaskRef) -> Result<TaskReport> {
        self.call(task.on.as_ref(), ShowTask { id: task.id, details: true }).await
    }

    /// Lists tasks. Several hosts are asked in parallel.
    pub async fn list_tasks(&self, scope: &Scope, filter: &TaskFilter) -> Result<TaskListing> {
        let hosts = self.hosts_in(scope);
        let ask = |on: &Option<Name>| {
            let on = on.clone();
            async move { self.call(on.as_ref(), ListTasks { filter: filter.clone() }).await }
        };
        let mut all = TaskListing::default();
        for listed in join_all(hosts.iter().map(ask)).await {
            if let Some(TaskListing { tasks, errors }) = scope.tolerate(listed, &mut all.errors)? {
                all.tasks.extend(tasks);
                all.errors.extend(errors);
            }
        }
        Ok(all)
    }

    /// Calls `each` with all of a host's tasks, and then whenever some change. It returns only with an error.
    pub async fn follow_tasks(
        &self,
        on: Option<&Name>,
        mut each: impl FnMut(TaskChanges),
    ) -> Result<()> {
        let (client, mut notes) = self.with_notes();
        let mut call = std::pin::pin!(client.call(on, FollowTasks {}));
        loop {
            tokio::select! {
                ended = &mut call => return ended,
                Some(Note::Changes(changes)) = notes.recv() => each(changes),
            }
        }
    }

    /// The messages that were sent to a task, and what has become of each.
    pub async fn inbox(&self, task: &TaskRef) -> Result<Vec<MessageReport>> {
        self.call(task.on.as_ref(), ReadInbox { id: task.id }).await
    }

    /// The completed turns of a task's conversation, inherited ones included.
    pub async fn turns(&self, task: &TaskRef) -> Result<Vec<TurnReport>> {
        self.call(task.on.as_ref(), ReadTurns { id: task.id }).await
    }

    pub(crate) fn report(&self, status: Status) -> TaskReport {
        TaskReport::new(self.called.as_ref(), status)
    }

    pub(crate) async fn show_here(&self, id: TaskId, details: bool) -> Result<TaskReport> {
        let tasks = self.tasks().await?;
        let mut task = self.report(tasks.status(id).await.map_err(about(id))?);
        if details {
            task.children = Some(tasks.children(id).await.map_err(about(id))?);
            task.audit = Some(tasks.audit(id).await.map_err(about(id))?);
        }
        Ok(task)
    }

    pub(crate) async fn list_here(&self, filter: TaskFilter) -> Result<TaskListing> {
        let canonical = |path: &PathBuf| {
            let found = self.local_path(Some(path))?.canonicalize();
            Ok::<_, Error>(
                found.map_err(|source| TaskError::Workspace { path: path.clone(), source })?,
            )
        };
        let workspace = filter.workspace.as_ref().map(canonical).transpose()?;
        let listing = self.tasks().await?.list().await?;
        let wanted = listing.tasks.into_iter().filter(|task| {
            workspace.as_ref().is_none_or(|wanted| *wanted == task.workspace)
                && !(filter.unfinished && task.outcome.is_some())
                && filter.labels.iter().all(|(key, value)| task.labels.get(key) == Some(value))
        });
        let errors = listing.unreadable.into_iter().map(|(id, error)| about(self.own(id))(error));
        Ok(TaskListing {
            tasks: wanted.map(|it| self.report(it)).collect(),
            errors: errors.collect(),
        })
    }

    pub(crate) async fn follow_here(&self) -> Result<()> {
        let mut overview = self.tasks().await?.overview().await?;
        loop {
            let changes = overview.next().await?;
            let unreadable = changes.unreadable.iter().map(|(id, why)| (*id, describe(why).into()));
            let changes = TaskChanges {
                unreadable: unreadable.collect(),
                tasks: changes.tasks.into_iter().map(|it| self.report(it)).collect(),
                removed: changes.removed,
            };
            if !self.note(Note::Changes(changes)).await {
                return Ok(());
            }
        }
    }

    pub(crate) async fn inbox_here(&self, id: TaskId) -> Result<Vec<MessageReport>> {
        let messages = self.tasks().await?.inbox(id).await.map_err(about(id))?;
        let reports = messages.into_iter().map(|message| MessageReport {
            text: Some(message.text),
            ..MessageReport::new(self.own(id), message.id, message.state)
        });
        Ok(reports.collect())
    }

    pub(crate) async fn turns_here(&self, id: TaskId) -> Result<Vec<TurnReport>> {
        let turns = self.tasks().await?.turns(id).await.map_err(about(id))?;
        Ok(turns.into_iter().map(TurnReport::from).collect())
    }
}
