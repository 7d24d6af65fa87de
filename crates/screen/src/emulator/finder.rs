//! A search of the screens that a program's output draws, one after the other.
//!
//! Text that is written in reading order is [`TextFinder`]'s job. This renders only around moves to
//! other rows, so a flood of plain lines costs a scan and no emulation.

use std::{fmt, mem};

use regex::Regex;

use super::terminal::Terminal;
use super::{Effects, snapshot};
use crate::scan::{Scanner, Token};
use crate::{Size, TextFinder};

/// The least output that is rendered to learn what a screen shows.
const MIN_CONTEXT: usize = 256 << 10;
/// A large screen's context has this many bytes for each of its cells.
const CONTEXT_PER_CELL: usize = 4;
/// How many cells may be searched for each byte of output. This keeps the work linear, by skipping
/// some frames of a program that draws many tiny ones.
const CREDIT_PER_BYTE: usize = 64;
const MAX_CREDIT: usize = 16 << 20;

/// Finds text that a program places with cursor moves, in any order or over an earlier frame.
///
/// It searches the screen before each step that could take such text off it, and whenever
/// [`search`](Self::search) is called. What the [context](Self::feed_context) left on the screen is
/// stale: a match counts if all of it was written since, or if the cursor has been moved and the
/// pattern did not match before. Blanks alone never match.
pub struct ScreenFinder {
    regex: Regex,
    size: Size,
    /// The screen as it is.
    whole: Replica,
    /// The screen without the context's text. It is made at the first output past a context.
    fresh: Option<Replica>,
    has_context: bool,
    /// Whether a match on the main and on the alternate screen may be one that the context left.
    stale: [bool; 2],
    /// Output that is not rendered yet. All but its end would scroll off, and is dropped.
    backlog: Vec<u8>,
    scanner: Scanner,
    drawing: Drawing,
    debt: usize,
}

#[derive(Clone)]
struct Replica {
    terminal: Terminal,
    scanner: Scanner,
}

/// What the program has done to the screen, as far as that says when to search it.
#[derive(Debug, Default)]
struct Drawing {
    /// The cursor has been moved within the text since the context.
    has_moved: bool,
    /// Text now goes elsewhere than at the end of what was written before.
    is_placed: bool,
    /// Placed text has been written, or cells have been shifted, since the last search.
    is_unsearched: bool,
    /// The last step was a carriage return.
    has_returned: bool,
    /// The row of the last absolute move, unless the cursor may be elsewhere.
    row: Option<usize>,
}

/// What a token can do to the text that is on the screen.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Hazard {
    None,
    /// It scrolls, if the cursor is on the last row.
    Scroll,
    /// It takes up to that many cells, and scrolls if they wrap past the last row.
    Wrap(usize),
    /// It erases, or begins a new frame.
    Replace,
}

impl ScreenFinder {
    /// A search for the pattern of `finder`, on a blank screen of that size.
    pub fn new(finder: &TextFinder, size: Size) -> Self {
        Self {
            regex: finder.regex.clone(),
            size,
            whole: Replica::new(size),
            fresh: None,
            has_context: false,
            stale: [false; 2],
            backlog: Vec::new(),
            scanner: Scanner::default(),
            drawing: Drawing::default(),
            debt: 0,
        }
    }

    /// Reads output from before the search begins. It sets the screen up, and never matches itself.
    pub fn feed_context(&mut self, output: &[u8]) {
        self.has_context |= !output.is_empty();
        self.whole.feed(output);
    }

