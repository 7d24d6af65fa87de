//! Writing to a process.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::io::AsyncWrite;

use crate::leader::Leader;

/// A process's standard input. It has no buffer: what a write counts is with the kernel.
///
/// Dropping it, or shutting it down, closes a pipe, and the process reads an end of file after the
/// last byte. On a PTY it does nothing, because a typed Ctrl-D could submit half a command:
/// [`send_eof`](Self::send_eof) types it.
#[derive(Debug)]
pub struct Input {
    leader: Arc<Leader>,
    last_byte: Option<u8>,
    /// Whether to try a write before asking the reactor, which may not have seen the room yet.
    is_eager: bool,
}

impl Input {
    pub(crate) fn new(leader: Arc<Leader>) -> Self {
        Self { leader, last_byte: None, is_eager: false }
    }

    /// For a caller that cannot wait. On a runtime, eager writes would never yield to other tasks.
    pub(crate) fn eager(mut self) -> Self {
        self.is_eager = true;
        self
    }

    /// Waits for room, writes as much as fits, and returns the count. If it is cancelled, nothing
    /// was written.
    ///
    /// # Errors
    /// `BrokenPipe` once no one holds a pipe's other end, or the [`Process`](crate::Process) has
    /// been dropped. The first also raises `SIGPIPE`, which Rust programs ignore by default.
    pub async fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        poll_fn(|cx| Pin::new(&mut *self).poll_write(cx, bytes)).await
    }

    /// Ends the input after what has been written. A pipe is closed. On a terminal its end-of-file
    /// key is typed, twice in the middle of a line, and more can be written afterwards.
    ///
    /// A raw terminal has no end of file. Its program gets the key as one byte, which a shell or any
    /// other line editor takes for one. Cancel-safe.
    ///
    /// # Errors
    /// As [`write`](Self::write), and `Unsupported` if the program has turned that key off.
    pub async fn send_eof(&mut self) -> io::Result<()> {
        poll_fn(|cx| self.poll_send_eof(cx)).await
    }

    pub(crate) fn poll_send_eof(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let Some(terminal) = self.leader.stdio().terminal() {
            let keys = terminal.editing()?.end_of_file(self.last_byte)?;
            if ready!(Pin::new(&mut *self).poll_write(cx, &keys))? == keys.len() {
                break;
            }
        }
        Pin::new(self).poll_shutdown(cx)
    }
}

impl AsyncWrite for Input {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let channel = self.leader.stdio().input().ok_or(io::ErrorKind::BrokenPipe)?;
        let len = match self.is_eager.then(|| channel.write_now(bytes)).flatten() {
            Some(written) => written?,
            None => ready!(channel.poll_write(cx, bytes))?,
        };
        self.last_byte = bytes[..len].last().copied().or(self.last_byte);
        if let Some(job) = self.leader.job() {
            job.note_input(&bytes[..len]);
        }
        Poll::Ready(Ok(len))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.leader.stdio().close_input();
        Poll::Ready(Ok(()))
    }
}

impl Drop for Input {
    fn drop(&mut self) {
        self.leader.stdio().close_input();
    }
}
