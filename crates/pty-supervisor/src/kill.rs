//! The seam through which every signal is sent, and at which tests inject failures.

use crate::{Errno, LeaderState, Sent, Signal, SignalError, Target, TargetSource, os};

/// A kill that is about to be made, with the facts that its error would need.
#[derive(Debug, Clone, Copy)]
pub(crate) struct KillRequest {
    pub(crate) signal: Signal,
    pub(crate) source: TargetSource,
    pub(crate) target: Target,
    pub(crate) leader: u32,
    pub(crate) spawn_group: Option<u32>,
    pub(crate) leader_group: Option<u32>,
}

impl KillRequest {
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
pub(crate) struct KillSeam {
    /// How many kills to let through, and what the one after them returns.
    #[cfg(feature = "fault-injection")]
    forced: parking_lot::Mutex<Option<(usize, Errno)>>,
}

impl KillSeam {
    /// Makes the kill. Every errno is an error: `ESRCH` from a group means that the group is empty,
    /// and `EPERM` that we may not signal it. The leader may be in another group, so `look` checks
    /// it separately.
    pub(crate) fn send(
        &self,
        request: KillRequest,
        kill: impl FnOnce() -> Result<(), Errno>,
        look: impl FnOnce() -> LeaderState,
    ) -> Result<Sent, SignalError> {
        #[cfg(feature = "fault-injection")]
        let kill = || self.forced_result().map_or_else(kill, Err);
        match kill() {
            Ok(()) => Ok(Sent { source: request.source, target: request.target }),
            Err(errno) => Err(request.refused(errno, look())),
        }
    }
}

#[cfg(feature = "fault-injection")]
impl KillSeam {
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
/// A terminal keeps its foreground group's id after the group is empty, and by then an unrelated
/// process may have that id.
pub(crate) fn kill_foreground(group: u32, session: u32, signal: Signal) -> Result<(), Errno> {
    let holder = match os::session_of(group) {
        Ok(holder) => Some(holder),
        // The group's leader has gone. Any member will do, since a group never spans two sessions.
        Err(_) => (os::all_pids()?.into_iter())
            .filter(|&pid| os::group_of(pid) == Ok(group))
            .find_map(|member| os::session_of(member).ok()),
    };
    if holder == Some(session) { os::kill(Target::Group(group), signal) } else { Err(Errno::SRCH) }
}
