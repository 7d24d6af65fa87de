//! Fitting the screens to a new size.

use std::collections::VecDeque;
use std::mem;

use super::canvas::{Canvas, Cursor, Grid, is_default_tab_stop};
use super::paint::wrapped_len;
use super::row::Row;
use crate::Size;

/// The most rows, and the most cells, that a resize leaves in the scrollback to be taken back.
const MAX_PUSHED_ROWS: usize = 10_000;
const MAX_PUSHED_CELLS: usize = 2_000_000;

/// A row and a column. A column that equals the width is a cursor that waits to wrap.
type Position = (usize, usize);

impl Canvas {
    pub(super) fn resize(&mut self, size: Size) {
        if size == self.size {
            return;
        }
        let (old_cols, cols, rows) = (self.cols(), size.cols().into(), size.rows().into());
        let cursor = (self.cursor.row, self.cursor.col + usize::from(self.wrap_due));
        let above = &mut self.scrollback.rows;
        let (row, col) = match &mut self.hidden {
            Some((main, _)) => {
                rewrap(above, main, (main.saved.row, main.saved.col), old_cols, size);
                crop(&mut self.grid, cursor, size)
            }
            None => rewrap(above, &mut self.grid, cursor, old_cols, size),
        };
        self.scrollback.release(MAX_PUSHED_ROWS.min(MAX_PUSHED_CELLS / cols), cols, &self.links);
        (self.size, self.region) = (size, 0..rows);
        self.go_to(row, col);
        self.wrap_due = col == cols && self.wraps;
        self.tab_stops.truncate(cols);
        self.tab_stops.extend((old_cols..cols).map(is_default_tab_stop));
    }
}

/// Cuts off what does not fit, keeping the cursor's row.
fn crop(grid: &mut Grid, (row, col): Position, size: Size) -> Position {
    let (cols, rows) = (usize::from(size.cols()), usize::from(size.rows()));
    let top = (row + 1).saturating_sub(rows);
    grid.rows.drain(..top);
    grid.rows.resize_with(rows, Row::default);
    grid.rows.iter_mut().for_each(|row| row.truncate(cols));
    place(&mut grid.saved, None, size);
    (row - top, col.min(cols - 1))
}

/// Wraps each line of the scrollback and the screen anew, and divides the rows between the two.
///
/// Text that needs more room takes the blank rows at the bottom, and then pushes rows off the top. Room
/// that is gained takes rows back. So no text is lost, and a resize that is undone changes nothing.
fn rewrap(
    above: &mut VecDeque<Row>,
    grid: &mut Grid,
    cursor: Position,
    old_cols: usize,
    size: Size,
) -> Position {
    let (cols, rows) = (usize::from(size.cols()), usize::from(size.rows()));
    let used = grid.used_rows().max(cursor.0 + 1);
    let blank = grid.rows.len() - used;
    // The saved cursor keeps its place in the text too, if it has one.
    let saved = (grid.saved != Cursor::default() || cursor == (0, 0)) && grid.saved.row < used;
    let saved_at = if saved { (grid.saved.row, grid.saved.col) } else { cursor };
    let mut marks = [cursor, saved_at, (0, 0)].map(|(row, col)| (above.len() + row, col));
    let mut all = mem::take(above);
    all.extend(grid.rows.drain(..).take(used));
    if cols != old_cols {
        all = lay_out(all, old_cols, cols, &mut marks);
    }

    let [cursor, saved_at, (old_top, _)] = marks;
    let lowest = all.len().saturating_sub(rows);
    let top = (all.len() + blank).saturating_sub(rows).min(old_top).max(lowest);
    grid.rows = all.split_off(top);
    grid.rows.resize_with(rows, Row::default);
    *above = all;
    let on_screen = |(row, col): Position| row.checked_sub(top).map_or((0, 0), |row| (row, col));
    place(&mut grid.saved, saved.then_some(on_screen(saved_at)), size);
    on_screen(cursor)
}

/// Wraps the lines at a width of `cols`, and moves each mark along with its cell. The first is the cursor.
fn lay_out<const N: usize>(
    mut old: VecDeque<Row>,
    old_cols: usize,
    cols: usize,
    marks: &mut [Position; N],
) -> VecDeque<Row> {
    let (old_marks, mut new) = (*marks, VecDeque::new());
    let (mut row, mut is_read) = (Row::default(), true);
    for index in 0.. {
        let Some(from) = old.pop_front() else { break };
        let here = || old_marks.iter().enumerate().filter(|(_, (row, _))| *row == index);
        let is_marked = here().next().is_some();
        let fill = match old.front().filter(|_| from.wrapped) {
            Some(next) => wrapped_len(&from, next, old_cols)..0,
            None => from.fill(),
        };
        let before_cursor =
            if old_marks[0].0 == index && !from.wrapped { old_marks[0].1 } else { 0 };
        let len = fill.start.max(before_cursor);
        let mut col = 0;
        while col < len {
            let width = from.width(col);
            if row.len() + width > cols {
                (row.wrapped, row.is_read) = (true, is_read);
                new.push_back(mem::take(&mut row));
                is_read = true;
            }
            if is_marked {
                for (mark, &(_, at)) in
                    here().filter(|(_, (_, at))| (col..col + width).contains(at))
                {
                    marks[mark] = (new.len(), row.len() + at - col);
                }
            }
            row.push_from(&from, col);
            (col, is_read) = (col + width, is_read && from.is_read);
        }
        for (mark, &(_, at)) in here().filter(|(_, (_, at))| *at >= col) {
            marks[mark] = (new.len(), cols.min(row.len() + at - col));
        }
        if !from.wrapped {
            // A background that fills the rest of a row does not make another one.
            (col..fill.end).take(cols - row.len()).for_each(|col| row.push_from(&from, col));
            row.is_read = mem::replace(&mut is_read, true) && from.is_read;
            new.push_back(mem::take(&mut row));
        }
    }
    new
}

/// Moves a saved cursor to that position, or else to the nearest that the screen has.
fn place(cursor: &mut Cursor, at: Option<Position>, size: Size) {
    let (row, col) = at.unwrap_or((cursor.row, cursor.col));
    cursor.row = row.min(usize::from(size.rows()) - 1);
    cursor.col = col.min(usize::from(size.cols()) - 1);
}
