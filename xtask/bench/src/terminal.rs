//! A user's terminal that draws nothing, and so is never what holds a tool up.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use memchr::memmem::Finder;
use rustix::termios::Winsize;

use crate::wait_readable;

const ATTRIBUTES_QUERY: &str = "\x1b[c";
const ATTRIBUTES: &str = "\x1b[?62c";

/// A PTY with a program on it.
#[derive(Debug)]
pub struct Terminal {
    master: File,
    buffer: Vec<u8>,
}

impl Terminal {
    /// The program is left for the end of the turn to reap.
    pub(crate) fn run(command: Command) -> Result<Self> {
        Self::sized(command, 80, 24)
    }

    pub(crate) fn sized(mut command: Command, ws_col: u16, ws_row: u16) -> Result<Self> {
        let size = Winsize { ws_col, ws_row, ws_xpixel: 0, ws_ypixel: 0 };
        let pty = rustix_openpty::openpty(None, Some(&size))?;
        command.stdin(pty.user.try_clone()?).stdout(pty.user.try_clone()?).stderr(pty.user);
        command.spawn().with_context(|| format!("cannot run {command:?}"))?;
        Ok(Self { master: pty.controller.into(), buffer: vec![0; 64 << 10] })
    }

    pub fn type_in(&mut self, keys: &str) -> Result<()> {
        Ok(self.master.write_all(keys.as_bytes())?)
    }

    /// Reads whatever has been written, and gives the count of its bytes.
    pub fn drain(&mut self) -> Result<usize> {
        let mut total = 0;
        while rustix::io::ioctl_fionread(&self.master)? > 0 {
            total += self.master.read(&mut self.buffer)?;
        }
        Ok(total)
    }

    /// Reads until each text has come after the one before. All that is read is kept meanwhile.
    pub fn read_through(&mut self, texts: &[&str]) -> Result<()> {
        let mut read = Vec::new();
        let past = |read: &[u8], from: usize, text: &str| {
            Some(from + memchr::memmem::find(&read[from..], text.as_bytes())? + text.len())
        };
        while texts.iter().try_fold(0, |from, text| past(&read, from, text)).is_none() {
            wait_readable(&self.master, &texts.join(" "))?;
            let len = self.master.read(&mut self.buffer)?;
            ensure!(len > 0, "the terminal closed before {texts:?}");
            read.extend(&self.buffer[..len]);
        }
        Ok(())
    }

    /// Reads until `text` has come, and meanwhile answers a request for the device attributes.
    ///
    /// exeunt ends its questions about colours with that request, and `run` waits for the answer.
    pub fn answer_until(&mut self, text: &str) -> Result<()> {
        let (mut read, mut has_answered) = (Vec::new(), false);
        loop {
            wait_readable(&self.master, text)?;
            let len = self.master.read(&mut self.buffer)?;
            ensure!(len > 0, "the terminal closed before {text:?}");
            let from = read.len().saturating_sub(text.len().max(ATTRIBUTES_QUERY.len()));
            read.extend(&self.buffer[..len]);
            let has = |text: &str| memchr::memmem::find(&read[from..], text.as_bytes()).is_some();
            if !has_answered && has(ATTRIBUTES_QUERY) {
                self.type_in(ATTRIBUTES)?;
                has_answered = true;
            }
            if has(text) {
                return Ok(());
            }
        }
    }

    /// Reads until `text` has come, and gives the count of the bytes read.
    pub fn read_until(&mut self, text: &str) -> Result<usize> {
        let (finder, mut carried, mut total) = (Finder::new(text), 0, 0);
        loop {
            wait_readable(&self.master, text)?;
            let read = self.master.read(&mut self.buffer[carried..]);
            let len = read.with_context(|| format!("the terminal closed before {text:?}"))?;
            ensure!(len > 0, "the terminal closed before {text:?}");
            total += len;
            let end = carried + len;
            if finder.find(&self.buffer[..end]).is_some() {
                return Ok(total);
            }
            // The text may lie across two reads.
            carried = end.min(text.len() - 1);
            self.buffer.copy_within(end - carried..end, 0);
        }
    }
}
