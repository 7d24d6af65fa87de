//! Workers, dispatches and tasks as one list.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use derive_more::Display;
use exeunt_exit_evidence::{Name, Reason, Timestamp, Verdict};
use exeunt_recovery::{Dispatch, Filter};
use futures_util::TryStreamExt;
use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ledger::id_of;
use crate::words::quoted;
use crate::{
    Attention, Client, Error, LOCAL, Result, Scope, Succession, TaskFilter, TaskReport,
    WorkerFilter, WorkerReport,
};

/// What finished longer ago than this is left out, unless it needs the user.
const RECENT: Duration = Duration::from_secs(3600);

/// From `ps` and `wait --needs-me`: one piece of work.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Work {
    /// Which verbs it takes.
    pub kind: WorkKind,
    /// Its id, with its host unless that is this machine.
    pub id: String,
    /// Its host.
    pub host: String,
    /// Its name. A task need have none.
    pub name: Option<String>,
    /// A task's state, or a worker's verdict in words.
    pub state: String,
    /// Set if it needs the user.
    pub needs_me: Option<Attention>,
    /// Its agent and its prompt, or its command.
    pub summary: String,
    /// Its directory, on its host.
    pub directory: Option<String>,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// When it was started or spawned.
    pub started_at: Option<Timestamp>,
    /// When it ended, if it is known to have.
    pub ended_at: Option<Timestamp>,
}

/// The three kinds of work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names say it all")]
pub enum WorkKind {
    Worker,
    Dispatch,
    Task,
}

/// Which work to list. The default is all that is unfinished, has finished within the hour, or needs the user.
#[derive(Debug, Clone, Default)]
pub struct WorkFilter {
    /// Only what needs the user.
    pub needs_me: bool,
    /// Only what has all of these labels.
    pub labels: Vec<(String, String)>,
    /// Also what finished long ago, and the workers that serve tasks.
    pub all: bool,
}

/// What needs the user, then what is unfinished, then the rest. Absence from this is no evidence.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct WorkListing {
    /// What the filter lets through.
    pub rows: Vec<Work>,
    /// What the user should know of a host's limits or of their settings.
    pub warnings: Vec<String>,
    /// One for each host, task or ledger that could not be read.
    pub errors: Vec<Error>,
}

impl Work {
    fn of_worker(worker: &WorkerReport) -> Self {
        let run = worker.run.as_ref();
        let (state, ended_at) = match (&worker.verdict, run.and_then(|run| run.status.as_ref())) {
            (Verdict::Exited(receipt), _) => (worker.state(), Some(receipt.seen_at())),
            (Verdict::Live { orphaned: false }, Some(status)) => (status.state.to_string(), None),
            (Verdict::Live { .. }, _) => (worker.state(), None),
            (Verdict::Unverifiable(Reason::Pending), _) => ("pending".to_owned(), None),
            (Verdict::Unverifiable(_), _) => ("unverifiable".to_owned(), None),
        };
        Self {
            kind: WorkKind::Worker,
            id: worker.target.to_string(),
            host: worker.target.on.as_ref().map_or(LOCAL, Name::as_str).to_owned(),
            name: Some(worker.target.name.to_string()),
            state,
            needs_me: worker.attention(),
            summary: run.map(|run| quoted(&run.notes.command)).unwrap_or_default(),
            directory: run.map(|run| run.notes.cwd.clone()),
            labels: run.map(|run| run.notes.labels.clone()).unwrap_or_default(),
            started_at: run.map(|run| run.started_at),
            ended_at,
        }
    }

    /// A dispatch of which its host has said nothing.
    fn of_dispatch(dispatch: &Dispatch) -> Self {
        let state = match dispatch.ending() {
            Some(ending) => crate::Exit::from(ending).to_string(),
            None if dispatch.state().is_open() => "unverifiable".to_owned(),
            None => dispatch.state().to_string(),
        };
        Self {
            kind: WorkKind::Dispatch,
            id: id_of(dispatch).to_string(),
            host: dispatch.host().name.as_str().to_owned(),
            name: Some(dispatch.id().name().to_string()),
            state,
            needs_me: None,
            summary: String::new(),
            directory: dispatch.directory().map(str::to_owned),
            labels: dispatch.labels().clone(),
            started_at: Some(dispatch.dispatched_at()),
            ended_at: dispatch.settled_at().or(dispatch.abandonment().map(|it| it.at)),
        }
    }

