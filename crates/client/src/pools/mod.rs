//! Pools: opening one, and what the verbs that are not about a worker mean there.

mod tasks;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use exeunt_exit_evidence::{Name, WorkerId};
use exeunt_host::{HostError, LocalHost};
use exeunt_kubernetes::Pool;
use exeunt_relay::Attendant;
use futures_util::{StreamExt, stream};

use crate::rpc::Call;
use crate::rpc::calls::{CheckPlan, ListGroups, Prune, RestartWorker};
use crate::{
    Client, Error, ErrorCode, GroupReport, HostSettings, Pruned, Result, Target, WorkKind,
    WorkerFilter,
};

/// The most pods that are asked at once. Each takes a `kubectl` process.
const AT_ONCE: usize = 8;

/// A pool, as the place where a call runs.
#[derive(Debug, Clone, Copy)]
pub(crate) struct OnPool<'a> {
    pub client: &'a Client,
    pub name: &'a Name,
    pub pool: &'a Pool,
}

impl Client {
    /// This machine's host, for requests that only it takes.
    pub fn local_host(&self) -> Result<&LocalHost> {
        Ok(&self.state()?.host)
    }

    pub(crate) fn open_pool(
        &self,
        name: &Name,
        host: &HostSettings,
        reconnect_for: Option<Duration>,
        attendant: Option<Arc<dyn Attendant>>,
    ) -> Result<Pool> {
        let (logs, settings) =
            (self.state()?.dir.join("pools").join(name.as_str()), self.settings());
        let mut pool = host.pool(name.as_str(), &logs, reconnect_for)?;
        pool = pool.limits(settings.limits()).pod_settings(&settings.for_pods);
        let is_static = cfg!(all(target_os = "linux", target_feature = "crt-static"));
        if let (None, Some(exeunt), true) = (&host.tarball, &self.shared.task_executor, is_static) {
            pool = pool.program(exeunt);
        }
        if let Some(attendant) = attendant {
            pool = pool.attendant(attendant);
        }
        Ok(pool.build()?)
    }
}

impl OnPool<'_> {
    fn error(self, error: HostError) -> Error {
        Error::of_host(Some(self.name), error)
    }

    fn unsupported(self, what: &str) -> Error {
        Error::new(ErrorCode::Unsupported, format!("{} is a pool, which has no {what}", self.name))
    }

    fn no_queue(self) -> Error {
        self.unsupported(
            "groups and no needs: each task has a pod of its own, and the cluster queues those",
        )
    }

    pub(crate) async fn no_groups(self, _: ListGroups) -> Result<Vec<GroupReport>> {
        Ok(Vec::new())
    }

    pub(crate) async fn refuse_group<C: Call>(self, _: C) -> Result<C::Reply> {
        Err(self.no_queue())
    }

    pub(crate) async fn refuse_worktree<C: Call>(self, _: C) -> Result<C::Reply> {
        Err(self.unsupported("worktrees for workers: each has the files of its own pod"))
    }

    /// There is no pod to look in before the spawn, which checks the plan there.
    pub(crate) async fn check(self, call: CheckPlan) -> Result<PathBuf> {
        self.pool
            .check()
            .await
            .map(|()| call.workspace)
            .map_err(|it| self.error(it).in_doubt(false))
    }

    pub(crate) async fn restart(self, call: RestartWorker) -> Result<WorkerId> {
        self.client.restart_on(Some(self.name), call.id).await
    }

    /// What a crash left goes whatever the filter says, since it is neither a worker nor a task.
    pub(crate) async fn prune(self, Prune { filter }: Prune) -> Result<Vec<Pruned>> {
        let left = self.pool.tidy().await.map_err(|it| self.error(it))?.into_iter();
        let mut pruned = Vec::from_iter(left.map(|(id, tidied)| {
            Pruned::new(
                WorkKind::Worker,
                Target::of(Some(self.name), &id),
                tidied.map_err(|it| self.error(it)),
            )
        }));
        let every = WorkerFilter { on: Some(self.name.clone()), ..WorkerFilter::default() };
        let mut workers = self.client.list(&every).await?.workers;
        workers.retain(|worker| filter.accepts_worker(worker));
        let removals = stream::iter(workers).map(|worker| async move {
            let removed = self.client.remove(&worker.target, false).await.map(drop);
            Pruned::new(WorkKind::Worker, worker.target, removed)
        });
        pruned.extend(removals.buffered(AT_ONCE).collect::<Vec<_>>().await);
        pruned.extend(self.prune_tasks(filter).await?);
        Ok(pruned)
    }
}
