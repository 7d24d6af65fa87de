//! A pseudo-terminal, seen from the master's side.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::ioctl_tiocsctty;
use rustix::termios::{self, InputModes, LocalModes, OptionalActions, SpecialCodeIndex};
use rustix_openpty::Pty;
use tokio::io::Interest;

use crate::channel::Channel;
use crate::{Errno, Mode, WindowSize, os};

pub(crate) const HUNG_UP: Errno = Errno::new(libc::EBADF);

#[derive(Debug)]
pub(crate) struct Terminal {
    master: Channel,
    /// Held open so that the master never sees a hang-up. A process may close its terminal and
    /// open it again, and Tokio takes the first hang-up for final.
    slave: Mutex<Option<OwnedFd>>,
}

impl Terminal {
    pub(crate) fn new(master: Option<OwnedFd>, slave: Option<OwnedFd>) -> Result<Self, Errno> {
        let master = Channel::or_closed(master, Interest::READABLE | Interest::WRITABLE)?;
        Ok(Self { master, slave: Mutex::new(slave) })
    }

    pub(crate) fn master(&self) -> &Channel {
        &self.master
    }

    pub(crate) fn hang_up(&self) {
        self.master.close();
        self.release_slave();
    }

    pub(crate) fn release_slave(&self) {
        *self.slave.lock() = None;
    }

    /// Makes it the controlling terminal of the session that this process leads.
    pub(crate) fn take_control(&self) -> Result<(), Errno> {
        ioctl_tiocsctty(self.slave.lock().as_ref().ok_or(HUNG_UP)?).map_err(Errno::of)
    }

    /// It must be our controlling terminal.
    pub(crate) fn set_foreground(&self, group: u32) -> Result<(), Errno> {
        os::set_foreground(self.slave.lock().as_ref().ok_or(HUNG_UP)?.as_fd(), group)
    }

    pub(crate) fn resize(&self, size: WindowSize) -> Result<(), Errno> {
        self.master.call(|fd| termios::tcsetwinsize(fd, size.to_winsize())).unwrap_or(Err(HUNG_UP))
    }

    pub(crate) fn editing(&self) -> Result<Editing, Errno> {
        self.master.call(Editing::of).unwrap_or(Err(HUNG_UP))
    }

    /// How many bytes could be read now, or `None` if a read would block. An end of file is 0 bytes.
    pub(crate) fn unread_input(&self) -> Result<Option<u64>, Errno> {
        let slave = self.slave.lock();
        let slave = slave.as_ref().ok_or(HUNG_UP)?;
        // Linux carries input across on a kernel thread. A poll waits for it; `FIONREAD` does not.
        let mut watched = [PollFd::new(slave, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut watched, Some(&Timespec::default())))
            .and_then(|ready| {
                rustix::io::ioctl_fionread(slave)
                    .map(|len| Some(len).filter(|_| ready > 0 || len > 0))
            })
            .map_err(Errno::of)
    }
}

pub(crate) fn open_pty(size: WindowSize, mode: Mode) -> rustix::io::Result<Pty> {
    let pty = rustix_openpty::openpty(None, Some(&size.to_winsize()))?;
    let mut settings = termios::tcgetattr(&pty.user)?;
    if mode == Mode::Raw {
        settings.make_raw();
    }
    // Without it, a backspace erases one byte of a character.
    settings.input_modes |= InputModes::IUTF8;
    termios::tcsetattr(&pty.user, OptionalActions::Now, &settings).map(|()| pty)
}

/// How a terminal treats what is typed, at one moment.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Editing {
    pub(crate) mode: Mode,
    end_of_file_key: u8,
}

impl Editing {
    pub(crate) fn of(master: BorrowedFd<'_>) -> rustix::io::Result<Self> {
        let settings = termios::tcgetattr(master)?;
        let by_line = settings.local_modes.contains(LocalModes::ICANON);
        let mode = if by_line { Mode::Canonical } else { Mode::Raw };
        Ok(Self { mode, end_of_file_key: settings.special_codes[SpecialCodeIndex::VEOF] })
    }

    /// What to type for an end of file, when `last` is the last byte that was typed. In the middle
    /// of a line the key only flushes the line, and a second one ends the file.
    pub(crate) fn end_of_file(self, last: Option<u8>) -> io::Result<Vec<u8>> {
        let key = self.end_of_file_key;
        if key == libc::_POSIX_VDISABLE {
            return Err(io::Error::new(ErrorKind::Unsupported, "the terminal has no key for that"));
        }
        let is_mid_line = last.is_some_and(|last| ![b'\n', b'\r', key].contains(&last));
        Ok(vec![key; 1 + usize::from(is_mid_line && self.mode == Mode::Canonical)])
    }
}
