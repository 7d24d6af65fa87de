//! A run's claim: the ConfigMap that says which pod, if any, may run it.
//!
//! It is made before the pod and deleted after it. Each change names the version that it replaces, so of a
//! start and a seal that race, one wins.

use std::time::Duration;

use exeunt_exit_evidence::{Reason, Timestamp, WorkerId};
use exeunt_host::{HostError, Run, Worker};
use exeunt_sys::record::{self, DecodeError};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Result;
use crate::objects::{ConfigMap, Meta, annotation, digest, label, name_of};

const FIELD: &str = "claim";

#[derive(Debug, Clone)]
pub(crate) struct Claim {
    pub meta: Meta,
    pub record: Record,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    pub id: WorkerId,
    pub state: State,
    /// What was asked for. A pod for tasks has none, and nor has a claim that a seal made.
    pub run: Option<Run>,
    pub key: Option<Key>,
    /// The worker's limit, which is its container's.
    pub memory: Option<u64>,
    /// How long its starter waits for the pod.
    pub wait: Duration,
    /// In a pod for tasks, how many spawns were sent to it and not refused, and when the last was.
    pub spawns: u32,
    pub spawned_at: Option<Timestamp>,
    /// A later run of that name, which has been released since.
    pub successor: Option<WorkerId>,
}

/// Digests, since both may hold secrets.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Key {
    pub key: String,
    pub request: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    /// Nothing has run, and nothing can until it is granted.
    Claimed,
    /// The pod with this UID may run it, and no other ever.
    Granted(String),
    /// It has ended, and its pod is no longer needed.
    Held(Box<Worker>),
    /// It never ran, and never can.
    Sealed,
    /// It was consumed or removed.
    Released,
    #[serde(skip)]
    Unreadable(Reason),
}

/// What a claim or a pod is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Worker,
    Tasks,
}

impl Kind {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Worker => "worker",
            Self::Tasks => "tasks",
        }
    }

    pub(crate) fn selector(self) -> String {
        format!("{}={}", label::KIND, self.as_str())
    }

    pub(crate) fn is_of(self, object: &Meta) -> bool {
        object.labels.get(label::KIND).is_some_and(|kind| kind == self.as_str())
    }
}

impl Record {
    pub(crate) fn new(id: WorkerId, state: State) -> Self {
        let (run, key, memory, wait, spawns, spawned_at, successor) = Default::default();
        Self { id, state, run, key, memory, wait, spawns, spawned_at, successor }
    }

    pub(crate) fn manifest(&self, kind: Kind) -> Result<Value> {
        let mut labels = json!({
            label::KIND: kind.as_str(),
            label::RUN: self.id.incarnation(),
            label::NAME: digest(self.id.name().as_str()),
        });
        if let Some(Key { key, .. }) = &self.key {
            labels[label::KEY] = key.as_str().into();
        }
        let (name, annotations) =
            (name_of(self.id.incarnation()), json!({annotation::ID: self.id}));
        let metadata = json!({"name": name, "labels": labels, "annotations": annotations});
        Ok(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": self.data()?}),
        )
    }

    fn data(&self) -> Result<Value> {
        let encoded = record::encode(self).map_err(HostError::cannot("encode a claim"))?;
        Ok(json!({FIELD: String::from_utf8_lossy(&encoded)}))
    }
}

impl Claim {
    /// Gives `None` for a ConfigMap that is somebody else's.
    pub(crate) fn read(ConfigMap { metadata: meta, data }: ConfigMap) -> Option<Self> {
        let id = meta.id()?;
        let unreadable = |why| Record::new(id.clone(), State::Unreadable(why));
        let record = match record::decode::<Record>(data.get(FIELD).map_or(&[], |it| it.as_bytes()))
        {
            Ok(record) if record.id == id => record,
            Err(DecodeError::Newer(_)) => unreadable(Reason::NewerFormat),
            Ok(_) | Err(DecodeError::Damaged(_)) => unreadable(Reason::Damaged),
        };
        Some(Self { meta, record })
    }

    pub(crate) fn id(&self) -> &WorkerId {
        &self.record.id
    }

    /// The order of runs, by the cluster's clock.
    pub(crate) fn order(&self) -> impl Ord + use<> {
        (self.meta.creation_timestamp, self.id().incarnation())
    }

    pub(crate) fn age(&self, now: Timestamp) -> Duration {
        self.meta.creation_timestamp.map_or(Duration::ZERO, |made| now.since(made))
    }

    /// The patch that replaces this very version.
    pub(crate) fn revision(&self, change: impl FnOnce(&mut Record)) -> Result<Value> {
        let mut record = self.record.clone();
        change(&mut record);
        Ok(
            json!({"metadata": {"resourceVersion": self.meta.resource_version}, "data": record.data()?}),
        )
    }
}
