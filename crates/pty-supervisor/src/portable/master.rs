//! The master's side of a PTY, with blocking reads and writes.

use std::cell::Cell;
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
use exeunt_detached::ignore;
use nix_of_portable_pty::sys::termios::{Termios, tcgetattr};
use portable_pty::{MasterPty, PtySize};
use rustix::termios::{self, Winsize};

use crate::WindowSize;
use crate::terminal::Editing;

pub(super) struct Master {
    fd: Arc<OwnedFd>,
    slave_name: Option<PathBuf>,
    has_given_writer: Cell<bool>,
}

impl Master {
    pub(super) fn new(fd: Arc<OwnedFd>, slave: &OwnedFd) -> Self {
        let name = termios::ttyname(slave, Vec::new()).ok();
        let slave_name = name.map(|name| OsString::from_vec(name.into_bytes()).into());
        Self { fd, slave_name, has_given_writer: Cell::new(false) }
    }
}

impl MasterPty for Master {
    fn resize(&self, size: PtySize) -> anyhow::Result<()> {
        let size = WindowSize::from(size).to_winsize();
        termios::tcsetwinsize(&self.fd, size).context("cannot resize the terminal")
    }

    fn get_size(&self) -> anyhow::Result<PtySize> {
        let Winsize { ws_row, ws_col, ws_xpixel, ws_ypixel } =
            termios::tcgetwinsize(&self.fd).context("cannot read the terminal's size")?;
        Ok(PtySize { rows: ws_row, cols: ws_col, pixel_width: ws_xpixel, pixel_height: ws_ypixel })
    }

    fn try_clone_reader(&self) -> anyhow::Result<Box<dyn Read + Send>> {
        Ok(Box::new(Reader(Arc::clone(&self.fd))))
    }

    fn take_writer(&self) -> anyhow::Result<Box<dyn Write + Send>> {
        ensure!(!self.has_given_writer.replace(true), "the terminal's writer has been taken");
        Ok(Box::new(Writer { fd: Arc::clone(&self.fd), last_byte: None }))
    }

    fn process_group_leader(&self) -> Option<libc::pid_t> {
        Some(termios::tcgetpgrp(&self.fd).ok()?.as_raw_pid())
    }

    fn as_raw_fd(&self) -> Option<RawFd> {
        Some(self.fd.as_raw_fd())
    }

    fn tty_name(&self) -> Option<PathBuf> {
        self.slave_name.clone()
    }

    fn get_termios(&self) -> Option<Termios> {
        tcgetattr(&self.fd).ok()
    }
}

struct Reader(Arc<OwnedFd>);

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match rustix::io::read(&self.0, buffer) {
            // A PTY's end of file is `EIO`.
            Err(rustix::io::Errno::IO) => Ok(0),
            read => Ok(read?),
        }
    }
}

/// Dropping it types an end of file, as `MasterPty::take_writer` promises.
struct Writer {
    fd: Arc<OwnedFd>,
    last_byte: Option<u8>,
}

impl Writer {
    fn send_eof(&mut self) -> io::Result<()> {
        self.write_all(&Editing::of(self.fd.as_fd())?.end_of_file(self.last_byte)?)
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = rustix::io::write(&self.fd, bytes)?;
        self.last_byte = bytes[..len].last().copied().or(self.last_byte);
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        ignore(self.send_eof(), "nothing reads the terminal, or it has no key for an end of file");
    }
}
