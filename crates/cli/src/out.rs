//! Our standard output and error. A reader that has gone away is no error.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use exeunt_client::{Error, ErrorCode, ErrorReport, JsonLine, Result};
use exeunt_detached::{blocking, escaped, ignore};

use crate::status::{Convention, Status};

#[derive(Debug, Clone)]
pub(crate) struct Out {
    pub is_json: bool,
    /// The verb to advise if this one, which is for workers, is given a task.
    pub task_verb: &'static str,
    closed: Arc<AtomicBool>,
    has_loss: Arc<AtomicBool>,
}

/// One line on stderr, in which nobody's text can move the cursor.
pub(crate) fn note(words: impl Display) {
    let line = format!("exeunt: {}\n", escaped(&words.to_string()));
    ignore(io::stderr().write_all(line.as_bytes()), "there is nowhere else to say it");
}

/// Writes what a failed write has left in the buffer. Its failure has been reported by then.
pub(crate) fn flush() -> io::Result<()> {
    match io::stdout().flush() {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        flushed => flushed,
    }
}

impl Out {
    pub(crate) fn new(is_json: bool) -> Self {
        Self { is_json, task_verb: "show", closed: Arc::default(), has_loss: Arc::default() }
    }

    /// Whether there is no point in producing more.
    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    /// One line of JSON, or else the words and a newline. Colours in them reach only a terminal.
    pub(crate) fn say<W: Display>(
        &self,
        json: &impl JsonLine,
        words: impl FnOnce() -> W,
    ) -> Result<Status> {
        if self.is_json { self.json(json) } else { self.words(words()) }.map(|()| Status::DONE)
    }

    /// A line of JSON for each, or else their table unless there are none.
    pub(crate) fn list<T: JsonLine>(
        &self,
        rows: &[T],
        table: impl FnOnce(&[T]) -> String,
    ) -> Result<Status> {
        match rows {
            _ if self.is_json => self.bytes(&encode(rows)?)?,
            [] => {}
            _ => self.words(table(rows))?,
        }
        Ok(Status::DONE)
    }

    pub(crate) fn words(&self, words: impl Display) -> Result<()> {
        self.styled(&format!("{words}\n"))
    }

    /// Text that need not end its line.
    pub(crate) fn styled(&self, text: &str) -> Result<()> {
        let mut stdout = anstream::stdout();
        self.written(stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()))
    }

    /// One line of JSON, if that was asked for.
    pub(crate) fn json(&self, value: &impl JsonLine) -> Result<()> {
        if self.is_json { self.bytes(&encode([value])?) } else { Ok(()) }
    }

    pub(crate) fn bytes(&self, bytes: &[u8]) -> Result<()> {
        self.written(write(bytes))
    }

    /// For output that a pager may leave unread for hours. Links stay up meanwhile.
    pub(crate) async fn bulk(&self, bytes: Vec<u8>) -> Result<()> {
        let written = blocking("write", move || write(&bytes)).await;
        self.written(written.map_err(Error::cannot("write to standard output"))?)
    }

    /// Says on stderr that some of a worker's output or input could not be passed on.
    pub(crate) fn note_loss(&self, words: impl Display) {
        self.has_loss.store(true, Relaxed);
        note(words);
    }

    pub(crate) fn has_loss(&self) -> bool {
        self.has_loss.load(Relaxed)
    }

    /// Prints an error, and gives its status.
    pub(crate) fn error(&self, error: &Error, convention: Convention) -> Status {
        let error = &match error.id().filter(|_| error.code() == ErrorCode::NotAWorker) {
            Some(task) => {
                error.clone().and(format_args!("use `exeunt task {} {task}`", self.task_verb))
            }
            None => error.clone(),
        };
        note(error);
        self.json(&ErrorReport { error }).unwrap_or_else(note);
        convention.status_of(error)
    }

    pub(crate) fn conclude(&self, ran: Result<Status>, convention: Convention) -> Status {
        ran.unwrap_or_else(|error| self.error(&error, convention))
    }

    /// Prints the errors of a listing, which is then only partly done.
    pub(crate) fn partial(&self, errors: &[Error]) -> Status {
        let mut status = Status::DONE;
        for error in errors {
            self.error(error, Convention::PLAIN);
            status = Status::UNSURE;
        }
        status
    }

    /// A start or a spawn that may have happened still prints its id.
    pub(crate) fn id_if_in_doubt(&self, error: Error) -> Error {
        if let Some(id) = error.id().filter(|_| error.is_in_doubt() && !self.is_json) {
            self.words(id).unwrap_or_else(note);
        }
        error
    }

    fn written(&self, result: io::Result<()>) -> Result<()> {
        match result {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                self.closed.store(true, Relaxed);
                Ok(())
            }
            other => other.map_err(Error::cannot("write to standard output")),
        }
    }
}

pub(crate) fn encode(values: impl IntoIterator<Item: JsonLine>) -> Result<Vec<u8>> {
    let mut lines = Vec::new();
    for value in values {
        serde_json::to_writer(&mut lines, &value).map_err(Error::cannot("write JSON"))?;
        lines.push(b'\n');
    }
    Ok(lines)
}

fn write(bytes: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush())
}
