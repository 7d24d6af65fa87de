//! An owner's list of work.
//!
//! Finishing only sets a flag in the work's own record, so tasks on different threads share no lock
//! as they end. A later start collects the finished records and reuses them. The list therefore
//! holds at most twice as many as ever ran at once.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::work::LogContext;
use crate::{Label, Work};

/// What an owner shares with its runners.
#[derive(Default)]
pub(crate) struct Registry {
    state: Mutex<State>,
    request_made: Notify,
}

#[derive(Default)]
struct State {
    started: Vec<Work>,
    /// Finished work, whose records are free once the last handle has gone.
    spare: Vec<Work>,
    /// Twice what was running at the last sweep, so that each start pays a constant share of one.
    sweep_at: usize,
    /// The strongest request made so far. It applies to later work too.
    requested: Option<StopRequest>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum StopRequest {
    Cancel,
    Abort,
}

impl StopRequest {
    fn apply(self, work: &Work) {
        match self {
            Self::Cancel => work.cancel(),
            Self::Abort => work.abort(),
        }
    }
}

impl Registry {
    pub(crate) fn register(&self, label: Label, log_context: &Arc<LogContext>) -> Work {
        let state = &mut *self.state.lock();
        if state.spare.is_empty() && state.started.len() >= state.sweep_at {
            state.spare.extend(state.started.extract_if(.., |work| work.is_finished()));
            state.sweep_at = 2 * state.started.len();
        }
        let work = Work::new(label, log_context, state.spare.pop());
        // Nobody can be waiting on this work yet, so no waker runs under our lock.
        if let Some(request) = state.requested {
            request.apply(&work);
        }
        state.started.push(work.clone());
        work
    }

    /// Work cannot start more work and finish unseen, because starting takes this same lock.
    pub(crate) fn unfinished(&self) -> Vec<Work> {
        self.state.lock().started.iter().filter(|work| !work.is_finished()).cloned().collect()
    }

    pub(crate) fn request(&self, request: StopRequest) {
        let mut state = self.state.lock();
        state.requested = state.requested.max(Some(request));
        // The request wakes tasks, and a waker must not run under our lock.
        drop(state);
        self.unfinished().iter().for_each(|work| request.apply(work));
        self.request_made.notify_waiters();
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.state.lock().requested.is_some()
    }

    pub(crate) async fn cancelled(&self) {
        // A `Notified` receives `notify_waiters` from its creation, so no request is missed.
        let request_made = self.request_made.notified();
        if !self.is_cancelled() {
            request_made.await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::work::FinishGuard;

    fn start(registry: &Registry) -> FinishGuard {
        let log_context = Arc::new(LogContext { owner: "owner".into(), context: None });
        FinishGuard::new(registry.register("work".into(), &log_context))
    }

    #[test]
    fn sweeps_grow_rarer_as_the_list_grows() {
        let registry = Registry::default();
        let (mut running, mut sweeps) = (Vec::new(), Vec::new());
        for _ in 0..100 {
            running.push(start(&registry));
            sweeps.push(registry.state.lock().sweep_at);
        }
        sweeps.dedup();
        assert_eq!(sweeps, [0, 2, 4, 8, 16, 32, 64, 128]);
    }

    #[test]
    fn finished_work_does_not_pile_up() {
        let registry = Registry::default();
        let lasting: Vec<_> = (0..10).map(|_| start(&registry)).collect();
        for _ in 0..100 {
            drop([(); 3].map(|()| start(&registry)));
        }
        assert_eq!(registry.unfinished().len(), lasting.len());
        let state = registry.state.lock();
        assert!(state.started.len() + state.spare.len() <= 2 * (10 + 3));
    }
}
