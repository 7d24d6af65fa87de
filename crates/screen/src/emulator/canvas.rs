//! The two screens and the cursor, on top of alacritty's `Term`.
//!
//! `Term` writes characters, scrolls and erases. What it hides and a restore needs (the other
//! screen, the scroll region, tab stops) is kept here. It is made two columns wide and then given a
//! grid of the real size, so its own second grid, which is never used, costs next to nothing.

use std::mem;
use std::ops::Range;

use alacritty_terminal::event::VoidListener;
use alacritty_terminal::grid::{Cursor, Dimensions};
use alacritty_terminal::index::Column;
use alacritty_terminal::term::cell::Cell;
use alacritty_terminal::term::test::TermSize;
use alacritty_terminal::term::{Config, TermMode};
use alacritty_terminal::vte::ansi::{CharsetIndex, Handler, NamedPrivateMode};
use alacritty_terminal::{Grid, Term};

use super::reflow;
use crate::Size;

const TAB_WIDTH: usize = 8;

pub(super) struct Canvas {
    pub(super) term: Term<VoidListener>,
    pub(super) size: Size,
    /// The screen that is not showing. The alternate one is made when it is first used.
    other: Option<Grid<Cell>>,
    /// The mode that switched to the alternate screen.
    pub(super) alternate: Option<u16>,
    pub(super) region: Range<usize>,
    pub(super) origin: bool,
    pub(super) insert: bool,
    pub(super) charset: CharsetIndex,
    pub(super) tab_stops: Vec<bool>,
}

pub(super) fn is_default_tab_stop(col: usize) -> bool {
    col > 0 && col.is_multiple_of(TAB_WIDTH)
}

fn term_around(grid: Grid<Cell>) -> Term<VoidListener> {
    let config = Config { scrolling_history: 0, ..Config::default() };
    let mut term = Term::new(config, &TermSize::new(2, grid.screen_lines()), VoidListener);
    *term.grid_mut() = grid;
    term
}

impl Canvas {
    pub(super) fn new(size: Size, scrollback: usize) -> Self {
        let (cols, rows) = (size.cols().into(), size.rows().into());
        Self {
            term: term_around(Grid::new(rows, cols, scrollback)),
            size,
            other: None,
            alternate: None,
            region: 0..rows,
            origin: false,
            insert: false,
            charset: CharsetIndex::G0,
            tab_stops: (0..cols).map(is_default_tab_stop).collect(),
        }
    }

    pub(super) fn cols(&self) -> usize {
        self.size.cols().into()
    }

    pub(super) fn rows(&self) -> usize {
        self.size.rows().into()
    }

    pub(super) fn cursor(&self) -> &Cursor<Cell> {
        &self.term.grid().cursor
    }

    pub(super) fn cursor_mut(&mut self) -> &mut Cursor<Cell> {
        &mut self.term.grid_mut().cursor
    }

    pub(super) fn row(&self) -> usize {
        self.cursor().point.line.0 as usize
    }

    pub(super) fn col(&self) -> usize {
        self.cursor().point.column.0
    }

    /// The row that a program counts from.
    pub(super) fn top(&self) -> usize {
        if self.origin { self.region.start } else { 0 }
    }

    /// The main screen, whether or not it is showing.
    pub(super) fn main(&self) -> &Grid<Cell> {
        self.alternate.and(self.other.as_ref()).unwrap_or(self.term.grid())
    }

    pub(super) fn wraps(&self) -> bool {
        self.term.mode().contains(TermMode::LINE_WRAP)
    }

    pub(super) fn set_wraps(&mut self, on: bool) {
        if on {
            self.term.set_private_mode(NamedPrivateMode::LineWrap.into());
        } else {
            self.term.unset_private_mode(NamedPrivateMode::LineWrap.into());
            self.cancel_wrap();
        }
    }

    pub(super) fn set_charset(&mut self, charset: CharsetIndex) {
        self.charset = charset;
        self.term.set_active_charset(charset);
    }

    pub(super) fn cancel_wrap(&mut self) {
        self.cursor_mut().input_needs_wrap = false;
    }

    /// Moves to a row of the screen, or in origin mode to the nearest row of the region.
    pub(super) fn go_to(&mut self, row: usize, col: usize) {
        let rows = if self.origin { self.region.clone() } else { 0..self.rows() };
        self.term.goto(row.clamp(rows.start, rows.end - 1) as i32, col);
    }

