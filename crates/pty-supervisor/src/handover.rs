//! Carrying on with a process whose supervisor has died.
//!
//! The first supervisor starts it with [`Spec::spawn_for_handover`], and gives its [`Descriptors`] to a
//! process that will outlast it. A successor gets them back, and calls [`Process::take_over`]. This takes
//! Linux 5.3, for pidfds.

use std::fmt::Debug;
use std::io::Write;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;

use exeunt_detached::{Runner, ignore};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::exit::ExitWatch;
use crate::launch::{self, Gate};
use crate::leader::Leader;
use crate::stdio::Stdio;
use crate::terminal::open_pty;
use crate::{
    Errno, GateError, Grouping, LaunchError, Mode, Process, ProcessId, Resource, Spec, WindowSize,
    job, os,
};

/// A wait status that is neither a code nor a signal.
const UNKNOWN_STATUS: i32 = 0xffff;

/// A supervisor's ends of a process. One that is absent counts as closed.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Descriptors {
    /// The master of its terminal.
    pub terminal: Option<OwnedFd>,
    /// The pipe to its standard input.
    pub stdin: Option<OwnedFd>,
    /// The pipe from its standard output.
    pub stdout: Option<OwnedFd>,
    /// The pipe from its standard error.
    pub stderr: Option<OwnedFd>,
    /// Its pidfd. There can be no handover without one.
    pub pidfd: Option<OwnedFd>,
    /// Lets it run its program. It is of no use once the spawn has returned.
    pub gate: Option<OwnedFd>,
}

/// The leader of a successor's session. It is a subreaper, and so the process's parent for as long as it lives.
///
/// It sends the successor `SIGCHLD` whenever it has news.
pub trait Subreaper: Debug + Send + Sync + 'static {
    /// Whether it still lives.
    fn is_running(&self) -> bool;

    /// The process's status, which it must have published before it reaps.
    fn exit_status(&self) -> Option<ExitStatus>;

    /// The signal that has suspended the process since the last call, if any has.
    fn take_suspension(&self) -> Option<i32>;

    /// Once it has died, the process's descendants that may have gone to another parent.
    fn lost_orphans(&self) -> Vec<ProcessId>;
}

/// A process that is to be [taken over](Process::take_over).
#[derive(Debug)]
pub struct Takeover {
    /// Which process it is.
    pub id: ProcessId,
    /// Whether it was started on a terminal.
    pub on_terminal: bool,
    /// [`OwnGroup`](Grouping::OwnGroup) if it is in the successor's session.
    pub grouping: Grouping,
    /// What is left of its descriptors.
    pub descriptors: Descriptors,
    /// Its parent.
    pub subreaper: Box<dyn Subreaper>,
}

/// A PTY that is the controlling terminal of a session whose leader is not to be the supervisor.
///
/// A process has the controlling terminal that its parent had at the fork. So the leader opens this first,
/// and then forks the supervisor, which passes it to [`Spec::session_terminal`].
#[derive(Debug, Clone)]
pub struct SessionTerminal {
    pub(crate) master: Arc<OwnedFd>,
    pub(crate) slave: Arc<OwnedFd>,
}

impl SessionTerminal {
    /// Opens one for the session that this process leads. It needs no runtime.
    ///
    /// # Errors
    /// If the system has no PTY to give, or this process leads no session or has a terminal already.
    pub fn open(size: impl Into<WindowSize>, mode: Mode) -> Result<Self, LaunchError> {
        let pty = open_pty(size.into(), mode)
            .and_then(|pty| rustix::process::ioctl_tiocsctty(&pty.user).map(|()| pty));
        let pty = pty.map_err(Errno::of).map_err(Resource::Terminal.denied())?;
        Ok(Self { master: pty.controller.into(), slave: pty.user.into() })
    }
}

impl Spec {
    /// As [`spawn_gated`](Self::spawn_gated), and `gate` also gets copies of the descriptors.
    ///
    /// # Errors
    /// As [`spawn_gated`](Self::spawn_gated).
    pub fn spawn_for_handover<E>(
        &self,
        runner: &Runner,
        gate: impl FnOnce(ProcessId, Descriptors) -> Result<(), E>,
    ) -> Result<Process, GateError<E>> {
        let child = launch::hold(self, runner, Gate::Caller)?;
        let descriptors = child.descriptors().map_err(Resource::Descriptors.denied())?;
        gate(child.id(), descriptors).map_err(GateError::Refused)?;
        Ok(child.release()?)
    }
}

impl Process {
    /// Supervises a process that was started with [`Spec::lead_session`], from within the same session. One
    /// that still waits at its gate is let through.
    ///
    /// Its status comes from the subreaper, or else from the kernel, which keeps it from Linux 6.15 on. If it is
    /// lost, the [`Exit`](crate::Exit) has neither a code nor a signal.
    ///
    /// # Errors
    /// If there is no pidfd, or a descriptor cannot be watched.
    pub fn take_over(process: Takeover, runner: &Runner) -> Result<Self, Errno> {
        let Takeover { id, on_terminal, grouping, mut descriptors, subreaper } = process;
        let pidfd = descriptors.pidfd.take().ok_or(Errno::new(libc::EBADF))?;
        let watch = ExitWatch::foreign(pidfd.try_clone()?)?;
        let gate = descriptors.gate.take();
        let stdio = Stdio::from_descriptors(descriptors, on_terminal)?;
        if let Some(gate) = gate {
            ignore(UnixStream::from(gate).write_all(&[1]), "it has passed the gate");
        }
        let leader = Leader::new(id, grouping, stdio, None, Some(job::Job::default()));
        Ok(launch::supervise(
            leader.with_parent(OtherParent { pidfd, subreaper }),
            watch,
            None,
            runner,
        ))
    }
}

/// What stands in for `waitid` when the leader is not our child.
#[derive(Debug)]
pub(crate) struct OtherParent {
    pidfd: OwnedFd,
    pub(crate) subreaper: Box<dyn Subreaper>,
}

impl OtherParent {
    /// `None` while it runs, and while it is a zombie whose status has yet to come from its parent.
    pub(crate) fn status(&self, id: ProcessId) -> Result<Option<ExitStatus>, Errno> {
        if !self.has_exited(Some(&Timespec::default()))? {
            return Ok(None);
        }
        // These come first, since the status is published and kept by the time of the reap.
        let (is_reaped, will_publish) =
            (os::find(id).map(|it| it.is_none()), self.subreaper.is_running());
        let published = self.subreaper.exit_status();
        if published.is_some() || will_publish && is_reaped != Ok(true) {
            return Ok(published);
        }
        let known = os::status_of_other(id, self.pidfd.as_fd());
        Ok(known.or((is_reaped != Ok(false)).then(|| ExitStatus::from_raw(UNKNOWN_STATUS))))
    }

    /// Waits for the exit, for that long or for good.
    pub(crate) fn has_exited(&self, timeout: Option<&Timespec>) -> Result<bool, Errno> {
        let mut watched = [PollFd::new(&self.pidfd, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut watched, timeout))
            .map(|ready| ready > 0)
            .map_err(Errno::of)
    }
}
