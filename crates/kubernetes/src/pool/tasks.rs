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
use crate::claim::{Key, Kind, State};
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
        let Provided { id, found, .. } = self.provide(request).await?;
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
            self.claims(&format!("{},{TASK}{}", Kind::Tasks.selector(), plain(task)?)).await?;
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

/// A task's id is part of a label.
fn plain(task: &str) -> Result<&str> {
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

    /// Whether it was released, so that only its key was left of it.
    pub fn was_released(&self) -> bool {
        self.found.standing() == Standing::Unknown
    }

    /// Whether whoever made it may still be about to put a task there.
    pub async fn is_awaited(&self) -> Result<bool> {
        let (now, Found { claim, pod }) = (self.pool.api().await?.now(), &self.found);
        Ok(claim.as_ref().is_some_and(|claim| verdict::is_awaited(claim, pod.as_ref(), now)))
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
            Some(gone) => Err(gone.into_error(&self.id)),
        }
    }

    /// Adds tasks to its index, oldest first, each with its name if it has one. With `is_all`, the rest are taken out.
    pub async fn index(&self, tasks: &[(String, Option<String>)], is_all: bool) -> Result<()> {
        let Some(claim) = &self.found.claim else { return Ok(()) };
        let is_entry =
            |label: &&String| is_all && (label.starts_with(TASK) || label.starts_with(NAME));
        let mut labels = Map::from_iter(
            claim.meta.labels.keys().filter(is_entry).map(|it| (it.clone(), Value::Null)),
        );
        for (task, name) in tasks {
            labels.insert(format!("{TASK}{}", plain(task)?), "".into());
            labels.extend(
                name.iter().map(|name| (format!("{NAME}{}", digest(name)), task.as_str().into())),
            );
        }
        let patch = json!({"metadata": {"uid": claim.meta.uid, "labels": labels}});
        self.pool.api().await?.patch::<ConfigMap>(&claim.meta.name, &patch).await.map(drop)
    }

    /// Deletes the pod, with all that is in it. Its key goes on standing for it if `keeps_key`.
    pub async fn release(&self, keeps_key: bool) -> Result<()> {
        loop {
            let found = self.pool.find(self.id.incarnation()).await?;
            let state = if keeps_key { State::Released } else { State::Sealed };
            if found.standing() == Standing::Unknown || self.pool.close(&found, state, None).await?
            {
                return Ok(());
            }
        }
    }
}
