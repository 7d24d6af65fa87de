//! The reap ledger: groups that have outlived their leaders.

use std::collections::VecDeque;
use std::sync::Arc;

use super::ChildId;
use crate::stop::{Batch, Stoppable};
use crate::table::LazyTable;
use crate::{Presence, ProcessId, SignalError, StopOptions, Stopping, Tree};

/// How many remnants a supervisor keeps track of.
pub const MAX_REMNANTS: usize = 256;

/// What one generation left running when its leader exited.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remnant {
    /// Whose it is.
    pub child: ChildId,
    /// Which run left it.
    pub generation: u64,
    /// The leader that it has outlived. Its pid is the group's id.
    pub leader: ProcessId,
    /// Its processes that have not been seen to end.
    pub members: Vec<ProcessId>,
    /// What the last probe found. It is unknown with `ECHILD` if a group of that id runs but has no
    /// known member: that group may be unrelated by now, and is sent nothing.
    pub presence: Presence,
}

impl Remnant {
    fn tree(&self) -> Tree {
        Tree::new(self.leader).with(self.members.iter().copied())
    }

    fn probe(&mut self, snapshot: &LazyTable) {
        if self.presence == Presence::Gone {
            return;
        }
        let scan = self.tree().scanner().scan(snapshot, &|_| false);
        self.members = scan.remaining().filter(|&id| id != self.leader).collect();
        let failure = scan.unknown.first().map(|&(_, errno)| errno).or(scan.incomplete);
        self.presence = match (scan.running().next(), failure) {
            (Some(_), _) => Presence::Present,
            (None, Some(errno)) => Presence::Unknown(errno),
            (None, None) => Presence::Gone,
        };
    }
}

/// Oldest first. It is probed when it is used, and costs nothing in between.
#[derive(Debug, Default)]
pub(super) struct Ledger(VecDeque<Entry>);

#[derive(Debug)]
struct Entry {
    remnant: Remnant,
    /// An entry is sent nothing until a stop arms it.
    armed: Option<Stopping>,
}

/// A stop of one generation's tree, or why there is none.
pub(super) struct Attempt {
    pub(super) child: ChildId,
    pub(super) generation: u64,
    pub(super) stopping: Result<Stopping, SignalError>,
    /// Someone else began it, and reports on it.
    pub(super) joined: bool,
}

impl Ledger {
    /// Returns the remnant that had to be forgotten to make room, if one had.
    pub(super) fn enter(&mut self, remnant: Remnant) -> Option<Remnant> {
        if self.0.len() >= MAX_REMNANTS {
            self.probe();
            self.0.retain(|entry| entry.remnant.presence != Presence::Gone);
        }
        let forgotten = if self.0.len() >= MAX_REMNANTS { self.0.pop_front() } else { None };
        self.0.push_back(Entry { remnant, armed: None });
        forgotten.map(|entry| entry.remnant)
    }

    pub(super) fn list(&mut self) -> Vec<Remnant> {
        self.probe();
        self.0.iter().map(|entry| entry.remnant.clone()).collect()
    }

    fn probe(&mut self) {
        let snapshot = LazyTable::default();
        self.0.iter_mut().for_each(|entry| entry.remnant.probe(&snapshot));
    }

    /// Begins to stop the remnants of the children that are `chosen`.
    pub(super) fn arm(
        &mut self,
        chosen: impl Fn(ChildId) -> bool,
        batch: &mut Batch,
        options: &StopOptions,
    ) -> Vec<Attempt> {
        let mut attempts = Vec::new();
        for Entry { remnant, armed } in
            self.0.iter_mut().filter(|entry| chosen(entry.remnant.child))
        {
            let standing = armed.take().filter(Stopping::is_joinable);
            let joined = standing.is_some();
            let stopping = match standing {
                Some(stopping) => Ok(stopping),
                None if remnant.presence == Presence::Gone => continue,
                None => batch.begin(Arc::new(remnant.tree()), options.clone()),
            };
            *armed = stopping.as_ref().ok().cloned();
            let Remnant { child, generation, .. } = *remnant;
            attempts.push(Attempt { child, generation, stopping, joined });
        }
        attempts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A remnant whose one member is this test's parent if it is to be present. None is armed.
    fn remnant(generation: u64, present: bool) -> Remnant {
        let parent = ProcessId::of(std::os::unix::process::parent_id()).unwrap().unwrap();
        let member = ProcessId { start: parent.start + u64::from(!present), ..parent };
        let leader = ProcessId { pid: 1 << 30, start: 0 };
        let presence = Presence::Present;
        Remnant { child: ChildId(0), generation, leader, members: vec![member], presence }
    }

    #[test]
    fn a_full_ledger_drops_what_is_gone_before_it_forgets_the_oldest() {
        let (mut ledger, full) = (Ledger::default(), MAX_REMNANTS as u64);
        for generation in 0..=full {
            assert_eq!(ledger.enter(remnant(generation, generation != 7)), None);
        }
        let forgotten = ledger.enter(remnant(full + 1, true));
        assert_eq!(forgotten.map(|remnant| remnant.generation), Some(0));
        assert_eq!(ledger.0.len(), MAX_REMNANTS);
    }
}
