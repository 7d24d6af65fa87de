//! A controlling terminal for a worker on pipes, so that it can ask its user for a password on `/dev/tty`.
//!
//! Only the master is kept open, so it is hung up exactly while no process has `/dev/tty` open. The kernel
//! reports no change of that, and so it is polled.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use exeunt_screen::Size;
use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::process::{Pid, ioctl_tiocsctty};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetpgrp};
use tokio::time::{Instant, sleep, sleep_until};

use crate::TtyUse;
use crate::connection::{Channel, Frames};
use crate::protocol::Reply;

const IDLE_POLL: Duration = Duration::from_millis(50);
const BUSY_POLL: Duration = Duration::from_millis(5);
/// How long it counts as in use after a prompt. A script may close it between its prompt and its read.
const PROMPT_TIME: Duration = Duration::from_millis(500);
/// The most that is passed on by one poll.
const MAX_READ: usize = 64 << 10;

/// Dropping it hangs the terminal up. Only the holder, which leads the session, gets a signal for that.
#[derive(Debug)]
pub(super) struct Tty {
    master: OwnedFd,
    /// Held until the worker has been made its foreground job.
    slave: Option<OwnedFd>,
    usage: Mutex<Usage>,
}

#[derive(Debug)]
struct Usage {
    next_poll: Instant,
    was_open: bool,
    /// When it wrote part of a line, unless a line has been typed since.
    prompted_at: Option<Instant>,
    told: TtyUse,
}

impl Tty {
    /// Makes it the controlling terminal of the session that this process leads.
    pub(super) fn open(size: Size) -> io::Result<Self> {
        let size = Winsize { ws_col: size.cols(), ws_row: size.rows(), ws_xpixel: 0, ws_ypixel: 0 };
        let pty = rustix_openpty::openpty(None, Some(&size))?;
        rustix::io::ioctl_fionbio(&pty.controller, true)?;
        ioctl_tiocsctty(&pty.user)?;
        Ok(Self { slave: Some(pty.user), ..Self::inherit(pty.controller) })
    }

    pub(super) fn inherit(master: OwnedFd) -> Self {
        let usage = Usage {
            next_poll: Instant::now(),
            was_open: false,
            prompted_at: None,
            told: TtyUse::None,
        };
        Self { master, slave: None, usage: usage.into() }
    }

    pub(super) fn copy_master(&self) -> io::Result<OwnedFd> {
        self.master.try_clone()
    }

    /// Makes the group that `pid` leads its foreground job.
    pub(super) fn give_to(&mut self, pid: u32) -> io::Result<()> {
        let (slave, group) =
            self.slave.take().zip(Pid::from_raw(pid.cast_signed())).ok_or(Errno::INVAL)?;
        Ok(tcsetpgrp(slave, group)?)
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.usage.lock().told != TtyUse::None
    }

    /// Waits until it is time for the next [`poll`](Self::poll).
    pub(super) async fn due(&self) {
        let next_poll = self.usage.lock().next_poll;
        sleep_until(next_poll).await;
    }

    /// Adds what the worker has written, and any change in whether it uses the terminal. Unless it is
    /// urgent, it does nothing before its time.
    pub(super) fn poll(&self, frames: &mut Frames, is_urgent: bool) -> io::Result<()> {
        let (mut usage, now) = (self.usage.lock(), Instant::now());
        if now < usage.next_poll && !is_urgent {
            return Ok(());
        }
        let (mut output, mut buffer) = (Vec::new(), [0; 1024]);
        let is_open = loop {
            match rustix::io::read(&self.master, &mut buffer) {
                Ok(0) | Err(Errno::IO) => break false,
                Ok(len) => output.extend_from_slice(&buffer[..len]),
                Err(Errno::AGAIN) => break true,
                Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
            if output.len() >= MAX_READ {
                break true;
            }
        };
        if let Some(&last) = output.last() {
            usage.prompted_at = (last != b'\n').then_some(now);
        }
        // Shells open it for a moment as they start.
        let stays_open = std::mem::replace(&mut usage.was_open, is_open) || !output.is_empty();
        let is_in_use =
            is_open && stays_open || usage.prompted_at.is_some_and(|at| now < at + PROMPT_TIME);
        let current = match is_in_use {
            true if tcgetattr(&self.master)?.local_modes.contains(LocalModes::ISIG) => {
                TtyUse::WithSignals
            }
            true => TtyUse::Raw,
            false => TtyUse::None,
        };
        if std::mem::replace(&mut usage.told, current) != current {
            frames.message(&Reply::TtyUse(current))?;
        }
        frames.bytes(Channel::Tty, &output);
        usage.next_poll = now + if is_in_use { BUSY_POLL } else { IDLE_POLL };
        Ok(())
    }

    pub(super) async fn write(&self, mut keys: &[u8]) -> io::Result<()> {
        if keys.contains(&b'\r') || keys.contains(&b'\n') {
            self.usage.lock().prompted_at = None;
        }
        while !keys.is_empty() {
            match rustix::io::write(&self.master, keys) {
                Ok(len) => keys = &keys[len..],
                Err(Errno::AGAIN | Errno::INTR) => sleep(BUSY_POLL).await,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}
