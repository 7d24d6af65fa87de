//! Processes for a program that has no async runtime, such as an editor that ticks on one thread.
//!
//! No call here waits for the child, so one thread can both write and read without a deadlock.
//! Call them on each tick, or whenever the process's [descriptor](Process#the-descriptor) is readable.
//!
//! ```
//! use std::time::Duration;
//! use exeunt_pty_supervisor::{Event, Mode, Size, Spec};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mut shell = Spec::new("sh").pty(Size::default(), Mode::Canonical).spawn_sync()?;
//! shell.try_write(b"exit 7\n")?;
//! let mut buffer = [0; 4096];
//! let exit = loop {
//!     match shell.try_next(&mut buffer)? {
//!         Some(Event::Output { len, .. }) => print!("{}", buffer[..len].escape_ascii()),
//!         Some(Event::Exited(exit)) => break exit,
//!         None => shell.wait_until_ready(Duration::from_millis(16))?,
//!     }
//! };
//! assert_eq!(exit.status.code(), Some(7));
//! # Ok(())
//! # }
//! ```
//!
//! The first spawn starts one thread, which all these processes share and which stays. It waits for
//! their descriptors and runs their stops. Input and output are copied on the caller's thread alone.

mod reactor;
mod readiness;

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::AsyncWrite;

use self::reactor::Reactor;
use self::readiness::Readiness;
use crate::{
    Control, ControlError, Event, Input, LaunchError, ProcessError, ProcessId, Resource, Sent,
    Signal, SignalError, Spec, StopOptions, Stopping, WindowSize,
};

/// After this much output in a row, [`Process::try_next`] gives `None` once, so that a flood cannot
/// keep its caller from the rest of a tick.
pub const MAX_OUTPUT_PER_TURN: usize = 1024 * 1024;

/// A [`Process`](crate::Process) whose calls never wait. Dropping it does the same as there: it is
/// reaped, and killed first with its whole tree if it still runs.
///
/// # The descriptor
/// `as_fd` gives a descriptor for `poll`, `epoll` or `kqueue`, level- or edge-triggered. Never read
/// it. When it is readable, repeat any write that did not fit, and call [`try_next`](Self::try_next)
/// until that gives `None`. Room for such a write keeps it readable until the next write.
#[derive(Debug)]
pub struct Process {
    process: crate::Process,
    /// Absent if it has none, and after its exit.
    input: Option<Input>,
    readiness: Readiness,
    reactor: Reactor,
    read_this_turn: usize,
}

impl Spec {
    /// As [`spawn`](Self::spawn), but with no need of a runtime. See [`sync`](crate::sync).
    ///
    /// # Errors
    /// If the program did not start. No process is then left behind.
    pub fn spawn_sync(&self) -> Result<Process, LaunchError> {
        let reactor = Reactor::shared().map_err(Resource::Observation.denied())?;
        let readiness = Readiness::new().map_err(Resource::Descriptors.denied())?;
        let mut process = reactor.enter(|runner| self.spawn(runner))?;
        let input = process.take_input().map(Input::eager);
        Ok(Process { process, input, readiness, reactor, read_this_turn: 0 })
    }
}

impl Process {
    /// The leader's pid and start time.
    pub fn id(&self) -> ProcessId {
        self.process.id()
    }

    /// A handle that can do more than this one, and can go to another thread.
    pub fn control(&self) -> Control {
        self.process.control()
    }

    /// Gives output, which it puts in `buffer`, or the exit. `None` if there is neither now.
    ///
    /// The exit comes once, after the last output, as from [`next`](crate::Process::next).
    ///
    /// # Errors
    /// See [`ProcessError`]. It is sound to call this again after any of them.
    pub fn try_next(&mut self, buffer: &mut [u8]) -> Result<Option<Event>, ProcessError> {
        if self.read_this_turn >= MAX_OUTPUT_PER_TURN {
            self.read_this_turn = 0;
            self.readiness.renew_read();
            return Ok(None);
        }
        let next = |cx: &mut Context<'_>| match self
            .reactor
            .poll(cx, |cx| self.process.poll_next(cx, buffer))
        {
            Poll::Ready(event) => event,
            Poll::Pending => None,
        };
        let event = self.readiness.try_read(next).transpose()?;
        match event {
            Some(Event::Output { len, .. }) => self.read_this_turn += len,
            Some(Event::Exited(_)) => {
                self.input = None;
                self.readiness.forget_write();
            }
            None => self.read_this_turn = 0,
        }
        Ok(event)
    }

    /// Writes as much as there is room for, and returns the count. Keep the rest for a later call.
    ///
    /// # Errors
    /// `WouldBlock` if there is room for nothing. `BrokenPipe` if the process has no input, has closed
    /// it, or has been seen to exit.
    pub fn try_write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut written = 0;
        let all = self.with_input(|input, cx| {
            while written < bytes.len() {
                written += ready!(Pin::new(&mut *input).poll_write(cx, &bytes[written..]))?;
            }
            Poll::Ready(Ok(()))
        });
        // An error after some bytes comes again with the next call.
        if written > 0 { Ok(written) } else { all.map(|()| 0) }
    }

    /// Ends the input, as [`Input::send_eof`] does.
    ///
    /// # Errors
    /// As [`try_write`](Self::try_write). After `WouldBlock`, call it again.
    pub fn try_send_eof(&mut self) -> io::Result<()> {
        self.with_input(Input::poll_send_eof)
    }

    fn with_input(
        &mut self,
        mut write: impl FnMut(&mut Input, &mut Context<'_>) -> Poll<io::Result<()>>,
    ) -> io::Result<()> {
        let closed = || io::Error::new(ErrorKind::BrokenPipe, ControlError::NoInput);
        let input = self.input.as_mut().ok_or_else(closed)?;
        self.readiness.try_write(|cx| self.reactor.poll(cx, |cx| write(input, cx)))
    }

    /// See [`Control::signal`].
    pub fn signal(&self, signal: Signal) -> Result<Sent, SignalError> {
        self.control().signal(signal)
    }

    /// See [`Control::resize`].
    pub fn resize(&self, size: impl Into<WindowSize>) -> Result<(), ControlError> {
        self.control().resize(size)
    }

    /// Begins a [stop](Control::stop) of the whole tree. Its report comes with the exit.
    pub fn stop(&self, options: StopOptions) -> Result<Stopping, SignalError> {
        self.reactor.enter(|_| self.control().stop(options))
    }

    /// For a loop with nothing else to poll: waits until the descriptor is readable, `timeout` has
    /// passed, or a signal has been handled.
    ///
    /// # Errors
    /// If `poll` fails.
    pub fn wait_until_ready(&self, timeout: Duration) -> io::Result<()> {
        self.readiness.wait(timeout)
    }
}

impl AsFd for Process {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.readiness.as_fd()
    }
}

impl AsRawFd for Process {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}
