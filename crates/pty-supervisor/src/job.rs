//! Job control for a leader that is a job of this process, as it would be of a shell.
//!
//! The kernel hangs up a terminal when its session's leader exits, passes a hang-up only to that
//! leader, and discards Ctrl-Z for that leader's group. With [`Spec::lead_session`] the first no
//! longer happens at the job's exit, and the other two are done here.
//!
//! [`Spec::lead_session`]: crate::Spec::lead_session

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use exeunt_detached::{ignore, report};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until};

use crate::kill::kill_foreground;
use crate::leader::Leader;
use crate::{Control, Errno, Signal, os};

/// The default suspend key. A program that has made the terminal raw acts on it by itself.
const CTRL_Z: u8 = 0x1a;
/// A process with a handler for `SIGTSTP` suspends itself later than its group, and only its parent
/// is told. So the group is checked at growing intervals for this long after each suspension.
const RESUME_WINDOW: Duration = Duration::from_secs(2);
const FIRST_CHECK: Duration = Duration::from_millis(10);
/// It may also do so unasked. The group is checked this often while there is input or output, and
/// then at growing intervals for as long as it has more members than its leader.
const ACTIVE_CHECK: Duration = Duration::from_secs(1);
const LONGEST_CHECK: Duration = Duration::from_secs(8);

#[derive(Debug, Default)]
pub(crate) struct Job {
    asked: watch::Sender<Asked>,
    is_active: AtomicBool,
    became_active: Notify,
    /// How many [`JobControl`]s there are.
    holders: AtomicUsize,
    /// Whether it has been left suspended for one of them.
    is_held: watch::Sender<bool>,
}

/// What the job was last asked to do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Asked {
    #[default]
    Nothing,
    ToSuspend(Instant),
    ToStop,
}

/// Leaves a job that suspends itself suspended, for a caller that can offer its user `fg`.
///
/// Resume it with [`Signal::CONT`]. Dropping this resumes it too.
#[derive(Debug)]
pub struct JobControl {
    control: Control,
    is_held: watch::Receiver<bool>,
}

impl Control {
    /// Takes over the job's suspensions. `None` without [`Spec::lead_session`](crate::Spec::lead_session).
    pub fn job_control(&self) -> Option<JobControl> {
        let job = self.leader().job()?;
        job.holders.fetch_add(1, Relaxed);
        Some(JobControl { control: self.clone(), is_held: job.is_held.subscribe() })
    }
}

impl JobControl {
    /// Waits until the leader is next suspended, by Ctrl-Z or by itself. Cancel-safe.
    pub async fn suspended(&mut self) {
        while self.is_held.changed().await.is_ok() && !*self.is_held.borrow() {}
    }
}

impl Drop for JobControl {
    fn drop(&mut self) {
        let leader = self.control.leader();
        if let Some(job) = leader.job()
            && job.holders.fetch_sub(1, Relaxed) == 1
            && job.is_held.send_replace(false)
        {
            job.note_signal(libc::SIGTSTP);
            resume(leader);
        }
    }
}

impl Job {
    pub(crate) fn note_input(&self, written: &[u8]) {
        self.note_activity();
        if written.contains(&CTRL_Z) {
            self.note_signal(libc::SIGTSTP);
        }
    }

    #[inline]
    pub(crate) fn note_activity(&self) {
        if !self.is_active.load(Relaxed) {
            self.is_active.store(true, Relaxed);
            self.became_active.notify_one();
        }
    }

    pub(crate) fn note_signal(&self, signal: i32) {
        self.asked.send_replace(match signal {
            libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU => Asked::ToSuspend(Instant::now()),
            libc::SIGSTOP => Asked::ToStop,
            libc::SIGCONT => {
                self.is_held.send_replace(false);
                Asked::Nothing
            }
            _ => return,
        });
    }

    /// How long ago it was asked to suspend itself, if it may still be about to.
    fn since_asked(&self) -> Option<Duration> {
        match *self.asked.borrow() {
            Asked::ToSuspend(at) => Some(at.elapsed()).filter(|&since| since < 2 * RESUME_WINDOW),
            Asked::Nothing | Asked::ToStop => None,
        }
    }

    /// Whether one of a group's members has suspended itself. Where the system will not say who sent a signal,
    /// any counts but our own `STOP`.
    fn has_suspended_itself(&self, members: &[u32]) -> bool {
        let is_ours = *self.asked.borrow() == Asked::ToStop;
        members.iter().any(|&pid| {
            os::probe(pid).is_ok_and(|row| row.is_some_and(|row| row.suspended))
                && os::is_sending_a_signal(pid).unwrap_or(!is_ours)
        })
    }

