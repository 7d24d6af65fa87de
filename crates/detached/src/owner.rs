//! The owner of background work, and its list of what has not finished.

use std::time::Duration;

use parking_lot::Mutex;
use slab::Slab;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::work::Flag;
use crate::{Label, Runner, Work};

/// Answers for background work: lists it, cancels it and waits for it.
///
/// Work is started through the owner's [`Runner`], which is the part to hand to other code.
///
/// # Dropping
/// Dropping an owner [cancels](Self::cancel) its work, and neither waits for it nor aborts it. The
/// work runs until it heeds the request or the runtime shuts down, and its outcome still lands.
#[derive(Debug)]
#[must_use = "dropping an owner cancels its work"]
pub struct Owner {
    runner: Runner,
}

impl Owner {
    /// An owner with no work. Its label appears in every line about that work.
    pub fn new(label: impl Into<Label>) -> Self {
        Self { runner: Runner::new(label.into()) }
    }

    /// A handle that starts work for this owner.
    pub fn runner(&self) -> Runner {
        self.runner.clone()
    }

    /// The work that has not finished, in order of label.
    pub fn list(&self) -> Vec<Work> {
        let mut list = self.roster().state.lock().list();
        list.sort_by(|a, b| a.label().cmp(b.label()));
        list
    }

    /// Asks all the work to stop. Work that starts later is asked from the outset.
    pub fn cancel(&self) {
        self.roster().order(Order::Cancel);
    }

    /// [Aborts](Work::abort) all the work. Work that starts later is never polled.
    pub fn abort(&self) {
        self.roster().order(Order::Abort);
    }

    /// Waits until no work is left, handlers included, or until `limit` has passed.
    ///
    /// It cancels nothing. Work that is late goes on, and can be joined again.
    ///
    /// # Panics
    /// If it has to wait on a runtime that has no timers.
    pub async fn join(&self, limit: Duration) -> Result<(), Unfinished> {
        if self.roster().is_empty() || timeout(limit, self.idle()).await.is_ok() {
            return Ok(());
        }
        let labels: Vec<_> = self.list().iter().map(|work| work.label().to_owned()).collect();
        let owner = self.roster().label.clone();
        if labels.is_empty() { Ok(()) } else { Err(Unfinished { owner, limit, labels }) }
    }

    pub(crate) async fn idle(&self) {
        loop {
            let emptied = self.roster().emptied.notified();
            if self.roster().is_empty() {
                return;
            }
            emptied.await;
        }
    }

    pub(crate) fn roster(&self) -> &Roster {
        self.runner.roster()
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.cancel();
    }
}

/// Work was still going when [`Owner::join`] ran out of time.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{owner} still has work after {limit:?}: {}", labels.join(", "))]
pub struct Unfinished {
    owner: Label,
    limit: Duration,
    labels: Vec<String>,
}

impl Unfinished {
    /// The labels of that work, in order.
    pub fn labels(&self) -> &[String] {
        &self.labels
    }
}

/// What an owner shares with its runners.
#[derive(Debug)]
pub(crate) struct Roster {
    pub(crate) label: Label,
    /// The runtime that the owner was made in, for work started from outside any.
    pub(crate) home: Option<Handle>,
    state: Mutex<State>,
    emptied: Notify,
}

#[derive(Debug, Default)]
struct State {
    work: Slab<Work>,
    /// The sternest order given so far. It applies to later work too.
    standing: Option<Order>,
}

impl State {
    fn list(&self) -> Vec<Work> {
        self.work.iter().map(|(_, work)| work.clone()).collect()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Order {
    Cancel,
    Abort,
}

impl Order {
    fn give(self, work: &Work) {
        match self {
            Self::Cancel => work.cancel(),
            Self::Abort => work.abort(),
        }
    }
}

impl Roster {
    pub(crate) fn new(label: Label) -> Self {
        let (state, emptied) = Default::default();
        Self { label, home: Handle::try_current().ok(), state, emptied }
    }

    fn is_empty(&self) -> bool {
        self.state.lock().work.is_empty()
    }

    fn order(&self, order: Order) {
        let mut state = self.state.lock();
        state.standing = state.standing.max(Some(order));
        let list = state.list();
        // An order wakes tasks, and a waker is code that must not run under our lock.
        drop(state);
        list.iter().for_each(|work| order.give(work));
    }
}

/// A place on the roster. The work is finished when this is dropped.
pub(crate) struct Entry {
    pub(crate) work: Work,
    key: usize,
}

impl Entry {
    pub(crate) fn new(label: Label, runner: &Runner) -> Self {
        let work = Work::new(label, runner.clone());
        let mut state = runner.roster().state.lock();
        // Nobody can be waiting on this work yet, so the order wakes nobody.
        if let Some(order) = state.standing {
            order.give(&work);
        }
        Self { key: state.work.insert(work.clone()), work }
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let roster = self.work.runner().roster();
        let mut state = roster.state.lock();
        state.work.remove(self.key);
        let emptied = state.work.is_empty();
        // Under the lock, so that finished work is never listed and joined work is finished.
        let watched = self.work.set(Flag::Finished);
        drop(state);
        if watched {
            self.work.wake_watchers();
        }
        if emptied {
            roster.emptied.notify_waiters();
        }
    }
}
