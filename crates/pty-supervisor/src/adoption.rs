//! Standing in as the parent of one child's orphaned descendants.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use exeunt_detached::{Runner, report};
use nix::sys::signal::{SigSet, Signal::SIGCHLD};
use parking_lot::Mutex;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::os::{self, Row};
use crate::{Errno, LaunchError, Misuse, Resource};

/// Being a subreaper is a state of the whole process, so the claim to it is one too.
static CLAIMED: AtomicBool = AtomicBool::new(false);

/// While this exists, every child of this process belongs to one leader's tree.
#[derive(Debug, Default)]
pub(crate) struct Adoption {
    /// The one child that is never reaped here.
    leader: OnceLock<u32>,
    /// Held while reaping, and by whoever needs an orphan's numbers to stay taken.
    reaping: Mutex<()>,
    /// Dropped with the adoption, which ends the reaping task.
    lasting: watch::Sender<()>,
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
        Self::hear_of_exits()
            .and_then(|()| os::set_subreaper(true))
            .map_err(Resource::Observation.denied())?;
        Ok(Some(Arc::new(adoption)))
    }

    /// Undoes a `SIGCHLD` that was inherited ignored or blocked. Tokio's handler stays for good.
    fn hear_of_exits() -> Result<(), Errno> {
        drop(signal(SignalKind::child())?);
        SigSet::from(SIGCHLD).thread_unblock().map_err(|errno| Errno::new(errno as i32))
    }

    /// Reaps every child but `leader` as it ends, for as long as the adoption lasts.
    pub(crate) fn reap_orphans_of(self: &Arc<Self>, leader: u32, runner: &Runner) {
        self.leader.get_or_init(|| leader);
        let (adoption, mut lasting) = (Arc::downgrade(self), self.lasting.subscribe());
        runner.run_detached("reap orphans", move |cancel| async move {
            let mut exits = signal(SignalKind::child())?;
            loop {
                if let Some(adoption) = adoption.upgrade() {
                    adoption.sweep();
                }
                tokio::select! {
                    Some(()) = exits.recv() => {}
                    _ = lasting.changed() => break,
                    () = cancel.cancelled() => break,
                }
            }
            Ok::<(), Errno>(())
        });
    }

    /// Whether `leader` is certainly this process's only child.
    pub(crate) fn has_only(&self, leader: u32) -> bool {
        // The kernel's list can skip a child if another is reaped while it is read.
        let _reaping = self.reaping.lock();
        os::children(std::process::id()) == Ok(vec![leader])
    }

    /// Runs `act` if `member` is our child and still in its group, and reaps nothing meanwhile.
    pub(crate) fn while_holding<T>(&self, member: &Row, act: impl FnOnce() -> T) -> Option<T> {
        let _reaping = self.reaping.lock();
        let now = os::peek(member.pid).and_then(|_| os::find(member.id()));
        matches!(now, Ok(Some(row)) if row.group == member.group).then(act)
    }

    /// Waits for each orphan by its pid. Waiting for "any child" would take the leader too.
    fn sweep(&self) {
        let Some(leader) = self.leader.get() else { return };
        let _reaping = self.reaping.lock();
        let reap = |pid| match os::try_reap(pid) {
            // Where the kernel lists no children we try every pid, and most are not ours.
            Ok(_) | Err(Errno::CHILD | Errno::SRCH) => Ok(()),
            Err(errno) => Err(errno),
        };
        let listed =
            if os::lists_children() { os::children(std::process::id()) } else { os::all_pids() };
        let reaped =
            listed.and_then(|pids| pids.into_iter().filter(|pid| pid != leader).try_for_each(reap));
        report(reaped, "reap orphaned descendants");
    }
}

impl Drop for Adoption {
    fn drop(&mut self) {
        report(os::set_subreaper(false), "stop being a subreaper");
        self.sweep();
        CLAIMED.store(false, Ordering::SeqCst);
    }
}
