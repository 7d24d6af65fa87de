//! What is known of the workers and dispatches on every host.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use exeunt_client::Target;
use exeunt_host::evidence::{Ending, Incarnation, Reason, Receipt, Verdict, WorkerId};
use exeunt_host::screen::State as Reported;
use exeunt_host::supervisor::Signal;
use exeunt_host::{Run, Worker};
use exeunt_recovery::{Dispatch, HostName, State as Stored};

use super::rows::Standing;
use crate::LOCAL;
use crate::text::quoted;

/// One incarnation, and the host that is asked about it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Located {
    pub host: HostName,
    pub id: WorkerId,
}

impl Located {
    /// A host whose stored name is none here has no route. Its id alone still finds the dispatch.
    pub(crate) fn target(&self) -> Target {
        Target::of(self.host.as_str().parse().ok().as_ref(), &self.id)
    }
}

impl fmt::Display for Located {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.as_str() {
            LOCAL => write!(f, "{}", self.id),
            host => write!(f, "{host}/{}", self.id),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Link {
    /// The host has yet to answer or to fail.
    Awaited,
    Up,
    Down(String),
    /// It is down for want of a password or the like, which the user could give.
    Locked(String),
}

/// What a host, the ledger or both have said of one incarnation.
#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub at: Located,
    pub worker: Option<Worker>,
    pub dispatch: Option<Dispatch>,
}

/// How a worker stands, in a word or two, and why where that needs saying.
pub(crate) struct Reading {
    pub standing: Standing,
    pub words: String,
    pub why: Option<String>,
}

#[derive(Default)]
pub(crate) struct Fleet {
    pub links: BTreeMap<HostName, Link>,
    /// Why the ledger cannot be read.
    pub ledger_fault: Option<String>,
    entries: HashMap<Incarnation, Entry>,
    dismissed: HashSet<Incarnation>,
}

impl Fleet {
    pub(crate) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    pub(crate) fn is_locked(&self, host: &HostName) -> bool {
        matches!(self.links.get(host), Some(Link::Locked(_)))
    }

    pub(crate) fn entry(&self, id: &WorkerId) -> Option<&Entry> {
        self.entries.get(&id.incarnation())
    }

    /// Takes in a host's listing. That a worker is missing from it proves nothing, so this gives
    /// those that the host must be asked about one by one.
    pub(crate) fn listed(&mut self, host: &HostName, workers: Vec<Worker>) -> Vec<WorkerId> {
        let listed: HashSet<_> = workers.iter().map(|worker| worker.id.incarnation()).collect();
        let is_missing = |entry: &&Entry| {
            entry.at.host == *host
                && entry.worker.is_some()
                && !listed.contains(&entry.at.id.incarnation())
        };
        let missing = self.entries().filter(is_missing).map(|entry| entry.at.id.clone()).collect();
        workers.into_iter().for_each(|worker| self.seen(host, worker));
        self.links.insert(host.clone(), Link::Up);
        missing
    }

    /// Takes in a host's answer about one worker.
    pub(crate) fn seen(&mut self, host: &HostName, worker: Worker) {
        let is_unknown =
            matches!(worker.verdict, Verdict::Unverifiable(Reason::NoRecord | Reason::NameReused));
        let last = self.entry(&worker.id).and_then(|entry| entry.worker.as_ref());
        match last.map(|last| last.verdict.ending().is_some()) {
            // Its exit was seen, and its receipt has been released since.
            Some(true) if is_unknown => self.released(&worker.id),
            None if is_unknown => {}
            // Answers can overtake each other, and an exit is final.
            Some(true) if worker.verdict.ending().is_none() => {}
            Some(_) | None => {
                let entry = self.place(host, &worker.id);
                // Whoever wrote the ledger may know this host by another name.
                entry.at.host = host.clone();
                entry.worker = Some(worker);
            }
        }
    }

    /// The host has said that it no longer holds this worker's record.
    pub(crate) fn released(&mut self, id: &WorkerId) {
        match self.entries.get_mut(&id.incarnation()) {
            Some(Entry { dispatch: Some(_), worker, .. }) => {
                worker.take_if(|worker| worker.verdict.ending().is_none());
            }
            Some(_) | None => drop(self.entries.remove(&id.incarnation())),
        }
    }

    /// The user has removed it. The ledger forgets nothing, and must not bring its row back.
    pub(crate) fn dismiss(&mut self, id: &WorkerId) {
        self.entries.remove(&id.incarnation());
        self.dismissed.insert(id.incarnation());
    }

    pub(crate) fn stored(&mut self, dispatch: Dispatch) {
        if self.dismissed.contains(&dispatch.id().incarnation()) && !dispatch.state().is_open() {
            return;
        }
        let entry = self.place(&dispatch.host().name, dispatch.id());
        if entry.dispatch.as_ref().is_none_or(|last| last.revision() <= dispatch.revision()) {
            entry.dispatch = Some(dispatch);
        }
    }

