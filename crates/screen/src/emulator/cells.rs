//! Writing, shifting and erasing cells.

use std::mem;

use alacritty_terminal::Term;
use alacritty_terminal::event::VoidListener;
use alacritty_terminal::grid::Row;
use alacritty_terminal::index::{Column, Line};
use alacritty_terminal::term::cell::{Cell, Flags};
use alacritty_terminal::vte::ansi::{Handler, LineClearMode, StandardCharset};
use unicode_width::UnicodeWidthChar;

use super::canvas::Canvas;

/// Further combining characters on one cell are dropped.
const MAX_MARKS: usize = 8;
/// On a screen with more cells, blanking many rows at once ignores the background colour. Only the
/// cells in use need be touched then, where a few bytes could otherwise recolour a million.
const MAX_COLOURED_ERASE: usize = 100_000;

impl Canvas {
    /// Writes printable ASCII a row at a time, which is several times faster than `Term::input`.
    #[inline]
    pub(super) fn write_ascii(&mut self, mut text: &[u8]) {
        let cursor = self.cursor();
        if self.insert
            || cursor.template.extra.is_some()
            || cursor.charsets[self.charset] != StandardCharset::Ascii
        {
            return text.iter().for_each(|&byte| self.write(byte.into()));
        }
        let Cell { fg, bg, flags, .. } = cursor.template;
        while !text.is_empty() {
            self.wrap_if_due();
            let (start, cols, wraps) = (self.col(), self.cols(), self.wraps());
            let end = cols.min(start + text.len());
            let grid = self.term.grid_mut();
            let line = grid.cursor.point.line;
            let row = &mut grid[line];
            split_wide(row, start);
            split_wide(row, end);
            for (cell, &byte) in row[Column(start)..Column(end)].iter_mut().zip(text) {
                *cell = Cell { c: byte.into(), fg, bg, flags, extra: None };
            }
            grid.cursor.point.column = Column(end.min(cols - 1));
            grid.cursor.input_needs_wrap = end == cols && wraps;
            text = &text[end - start..];
        }
    }

    #[inline]
    pub(super) fn write(&mut self, c: char) {
        let width = c.width();
        if let Some(width @ 1..=2) = width
            && !c.is_ascii()
            && self.write_within_row(c, width)
        {
            return;
        }
        match width {
            None => return,
            Some(0) if self.marks_before_cursor() >= MAX_MARKS => return,
            Some(width @ 1..) if self.insert => {
                self.wrap_if_due();
                self.insert_cells(width.min(2));
            }
            Some(_) => {}
        }
        self.term.input(c);
        if !self.wraps() {
            self.cancel_wrap();
        }
    }

    /// Writes a character that meets no margin and no half of a wide one, and says whether it did.
    #[inline]
    fn write_within_row(&mut self, c: char, width: usize) -> bool {
        let (start, end) = (self.col(), self.col() + width);
        if self.insert || end >= self.cols() || self.cursor().template.extra.is_some() {
            return false;
        }
        let grid = self.term.grid_mut();
        let (line, Cell { fg, bg, flags, .. }) = (grid.cursor.point.line, &grid.cursor.template);
        let (fg, bg, flags) = (*fg, *bg, *flags);
        let cells = &mut grid[line][Column(start)..Column(end)];
        if cells[0].flags.contains(Flags::WIDE_CHAR_SPACER)
            || cells[width - 1].flags.contains(Flags::WIDE_CHAR)
        {
            return false;
        }
        let cell = |c, layout| Cell { c, fg, bg, flags: flags | layout, extra: None };
        if let [left, right] = cells {
            (*left, *right) = (cell(c, Flags::WIDE_CHAR), cell(' ', Flags::WIDE_CHAR_SPACER));
        } else {
            cells[0] = cell(c, Flags::empty());
        }
        grid.cursor.point.column = Column(end);
        true
    }

    fn marks_before_cursor(&self) -> usize {
        let row = &self.term.grid()[self.cursor().point.line];
        let mut col = self.col().saturating_sub((!self.cursor().input_needs_wrap).into());
        if row[Column(col)].flags.contains(Flags::WIDE_CHAR_SPACER) {
            col = col.saturating_sub(1);
        }
        row[Column(col)].zerowidth().map_or(0, <[char]>::len)
    }

