//! A pseudo-terminal, seen from the master's side.

use std::os::fd::{AsFd, OwnedFd};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::ioctl_tiocsctty;
use rustix::termios::{self, InputModes, LocalModes, OptionalActions, SpecialCodeIndex, Winsize};
use tokio::io::Interest;

use crate::channel::Channel;
use crate::{Errno, LookupStage, Mode, Size, os};

const HUNG_UP: Errno = Errno::new(libc::EBADF);

#[derive(Debug)]
pub(crate) struct Terminal {
    master: Channel,
    /// Held open so that the master never sees a hang-up. A process may close its terminal and
    /// open it again, and Tokio takes the first hang-up for final.
    slave: Mutex<Option<OwnedFd>>,
}

impl Terminal {
    /// Also returns a descriptor of the slave for the child.
    pub(crate) fn open(size: Size, mode: Mode) -> Result<(Self, OwnedFd), Errno> {
        let pty = rustix_openpty::openpty(None, Some(&winsize(size))).map_err(Errno::of)?;
        let mut settings = termios::tcgetattr(&pty.user).map_err(Errno::of)?;
        if mode == Mode::Raw {
            settings.make_raw();
        }
        // Without it, a backspace erases one byte of a character.
        settings.input_modes |= InputModes::IUTF8;
        termios::tcsetattr(&pty.user, OptionalActions::Now, &settings).map_err(Errno::of)?;

        let master = Channel::new(pty.controller, Interest::READABLE | Interest::WRITABLE)?;
        Ok((Self { master, slave: Mutex::new(Some(pty.user.try_clone()?)) }, pty.user))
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

    pub(crate) fn resize(&self, size: Size) -> Result<(), Errno> {
        self.master.call(|fd| termios::tcsetwinsize(fd, winsize(size))).unwrap_or(Err(HUNG_UP))
    }

    pub(crate) fn mode(&self) -> Result<Mode, Errno> {
        let settings = self.master.call(|fd| termios::tcgetattr(fd)).unwrap_or(Err(HUNG_UP))?;
        let by_line = settings.local_modes.contains(LocalModes::ICANON);
        Ok(if by_line { Mode::Canonical } else { Mode::Raw })
    }

    /// The key that a canonical terminal takes for an end of file. A raw one has none.
    pub(crate) fn end_of_file_key(&self) -> Option<u8> {
        let settings = self.master.call(|fd| termios::tcgetattr(fd))?.ok()?;
        let by_line = settings.local_modes.contains(LocalModes::ICANON);
        by_line.then(|| settings.special_codes[SpecialCodeIndex::VEOF])
    }

    pub(crate) fn foreground_group(&self) -> Result<u32, (LookupStage, Errno)> {
        match self.master.call(|fd| termios::tcgetpgrp(fd)) {
            Some(Ok(group)) => Ok(group.as_raw_pid().cast_unsigned()),
            Some(Err(errno)) => Err((LookupStage::ForegroundGroup, errno)),
            None => Err((LookupStage::Terminal, HUNG_UP)),
        }
    }

    pub(crate) fn unread_input(&self) -> Result<u64, Errno> {
        let slave = self.slave.lock();
        let slave = slave.as_ref().ok_or(HUNG_UP)?;
        // Linux carries input across on a kernel thread. A poll waits for it; `FIONREAD` does not.
        let mut watched = [PollFd::new(slave, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut watched, Some(&Timespec::default())))
            .and_then(|_| rustix::io::ioctl_fionread(slave))
            .map_err(Errno::of)
    }
}

fn winsize(size: Size) -> Winsize {
    Winsize { ws_col: size.cols, ws_row: size.rows, ws_xpixel: 0, ws_ypixel: 0 }
}
