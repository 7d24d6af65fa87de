//! A terminal's log as the lines that a person would have read.

use std::collections::{HashMap, VecDeque};
use std::mem;

use super::Replay;
use super::paint::{Form, Painter};
use super::replay::MAX_LINES_LEN;
use crate::Size;
use crate::scan::{Scanner, Token};

/// Turns a [`Replay`] into plain text: its history, its main screen and, while that shows, its alternate one.
///
/// Rows that wrapped are one line, and what was overwritten or erased is gone. The text is valid UTF-8
/// with no control characters but `\n` and `\t`.
///
/// ```
/// use exeunt_screen::{Checkpoint, Replay, Size, Transcript};
///
/// let mut transcript = Transcript::new(Replay::new(&Checkpoint::start(Size::default())));
/// let mut text = String::new();
/// transcript.feed(&mut &b"10%\r99%\r\n\x1b[4Cok\rall"[..], &mut text);
/// transcript.finish(&mut text);
/// assert_eq!(text, "99%\nall ok");
/// ```
#[derive(Debug, Clone)]
pub struct Transcript {
    replay: Replay,
    /// The lines that have been given, and are not yet final.
    given: Lines,
    /// The lines that were not final at the last poll, less those that have become so since.
    seen: VecDeque<String>,
    /// Nothing has been read since [`skip_shown`](Self::skip_shown).
    has_just_skipped: bool,
}

/// How many times each line is there.
#[derive(Debug, Clone, Default)]
struct Lines(HashMap<String, usize>);

impl Lines {
    fn add(&mut self, line: &str) {
        *self.0.entry(line.to_owned()).or_default() += 1;
    }

    /// Takes one out, and says whether there was one.
    fn take(&mut self, line: &str) -> bool {
        let Some(count) = self.0.get_mut(line) else { return false };
        *count -= 1;
        if *count == 0 {
            self.0.remove(line);
        }
        true
    }
}

impl Transcript {
    /// Begins with all that the replay has.
    pub fn new(mut replay: Replay) -> Self {
        let older = without_styles(replay.older());
        replay.terminal.canvas.scrollback.collect_all(Form::Plain);
        *replay.lines() = older;
        Self { replay, given: Lines::default(), seen: VecDeque::new(), has_just_skipped: false }
    }

    /// Leaves out the rows so far, but for those that are written to again.
    pub fn skip_shown(&mut self) {
        self.replay.mark_read();
        self.has_just_skipped = true;
    }

    /// The terminal's size.
    pub fn size(&self) -> Size {
        self.replay.size()
    }

    /// Changes the size, as [`Screen::resize`](crate::Screen::resize) does.
    pub fn resize(&mut self, size: Size) {
        self.replay.resize(size);
    }

    /// Reads from the front of `output`, until that is used up or some lines have been appended to `text`.
    ///
    /// The newest 4 MiB of lines wait, since a program that erases its scrollback usually draws it again.
    pub fn feed(&mut self, output: &mut &[u8], text: &mut String) {
        if mem::take(&mut self.has_just_skipped) {
            self.reopen_wrapped_line();
        }
        if self.replay.feed_until_full(output) {
            let older = self.replay.older();
            let excess = older.floor_char_boundary(older.len() - MAX_LINES_LEN);
            self.give_older(older[..excess].rfind('\n').map_or(excess, |end| end + 1), text);
        }
    }

    /// For a reader who follows the output, appends lines in order for as long as they are as they were at the
    /// last call, but not the cursor's. Says whether another call may give more, with no more output.
    ///
    /// A line that is then drawn differently is given again.
    pub fn poll(&mut self, text: &mut String) -> bool {
        self.give(text, false, false)
    }

    /// As [`poll`](Self::poll), without the wait for lines to stay as they are.
    pub fn flush(&mut self, text: &mut String) {
        self.give(text, true, false);
    }

    /// Appends all the lines that are left. The last has no `\n` if the cursor is still on it.
    pub fn finish(&mut self, text: &mut String) {
        self.give(text, true, true);
    }

