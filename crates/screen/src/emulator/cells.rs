//! Writing, shifting and erasing cells at the cursor.

use std::ops::Range;

use super::canvas::{Canvas, Cursor};
use super::graphemes;
use super::row::{Grapheme, Row};
use super::style::Style;
use crate::width;

/// The most bytes in a grapheme. Further combining characters are dropped.
const MAX_GRAPHEME: usize = 64;

/// What the line-drawing set has in place of `_` to `~`.
const LINE_DRAWING: &str = " ◆▒␉␌␍␊°±␤␋┘┐┌└┼⎺⎻─⎼⎽├┤┴┬│≤≥π≠£·";

impl Canvas {
    /// Writes printable ASCII a row at a time.
    #[inline]
    pub(super) fn write_ascii(&mut self, mut text: &[u8]) {
        if self.insert || self.cursor.draws_lines[usize::from(self.cursor.is_shifted)] {
            return text.iter().for_each(|&byte| self.write(byte.into()));
        }
        while !text.is_empty() {
            if self.wrap_due {
                self.wrap(self.cols());
            }
            let Cursor { col, pen, .. } = self.cursor;
            let (now, later) = text.split_at(text.len().min(self.cols() - col));
            self.row().write_ascii(col, now, pen);
            self.advance(now.len());
            text = later;
        }
    }

    #[inline]
    pub(super) fn write(&mut self, c: char) {
        let (c, width) = if c.is_ascii() { (self.translate(c), 1) } else { (c, width::of(c)) };
        if (c.is_ascii() || !self.join(c, width)) && width > 0 {
            self.put(Grapheme::Char(c), width, self.cursor.pen, self.insert);
        }
    }

    fn translate(&self, c: char) -> char {
        let draws_lines = self.cursor.draws_lines[usize::from(self.cursor.is_shifted)];
        let index = (c as usize).checked_sub(b'_'.into()).filter(|_| draws_lines);
        index.and_then(|index| LINE_DRAWING.chars().nth(index)).unwrap_or(c)
    }

    #[inline]
    fn put(&mut self, text: Grapheme<'_>, width: usize, style: Style, inserts: bool) {
        let cols = self.cols();
        if self.wrap_due {
            self.wrap(cols);
        } else if self.cursor.col + width > cols {
            if !self.wraps {
                return;
            }
            self.wrap(cols - 1);
        }
        if inserts {
            self.insert_cells(width);
        }
        let col = self.cursor.col;
        self.row().write(col, text, width, style);
        self.advance(width);
    }

    /// Adds a character to the grapheme before the cursor if it belongs there, and says whether it did.
    #[inline]
    fn join(&mut self, c: char, width: usize) -> bool {
        let Some(before) = (self.cursor.col + usize::from(self.wrap_due)).checked_sub(1) else {
            return false;
        };
        let col = self.row().start_of(before);
        (self.row().is_cluster(col) || graphemes::may_join(c, width)) && self.join_at(col, c)
    }

    #[cold]
    fn join_at(&mut self, col: usize, c: char) -> bool {
        let (row, mut text) = (self.row(), String::new());
        let (old_width, style) = (row.width(col), row.style(col));
        row.push_text(col..col + 1, &mut text);
        let joined = graphemes::joined(&text, old_width, c);
        text.push(c);
        match joined.filter(|_| text.len() <= MAX_GRAPHEME) {
            None => return false,
            Some(width) if width == old_width => {
                row.write(col, Grapheme::Cluster(&text), width, style)
            }
            Some(_) if col + 1 == self.cols() && !self.wraps => {}
            // It grows, and is written again as any wide character is.
            Some(width) => {
                if self.insert {
                    let cols = self.cols();
                    self.row().delete(col..col + 1, cols, Style::PLAIN);
                } else if col + 1 == self.cols() {
                    self.row().truncate(col);
                }
                self.go_to_col(col);
                self.put(Grapheme::Cluster(&text), width, style, self.insert);
            }
        }
        true
    }

    #[inline]
    fn row(&mut self) -> &mut Row {
        &mut self.grid.rows[self.cursor.row]
    }

    #[inline]
    fn advance(&mut self, cells: usize) {
        let end = self.cursor.col + cells;
        self.go_to_col(end);
        self.wrap_due = end == self.cols() && self.wraps;
    }

