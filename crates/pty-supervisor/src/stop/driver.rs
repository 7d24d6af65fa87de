//! The looks and the signals of a stop. It never sleeps, so a task or a thread can drive it.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::schedule::{Action, Phase, Sighting};
use super::{StopOptions, StopReport, Survivor};
use crate::census::{Census, Count};
use crate::os::ProcessInfo;
use crate::table::Reading;
use crate::{Errno, LeaderState, Presence, ProcessId, Sent, Signal, SignalError};

/// How often a tree is counted again, before a kill, until all of it is seen to stand still.
const MAX_FREEZES: usize = 4;

/// A tree that can be stopped: our own child's, or one that is known only by its ids.
pub(crate) trait Subject: Send + Sync {
    fn leader(&self) -> ProcessId;

    fn look(&self) -> LeaderState;

    fn census(&self) -> Census;

    fn has_terminal(&self) -> bool;

    /// Signals that very process.
    fn send(&self, to: ProcessId, signal: Signal) -> Result<Sent, SignalError>;

    /// Kills a member's group, if that member can keep the group's number from changing hands.
    fn kill_group_of(&self, member: &ProcessInfo) -> Option<Result<Sent, SignalError>>;
}

pub(super) enum Progress {
    /// Part of the tree is suspended. Come back at once, with a new reading.
    Again,
    Pause(Duration),
    Done(StopReport),
}

pub(super) struct Stop {
    subject: Arc<dyn Subject>,
    options: StopOptions,
    census: Census,
    count: Count,
    began: Instant,
    now: Duration,
    phase: Phase,
    on_terminal: bool,
    /// The count that was made before the first signal has yet to be asked.
    must_ask: bool,
    /// Those that have been asked to end, and have not been seen to.
    awaited: Vec<ProcessId>,
    /// Those of the last count that have been asked.
    asked: HashSet<ProcessId>,
    /// How many times in a row the kill has been put off to freeze the tree.
    freezes: usize,
    /// The result of the last `KILL` to each process that remains.
    kills: HashMap<ProcessId, Option<SignalError>>,
    report: StopReport,
}

impl Stop {
    /// Counts the tree first: the leader's death cuts the line of parents to some of it.
    pub(super) fn new(subject: Arc<dyn Subject>, options: StopOptions, reading: &Reading) -> Self {
        let mut census = subject.census();
        Self {
            count: census.take(reading, &*options.spare),
            began: Instant::now(),
            now: Duration::ZERO,
            phase: Phase::Grace { until: options.grace },
            on_terminal: subject.has_terminal(),
            must_ask: true,
            awaited: Vec::new(),
            asked: HashSet::new(),
            freezes: 0,
            kills: HashMap::new(),
            report: StopReport::new(has_ended(subject.look())),
            subject,
            options,
            census,
        }
    }

    pub(super) fn without_asking(self) -> Self {
        Self { must_ask: false, ..self }
    }

    /// The first signal. If a leader that has not ended refuses it, there is to be no stop.
    pub(super) fn ask_leader(&mut self) -> Result<(), SignalError> {
        if self.report.leader_had_ended {
            return Ok(());
        }
        match self.subject.send(self.subject.leader(), Signal::TERM) {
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

    pub(super) fn advance(&mut self, reading: &Reading) -> Progress {
        if mem::take(&mut self.must_ask) {
            self.ask();
        }
        // Time stands still during a freeze, or we could give up on what we have just suspended.
        if self.freezes == 0 {
            self.now = self.began.elapsed();
        }
        let now = self.now;
        let sighting = self.look(reading, self.phase.is_patient(now));
        let (next, action) = self.phase.step(sighting, now);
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

    /// During the grace, the table is read only once all that were asked have gone. What they
    /// start meanwhile may be doing their cleaning up, and is asked only if it outlives them.
    fn look(&mut self, reading: &Reading, patient: bool) -> Sighting {
        if patient {
            while self.awaited.pop_if(|id| Presence::of(*id) == Presence::Gone).is_some() {}
            if !self.awaited.is_empty() {
                return Sighting::Something;
            }
        }
        self.count = self.census.take(reading, &*self.options.spare);
        if patient {
            self.ask();
        }
        let refused = |id| matches!(self.kills.get(&id), Some(Some(_)));
        match (self.count.remaining().next(), self.count.doubt) {
            (None, None) => Sighting::Nothing,
            (Some(_), _) if self.count.remaining().all(refused) => Sighting::OutOfReach,
            // No wait brings a voucher back.
            (None, Some(Errno::CHILD)) => Sighting::Untraceable,
            (Some(_), _) | (None, Some(_)) => Sighting::Something,
        }
    }

    fn ask(&mut self) {
        let leader = self.subject.leader();
        let unasked = self.count.running().filter(|row| !self.asked.contains(&row.id()));
        for row in unasked.copied().collect::<Vec<_>>() {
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
        self.asked = self.count.running().map(ProcessInfo::id).collect();
        self.awaited = self.count.remaining().collect();
    }

    /// Suspends what still moves, and says whether to count again before the kill.
    ///
    /// A child that is born between the count and its parent's death, and leaves the session, has
    /// no tie to the tree left unless we adopt it. A suspended parent has no more children. Nor can
    /// it see a child killed and go on to its next command.
    fn freeze(&mut self) -> bool {
        let moving = self.count.running().filter(|row| !row.suspended).map(ProcessInfo::id);
        let moving: Vec<_> = moving.filter(|id| !self.kills.contains_key(id)).collect();
        if moving.is_empty() || self.freezes == MAX_FREEZES {
            return false;
        }
        self.freezes += 1;
        for id in moving {
            self.send(id, Signal::STOP);
        }
        true
    }

    fn kill(&mut self) {
        (self.report.escalated, self.freezes) = (true, 0);
        // Children go first. The kernel resumes a suspended group whose last parent has died.
        let remaining: Vec<_> = self.count.remaining().rev().collect();
        self.kills = remaining.into_iter().map(|id| (id, self.send(id, Signal::KILL))).collect();

        // A process that forks and exits in a loop can outrun signals to its pids, but not one to
        // its group, which no fork gets past.
        let mut groups = mem::take(&mut self.count.whole_groups);
        for member in self.count.members.clone() {
            if groups.contains(&member.group)
                && let Some(sent) = self.subject.kill_group_of(&member)
            {
                groups.remove(&member.group);
                sent.err().into_iter().for_each(|refusal| self.record(refusal));
            }
        }
    }

    /// Returns the refusal, if there is one. Only the next look says what has become of `to`.
    fn send(&mut self, to: ProcessId, signal: Signal) -> Option<SignalError> {
        let refusal = self.subject.send(to, signal).err()?;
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
        // The last look may have found a newcomer, and no one is given up on untried.
        if self.count.remaining().any(|id| !self.kills.contains_key(&id)) {
            self.kill();
        }
        let present = self.count.running().map(|row| (row.id(), Presence::Present));
        let unknown = self.count.unknown.iter().map(|&(id, errno)| (id, Presence::Unknown(errno)));
        let survivor =
            |(id, presence)| Survivor { id, presence, error: self.kills.remove(&id).flatten() };
        let survivors = present.chain(unknown).map(survivor).collect();
        StopReport { survivors, unverified: self.count.doubt, ..self.report.clone() }
    }
}

fn has_ended(state: LeaderState) -> bool {
    match state {
        LeaderState::Exited(_) | LeaderState::Gone => true,
        LeaderState::Live | LeaderState::Unobservable(_) => false,
    }
}
