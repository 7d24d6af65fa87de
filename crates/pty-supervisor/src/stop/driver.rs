//! The scans and signals of a stop. It never sleeps, so a task or a thread can drive it.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::schedule::{Action, Phase, TreeState};
use super::{StopOptions, StopReport, Survivor};
use crate::os::ProcessInfo;
use crate::scanner::{Scan, Scanner};
use crate::table::LazyTable;
use crate::{Errno, LeaderState, Presence, ProcessId, Sent, Signal, SignalError};

/// The most rounds of `STOP` and rescan before a kill, to get the whole tree suspended.
const MAX_FREEZES: usize = 4;

/// A tree that can be stopped: our own child's, or one that is known only by its ids.
pub(crate) trait Stoppable: Send + Sync {
    fn leader(&self) -> ProcessId;

    fn look(&self) -> LeaderState;

    fn scanner(&self) -> Scanner;

    fn has_terminal(&self) -> bool;

    /// Signals exactly that process.
    fn send(&self, to: ProcessId, signal: Signal) -> Result<Sent, SignalError>;

    /// Kills a member's group, if that member keeps the group's id from being reused.
    fn kill_group_of(&self, member: &ProcessInfo) -> Option<Result<Sent, SignalError>>;
}

pub(super) enum Progress {
    /// Part of the tree has been sent `STOP`. Call again at once, with a fresh process table.
    Again,
    Pause(Duration),
    Done(StopReport),
}

pub(super) struct Stop {
    tree: Arc<dyn Stoppable>,
    options: StopOptions,
    scanner: Scanner,
    scan: Scan,
    began: Instant,
    now: Duration,
    phase: Phase,
    on_terminal: bool,
    /// The members of the first scan have not been sent `TERM` yet.
    must_term: bool,
    /// Members that have been sent `TERM`, and have not been seen to end.
    awaited: Vec<ProcessId>,
    /// Members of the last scan that have been sent `TERM`.
    signalled: HashSet<ProcessId>,
    /// How many times in a row the kill has been put off to freeze the tree.
    freezes: usize,
    /// The result of the last `KILL` to each process that remains.
    kills: HashMap<ProcessId, Option<SignalError>>,
    report: StopReport,
}

impl Stop {
    /// Scans the tree before any signal, because the leader's death orphans its children.
    pub(super) fn new(
        tree: Arc<dyn Stoppable>,
        options: StopOptions,
        snapshot: &LazyTable,
    ) -> Self {
        let mut scanner = tree.scanner();
        Self {
            scan: scanner.scan(snapshot, &*options.spare),
            began: Instant::now(),
            now: Duration::ZERO,
            phase: Phase::Grace { until: options.grace },
            on_terminal: tree.has_terminal(),
            must_term: true,
            awaited: Vec::new(),
            signalled: HashSet::new(),
            freezes: 0,
            kills: HashMap::new(),
            report: StopReport::new(has_ended(tree.look())),
            tree,
            options,
            scanner,
        }
    }

    pub(super) fn without_term(self) -> Self {
        Self { must_term: false, ..self }
    }

    /// Sends the first signal. If that fails for a leader that has not ended, the stop does not begin.
    pub(super) fn term_leader(&mut self) -> Result<(), SignalError> {
        if self.report.leader_had_ended {
            return Ok(());
        }
        match self.tree.send(self.tree.leader(), Signal::TERM) {
            Ok(_) => Ok(()),
            Err(refusal) if has_ended(refusal.leader_state) => {
                self.report.leader_had_ended = true;
                self.record(refusal);
                Ok(())
            }
            Err(refusal) => Err(refusal),
        }
    }

    pub(super) fn leader_had_ended(&self) -> bool {
        self.report.leader_had_ended
    }

    pub(super) fn advance(&mut self, snapshot: &LazyTable) -> Progress {
        if mem::take(&mut self.must_term) {
            self.term_members();
        }
        // The clock is paused during a freeze, or we could time out on what we have just suspended.
        if self.freezes == 0 {
            self.now = self.began.elapsed();
        }
        let now = self.now;
        let state = self.look(snapshot, self.phase.is_in_grace(now));
        let (next, action) = self.phase.step(state, now);
        let progress = match action {
            Action::Wait(pause) => Progress::Pause(pause),
            Action::Kill(_) if self.freeze() => return Progress::Again,
            Action::Kill(pause) => {
                self.kill();
                Progress::Pause(pause)
            }
            Action::Finish => Progress::Done(self.finish()),
        };
        self.phase = next;
        progress
    }

