//! An owner's list of work.
//!
//! Finishing only raises a flag in the work's own record, so tasks on different threads share no
//! lock as they end. A later start sweeps up the finished records and uses them again. The list
//! therefore holds at most twice as many as ever ran at once.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::work::Heading;
use crate::{Label, Work};

/// What an owner shares with its runners.
#[derive(Default)]
pub(crate) struct Roster(Mutex<State>);

#[derive(Default)]
struct State {
    started: Vec<Work>,
    /// Finished work, whose records are free once the last handle has gone.
    spare: Vec<Work>,
    /// Twice what was running at the last sweep, so that each start pays a constant share of one.
    sweep_at: usize,
    /// The sternest order given so far. It applies to later work too.
    standing: Option<Order>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Order {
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
    pub(crate) fn enrol(&self, label: Label, heading: &Arc<Heading>) -> Work {
        let state = &mut *self.0.lock();
        if state.spare.is_empty() && state.started.len() >= state.sweep_at {
            state.spare.extend(state.started.extract_if(.., |work| work.is_finished()));
            state.sweep_at = 2 * state.started.len();
        }
        let work = Work::new(label, heading, state.spare.pop());
        // Nobody can be waiting on this work yet, so the order wakes nobody.
        if let Some(order) = state.standing {
            order.give(&work);
        }
        state.started.push(work.clone());
        work
    }

    /// Work cannot start more work and finish unseen, because starting takes this same lock.
    pub(crate) fn unfinished(&self) -> Vec<Work> {
        self.0.lock().started.iter().filter(|work| !work.is_finished()).cloned().collect()
    }

    pub(crate) fn order(&self, order: Order) {
        let mut state = self.0.lock();
        state.standing = state.standing.max(Some(order));
        // An order wakes tasks, and a waker is code that must not run under our lock.
        drop(state);
        self.unfinished().iter().for_each(|work| order.give(work));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::work::Entry;

    fn start(roster: &Roster) -> Entry {
        let heading = Arc::new(Heading { owner: "owner".into(), context: None });
        Entry::new(roster.enrol("work".into(), &heading))
    }

    #[test]
    fn sweeps_grow_rarer_as_the_list_grows() {
        let roster = Roster::default();
        let (mut running, mut sweeps) = (Vec::new(), Vec::new());
        for _ in 0..100 {
            running.push(start(&roster));
            sweeps.push(roster.0.lock().sweep_at);
        }
        sweeps.dedup();
        assert_eq!(sweeps, [0, 2, 4, 8, 16, 32, 64, 128]);
    }

    #[test]
    fn finished_work_does_not_pile_up() {
        let roster = Roster::default();
        let lasting: Vec<_> = (0..10).map(|_| start(&roster)).collect();
        for _ in 0..100 {
            drop([(); 3].map(|()| start(&roster)));
        }
        assert_eq!(roster.unfinished().len(), lasting.len());
        let state = roster.0.lock();
        assert!(state.started.len() + state.spare.len() <= 2 * (10 + 3));
    }
}
