//! A live connection to a worker's terminal or pipes.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::pin::Pin;

use exeunt_exit_evidence::WorkerId;
use exeunt_screen::{Appearance, Size};
use futures_util::Sink;
use serde::{Deserialize, Serialize};

use crate::os_text::OsText;
use crate::{Feed, HostError, Stream, Worker};

/// How to attach. By default the viewer may type, has no size, and never slows the worker.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[must_use]
#[non_exhaustive]
pub struct View {
    /// The size of the viewer's terminal.
    pub size: Option<Size>,
    /// Whether its input and its size are ignored.
    pub read_only: bool,
    /// Whether the worker waits for it.
    pub lossless: bool,
    /// How many lines of scrollback it begins with.
    pub history: usize,
    /// The SSH agent to forward.
    pub agent: Option<OsText>,
    /// Whether it is sent [`Shown::Reached`].
    pub offsets: bool,
    /// The worker in which the viewer runs. The host fills this in.
    pub inside: Option<WorkerId>,
    /// The colours and cells of the viewer's terminal.
    #[serde(skip_serializing_if = "Appearance::is_unknown")]
    pub appearance: Appearance,
    /// Whether the viewer is a job on a user's terminal, and stands in for the worker there.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub foreground: bool,
    /// Whether its keeper tells it where it could rejoin a successor. The host fills this in.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rejoins: bool,
}

impl View {
    /// The size of the viewer's terminal. The worker's follows the writer who last attached or typed.
    pub fn size(self, size: Size) -> Self {
        Self { size: Some(size), ..self }
    }

    /// The colours and cells of the viewer's terminal. The worker's follow the writer whose size it has.
    pub fn appearance(self, appearance: Appearance) -> Self {
        Self { appearance, ..self }
    }

    /// Says that the viewer is a job on a user's terminal, and stands in for the worker there.
    ///
    /// A worker that is suspended then stays so, and the viewer gets [`Shown::Suspended`]. A worker that
    /// is started on pipes with such a viewer has a [`/dev/tty`](Shown::TtyUse) until that leaves.
    pub fn foreground(self, foreground: bool) -> Self {
        Self { foreground, ..self }
    }

    /// Has the keeper drop whatever this viewer types, and ignore its size.
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// Has the worker wait for this viewer, as for the reader of a pipe, instead of skipping ahead.
    ///
    /// A viewer of pipes is always so.
    pub fn lossless(self, lossless: bool) -> Self {
        Self { lossless, ..self }
    }

    /// Begins with up to that many of the lines that have scrolled off the screen.
    pub fn history(self, lines: usize) -> Self {
        Self { history: lines, ..self }
    }

    /// Points the worker's `SSH_AUTH_SOCK`, if it started with one, at this socket on the host.
    pub fn ssh_agent(self, socket: impl AsRef<Path>) -> Self {
        Self { agent: Some(OsText::new(socket.as_ref())), ..self }
    }

    /// Asks for [`Shown::Reached`], with which a viewer that is cut off can catch up from the log.
    pub fn offsets(self, offsets: bool) -> Self {
        Self { offsets, ..self }
    }
}

/// The two directions of an attachment. Drive them independently, and drop both to detach.
pub struct Attachment {
    /// What the worker shows. The last item is [`Shown::Ended`] or an error.
    pub output: Feed<Shown>,
    /// What the viewer does. This waits while the worker is not reading.
    pub input: Pin<Box<dyn Sink<Typed, Error = HostError> + Send>>,
}

impl fmt::Debug for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attachment").finish_non_exhaustive()
    }
}

/// What comes from a worker to a viewer.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shown {
    /// Bytes to pass on. A terminal's come without its queries, which the keeper answers.
    Output(Stream, Vec<u8>),
    /// The output that follows draws the whole screen anew. First undo what earlier output did.
    Repaint,
    /// The output so far covers the log up to this offset. See [`View::offsets`].
    Reached(u64),
    /// The output at these offsets of the log was lost: to a fault in the keeper, or dropped from
    /// the log while a link was down.
    Missed(Range<u64>),
    /// The worker has been suspended, and stays so until it is sent `CONT` or this viewer leaves.
    Suspended {
        /// Its terminal was raw at the last key, so it cannot go on in the background.
        was_raw: bool,
    },
    /// A worker on pipes has changed how it uses its `/dev/tty`.
    TtyUse(TtyUse),
    /// What it wrote there. That is in no log.
    Tty(Vec<u8>),
    /// The worker has ended, and all of its output has come.
    Ended(Box<Worker>),
}

/// How a worker on pipes uses its `/dev/tty`. While it does, the user's keys belong in
/// [`send_tty`](crate::Host::send_tty), unedited and without an echo.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TtyUse {
    /// It does not.
    #[default]
    None,
    /// Ctrl-C and Ctrl-Z still make signals.
    WithSignals,
    /// It takes those as keys too.
    Raw,
}

/// What goes from a viewer to a worker.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Typed {
    /// Input, which also gives this viewer the size.
    Keys(Vec<u8>),
    /// Input that a terminal sends by itself, such as a change of focus.
    Report(Vec<u8>),
    /// The viewer's terminal has a new size.
    Resized(Size),
    /// The viewer's terminal has told its colours or its cells.
    Appearance(Appearance),
    /// The end of the input. A terminal's program reads it from then on, until this viewer leaves.
    ///
    /// If the viewer that started a worker on pipes leaves without this, the input is closed
    /// all the same and [noted as cut](crate::Notes::input_cut).
    Eof,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A client of 0.1.0 offers its terminal, and goes on using it itself unless a keeper asks.
    #[test]
    fn a_view_from_the_last_release_is_accepted() {
        let sent = r#"{"lossless":true,"loan":{"detach":"C-a","number":3,"file_system":24}}"#;
        assert!(serde_json::from_str::<View>(sent).unwrap().lossless);
    }
}
