//! A streaming search of what a person would read.

use std::mem;

use regex::{Regex, RegexBuilder};

use crate::Size;
use crate::line::Reader;
use crate::scan::Scanner;

/// How much earlier text a match can reach back into, in bytes.
const WINDOW: usize = 16 * 1024;
/// Text is searched and let go once this much has gathered, however large the read.
const BATCH: usize = 8 * WINDOW;
/// A longer pattern is refused.
const MAX_PATTERN: usize = 16 * 1024;
/// Stands for missing output, for `^`, `$` and `\b` to look at. It is never part of a match.
const UNKNOWN: char = '_';

/// Finds a regular expression in a program's output, in bounded memory.
///
/// The text has no escape sequences, is not broken by wraps or reads, and follows carriage returns,
/// backspaces and erasures within a line. `^` and `$` match at each line. The line that is still
/// being written is searched as it stands at the end of each [`feed`](Self::feed), so a prompt
/// matches. A match can span 16 KiB.
#[derive(Debug, Clone)]
pub struct TextFinder {
    pub(crate) regex: Regex,
    scanner: Scanner,
    reader: Reader,
    /// Where a match may begin. One character before it is kept, for `^` and `\b` to look at.
    start: usize,
}

/// A pattern that cannot be searched for.
#[derive(Debug, Clone, thiserror::Error)]
#[error("bad pattern: {reason}")]
pub struct PatternError {
    reason: String,
}

impl TextFinder {
    /// A search for `pattern`, in the syntax of the `regex` crate.
    pub fn new(pattern: &str) -> Result<Self, PatternError> {
        if pattern.len() > MAX_PATTERN {
            let reason = format!("it has {} bytes, and the limit is {MAX_PATTERN}", pattern.len());
            return Err(PatternError { reason });
        }
        let regex = RegexBuilder::new(pattern).multi_line(true).build().map_err(|error| {
            // The message quotes the pattern.
            let is_unsafe = |c: char| c.is_control() && c != '\n';
            PatternError { reason: error.to_string().replace(is_unsafe, "\u{fffd}") }
        })?;
        Ok(Self { regex, scanner: Scanner::default(), reader: Reader::new(true), start: 0 })
    }

    /// Says how wide the terminal is. Line editors wrap long input by hand, with a carriage return
    /// that only the width tells from a return to the start of the line.
    #[must_use]
    pub fn size(mut self, size: Size) -> Self {
        self.resize(size);
        self
    }

    /// Follows a change of the terminal's size.
    pub fn resize(&mut self, size: Size) {
        self.reader.cols = Some(size.cols().into());
    }

    /// Reads more output, and gives the first match if there is one by now.
    ///
    /// A finder is for one match: after it, the rest of `output` may not have been read.
    pub fn feed(&mut self, output: &[u8]) -> Option<String> {
        self.read(output).or_else(|| self.search(true))
    }

    /// As [`feed`](Self::feed), where more output is known to follow, as in a stored log. The end
    /// of `output` is then not taken for the end of a line.
    pub fn feed_part(&mut self, output: &[u8]) -> Option<String> {
        self.read(output).or_else(|| self.search(false))
    }

    /// Passes over output that is missing, and gives any match that ended just before it.
    ///
    /// No match spans the gap, and neither of its edges counts as the edge of a line or a word.
    pub fn skip_gap(&mut self) -> Option<String> {
        self.reader.copy_line();
        self.reader.text.push(UNKNOWN);
        let (text, cols) = (mem::take(&mut self.reader.text), self.reader.cols);
        let found = self.regex.find_at(&text, self.start).filter(|found| found.end() < text.len());
        (self.scanner, self.reader) = (Scanner::default(), Reader::new(true));
        (self.reader.text, self.reader.cols) = (UNKNOWN.into(), cols);
        self.start = UNKNOWN.len_utf8();
        found.map(|found| found.as_str().to_owned())
    }

    fn read(&mut self, mut output: &[u8]) -> Option<String> {
        while let Some(token) = self.scanner.next(&mut output) {
            self.reader.read(token);
            if self.reader.text.len() >= BATCH
                && let Some(found) = self.search(false)
            {
                return Some(found);
            }
        }
        None
    }

    /// Searches text that is already plain, such as [`Snapshot::joined`](crate::Snapshot::joined).
    pub fn find_in<'t>(&self, text: &'t str) -> Option<&'t str> {
        self.regex.find(text).map(|found| found.as_str())
    }

    fn search(&mut self, is_all_there_is: bool) -> Option<String> {
        let settled = self.reader.text.len();
        self.reader.copy_line();
        let text = &mut self.reader.text;
        let found = self
            .regex
            .find_at(text, self.start)
            .filter(|it| is_all_there_is || it.end() < text.len() || it.as_str().ends_with('\n'))
            .map(|found| found.as_str().to_owned());
        text.truncate(settled);
        if settled > WINDOW {
            text.drain(..text.floor_char_boundary(settled - WINDOW));
            self.start = text.ceil_char_boundary(1);
        }
        found
    }
}