    /// Deals with the signal that has suspended the leader.
    fn suspended(&self, leader: &Leader, signal: i32, in_stop: bool) {
        let group = leader.id().pid;
        match signal {
            // A stop suspends the tree on purpose before it kills, and so may a user.
            libc::SIGSTOP
                if in_stop
                    || self.since_asked().is_none()
                        && !self.has_suspended_itself(&members(leader)) =>
            {
                return;
            }
            libc::SIGTTIN | libc::SIGTTOU => {
                // It used the terminal from the background, and would be suspended again at once.
                if let Some(terminal) = leader.stdio().terminal() {
                    ignore(terminal.set_foreground(group), "the terminal has been hung up");
                }
            }
            _ if self.holders.load(Relaxed) > 0 && !in_stop => {
                self.is_held.send_replace(true);
                return;
            }
            _ => {}
        }
        self.note_signal(libc::SIGTSTP);
        resume(leader);
    }
}

/// Until the leader exits, resumes its group whenever it is suspended and nobody could type `fg`.
pub(crate) async fn keep_running(control: Control) -> Result<(), Errno> {
    let leader = control.leader();
    let Some(job) = leader.job() else { return Ok(()) };
    let (mut children, mut asked) = (signal(SignalKind::child())?, job.asked.subscribe());
    let (mut interval, mut slow_check) = (ACTIVE_CHECK, Some(Instant::now() + ACTIVE_CHECK));
    while leader.status()?.is_none() {
        let in_stop = control.stopping().is_some_and(|stop| stop.try_report().is_none());
        asked.mark_unchanged();
        let since_asked = job.since_asked().filter(|_| job.holders.load(Relaxed) == 0);
        let mut is_frozen = since_asked.is_some() && has_suspended_member(leader);
        if slow_check.is_some_and(|at| at <= Instant::now()) {
            let was_active = job.is_active.swap(false, Relaxed);
            interval = if was_active { ACTIVE_CHECK } else { LONGEST_CHECK.min(2 * interval) };
            let members = members(leader);
            slow_check = (was_active || members.len() > 1).then(|| Instant::now() + interval);
            is_frozen |= job.has_suspended_itself(&members);
        }
        // This comes second, so that the leader's own suspension is never taken for a member's.
        match leader.take_suspension()? {
            Some(signal) => job.suspended(leader, signal, in_stop),
            None if is_frozen && !in_stop && !*job.is_held.borrow() => resume(leader),
            None => {}
        }
        let next_check = since_asked.filter(|&since| since < RESUME_WINDOW);
        tokio::select! {
            Some(()) = children.recv() => {}
            _ = asked.changed() => {}
            () = sleep(FIRST_CHECK + next_check.unwrap_or_default() / 4), if next_check.is_some() => {}
            () = sleep_until(slow_check.unwrap_or_else(Instant::now)), if slow_check.is_some() => {}
            () = job.became_active.notified() => {
                let soon = Instant::now() + ACTIVE_CHECK;
                slow_check = Some(slow_check.map_or(soon, |at| at.min(soon)));
            }
        }
    }
    Ok(())
}

fn resume(leader: &Leader) {
    ignore(leader.signal_group(Signal::CONT), "the job has ended");
}

/// The members of the leader's group.
fn members(leader: &Leader) -> Vec<u32> {
    let (group, mut pids) = (leader.id().pid, Vec::new());
    if os::lists_children() {
        let mut unvisited = vec![if leader.is_our_child() { std::process::id() } else { group }];
        while let Some(pid) = unvisited.pop() {
            unvisited.extend(os::children(pid).unwrap_or_default());
            pids.push(pid);
        }
    } else {
        pids = report(os::all_pids(), "list processes").unwrap_or_default();
    }
    pids.retain(|&pid| os::group_of(pid) == Ok(group));
    pids
}

fn has_suspended_member(leader: &Leader) -> bool {
    // One that is hidden from us may be suspended too.
    members(leader)
        .into_iter()
        .any(|pid| os::probe(pid).map_or(true, |row| row.is_some_and(|row| row.suspended)))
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
    if os::own_session() == Some(std::process::id()) && os::give_up_terminal().is_err() {
        hang_up_group(foreground);
    }
    // These are the suspended jobs of a shell that has gone. Nothing else would ever resume them.
    let scan = leader.scan(&|_| false);
    let suspended =
        scan.running().filter(|row| row.suspended && Some(row.parent) == leader.adopter());
    let mut groups: Vec<_> = suspended.map(|row| row.group).collect();
    groups.sort_unstable();
    groups.dedup();
    groups.into_iter().filter(|&group| group != foreground).for_each(hang_up_group);
}

fn foreground_group(leader: &Leader) -> Option<u32> {
    leader.job().and_then(|_| leader.stdio().foreground_group())?.ok()
}

fn hang_up_group(group: u32) {
    if let Some(session) = os::own_session().filter(|&session| session != group) {
        for signal in [Signal::HUP, Signal::CONT] {
            ignore(kill_foreground(group, session, signal), "it is empty, or not of our session");
        }
    }
}
