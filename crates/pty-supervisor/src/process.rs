//! The owner's handle on a running process.

mod after_exit;
mod forced;

use std::future::poll_fn;
use std::os::fd::BorrowedFd;
use std::pin::Pin;
use std::process::ExitStatus;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{fmt, io};

use crate::adoption::Adoption;
use crate::output::Multiplexer;
use crate::{Control, Errno, Exit, Input, Output, ProcessId, Stream};

/// A process that has been started and not yet reaped. Until then its pid cannot be reused.
///
/// **Dropping it** reaps it, and closes the streams that have not been [taken](Self::take_output). A
/// leader that is still running is first killed with its whole tree, at once, and a short-lived thread
/// does the waiting. What a leader that has exited left running is sent nothing.
pub struct Process {
    control: Control,
    input: Option<Input>,
    output: Multiplexer,
    taken: Vec<Stream>,
    stage: Stage,
    adoption: Option<Arc<Adoption>>,
}

enum Stage {
    /// The future is kept between calls, so that a read does not call `waitid`.
    Running(ExitFuture),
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

pub(crate) type ExitFuture =
    Pin<Box<dyn Future<Output = Result<Exit, ProcessError>> + Send + Sync>>;

pub(crate) fn exit_of(control: &Control) -> ExitFuture {
    let control = control.clone();
    Box::pin(async move { control.wait().await })
}

impl Process {
    pub(crate) fn new(control: Control, adoption: Option<Arc<Adoption>>) -> Self {
        let leader = control.leader();
        let input = leader.stdio().input().map(|_| Input::new(Arc::clone(leader)));
        let (output, stage) = (Multiplexer::new(leader.stdio()), Stage::Running(exit_of(&control)));
        Self { control, input, output, taken: Vec::new(), stage, adoption }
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

    /// One of its streams as an `AsyncRead`, once, if it has that stream.
    ///
    /// [`next`](Self::next) then delivers only the others and the exit, and does not wait for this
    /// one to be read. Read every stream one way or the other, or the process may block in a write.
    pub fn take_output(&mut self, stream: Stream) -> Option<Output> {
        self.control.leader().stdio().output(stream).filter(|_| !self.taken.contains(&stream))?;
        self.taken.push(stream);
        self.output.forget(stream);
        Some(Output::new(self.control(), stream))
    }

    /// Has `read` take the place of the system call for each of its outputs, so that it can `splice` them.
    ///
    /// The descriptor does not block. `read` must give the errors that the system call would, and not call
    /// back into this process.
    pub fn read_with(
        &mut self,
        read: impl Fn(Stream, BorrowedFd<'_>, &mut [u8]) -> io::Result<usize> + Clone + Send + 'static,
    ) {
        let errno =
            |error| rustix::io::Errno::from_io_error(&error).unwrap_or(rustix::io::Errno::BADMSG);
        for stream in Stream::ALL {
            if let Some(channel) = self.control.leader().stdio().output(stream) {
                let read = read.clone();
                channel
                    .read_with(Box::new(move |fd, buffer| read(stream, fd, buffer).map_err(errno)));
            }
        }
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
        self.output.yield_if_due().await;
        poll_fn(|cx| self.poll_next(cx, buffer)).await.transpose()
    }

    pub(crate) fn poll_next(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<Option<Result<Event, ProcessError>>> {
        if buffer.is_empty() {
            return Poll::Ready(Some(Err(ProcessError::EmptyBuffer)));
        }
        let stdio = self.control.leader().stdio();
        loop {
            match &mut self.stage {
                // The exit is looked for first, or a descendant's flood would hide it.
                Stage::Running(exit) => match exit.as_mut().poll(cx) {
                    Poll::Ready(exit) => self.stage = Stage::Draining(exit),
                    Poll::Pending => {
                        let read = ready!(self.output.poll_read(stdio, cx, buffer));
                        self.control.leader().job().inspect(|job| job.note_activity());
                        return Poll::Ready(Some(read));
                    }
                },
                Stage::Draining(Ok(exit)) if !self.control.last_stop_is(exit.stop.as_ref()) => {
                    self.output.restart_drain();
                    self.stage = Stage::Running(exit_of(&self.control));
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
        self.control.leader().close_output(stream);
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

    /// Waits for the exit, frees the pid and closes the streams. Unread output is lost, except in
    /// a stream that has been [taken](Self::take_output).
    ///
    /// # Errors
    /// If the leader cannot be observed.
    pub async fn reap(self) -> Result<ExitStatus, ProcessError> {
        let Exit { status, .. } = self.wait().await?;
        self.control.leader().try_reap().map_err(ProcessError::Unobservable)?;
        Ok(status)
    }
}

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Process").field("id", &self.id()).finish_non_exhaustive()
    }
}
