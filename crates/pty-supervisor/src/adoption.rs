//! Adopting one child's orphaned descendants, as a subreaper.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use exeunt_detached::{Runner, report};
use nix::sys::signal::{SigSet, Signal::SIGCHLD};
use parking_lot::Mutex;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::os::{self, ProcessInfo};
use crate::scanner::Spare;
use crate::{Errno, LaunchError, Misuse, ProcessId, Resource};

/// Being a subreaper applies to the whole process, so only one adoption may exist.
static CLAIMED: AtomicBool = AtomicBool::new(false);

/// While this exists, every child of this process belongs to one leader's tree.
#[derive(Debug, Default)]
pub(crate) struct Adoption {
    /// Held while reaping, and by whoever needs an orphan's pid and group id not to be reused.
    reaping: Mutex<ReapScope>,
    /// Dropped with the adoption, which ends the reaping task.
    alive: watch::Sender<()>,
}

/// Which children are reaped here.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
enum ReapScope {
    /// The leader has yet to be launched.
    #[default]
    None,
    AllBut(u32),
    /// The leader has been reaped, and an orphan may have its pid.
    All,
}

impl Adoption {
    /// Called for every spawn, because an adoption would take any later child for an orphan.
    pub(crate) fn claim(wanted: bool) -> Result<Option<Arc<Self>>, LaunchError> {
        if CLAIMED.fetch_or(wanted, Ordering::SeqCst) {
            return Err(Misuse::AlreadyAdopting.into());
        }
        if !wanted {
            return Ok(None);
        }
        let adoption = Self::default();
        Self::enable_sigchld()
            .and_then(|()| os::set_subreaper(true))
            .map_err(Resource::Observation.denied())?;
        Ok(Some(Arc::new(adoption)))
    }

    /// Undoes a `SIGCHLD` that was inherited ignored or blocked. Tokio's handler stays for good.
    fn enable_sigchld() -> Result<(), Errno> {
        drop(signal(SignalKind::child())?);
        SigSet::from(SIGCHLD).thread_unblock().map_err(|errno| Errno::new(errno as i32))
    }

    /// Reaps every child but `leader` as it ends, for as long as the adoption lasts.
    pub(crate) fn reap_orphans_of(self: &Arc<Self>, leader: u32, runner: &Runner) {
        *self.reaping.lock() = ReapScope::AllBut(leader);
        let (adoption, mut alive) = (Arc::downgrade(self), self.alive.subscribe());
        runner.run_detached("reap orphans", move |cancel| async move {
            let mut exits = signal(SignalKind::child())?;
            loop {
                if let Some(adoption) = adoption.upgrade() {
                    adoption.reap_ended();
                }
                tokio::select! {
                    Some(()) = exits.recv() => {}
                    _ = alive.changed() => break,
                    () = cancel.cancelled() => break,
                }
            }
            Ok::<(), Errno>(())
        });
    }

    pub(crate) fn note_leader_reaped(&self) {
        *self.reaping.lock() = ReapScope::All;
    }

    /// Whether this process certainly has no child but the leader.
    pub(crate) fn has_no_orphans(&self) -> bool {
        // The kernel's list can skip a child if another is reaped while it is read.
        match *self.reaping.lock() {
            ReapScope::AllBut(leader) => os::children(std::process::id()) == Ok(vec![leader]),
            ReapScope::All | ReapScope::None => os::HAS_SUBREAPERS && os::is_childless(),
        }
    }

    /// Whether a child for which `spare` is false certainly runs.
    pub(crate) fn has_running_child(&self, spare: Spare<'_>) -> bool {
        let _reaping = self.reaping.lock();
        let is_spared = |pid| ProcessId::of(pid).is_ok_and(|id| id.is_some_and(spare));
        let children = os::children(std::process::id()).unwrap_or_default();
        children.into_iter().any(|pid| !is_spared(pid) && os::peek(pid) == Ok(None))
    }

    /// Runs `act` if `member` is our child and still in its group, and reaps nothing meanwhile.
    pub(crate) fn while_holding<T>(
        &self,
        member: &ProcessInfo,
        act: impl FnOnce() -> T,
    ) -> Option<T> {
        let _reaping = self.reaping.lock();
        let now = os::peek(member.pid).and_then(|_| os::find(member.id()));
        matches!(now, Ok(Some(row)) if row.group == member.group).then(act)
    }

    /// Waits for each orphan by its pid. Waiting for "any child" would take the leader too.
    fn reap_ended(&self) {
        let scope = self.reaping.lock();
        if *scope == ReapScope::None {
            return;
        }
        let is_orphan = |&pid: &u32| *scope != ReapScope::AllBut(pid);
        let reap = |pid| match os::try_reap(pid) {
            // Where the kernel lists no children we try every pid, and most are not ours.
            Ok(_) | Err(Errno::CHILD | Errno::SRCH) => Ok(()),
            Err(errno) => Err(errno),
        };
        let listed =
            if os::lists_children() { os::children(std::process::id()) } else { os::all_pids() };
        let reaped = listed.and_then(|pids| pids.into_iter().filter(is_orphan).try_for_each(reap));
        report(reaped, "reap orphaned descendants");
    }
}

impl Drop for Adoption {
    fn drop(&mut self) {
        report(os::set_subreaper(false), "stop being a subreaper");
        self.reap_ended();
        CLAIMED.store(false, Ordering::SeqCst);
    }
}
