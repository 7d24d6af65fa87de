//! Job control for a leader that is the foreground job of this process's session.
//!
//! The kernel hangs up a terminal when its session's leader exits, passes a hang-up only to that
//! leader, and discards Ctrl-Z for that leader's group. With [`Spec::lead_session`] the first no
//! longer happens at the job's exit, and the other two are done here.
//!
//! [`Spec::lead_session`]: crate::Spec::lead_session

use std::time::Duration;

use exeunt_detached::{ignore, report};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::kill::kill_foreground;
use crate::leader::Leader;
use crate::{Control, Errno, Signal, os};

/// The default suspend key. A program that has made the terminal raw acts on it by itself.
const CTRL_Z: u8 = 0x1a;
const JOB_CONTROL_STOPS: [i32; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];
/// A process with a handler for `SIGTSTP` suspends itself later than its group, and only its parent
/// is told. So the group is checked at growing intervals for this long after each suspension.
const RESUME_WINDOW: Duration = Duration::from_secs(2);
const FIRST_CHECK: Duration = Duration::from_millis(10);

#[derive(Debug, Default)]
pub(crate) struct Job {
    /// When the job was last asked to suspend itself, unless it has been sent `STOP` since.
    suspended_at: watch::Sender<Option<Instant>>,
}

impl Job {
    pub(crate) fn note_input(&self, written: &[u8]) {
        if written.contains(&CTRL_Z) {
            self.note_signal(libc::SIGTSTP);
        }
    }

    pub(crate) fn note_signal(&self, signal: i32) {
        if signal == libc::SIGSTOP || JOB_CONTROL_STOPS.contains(&signal) {
            self.suspended_at.send_replace((signal != libc::SIGSTOP).then(Instant::now));
        }
    }
}

/// Until the leader exits, resumes its group whenever job control suspends it. Nobody could type `fg`.
pub(crate) async fn keep_running(control: Control) -> Result<(), Errno> {
    let leader = control.leader();
    let Some(job) = leader.job() else { return Ok(()) };
    let (mut children, mut asked) = (signal(SignalKind::child())?, job.suspended_at.subscribe());
    while leader.status()?.is_none() {
        let in_stop = control.stopping().is_some_and(|stop| stop.try_report().is_none());
        if let Some(signal) = leader.take_suspension()?.filter(|it| JOB_CONTROL_STOPS.contains(it))
        {
            job.note_signal(signal);
            if let Some(terminal) = leader.stdio().terminal().filter(|_| signal != libc::SIGTSTP) {
                // It used the terminal from the background, and would be suspended again at once.
                ignore(terminal.set_foreground(leader.id().pid), "the terminal has been hung up");
            }
            ignore(leader.signal_group(Signal::CONT), "the job has ended");
        }
        let waited = asked.borrow_and_update().map(|at| at.elapsed());
        let waited = waited.filter(|&waited| waited < 2 * RESUME_WINDOW);
        // A stop suspends the tree on purpose before it kills.
        if waited.is_some() && !in_stop && has_suspended_member(leader.id().pid) {
            ignore(leader.signal_group(Signal::CONT), "the job has ended");
        }
        let next_check = waited.filter(|&waited| waited < RESUME_WINDOW);
        tokio::select! {
            Some(()) = children.recv() => {}
            _ = asked.changed() => {}
            () = sleep(FIRST_CHECK + next_check.unwrap_or_default() / 4), if next_check.is_some() => {}
        }
    }
    Ok(())
}

fn has_suspended_member(group: u32) -> bool {
    let pids = report(os::all_pids(), "list processes").unwrap_or_default();
    let mut members = pids.into_iter().filter(|&pid| os::group_of(pid) == Ok(group));
    // One that is hidden from us may be suspended too.
    members.any(|pid| os::probe(pid).map_or(true, |row| row.is_some_and(|row| row.suspended)))
}

/// Passes on the hang-up of a terminal that is about to be closed.
pub(crate) fn forward_hang_up(leader: &Leader) {
    let Some(foreground) = foreground_group(leader) else { return };
    hang_up_group(foreground);
    if foreground != leader.id().pid {
        hang_up_group(leader.id().pid);
    }
}

/// Does what the kernel would have done at the leader's exit, had it led the session itself.
pub(crate) fn end_session(leader: &Leader) {
    let Some(foreground) = foreground_group(leader) else { return };
    // Giving up the terminal hangs up the foreground group, and takes `/dev/tty` from the rest.
    if os::give_up_terminal().is_err() {
        hang_up_group(foreground);
    }
    // These are the suspended jobs of a shell that has gone. Nothing else would ever resume them.
    let myself = std::process::id();
    let scan = leader.scan(&|_| false);
    let suspended = scan.running().filter(|row| row.suspended && row.parent == myself);
    let mut groups: Vec<_> = suspended.map(|row| row.group).collect();
    groups.sort_unstable();
    groups.dedup();
    groups.into_iter().filter(|&group| group != foreground).for_each(hang_up_group);
}

fn foreground_group(leader: &Leader) -> Option<u32> {
    leader.job().and_then(|_| leader.stdio().foreground_group())?.ok()
}

fn hang_up_group(group: u32) {
    let session = std::process::id();
    if group != session {
        for signal in [Signal::HUP, Signal::CONT] {
            ignore(kill_foreground(group, session, signal), "it is empty, or not of our session");
        }
    }
}
