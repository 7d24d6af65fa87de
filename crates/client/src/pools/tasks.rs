//! Tasks on a pool. Each spawn gets a pod, in which its children, forks, retries and sequels live too.

use std::collections::{BTreeSet, HashMap};

use exeunt_attach::{Error as TaskError, TaskId};
use exeunt_detached::report;
use exeunt_exit_evidence::WorkerId;
use exeunt_kubernetes::TaskPod;
use futures_util::future::{AbortHandle, abortable};
use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use tokio::time::{Duration, interval};

use super::{AT_ONCE, OnPool};
use crate::rpc::calls::{
    FindTask, FollowTasks, HasTask, ListTasks, Prune, ReadDiff, RemoveTask, ResumeTasks, SpawnTask,
};
use crate::rpc::{Call, Note};
use crate::{
    Diff, Error, ErrorCode, PruneFilter, Pruned, Result, TaskChanges, TaskFilter, TaskListing,
    TaskRef, TaskRemoved, TaskReport, WorkKind,
};

/// How often a follower lists the pods, for those that are new or gone.
const LIST_PERIOD: Duration = Duration::from_secs(3);

/// What every call about one task has.
#[derive(Deserialize)]
struct About {
    id: TaskId,
}

fn ids_in(pod: &TaskPod) -> impl Iterator<Item = TaskId> {
    pod.tasks().into_iter().filter_map(|id| id.parse().ok())
}

fn is_lost(error: &Error) -> bool {
    error.code() == ErrorCode::HostGone
}

