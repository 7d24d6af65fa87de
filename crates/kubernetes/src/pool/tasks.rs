//! Pods for tasks. A pool gives the pod and a link to its relay, and keeps an index of what was put there.

use std::collections::BTreeSet;

use exeunt_exit_evidence::{Incarnation, Reason, WorkerId};
use exeunt_host::HostError;
use exeunt_relay::RemoteHost;
use exeunt_sys::digest::sha256;
use serde_json::{Map, Value, json};

use super::Pool;
use super::lookup::Found;
use super::provision::{Provided, Request};
use crate::Result;
use crate::claim::{Key, Kind, Record, State};
use crate::objects::{ConfigMap, digest};
use crate::verdict::{self, Standing};

/// The labels of a claim's index. A name's has the id of its task as its value.
const TASK: &str = "task.exeunt/";
const NAME: &str = "name.exeunt/";

/// A pod in which a task lives, with its children. It stays until it is [released](Self::release).
#[derive(Debug, Clone)]
pub struct TaskPod {
    pool: Pool,
    id: WorkerId,
    found: Found,
}

impl Pool {
    /// Makes a pod, and waits until its relay can be reached. The same `key` gives the same pod.
    pub async fn new_task_pod(&self, key: Option<&str>) -> Result<TaskPod> {
        let run = Incarnation::mint().map_err(HostError::cannot("mint an incarnation"))?;
        let id = format!("tasks@{run}").parse().map_err(HostError::cannot("make an id"))?;
        // The pod's own store tells a retry from another request with that key.
        let key = key.map(|key| Key { key: digest(format!("tasks {key}")), request: sha256(b"") });
        let request = Request { id, kind: Kind::Tasks, run: None, key, memory: None };
        let Provided { id, found } = self.provide(request).await?;
        Ok(TaskPod { pool: self.clone(), id, found })
    }

    /// Every pod that was granted to tasks and has not been released, oldest first. Some may be gone.
    pub async fn task_pods(&self) -> Result<Vec<TaskPod>> {
        Ok(self
            .find_all(Kind::Tasks)
            .await?
            .into_iter()
            .filter_map(|it| self.task_pod(it))
            .collect())
    }

    /// The pod whose [index](TaskPod::index) has that task.
    pub async fn pod_of_task(&self, task: &str) -> Result<Option<TaskPod>> {
        let indexed =
            self.claims(&format!("{},{TASK}{}", Kind::Tasks.selector(), checked_id(task)?)).await?;
        let Some(claim) = indexed.first() else { return Ok(None) };
        Ok(self.task_pod(self.find(claim.id().incarnation()).await?))
    }

    /// The greatest id that any pod's index has under that name.
    pub async fn task_named(&self, name: &str) -> Result<Option<String>> {
        let label = format!("{NAME}{}", digest(name));
        let indexed = self.claims(&format!("{},{label}", Kind::Tasks.selector())).await?;
        Ok(indexed.into_iter().filter_map(|mut claim| claim.meta.labels.remove(&label)).max())
    }

    fn task_pod(&self, found: Found) -> Option<TaskPod> {
        let claim =
            found.claim.as_ref().filter(|it| matches!(it.record.state, State::Granted(_)))?;
        Some(TaskPod { pool: self.clone(), id: claim.id().clone(), found })
    }
}

/// Refuses an id that could not be part of a label.
fn checked_id(task: &str) -> Result<&str> {
    match (1..=63).contains(&task.len()) && task.chars().all(|c| c.is_ascii_alphanumeric()) {
        true => Ok(task),
        false => Err(HostError::Invalid(format!(
            "a task's id has up to 63 letters and digits, unlike {task:?}"
        ))),
    }
}

impl TaskPod {
    /// The id of the pod itself, which is no task's.
    pub fn id(&self) -> &WorkerId {
        &self.id
    }

    /// The ids in its index. Tasks that were spawned inside it need not be there.
    pub fn tasks(&self) -> BTreeSet<&str> {
        let labels = self.found.claim.iter().flat_map(|claim| claim.meta.labels.keys());
        labels.filter_map(|label| label.strip_prefix(TASK)).collect()
    }

