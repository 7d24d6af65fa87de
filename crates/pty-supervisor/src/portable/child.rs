//! Waiting for a child, and ending its tree, with calls that block.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use exeunt_detached::{Owner, report};
use parking_lot::Mutex;
use portable_pty::ChildKiller;

use crate::leader::Leader;
use crate::stop::Batch;
use crate::{Errno, Sent, Signal, SignalError, StopOptions, StopReport};

/// What `spawn_command` returns. Downcast to it for what portable-pty's traits lack.
///
/// Dropping it leaves the process running, as portable-pty does. A thread then waits to reap it.
///
/// ```
/// use exeunt_pty_supervisor::{Signal, portable};
/// use portable_pty::{CommandBuilder, PtySize};
///
/// # fn main() -> anyhow::Result<()> {
/// let pair = portable::native_pty_system().openpty(PtySize::default())?;
/// let mut child: Box<dyn portable_pty::Child> = pair.slave.spawn_command(CommandBuilder::new("cat"))?;
/// if let Some(child) = child.downcast_ref::<portable::Child>() {
///     child.signal(Signal::INT)?;
/// }
/// assert_eq!(child.wait()?.signal(), Some("SIGINT"));
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct Child(Killer);

#[derive(Debug, Clone)]
struct Killer {
    leader: Arc<Leader>,
    /// Held during a stop and during the reap. The stop finds the tree by the leader's pid.
    pid_in_use: Arc<Mutex<()>>,
}

impl Child {
    /// The time that `kill` leaves between `TERM` and `KILL`. portable-pty leaves as much.
    pub const KILL_GRACE: Duration = Duration::from_millis(200);

    pub(super) fn new(leader: Leader) -> Self {
        Self(Killer { leader: Arc::new(leader), pid_in_use: Arc::default() })
    }

    /// The wait status if it has exited, with the signal's number. This reaps nothing.
    pub fn status(&self) -> Result<Option<ExitStatus>, Errno> {
        self.0.leader.status()
    }

    /// See [`Control::signal`](crate::Control::signal).
    pub fn signal(&self, signal: Signal) -> Result<Sent, SignalError> {
        self.0.leader.signal(signal)
    }

    /// As [`Control::stop`](crate::Control::stop), but this blocks until the stop is over.
    pub fn stop(&self, options: StopOptions) -> Result<StopReport, SignalError> {
        self.0.stop(options)
    }

    /// See [`Control::fail_kill`](crate::Control::fail_kill).
    #[cfg(feature = "fault-injection")]
    pub fn fail_kill(&self, after: usize, errno: Errno) {
        self.0.leader.seam.force(after, errno);
    }
}

impl Killer {
    fn stop(&self, options: StopOptions) -> Result<StopReport, SignalError> {
        let _pid_guard = self.pid_in_use.lock();
        self.leader.check_stoppable()?;
        let mut batch = Batch::default();
        let stopping = batch.begin(Arc::<Leader>::clone(&self.leader), options)?;
        batch.run_blocking();
        Ok(stopping.try_report().unwrap_or_else(|| stopping.cut_short()))
    }

    /// Gives `None` while a stop runs, so that an exit is never reported before its tree has gone.
    fn try_reap(&self) -> Result<Option<ExitStatus>, Errno> {
        self.pid_in_use.try_lock().map_or(Ok(None), |_pid_guard| self.leader.try_reap())
    }

    fn reap(&self) -> Result<ExitStatus, Errno> {
        loop {
            self.leader.block_until_exit()?;
            let _pid_guard = self.pid_in_use.lock();
            if let Some(status) = self.leader.try_reap()? {
                return Ok(status);
            }
        }
    }
}

impl ChildKiller for Killer {
    /// A first signal that fails is a [`SignalError`] inside the `io::Error`.
    fn kill(&mut self) -> io::Result<()> {
        match self.stop(StopOptions::new().grace(Child::KILL_GRACE)) {
            Ok(report) if report.is_complete() => Ok(()),
            Ok(report) => Err(io::Error::other(report.to_string())),
            Err(refusal) => Err(io::Error::new(io::Error::from(refusal.errno).kind(), refusal)),
        }
    }

    fn clone_killer(&self) -> Box<dyn ChildKiller + Send + Sync> {
        Box::new(self.clone())
    }
}

impl ChildKiller for Child {
    fn kill(&mut self) -> io::Result<()> {
        self.0.kill()
    }

    fn clone_killer(&self) -> Box<dyn ChildKiller + Send + Sync> {
        self.0.clone_killer()
    }
}

impl portable_pty::Child for Child {
    fn try_wait(&mut self) -> io::Result<Option<portable_pty::ExitStatus>> {
        Ok(self.0.try_reap()?.map(portable_status))
    }

    fn wait(&mut self) -> io::Result<portable_pty::ExitStatus> {
        Ok(portable_status(self.0.reap()?))
    }

    fn process_id(&self) -> Option<u32> {
        Some(self.0.leader.id().pid)
    }
}

/// A signal goes by its name, which parses as a [`Signal`]. portable-pty gives the C library's
/// description, which depends on the platform and the locale.
fn portable_status(status: ExitStatus) -> portable_pty::ExitStatus {
    match status.signal() {
        Some(signal) => portable_pty::ExitStatus::with_signal(&Signal::name_of(signal)),
        None => status.into(),
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // An error means that other code has reaped it.
        if self.0.try_reap() == Ok(None) {
            let (child, runner) = (self.0.clone(), Owner::new("portable-pty").runner());
            let reaping =
                runner.run_thread("reap a dropped child", move |_| child.reap().map(drop));
            report(reaping, "reap a dropped child");
        }
    }
}
