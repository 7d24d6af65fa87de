//! Our standard output and error. A reader that has gone away is no error.

use std::cell::Cell;
use std::fmt::Display;
use std::io::{self, Write};
use std::rc::Rc;

use exeunt_detached::{blocking, escaped, ignore};
use schemars::JsonSchema;
use serde::Serialize;

use crate::fault::Fault;
use crate::status::{Convention, Status};

/// What may be printed under `--json`. Only `exeunt schema` implements this, so it describes them all.
pub(crate) trait Line: Serialize {}

impl<T: Line> Line for &T {}

/// What any command gives when it fails.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ErrorLine<'a> {
    error: &'a Fault,
}

#[derive(Debug, Clone)]
pub(crate) struct Out {
    json: bool,
    closed: Rc<Cell<bool>>,
    has_loss: Rc<Cell<bool>>,
}

impl Out {
    pub(crate) fn new(json: bool) -> Self {
        Self { json, closed: Rc::default(), has_loss: Rc::default() }
    }

    pub(crate) fn is_json(&self) -> bool {
        self.json
    }

    /// Whether there is no point in producing more.
    pub(crate) fn is_closed(&self) -> bool {
        self.closed.get()
    }

    /// One line of JSON, or else the words and a newline. Colours in them reach only a terminal.
    pub(crate) fn say<W: Display>(
        &self,
        json: &impl Line,
        words: impl FnOnce() -> W,
    ) -> Result<(), Fault> {
        if self.json { self.json(json) } else { self.words(words()) }
    }

    pub(crate) fn words(&self, words: impl Display) -> Result<(), Fault> {
        self.styled(&format!("{words}\n"))
    }

    /// Text that need not end its line.
    pub(crate) fn styled(&self, text: &str) -> Result<(), Fault> {
        let mut stdout = anstream::stdout();
        self.written(stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()))
    }

    pub(crate) fn json(&self, value: &impl Line) -> Result<(), Fault> {
        self.json_lines([value])
    }

    pub(crate) fn json_lines(&self, values: impl IntoIterator<Item: Line>) -> Result<(), Fault> {
        let mut lines = Vec::new();
        for value in values {
            serde_json::to_writer(&mut lines, &value).map_err(Fault::cannot("write JSON"))?;
            lines.push(b'\n');
        }
        self.bytes(&lines)
    }

    pub(crate) fn bytes(&self, bytes: &[u8]) -> Result<(), Fault> {
        self.written(write(bytes))
    }

    /// For output that a pager may leave unread for hours. Links stay up meanwhile.
    pub(crate) async fn bulk(&self, bytes: Vec<u8>) -> Result<(), Fault> {
        let written = blocking("write", move || write(&bytes)).await;
        self.written(written.map_err(Fault::cannot("write to standard output"))?)
    }

    /// One line on stderr, in which nobody's text can move the cursor.
    pub(crate) fn note(&self, words: impl Display) {
        let line = format!("exeunt: {}\n", escaped(&words.to_string()));
        ignore(io::stderr().write_all(line.as_bytes()), "there is nowhere else to say it");
    }

    /// Says on stderr that some of a worker's output or input could not be passed on.
    pub(crate) fn note_loss(&self, words: impl Display) {
        self.has_loss.set(true);
        self.note(words);
    }

    /// Whether any such loss has been noted.
    pub(crate) fn has_loss(&self) -> bool {
        self.has_loss.get()
    }

    pub(crate) fn fault(&self, fault: &Fault, convention: Convention) -> Status {
        self.note(fault.message());
        if self.json {
            self.fault_as_json(fault);
        }
        fault.status(convention)
    }

    pub(crate) fn fault_as_json(&self, error: &Fault) {
        if let Err(unwritten) = self.json(&ErrorLine { error }) {
            self.note(unwritten.message());
        }
    }

    fn written(&self, result: io::Result<()>) -> Result<(), Fault> {
        match result {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                self.closed.set(true);
                Ok(())
            }
            other => other.map_err(Fault::cannot("write to standard output")),
        }
    }
}

fn write(bytes: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush())
}
