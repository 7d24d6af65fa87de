//! Removing what has ended.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use exeunt_attach::TaskId;
use exeunt_exit_evidence::{Name, Timestamp, Verdict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::rpc::calls::Prune;
use crate::{Client, Result, Target, TaskFilter, WorkKind, WorkerFilter, WorkerReport};

/// What to prune. The default is all that has ended.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PruneFilter {
    /// Only what ended at least this long ago.
    pub older_than: Option<Duration>,
    /// Only what has all of these labels.
    pub labels: Vec<(String, String)>,
}

/// From `prune`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Pruned {
    /// Whether it is a worker or a task.
    pub kind: WorkKind,
    /// Its id.
    pub id: String,
    /// Whether it is gone.
    pub removed: bool,
    /// Why it is not.
    pub reason: Option<String>,
}

impl PruneFilter {
    fn accepts(&self, ended: Option<Timestamp>, labels: &BTreeMap<String, String>) -> bool {
        ended.is_some_and(|at| Timestamp::now().since(at) >= self.older_than.unwrap_or_default())
            && self.labels.iter().all(|(key, value)| labels.get(key) == Some(value))
    }

    pub(crate) fn accepts_worker(&self, worker: &WorkerReport) -> bool {
        let Verdict::Exited(receipt) = &worker.verdict else { return false };
        worker.left_nothing()
            && worker
                .has(|run| !run.pinned && self.accepts(Some(receipt.seen_at()), &run.notes.labels))
    }
}

impl Pruned {
    pub(crate) fn new(kind: WorkKind, id: impl ToString, removed: Result<()>) -> Self {
        let (id, reason) = (id.to_string(), removed.err().map(|error| error.to_string()));
        Self { kind, id, removed: reason.is_none(), reason }
    }
}

enum Candidate {
    Worker(Target),
    Task(TaskId),
}

impl Client {
    /// Removes the workers and tasks of a host that have ended, other than those that are pinned or that
    /// an unfinished task needs or is the parent of.
    ///
    /// A worktree goes with the last of them that used it. If it holds unsaved work, it stays, and so do they.
    pub async fn prune(&self, on: Option<&Name>, filter: PruneFilter) -> Result<Vec<Pruned>> {
        self.call(on, Prune { filter }).await
    }

    pub(crate) async fn prune_here(&self, filter: PruneFilter) -> Result<Vec<Pruned>> {
        let tasks = self.list_here(TaskFilter::default()).await?.tasks;
        let unfinished = Vec::from_iter(tasks.iter().filter(|task| !task.is_finished()));
        let needed: HashSet<_> = unfinished.iter().flat_map(|task| &task.needs).collect();
        let parents: HashSet<_> = unfinished.iter().map(|task| task.id.id).collect();
        // By directory. `None` is something that stays.
        let mut users = Vec::<(PathBuf, Option<Candidate>)>::new();
        for task in &tasks {
            let is_needed =
                needed.contains(&task.id.id) || task.parent.is_some_and(|it| parents.contains(&it));
            let goes = !is_needed && filter.accepts(task.finished_at, &task.labels);
            users.push((task.workspace.clone(), goes.then_some(Candidate::Task(task.id.id))));
        }
        for worker in
            self.list(&WorkerFilter::default()).await?.workers.iter().filter(|it| !it.is_helper())
        {
            let Some(run) = &worker.run else { continue };
            let goes = filter.accepts_worker(worker);
            users.push((
                run.notes.cwd.clone().into(),
                goes.then(|| Candidate::Worker(worker.target.clone())),
            ));
        }

        let mut by_worktree = BTreeMap::<Option<PathBuf>, Vec<_>>::new();
        for (dir, user) in users {
            let worktree = self.worktree_around(&dir).await?.map(|it| it.path().to_owned());
            by_worktree.entry(worktree).or_default().push(user);
        }
        let mut pruned = Vec::new();
        for (worktree, users) in by_worktree {
            let freed = match worktree.filter(|_| users.iter().all(Option::is_some)) {
                Some(worktree) => self.remove_worktree_here(worktree, false).await,
                None => Ok(()),
            };
            for candidate in users.into_iter().flatten() {
                pruned.push(self.prune_one(candidate, freed.clone()).await);
            }
        }
        Ok(pruned)
    }

    async fn prune_one(&self, candidate: Candidate, mut removed: Result<()>) -> Pruned {
        if removed.is_ok() {
            removed = match &candidate {
                Candidate::Worker(target) => self.remove(target, false).await.map(drop),
                Candidate::Task(id) => self.remove_here(*id, false, false).await.map(drop),
            };
        }
        let (kind, id) = match candidate {
            Candidate::Worker(it) => {
                (WorkKind::Worker, Target { on: self.called.clone(), ..it }.to_string())
            }
            Candidate::Task(id) => (WorkKind::Task, self.own(id).to_string()),
        };
        Pruned::new(kind, id, removed)
    }
}
