//! Writing to a process.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::io::AsyncWrite;

use crate::leader::Leader;
use crate::wiring::Wiring;

/// A process's standard input. It has no buffer: what a write counts is with the kernel.
///
/// Dropping it, or shutting it down, closes a pipe, and the process reads an end of file after the
/// last byte. On a PTY it does nothing, because a typed Ctrl-D could submit half a command.
#[derive(Debug)]
pub struct Input {
    leader: Arc<Leader>,
}

impl Input {
    pub(crate) fn new(leader: Arc<Leader>) -> Self {
        Self { leader }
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

    fn close(&self) {
        if let Wiring::Pipes { stdin: Some(pipe), .. } = self.leader.wiring() {
            pipe.close();
        }
    }
}

impl AsyncWrite for Input {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        match self.leader.wiring().input() {
            Some(channel) => channel.poll_write(cx, bytes).map_err(io::Error::from),
            None => Poll::Ready(Err(io::ErrorKind::BrokenPipe.into())),
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.close();
        Poll::Ready(Ok(()))
    }
}

impl Drop for Input {
    fn drop(&mut self) {
        self.close();
    }
}