    pub(crate) fn read(&self, entry: &Entry) -> Reading {
        let reading = |standing, words: &str| Reading { standing, words: words.into(), why: None };
        let unverifiable = |why: &dyn ToString| Reading {
            why: Some(why.to_string()),
            ..reading(Standing::Unverifiable, "unverifiable")
        };
        if let Some(receipt) = entry.receipt() {
            return read_exit(receipt);
        }
        let verdict = entry.worker.as_ref().map(|worker| &worker.verdict);
        let stored = entry.dispatch.as_ref().map(Dispatch::state);
        match (self.links.get(&entry.at.host), verdict, stored) {
            (Some(Link::Up), Some(&Verdict::Live { orphaned }), _) => read_life(entry, orphaned),
            (_, _, Some(Stored::NotStarted)) => reading(Standing::Ended, "not started"),
            (_, _, Some(Stored::Abandoned)) => reading(Standing::Ended, "abandoned"),
            (None, _, _) => unverifiable(&Reason::NoRoute),
            (Some(Link::Awaited), _, _) => unverifiable(&"its host has not answered yet"),
            (Some(Link::Down(why) | Link::Locked(why)), _, _) => unverifiable(why),
            (Some(Link::Up), Some(Verdict::Unverifiable(reason)), _) => unverifiable(reason),
            (Some(Link::Up), _, Some(Stored::Starting)) => unverifiable(&"no start is confirmed"),
            (Some(Link::Up), _, _) => unverifiable(&Reason::NoRecord),
        }
    }

    fn place(&mut self, host: &HostName, id: &WorkerId) -> &mut Entry {
        self.entries.entry(id.incarnation()).or_insert_with(|| Entry {
            at: Located { host: host.clone(), id: id.clone() },
            worker: None,
            dispatch: None,
        })
    }
}

impl Entry {
    pub(crate) fn run(&self) -> Option<&Run> {
        self.worker.as_ref()?.run.as_ref()
    }

    /// The proof of its exit, from its host or from the ledger.
    pub(crate) fn receipt(&self) -> Option<&Receipt> {
        match self.worker.as_ref().map(|worker| &worker.verdict) {
            Some(Verdict::Exited(receipt)) => Some(receipt),
            Some(Verdict::Live { .. } | Verdict::Unverifiable(_)) | None => {
                self.dispatch.as_ref()?.receipt()
            }
        }
    }

    pub(crate) fn open_dispatch(&self) -> Option<&Dispatch> {
        self.dispatch.as_ref().filter(|dispatch| dispatch.state().is_open())
    }

    /// Its command, quoted as a shell would need it.
    pub(crate) fn command(&self) -> Option<String> {
        Some(quoted(&self.run()?.notes.command))
    }

    /// Whether it is proved to have ended, or the ledger has closed it and no host says that it lives.
    pub(crate) fn is_over(&self) -> bool {
        let is_closed = self.dispatch.as_ref().is_some_and(|it| !it.state().is_open());
        let is_live = |worker: &Worker| matches!(worker.verdict, Verdict::Live { .. });
        self.receipt().is_some() || is_closed && !self.worker.as_ref().is_some_and(is_live)
    }
}

pub(crate) fn read_exit(receipt: &Receipt) -> Reading {
    let (standing, words) = match receipt.exit().ending() {
        Ending::Code(0) => (Standing::Done, "exit 0".to_owned()),
        Ending::Code(code) => (Standing::Failed, format!("exit {code}")),
        Ending::Signal(signal) => (Standing::Failed, Signal::name_of(signal.get().into())),
        Ending::StatusUnknown => (Standing::Ended, "exit unknown".to_owned()),
    };
    match receipt.stop_requested() {
        true => Reading { standing: Standing::Ended, words, why: Some("stop requested".into()) },
        false => Reading { standing, words, why: None },
    }
}

/// What a live program says of itself is shown as its own word, and only while it lives.
fn read_life(entry: &Entry, orphaned: bool) -> Reading {
    let status = entry.run().and_then(|run| run.status.as_ref());
    let (standing, words) = match status.map(|status| status.state) {
        _ if orphaned => (Standing::Working, "orphaned"),
        _ if entry.run().is_some_and(|run| run.stop_requested) => (Standing::Working, "stopping"),
        Some(Reported::Blocked) => (Standing::Blocked, "blocked"),
        Some(Reported::Error) => (Standing::Failed, "says error"),
        Some(Reported::Done) => (Standing::Idle, "says done"),
        Some(Reported::Idle) => (Standing::Idle, "idle"),
        Some(Reported::Working) => (Standing::Working, "working"),
        Some(_) | None => (Standing::Working, "live"),
    };
    let why = status.and_then(|status| match (&status.message, status.inferred) {
        (Some(message), true) => Some(format!("{message} (inferred)")),
        (None, true) => Some("inferred".to_owned()),
        (message, false) => message.clone(),
    });
    let is_inferred = status.is_some_and(|status| status.inferred);
    let words = if is_inferred { words.trim_start_matches("says ") } else { words };
    Reading { standing, words: words.into(), why }
}
