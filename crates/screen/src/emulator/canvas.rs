//! The two screens, the cursor and scrolling.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;

use super::links::Links;
use super::row::Row;
use super::scrollback::Scrollback;
use super::style::Style;
use crate::Size;

pub(super) const TAB_WIDTH: usize = 8;
/// On a screen with more cells, blanking many rows at once ignores the background colour. Only the
/// cells in use need be touched then, where a few bytes could otherwise recolour a million.
const MAX_COLOURED_ERASE: usize = 100_000;

#[derive(Clone)]
pub(super) struct Canvas {
    pub size: Size,
    /// The screen that is showing.
    pub grid: Grid,
    /// The main screen while it is not, and the mode that hid it.
    pub hidden: Option<(Grid, u16)>,
    pub scrollback: Scrollback,
    pub links: Links,
    pub cursor: Cursor,
    /// The last column has been written, and the next character goes to the next row.
    pub wrap_due: bool,
    pub region: Range<usize>,
    pub wraps: bool,
    pub insert: bool,
    pub tab_stops: Vec<bool>,
}

#[derive(Clone)]
pub(super) struct Grid {
    pub rows: VecDeque<Row>,
    pub saved: Cursor,
}

/// All that DECSC saves.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Cursor {
    pub row: usize,
    pub col: usize,
    pub pen: Style,
    /// Whether G0 and G1 hold the line-drawing characters.
    pub draws_lines: [bool; 2],
    /// G1 is in use.
    pub is_shifted: bool,
    pub origin: bool,
}

pub(super) fn is_default_tab_stop(col: usize) -> bool {
    col > 0 && col.is_multiple_of(TAB_WIDTH)
}

impl Grid {
    fn new(size: Size) -> Self {
        Self { rows: vec![Row::default(); size.rows().into()].into(), saved: Cursor::default() }
    }

    /// How many rows there are down to the last that shows anything, or continues a line.
    pub(super) fn used_rows(&self) -> usize {
        let is_used =
            |&at: &usize| self.rows[at].used_len() > 0 || at > 0 && self.rows[at - 1].wrapped;
        (0..self.rows.len()).rfind(is_used).map_or(0, |last| last + 1)
    }
}

impl Canvas {
    pub(super) fn new(size: Size) -> Self {
        Self {
            size,
            grid: Grid::new(size),
            hidden: None,
            scrollback: Scrollback::new(),
            links: Links::default(),
            cursor: Cursor::default(),
            wrap_due: false,
            region: 0..size.rows().into(),
            wraps: true,
            insert: false,
            tab_stops: (0..size.cols().into()).map(is_default_tab_stop).collect(),
        }
    }

    pub(super) fn cols(&self) -> usize {
        self.size.cols().into()
    }

    pub(super) fn rows(&self) -> usize {
        self.size.rows().into()
    }

    pub(super) fn is_alternate(&self) -> bool {
        self.hidden.is_some()
    }

    /// The main screen, whether or not it is showing.
    pub(super) fn main(&self) -> &Grid {
        self.hidden.as_ref().map_or(&self.grid, |(main, _)| main)
    }

    /// The main screen's cursor, whether or not that is showing.
    pub(super) fn main_cursor(&self) -> Cursor {
        self.hidden.as_ref().map_or(self.cursor, |(main, _)| main.saved)
    }

    /// The rows of the scrollback and of both screens.
    pub(super) fn all_rows(&mut self) -> impl Iterator<Item = &mut Row> {
        let hidden = self.hidden.iter_mut().flat_map(|(main, _)| &mut main.rows);
        self.scrollback.rows.iter_mut().chain(hidden).chain(&mut self.grid.rows)
    }

    /// The row that a program counts from.
    pub(super) fn top(&self) -> usize {
        if self.cursor.origin { self.region.start } else { 0 }
    }

    /// Moves to a row of the screen, or in origin mode to the nearest row of the region.
    pub(super) fn go_to(&mut self, row: usize, col: usize) {
        let rows = if self.cursor.origin { self.region.clone() } else { 0..self.rows() };
        self.cursor.row = row.clamp(rows.start, rows.end - 1);
        self.go_to_col(col);
    }

    #[inline]
    pub(super) fn go_to_col(&mut self, col: usize) {
        (self.cursor.col, self.wrap_due) = (col.min(self.cols() - 1), false);
    }

    pub(super) fn up(&mut self, count: usize) {
        let Cursor { row, col, .. } = self.cursor;
        let limit = if row >= self.region.start { self.region.start } else { 0 };
        self.go_to(row.saturating_sub(count).max(limit), col);
    }

    pub(super) fn down(&mut self, count: usize) {
        let Cursor { row, col, .. } = self.cursor;
        let limit = if row < self.region.end { self.region.end } else { self.rows() };
        self.go_to((row + count).min(limit - 1), col);
    }

    pub(super) fn tab_forward(&mut self, count: usize) {
        let mut stops = (self.cursor.col + 1..self.cols()).filter(|&col| self.tab_stops[col]);
        self.cursor.col = stops.nth(count - 1).unwrap_or(self.cols() - 1);
    }

    pub(super) fn tab_back(&mut self, count: usize) {
        let stop = (0..self.cursor.col).rev().filter(|&col| self.tab_stops[col]).nth(count - 1);
        self.go_to_col(stop.unwrap_or(0));
    }

    #[inline]
    pub(super) fn line_feed(&mut self) {
        self.wrap_due = false;
        if self.cursor.row + 1 == self.region.end {
            self.scroll_up(1);
        } else if self.cursor.row + 1 < self.rows() {
            self.cursor.row += 1;
        }
    }

    pub(super) fn reverse_line_feed(&mut self) {
        self.wrap_due = false;
        if self.cursor.row == self.region.start {
            self.insert_rows(self.region.start, 1);
        } else {
            self.cursor.row = self.cursor.row.saturating_sub(1);
        }
    }

