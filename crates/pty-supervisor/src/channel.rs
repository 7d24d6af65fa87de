//! A non-blocking descriptor that several handles share, and that any of them can close.

use std::fmt;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno as E, retry_on_intr};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::{Errno, os};

#[derive(Debug)]
pub(crate) struct Channel(Mutex<Option<Open>>);

struct Open {
    fd: AsyncFd<OwnedFd>,
    read: Option<Read>,
    /// Tokio forgets those who wait when the descriptor closes, so we wake them ourselves.
    reader: Option<Waker>,
    writer: Option<Waker>,
}

/// Takes the place of `read`.
pub(crate) type Read = Box<dyn Fn(BorrowedFd<'_>, &mut [u8]) -> rustix::io::Result<usize> + Send>;

impl fmt::Debug for Open {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fd.fmt(f)
    }
}

impl Channel {
    pub(crate) fn new(fd: OwnedFd, interest: Interest) -> Result<Self, Errno> {
        rustix::io::ioctl_fionbio(&fd, true).map_err(Errno::of)?;
        let open = Open { fd: os::register(fd, interest)?, read: None, reader: None, writer: None };
        Ok(Self(Mutex::new(Some(open))))
    }

    pub(crate) fn or_closed(fd: Option<OwnedFd>, interest: Interest) -> Result<Self, Errno> {
        fd.map_or(Ok(Self(Mutex::default())), |fd| Self::new(fd, interest))
    }

    pub(crate) fn read_with(&self, read: Read) {
        if let Some(open) = &mut *self.0.lock() {
            open.read = Some(read);
        }
    }

    pub(crate) fn close(&self) {
        let closed = self.0.lock().take();
        let waiting = closed.map(|open| [open.reader, open.writer]).unwrap_or_default();
        waiting.into_iter().flatten().for_each(Waker::wake);
    }

    /// Makes a call on the descriptor, unless it is closed.
    pub(crate) fn call<T>(
        &self,
        call: impl FnOnce(BorrowedFd<'_>) -> rustix::io::Result<T>,
    ) -> Option<Result<T, Errno>> {
        self.0.lock().as_ref().map(|open| call(open.fd.as_fd()).map_err(Errno::of))
    }

    /// Whether both ends are open. If the kernel will not say, they may be.
    pub(crate) fn has_writer(&self) -> bool {
        let hung_up = self.call(|fd| {
            let mut watched = [PollFd::new(&fd, PollFlags::IN)];
            retry_on_intr(|| poll(&mut watched, Some(&Timespec::default())))?;
            Ok(watched[0].revents().contains(PollFlags::HUP))
        });
        hung_up.is_some_and(|hung_up| hung_up != Ok(true))
    }

    /// Waits for bytes and reads all that are there and fit. Zero is the end of the stream.
    pub(crate) fn poll_read(
        &self,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<Result<usize, Errno>> {
        let mut state = self.0.lock();
        let Some(open) = state.as_mut() else { return Poll::Ready(Ok(0)) };
        loop {
            let Poll::Ready(readiness) = open.fd.poll_read_ready(cx) else {
                open.reader = Some(cx.waker().clone());
                return Poll::Pending;
            };
            let mut readiness = readiness?;
            let (len, short_read) = fill(open, buffer);
            if short_read == Some(ShortRead::Empty) {
                readiness.clear_ready();
            }
            match (len, short_read) {
                // Tokio never clears "closed", so waiting again would spin.
                (0, Some(ShortRead::Empty)) if !readiness.ready().is_read_closed() => {}
                (0, Some(ShortRead::Failed(errno))) => return Poll::Ready(Err(errno)),
                _ => return Poll::Ready(Ok(len)),
            }
        }
    }

    /// Reads what the kernel has now, even if the reactor has not reported it yet.
    pub(crate) fn read_now(&self, buffer: &mut [u8]) -> Result<usize, Errno> {
        match self.0.lock().as_ref().map(|open| fill(open, buffer)) {
            Some((0, Some(ShortRead::Failed(errno)))) => Err(errno),
            Some((len, _)) => Ok(len),
            None => Ok(0),
        }
    }

    /// Writes if there is room now, even if the reactor has not reported it yet.
    pub(crate) fn write_now(&self, bytes: &[u8]) -> Option<Result<usize, Errno>> {
        let written = self.call(|fd| retry_on_intr(|| rustix::io::write(fd, bytes)));
        written.filter(|written| *written != Err(Errno::of(E::AGAIN)))
    }

    pub(crate) fn poll_write(
        &self,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<Result<usize, Errno>> {
        let broken = Poll::Ready(Err(Errno::new(libc::EPIPE)));
        let mut state = self.0.lock();
        let Some(open) = state.as_mut() else { return broken };
        loop {
            let Poll::Ready(readiness) = open.fd.poll_write_ready(cx) else {
                open.writer = Some(cx.waker().clone());
                return Poll::Pending;
            };
            let mut readiness = readiness?;
            match retry_on_intr(|| rustix::io::write(&open.fd, bytes)) {
                Err(E::AGAIN) if readiness.ready().is_write_closed() => return broken,
                Err(E::AGAIN) => readiness.clear_ready(),
                written => return Poll::Ready(written.map_err(Errno::of)),
            }
        }
    }
}

/// Why a buffer was not filled.
#[derive(Debug, Clone, Copy, PartialEq)]
enum ShortRead {
    Empty,
    Ended,
    Failed(Errno),
}

/// A PTY gives 4 KiB a read at most, so a large buffer takes several.
fn fill(open: &Open, buffer: &mut [u8]) -> (usize, Option<ShortRead>) {
    let (fd, mut len) = (open.fd.as_fd(), 0);
    while len < buffer.len() {
        let read = match &open.read {
            Some(read) => read(fd, &mut buffer[len..]),
            None => rustix::io::read(fd, &mut buffer[len..]),
        };
        match read {
            // A PTY's end of file is `EIO`.
            Ok(0) | Err(E::IO) => return (len, Some(ShortRead::Ended)),
            Ok(read) => len += read,
            Err(E::INTR) => {}
            Err(E::AGAIN) => return (len, Some(ShortRead::Empty)),
            Err(other) => return (len, Some(ShortRead::Failed(Errno::of(other)))),
        }
    }
    (len, None)
}
