//! The user's terminal, for the time that a worker has the use of it.

use std::convert::Infallible;
use std::io::{self, IsTerminal};
use std::time::Duration;

use exeunt_detached::ignore;
use exeunt_error_boundary::SinkHandle;
use exeunt_screen::Leave;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use tokio::fs::File;
use tokio::io::AsyncWriteExt;
use tokio::signal::unix::{Signal, SignalKind};

use super::open_output;
use super::signals::listen_for;
use crate::app::App;
use crate::fault::Fault;

/// How long a terminal that has stopped reading can keep us from leaving.
const LEAVING_PATIENCE: Duration = Duration::from_secs(3);

/// Our input passed through untouched, until this is dropped.
pub(super) struct RawMode {
    before: Termios,
    resumed: Signal,
    sink: SinkHandle,
}

impl RawMode {
    /// `None` if our input is no terminal.
    pub(super) fn enter(app: &App) -> Result<Option<Self>, Fault> {
        let Ok(before) = tcgetattr(io::stdin()) else { return Ok(None) };
        let resumed = listen_for(SignalKind::from_raw(libc::SIGCONT))?;
        let raw = Self { before, resumed, sink: app.sink.clone() };
        raw.set().map_err(Fault::cannot("set up the terminal"))?;
        app.sink.mute_stderr(true);
        Ok(Some(raw))
    }

    /// A shell puts its own modes back when its job is suspended, and not the job's when it resumes.
    pub(super) async fn keep(&mut self) -> Infallible {
        loop {
            self.resumed.recv().await;
            ignore(self.set(), "reading finds out if the terminal has hung up");
        }
    }

    fn set(&self) -> rustix::io::Result<()> {
        let mut raw = self.before.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let restored = tcsetattr(io::stdin(), OptionalActions::Now, &self.before);
        ignore(restored, "a terminal that has hung up has no modes to restore");
        self.sink.mute_stderr(false);
    }
}

/// Our output, and what it would take to undo what has been written to it.
pub(super) struct Glass {
    file: File,
    /// Absent if it is no terminal.
    leave: Option<Leave>,
    title_is_saved: bool,
    pending: Vec<u8>,
    at_line_start: bool,
}

impl Glass {
    pub(super) fn open(app: &App) -> Result<Self, Fault> {
        let is_terminal =
            if app.out.is_json() { io::stderr().is_terminal() } else { io::stdout().is_terminal() };
        let leave = is_terminal.then(Leave::new);
        Ok(Self {
            file: open_output(app)?,
            leave,
            title_is_saved: false,
            pending: Vec::new(),
            at_line_start: true,
        })
    }

    pub(super) fn is_terminal(&self) -> bool {
        self.leave.is_some()
    }

    pub(super) fn show(&mut self, bytes: &[u8]) {
        if let Some(leave) = &mut self.leave {
            // Only an OSC string can set the title, and most workers never write one.
            if !self.title_is_saved && memchr::memmem::find(bytes, b"\x1b]").is_some() {
                self.title_is_saved = true;
                leave.watch(Leave::SAVE_TITLE);
                self.pending.extend_from_slice(Leave::SAVE_TITLE);
            }
            leave.watch(bytes);
        }
        self.at_line_start = bytes.last().map_or(self.at_line_start, |&last| last == b'\n');
        self.pending.extend_from_slice(bytes);
    }

    pub(super) fn undo(&mut self) {
        self.pending.extend(self.leave.iter_mut().flat_map(Leave::undo));
        self.title_is_saved = false;
    }

    /// If this is cancelled, the next call goes on where it was.
    pub(super) async fn flush(&mut self) -> io::Result<()> {
        while !self.pending.is_empty() {
            let taken = self.file.write(&self.pending).await?;
            self.pending.drain(..taken);
        }
        self.file.flush().await
    }

    /// Leaves the terminal as it was. With `to_speak`, the cursor ends at the start of a line.
    pub(super) async fn leave(mut self, to_speak: bool) {
        self.undo();
        if self.is_terminal() && to_speak && !self.at_line_start {
            self.pending.extend_from_slice(b"\r\n");
        }
        let flushed = tokio::time::timeout(LEAVING_PATIENCE, self.flush()).await;
        ignore(flushed.map_err(io::Error::from).flatten(), "the terminal has stalled or hung up");
    }
}