    /// Scrolls the region. What leaves it on the main screen goes to the scrollback.
    #[inline]
    pub(super) fn scroll_up(&mut self, count: usize) {
        if self.is_alternate() {
            return self.delete_rows(self.region.start, count);
        }
        let (Range { start, end }, cols) = (self.region.clone(), self.cols());
        let blank = if count == 1 { self.cursor.pen.erased() } else { self.blank_for_many_rows() };
        self.grid.rows[end - 1].wrapped = false;
        if start > 0 {
            // What leaves the region does not come between the rows above it and the scrollback.
            self.end_line_above(0);
            self.end_line_above(start);
        }
        for _ in 0..count.min(end - start) {
            let Some(mut gone) = self.grid.rows.remove(start) else { break };
            gone.wrapped &= start == 0;
            let mut row = self.scrollback.push(gone, cols, &self.links);
            row.clear(cols, blank);
            self.grid.rows.insert(end - 1, row);
        }
    }

    /// Inserts blank rows at a row of the region, and drops those that leave it.
    pub(super) fn insert_rows(&mut self, at: usize, count: usize) {
        if self.region.contains(&at) {
            let (end, count) = (self.region.end, count.min(self.region.end - at));
            self.grid.rows.make_contiguous()[at..end].rotate_right(count);
            self.grid.rows[end - 1].wrapped = false;
            self.erase_rows(at..at + count);
        }
    }

    /// Deletes rows from a row of the region on, and adds blank ones at its bottom.
    pub(super) fn delete_rows(&mut self, at: usize, count: usize) {
        if self.region.contains(&at) {
            let (end, count) = (self.region.end, count.min(self.region.end - at));
            self.end_line_above(at);
            if at == 0 && end == self.rows() {
                self.grid.rows.rotate_left(count);
            } else {
                self.grid.rows.make_contiguous()[at..end].rotate_left(count);
            }
            self.erase_rows(end - count..end);
        }
    }

    pub(super) fn erase_rows(&mut self, rows: Range<usize>) {
        if !rows.is_empty() {
            self.end_line_above(rows.start);
            let blank =
                if rows.len() == 1 { self.cursor.pen.erased() } else { self.blank_for_many_rows() };
            let cols = self.cols();
            self.grid.rows.range_mut(rows).for_each(|row| row.clear(cols, blank));
        }
    }

    fn blank_for_many_rows(&self) -> Style {
        let is_huge = self.cols() * self.rows() > MAX_COLOURED_ERASE;
        if is_huge { Style::PLAIN } else { self.cursor.pen.erased() }
    }

    /// The row that comes before a row of the screen in reading order.
    pub(super) fn row_above(&mut self, row: usize) -> Option<&mut Row> {
        match row.checked_sub(1) {
            Some(above) => self.grid.rows.get_mut(above),
            None if self.is_alternate() => None,
            None => self.scrollback.rows.back_mut(),
        }
    }

    pub(super) fn end_line_above(&mut self, row: usize) {
        if let Some(above) = self.row_above(row) {
            above.wrapped = false;
        }
    }

    /// Sets the scroll region, unless it has fewer than two rows.
    pub(super) fn set_region(&mut self, region: Range<usize>) {
        let region = region.start..region.end.min(self.rows());
        if region.len() >= 2 || region == (0..self.rows()) {
            self.region = region;
            self.go_to(0, 0);
        }
    }

    pub(super) fn save_cursor(&mut self) {
        self.grid.saved = Cursor { pen: self.cursor.pen.with_link(0), ..self.cursor };
    }

    pub(super) fn restore_cursor(&mut self) {
        let saved = self.grid.saved;
        self.cursor = Cursor { pen: saved.pen.with_link(self.cursor.pen.link), ..saved };
        self.go_to(saved.row, saved.col);
    }

    /// Switches to a blank alternate screen by `mode`, or back to the main one.
    pub(super) fn switch_screen(&mut self, mode: u16, on: bool) {
        if on == self.is_alternate() {
            return;
        }
        self.wrap_due = false;
        if let Some((main, _)) = self.hidden.take() {
            self.grid = main;
            if mode == 1049 {
                self.restore_cursor();
            }
        } else {
            if mode == 1049 {
                self.save_cursor();
            }
            self.hidden = Some((mem::replace(&mut self.grid, Grid::new(self.size)), mode));
            self.erase_rows(0..self.rows());
        }
    }

    /// Begins a link, or with `None` ends one.
    pub(super) fn set_link(&mut self, link: Option<&str>) {
        if let Some(dropped) = link.and_then(|_| self.links.make_room()) {
            self.all_rows().for_each(|row| row.renumber_links(dropped));
        }
        self.cursor.pen.link = link.map_or(0, |link| self.links.add(link));
    }

    /// Blanks the scrollback and both screens, and changes nothing else.
    pub(super) fn erase_text(&mut self) {
        self.scrollback.rows.clear();
        self.all_rows().for_each(|row| row.truncate(0));
    }

    /// Resets what DECSTR does. The text and the cursor's position stay.
    pub(super) fn soft_reset(&mut self) {
        let Cursor { row, col, .. } = self.cursor;
        (self.cursor, self.grid.saved) =
            (Cursor { row, col, ..Cursor::default() }, Cursor::default());
        (self.insert, self.wraps, self.wrap_due) = (false, true, false);
        self.region = 0..self.rows();
    }

    pub(super) fn reset(&mut self) {
        self.switch_screen(47, false);
        self.soft_reset();
        self.go_to(0, 0);
        self.erase_in_screen(2);
        self.tab_stops = (0..self.cols()).map(is_default_tab_stop).collect();
    }
}
