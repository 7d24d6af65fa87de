//! The error for a worker that failed, with the end of its standard error.

use std::fmt;

use exeunt_attach::BoxError;
use exeunt_detached::escaped;
use exeunt_host_api::evidence::Ending;
use exeunt_host_api::supervisor::Signal;

/// How much of the end of standard error is quoted, once escaped. A description keeps only the first
/// 1,024 bytes of each message, and it is the last line that matters.
const QUOTED: usize = 1000;

#[derive(Debug, thiserror::Error)]
#[error("{what}")]
pub(crate) struct WorkerFailure {
    what: String,
    #[source]
    stderr: Option<BoxError>,
}

/// The end of a worker's standard error.
#[derive(Debug, Clone, Default)]
pub(crate) struct Tail(Vec<u8>);

impl Tail {
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.0.extend(&bytes[bytes.len().saturating_sub(QUOTED)..]);
        self.0.drain(..self.0.len().saturating_sub(QUOTED));
    }

    pub(crate) fn failure(&self, what: impl fmt::Display) -> WorkerFailure {
        let text = String::from_utf8_lossy(&self.0);
        // The cut may have fallen inside a character.
        let text = escaped(text.trim_start_matches(char::REPLACEMENT_CHARACTER).trim()).to_string();
        let end = &text[text.ceil_char_boundary(text.len().saturating_sub(QUOTED))..];
        let stderr = (!end.is_empty()).then(|| BoxError::from(end));
        WorkerFailure { what: what.to_string(), stderr }
    }
}

/// As a verb phrase.
pub(crate) fn ended(ending: Ending) -> String {
    match ending {
        Ending::Code(code) => format!("exited with code {code}"),
        Ending::Signal(signal) => format!("was killed by {}", Signal::name_of(signal.get().into())),
        Ending::StatusUnknown => "ended with its status unknown".to_owned(),
    }
}
