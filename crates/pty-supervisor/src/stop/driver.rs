//! The looks and the signals of a stop. It never sleeps, so a task or a thread can drive it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::schedule::{Action, Phase, Sighting};
use super::{StopOptions, StopReport, Survivor};
use crate::census::{Census, Count};
use crate::os::Row;
use crate::{LeaderState, Presence, ProcessId, Sent, Signal, SignalError};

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
    fn kill_group_of(&self, member: &Row) -> Option<Result<Sent, SignalError>>;
}

pub(crate) enum Progress {
    Pause(Duration),
    Done(StopReport),
}

pub(crate) struct Stop {
    subject: Arc<dyn Subject>,
    options: StopOptions,
    census: Census,
    count: Count,
    began: Instant,
    phase: Phase,
    /// Those that have been asked to end and not yet seen to. `None` until the asking begins.
    awaited: Option<Vec<ProcessId>>,
    /// The result of the last `KILL` to each process that remains.
    kills: HashMap<ProcessId, Option<SignalError>>,
    report: StopReport,
}

impl Stop {
    /// Counts the tree first: the leader's death cuts the line of parents to some of it.
    fn new(subject: Arc<dyn Subject>, options: StopOptions) -> Self {
        let mut census = subject.census();
        let count = census.take(&*options.spare);
        let (began, phase) = (Instant::now(), Phase::Grace { until: options.grace });
        let report = StopReport::new(has_ended(subject.look()));
        let (awaited, kills) = Default::default();
        Self { subject, options, census, count, began, phase, awaited, kills, report }
    }

    /// Sends the first signal. If a leader that has not ended refuses it, there is no stop.
    pub(crate) fn begin(
        subject: Arc<dyn Subject>,
        options: StopOptions,
    ) -> Result<Self, SignalError> {
        let mut stop = Self::new(subject, options);
        if !stop.report.leader_had_ended {
            match stop.subject.send(stop.subject.leader(), Signal::TERM) {
                Ok(_) => {}
                Err(refusal) if has_ended(refusal.leader_state) => {
                    stop.report.leader_had_ended = true;
                    stop.record(refusal);
                }
                Err(refusal) => return Err(refusal),
            }
        }
        Ok(stop)
    }

    /// Kills the tree without asking first.
    pub(crate) fn begin_by_force(subject: Arc<dyn Subject>) -> Self {
        let mut stop = Self::new(subject, StopOptions::new());
        stop.phase = Phase::Killing { since: Duration::ZERO };
        stop.awaited = Some(Vec::new());
        stop.kill();
        stop
    }

    pub(crate) fn leader_had_ended(&self) -> bool {
        self.report.leader_had_ended
    }

    pub(crate) fn advance(&mut self) -> Progress {
        if self.awaited.is_none() {
            self.ask();
        }
        let now = self.began.elapsed();
        let sighting = self.look(self.phase.is_patient(now));
        let action;
        (self.phase, action) = self.phase.step(sighting, now);
        match action {
            Action::Wait(pause) => Progress::Pause(pause),
            Action::Kill(pause) => {
                self.kill();
                Progress::Pause(pause)
            }
            Action::Finish => Progress::Done(self.finish()),
        }
    }

    /// During the grace, the table is read only once all that were asked have gone. What they
    /// start meanwhile may be doing their cleaning up, and is asked only if it outlives them.
    fn look(&mut self, patient: bool) -> Sighting {
        if let (true, Some(awaited)) = (patient, &mut self.awaited) {
            while awaited.pop_if(|id| id.presence() == Presence::Gone).is_some() {}
            if !awaited.is_empty() {
                return Sighting::Something;
            }
        }
        self.recount();
        if patient {
            self.ask();
        }
        let refused = |id| matches!(self.kills.get(&id), Some(Some(_)));
        match (self.count.remaining().next(), self.count.doubt) {
            (None, None) => Sighting::Nothing,
            (Some(_), _) if self.count.remaining().all(refused) => Sighting::OutOfReach,
            (Some(_), _) | (None, Some(_)) => Sighting::Something,
        }
    }

    fn recount(&mut self) {
        self.count = self.census.take(&*self.options.spare);
    }

    fn ask(&mut self) {
        let (leader, hang_up) = (self.subject.leader(), self.subject.has_terminal());
        for row in self.count.running().copied().collect::<Vec<_>>() {
            let signals = [
                (row.id() != leader).then_some(Signal::TERM),
                // An interactive shell ignores TERM. But HUP must not cut a TERM handler short.
                (hang_up && !row.handles_only_term).then_some(Signal::HUP),
                row.suspended.then_some(Signal::CONT),
            ];
            for signal in signals.into_iter().flatten() {
                if self.send(row.id(), signal).is_some() && row.id().presence() == Presence::Gone {
                    break;
                }
            }
        }
        self.awaited = Some(self.count.remaining().collect());
    }

    fn kill(&mut self) {
        self.report.escalated = true;
        if !self.census.is_adopting() {
            self.freeze();
        }
        // Children go first. The kernel resumes a suspended group whose last parent has died.
        let remaining: Vec<_> = self.count.remaining().rev().collect();
        self.kills = remaining.into_iter().map(|id| (id, self.send(id, Signal::KILL))).collect();
        self.kill_groups();
    }

    /// A child that is born between the count and its parent's death, and leaves the session, has
    /// no tie to the tree left. A suspended parent has no more children.
    fn freeze(&mut self) {
        for _ in 0..MAX_FREEZES {
            let moving = self.count.running().filter(|row| !row.suspended).map(Row::id);
            let moving: Vec<_> = moving.filter(|id| !self.kills.contains_key(id)).collect();
            if moving.is_empty() {
                return;
            }
            for id in moving {
                self.send(id, Signal::STOP);
            }
            self.recount();
        }
    }

    /// A process that forks and exits in a loop can outrun signals to its pids, but not one to its
    /// group, which no fork gets past.
    fn kill_groups(&mut self) {
        if !self.count.unknown.is_empty() {
            return;
        }
        let mut done: HashSet<_> = self.count.shared_groups.clone();
        for member in self.count.members.clone() {
            if !done.contains(&member.group)
                && let Some(sent) = self.subject.kill_group_of(&member)
            {
                done.insert(member.group);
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
