//! A child's exit, and waiting for it.

use std::os::fd::OwnedFd;
use std::process::ExitStatus;
use std::time::Duration;

use exeunt_sys::Backoff;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::signal::unix::{SignalKind, signal};

use crate::leader::Leader;
use crate::{Errno, StopReport, os};

/// How a leader ended. Whether it was asked to is a separate fact from its status.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Exit {
    /// The wait status: a code, or a signal.
    pub status: ExitStatus,
    /// How the stop went, if one had begun.
    pub stop: Option<StopReport>,
}

/// Wakes when the child may have exited. The status itself always comes from `waitid`.
#[derive(Debug)]
pub(crate) enum ExitWatch {
    /// A pidfd, which leaves the caller's signal handlers alone.
    Descriptor(AsyncFd<OwnedFd>),
    /// `SIGCHLD`, where there are no pidfds.
    Signal,
    /// The pidfd of another's child, whose status may be known only some time after it is ready.
    Foreign(AsyncFd<OwnedFd>),
}

impl ExitWatch {
    pub(crate) fn new(pid: u32) -> Result<Self, Errno> {
        match os::pidfd(pid)? {
            Some(fd) => os::register(fd, Interest::READABLE).map(Self::Descriptor),
            // Listening once now turns a failure to listen into a failure to launch.
            None => Ok(signal(SignalKind::child()).map(|_| Self::Signal)?),
        }
    }

    pub(crate) fn foreign(pidfd: OwnedFd) -> Result<Self, Errno> {
        os::register(pidfd, Interest::READABLE).map(Self::Foreign)
    }

    /// Waits for the exit, and leaves the child unreaped.
    pub(crate) async fn wait(&self, leader: &Leader) -> Result<ExitStatus, Errno> {
        match self {
            Self::Descriptor(pidfd) => loop {
                let mut readiness = pidfd.readable().await?;
                match leader.status()? {
                    Some(status) => return Ok(status),
                    // A debugger is told of the exit first. We are woken again when it detaches.
                    None => readiness.clear_ready(),
                }
            },
            Self::Foreign(pidfd) => {
                let mut pauses = Backoff::new(Duration::from_millis(1), Duration::from_secs(1));
                loop {
                    pidfd.readable().await?.retain_ready();
                    match leader.status()? {
                        Some(status) => return Ok(status),
                        None => tokio::time::sleep(pauses.next_delay()).await,
                    }
                }
            }
            Self::Signal => {
                let mut exits = signal(SignalKind::child())?;
                loop {
                    if let Some(status) = leader.status()? {
                        return Ok(status);
                    }
                    exits.recv().await.ok_or(Errno::new(libc::ECANCELED))?;
                }
            }
        }
    }
}
