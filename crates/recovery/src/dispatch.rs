//! One entry of the ledger, and every way in which it can change. Nothing here does any IO.

use std::collections::BTreeMap;
use std::fmt;

use exeunt_exit_evidence::{Ending, Incarnation, Receipt, Timestamp, WorkerId};
use serde::{Deserialize, Serialize};

use crate::order::Key;
use crate::proof::Evidence;
use crate::{HostIdentity, HostRef, Order};

/// Where a dispatch stands. The first three are open, and nothing leaves the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "DispatchState"))]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// It is written down, and its start is not confirmed.
    Starting,
    /// It started, and no exit has been proved.
    Running,
    /// A stop was ordered, and no exit has been proved.
    Stopping,
    /// Its process ended unasked.
    Exited,
    /// Its process ended after its host had asked it to.
    Stopped,
    /// It never ran, and never can.
    NotStarted,
    /// An operator gave up on it. Its worker may be running.
    Abandoned,
}

impl State {
    /// Every state.
    pub const ALL: [Self; 7] = {
        use State::*;
        [Starting, Running, Stopping, Exited, Stopped, NotStarted, Abandoned]
    };

    /// Whether it still awaits proof.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Starting | Self::Running | Self::Stopping)
    }

    /// Whether proof closed it.
    pub fn is_settled(self) -> bool {
        matches!(self, Self::Exited | Self::Stopped | Self::NotStarted)
    }

    /// Its stable name.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Stopping => "stopping",
            Self::Exited => "exited",
            Self::Stopped => "stopped",
            Self::NotStarted => "not_started",
            Self::Abandoned => "abandoned",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// Who gave up on a dispatch, when and why.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Abandonment {
    /// Who, in their own words.
    pub by: String,
    /// When, by their clock.
    pub at: Timestamp,
    /// Why.
    pub reason: Option<String>,
}

/// A worker that a coordinator is responsible for. Its serde form is what a ledger stores.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dispatch {
    id: WorkerId,
    host: HostRef,
    pub(crate) key: Option<Key>,
    labels: BTreeMap<String, String>,
    directory: Option<String>,
    #[serde(default)]
    pub(crate) discards_output: bool,
    revision: u32,
    state: State,
    /// Whether the host has ever shown that it started.
    confirmed: bool,
    due: bool,
    /// Absent in what release 0.1.0 stored.
    dispatched_at: Option<Timestamp>,
    stop_ordered_at: Option<Timestamp>,
    settled_at: Option<Timestamp>,
    receipt: Option<Receipt>,
    abandonment: Option<Abandonment>,
}

impl Dispatch {
    /// Its worker's id.
    pub fn id(&self) -> &WorkerId {
        &self.id
    }

    /// The host that it was sent to. No other host's answer counts.
    pub fn host(&self) -> &HostRef {
        &self.host
    }

    /// The key that it was ordered with.
    pub fn key(&self) -> Option<&str> {
        self.key.as_ref().map(|key| key.text.as_str())
    }

    /// Its labels.
    pub fn labels(&self) -> &BTreeMap<String, String> {
        &self.labels
    }

    /// Its working directory, as it was noted.
    pub fn directory(&self) -> Option<&str> {
        self.directory.as_deref()
    }

    /// Where it stands.
    pub fn state(&self) -> State {
        self.state
    }

    /// The proof of its exit. An abandoned dispatch has one if its worker turned up ended.
    pub fn receipt(&self) -> Option<&Receipt> {
        self.receipt.as_ref()
    }

    /// How its process ended, if that is proved.
    pub fn ending(&self) -> Option<Ending> {
        self.receipt().map(|receipt| receipt.exit().ending())
    }

    /// When it was dispatched, which is when its id was minted.
    pub fn dispatched_at(&self) -> Timestamp {
        self.dispatched_at.unwrap_or_else(|| self.incarnation().minted_at().with_micros())
    }

    /// When a stop was first ordered. That does not say that the order arrived.
    pub fn stop_ordered_at(&self) -> Option<Timestamp> {
        self.stop_ordered_at
    }

