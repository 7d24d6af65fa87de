//! Turns tokens into lines, following the edits that a program makes within one.

use crate::csi::Csi;
use crate::scan::Token;
use crate::{Size, width};

/// Of a longer line, the first half can no longer be edited.
const MAX_LINE: usize = 4096;
/// How many cells may be copied or padded for each character of text. This keeps the work linear when
/// a long line is edited over and over.
const CREDIT_PER_CHAR: usize = 16;
const MAX_CREDIT: usize = 16 * MAX_LINE;

/// Stands in the cell under the right half of a wide character.
const SPACER: char = '\0';

#[derive(Debug, Clone, Default)]
pub(crate) struct Reader {
    /// Finished lines, and with `keeps_overwritten` the earlier states of lines that were written over.
    pub(crate) text: String,
    pub(crate) cols: Option<usize>,
    keeps_overwritten: bool,
    line: Vec<char>,
    /// Characters of no width, each with the length of `line` when it came.
    marks: Vec<(usize, char)>,
    cursor: usize,
    /// The row of the last absolute move, until the cursor leaves it.
    row: Option<usize>,
    /// The last thing read was a character, so a cursor at the margin has not wrapped yet.
    just_wrote: bool,
    /// Text has been added since the line was last copied to `text`.
    is_unread: bool,
    /// The cursor has moved back, and nothing has been written over yet.
    went_back: bool,
    debt: usize,
    last: Option<char>,
}

impl Reader {
    pub(crate) fn new(keeps_overwritten: bool) -> Self {
        Self { keeps_overwritten, ..Self::default() }
    }

    pub(crate) fn read(&mut self, token: Token<'_>) {
        match token {
            Token::Ascii(run) => self.write_ascii(run),
            Token::Char(c) => self.write(c, width::of(c)),
            Token::Control(b'\t') => self.write('\t', 1),
            Token::Control(b'\r') => self.move_to(self.row_start()),
            Token::Control(0x08) => self.move_to(self.cursor.saturating_sub(1)),
            Token::Control(b'\n'..=0x0c) | Token::Escape { body: b"D" | b"E", .. } => {
                self.end_line();
            }
            Token::Escape { body: b"M", .. } => self.change_row(),
            Token::Escape { body: b"8" | b"c", .. } => self.leave_line(),
            Token::Csi { csi, .. } => self.follow(csi),
            Token::Control(_) | Token::Escape { .. } | Token::String { .. } => {}
        }
    }

    /// Appends the line as it stands to `text`.
    pub(crate) fn copy_line(&mut self) {
        self.copy(self.line.len());
    }

    fn copy(&mut self, len: usize) {
        let mut marks = self.marks.iter().peekable();
        for (index, &c) in self.line[..len].iter().enumerate() {
            if c != SPACER {
                self.text.push(c);
            }
            while let Some((_, mark)) = marks.next_if(|(after, _)| *after <= index + 1) {
                self.text.push(*mark);
            }
        }
    }

    fn follow(&mut self, csi: &Csi) {
        let count = csi.count(0).min(Size::MAX.cols().into());
        match csi.command() {
            (0, 0, b'C' | b'a') => self.move_to(self.cursor + count),
            (0, 0, b'D') => self.move_to(self.cursor.saturating_sub(count)),
            (0, 0, b'G' | b'`') => self.move_to(self.row_start() + count - 1),
            (0, 0, b'H' | b'f') => {
                if self.row != Some(count) {
                    self.leave_line();
                }
                self.row = Some(count);
                self.move_to(csi.count(1).min(Size::MAX.cols().into()) - 1);
            }
            (0, 0, b'A' | b'B' | b'd' | b'e') => self.change_row(),
            (0, 0, b'E' | b'F') => self.leave_line(),
            (0, 0, b'K' | b'J') if csi.value(0) == 0 => self.erase_from(self.cursor),
            (0, 0, b'K' | b'J') if csi.value(0) == 2 => self.erase_from(0),
            (0, 0, b'P') if self.cursor < self.line.len() => {
                self.preserve();
                self.line.drain(self.cursor..self.line.len().min(self.cursor + count));
            }
            (0, 0, b'@') if self.cursor < self.line.len() && self.line.len() < MAX_LINE => {
                self.preserve();
                self.line.splice(self.cursor..self.cursor, std::iter::repeat_n(' ', count));
            }
            (0, 0, b'b') => {
                if let Some(c) = self.last
                    && self.try_spend(2 * CREDIT_PER_CHAR * count)
                {
                    (0..count).for_each(|_| self.write(c, width::of(c).max(1)));
                }
            }
            _ => {}
        }
    }

