//! Reading a process's streams fairly, and draining them after its exit.

use std::fmt;
use std::task::{Context, Poll};

use crate::channel::Channel;
use crate::stdio::Stdio;
use crate::{Errno, Event, ProcessError};

/// After reading this much without a pause, we let the runtime's other tasks have a turn.
const BYTES_PER_TURN: usize = 64 * 1024;

/// The most that is read from a PTY after the exit. A PTY cannot say how much it holds, but that
/// is at most 68 KiB, so the rest can only be a descendant's flood.
const MAX_TERMINAL_DRAIN: usize = 256 * 1024;

/// Where output came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Stream {
    /// The PTY, which carries standard output and standard error together.
    Terminal,
    /// The standard output pipe.
    Stdout,
    /// The standard error pipe.
    Stderr,
}

impl Stream {
    pub(crate) const ALL: [Self; 3] = [Self::Terminal, Self::Stdout, Self::Stderr];
}

impl fmt::Display for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Terminal => "the terminal",
            Self::Stdout => "standard output",
            Self::Stderr => "standard error",
        })
    }
}

#[derive(Debug)]
pub(crate) struct Multiplexer {
    /// The streams that have not ended. The one that has waited longest is first.
    open: Vec<Source>,
    read_this_turn: usize,
}

#[derive(Debug)]
struct Source {
    stream: Stream,
    /// How much more the drain may read. Measured when the drain first comes to this stream.
    allowance: Option<usize>,
}

impl Multiplexer {
    pub(crate) fn new(stdio: &Stdio) -> Self {
        let present = Stream::ALL.into_iter().filter(|&stream| stdio.output(stream).is_some());
        let open = present.map(|stream| Source { stream, allowance: None }).collect();
        Self { open, read_this_turn: 0 }
    }

    /// Reads that stream no further.
    pub(crate) fn forget(&mut self, stream: Stream) {
        self.open.retain(|source| source.stream != stream);
    }

    /// Yields to the runtime after much output. Otherwise no read would ever wait, and the reactor
    /// would not see the exit.
    pub(crate) async fn yield_if_due(&mut self) {
        if self.read_this_turn >= BYTES_PER_TURN {
            self.read_this_turn = 0;
            tokio::task::yield_now().await;
        }
    }

    /// Stays pending once every stream has ended, since that is no sign of an exit.
    pub(crate) fn poll_read(
        &mut self,
        stdio: &Stdio,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<Result<Event, ProcessError>> {
        let mut index = 0;
        while let Some(source) = self.open.get(index) {
            let channel = stdio.output(source.stream);
            match channel.map_or(Poll::Ready(Ok(0)), |channel| channel.poll_read(cx, buffer)) {
                Poll::Pending => index += 1,
                Poll::Ready(Ok(0)) => drop(self.open.remove(index)),
                Poll::Ready(read) => return Poll::Ready(self.deliver(index, read)),
            }
        }
        self.read_this_turn = 0;
        Poll::Pending
    }

    /// As [`poll_read`](Self::poll_read), but gives `None` once every stream has ended.
    pub(crate) fn poll_read_to_end(
        &mut self,
        stdio: &Stdio,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<Option<Result<Event, ProcessError>>> {
        match self.poll_read(stdio, cx, buffer) {
            Poll::Pending if self.open.is_empty() => Poll::Ready(None),
            read => read.map(Some),
        }
    }

    /// The next piece of what was waiting when the drain began, or `None` after the last.
    pub(crate) fn drain(
        &mut self,
        stdio: &Stdio,
        buffer: &mut [u8],
    ) -> Option<Result<Event, ProcessError>> {
        let (index, read) = self.open.iter_mut().enumerate().find_map(|(index, source)| {
            let read = source.drain(stdio.output(source.stream)?, buffer);
            (read != Ok(0)).then_some((index, read))
        })?;
        Some(self.deliver(index, read))
    }

    /// Makes the drain measure the pending output again, because more has been written since.
    pub(crate) fn restart_drain(&mut self) {
        self.open.iter_mut().for_each(|source| source.allowance = None);
    }

    fn deliver(&mut self, index: usize, read: Result<usize, Errno>) -> Result<Event, ProcessError> {
        let source = self.open.remove(index);
        let stream = source.stream;
        let len = read.map_err(|errno| ProcessError::Read { stream, errno })?;
        self.open.push(source);
        self.read_this_turn += len;
        Ok(Event::Output { stream, len })
    }
}

impl Source {
    fn drain(&mut self, channel: &Channel, buffer: &mut [u8]) -> Result<usize, Errno> {
        let allowance = match (self.allowance, self.stream) {
            (Some(left), _) => left,
            (None, Stream::Terminal) => MAX_TERMINAL_DRAIN,
            (None, Stream::Stdout | Stream::Stderr) => {
                channel.call(|fd| rustix::io::ioctl_fionread(fd)).unwrap_or(Ok(0))? as usize
            }
        };
        let room = allowance.min(buffer.len());
        let len = channel.read_now(&mut buffer[..room])?;
        // Once the stream has been empty, any later output is a descendant's.
        self.allowance = Some(if len < room { 0 } else { allowance - len });
        Ok(len)
    }
}
