//! Acting on a process from anywhere, while its owner reads it.

use std::sync::Arc;

use exeunt_detached::Runner;
use parking_lot::Mutex;

use crate::exit::ExitWatch;
use crate::leader::Leader;
use crate::stop::{Batch, Stoppable};
use crate::terminal::Terminal;
use crate::{
    Errno, Exit, LeaderState, Mode, ProcessError, ProcessId, Sent, Signal, SignalError,
    StopOptions, StopReport, Stopping, WindowSize, os,
};

/// Signals, resizes, checks and stops one process. Clones are cheap, and dropping one does nothing.
/// It may outlive the [`Process`](crate::Process), and then sends nothing.
#[derive(Debug, Clone)]
pub struct Control(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    leader: Arc<Leader>,
    watch: ExitWatch,
    runner: Runner,
    /// Locked across a stop's first signal, so whoever sees the exit that it causes sees the stop.
    stop: Mutex<Option<Stopping>>,
}

/// A terminal or an input pipe could not be reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ControlError {
    /// The process runs on pipes.
    #[error("the process has no terminal")]
    NoTerminal,
    /// Its input is not ours to write, or has been closed.
    #[error("the process has no open input")]
    NoInput,
    /// The call failed. `EBADF` means that the terminal has been closed.
    #[error("cannot reach the process's terminal or input: {0}")]
    Failed(#[from] Errno),
}

impl Control {
    pub(crate) fn new(leader: Leader, watch: ExitWatch, runner: Runner) -> Self {
        Self(Arc::new(Shared { leader: Arc::new(leader), watch, runner, stop: Mutex::default() }))
    }

    /// The leader: the process that was spawned.
    pub fn id(&self) -> ProcessId {
        self.0.leader.id()
    }

    /// Checks whether the leader has exited, without reaping it.
    pub fn look(&self) -> LeaderState {
        self.0.leader.look()
    }

    /// Signals the job in the foreground: the terminal's foreground group as it is now; else the
    /// group that a child on pipes was started in, if that is its own; else the leader.
    ///
    /// # Errors
    /// If the kill failed, whatever the errno, or the leader has been reaped. Nothing changes.
    pub fn signal(&self, signal: Signal) -> Result<Sent, SignalError> {
        self.0.leader.signal(signal)
    }

    /// Ends the leader and all its descendants: sends `TERM`, waits for the grace, and kills the rest.
    ///
    /// The leader has been sent `TERM` when this returns, unless it
    /// [had ended](Stopping::leader_had_ended). The rest runs on the runner, and needs Tokio's
    /// timers. A later call joins this stop and its options are not used; only a stop that has
    /// ended incomplete is begun anew.
    ///
    /// Go on reading meanwhile, or a process that writes as it ends may block until it is killed.
    ///
    /// # Errors
    /// If the first signal to a live leader failed, or the leader has been reaped and its orphans
    /// are not [adopted](crate::Process::reap_leader). The call then has no effect.
    pub fn stop(&self, options: StopOptions) -> Result<Stopping, SignalError> {
        let mut batch = Batch::default();
        let stopping = self.stop_in(&mut batch, options)?;
        batch.run(&self.0.runner);
        Ok(stopping)
    }

    /// The latest stop, if one has begun. It may be over.
    pub fn stopping(&self) -> Option<Stopping> {
        self.0.stop.lock().clone()
    }

    pub(crate) fn stop_in(
        &self,
        batch: &mut Batch,
        options: StopOptions,
    ) -> Result<Stopping, SignalError> {
        let mut slot = self.0.stop.lock();
        if let Some(stopping) = slot.as_ref().filter(|stopping| stopping.is_joinable()) {
            return Ok(stopping.clone());
        }
        self.0.leader.check_stoppable()?;
        let stopping = batch.begin(Arc::<Leader>::clone(&self.0.leader), options)?;
        Ok(slot.insert(stopping).clone())
    }

    /// Waits until the leader has exited and no stop is running. This reads nothing and reaps
    /// nothing, and [`Process::next`](crate::Process::next) still delivers the exit. Cancel-safe.
    ///
    /// # Errors
    /// If the leader cannot be observed, as when other code in this process has reaped it.
    pub async fn wait(&self) -> Result<Exit, ProcessError> {
        let status = self.0.watch.wait(&self.0.leader).await.map_err(ProcessError::Unobservable)?;
        let stop = match self.stopping() {
            Some(stopping) => Some(stopping.wait().await),
            None => None,
        };
        Ok(Exit { status, stop })
    }

    /// Sets the terminal's size. If it has changed, the foreground group gets `SIGWINCH`.
    ///
    /// # Errors
    /// If there is no terminal, or it has been closed.
    pub fn resize(&self, size: impl Into<WindowSize>) -> Result<(), ControlError> {
        Ok(self.terminal()?.resize(size.into())?)
    }

    /// How the terminal treats its input now. Programs change that as they run.
    ///
    /// # Errors
    /// If there is no terminal, or it has been closed.
    pub fn mode(&self) -> Result<Mode, ControlError> {
        Ok(self.terminal()?.editing()?.mode)
    }

    /// How many bytes of input the process could read now. A canonical terminal counts only
    /// whole lines, and any terminal at most 4,095 bytes; zero on a raw one means all is read.
    ///
    /// # Errors
    /// If there is no terminal and no open input pipe.
    pub fn unread_input(&self) -> Result<u64, ControlError> {
        let stdio = self.0.leader.stdio();
        let unread = match stdio.terminal() {
            Some(terminal) => Some(terminal.unread_input().map(Option::unwrap_or_default)),
            None => stdio.input().and_then(|pipe| pipe.call(os::unread_in_pipe)),
        };
        Ok(unread.ok_or(ControlError::NoInput)??)
    }

    /// Whether a read of the terminal would block, since all whole lines and ends of file have been read.
    ///
    /// # Errors
    /// If there is no terminal, or it has been closed.
    pub fn input_is_drained(&self) -> Result<bool, ControlError> {
        Ok(self.terminal()?.unread_input()?.is_none())
    }

    /// Lets `after` kills through, and makes the next one fail with `errno`. The choice of target,
    /// the check of the leader and the error are the real ones.
    #[cfg(feature = "fault-injection")]
    pub fn fail_kill(&self, after: usize, errno: Errno) {
        self.0.leader.seam.force(after, errno);
    }

    fn terminal(&self) -> Result<&Terminal, ControlError> {
        self.0.leader.stdio().terminal().ok_or(ControlError::NoTerminal)
    }

    pub(crate) fn leader(&self) -> &Arc<Leader> {
        &self.0.leader
    }

    pub(crate) fn runner(&self) -> &Runner {
        &self.0.runner
    }

    /// Whether `report` is from the latest stop, with no other begun since.
    pub(crate) fn last_stop_is(&self, report: Option<&StopReport>) -> bool {
        match self.stopping() {
            Some(stopping) => report.is_some() && stopping.try_report().as_ref() == report,
            None => true,
        }
    }
}