    fn give_older(&mut self, len: usize, text: &mut String) {
        let older = self.replay.lines();
        for line in older[..len].split_inclusive('\n') {
            let line = trimmed(line);
            self.seen.pop_front();
            if self.given.0.is_empty() || !self.given.take(line.trim_end_matches('\n')) {
                text.push_str(&line);
            }
        }
        older.drain(..len);
    }

    /// Says whether a line has been held back because it has just changed.
    fn give(&mut self, text: &mut String, skips_wait: bool, is_last: bool) -> bool {
        self.give_older(self.replay.older().rfind('\n').map_or(0, |end| end + 1), text);
        let (lines, cursor_line) = self.page();
        let canvas = &self.replay.terminal.canvas;
        // They keep the space at the end of a prompt.
        let blanks_before_cursor = " ".repeat(
            canvas.cursor.col.saturating_sub(canvas.grid.rows[canvas.cursor.row].text_len()),
        );
        // Blank lines count once something follows them.
        let used = lines.iter().rposition(|line| !line.is_empty()).map_or(0, |last| last + 1);
        let (mut given, mut is_waiting) = (Lines::default(), false);
        for (index, line) in lines[..used].iter().enumerate() {
            if !self.given.take(line) {
                let has_cursor = Some(index) == cursor_line;
                is_waiting |= !(skips_wait || has_cursor || self.seen.get(index) == Some(line));
                if is_waiting || has_cursor && !is_last {
                    continue;
                }
                let is_open = has_cursor && index + 1 == used;
                text.extend([line.as_str(), if is_open { &blanks_before_cursor } else { "\n" }]);
            }
            given.add(line);
        }
        (self.given, self.seen) = (given, lines.into());
        is_waiting
    }

    /// Has the cursor's line given whole, if it began on an earlier row.
    fn reopen_wrapped_line(&mut self) {
        let canvas = &mut self.replay.terminal.canvas;
        let (above, row) = (&mut canvas.scrollback.rows, canvas.cursor.row);
        let earlier = above.iter_mut().chain(canvas.grid.rows.range_mut(..row)).rev();
        if earlier.take_while(|row| row.wrapped).map(|row| row.is_read = false).count() > 0 {
            canvas.grid.rows[row].is_read = false;
        }
    }

    /// The lines that are not final, and which of them has the cursor.
    fn page(&self) -> (Vec<String>, Option<usize>) {
        let canvas = &self.replay.terminal.canvas;
        let mut painter = canvas.scrollback.lines.clone().unwrap_or(Painter::new(Form::Plain));
        let main = canvas.main();
        let main_rows = if canvas.is_alternate() { main.used_rows() } else { 0 };
        for row in canvas.scrollback.rows.iter().chain(main.rows.range(..main_rows)) {
            painter.line(row, canvas.cols(), &canvas.links);
        }
        let mut cursor_line = None;
        for (index, row) in canvas.grid.rows.iter().enumerate() {
            if index == canvas.cursor.row && !row.is_read {
                cursor_line = Some(painter.out.matches('\n').count());
            }
            painter.line(row, canvas.cols(), &canvas.links);
        }
        (
            painter.out.lines().map(|line| line.trim_end_matches(BLANKS).to_owned()).collect(),
            cursor_line,
        )
    }
}

const BLANKS: [char; 2] = [' ', '\t'];

/// The line without the blanks at its end, if it has ended.
fn trimmed(line: &str) -> std::borrow::Cow<'_, str> {
    match line.strip_suffix('\n').filter(|line| line.ends_with(BLANKS)) {
        Some(line) => format!("{}\n", line.trim_end_matches(BLANKS)).into(),
        None => line.into(),
    }
}

fn without_styles(lines: &str) -> String {
    let (mut scanner, mut rest, mut text) = (Scanner::default(), lines.as_bytes(), String::new());
    while let Some(token) = scanner.next(&mut rest) {
        match token {
            Token::Ascii(run) => text.extend(run.iter().map(|&byte| char::from(byte))),
            Token::Char(c) => text.push(c),
            Token::Control(byte @ (b'\t' | b'\n')) => text.push(byte.into()),
            Token::Control(_) | Token::Escape { .. } | Token::Csi { .. } | Token::String { .. } => {
            }
        }
    }
    text
}
