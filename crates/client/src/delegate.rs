//! What an agent may do to work, when it acts for the user.

use std::path::Path;

use exeunt_executors::served_task;
use exeunt_sys::process::probe;

use crate::{
    Client, Error, ErrorCode, Result, Target, TaskRef, TaskReport, TaskTarget, WorkerFilter,
};

const LABEL: &str = "mcp";

/// An agent that works in one directory. By default it may stop, type into and answer only what was started
/// with its [label](Self::label). It may never answer a question of a task that it runs in.
#[derive(Debug, Clone)]
pub struct Delegate {
    mark: String,
    acts_on_all: bool,
}

impl Delegate {
    /// `dir` has no symbolic link in it, as the current directory has none.
    pub fn new(dir: &Path, acts_on_all: bool) -> Self {
        let digest = exeunt_sys::digest::sha256(dir.as_os_str().as_encoded_bytes());
        Self { mark: digest.chars().take(16).collect(), acts_on_all }
    }

    /// The label for all that it starts.
    pub fn label(&self) -> (String, String) {
        (LABEL.to_owned(), self.mark.clone())
    }

    /// The very run that `worker` means, if this may act on it.
    pub async fn own_worker(&self, client: &Client, worker: &Target) -> Result<Target> {
        let worker = client.resolve(worker).await?;
        let status = client.status(&worker).await?;
        self.require_mark(
            status.run.as_ref().and_then(|run| run.notes.labels.get(LABEL)),
            &worker,
        )?;
        Ok(worker)
    }

    /// The very task that `task` means, if this may act on it.
    pub async fn own_task(&self, client: &Client, task: &TaskTarget) -> Result<TaskRef> {
        let task = client.task(&client.resolve_task(task).await?).await?;
        self.require_mark(task.labels.get(LABEL), &task.id).map(|()| task.id)
    }

    /// As [`own_task`](Self::own_task), unless this process runs in that task.
    pub async fn answerable_task(&self, client: &Client, task: &TaskTarget) -> Result<TaskRef> {
        let task = self.own_task(client, task).await?;
        // An agent may clear the variables of its tools, so this goes by who started us.
        let parent_of =
            |&pid: &u32| probe(pid).ok().flatten().map(|it| it.parent).filter(|&parent| parent > 1);
        let ancestors = Vec::from_iter(std::iter::successors(Some(std::process::id()), parent_of));
        let workers =
            client.list(&WorkerFilter { live: true, ..WorkerFilter::default() }).await?.workers;
        let mut around_us = workers.iter().filter_map(|worker| {
            // An orphan of the worker goes to its keeper or its holder.
            let run = worker.run.as_ref()?;
            let is_ours = [Some(run.pid), Some(run.keeper_pid), run.notes.holder.map(|it| it.pid)]
                .iter()
                .flatten()
                .any(|pid| ancestors.contains(pid));
            served_task(&worker.target.name, &run.notes.labels).filter(|_| is_ours)
        });
        // The id is compared whatever the host, since a host may be another name for this machine.
        if around_us.any(|own| own == task.id) {
            return Err(Error::new(
                ErrorCode::NotPermitted,
                "an agent cannot answer its own task's questions",
            )
            .about(task));
        }
        Ok(task)
    }

    pub(crate) fn has_started(&self, task: &TaskReport) -> bool {
        task.labels.get(LABEL) == Some(&self.mark)
    }

    fn require_mark(&self, mark: Option<&String>, id: &impl std::fmt::Display) -> Result<()> {
        if self.acts_on_all || mark == Some(&self.mark) {
            return Ok(());
        }
        let why = format!(
            "{id} is not known to have been started through `exeunt mcp` from this directory; its user can allow that with --all"
        );
        Err(Error::new(ErrorCode::NotPermitted, why).about(id))
    }
}