    /// Counts a spawn that is about to be sent, so that nobody takes the pod for unused. Gives false if
    /// it has been released, and only its key is left.
    pub async fn begin_spawn(&self) -> Result<bool> {
        let now = self.pool.api().await?.now();
        let begun =
            self.change(|it| (it.spawns, it.spawned_at) = (it.spawns.saturating_add(1), Some(now)));
        begun.await
    }

    /// Takes that back, for a spawn that is known to have done nothing. After the last, the pod goes and its key is free.
    pub async fn undo_spawn(&self) -> Result<()> {
        let undo = |it: &mut Record| {
            it.spawns = it.spawns.saturating_sub(1);
            if it.spawns == 0 {
                it.state = State::Sealed;
            }
        };
        self.change(undo).await.map(drop)
    }

    /// Whether a task may be about to appear in it.
    pub async fn expects_a_spawn(&self) -> Result<bool> {
        let now = self.pool.api().await?.now();
        match self.found.claim.as_ref().and_then(|it| it.record.spawned_at) {
            Some(at) => Ok(now.since(at) < self.pool.start_timeout()),
            None => self.pool.is_awaited(&self.found).await,
        }
    }

    /// Changes its claim, and deletes the pod if that closes it. Gives false if it was closed before.
    async fn change(&self, change: impl Fn(&mut Record)) -> Result<bool> {
        loop {
            let claim = self.pool.find(self.id.incarnation()).await?.claim;
            let Some(claim) = claim.filter(|it| matches!(it.record.state, State::Granted(_)))
            else {
                return Ok(false);
            };
            if let Some(changed) = self.pool.revise(&claim, &change).await? {
                return self.pool.retire(&changed).await.map(|_| true);
            }
        }
    }

    /// The host inside it. It fails as [`HostGone`](HostError::HostGone) if the pod, or its container, is no more.
    pub async fn link(&self) -> Result<RemoteHost> {
        let Some(pod) = self.found.granted() else {
            return Err(match self.found.standing() {
                Standing::Gone(why) => HostError::HostGone(why),
                _ => HostError::Unverifiable { id: self.id.clone(), reason: Reason::NoRecord },
            });
        };
        match verdict::trouble(pod) {
            None => self.pool.link(pod).await,
            Some(Standing::Silent(why)) => Err(self.pool.silent(why)),
            Some(gone) => Err(verdict::error_for(gone.into_worker(&self.id, None))),
        }
    }

    /// Adds tasks to its index, oldest first, each with its name if it has one. With `replaces_index`, the rest are taken out.
    pub async fn index(
        &self,
        tasks: &[(String, Option<String>)],
        replaces_index: bool,
    ) -> Result<()> {
        let Some(claim) = &self.found.claim else { return Ok(()) };
        let is_entry = |label: &&String| {
            replaces_index && (label.starts_with(TASK) || label.starts_with(NAME))
        };
        let mut labels = Map::from_iter(
            claim.meta.labels.keys().filter(is_entry).map(|it| (it.clone(), Value::Null)),
        );
        for (task, name) in tasks {
            labels.insert(format!("{TASK}{}", checked_id(task)?), "".into());
            labels.extend(
                name.iter().map(|name| (format!("{NAME}{}", digest(name)), task.as_str().into())),
            );
        }
        let patch = json!({"metadata": {"uid": claim.meta.uid, "labels": labels}});
        self.pool.api().await?.patch::<ConfigMap>(&claim.meta.name, &patch).await.map(drop)
    }

    /// Deletes the pod with all that is in it, unless a spawn has begun since this value was read.
    ///
    /// If it ever had a spawn, its key goes on standing for that.
    pub async fn release(&self) -> Result<()> {
        let seen = self.found.claim.as_ref().map(|it| it.record.spawns);
        let release = |it: &mut Record| match it.spawns {
            spawns if Some(spawns) != seen => {}
            0 => it.state = State::Sealed,
            _ => it.state = State::Released,
        };
        self.change(release).await.map(drop)
    }
}
