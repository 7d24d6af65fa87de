//! The one door through which every signal leaves.

use crate::{Errno, LeaderState, Sent, Signal, SignalError, Target, TargetSource, os};

/// A kill with its target chosen, and the facts that must be gathered before it is made.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Aim {
    pub(crate) signal: Signal,
    pub(crate) source: TargetSource,
    pub(crate) target: Target,
    pub(crate) leader: u32,
    pub(crate) spawn_group: Option<u32>,
    pub(crate) leader_group: Option<u32>,
}

impl Aim {
    pub(crate) fn refused(self, errno: Errno, leader_state: LeaderState) -> SignalError {
        let Self { signal, source, target, leader, spawn_group, leader_group } = self;
        SignalError {
            signal,
            source,
            target,
            leader,
            spawn_group,
            leader_group,
            errno,
            leader_state,
        }
    }
}

/// Makes kills, and explains those that fail. A test can replace the result of one.
#[derive(Debug, Default)]
pub(crate) struct Trigger {
    /// How many kills to let through, and what the one after them returns.
    #[cfg(feature = "fault-injection")]
    forced: parking_lot::Mutex<Option<(usize, Errno)>>,
}

impl Trigger {
    /// No errno is tolerated. `ESRCH` from a group says that the group is empty, and `EPERM` that
    /// it is out of reach; the leader may be in another, so only `look` can speak for the leader.
    pub(crate) fn pull(
        &self,
        aim: Aim,
        kill: impl FnOnce() -> Result<(), Errno>,
        look: impl FnOnce() -> LeaderState,
    ) -> Result<Sent, SignalError> {
        #[cfg(feature = "fault-injection")]
        let kill = || self.forced_result().map_or_else(kill, Err);
        match kill() {
            Ok(()) => Ok(Sent { source: aim.source, target: aim.target }),
            Err(errno) => Err(aim.refused(errno, look())),
        }
    }
}

#[cfg(feature = "fault-injection")]
impl Trigger {
    pub(crate) fn force(&self, after: usize, errno: Errno) {
        *self.forced.lock() = Some((after, errno));
    }

    fn forced_result(&self) -> Option<Errno> {
        let mut forced = self.forced.lock();
        let (after, errno) = forced.take()?;
        *forced = after.checked_sub(1).map(|after| (after, errno));
        (after == 0).then_some(errno)
    }
}

/// Signals a terminal's foreground group, if it is in that terminal's session.
///
/// A terminal goes on naming a group after its last member has gone, until someone sets another.
/// By then the number may be a stranger's.
pub(crate) fn kill_foreground(group: u32, session: u32, signal: Signal) -> Result<(), Errno> {
    let holder = match os::session_of(group) {
        Ok(holder) => Some(holder),
        // Its founder has gone, so any member will do: a group never spans two sessions.
        Err(_) => (os::all_pids()?.into_iter())
            .filter(|&pid| os::group_of(pid) == Ok(group))
            .find_map(|member| os::session_of(member).ok()),
    };
    if holder == Some(session) { os::kill(Target::Group(group), signal) } else { Err(Errno::SRCH) }
}