    fn write_ascii(&mut self, run: &[u8]) {
        let Some((&last, before)) = run.split_last() else { return };
        if self.cursor == self.line.len() && self.cursor + run.len() <= MAX_LINE {
            self.line.extend(before.iter().map(|&byte| char::from(byte)));
            self.cursor += before.len();
            self.debt = self.debt.saturating_sub(CREDIT_PER_CHAR * before.len());
        } else {
            before.iter().for_each(|&byte| self.write(byte.into(), 1));
        }
        self.write(last.into(), 1);
    }

    fn write(&mut self, c: char, width: usize) {
        self.debt = self.debt.saturating_sub(CREDIT_PER_CHAR);
        if width == 0 {
            if self.marks.len() < MAX_LINE {
                self.marks.push((self.line.len(), c));
            }
            return;
        }
        if self.cursor > self.line.len() {
            if !self.try_spend(self.cursor - self.line.len()) {
                self.cursor = self.line.len() + 1;
            }
            self.line.resize(self.cursor, ' ');
        }
        if self.went_back && self.cursor < self.line.len() {
            self.preserve();
        }
        self.put(c);
        if width > 1 {
            self.put(SPACER);
        }
        (self.last, self.just_wrote, self.is_unread) = (Some(c), true, true);
        if self.cursor > MAX_LINE {
            self.settle_start();
        }
    }

    fn put(&mut self, c: char) {
        match self.line.get_mut(self.cursor) {
            Some(cell) => *cell = c,
            None => self.line.push(c),
        }
        self.cursor += 1;
    }

    /// Moves whole rows from the start of a long line to `text`.
    fn settle_start(&mut self) {
        let len = MAX_LINE / 2 - MAX_LINE / 2 % self.cols.unwrap_or(1);
        self.copy(len);
        self.line.drain(..len);
        self.marks.retain(|(after, _)| *after > len);
        self.marks.iter_mut().for_each(|(after, _)| *after -= len);
        self.cursor -= len;
    }

    fn row_start(&self) -> usize {
        let cell = self.cursor.saturating_sub(self.just_wrote.into());
        self.cols.map_or(0, |cols| cell - cell % cols)
    }

    fn move_to(&mut self, cursor: usize) {
        self.went_back |= cursor < self.cursor;
        (self.cursor, self.just_wrote) = (cursor.min(MAX_LINE), false);
    }

    fn erase_from(&mut self, cell: usize) {
        if cell < self.line.len() {
            self.preserve();
            self.line.truncate(cell);
        }
    }

    /// Keeps what is about to be changed, since a person could have read it.
    fn preserve(&mut self) {
        if self.keeps_overwritten
            && self.is_unread
            && self.try_spend(self.line.len() + self.marks.len())
        {
            self.copy_line();
            self.text.push('\n');
        }
        self.marks.retain(|(after, _)| *after <= self.cursor);
        (self.is_unread, self.went_back) = (false, false);
    }

    fn try_spend(&mut self, cells: usize) -> bool {
        let can = self.debt + cells <= MAX_CREDIT;
        if can {
            self.debt += cells;
        }
        can
    }

    /// Moves straight up or down, which keeps the column.
    fn change_row(&mut self) {
        let col = self.cursor - self.row_start();
        self.leave_line();
        self.cursor = col;
    }

    fn leave_line(&mut self) {
        if !self.line.is_empty() {
            self.end_line();
        }
        (self.cursor, self.row) = (0, None);
    }

    fn end_line(&mut self) {
        self.copy_line();
        self.text.push('\n');
        self.line.clear();
        self.marks.clear();
        (self.cursor, self.row) = (0, None);
        (self.just_wrote, self.is_unread, self.went_back) = (false, false, false);
    }
}
