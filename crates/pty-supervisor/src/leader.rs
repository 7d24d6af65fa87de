//! The process that was spawned: checking it, signalling it and reaping it.
//!
//! Its pid, which is also the id of its group and session, cannot be reused until we reap it. So a
//! kill and the reap take the same lock, and after the reap no kill is made. A leader that was
//! [taken over](crate::handover) counts as reaped as soon as its exit is seen.

use std::process::ExitStatus;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::adoption::Adoption;
use crate::handover::OtherParent;
use crate::job::{self, Job};
use crate::kill::{KillRequest, KillSeam, kill_foreground};
use crate::os::{self, ProcessInfo};
use crate::scanner::{Scan, Scanner, Spare};
use crate::stdio::Stdio;
use crate::stop::Stoppable;
use crate::table::LazyTable;
use crate::{
    Errno, Grouping, LeaderState, ProcessId, Sent, Signal, SignalError, Stream, Target,
    TargetSource,
};

#[derive(Debug)]
pub(crate) struct Leader {
    id: ProcessId,
    grouping: Grouping,
    spawn_group: u32,
    stdio: Stdio,
    adoption: Weak<Adoption>,
    other_parent: Option<OtherParent>,
    /// Present if we stand in for its shell.
    job: Option<Job>,
    reaped: Mutex<Option<ExitStatus>>,
    /// The survivors as last listed. Without a subreaper, scans after the reap start from them.
    survivors: Mutex<Vec<ProcessId>>,
    pub(crate) seam: KillSeam,
}

impl Leader {
    pub(crate) fn new(
        id: ProcessId,
        grouping: Grouping,
        stdio: Stdio,
        adoption: Option<&Arc<Adoption>>,
        job: Option<Job>,
    ) -> Self {
        let spawn_group = match grouping {
            Grouping::OwnSession | Grouping::OwnGroup => id.pid,
            Grouping::CallersGroup => os::group_of(std::process::id()).unwrap_or_default(),
        };
        let adoption = adoption.map(Arc::downgrade).unwrap_or_default();
        let (reaped, survivors, seam) = Default::default();
        Self {
            id,
            grouping,
            spawn_group,
            stdio,
            adoption,
            other_parent: None,
            job,
            reaped,
            survivors,
            seam,
        }
    }

    pub(crate) fn with_parent(self, parent: OtherParent) -> Self {
        Self { other_parent: Some(parent), ..self }
    }

    pub(crate) fn is_our_child(&self) -> bool {
        self.other_parent.is_none()
    }

    pub(crate) fn job(&self) -> Option<&Job> {
        self.job.as_ref()
    }

    pub(crate) fn id(&self) -> ProcessId {
        self.id
    }

    pub(crate) fn stdio(&self) -> &Stdio {
        &self.stdio
    }

    pub(crate) fn close_output(&self, stream: Stream) {
        if stream == Stream::Terminal {
            job::forward_hang_up(self);
        }
        self.stdio.close_output(stream);
    }

    /// The exit status, if it has exited.
    pub(crate) fn status(&self) -> Result<Option<ExitStatus>, Errno> {
        let mut reaped = self.reaped.lock();
        let status = reaped.map_or_else(|| self.peek(), |status| Ok(Some(status)))?;
        if !self.is_our_child() {
            *reaped = status;
        }
        Ok(status)
    }

    fn peek(&self) -> Result<Option<ExitStatus>, Errno> {
        self.other_parent.as_ref().map_or_else(|| os::peek(self.id.pid), |it| it.status(self.id))
    }

    pub(crate) fn try_reap(&self) -> Result<Option<ExitStatus>, Errno> {
        let mut reaped = self.reaped.lock();
        if reaped.is_none() {
            *reaped = if self.is_our_child() { os::try_reap(self.id.pid) } else { self.peek() }?;
        }
        let status = *reaped;
        drop(reaped);
        if let Some(adoption) = status.and(self.adoption.upgrade()) {
            adoption.note_leader_reaped();
        }
        Ok(status)
    }

    /// Blocks until it has exited, and leaves it unreaped.
    pub(crate) fn block_until_exit(&self) -> Result<(), Errno> {
        match &self.other_parent {
            _ if self.is_reaped() => Ok(()),
            Some(parent) => parent.has_exited(None).map(drop),
            None => os::wait_for_exit(self.id.pid),
        }
    }

