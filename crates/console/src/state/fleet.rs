//! What is known of the workers and dispatches on every host.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use exeunt_client::Target;
use exeunt_host::evidence::{Ending, Incarnation, Reason, Receipt, Verdict, WorkerId};
use exeunt_host::screen::State as Reported;
use exeunt_host::supervisor::Signal;
use exeunt_host::{Run, Worker};
use exeunt_recovery::{Dispatch, HostName, State as Stored};

use super::rows::Category;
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
pub(crate) enum Connection {
    /// The host has yet to answer or to fail.
    Pending,
    Up,
    Down(String),
    /// It is down for want of a password or the like, which the user could give.
    NeedsLogin(String),
}

/// What a host, the ledger or both have said of one incarnation.
#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub at: Located,
    pub worker: Option<Worker>,
    pub dispatch: Option<Dispatch>,
}

/// A worker's state in a word or two, and the reason where it needs one.
pub(crate) struct Summary {
    pub category: Category,
    pub words: String,
    pub why: Option<String>,
}

#[derive(Default)]
pub(crate) struct Fleet {
    pub connections: BTreeMap<HostName, Connection>,
    /// Why the ledger cannot be read.
    pub ledger_fault: Option<String>,
    entries: HashMap<Incarnation, Entry>,
    dismissed: HashSet<Incarnation>,
}

impl Fleet {
    pub(crate) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    pub(crate) fn needs_login(&self, host: &HostName) -> bool {
        matches!(self.connections.get(host), Some(Connection::NeedsLogin(_)))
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
        self.connections.insert(host.clone(), Connection::Up);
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
                let entry = self.entry_or_new(host, &worker.id);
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
        let entry = self.entry_or_new(&dispatch.host().name, dispatch.id());
        if entry.dispatch.as_ref().is_none_or(|last| last.revision() <= dispatch.revision()) {
            entry.dispatch = Some(dispatch);
        }
    }

    pub(crate) fn read(&self, entry: &Entry) -> Summary {
        let reading = |category, words: &str| Summary { category, words: words.into(), why: None };
        if let Some(receipt) = entry.receipt() {
            return read_exit(receipt);
        }
        let verdict = entry.worker.as_ref().map(|worker| &worker.verdict);
        let stored = entry.dispatch.as_ref().map(Dispatch::state);
        match (self.connections.get(&entry.at.host), verdict, stored) {
            (Some(Connection::Up), Some(&Verdict::Live { orphaned }), _) => {
                read_life(entry, orphaned)
            }
            (_, _, Some(Stored::NotStarted)) => reading(Category::Ended, "not started"),
            (_, _, Some(Stored::Abandoned)) => reading(Category::Ended, "abandoned"),
            (None, _, _) => unverifiable(Reason::NoRoute),
            (Some(Connection::Pending), _, _) => unverifiable("its host has not answered yet"),
            (Some(Connection::Down(why) | Connection::NeedsLogin(why)), _, _) => unverifiable(why),
            (Some(Connection::Up), Some(Verdict::Unverifiable(reason)), _) => unverifiable(reason),
            (Some(Connection::Up), _, Some(Stored::Starting)) => {
                unverifiable("no start is confirmed")
            }
            (Some(Connection::Up), _, _) => unverifiable(Reason::NoRecord),
        }
    }

    fn entry_or_new(&mut self, host: &HostName, id: &WorkerId) -> &mut Entry {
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

pub(crate) fn unverifiable(why: impl ToString) -> Summary {
    let (words, why) = ("unverifiable".into(), Some(why.to_string()));
    Summary { category: Category::Unverifiable, words, why }
}

pub(crate) fn read_exit(receipt: &Receipt) -> Summary {
    let (category, words) = match receipt.exit().ending() {
        Ending::Code(0) => (Category::Done, "exit 0".to_owned()),
        Ending::Code(code) => (Category::Failed, format!("exit {code}")),
        Ending::Signal(signal) => (Category::Failed, Signal::name_of(signal.get().into())),
        Ending::StatusUnknown => (Category::Ended, "exit unknown".to_owned()),
    };
    match receipt.stop_requested() {
        true => Summary { category: Category::Ended, words, why: Some("stop requested".into()) },
        false => Summary { category, words, why: None },
    }
}

/// A program's own status is shown as a claim, and only while it is live.
fn read_life(entry: &Entry, orphaned: bool) -> Summary {
    let status = entry.run().and_then(|run| run.status.as_ref());
    let is_blocked = status.is_some_and(|status| status.state == Reported::Blocked);
    let undisturbed = entry.run().filter(|run| !(orphaned || run.stop_requested || is_blocked));
    if let Some(notification) = undisturbed.and_then(|run| run.notes.notification.as_ref()) {
        return Summary {
            category: Category::Blocked,
            words: "notified".into(),
            why: Some(notification.to_string()),
        };
    }
    let (category, words) = match status.map(|status| status.state) {
        _ if orphaned => (Category::Working, "orphaned"),
        _ if entry.run().is_some_and(|run| run.stop_requested) => (Category::Working, "stopping"),
        Some(Reported::Blocked) => (Category::Blocked, "blocked"),
        Some(Reported::Error) => (Category::Failed, "says error"),
        Some(Reported::Done) => (Category::Idle, "says done"),
        Some(Reported::Idle) => (Category::Idle, "idle"),
        Some(Reported::Working) => (Category::Working, "working"),
        Some(_) | None => (Category::Working, "live"),
    };
    let why = status.and_then(|status| match (&status.message, status.inferred) {
        (Some(message), true) => Some(format!("{message} (inferred)")),
        (None, true) => Some("inferred".to_owned()),
        (message, false) => message.clone(),
    });
    let is_inferred = status.is_some_and(|status| status.inferred);
    let words = if is_inferred { words.trim_start_matches("says ") } else { words };
    Summary { category, words: words.into(), why }
}
