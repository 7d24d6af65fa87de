//! The owner's handle on a running process.

mod after_exit;

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::process::ExitStatus;
use std::sync::Arc;
use std::task::{Context, Poll};

use exeunt_detached::report;

use crate::adoption::Adoption;
use crate::leader::Leader;
use crate::output::Output;
use crate::stop::Batch;
use crate::{Control, Errno, Exit, Input, ProcessId, Stream, job, os};

/// A process that has been started and not yet reaped. Until then its pid cannot be reused.
///
/// **Dropping it** closes its streams and reaps it. A leader that is still running is first killed
/// with its whole tree, at once, and a short-lived thread does the waiting. What a leader that has
/// exited left running is sent nothing.
pub struct Process {
    control: Control,
    input: Option<Input>,
    output: Output,
    stage: Stage,
    adoption: Option<Arc<Adoption>>,
}

enum Stage {
    /// The future is kept between calls, so that a read does not call `waitid`.
    Running(Pin<Box<dyn Future<Output = Result<Exit, ProcessError>> + Send + Sync>>),
    Draining(Result<Exit, ProcessError>),
    Over,
}

/// What a process has done.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// It wrote something.
    Output {
        /// Where it wrote.
        stream: Stream,
        /// How many bytes are at the start of the buffer. Never zero.
        len: usize,
    },
    /// The leader has exited, and all that it wrote has been delivered. It is not yet reaped.
    Exited(Exit),
}

/// A process could not be read or observed. Neither is an exit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what its fields mean")]
pub enum ProcessError {
    /// One stream failed and is read no further. The others, and the exit, are still to come.
    #[error("cannot read {stream}: {errno}")]
    Read { stream: Stream, errno: Errno },
    /// The exit will never be known. `ECHILD` means that other code in this process reaped it.
    #[error("cannot observe the process: {0}")]
    Unobservable(Errno),
    /// The buffer has no room for even one byte. Nothing has changed.
    #[error("cannot read into an empty buffer")]
    EmptyBuffer,
}

impl Stage {
    fn running(control: &Control) -> Self {
        let control = control.clone();
        Self::Running(Box::pin(async move { control.wait().await }))
    }
}

impl Process {
    pub(crate) fn new(control: Control, adoption: Option<Arc<Adoption>>) -> Self {
        let leader = control.leader();
        let input = leader.stdio().input().map(|_| Input { leader: Arc::clone(leader) });
        let (output, stage) = (Output::new(leader.stdio()), Stage::running(&control));
        Self { control, input, output, stage, adoption }
    }

    /// The leader's pid.
    pub fn pid(&self) -> u32 {
        self.id().pid
    }

    /// The leader's pid and start time.
    pub fn id(&self) -> ProcessId {
        self.control.id()
    }

    /// A handle with which to signal, resize or stop it.
    pub fn control(&self) -> Control {
        self.control.clone()
    }

    /// Its standard input, once, if that is a PTY or [`Stdin::Piped`](crate::Stdin::Piped).
    pub fn take_input(&mut self) -> Option<Input> {
        self.input.take()
    }

    /// Waits for output, which it puts in `buffer`, or for the exit. After the exit: `None`.
    ///
    /// The exit comes once, after the leader's last output. It does not wait for descendants that
    /// hold the streams open: see [`next_after_exit`](Self::next_after_exit). It is held back while
    /// a stop runs, and carries that stop's report.
    ///
    /// Cancel-safe. While nobody calls this, a process that writes blocks on a full kernel buffer.
    ///
    /// # Errors
    /// See [`ProcessError`]. It is sound to call this again after any of them.
    pub async fn next(&mut self, buffer: &mut [u8]) -> Result<Option<Event>, ProcessError> {
        if buffer.is_empty() {
            return Err(ProcessError::EmptyBuffer);
        }
        self.output.yield_if_due().await;
        poll_fn(|cx| self.poll_next(cx, buffer)).await.transpose()
    }

    fn poll_next(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<Option<Result<Event, ProcessError>>> {
        let stdio = self.control.leader().stdio();
        loop {
            match &mut self.stage {
                // The exit is looked for first, or a descendant's flood would hide it.
                Stage::Running(exit) => match exit.as_mut().poll(cx) {
                    Poll::Ready(exit) => self.stage = Stage::Draining(exit),
                    Poll::Pending => {
                        return self.output.poll_read(stdio, cx, buffer).map(Some);
                    }
                },
                Stage::Draining(Ok(exit)) if !self.control.last_stop_is(exit.stop.as_ref()) => {
                    self.output.restart_drain();
                    self.stage = Stage::running(&self.control);
                }
                Stage::Draining(exit) => {
                    if let Some(output) = self.output.drain(stdio, buffer) {
                        return Poll::Ready(Some(output));
                    }
                    let exited = exit.clone().map(Event::Exited);
                    self.stage = Stage::Over;
                    return Poll::Ready(Some(exited));
                }
                Stage::Over => return Poll::Ready(None),
            }
        }
    }

    /// Closes our end of a stream, and loses what is unread in it. The next write to a pipe gets
    /// `SIGPIPE`; a terminal is hung up. A stream that the process does not have is left at that.
    pub fn close_output(&mut self, stream: Stream) {
        if stream == Stream::Terminal {
            job::forward_hang_up(self.control.leader());
        }
        self.control.leader().stdio().close_output(stream);
    }

    /// Waits for the exit without reading. See [`Control::wait`].
    ///
    /// # Errors
    /// If the leader cannot be observed.
    pub async fn wait(&self) -> Result<Exit, ProcessError> {
        self.control.wait().await
    }

    /// Lists the descendants that have not been seen to end, except the subtrees for whose roots
    /// `spare` is true. Put them in a [`Tree`](crate::Tree) to end them after the reap.
    ///
    /// With [`adopt_orphans`](crate::Spec::adopt_orphans), an exit that left nothing running is
    /// known as such without reading the process table.
    ///
    /// # Errors
    /// If none was found but the process table could not be read in full.
    pub fn survivors(&self, spare: impl Fn(ProcessId) -> bool) -> Result<Vec<ProcessId>, Errno> {
        self.control.leader().survivors(&spare)
    }

    /// Waits for the exit, frees the pid and closes the streams. Unread output is lost.
    ///
    /// # Errors
    /// If the leader cannot be observed.
    pub async fn reap(self) -> Result<ExitStatus, ProcessError> {
        let Exit { status, .. } = self.wait().await?;
        self.control.leader().try_reap().map_err(ProcessError::Unobservable)?;
        Ok(status)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let leader = self.control.leader();
        // If the reap fails, the pid may have been reused, so nothing is killed.
        if leader.try_reap() == Ok(None) {
            let mut batch = Batch::default();
            batch.begin_by_force(Arc::<Leader>::clone(leader));
            let (leader, adoption) = (Arc::clone(leader), self.adoption.take());
            let reap = move || {
                os::wait_for_exit(leader.id().pid)?;
                leader.try_reap().map(|_| drop(adoption))
            };
            let reaping = batch.run_without_runtime(self.control.runner(), reap);
            report(reaping, "reap a dropped process");
        }
        leader.stdio().close();
    }
}

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Process").field("id", &self.id()).finish_non_exhaustive()
    }
}