    /// The signal that has suspended it since the last call, if any has.
    pub(crate) fn take_suspension(&self) -> Result<Option<i32>, Errno> {
        match (*self.reaped.lock(), &self.other_parent) {
            (Some(_), _) => Ok(None),
            (None, Some(parent)) => Ok(parent.subreaper.take_suspension()),
            (None, None) => os::take_suspension(self.id.pid),
        }
    }

    /// Signals the group that it was started in, whatever is in the foreground.
    pub(crate) fn signal_group(&self, signal: Signal) -> Result<Sent, SignalError> {
        self.kill(signal, || (TargetSource::SpawnGroup, Target::Group(self.spawn_group)))
    }

    /// Signals whatever is in the foreground.
    pub(crate) fn signal(&self, signal: Signal) -> Result<Sent, SignalError> {
        let sent = self.kill(signal, || self.foreground())?;
        if let Some(job) = &self.job {
            job.note_signal(signal.number());
        }
        Ok(sent)
    }

    fn foreground(&self) -> (TargetSource, Target) {
        let itself = Target::Process(self.id.pid);
        match (self.stdio.foreground_group(), self.grouping) {
            (Some(Ok(group)), _) => (TargetSource::ForegroundGroup, Target::Group(group)),
            (Some(Err((stage, errno))), _) => {
                (TargetSource::LeaderFallback { stage, errno }, itself)
            }
            (None, Grouping::OwnSession | Grouping::OwnGroup) => {
                (TargetSource::SpawnGroup, Target::Group(self.spawn_group))
            }
            (None, Grouping::CallersGroup) => (TargetSource::Leader, itself),
        }
    }

    fn kill(
        &self,
        signal: Signal,
        choose: impl FnOnce() -> (TargetSource, Target),
    ) -> Result<Sent, SignalError> {
        let reaped = self.reaped.lock();
        self.check_held(*reaped, signal)?;
        let (source, target) = choose();
        let kill = || match (source, target) {
            (TargetSource::ForegroundGroup, Target::Group(group)) => {
                kill_foreground(group, self.led_session().unwrap_or(self.id.pid), signal)
            }
            (_, Target::Process(_)) if !self.is_our_child() => {
                os::kill_exactly(self.id, false, signal)
            }
            (_, Target::Group(_)) if !self.is_our_child() => {
                os::kill_exactly(self.id, true, signal)
            }
            _ => os::kill(target, signal),
        };
        let request = self.request(signal, source, target, os::group_of(self.id.pid).ok());
        self.seam.send(request, kill, || state_of(self.peek()))
    }

    fn kill_descendant(
        &self,
        signal: Signal,
        target: Target,
        kill: impl FnOnce() -> Result<(), Errno>,
    ) -> Result<Sent, SignalError> {
        let group = self.reaped.lock().map_or_else(|| os::group_of(self.id.pid).ok(), |_| None);
        let request = self.request(signal, TargetSource::Descendant, target, group);
        self.seam.send(request, kill, || self.look())
    }

    /// Fails if the pid is no longer ours: we have reaped it, or other code in this process has.
    fn check_held(&self, reaped: Option<ExitStatus>, signal: Signal) -> Result<(), SignalError> {
        let state = match reaped {
            Some(status) => LeaderState::Exited(status),
            None => match self.peek() {
                Ok(_) => return Ok(()),
                Err(errno) => LeaderState::Unobservable(errno),
            },
        };
        let request =
            self.request(signal, TargetSource::Reaped, Target::Process(self.id.pid), None);
        Err(request.refused(Errno::SRCH, state))
    }

    /// Adopted orphans can be found without the leader, so they can be stopped after the reap.
    pub(crate) fn check_stoppable(&self) -> Result<(), SignalError> {
        match *self.reaped.lock() {
            Some(_) if self.adopter().is_some() => Ok(()),
            reaped => self.check_held(reaped, Signal::TERM),
        }
    }

    fn is_reaped(&self) -> bool {
        self.reaped.lock().is_some()
    }

    pub(crate) fn adopter(&self) -> Option<u32> {
        match self.other_parent {
            // Even if it has died, no other process can have its pid while we are in its session.
            Some(_) => os::own_session(),
            None => (self.adoption.strong_count() > 0).then(std::process::id),
        }
    }

    fn led_session(&self) -> Option<u32> {
        (self.job.is_some() && self.grouping == Grouping::OwnGroup).then(os::own_session)?
    }

    pub(crate) fn scan(&self, spare: Spare<'_>) -> Scan {
        self.scanner().scan(&LazyTable::default(), spare)
    }

