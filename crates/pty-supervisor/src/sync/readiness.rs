//! A descriptor that is readable while there is something to do, in place of a task's waker.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use exeunt_detached::report;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

#[derive(Debug)]
pub(super) struct Readiness {
    pipe: Arc<Pipe>,
    on_output: Waker,
    on_room: Waker,
}

/// It holds one byte while the state has a reason to be ready, and is empty otherwise.
#[derive(Debug)]
struct Pipe {
    reader: PipeReader,
    writer: PipeWriter,
    state: Mutex<State>,
}

/// Reading and writing are tracked apart, or a read could clear the wake-up that a write waits for.
#[derive(Debug, Default)]
struct State {
    may_read: bool,
    write: WriteState,
}

#[derive(Debug, Default, PartialEq)]
enum WriteState {
    /// No write waits. A late wake-up is ignored, since no write would come to clear it.
    #[default]
    Idle,
    Blocked,
    HasRoom,
}

impl State {
    /// The two reasons for which the descriptor can be readable.
    fn reasons(&self) -> [bool; 2] {
        [self.may_read, self.write == WriteState::HasRoom]
    }
}

impl Pipe {
    /// A new reason always writes a new byte, so that an edge-triggered poll hears of it too.
    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        let before = state.reasons();
        change(&mut state);
        let after = state.reasons();
        let has_new_reason = before.into_iter().zip(after).any(|(before, after)| after && !before);
        if before.contains(&true) && (has_new_reason || !after.contains(&true)) {
            report((&self.reader).read_exact(&mut [0]), "clear a process's descriptor");
        }
        if has_new_reason {
            report((&self.writer).write_all(&[0]), "make a process's descriptor readable");
        }
    }
}

/// A waker that makes one change to the state.
struct Update(Arc<Pipe>, fn(&mut State));

impl Wake for Update {
    fn wake(self: Arc<Self>) {
        self.0.update(self.1);
    }
}

impl Readiness {
    /// It begins ready, since no waker is registered before the first read.
    pub(super) fn new() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        // A caller that has taken the byte must not make us hang.
        rustix::io::ioctl_fionbio(&reader, true)?;
        let pipe = Arc::new(Pipe { reader, writer, state: Mutex::default() });
        let waker = |change| Waker::from(Arc::new(Update(Arc::clone(&pipe), change)));
        let on_output = waker(|state| state.may_read = true);
        let on_room = waker(|state| {
            if state.write == WriteState::Blocked {
                state.write = WriteState::HasRoom;
            }
        });
        on_output.wake_by_ref();
        Ok(Self { pipe, on_output, on_room })
    }

    /// Stays ready while `read` gives something, since there may be more.
    pub(super) fn try_read<T>(
        &self,
        mut read: impl FnMut(&mut Context<'_>) -> Option<T>,
    ) -> Option<T> {
        let cx = &mut Context::from_waker(&self.on_output);
        let found = read(cx).or_else(|| {
            // A wake-up since that read would be cleared here, so there is a second one.
            self.pipe.update(|state| state.may_read = false);
            read(cx)
        });
        found.inspect(|_| self.pipe.update(|state| state.may_read = true))
    }

    /// Stays ready, with a new edge.
    pub(super) fn renew_read(&self) {
        self.pipe.update(|state| state.may_read = false);
        self.on_output.wake_by_ref();
    }

    pub(super) fn try_write(
        &self,
        write: impl FnOnce(&mut Context<'_>) -> Poll<io::Result<()>>,
    ) -> io::Result<()> {
        self.pipe.update(|state| state.write = WriteState::Blocked);
        let Poll::Ready(written) = write(&mut Context::from_waker(&self.on_room)) else {
            return Err(ErrorKind::WouldBlock.into());
        };
        self.forget_write();
        written
    }

    pub(super) fn forget_write(&self) {
        self.pipe.update(|state| state.write = WriteState::Idle);
    }

    pub(super) fn wait(&self, timeout: Duration) -> io::Result<()> {
        // One that is too long to convert is as good as none.
        let timeout = Timespec::try_from(timeout).ok();
        match poll(&mut [PollFd::new(self, PollFlags::IN)], timeout.as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }
}

impl AsFd for Readiness {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pipe.reader.as_fd()
    }
}
