//! Trees that are not our children.

use std::sync::Arc;

use exeunt_detached::Runner;

use crate::kill::{KillRequest, KillSeam, kill_foreground};
use crate::os::{self, ProcessInfo};
use crate::scanner::Scanner;
use crate::stop::{Batch, Stoppable};
use crate::table::LazyTable;
use crate::{
    Errno, LeaderState, Presence, ProcessId, Sent, Signal, SignalError, StopOptions, Stopping,
    Target, TargetSource,
};

/// A process and its descendants, known only by their ids: one whose supervisor has died, or what
/// an exited one left running.
///
/// Each signal goes to exactly the process that an id names, never to a later holder of its pid.
/// The caller must ensure that the ids are from this machine, boot and pid namespace.
#[derive(Debug, Clone)]
pub struct Tree {
    leader: ProcessId,
    descendants: Vec<ProcessId>,
    session: Option<u32>,
    seam: Arc<KillSeam>,
}

impl Tree {
    /// The tree of `leader`, which need not be running any more.
    pub fn new(leader: ProcessId) -> Self {
        Self { leader, descendants: Vec::new(), session: None, seam: Arc::default() }
    }

    /// Adds processes that are known to descend from the leader, such as its
    /// [survivors](crate::Process::survivors). Once it is gone, only they lead to the rest.
    #[must_use]
    pub fn with(mut self, descendants: impl IntoIterator<Item = ProcessId>) -> Self {
        self.descendants.extend(descendants);
        self
    }

    /// Says that the leader's supervisor [led its session](crate::Spec::lead_session), had this pid,
    /// and has died. That session then counts as created inside the tree.
    #[must_use]
    pub fn in_session(self, supervisor: u32) -> Self {
        Self { session: Some(supervisor), ..self }
    }

    /// Checks the leader. Its status went to its parent, so an exit is [`LeaderState::Gone`].
    pub fn look(&self) -> LeaderState {
        match Presence::of(self.leader) {
            Presence::Present => LeaderState::Live,
            Presence::Gone => LeaderState::Gone,
            Presence::Unknown(errno) => LeaderState::Unobservable(errno),
        }
    }

    /// Lists all of the tree that has not been seen to end, the leader included, except the
    /// subtrees for whose roots `spare` is true.
    ///
    /// # Errors
    /// If nothing was found but the process table could not be read in full.
    pub fn members(&self, spare: impl Fn(ProcessId) -> bool) -> Result<Vec<ProcessId>, Errno> {
        self.scanner().scan(&LazyTable::default(), &spare).list(None)
    }

    /// Signals the foreground group of the terminal whose session the leader heads; else the group
    /// that it heads; else the leader alone.
    ///
    /// # Errors
    /// If the kill failed, or the leader is gone, in which case no target can be trusted.
    pub fn signal(&self, signal: Signal) -> Result<Sent, SignalError> {
        let pid = self.leader.pid;
        let row = match os::find(self.leader) {
            Ok(Some(row)) => row,
            Ok(None) => {
                let request = self.request(signal, TargetSource::Reaped, Target::Process(pid));
                return Err(request.refused(Errno::SRCH, LeaderState::Gone));
            }
            Err(errno) => {
                let request = self.request(signal, TargetSource::Leader, Target::Process(pid));
                return Err(request.refused(errno, self.look()));
            }
        };
        match row.foreground.filter(|_| row.session == pid) {
            Some(group) => {
                let request =
                    self.request(signal, TargetSource::ForegroundGroup, Target::Group(group));
                self.seam.send(request, || kill_foreground(group, pid, signal), || self.look())
            }
            None if row.group == pid => {
                let request = self.request(signal, TargetSource::SpawnGroup, Target::Group(pid));
                let kill = || os::kill_exactly(self.leader, true, signal);
                self.seam.send(request, kill, || self.look())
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
        self.seam.force(after, errno);
    }

    fn request(&self, signal: Signal, source: TargetSource, target: Target) -> KillRequest {
        let leader_group = os::find(self.leader).ok().flatten().map(|row| row.group);
        KillRequest {
            signal,
            source,
            target,
            leader: self.leader.pid,
            spawn_group: None,
            leader_group,
        }
    }
}

impl Stoppable for Tree {
    fn leader(&self) -> ProcessId {
        self.leader
    }

    fn look(&self) -> LeaderState {
        Self::look(self)
    }

    fn scanner(&self) -> Scanner {
        Scanner::new([&[self.leader], &self.descendants[..]].concat(), None, self.session)
    }

    fn has_terminal(&self) -> bool {
        matches!(os::find(self.leader), Ok(Some(ProcessInfo { foreground: Some(_), .. })))
    }

    fn send(&self, to: ProcessId, signal: Signal) -> Result<Sent, SignalError> {
        let source =
            if to == self.leader { TargetSource::Leader } else { TargetSource::Descendant };
        let request = self.request(signal, source, Target::Process(to.pid));
        self.seam.send(request, || os::kill_exactly(to, false, signal), || self.look())
    }

    fn kill_group_of(&self, member: &ProcessInfo) -> Option<Result<Sent, SignalError>> {
        (member.group == member.pid).then(|| {
            let request =
                self.request(Signal::KILL, TargetSource::Descendant, Target::Group(member.group));
            let kill = || os::kill_exactly(member.id(), true, Signal::KILL);
            self.seam.send(request, kill, || self.look())
        })
    }
}
