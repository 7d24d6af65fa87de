//! The one record of a run, and its stored form.

use exeunt_sys::record::{self, DecodeError};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Incarnation, ProcessId, Reason, Receipt, Timestamp, WorkerId, probe::PidScope};

/// The host's own data in each record. Keep it to a few kilobytes.
pub trait Detail: Serialize + DeserializeOwned + Clone + Send + Sync + 'static {}

impl<D: Serialize + DeserializeOwned + Clone + Send + Sync + 'static> Detail for D {}

/// One run, from its start. It gains a [`Receipt`] once, and is never written again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record<D = ()> {
    pub(crate) format: u32,
    pub(crate) id: WorkerId,
    pub(crate) started_at: Timestamp,
    pub(crate) place: PidScope,
    pub(crate) process: ProcessId,
    pub(crate) observer: ProcessId,
    pub(crate) pinned: bool,
    pub(crate) stop_requested: bool,
    pub(crate) receipt: Option<Receipt>,
    /// The host's own facts.
    pub detail: D,
}

impl<D> Record<D> {
    /// The run.
    pub fn id(&self) -> &WorkerId {
        &self.id
    }

    /// When the start was recorded.
    pub fn started_at(&self) -> Timestamp {
        self.started_at
    }

    /// The worker's process.
    pub fn process(&self) -> ProcessId {
        self.process
    }

    /// The process that is to record its exit: the one that claimed the run, or [a successor](crate::Store::succeed_observer).
    pub fn observer(&self) -> ProcessId {
        self.observer
    }

    /// Whether its receipt is safe from eviction.
    pub fn pinned(&self) -> bool {
        self.pinned
    }

    /// Whether somebody has asked it to stop.
    pub fn stop_requested(&self) -> bool {
        self.stop_requested
    }

    /// Its exit, if that had been seen when this was read.
    pub fn receipt(&self) -> Option<&Receipt> {
        self.receipt.as_ref()
    }
}

impl<D: Detail> Record<D> {
    /// Reads back the record that is filed under `incarnation`.
    pub(crate) fn decode(incarnation: Incarnation, stored: &[u8]) -> Result<Self, Reason> {
        match record::decode_flat::<Self>(stored) {
            Ok(record) if record.is_about(incarnation) => Ok(record),
            Ok(_) | Err(DecodeError::Damaged(_)) => Err(Reason::Damaged),
            Err(DecodeError::Newer(_)) => Err(Reason::NewerFormat),
        }
    }

    fn is_about(&self, incarnation: Incarnation) -> bool {
        let seen = self.receipt.as_ref().map(|receipt| receipt.exit.of());
        self.id.incarnation() == incarnation && seen.is_none_or(|of| of == incarnation)
    }
}