    pub(crate) fn survivors(&self, spare: Spare<'_>) -> Result<Vec<ProcessId>, Errno> {
        let left = if self.has_no_descendants() {
            Vec::new()
        } else {
            self.scan(spare).list(Some(self.id))?
        };
        self.survivors.lock().clone_from(&left);
        Ok(left)
    }

    /// Whether an adopted descendant certainly runs, so that `SIGCHLD` will tell of its end.
    pub(crate) fn has_running_orphan(&self, spare: Spare<'_>) -> bool {
        self.adoption.upgrade().is_some_and(|adoption| adoption.has_running_child(spare))
    }

    /// Signals a descendant. One that `/proc` hides is identified by its ancestry, not its start time.
    fn kill_process(&self, id: ProcessId, signal: Signal) -> Result<(), Errno> {
        let killed = os::kill_exactly(id, false, signal);
        let ancestor = || self.adopter().or_else(|| (!self.is_reaped()).then_some(self.id.pid));
        if matches!(killed, Err(Errno::ACCES | Errno::PERM))
            && os::probe(id.pid).is_err()
            && let Some(ancestor) = ancestor()
        {
            return os::kill_hidden(id.pid, ancestor, signal);
        }
        killed
    }

    fn request(
        &self,
        signal: Signal,
        source: TargetSource,
        target: Target,
        group: Option<u32>,
    ) -> KillRequest {
        let (leader, spawn_group) = (self.id.pid, Some(self.spawn_group));
        KillRequest { signal, source, target, leader, spawn_group, leader_group: group }
    }

    /// Whether an exited leader certainly has no descendants that a scan would find. This lets an
    /// ordinary exit skip reading the process table.
    pub(crate) fn has_no_descendants(&self) -> bool {
        let pid = self.id.pid;
        if !matches!(self.status(), Ok(Some(_))) || !self.is_our_child() {
            return false;
        }
        // If any descendant remained, at least one would be our child by now.
        if let Some(adoption) = self.adoption.upgrade() {
            return adoption.has_no_orphans();
        }
        // Its children have new parents, so only their session or group identifies them. `getsid`
        // and `getpgid` cost much less than reading `/proc/PID/stat`.
        let relation =
            if self.grouping == Grouping::OwnSession { os::session_of } else { os::group_of };
        let is_unrelated = |&other: &u32| other == pid || relation(other).is_ok_and(|id| id != pid);
        os::all_pids().is_ok_and(|pids| pids.iter().all(is_unrelated))
    }
}

impl Stoppable for Leader {
    fn leader(&self) -> ProcessId {
        self.id
    }

    fn look(&self) -> LeaderState {
        state_of(self.status())
    }

    fn scanner(&self) -> Scanner {
        let lost = self
            .other_parent
            .as_ref()
            .map(|parent| &parent.subreaper)
            .filter(|it| !it.is_running());
        Scanner::new(vec![self.id], self.adopter(), self.led_session())
            .with_known(&self.survivors.lock())
            .with_known(&lost.map(|dead| dead.lost_orphans()).unwrap_or_default())
    }

    fn has_terminal(&self) -> bool {
        // What outlives the reap has already had a `HUP`, and a daemon may take another for "reload".
        !matches!(self.stdio, Stdio::Pipes { .. }) && !self.is_reaped()
    }

    fn send(&self, to: ProcessId, signal: Signal) -> Result<Sent, SignalError> {
        let target = Target::Process(to.pid);
        if to == self.id {
            return self.kill(signal, || (TargetSource::Leader, target));
        }
        self.kill_descendant(signal, target, || self.kill_process(to, signal))
    }

    fn kill_group_of(&self, member: &ProcessInfo) -> Option<Result<Sent, SignalError>> {
        let (signal, target) = (Signal::KILL, Target::Group(member.group));
        if member.group == self.id.pid && !self.is_reaped() {
            return Some(self.kill(signal, || (TargetSource::SpawnGroup, target)));
        }
        if member.group == member.pid && !member.hidden {
            let kill = || os::kill_exactly(member.id(), true, signal);
            return Some(self.kill_descendant(signal, target, kill));
        }
        let kill = || self.kill_descendant(signal, target, || os::kill(target, signal));
        self.adoption.upgrade()?.while_holding(member, kill)
    }
}

fn state_of(status: Result<Option<ExitStatus>, Errno>) -> LeaderState {
    match status {
        Ok(None) => LeaderState::Live,
        Ok(Some(status)) => LeaderState::Exited(status),
        Err(errno) => LeaderState::Unobservable(errno),
    }
}
