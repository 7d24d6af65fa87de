//! The process that carries a link, and what it says on its standard error.

use std::convert::Infallible;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use std::{future, io};

use exeunt_detached::ignore;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, Command};
use tokio::time::timeout;

use crate::os;
use crate::wire::{Inbound, StreamError, Writer};

/// How much is kept of the end of its standard error.
const MAX_STDERR: usize = 2048;
/// How long the process gets to exit after it closes its output, or after `SIGTERM`.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);
/// How long its standard error is read after its exit. A shared master may hold that open for hours.
const STDERR_TIMEOUT: Duration = Duration::from_millis(50);

/// Dropping this ends the process, unless it has been [detached](Self::detach).
/// The default is for a stream that has no process.
#[derive(Debug, Default)]
pub(crate) struct TransportProcess {
    child: Option<Child>,
    stderr: Option<ChildStderr>,
    stderr_tail: Vec<u8>,
    /// How many bytes of that have been forwarded.
    forwarded: usize,
    is_detached: bool,
    /// It leads a process group and is still connecting, so what it has started ends with it: the
    /// ssh of a jump host, or an askpass.
    ends_as_group: bool,
}

/// How a transport's process ended. Its status is about the link, and never about a worker.
#[derive(Debug)]
pub(crate) struct End {
    /// Absent unless it ended by itself.
    pub status: Option<ExitStatus>,
    pub stderr_tail: String,
}

impl TransportProcess {
    pub(super) fn spawn(
        mut command: Command,
        may_prompt: bool,
    ) -> io::Result<(Inbound, Writer, Self)> {
        if may_prompt {
            os::block_signals_we_catch(&mut command);
        } else {
            os::detach_from_terminal(&mut command);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|cause| {
            io::Error::other(format!("cannot run {:?}: {cause}", command.as_std().get_program()))
        })?;
        let pipes = child.stdout.take().zip(child.stdin.take());
        let (stdout, stdin) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        ignore(os::widen_pipe(&stdout), "a narrow pipe is only slower");
        let (stderr, child) = (child.stderr.take(), Some(child));
        let process = Self {
            child,
            stderr,
            stderr_tail: Vec::new(),
            forwarded: 0,
            is_detached: false,
            ends_as_group: !may_prompt,
        };
        Ok((Inbound::new(stdout), Box::new(stdin), process))
    }

    /// Leaves the process to exit when its input closes. Killing it would lose the last bytes sent,
    /// and any sessions of the user's that share its connection.
    pub(crate) fn detach(&mut self) {
        (self.is_detached, self.ends_as_group) = (true, false);
    }

    /// Keeps its standard error from filling up. Cancel-safe.
    pub(crate) async fn drain_stderr(&mut self) -> Infallible {
        while self.read_stderr().await {}
        future::pending().await
    }

    /// As [`drain_stderr`](Self::drain_stderr). After `delay`, each line so far and to come is passed on.
    pub(super) async fn forward_stderr(
        &mut self,
        delay: Duration,
        mut to: impl FnMut(String),
    ) -> Infallible {
        let Err(_elapsed) = timeout(delay, self.drain_stderr()).await;
        loop {
            while let Some(len) = memchr::memchr(b'\n', &self.stderr_tail[self.forwarded..]) {
                let line = String::from_utf8_lossy(&self.stderr_tail[self.forwarded..][..len]);
                to(line.trim_end().to_owned());
                self.forwarded += len + 1;
            }
            if !self.read_stderr().await {
                return future::pending().await;
            }
        }
    }

    /// Reads some of its standard error, and says whether there may be more.
    async fn read_stderr(&mut self) -> bool {
        let (Some(stderr), mut buffer) = (&mut self.stderr, [0; 512]) else { return false };
        let Ok(len @ 1..) = stderr.read(&mut buffer).await else { return false };
        self.stderr_tail.extend_from_slice(&buffer[..len]);
        let excess = self.stderr_tail.len().saturating_sub(MAX_STDERR);
        self.stderr_tail.drain(..excess);
        self.forwarded = self.forwarded.saturating_sub(excess);
        true
    }

    /// Ends the process of a link that has broken.
    pub(crate) async fn end(mut self, broken: &StreamError) -> End {
        self.is_detached = false;
        let mut status = None;
        if let StreamError::Closed | StreamError::Io(_) = broken {
            status = self.exit().await;
        }
        ignore(
            timeout(STDERR_TIMEOUT, async { while self.read_stderr().await {} }).await,
            "that is enough",
        );
        self.terminate();
        if status.is_none()
            && self.exit().await.is_none()
            && let Some(child) = &mut self.child
        {
            ignore(child.start_kill(), "it may have ended just now");
        }
        End { status, stderr_tail: String::from_utf8_lossy(&self.stderr_tail).into_owned() }
    }

    async fn exit(&mut self) -> Option<ExitStatus> {
        timeout(EXIT_TIMEOUT, self.child.as_mut()?.wait()).await.ok()?.ok()
    }

    /// Unlike a kill, this lets a prompt turn the terminal's echo back on.
    fn terminate(&self) {
        // A child has an id only until it is reaped, so the id is nobody else's.
        let pid = self.child.as_ref().and_then(Child::id).and_then(|id| Pid::from_raw(id as i32));
        let kill = if self.ends_as_group { kill_process_group } else { kill_process };
        let Some(pid) = pid else { return };
        for signal in [Signal::TERM, Signal::CONT] {
            ignore(kill(pid, signal), "one that we may not signal ends with its input");
        }
    }
}

impl Drop for TransportProcess {
    fn drop(&mut self) {
        if !self.is_detached {
            self.terminate();
        }
    }
}

impl End {
    /// Why the link broke, with the transport's error output if there was any.
    pub(crate) fn explain(&self, broken: &StreamError) -> String {
        match (broken, one_line(&self.stderr_tail), self.status) {
            (StreamError::Closed, stderr_tail, _) if !stderr_tail.is_empty() => stderr_tail,
            (StreamError::Closed, _, Some(status)) => format!("the transport ended with {status}"),
            (_, stderr_tail, _) if !stderr_tail.is_empty() => format!("{broken}; {stderr_tail}"),
            _ => broken.to_string(),
        }
    }
}

pub(super) fn one_line(text: &str) -> String {
    let is_prose = |line: &&str| line.contains(char::is_alphanumeric);
    Vec::from_iter(text.lines().map(str::trim).filter(is_prose)).join(" ")
}