    /// When it was settled, by the clock of the coordinator that did so.
    pub fn settled_at(&self) -> Option<Timestamp> {
        self.settled_at
    }

    /// Who gave up on it, if anybody did.
    pub fn abandonment(&self) -> Option<&Abandonment> {
        self.abandonment.as_ref()
    }

    /// Whether a sweep has work left on it: it is open, or its host may still hold its pin.
    pub fn is_due(&self) -> bool {
        self.due
    }

    /// For a [`Ledger`](crate::Ledger): how many times it has changed.
    pub fn revision(&self) -> u32 {
        self.revision
    }

    /// For a [`Ledger`](crate::Ledger): the key that no other dispatch may hold meanwhile.
    pub fn held_key(&self) -> Option<&str> {
        self.key().filter(|_| self.state != State::NotStarted)
    }

    pub(crate) fn new(order: Order, identity: HostIdentity, incarnation: Incarnation) -> Self {
        let Order { host, name, key, labels, directory, discards_output, .. } = order;
        Self {
            id: WorkerId::new(name, incarnation),
            host: HostRef { name: host, identity },
            key,
            labels,
            directory,
            discards_output,
            revision: 0,
            state: State::Starting,
            confirmed: false,
            due: true,
            dispatched_at: Some(incarnation.minted_at()),
            stop_ordered_at: None,
            settled_at: None,
            receipt: None,
            abandonment: None,
        }
    }

    pub(crate) fn incarnation(&self) -> Incarnation {
        self.id.incarnation()
    }

    /// Whether its host has said that it started.
    pub fn is_confirmed(&self) -> bool {
        self.confirmed
    }

    /// Whether the ledger already holds all that its host could tell.
    pub(crate) fn is_proved(&self) -> bool {
        self.receipt.is_some() || !self.due
    }

    /// The next revision, given that evidence. Here and below, `None` means no change.
    pub(crate) fn with_evidence(&self, evidence: &Evidence, now: Timestamp) -> Option<Self> {
        use {Evidence::*, State::*};
        self.revised(|next| match (self.state, evidence) {
            (Starting, Started) => (next.state, next.confirmed) = (Running, true),
            (Running | Stopping | Abandoned, Started) => next.confirmed = true,
            // The host alone knows whether a stop reached the worker before it ended.
            (Starting | Running | Stopping, Ended(receipt)) => {
                next.state = if receipt.stop_requested() { Stopped } else { Exited };
                (next.receipt, next.settled_at) = (Some(receipt.clone()), Some(now));
            }
            (Starting | Running | Stopping, NeverStarted) => {
                (next.state, next.settled_at, next.due) = (NotStarted, Some(now), false);
            }
            // It stays abandoned, but the receipt is copied before its pin is released.
            (Abandoned, Ended(receipt)) => {
                next.receipt.get_or_insert_with(|| receipt.clone());
            }
            (Abandoned, NeverStarted) => next.due = false,
            (Starting | Running | Stopping | Abandoned, Missing(_)) => {}
            (Exited | Stopped | NotStarted, Started | Ended(_) | NeverStarted | Missing(_)) => {}
        })
    }

    pub(crate) fn stopping(&self, now: Timestamp) -> Option<Self> {
        self.revised(|next| {
            if matches!(self.state, State::Starting | State::Running) {
                (next.state, next.stop_ordered_at) = (State::Stopping, Some(now));
            }
        })
    }

    pub(crate) fn abandoned(&self, abandonment: &Abandonment) -> Option<Self> {
        self.revised(|next| {
            if self.state.is_open() {
                (next.state, next.abandonment) = (State::Abandoned, Some(abandonment.clone()));
            }
        })
    }

    /// Its host no longer holds its receipt.
    pub(crate) fn released(&self) -> Option<Self> {
        self.revised(|next| next.due &= self.receipt.is_none())
    }

    fn revised(&self, change: impl FnOnce(&mut Self)) -> Option<Self> {
        let mut next = self.clone();
        change(&mut next);
        (next != *self).then(|| Self { revision: self.revision.saturating_add(1), ..next })
    }
}
