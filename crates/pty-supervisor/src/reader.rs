//! One stream of a process, as an `AsyncRead`.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, io};

use tokio::io::{AsyncRead, ReadBuf};

use crate::process::{ExitFuture, exit_of};
use crate::{Control, Stream};

/// A stream that was [taken](crate::Process::take_output) from a process. It has no buffer.
///
/// It ends once every process that has the other end has closed it, which for a terminal is never
/// before the leader's exit. So a daemon can hold it open. It outlives the `Process`, and nothing in
/// it is lost by a reap. Dropping it [closes](crate::Process::close_output) the stream.
pub struct Output {
    control: Control,
    stream: Stream,
    /// For a terminal, until the exit. We hold its other end open until then.
    exit: Option<ExitFuture>,
}

impl Output {
    pub(crate) fn new(control: Control, stream: Stream) -> Self {
        let exit = (stream == Stream::Terminal).then(|| exit_of(&control));
        Self { control, stream, exit }
    }
}

impl AsyncRead for Output {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // An exit that cannot be observed is the `Process`'s to report. The stream ends all the same.
        if self.exit.take_if(|exit| exit.as_mut().poll(cx).is_ready()).is_some() {
            self.control.leader().stdio().release_child_end();
        }
        if let Some(channel) = self.control.leader().stdio().output(self.stream) {
            let len = ready!(channel.poll_read(cx, buffer.initialize_unfilled()))?;
            buffer.advance(len);
        }
        Poll::Ready(Ok(()))
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        self.control.leader().close_output(self.stream);
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Output").field(&self.control.id()).field(&self.stream).finish()
    }
}