    /// Reads more output. Gives the first match, and how much of `output` had drawn it.
    pub fn feed(&mut self, output: &[u8]) -> Option<(usize, String)> {
        if output.is_empty() {
            return None;
        }
        self.end_context();
        let (mut rest, mut queued, mut paid) = (output, 0, 0);
        loop {
            let before = output.len() - rest.len();
            let Some(token) = self.scanner.next(&mut rest) else { break };
            let is_unsearched = self.drawing.is_unsearched;
            let hazard = self.drawing.follow(token);
            if !is_unsearched || hazard == Hazard::None {
                continue;
            }
            self.queue(&output[mem::replace(&mut queued, before)..before]);
            self.render();
            let canvas = &self.whole.terminal.canvas;
            let rows_down = match hazard {
                Hazard::Wrap(len) => (canvas.cursor.col + len) / canvas.cols(),
                Hazard::Scroll => 1,
                Hazard::None | Hazard::Replace => canvas.rows(),
            };
            if rows_down == 0 || canvas.cursor.row + rows_down < canvas.region.end {
                continue;
            }
            let earned = (before - mem::replace(&mut paid, before)) * CREDIT_PER_BYTE;
            self.debt = self.debt.saturating_sub(earned);
            if self.debt + self.cells() <= MAX_CREDIT {
                self.debt += self.cells();
                if let Some(found) = self.find() {
                    return Some((before, found));
                }
                self.drawing.searched(hazard);
            }
        }
        self.debt = self.debt.saturating_sub((output.len() - paid) * CREDIT_PER_BYTE);
        self.queue(&output[queued..]);
        None
    }

    /// Searches the screen as it is now.
    pub fn search(&mut self) -> Option<String> {
        if self.has_context && self.fresh.is_none() {
            return None;
        }
        self.render();
        self.find()
    }

    /// Follows a change of the terminal's size. Gives a match that the screen showed until then.
    pub fn resize(&mut self, size: Size) -> Option<String> {
        let found = self.search();
        self.size = size;
        for replica in self.fresh.iter_mut().chain([&mut self.whole]) {
            replica.terminal.canvas.resize(size);
        }
        found
    }

    /// Passes over output that is missing. Nothing is known of the screen after that.
    pub fn skip_gap(&mut self) {
        (self.whole, self.fresh, self.has_context) = (Replica::new(self.size), None, false);
        (self.scanner, self.drawing, self.backlog) = Default::default();
        // The rest of a line that began in the gap would look like a whole one.
        self.feed_context("\u{fffd}".as_bytes());
    }

    fn context_len(&self) -> usize {
        MIN_CONTEXT.max(CONTEXT_PER_CELL * self.cells())
    }

    fn cells(&self) -> usize {
        usize::from(self.size.cols()) * usize::from(self.size.rows())
    }

    fn end_context(&mut self) {
        if !self.has_context || self.fresh.is_some() {
            return;
        }
        let mut fresh = self.whole.clone();
        fresh.terminal.canvas.erase_text();
        // The context may end within a sequence.
        self.scanner = self.whole.scanner.clone();
        self.fresh = Some(fresh);
        let matches = self.whole.find(&self.regex).is_some();
        // A main screen that is hidden now will come back with its old text.
        self.stale = if self.whole.is_alternate() { [true, matches] } else { [matches, false] };
    }

    fn queue(&mut self, output: &[u8]) {
        self.backlog.extend_from_slice(output);
        if self.backlog.len() > 2 * self.context_len() {
            let excess = self.backlog.len() - self.context_len();
            let line_end = self.backlog[excess..].iter().position(|&byte| byte == b'\n');
            self.backlog.drain(..excess + line_end.unwrap_or(0));
        }
    }

    fn render(&mut self) {
        self.whole.feed(&self.backlog);
        if let Some(fresh) = &mut self.fresh {
            fresh.feed(&self.backlog);
        }
        self.backlog.clear();
    }

    fn find(&mut self) -> Option<String> {
        let found = self.whole.find(&self.regex);
        let Some(fresh) = &self.fresh else { return found };
        let stale = &mut self.stale[usize::from(self.whole.is_alternate())];
        *stale &= found.is_some();
        // Text can be blanked in `fresh` and so seem to match, though the screen shows no match.
        let found = found?;
        fresh.find(&self.regex).or((!*stale && self.drawing.has_moved).then_some(found))
    }
}

