//! A model host. It keeps what really happened apart from what it has a record of.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use exeunt_detached::Failure;
use exeunt_exit_evidence::{Name, Reason, Receipt, Seal, Timestamp, Verdict, WorkerId};
use exeunt_recovery::{Launch, News};
use parking_lot::{Mutex, MutexGuard};
use serde_json::json;
use tokio::sync::mpsc::UnboundedSender;

#[derive(Clone)]
pub(crate) struct Host(Arc<Mutex<Machine>>);

#[derive(Default)]
pub(crate) struct Machine {
    pub(crate) identity: String,
    /// Every process that ever ran, in order, with its exit once it has one.
    pub(crate) processes: Vec<(WorkerId, Option<Receipt>)>,
    pub(crate) records: HashSet<WorkerId>,
    pub(crate) stops: Vec<WorkerId>,
    pub(crate) consumed: Vec<WorkerId>,
    /// Answers that are given in place of the true ones.
    pub(crate) lies: HashMap<WorkerId, Verdict>,
    pub(crate) listeners: Vec<UnboundedSender<News>>,
    /// What a seal finds where there is no record.
    pub(crate) fences: HashMap<WorkerId, Seal>,
}

impl Host {
    pub(crate) fn new(identity: &str) -> Self {
        Self(Arc::new(Mutex::new(Machine { identity: identity.into(), ..Machine::default() })))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Machine> {
        self.0.lock()
    }
}

impl Machine {
    pub(crate) fn start(&mut self, id: &WorkerId) -> Result<Launch, Failure> {
        if self.records.contains(id) || self.fences.contains_key(id) {
            return Ok(Launch::Fenced);
        }
        if self.holder(id.name()).is_some_and(|holder| self.exit_of(&holder).is_none()) {
            return Err(Failure::new("the name is in use"));
        }
        self.processes.push((id.clone(), None));
        self.records.insert(id.clone());
        self.announce(News::Of(id.incarnation()));
        Ok(Launch::Started)
    }

    pub(crate) fn exit(&mut self, id: &WorkerId, code: u8) {
        self.end(id, json!({ "code": code }), false);
    }

    pub(crate) fn stop(&mut self, id: &WorkerId) {
        self.stops.push(id.clone());
        if self.records.contains(id) {
            self.end(id, json!({ "signal": 15 }), true);
        }
    }

    fn end(&mut self, id: &WorkerId, ending: serde_json::Value, stop_requested: bool) {
        let receipt = json!({
            "exit": { "of": id.incarnation(), "ending": ending },
            "seen_at": Timestamp::now(),
            "stop_requested": stop_requested,
            "survivors": [],
            "survivors_omitted": 0,
        });
        let (_, exit) = self.processes.iter_mut().find(|(it, _)| it == id).unwrap();
        exit.get_or_insert(serde_json::from_value(receipt).unwrap());
        self.announce(News::Of(id.incarnation()));
    }

    pub(crate) fn announce(&mut self, news: News) {
        self.listeners.retain(|listener| listener.send(news).is_ok());
    }

    /// Drops the record, as an eviction or a forced removal does.
    pub(crate) fn evict(&mut self, id: &WorkerId) {
        if self.records.remove(id) {
            self.fences.insert(id.clone(), Seal::Unprovable);
        }
    }

    pub(crate) fn runs(&self, id: &WorkerId) -> usize {
        self.processes.iter().filter(|(it, _)| it == id).count()
    }

    pub(crate) fn exit_of(&self, id: &WorkerId) -> Option<&Receipt> {
        self.processes.iter().find(|(it, _)| it == id)?.1.as_ref()
    }

    /// The newest worker of that name that has a record.
    pub(crate) fn holder(&self, name: &Name) -> Option<WorkerId> {
        let mut ids = self.processes.iter().map(|(id, _)| id);
        ids.rfind(|id| id.name() == name && self.records.contains(id)).cloned()
    }

    pub(crate) fn inspect(&self, id: &WorkerId) -> Verdict {
        match (self.lies.get(id), self.records.contains(id), self.exit_of(id)) {
            (Some(lie), ..) => lie.clone(),
            (None, true, Some(receipt)) => Verdict::Exited(receipt.clone()),
            (None, true, None) => Verdict::Live { orphaned: false },
            (None, false, _) => Verdict::Unverifiable(match self.holder(id.name()) {
                Some(_) => Reason::NameReused,
                None => Reason::NoRecord,
            }),
        }
    }

    pub(crate) fn seal(&mut self, id: &WorkerId) -> Seal {
        match self.records.contains(id) {
            true => Seal::Started(self.inspect(id)),
            false => self.fences.entry(id.clone()).or_insert(Seal::Forbidden).clone(),
        }
    }

    pub(crate) fn consume(&mut self, id: &WorkerId) -> bool {
        let has_ended = matches!(self.inspect(id), Verdict::Exited(_));
        if has_ended {
            self.evict(id);
            self.consumed.push(id.clone());
        }
        has_ended
    }
}
