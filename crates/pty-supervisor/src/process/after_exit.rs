//! After the leader's exit: the output that its descendants still write, and their end.

use std::future::poll_fn;
use std::process::ExitStatus;
use std::time::Duration;

use exeunt_detached::report;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use super::{Stage, exit_of};
use crate::{Control, Errno, Event, Process, ProcessError, ProcessId, job};

/// How often the tree is scanned when no `SIGCHLD` will report its end.
const COUNT_INTERVAL: Duration = Duration::from_secs(1);

impl Process {
    /// Whether some process still has the other end of an output open.
    ///
    /// Call this only after the exit: from here on, a terminal that is closed counts as ended even
    /// if it is opened again.
    pub fn output_is_held(&self) -> bool {
        self.control.leader().stdio().output_is_held()
    }

    /// After the exit, waits for what descendants write. `None` once every stream has ended.
    ///
    /// Cancel-safe.
    ///
    /// # Errors
    /// As [`next`](Self::next).
    pub async fn next_after_exit(
        &mut self,
        buffer: &mut [u8],
    ) -> Result<Option<Event>, ProcessError> {
        if buffer.is_empty() {
            return Err(ProcessError::EmptyBuffer);
        }
        let stdio = self.control.leader().stdio();
        stdio.release_child_end();
        self.output.yield_if_due().await;
        poll_fn(|cx| self.output.poll_read_to_end(stdio, cx, buffer)).await.transpose()
    }

    /// Has [`next`](Self::next) deliver what is waiting in the streams, and then the exit once more.
    /// If a stop is running, that includes all that is written until it is over.
    pub fn drain_again(&mut self) {
        self.output.restart_drain();
        self.stage = Stage::Running(exit_of(&self.control));
    }

    /// With [`Spec::lead_session`](crate::Spec::lead_session), hangs up the foreground group and any
    /// suspended jobs of an exited leader. What survives that can still write to the terminal.
    pub fn end_session(&self) {
        let leader = self.control.leader();
        if leader.job().is_some() && !leader.has_no_descendants() {
            job::end_session(leader);
        }
    }

    /// As [`reap`](Self::reap), but the outputs stay open and orphans are still
    /// [adopted](crate::Spec::adopt_orphans). [`Control::stop`] then ends those.
    ///
    /// # Errors
    /// If the leader cannot be observed.
    pub async fn reap_leader(&self) -> Result<ExitStatus, ProcessError> {
        let status = self.wait().await?.status;
        self.control.leader().try_reap().map_err(ProcessError::Unobservable)?;
        self.control.leader().stdio().close_input();
        Ok(status)
    }
}

impl Control {
    /// After the leader's exit, waits until all its descendants have been seen to end, except the
    /// subtrees for whose roots `spare` is true. A scan that fails is repeated.
    ///
    /// Cancel-safe. This installs a handler for `SIGCHLD`.
    pub async fn wait_for_descendants(&self, spare: impl Fn(ProcessId) -> bool) {
        let leader = self.leader();
        let exits = signal(SignalKind::child()).map_err(Errno::from);
        let mut exits = report(exits, "listen for SIGCHLD");
        loop {
            let will_be_told = leader.has_running_orphan(&spare) && exits.is_some();
            if !will_be_told && leader.survivors(&spare).is_ok_and(|left| left.is_empty()) {
                return;
            }
            tokio::select! {
                Some(()) = async { exits.as_mut()?.recv().await } => {}
                () = sleep(COUNT_INTERVAL), if !will_be_told => {}
                else => sleep(COUNT_INTERVAL).await,
            }
        }
    }
}
