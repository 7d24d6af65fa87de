//! The parts of Kubernetes' objects that a pool reads, and the names that it gives its own.

use std::collections::BTreeMap;

use exeunt_exit_evidence::{Incarnation, Timestamp, WorkerId};
use exeunt_sys::digest::sha256;
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Labels. A value that a user chose goes in as its [`digest`], which Kubernetes always accepts.
pub(crate) mod label {
    pub(crate) const KIND: &str = "exeunt/kind";
    pub(crate) const RUN: &str = "exeunt/run";
    pub(crate) const NAME: &str = "exeunt/name";
    pub(crate) const KEY: &str = "exeunt/key";
    /// The hour, since 1970, after which the object may be deleted.
    pub(crate) const EXPIRES: &str = "exeunt/expires";
}

pub(crate) mod annotation {
    pub(crate) const ID: &str = "exeunt/id";
    /// The worker as its pod's relay gave it: at the start, and at the exit.
    pub(crate) const STARTED: &str = "exeunt/started";
    pub(crate) const EXITED: &str = "exeunt/exited";
    /// The container that runs the work. `kubectl` goes by this too.
    pub(crate) const CONTAINER: &str = "kubectl.kubernetes.io/default-container";
}

/// Keeps a deleted pod's status until its exit is consumed.
pub(crate) const FINALIZER: &str = "exeunt/exit";
/// The container that ends when the worker does, which puts the receipt in the pod's status.
pub(crate) const REPORTER: &str = "exeunt-exit";

/// The name of a run's claim, and of its pod.
pub(crate) fn name_of(run: Incarnation) -> String {
    format!("exeunt-{run}")
}

pub(crate) fn digest(text: impl AsRef<[u8]>) -> String {
    sha256(text.as_ref())[..40].to_owned()
}

/// Versions of one kind of object are numbers, in the order of the writes.
pub(crate) fn version_of(text: &str) -> u64 {
    text.parse().unwrap_or(0)
}

pub(crate) trait Object: DeserializeOwned + Send + 'static {
    const PLURAL: &str;
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Meta {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
}

impl Meta {
    pub(crate) fn id(&self) -> Option<WorkerId> {
        self.annotations.get(annotation::ID)?.parse().ok()
    }

    pub(crate) fn version(&self) -> u64 {
        version_of(&self.resource_version)
    }

    pub(crate) fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|it| it == FINALIZER)
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct ConfigMap {
    pub metadata: Meta,
    pub data: BTreeMap<String, String>,
}

impl Object for ConfigMap {
    const PLURAL: &str = "configmaps";
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Pod {
    pub metadata: Meta,
    pub status: PodStatus,
}

impl Object for Pod {
    const PLURAL: &str = "pods";
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodStatus {
    pub phase: String,
    #[serde(flatten)]
    pub words: Words,
    pub conditions: Vec<Condition>,
    pub init_container_statuses: Vec<Container>,
    pub container_statuses: Vec<Container>,
}

/// How the cluster explains a state.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Words {
    pub reason: String,
    pub message: String,
}

impl Words {
    pub(crate) fn text(&self) -> Option<String> {
        let parts = [&self.reason, &self.message].map(|part| part.trim());
        let text = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(": ");
        Some(text).filter(|text| !text.is_empty())
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Condition {
    pub r#type: String,
    pub status: String,
    pub last_transition_time: Option<Timestamp>,
    #[serde(flatten)]
    pub words: Words,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Container {
    pub name: String,
    pub ready: bool,
    pub state: ContainerState,
    pub last_state: ContainerState,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct ContainerState {
    pub waiting: Option<Words>,
    pub running: Option<Running>,
    pub terminated: Option<Terminated>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Running {
    pub started_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Terminated {
    pub exit_code: i32,
    pub finished_at: Option<Timestamp>,
    #[serde(flatten)]
    pub words: Words,
}

impl Container {
    /// How it ended. If it has been restarted, the run that held the worker is the earlier one.
    pub(crate) fn end(&self) -> Option<&Terminated> {
        self.last_state.terminated.as_ref().or(self.state.terminated.as_ref())
    }

    pub(crate) fn is_running(&self) -> bool {
        self.state.running.is_some()
    }
}

impl Pod {
    pub(crate) fn work(&self) -> Option<&Container> {
        self.container(self.metadata.annotations.get(annotation::CONTAINER)?)
    }

    pub(crate) fn reporter(&self) -> Option<&Container> {
        self.container(REPORTER)
    }

    fn container(&self, name: &str) -> Option<&Container> {
        self.status.container_statuses.iter().find(|it| it.name == name)
    }

    /// That condition, if it has that status.
    pub(crate) fn condition(&self, kind: &str, holds: bool) -> Option<&Condition> {
        let status = if holds { "True" } else { "False" };
        self.status.conditions.iter().find(|it| it.r#type == kind && it.status == status)
    }

    /// Whether the cluster has given up on it. Its node need not have said so.
    pub(crate) fn is_over(&self) -> bool {
        matches!(&*self.status.phase, "Succeeded" | "Failed")
    }
}