    /// Checks what is left. During the grace, the table is read only once all that got `TERM` have
    /// gone: their new children may be cleaning up, and get `TERM` only if they outlive them.
    fn look(&mut self, snapshot: &LazyTable, in_grace: bool) -> TreeState {
        if in_grace {
            while self.awaited.pop_if(|id| Presence::of(*id) == Presence::Gone).is_some() {}
            if !self.awaited.is_empty() {
                return TreeState::Something;
            }
        }
        self.scan = self.scanner.scan(snapshot, &*self.options.spare);
        if in_grace {
            self.term_members();
        }
        let refused = |id| matches!(self.kills.get(&id), Some(Some(_)));
        match (self.scan.remaining().next(), self.scan.incomplete) {
            (None, None) => TreeState::Nothing,
            (Some(_), _) if self.scan.remaining().all(refused) => TreeState::Refusing,
            // Waiting cannot show whose these processes are.
            (None, Some(Errno::CHILD)) => TreeState::Untraceable,
            (Some(_), _) | (None, Some(_)) => TreeState::Something,
        }
    }

    fn term_members(&mut self) {
        let leader = self.tree.leader();
        let unsignalled = self.scan.running().filter(|row| !self.signalled.contains(&row.id()));
        for row in unsignalled.copied().collect::<Vec<_>>() {
            let signals = [
                (row.id() != leader).then_some(Signal::TERM),
                // An interactive shell ignores TERM. But HUP must not cut a TERM handler short.
                (self.on_terminal && !row.handles_only_term).then_some(Signal::HUP),
                row.suspended.then_some(Signal::CONT),
            ];
            for signal in signals.into_iter().flatten() {
                if self.send(row.id(), signal).is_some() && Presence::of(row.id()) == Presence::Gone
                {
                    break;
                }
            }
        }
        self.signalled = self.scan.running().map(ProcessInfo::id).collect();
        self.awaited = self.scan.remaining().collect();
    }

    /// Suspends the members that still run, and returns whether to scan again before the kill.
    ///
    /// A child that is forked between the scan and its parent's death, and leaves the session,
    /// cannot be found unless we adopt it. A suspended parent cannot fork, nor see a child killed
    /// and go on to its next command.
    fn freeze(&mut self) -> bool {
        let running = self.scan.running().filter(|row| !row.suspended).map(ProcessInfo::id);
        let running: Vec<_> = running.filter(|id| !self.kills.contains_key(id)).collect();
        if running.is_empty() || self.freezes == MAX_FREEZES {
            return false;
        }
        self.freezes += 1;
        for id in running {
            self.send(id, Signal::STOP);
        }
        true
    }

    fn kill(&mut self) {
        (self.report.escalated, self.freezes) = (true, 0);
        // Children go first. The kernel resumes a suspended group whose last parent has died.
        let remaining: Vec<_> = self.scan.remaining().rev().collect();
        self.kills = remaining.into_iter().map(|id| (id, self.send(id, Signal::KILL))).collect();

        // A process that forks and exits in a loop can outrun signals to its pids, but not one to
        // its group, which no fork gets past.
        let mut groups = mem::take(&mut self.scan.whole_groups);
        for member in self.scan.members.clone() {
            if groups.contains(&member.group)
                && let Some(sent) = self.tree.kill_group_of(&member)
            {
                groups.remove(&member.group);
                if let Err(refusal) = sent {
                    self.record(refusal);
                }
            }
        }
    }

    /// Sends a signal, and returns its error if it failed. Only the next scan shows whether `to` ended.
    fn send(&mut self, to: ProcessId, signal: Signal) -> Option<SignalError> {
        let refusal = self.tree.send(to, signal).err()?;
        self.record(refusal.clone());
        Some(refusal)
    }

    fn record(&mut self, refusal: SignalError) {
        let refusals = &mut self.report.refusals;
        if refusals.len() < StopReport::MAX_REFUSALS && !refusals.contains(&refusal) {
            refusals.push(refusal);
        }
    }

    fn finish(&mut self) -> StopReport {
        // The last scan may have found a new member, which must get a `KILL` before we give up on it.
        if self.scan.remaining().any(|id| !self.kills.contains_key(&id)) {
            self.kill();
        }
        let present = self.scan.running().map(|row| (row.id(), Presence::Present));
        let unknown = self.scan.unknown.iter().map(|&(id, errno)| (id, Presence::Unknown(errno)));
        let survivor =
            |(id, presence)| Survivor { id, presence, error: self.kills.remove(&id).flatten() };
        let survivors = present.chain(unknown).map(survivor).collect();
        StopReport { survivors, unverified: self.scan.incomplete, ..self.report.clone() }
    }
}

fn has_ended(state: LeaderState) -> bool {
    match state {
        LeaderState::Exited(_) | LeaderState::Gone => true,
        LeaderState::Live | LeaderState::Unobservable(_) => false,
    }
}
