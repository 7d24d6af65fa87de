//! What a script writes to a worker.

use std::time::Duration;

use exeunt_screen::Key;
use serde::{Deserialize, Serialize};

/// One uninterrupted piece of input: text, then keys, then perhaps the end of the input.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[must_use]
#[non_exhaustive]
pub struct Input {
    /// The text. It is not serialized, since a protocol sends it as bytes.
    #[serde(skip)]
    pub text: Vec<u8>,
    /// The keys that follow it.
    pub keys: Vec<Key>,
    /// Whether the text is submitted.
    pub submit: bool,
    /// Whether the input is then closed.
    pub eof: bool,
    /// How long the worker may take none of it.
    pub patience: Duration,
    /// Whether it is only for a worker that is at rest.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_prompt: bool,
}

impl Input {
    /// The most bytes of text in one input.
    pub const MAX_LEN: usize = 16 << 20;
    /// The default for [`patience`](Self::patience()).
    pub const DEFAULT_PATIENCE: Duration = Duration::from_secs(5);

    /// Bytes, written as they are.
    pub fn text(text: impl Into<Vec<u8>>) -> Self {
        let patience = Self::DEFAULT_PATIENCE;
        let (keys, submit, eof, is_prompt) = Default::default();
        Self { text: text.into(), keys, submit, eof, patience, is_prompt }
    }

    /// Text that is [submitted](Self::submit) only to a worker whose status is `idle`, `done` or `error`.
    ///
    /// Otherwise nothing is typed, and the error is [`Blocked`](crate::HostError::Blocked) or
    /// [`Busy`](crate::HostError::Busy). Enter is held back if a dialog opens while the text is typed.
    pub fn prompt(text: impl Into<Vec<u8>>) -> Self {
        Self { submit: true, is_prompt: true, ..Self::text(text) }
    }

    /// Keys, encoded for the modes that the worker's terminal is in.
    pub fn keys(keys: impl IntoIterator<Item = Key>) -> Self {
        Self { keys: keys.into_iter().collect(), ..Self::text([]) }
    }

    /// Submits the text, less one final newline.
    ///
    /// On a terminal that is a bracketed paste where the program has asked for one, then Enter once
    /// the program has read the text. On a pipe it is the text and a newline.
    pub fn submit(self, submit: bool) -> Self {
        Self { submit, ..self }
    }

    /// Then closes a piped input.
    pub fn eof(self, eof: bool) -> Self {
        Self { eof, ..self }
    }

    /// Gives up once the worker has taken nothing for that long.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }
}

/// An input that was written whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Delivery {
    /// The end of the log when the writing began. The worker's response lies past it.
    pub offset: u64,
    /// How many bytes were written, with any paste markers and Enter.
    pub written: usize,
}

impl Delivery {
    /// For implementers of [`Host`](crate::Host).
    pub fn new(offset: u64, written: usize) -> Self {
        Self { offset, written }
    }
}