    /// Goes on in the next row, after `len` cells of this one.
    fn wrap(&mut self, len: usize) {
        let from = self.cursor.row;
        let scrolls = from + 1 == self.region.end;
        self.cursor.col = 0;
        // The new row does not take the background of the text that wraps.
        let pen = std::mem::take(&mut self.cursor.pen);
        self.line_feed();
        self.cursor.pen = pen;
        if (scrolls || self.cursor.row > from)
            && let Some(above) = self.row_above(self.cursor.row)
        {
            above.wrap_at(len);
        }
    }

    /// Obeys a tab character, which is remembered so that a transcript can give it back.
    pub(super) fn tab(&mut self) {
        let from = self.cursor.col;
        self.tab_forward(1);
        let to = self.cursor.col;
        if from < to {
            self.row().mark_tab(from..to);
        }
    }

    /// Writes one of the blanks that a tab passed over at another width.
    pub(super) fn write_tab_cell(&mut self) {
        self.write_ascii(b" ");
        let end = self.cursor.col + usize::from(self.wrap_due);
        self.row().mark_tab(end.saturating_sub(1)..end);
    }

    /// The next `count` cells from the cursor on, as far as the margin.
    fn next_cells(&self, count: usize) -> Range<usize> {
        self.cursor.col..self.cols().min(self.cursor.col + count)
    }

    pub(super) fn insert_cells(&mut self, count: usize) {
        let (cells, cols, blank) = (self.next_cells(count), self.cols(), self.cursor.pen.erased());
        self.wrap_due = false;
        self.row().insert(cells, cols, blank);
    }

    pub(super) fn delete_cells(&mut self, count: usize) {
        let (cells, cols, blank) = (self.next_cells(count), self.cols(), self.cursor.pen.erased());
        self.wrap_due = false;
        self.row().delete(cells, cols, blank);
    }

    /// A cursor that waits to wrap is past the last cell, and erases nothing.
    pub(super) fn erase_cells(&mut self, count: usize) {
        if !self.wrap_due {
            self.erase(self.next_cells(count));
        }
    }

    fn erase(&mut self, cells: Range<usize>) {
        let (cols, Cursor { row, pen, .. }) = (self.cols(), self.cursor);
        if cells == (0..cols) {
            return self.erase_rows(row..row + 1);
        }
        let row = self.row();
        let wraps_at = (row.wrapped && cells.end < cols).then_some(row.len());
        row.erase(cells, pen.erased());
        row.wrapped = false;
        if let Some(len) = wraps_at {
            row.wrap_at(len);
        }
    }

    /// Erases from the cursor on (0), up to the cursor (1) or the whole row (2).
    pub(super) fn erase_in_row(&mut self, part: u16) {
        match part {
            0 => self.erase_cells(self.cols()),
            1 => self.erase(0..self.cursor.col + 1),
            2 => self.erase(0..self.cols()),
            _ => {}
        }
    }

    /// As [`Self::erase_in_row`], for the screen. 3 is the scrollback.
    pub(super) fn erase_in_screen(&mut self, part: u16) {
        let Cursor { row, col, .. } = self.cursor;
        match if (part, row, col) == (0, 0, 0) { 2 } else { part } {
            0 => {
                self.erase_in_row(0);
                self.erase_rows(row + 1..self.rows());
            }
            1 => {
                self.erase_in_row(1);
                self.erase_rows(0..row);
            }
            2 => {
                self.erase_rows(0..self.rows());
                if !self.is_alternate() {
                    // A screen that has been cleared stays so when it grows.
                    self.scrollback.release(0, self.cols(), &self.links);
                }
            }
            3 => self.scrollback.erase(),
            _ => {}
        }
    }

    /// Obeys DECALN, the screen alignment test.
    pub(super) fn fill_with_test_pattern(&mut self) {
        self.region = 0..self.rows();
        self.go_to(0, 0);
        self.erase_rows(0..self.rows());
        let pattern = vec![b'E'; self.cols()];
        self.grid.rows.iter_mut().for_each(|row| row.write_ascii(0, &pattern, Style::PLAIN));
    }
}
