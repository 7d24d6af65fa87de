//! The process that was spawned: looking at it, signalling it and reaping it.
//!
//! Its pid, and the group and session that bear that number, are ours until we reap it. So a kill
//! and the reap take the same lock, and after the reap no kill is made.

use std::process::ExitStatus;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::adoption::Adoption;
use crate::census::Census;
use crate::kill::{Aim, Trigger, kill_foreground};
use crate::os::{self, Row};
use crate::stop::Subject;
use crate::wiring::Wiring;
use crate::{
    Errno, Grouping, LeaderState, ProcessId, Sent, Signal, SignalError, Target, TargetSource,
};

#[derive(Debug)]
pub(crate) struct Leader {
    id: ProcessId,
    grouping: Grouping,
    spawn_group: u32,
    wiring: Wiring,
    adoption: Weak<Adoption>,
    reaped: Mutex<Option<ExitStatus>>,
    pub(crate) trigger: Trigger,
}

impl Leader {
    pub(crate) fn new(
        id: ProcessId,
        grouping: Grouping,
        wiring: Wiring,
        adoption: Option<&Arc<Adoption>>,
    ) -> Self {
        let spawn_group = match grouping {
            Grouping::OwnSession | Grouping::OwnGroup => id.pid,
            Grouping::CallersGroup => os::group_of(std::process::id()).unwrap_or_default(),
        };
        let adoption = adoption.map(Arc::downgrade).unwrap_or_default();
        let (reaped, trigger) = Default::default();
        Self { id, grouping, spawn_group, wiring, adoption, reaped, trigger }
    }

    pub(crate) fn id(&self) -> ProcessId {
        self.id
    }

    pub(crate) fn wiring(&self) -> &Wiring {
        &self.wiring
    }

    /// The exit status, if it has exited.
    pub(crate) fn status(&self) -> Result<Option<ExitStatus>, Errno> {
        let reaped = self.reaped.lock();
        reaped.map_or_else(|| os::peek(self.id.pid), |status| Ok(Some(status)))
    }

    pub(crate) fn try_reap(&self) -> Result<Option<ExitStatus>, Errno> {
        let mut reaped = self.reaped.lock();
        if reaped.is_none() {
            *reaped = os::try_reap(self.id.pid)?;
        }
        Ok(*reaped)
    }

    /// Signals whatever is in the foreground.
    pub(crate) fn signal(&self, signal: Signal) -> Result<Sent, SignalError> {
        self.kill(signal, || self.foreground())
    }

    fn foreground(&self) -> (TargetSource, Target) {
        let itself = Target::Process(self.id.pid);
        match (self.wiring.terminal().map(|terminal| terminal.foreground_group()), self.grouping) {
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
                kill_foreground(group, self.id.pid, signal)
            }
            _ => os::kill(target, signal),
        };
        let aim = self.aim(signal, source, target, os::group_of(self.id.pid).ok());
        self.trigger.pull(aim, kill, || state_of(os::peek(self.id.pid)))
    }

    fn kill_descendant(
        &self,
        signal: Signal,
        target: Target,
        kill: impl FnOnce() -> Result<(), Errno>,
    ) -> Result<Sent, SignalError> {
        let group = self.reaped.lock().map_or_else(|| os::group_of(self.id.pid).ok(), |_| None);
        let aim = self.aim(signal, TargetSource::Descendant, target, group);
        self.trigger.pull(aim, kill, || self.look())
    }

    /// Fails if the pid is no longer ours: we have reaped it, or other code in this process has.
    fn check_held(&self, reaped: Option<ExitStatus>, signal: Signal) -> Result<(), SignalError> {
        let state = match reaped {
            Some(status) => LeaderState::Exited(status),
            None => match os::peek(self.id.pid) {
                Ok(_) => return Ok(()),
                Err(errno) => LeaderState::Unobservable(errno),
            },
        };
        let aim = self.aim(signal, TargetSource::Reaped, Target::Process(self.id.pid), None);
        Err(aim.refused(Errno::SRCH, state))
    }

    pub(crate) fn check_stoppable(&self) -> Result<(), SignalError> {
        self.check_held(*self.reaped.lock(), Signal::TERM)
    }

    fn aim(&self, signal: Signal, source: TargetSource, target: Target, group: Option<u32>) -> Aim {
        let (leader, spawn_group) = (self.id.pid, Some(self.spawn_group));
        Aim { signal, source, target, leader, spawn_group, leader_group: group }
    }

    /// Whether an exited leader certainly has no descendants that a census would find. This
    /// settles the ordinary exit without reading the process table.
    pub(crate) fn left_nothing(&self) -> bool {
        let pid = self.id.pid;
        if !matches!(self.status(), Ok(Some(_))) {
            return false;
        }
        // The topmost of any descendants would be our child by now.
        if let Some(adoption) = self.adoption.upgrade() {
            return adoption.has_only(pid);
        }
        // Its children have new parents, so only its session or group can lead to them. Asking a
        // pid for one of those costs a small part of reading its row.
        let tie = if self.grouping == Grouping::OwnSession { os::session_of } else { os::group_of };
        let is_stranger = |&other: &u32| other == pid || tie(other).is_ok_and(|id| id != pid);
        os::all_pids().is_ok_and(|pids| pids.iter().all(is_stranger))
    }
}

impl Subject for Leader {
    fn leader(&self) -> ProcessId {
        self.id
    }

    fn look(&self) -> LeaderState {
        state_of(self.status())
    }

    fn census(&self) -> Census {
        Census::new(vec![self.id], self.adoption.strong_count() > 0)
    }

    fn has_terminal(&self) -> bool {
        self.wiring.terminal().is_some()
    }

    fn send(&self, to: ProcessId, signal: Signal) -> Result<Sent, SignalError> {
        let target = Target::Process(to.pid);
        if to == self.id {
            return self.kill(signal, || (TargetSource::Leader, target));
        }
        self.kill_descendant(signal, target, || os::kill_exactly(to, false, signal))
    }

    fn kill_group_of(&self, member: &Row) -> Option<Result<Sent, SignalError>> {
        let (signal, target) = (Signal::KILL, Target::Group(member.group));
        if member.group == self.id.pid {
            return Some(self.kill(signal, || (TargetSource::SpawnGroup, target)));
        }
        if member.group == member.pid {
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