    #[inline]
    fn wrap_if_due(&mut self) {
        if self.cursor().input_needs_wrap {
            self.term.grid_mut().cursor_cell().flags.insert(Flags::WRAPLINE);
            self.term.carriage_return();
            self.term.linefeed();
        }
    }

    fn split_wide(&mut self, col: usize) {
        let line = self.cursor().point.line;
        split_wide(&mut self.term.grid_mut()[line], col);
    }

    /// Prepares to shift the cells from the cursor on, and says by how many that can be.
    fn before_shift(&mut self, count: usize) -> usize {
        let (line, last) = (self.cursor().point.line, Column(self.cols() - 1));
        // These flags mean something only in the last column.
        let marks = Flags::WRAPLINE | Flags::LEADING_WIDE_CHAR_SPACER;
        self.term.grid_mut()[line][last].flags.remove(marks);
        self.cancel_wrap();
        self.split_wide(self.col());
        count.min(self.cols() - self.col())
    }

    pub(super) fn insert_cells(&mut self, count: usize) {
        let count = self.before_shift(count);
        self.split_wide(self.cols() - count);
        self.term.insert_blank(count);
    }

    pub(super) fn delete_cells(&mut self, count: usize) {
        // With a count past the margin, `Term` would also erase to the left of the cursor.
        let count = self.before_shift(count);
        self.split_wide(self.col() + count);
        self.term.delete_chars(count);
    }

    pub(super) fn erase_cells(&mut self, count: usize) {
        self.cancel_wrap();
        self.split_wide(self.col());
        self.split_wide(self.col() + count);
        self.term.erase_chars(count);
    }

    /// Erases from the cursor on (0), up to the cursor (1) or the whole row (2).
    pub(super) fn erase_in_row(&mut self, part: u16) {
        match part {
            0 if self.cursor().input_needs_wrap => {}
            0 => {
                self.split_wide(self.col());
                self.term.clear_line(LineClearMode::Right);
            }
            1 => {
                self.split_wide(self.col() + 1);
                self.term.clear_line(LineClearMode::Left);
            }
            2 => self.term.clear_line(LineClearMode::All),
            _ => {}
        }
    }

    /// As [`Self::erase_in_row`], for the screen; 3 is the scrollback. `Term::clear_screen` spares
    /// the first row when it erases upward from the second.
    pub(super) fn erase_in_screen(&mut self, part: u16) {
        let rows = match part {
            0 => self.row() + 1..self.rows(),
            1 => 0..self.row(),
            2 => 0..self.rows(),
            3 => return self.term.grid_mut().clear_history(),
            _ => return,
        };
        self.erase_in_row(part);
        if !rows.is_empty() {
            let lines = Line::from(rows.start)..Line::from(rows.end);
            self.blanking_rows(|term| term.grid_mut().reset_region(lines));
        }
    }

    /// Runs something that may blank every row.
    pub(super) fn blanking_rows(&mut self, blank: impl FnOnce(&mut Term<VoidListener>)) {
        let is_huge = self.cols() * self.rows() > MAX_COLOURED_ERASE;
        let pen = is_huge.then(|| mem::take(&mut self.cursor_mut().template));
        blank(&mut self.term);
        if let Some(pen) = pen {
            self.cursor_mut().template = pen;
        }
    }
}

/// Blanks a wide character that lies across the left edge of `col`. `Term` would leave half of one
/// behind, which no sequence can restore.
#[inline]
fn split_wide(row: &mut Row<Cell>, col: usize) {
    #[cold]
    fn blank(row: &mut Row<Cell>, col: usize) {
        row[Column(col - 1)].clear_wide();
        row[Column(col)].flags.remove(Flags::WIDE_CHAR_SPACER);
    }
    let is_right_half = |cell: &Cell| cell.flags.contains(Flags::WIDE_CHAR_SPACER);
    if row[..].get(col).is_some_and(is_right_half) && col > 0 {
        blank(row, col);
    }
}