impl fmt::Debug for ScreenFinder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScreenFinder").field("regex", &self.regex).finish_non_exhaustive()
    }
}

impl Replica {
    fn new(size: Size) -> Self {
        Self { terminal: Terminal::new(size), scanner: Scanner::default() }
    }

    fn feed(&mut self, output: &[u8]) {
        self.terminal.feed(&mut self.scanner, output, &mut Effects::unviewed());
    }

    fn is_alternate(&self) -> bool {
        self.terminal.canvas.is_alternate()
    }

    fn find(&self, regex: &Regex) -> Option<String> {
        let text = snapshot::joined(&self.terminal.canvas);
        let mut matches = regex.find_iter(&text).map(|found| found.as_str());
        matches.find(|found| !found.trim().is_empty()).map(str::to_owned)
    }
}

impl Drawing {
    /// Notes a token, and says what it can do to the text that was there before it.
    fn follow(&mut self, token: Token<'_>) -> Hazard {
        let had_returned = mem::take(&mut self.has_returned);
        let over_own_row = if had_returned { Hazard::Replace } else { Hazard::None };
        match token {
            Token::Ascii(_) | Token::Char(_) => {
                self.is_unsearched |= self.is_placed;
                let len = if let Token::Ascii(run) = token { run.len() } else { 2 };
                if had_returned { Hazard::Replace } else { Hazard::Wrap(len) }
            }
            Token::Control(b'\r') => {
                self.has_returned = true;
                Hazard::None
            }
            Token::Control(b'\n'..=0x0c) if had_returned => {
                self.row = None;
                Hazard::Scroll
            }
            // Without a carriage return, a line feed keeps the column.
            Token::Control(b'\n'..=0x0c) | Token::Escape { body: b"D" | b"E", .. } => {
                self.place(None);
                Hazard::Scroll
            }
            Token::Control(0x08) => {
                self.has_moved = true;
                Hazard::None
            }
            Token::Escape { body: b"8" | b"M" | b"c", .. } => {
                self.place(None);
                Hazard::Replace
            }
            Token::Csi { csi, .. } => match csi.command() {
                (0, 0, b'C' | b'D' | b'G' | b'`' | b'a') => {
                    self.has_moved = true;
                    Hazard::None
                }
                (0, 0, b'B' | b'E' | b'e' | b'I' | b'Z') => {
                    self.place(None);
                    Hazard::None
                }
                (0, 0, b'H' | b'f' | b'd') => {
                    let goes_on = self.row.is_some_and(|row| row < csi.count(0));
                    self.place(Some(csi.count(0)));
                    if goes_on { Hazard::None } else { Hazard::Replace }
                }
                (0, 0, b'A' | b'F' | b'r' | b'u') => {
                    self.place(None);
                    Hazard::Replace
                }
                // These make new text out of what is there.
                (0, 0, b'@' | b'L' | b'M' | b'P' | b'S' | b'T' | b'X') => {
                    self.place(self.row);
                    Hazard::Replace
                }
                // Erasing the rest of the row is how a row is finished.
                (0 | b'?', 0, b'K') if csi.value(0) == 0 => over_own_row,
                (0 | b'?', 0, b'J' | b'K') | (b'?', 0, b'h' | b'l') => Hazard::Replace,
                _ => {
                    self.has_returned = had_returned;
                    Hazard::None
                }
            },
            Token::Control(_) | Token::Escape { .. } | Token::String { .. } => {
                self.has_returned = had_returned;
                Hazard::None
            }
        }
    }

    fn place(&mut self, row: Option<usize>) {
        (self.has_moved, self.is_placed, self.row) = (true, true, row);
    }

    /// Once the screen scrolls, text follows in reading order again.
    fn searched(&mut self, before: Hazard) {
        self.is_placed &= before != Hazard::Scroll;
        // The step that comes now may itself write or shift text.
        self.is_unsearched = self.is_placed;
    }
}
