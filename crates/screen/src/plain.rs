//! The output of a program that has no terminal, as plain text.

use crate::line::Reader;
use crate::scan::Scanner;

/// A streaming filter that leaves valid UTF-8 with no control characters but `\n` and `\t`.
///
/// It follows the edits within a line, so a progress bar is its last state. Other escape sequences are
/// dropped, and a move to another row begins a new line. A terminal's output needs a `Transcript`.
#[derive(Debug, Clone)]
pub struct PlainText {
    scanner: Scanner,
    reader: Reader,
}

impl Default for PlainText {
    fn default() -> Self {
        Self::new()
    }
}

impl PlainText {
    /// A filter at the start of a stream.
    pub fn new() -> Self {
        Self { scanner: Scanner::default(), reader: Reader::new(false) }
    }

    /// Appends to `text` the lines that `output` finishes.
    pub fn feed(&mut self, mut output: &[u8], text: &mut Vec<u8>) {
        while let Some(token) = self.scanner.next(&mut output) {
            self.reader.read(token);
        }
        text.extend_from_slice(self.reader.text.as_bytes());
        self.reader.text.clear();
    }

    /// Appends the unfinished line, and begins anew.
    pub fn finish(&mut self, text: &mut Vec<u8>) {
        self.reader.copy_line();
        text.extend_from_slice(std::mem::take(self).reader.text.as_bytes());
    }
}