    fn of_task(task: &TaskReport, others: &Succession) -> Self {
        let prompt = task.prompt.trim_start().lines().next().unwrap_or_default();
        Self {
            kind: WorkKind::Task,
            id: task.id.to_string(),
            host: task.host.clone(),
            name: task.name.as_ref().map(ToString::to_string),
            state: task.state.name().to_owned(),
            needs_me: others.attention(task),
            summary: task
                .agent()
                .map_or(quoted(&task.plan.command), |agent| format!("{agent}: {prompt}")),
            directory: Some(task.workspace.to_string_lossy().into_owned()),
            labels: task.labels.clone(),
            started_at: Some(task.spawned_at),
            ended_at: task.finished_at,
        }
    }
}

impl WorkFilter {
    fn accepts(&self, work: &Work) -> bool {
        let is_recent = work.ended_at.is_none_or(|at| Timestamp::now().since(at) < RECENT);
        self.labels.iter().all(|(key, value)| work.labels.get(key) == Some(value))
            && (work.needs_me.is_some() || !self.needs_me && (self.all || is_recent))
    }
}

impl Client {
    /// Lists workers, dispatches and tasks. Several hosts are asked in parallel.
    pub async fn list_work(&self, scope: &Scope, filter: &WorkFilter) -> Result<WorkListing> {
        let (hosts, mut all) = (self.hosts_in(scope), WorkListing::default());
        // Only a worker that its host lists can need the user.
        let dispatches =
            async { if filter.needs_me { Ok(Vec::new()) } else { self.all_dispatches().await } };
        let listings = join_all(hosts.iter().map(|on| self.work_on(on.as_ref(), filter.all)));
        let (listings, dispatches) = tokio::join!(listings, dispatches);
        for listed in listings {
            if let Some(WorkListing { rows, warnings, errors }) =
                scope.tolerate(listed, &mut all.errors)?
            {
                all.rows.extend(rows);
                all.warnings.extend(warnings);
                all.errors.extend(errors);
            }
        }

        let dispatches = Scope::AllHosts.tolerate(dispatches, &mut all.errors)?.unwrap_or_default();
        let in_scope = dispatches
            .iter()
            .filter(|it| *scope == Scope::AllHosts || hosts.contains(&id_of(it).on));
        let mut unlisted =
            BTreeMap::from_iter(in_scope.map(Work::of_dispatch).map(|it| (it.id.clone(), it)));
        for row in &mut all.rows {
            if unlisted.remove(&row.id).is_some() {
                row.kind = WorkKind::Dispatch;
            }
        }
        all.rows.extend(unlisted.into_values());
        all.rows.retain(|work| filter.accepts(work));
        all.rows.sort_by_key(|work| {
            let need = work.needs_me.as_ref().map(|it| it.reason);
            (need.is_none(), need, work.ended_at.map(Reverse), work.started_at)
        });
        all.warnings.extend(self.notify_failure().await?);
        Ok(all)
    }

    async fn work_on(&self, on: Option<&Name>, with_helpers: bool) -> Result<WorkListing> {
        let (scope, every_task) = (Scope::On(on.cloned()), TaskFilter::default());
        let workers = WorkerFilter { on: on.cloned(), ..WorkerFilter::default() };
        let (workers, tasks) =
            tokio::join!(self.list(&workers), self.list_tasks(&scope, &every_task));
        let (workers, mut errors) = (workers?, Vec::new());
        let shown = workers.workers.iter().filter(|worker| with_helpers || !worker.is_helper());
        let mut rows = Vec::from_iter(shown.map(Work::of_worker));
        // A host of an older release still has workers.
        if let Some(listing) = Scope::AllHosts.tolerate(tasks, &mut errors)? {
            let others = Succession::of(&listing.tasks);
            rows.extend(listing.tasks.iter().map(|task| Work::of_task(task, &others)));
            errors.extend(listing.errors);
        }
        Ok(WorkListing { rows, warnings: workers.warnings, errors })
    }

    async fn all_dispatches(&self) -> Result<Vec<Dispatch>> {
        let Some(coordinator) = self.coordinator_if_any().await? else { return Ok(Vec::new()) };
        Ok(coordinator.list(Filter::default()).try_collect().await?)
    }
}
