//! Trees that are not our children.

use std::iter;
use std::sync::Arc;

use exeunt_detached::Runner;

use crate::census::Census;
use crate::kill::{Aim, Trigger, kill_foreground};
use crate::os::{self, ProcessInfo};
use crate::stop::{Batch, Subject};
use crate::table::Reading;
use crate::{
    Errno, LeaderState, Presence, ProcessId, Sent, Signal, SignalError, StopOptions, Stopping,
    Target, TargetSource,
};

/// A process and its descendants, known only by their ids: one whose supervisor has died, or what
/// an exited one left running.
///
/// Each signal goes to the very process that an id names, never to a later holder of its pid. It
/// is for the caller to know that the ids are from this machine, boot and pid namespace.
#[derive(Debug, Clone)]
pub struct Tree {
    leader: ProcessId,
    descendants: Vec<ProcessId>,
    session: Option<u32>,
    trigger: Arc<Trigger>,
}

impl Tree {
    /// The tree of `leader`, which need not be running any more.
    pub fn new(leader: ProcessId) -> Self {
        Self { leader, descendants: Vec::new(), session: None, trigger: Arc::default() }
    }

    /// Adds processes that are known to descend from the leader, such as its
    /// [survivors](crate::Process::survivors). Once it is gone, only they lead to the rest.
    #[must_use]
    pub fn with(mut self, descendants: impl IntoIterator<Item = ProcessId>) -> Self {
        self.descendants.extend(descendants);
        self
    }

    /// Says that the leader's supervisor [led its session](crate::Spec::lead_session), had this pid,
    /// and has died. That session then counts as founded inside the tree.
    #[must_use]
    pub fn in_session(self, supervisor: u32) -> Self {
        Self { session: Some(supervisor), ..self }
    }

    /// Looks at the leader. Its status went to its parent, so an exit is [`LeaderState::Gone`].
    pub fn look(&self) -> LeaderState {
        match Presence::of(self.leader) {
            Presence::Present => LeaderState::Live,
            Presence::Gone => LeaderState::Gone,
            Presence::Unknown(errno) => LeaderState::Unobservable(errno),
        }
    }

    /// Lists all of the tree that has not been seen to end, the leader included, but for the
    /// subtrees for whose roots `spare` is true.
    ///
    /// # Errors
    /// If nothing was found but the process table could not be read in full.
    pub fn members(&self, spare: impl Fn(ProcessId) -> bool) -> Result<Vec<ProcessId>, Errno> {
        self.census().take(&Reading::default(), &spare).list(None)
    }

    /// Signals the foreground group of the terminal whose session the leader heads; else the group
    /// that it heads; else the leader alone.
    ///
    /// # Errors
    /// If the kill failed, or the leader is not there to vouch for a target.
    pub fn signal(&self, signal: Signal) -> Result<Sent, SignalError> {
        let pid = self.leader.pid;
        let row = match os::find(self.leader) {
            Ok(Some(row)) => row,
            Ok(None) => {
                let aim = self.aim(signal, TargetSource::Reaped, Target::Process(pid));
                return Err(aim.refused(Errno::SRCH, LeaderState::Gone));
            }
            Err(errno) => {
                let aim = self.aim(signal, TargetSource::Leader, Target::Process(pid));
                return Err(aim.refused(errno, self.look()));
            }
        };
        match row.foreground.filter(|_| row.session == pid) {
            Some(group) => {
                let aim = self.aim(signal, TargetSource::ForegroundGroup, Target::Group(group));
                self.trigger.pull(aim, || kill_foreground(group, pid, signal), || self.look())
            }
            None if row.group == pid => {
                let aim = self.aim(signal, TargetSource::SpawnGroup, Target::Group(pid));
                self.trigger.pull(
                    aim,
                    || os::kill_exactly(self.leader, true, signal),
                    || self.look(),
                )
            }
            None => self.send(self.leader, signal),
        }
    }

    /// Ends the tree, as [`Control::stop`](crate::Control::stop) does. Each call is a stop of its
    /// own. The calling process is always spared.
    ///
    /// # Errors
    /// If the leader has not ended and the first signal to it failed. Nothing more is then sent.
    pub fn stop(&self, options: StopOptions, runner: &Runner) -> Result<Stopping, SignalError> {
        let mut batch = Batch::default();
        let stopping = batch.begin(Arc::new(self.clone()), options)?;
        batch.run(runner);
        Ok(stopping)
    }

    /// As [`Control::fail_kill`](crate::Control::fail_kill).
    #[cfg(feature = "fault-injection")]
    pub fn fail_kill(&self, after: usize, errno: Errno) {
        self.trigger.force(after, errno);
    }

    fn aim(&self, signal: Signal, source: TargetSource, target: Target) -> Aim {
        let leader_group = os::find(self.leader).ok().flatten().map(|row| row.group);
        Aim { signal, source, target, leader: self.leader.pid, spawn_group: None, leader_group }
    }
}

impl Subject for Tree {
    fn leader(&self) -> ProcessId {
        self.leader
    }

    fn look(&self) -> LeaderState {
        Self::look(self)
    }

    fn census(&self) -> Census {
        Census::new(iter::once(self.leader).chain(self.descendants.iter().copied()).collect(), None)
            .in_session(self.session)
    }

    fn has_terminal(&self) -> bool {
        matches!(os::find(self.leader), Ok(Some(ProcessInfo { foreground: Some(_), .. })))
    }

    fn send(&self, to: ProcessId, signal: Signal) -> Result<Sent, SignalError> {
        let source =
            if to == self.leader { TargetSource::Leader } else { TargetSource::Descendant };
        let aim = self.aim(signal, source, Target::Process(to.pid));
        self.trigger.pull(aim, || os::kill_exactly(to, false, signal), || self.look())
    }

    fn kill_group_of(&self, member: &ProcessInfo) -> Option<Result<Sent, SignalError>> {
        (member.group == member.pid).then(|| {
            let aim = self.aim(Signal::KILL, TargetSource::Descendant, Target::Group(member.group));
            let kill = || os::kill_exactly(member.id(), true, Signal::KILL);
            self.trigger.pull(aim, kill, || self.look())
        })
    }
}
