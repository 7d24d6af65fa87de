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
use crate::wire::{Broken, Inbound, Writer};

/// How much is kept of the end of its standard error.
const MAX_WORDS: usize = 2048;
/// How long one that has closed its output gets to exit, and one that is told to.
const EXIT_PATIENCE: Duration = Duration::from_secs(1);
/// How long its standard error is read after its exit. A shared master may hold that open for hours.
const LAST_WORDS: Duration = Duration::from_millis(50);

/// Dropping one ends its process, unless that has been [trusted](Self::trust_to_leave) to end.
/// The default is for a stream that has no process.
#[derive(Debug, Default)]
pub(crate) struct Carrier {
    child: Option<Child>,
    stderr: Option<ChildStderr>,
    words: Vec<u8>,
    /// How many of the words have been passed on.
    told: usize,
    is_trusted: bool,
    /// It leads a process group and is still connecting, so what it has started ends with it: the
    /// ssh of a jump host, or an askpass.
    ends_as_group: bool,
}

/// How a carrier ended. Its status is about the link, and never about a worker.
#[derive(Debug)]
pub(crate) struct End {
    /// Absent unless it ended by itself.
    pub status: Option<ExitStatus>,
    pub words: String,
}

impl Carrier {
    pub(super) fn spawn(
        mut command: Command,
        may_prompt: bool,
    ) -> io::Result<(Inbound, Writer, Self)> {
        if may_prompt {
            os::spare_the_keys_that_we_catch(&mut command);
        } else {
            os::away_from_terminal(&mut command);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|cause| {
            io::Error::other(format!("cannot run {:?}: {cause}", command.as_std().get_program()))
        })?;
        let pipes = child.stdout.take().zip(child.stdin.take());
        let (stdout, stdin) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        ignore(os::widen_pipe(&stdout), "a narrow pipe is only slower");
        let (stderr, child) = (child.stderr.take(), Some(child));
        let carrier = Self {
            child,
            stderr,
            words: Vec::new(),
            told: 0,
            is_trusted: false,
            ends_as_group: !may_prompt,
        };
        Ok((Inbound::new(stdout), Box::new(stdin), carrier))
    }

    /// A working transport ends once its input does. Killed, it would lose the last that it was
    /// sent, and any sessions of the user's that share its connection.
    pub(crate) fn trust_to_leave(&mut self) {
        (self.is_trusted, self.ends_as_group) = (true, false);
    }

    /// Keeps its standard error from filling up. Cancel-safe.
    pub(crate) async fn listen(&mut self) -> Infallible {
        while self.hear().await {}
        future::pending().await
    }

    /// As [`listen`](Self::listen). After `hush`, each line so far and to come is passed on.
    pub(super) async fn pass_on_words(
        &mut self,
        hush: Duration,
        mut to: impl FnMut(String),
    ) -> Infallible {
        let Err(_hushed) = timeout(hush, self.listen()).await;
        loop {
            while let Some(len) = memchr::memchr(b'\n', &self.words[self.told..]) {
                let line = String::from_utf8_lossy(&self.words[self.told..][..len]);
                to(line.trim_end().to_owned());
                self.told += len + 1;
            }
            if !self.hear().await {
                return future::pending().await;
            }
        }
    }

    /// Whether there may be more.
    async fn hear(&mut self) -> bool {
        let (Some(stderr), mut buffer) = (&mut self.stderr, [0; 512]) else { return false };
        let Ok(len @ 1..) = stderr.read(&mut buffer).await else { return false };
        self.words.extend_from_slice(&buffer[..len]);
        let excess = self.words.len().saturating_sub(MAX_WORDS);
        self.words.drain(..excess);
        self.told = self.told.saturating_sub(excess);
        true
    }

    /// Ends the process of a link that has broken.
    pub(crate) async fn end(mut self, broken: &Broken) -> End {
        self.is_trusted = false;
        let mut status = None;
        if let Broken::Closed | Broken::Io(_) = broken {
            status = self.exit().await;
        }
        ignore(timeout(LAST_WORDS, async { while self.hear().await {} }).await, "that is enough");
        self.terminate();
        if status.is_none()
            && self.exit().await.is_none()
            && let Some(child) = &mut self.child
        {
            ignore(child.start_kill(), "it may have ended just now");
        }
        End { status, words: String::from_utf8_lossy(&self.words).into_owned() }
    }

    async fn exit(&mut self) -> Option<ExitStatus> {
        timeout(EXIT_PATIENCE, self.child.as_mut()?.wait()).await.ok()?.ok()
    }

    /// Unlike a kill, this lets a prompt turn the terminal's echo back on.
    fn terminate(&self) {
        // A child has an id only until it is reaped, so the id is nobody else's.
        let pid = self.child.as_ref().and_then(Child::id).and_then(|id| Pid::from_raw(id as i32));
        let kill = if self.ends_as_group { kill_process_group } else { kill_process };
        for (pid, signal) in
            pid.into_iter().flat_map(|pid| [(pid, Signal::TERM), (pid, Signal::CONT)])
        {
            ignore(kill(pid, signal), "one that we may not signal ends with its input");
        }
    }
}

impl Drop for Carrier {
    fn drop(&mut self) {
        if !self.is_trusted {
            self.terminate();
        }
    }
}

impl End {
    /// What broke the link, in the transport's words where it had any.
    pub(crate) fn explain(&self, broken: &Broken) -> String {
        match (broken, one_line(&self.words), self.status) {
            (Broken::Closed, words, _) if !words.is_empty() => words,
            (Broken::Closed, _, Some(status)) => format!("the transport ended with {status}"),
            (_, words, _) if !words.is_empty() => format!("{broken}; {words}"),
            _ => broken.to_string(),
        }
    }
}

pub(super) fn one_line(text: &str) -> String {
    let is_prose = |line: &&str| line.contains(char::is_alphanumeric);
    Vec::from_iter(text.lines().map(str::trim).filter(is_prose)).join(" ")
}
