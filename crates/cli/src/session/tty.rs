//! The user's terminal, for the time that a worker has the use of it.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io::{self, IsTerminal};
use std::mem;
use std::time::Duration;

use exeunt_detached::ignore;
use exeunt_error_boundary::SinkHandle;
use exeunt_screen::Leave;
use memchr::memmem;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::signal::unix::Signal;
use tokio::sync::watch;

use super::streams;
use crate::app::App;
use exeunt_client::{Error, Result};

/// How long a terminal that has stopped reading can keep us from leaving.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(3);
/// What the blocking pool has been given cannot be taken back.
const MAX_WRITE: usize = 64 << 10;

/// Our input passed through untouched, until this is dropped.
pub(super) struct RawMode {
    before: Termios,
    is_lent: watch::Sender<bool>,
    sink: SinkHandle,
}

impl RawMode {
    /// `None` if our input is no terminal.
    pub(super) fn enter(app: &App) -> Result<Option<Self>> {
        let Ok(before) = tcgetattr(io::stdin()) else { return Ok(None) };
        let raw = Self { before, is_lent: watch::Sender::new(false), sink: app.sink.clone() };
        raw.set().map_err(Error::cannot("set up the terminal"))?;
        app.sink.mute_stderr(true);
        Ok(Some(raw))
    }

    /// A shell puts its own modes back when its job is suspended, and not the job's when it resumes.
    pub(super) async fn keep(&self, mut resumed: Signal) -> Infallible {
        loop {
            resumed.recv().await;
            if !*self.is_lent.borrow() {
                ignore(self.set(), "reading finds out if the terminal has hung up");
            }
        }
    }

    /// While it is lent, the terminal has the modes that we found, and is not ours to read.
    pub(super) fn lend(&self, is_lent: bool) {
        self.is_lent.send_replace(is_lent);
        ignore(self.set(), "reading finds out if the terminal has hung up");
    }

    pub(super) fn is_lent(&self) -> watch::Receiver<bool> {
        self.is_lent.subscribe()
    }

    fn set(&self) -> rustix::io::Result<()> {
        let mut modes = self.before.clone();
        if !*self.is_lent.borrow() {
            modes.make_raw();
        }
        tcsetattr(io::stdin(), OptionalActions::Now, &modes)
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // From the background, setting them would suspend us.
        if !(*self.is_lent.borrow() && crate::os::is_in_background()) {
            let restored = tcsetattr(io::stdin(), OptionalActions::Now, &self.before);
            ignore(restored, "a terminal that has hung up has no modes to restore");
        }
        self.sink.mute_stderr(false);
    }
}

/// Our output, and what it would take to undo what has been written to it.
pub(super) struct TerminalWriter {
    file: Box<dyn AsyncWrite + Send + Unpin>,
    /// Absent if it is no terminal.
    leave: Option<Leave>,
    at_line_start: bool,
    title_is_saved: bool,
    /// Our own sequences that are still to be written. They go first, and are never dropped.
    control: VecDeque<u8>,
    pending: VecDeque<u8>,
}

impl TerminalWriter {
    pub(super) fn open(app: &App) -> Result<Self> {
        let stream = streams::output(app);
        Ok(Self {
            file: streams::display(stream).map_err(Error::cannot("use a standard stream"))?,
            leave: stream.is_terminal().then(Leave::new),
            at_line_start: true,
            title_is_saved: false,
            control: VecDeque::new(),
            pending: VecDeque::new(),
        })
    }

    pub(super) fn is_terminal(&self) -> bool {
        self.leave.is_some()
    }

    pub(super) fn show(&mut self, bytes: Vec<u8>) {
        // Only an OSC string can set the title, and most workers never write one.
        if self.is_terminal() && !self.title_is_saved && memmem::find(&bytes, b"\x1b]").is_some() {
            self.title_is_saved = true;
            self.pending.extend(Leave::SAVE_TITLE);
        }
        if self.pending.is_empty() {
            self.pending = bytes.into();
        } else {
            self.pending.extend(&bytes);
        }
    }

    /// Writes questions for the terminal, which change nothing in it.
    pub(super) async fn ask(&mut self, questions: Option<Vec<u8>>) -> io::Result<()> {
        self.control.extend(questions.unwrap_or_default());
        self.flush().await
    }

    pub(super) fn shows_alternate_screen(&self) -> bool {
        self.leave.as_ref().is_some_and(Leave::is_on_alternate_screen)
    }

    /// Makes way for a repaint, behind what has been shown. Says whether there was anything to undo.
    pub(super) async fn reset(&mut self) -> io::Result<bool> {
        self.flush().await?;
        self.undo();
        Ok(!self.control.is_empty())
    }

    /// Puts the cursor where somebody else can write a line.
    pub(super) async fn start_line(&mut self) -> io::Result<()> {
        self.flush().await?;
        if self.is_terminal() && !mem::replace(&mut self.at_line_start, true) {
            self.control.extend(b"\r\n");
        }
        self.flush().await
    }

    /// Finishes their line, which a raw terminal does not.
    pub(super) async fn return_carriage(&mut self) -> io::Result<()> {
        self.control.extend(self.is_terminal().then_some(b'\r'));
        self.flush().await
    }

    /// If this is cancelled, the next call goes on where it was.
    pub(super) async fn flush(&mut self) -> io::Result<()> {
        let file = &mut self.file;
        file.write_all_buf(&mut self.control).await?;
        while let (next @ [_, ..], _) = self.pending.as_slices() {
            let len = file.write(&next[..next.len().min(MAX_WRITE)]).await?;
            let &last = next[..len].last().ok_or(io::ErrorKind::WriteZero)?;
            self.at_line_start = last == b'\n';
            self.leave.iter_mut().for_each(|leave| leave.watch(&next[..len]));
            self.pending.drain(..len);
        }
        file.flush().await
    }

    /// Leaves the terminal as it was. With `to_speak`, the cursor ends at the start of a line.
    pub(super) async fn leave(mut self, to_speak: bool) {
        if self.is_terminal() {
            // On a slow terminal, the rest of a flood would use up the time that the undoing needs.
            self.pending.clear();
            self.undo();
            if to_speak && !self.at_line_start {
                self.control.extend(b"\r\n");
            }
        }
        let flushed = tokio::time::timeout(LEAVE_TIMEOUT, self.flush()).await;
        ignore(flushed.map_err(io::Error::from).flatten(), "the terminal has stalled or hung up");
    }

    fn undo(&mut self) {
        self.control.extend(self.leave.iter_mut().flat_map(Leave::undo));
        self.title_is_saved = false;
    }
}
