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
/// last byte. On a PTY it does nothing, because a typed Ctrl-D could submit half a command.
#[derive(Debug)]
pub struct Input {
    pub(crate) leader: Arc<Leader>,
}

impl Input {
    /// Waits for room, writes as much as fits, and returns the count. If it is cancelled, nothing
    /// was written.
    ///
    /// # Errors
    /// `BrokenPipe` once no one holds a pipe's other end, or the [`Process`](crate::Process) has
    /// been dropped. The first also raises `SIGPIPE`, which Rust programs ignore by default.
    pub async fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        poll_fn(|cx| Pin::new(&mut *self).poll_write(cx, bytes)).await
    }
}

impl AsyncWrite for Input {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let channel = self.leader.stdio().input().ok_or(io::ErrorKind::BrokenPipe)?;
        let len = ready!(channel.poll_write(cx, bytes))?;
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