    pub(super) fn up(&mut self, count: usize) {
        let limit = if self.row() >= self.region.start { self.region.start } else { 0 };
        self.go_to(self.row().saturating_sub(count).max(limit), self.col());
    }

    pub(super) fn down(&mut self, count: usize) {
        let limit = if self.row() < self.region.end { self.region.end } else { self.rows() };
        self.go_to((self.row() + count).min(limit - 1), self.col());
    }

    pub(super) fn tab_forward(&mut self, count: usize) {
        let stop = (self.col() + 1..self.cols()).filter(|&col| self.tab_stops[col]).nth(count - 1);
        self.cursor_mut().point.column = Column(stop.unwrap_or(self.cols() - 1));
    }

    pub(super) fn tab_back(&mut self, count: usize) {
        let stop = (0..self.col()).rev().filter(|&col| self.tab_stops[col]).nth(count - 1);
        self.go_to(self.row(), stop.unwrap_or(0));
    }

    /// Sets the scroll region, unless it has fewer than two rows.
    pub(super) fn set_region(&mut self, region: Range<usize>) {
        let region = region.start..region.end.min(self.rows());
        if region.len() >= 2 || region == (0..self.rows()) {
            self.term.set_scrolling_region(region.start + 1, Some(region.end));
            self.region = region;
            self.go_to(0, 0);
        }
    }

    pub(super) fn save_cursor(&mut self) {
        self.term.save_cursor_position();
        self.term.grid_mut().saved_cursor.input_needs_wrap = false;
    }

    pub(super) fn restore_cursor(&mut self) {
        self.term.restore_cursor_position();
        self.go_to(self.row(), self.col());
    }

    /// Switches to a blank alternate screen by `mode`, or back to the main one.
    pub(super) fn switch_screen(&mut self, mode: u16, on: bool) {
        if on == self.alternate.is_some() {
            return;
        }
        if on && mode == 1049 {
            self.save_cursor();
        }
        self.cancel_wrap();
        let (rows, cols) = (self.rows(), self.cols());
        let other = self.other.get_or_insert_with(|| Grid::new(rows, cols, 0));
        other.cursor = self.term.grid().cursor.clone();
        mem::swap(other, self.term.grid_mut());
        self.alternate = on.then_some(mode);
        if on {
            self.term.grid_mut().saved_cursor = Cursor::default();
            self.erase_in_screen(2);
        } else if mode == 1049 {
            self.restore_cursor();
        }
    }

    /// Blanks both screens, and changes nothing else.
    #[cfg(feature = "find")]
    pub(super) fn erase_text(&mut self) {
        self.other.iter_mut().for_each(|grid| grid.reset_region(..));
        self.term.grid_mut().reset_region(..);
    }

    /// Resets what DECSTR does. The text and the cursor's position stay.
    pub(super) fn soft_reset(&mut self) {
        let point = self.cursor().point;
        (self.origin, self.insert) = (false, false);
        self.set_wraps(true);
        self.set_charset(CharsetIndex::G0);
        self.set_region(0..self.rows());
        *self.cursor_mut() = Cursor { point, ..Cursor::default() };
        self.term.grid_mut().saved_cursor = Cursor::default();
    }

    pub(super) fn reset(&mut self) {
        self.switch_screen(47, false);
        self.soft_reset();
        self.term.grid_mut().reset();
        self.tab_stops = (0..self.cols()).map(is_default_tab_stop).collect();
    }

    pub(super) fn resize(&mut self, size: Size) {
        let (wraps, old_cols) = (self.wraps(), self.cols());
        let showing = match self.alternate {
            Some(_) => reflow::crop(self.term.grid(), size),
            None => reflow::rewrap(self.term.grid(), size),
        };
        self.other = self.alternate.and(self.other.take()).map(|mut main| {
            main.cursor = main.saved_cursor.clone();
            reflow::rewrap(&main, size)
        });
        self.term = term_around(showing);
        self.size = size;
        self.region = 0..self.rows();
        self.tab_stops.truncate(self.cols());
        self.tab_stops.extend((old_cols..size.cols().into()).map(is_default_tab_stop));
        self.set_wraps(wraps);
        self.set_charset(self.charset);
    }
}