impl OnPool<'_> {
    fn task(self, id: TaskId) -> TaskRef {
        TaskRef::of(Some(self.name), id)
    }

    async fn pods(self) -> Result<Vec<TaskPod>> {
        self.pool.task_pods().await.map_err(|it| self.error(it))
    }

    async fn send<C: Call>(self, pod: &TaskPod, call: C) -> Result<C::Reply> {
        let link = pod.link().await.map_err(|it| self.error(it))?;
        self.client.call_over(&link, self.name, call).await
    }

    /// Each pod's answer, a few pods at a time.
    async fn send_to_all<C: Call>(
        self,
        call: impl Fn() -> C + Sync,
    ) -> Result<Vec<(TaskPod, Result<C::Reply>)>> {
        let call = &call;
        let answers = stream::iter(self.pods().await?).map(|pod| async move {
            let answer = self.send(&pod, call()).await;
            (pod, answer)
        });
        Ok(answers.buffered(AT_ONCE).collect().await)
    }

    /// Says what a pod's error means for a task that was in it.
    fn about(self, id: TaskId, error: Error) -> Error {
        let task = self.task(id);
        match is_lost(&error) {
            true => error.and(format_args!(
                "task {id} went with it, and `exeunt task rm --force {task}` forgets it"
            )),
            false => error,
        }
        .about(task)
    }

    async fn pod_of(self, id: TaskId) -> Result<TaskPod> {
        if let Some(pod) =
            self.pool.pod_of_task(&id.to_string()).await.map_err(|it| self.error(it))?
        {
            return Ok(pod);
        }
        // A child is spawned inside its parent's pod, where the cluster does not hear of it.
        let mut silence = None;
        for (pod, has) in self.send_to_all(|| HasTask { text: id.to_string() }).await? {
            match has {
                Ok(true) => {
                    report(pod.index(&[(id.to_string(), None)], false).await, "index a task");
                    return Ok(pod);
                }
                Err(error) if !is_lost(&error) => silence = Some(error),
                Ok(false) | Err(_) => {}
            }
        }
        Err(silence.unwrap_or_else(|| Error::from(TaskError::NotFound(id)).given_by(self.name)))
    }

    /// Brings a pod's index up to date, and says whether it has any task.
    async fn reindex(self, pod: &TaskPod) -> Result<bool> {
        let listing = self.send(pod, ListTasks { filter: TaskFilter::default() }).await?;
        let entry = |task: &TaskReport| {
            (task.id.id.to_string(), task.name.as_ref().map(ToString::to_string))
        };
        let entries = Vec::from_iter(listing.tasks.iter().map(entry));
        pod.index(&entries, listing.errors.is_empty()).await.map_err(|it| self.error(it))?;
        Ok(!entries.is_empty() || !listing.errors.is_empty())
    }

    async fn release_if_empty(self, pod: &TaskPod) -> Result<()> {
        match self.reindex(pod).await? {
            true => Ok(()),
            false => pod.release().await.map_err(|it| self.error(it)),
        }
    }

    async fn route<C: Call>(self, call: C) -> Result<(TaskPod, C::Reply)> {
        let about = serde_json::to_value(&call).and_then(About::deserialize);
        let About { id } = about.map_err(Error::cannot("tell which task is meant"))?;
        let pod = self.pod_of(id).await?;
        let reply = self.send(&pod, call).await.map_err(|it| self.about(id, it))?;
        Ok((pod, reply))
    }

    pub(crate) async fn with_task<C: Call>(self, call: C) -> Result<C::Reply> {
        Ok(self.route(call).await?.1)
    }

    pub(crate) async fn adding_tasks<C: Call>(self, call: C) -> Result<C::Reply> {
        let (pod, reply) = self.route(call).await?;
        report(self.reindex(&pod).await, "index a task, which is searched for until that works");
        Ok(reply)
    }

    pub(crate) async fn spawn(self, SpawnTask { mut request }: SpawnTask) -> Result<TaskReport> {
        if request.group.is_some() || !request.needs.is_empty() {
            return Err(self.no_queue());
        }
        request.plan.check(&self.client.settings().agents)?;
        let pod = match &mut request.continues {
            Some(source) => {
                let id = self.find(FindTask { text: source.task.clone() }).await?;
                source.task = id.to_string();
                self.pod_of(id).await?
            }
            None => {
                let made = self.pool.new_task_pod(request.key.as_deref()).await;
                made.map_err(|it| self.error(it).in_doubt(false))?
            }
        };
        if !pod.begin_spawn().await.map_err(|it| self.error(it).in_doubt(false))? {
            let message = format!("{}: the task has been removed, with its pod", self.name);
            return Err(Error::new(ErrorCode::TaskRemoved, message));
        }
        let spawned = self.send(&pod, SpawnTask { request }).await;
        let settled = match &spawned {
            Ok(task) => {
                let entry = (task.id.id.to_string(), task.name.as_ref().map(ToString::to_string));
                pod.index(&[entry], false).await.map_err(|it| self.error(it))
            }
            Err(error) if error.is_in_doubt() => self.reindex(&pod).await.map(drop),
            Err(_) => pod.undo_spawn().await.map_err(|it| self.error(it)),
        };
        report(settled, "note a spawn in the cluster, which `prune` does later");
        spawned
    }

    pub(crate) async fn find(self, FindTask { text }: FindTask) -> Result<TaskId> {
        let named = self.pool.task_named(&text).await.map_err(|it| self.error(it))?;
        if let Some(id) = text.parse().ok().or_else(|| named?.parse().ok()) {
            return Ok(id);
        }
        let (mut found, mut silence) = (BTreeSet::new(), None);
        for (pod, answer) in self.send_to_all(|| FindTask { text: text.clone() }).await? {
            found.extend(ids_in(&pod).filter(|id| id.to_string().starts_with(&text)));
            match answer {
                Ok(id) => drop(found.insert(id)),
                Err(error) if error.code() == ErrorCode::NoSuchTask || is_lost(&error) => {}
                Err(error) => silence = Some(error),
            }
        }
        let refuse =
            |code, why: &str| Err(Error::new(code, format!("{}: {why} {text:?}", self.name)));
        match (&Vec::from_iter(found)[..], silence) {
            (_, Some(error)) => Err(error),
            ([id], None) => Ok(*id),
            ([], None) => {
                refuse(ErrorCode::NoSuchTask, "no task has the name, or an id that starts with,")
            }
            (_, None) => refuse(ErrorCode::AmbiguousTask, "several tasks match"),
        }
    }

    /// Only the index is asked, since this is for a hint.
    pub(crate) async fn has(self, HasTask { text }: HasTask) -> Result<bool> {
        Ok(self.pool.task_named(&text).await.map_err(|it| self.error(it))?.is_some())
    }

    pub(crate) async fn diff(self, ReadDiff { name, stat }: ReadDiff) -> Result<Diff> {
        let id = self.find(FindTask { text: name }).await?;
        let diff =
            self.send(&self.pod_of(id).await?, ReadDiff { name: id.to_string(), stat }).await;
        diff.map_err(|it| self.about(id, it))
    }

    /// The listings of all pods as one. A pod that does not answer gives an error for each of its tasks.
    fn merge(self, answers: Vec<(TaskPod, Result<TaskListing>)>) -> TaskListing {
        let mut all = TaskListing::default();
        for (pod, answer) in answers {
            match answer {
                Ok(TaskListing { tasks, errors }) => {
                    all.tasks.extend(tasks);
                    all.errors.extend(errors);
                }
                Err(error) if pod.tasks().is_empty() && !is_lost(&error) => all.errors.push(error),
                Err(error) => {
                    all.errors.extend(ids_in(&pod).map(|id| self.about(id, error.clone())))
                }
            }
        }
        all.tasks.sort_by_key(|task| task.spawned_at);
        all
    }

    pub(crate) async fn list(self, ListTasks { filter }: ListTasks) -> Result<TaskListing> {
        Ok(self.merge(self.send_to_all(|| ListTasks { filter: filter.clone() }).await?))
    }

    pub(crate) async fn resume(self, ResumeTasks { only }: ResumeTasks) -> Result<TaskListing> {
        let Some(id) = only else {
            return Ok(self.merge(self.send_to_all(|| ResumeTasks { only }).await?));
        };
        self.send(&self.pod_of(id).await?, ResumeTasks { only })
            .await
            .map_err(|it| self.about(id, it))
    }

    /// The pod goes with its last task. So does that task's worktree, which is refused if it holds unsaved work.
    pub(crate) async fn remove(self, mut call: RemoveTask) -> Result<TaskRemoved> {
        let (id, pod) = (call.id, self.pod_of(call.id).await?);
        match self.send(&pod, ListTasks { filter: TaskFilter::default() }).await {
            Ok(listing) => call.worktree |= listing.tasks.len() == 1 && listing.errors.is_empty(),
            Err(error) if call.force && is_lost(&error) => {
                pod.release().await.map_err(|it| self.error(it))?;
                return Ok(TaskRemoved::of(self.task(id)));
            }
            Err(error) => return Err(self.about(id, error)),
        }
        let removed = self.send(&pod, call).await.map_err(|it| self.about(id, it))?;
        let released = self.release_if_empty(&pod).await;
        released.map_err(|it| {
            it.and(format_args!("task {id} is removed, and `prune` deletes its pod"))
        })?;
        Ok(removed)
    }

    pub(super) async fn prune_tasks(self, filter: PruneFilter) -> Result<Vec<Pruned>> {
        let mut pruned = Vec::new();
        for (pod, answer) in self.send_to_all(|| Prune { filter: filter.clone() }).await? {
            let was_unused = pod.tasks().is_empty();
            let tidied = match answer {
                _ if was_unused && pod.expects_a_spawn().await.map_err(|it| self.error(it))? => {
                    Ok(())
                }
                Ok(some) => {
                    pruned.extend(some);
                    self.release_if_empty(&pod).await
                }
                Err(error) if is_lost(&error) && was_unused => {
                    pod.release().await.map_err(|it| self.error(it))
                }
                // Its tasks are unverifiable, and so stay.
                Err(error) if is_lost(&error) => Ok(()),
                Err(error) => Err(error),
            };
            if tidied.is_err() {
                pruned.push(Pruned::new(
                    WorkKind::Task,
                    format!("{}/{}", self.name, pod.id()),
                    tidied,
                ));
            }
        }
        Ok(pruned)
    }

    /// Keeps a link to each pod. As on any host, the first note has every task.
    pub(crate) async fn follow(self, _: FollowTasks) -> Result<()> {
        let tasks = self.list(ListTasks { filter: TaskFilter::default() }).await?.tasks;
        let mut changes = Some(TaskChanges { tasks, unreadable: Vec::new(), removed: Vec::new() });
        let mut followed = HashMap::<WorkerId, (TaskPod, Option<AbortHandle>)>::new();
        let (mut links, mut lists) = (FuturesUnordered::new(), interval(LIST_PERIOD));
        loop {
            if let Some(changes) = changes.take()
                && !self.client.note(Note::Changes(changes)).await
            {
                return Ok(());
            }
            let (mut unreadable, mut removed) = (Vec::new(), Vec::new());
            tokio::select! {
                _ = lists.tick() => {
                    let mut gone = std::mem::take(&mut followed);
                    for pod in self.pods().await? {
                        let link = gone.remove(pod.id()).and_then(|(_, link)| link).unwrap_or_else(|| {
                            let (link, handle) = abortable(self.follow_one(pod.clone()));
                            links.push(link);
                            handle
                        });
                        followed.insert(pod.id().clone(), (pod, Some(link)));
                    }
                    for (pod, link) in gone.into_values() {
                        link.inspect(AbortHandle::abort);
                        removed.extend(ids_in(&pod));
                    }
                }
                Some(Ok((of, Err(error)))) = links.next() => {
                    let Some((pod, link)) = followed.get_mut(&of) else { continue };
                    unreadable.extend(ids_in(pod).map(|id| (id, error.to_string())));
                    // Any other pod is tried again at the next listing.
                    link.take_if(|_| !is_lost(&error));
                }
            }
            changes = (unreadable.len() + removed.len() > 0).then(|| TaskChanges {
                tasks: Vec::new(),
                unreadable,
                removed,
            });
        }
    }

    async fn follow_one(self, pod: TaskPod) -> (WorkerId, Result<()>) {
        (pod.id().clone(), self.send(&pod, FollowTasks {}).await)
    }
}
