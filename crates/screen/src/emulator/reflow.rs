//! Fitting a grid to a new size, in time and memory in proportion to the two grids.
//!
//! `Grid::resize` is made for a terminal with scrollback. It allocates a thousand spare rows to
//! grow by one, pushes text off the top while there is room below, and splits a long row in
//! quadratic time.

use alacritty_terminal::Grid;
use alacritty_terminal::grid::Dimensions;
use alacritty_terminal::index::{Column, Line, Point};
use alacritty_terminal::term::cell::{Cell, Flags};

use super::paint::{is_wrapped, used_len};
use crate::Size;

/// A row and a column on a page of unlimited length.
type Position = (usize, usize);

/// Cuts off what does not fit, keeping the cursor's row.
pub(super) fn crop(old: &Grid<Cell>, size: Size) -> Grid<Cell> {
    let mut new = blank_like(old, size);
    let top = (old.cursor.point.line.0 as usize + 1).saturating_sub(new.screen_lines());
    let cols = old.columns().min(new.columns());
    for (row, from) in (top..old.screen_lines()).take(new.screen_lines()).enumerate() {
        let cells = &mut new[Line::from(row)][..Column(cols)];
        cells.clone_from_slice(&old[Line::from(from)][..Column(cols)]);
        let last = &mut cells[cols - 1];
        last.flags.remove(Flags::WRAPLINE | Flags::LEADING_WIDE_CHAR_SPACER);
        if last.flags.contains(Flags::WIDE_CHAR) {
            last.clear_wide();
        }
    }
    new
}

/// Wraps each line anew. If the text no longer fits, its top goes, but never the cursor's row.
pub(super) fn rewrap(old: &Grid<Cell>, size: Size) -> Grid<Cell> {
    let mut new = blank_like(old, size);
    let (cols, rows) = (new.columns(), new.screen_lines());

    let (mut cursor, mut last_row) = ((0, 0), 0);
    lay_out(old, cols, |from, to, _| {
        last_row = to.0;
        if from == old.cursor.point {
            cursor = to;
        }
    });
    let top = (last_row + 1).saturating_sub(rows).min(cursor.0);

    lay_out(old, cols, |from, (row, col), wrapped_at| {
        if let Some(end) = wrapped_at
            && (top + 1..top + rows).contains(&row)
        {
            let last = &mut new[Line::from(row - top - 1)][Column(cols - 1)];
            if end < cols {
                // The cell that a wide character skips takes its colours.
                last.clone_from(&old[from]);
                last.clear_wide();
                last.flags.insert(Flags::LEADING_WIDE_CHAR_SPACER);
            }
            last.flags.insert(Flags::WRAPLINE);
        }
        if (top..top + rows).contains(&row) {
            let cell = &mut new[Line::from(row - top)][Column(col)];
            cell.clone_from(&old[from]);
            cell.flags.remove(Flags::WRAPLINE | Flags::LEADING_WIDE_CHAR_SPACER);
        }
    });

    let col = cursor.1 + usize::from(old.cursor.input_needs_wrap);
    new.cursor.point = Point::new(Line::from(cursor.0 - top), Column(col.min(cols - 1)));
    new.cursor.input_needs_wrap = col == cols;
    if old.saved_cursor.point == old.cursor.point {
        new.saved_cursor.point = new.cursor.point;
    }
    new
}

/// Tells `visit` where each cell in use goes at a width of `cols` and, if it is the first after a
/// wrap, at which column the row above ended.
fn lay_out(old: &Grid<Cell>, cols: usize, mut visit: impl FnMut(Point, Position, Option<usize>)) {
    let (mut row, mut col) = (0, 0);
    for line in (0..old.screen_lines()).map(Line::from) {
        let cells = &old[line][..];
        let mut len = used_len(cells);
        if is_wrapped(cells) {
            let is_padded = cells[cells.len() - 1].flags.contains(Flags::LEADING_WIDE_CHAR_SPACER);
            len = cells.len() - usize::from(is_padded);
        }
        if line == old.cursor.point.line {
            len = len.max(old.cursor.point.column.0 + 1);
        }
        for (from, cell) in cells[..len].iter().enumerate() {
            let width = 1 + usize::from(cell.flags.contains(Flags::WIDE_CHAR));
            let wrapped_at = (col + width > cols).then_some(col);
            if wrapped_at.is_some() {
                (row, col) = (row + 1, 0);
            }
            visit(Point::new(line, Column(from)), (row, col), wrapped_at);
            col += 1;
        }
        if !is_wrapped(cells) {
            (row, col) = (row + 1, 0);
        }
    }
}

/// An empty grid with the cursors of `old`, moved into it if need be.
fn blank_like(old: &Grid<Cell>, size: Size) -> Grid<Cell> {
    let mut new = Grid::new(size.rows().into(), size.cols().into(), 0);
    let (bottom, right) = (new.bottommost_line(), new.last_column());
    (new.cursor, new.saved_cursor) = (old.cursor.clone(), old.saved_cursor.clone());
    for cursor in [&mut new.cursor, &mut new.saved_cursor] {
        cursor.point = Point::new(cursor.point.line.min(bottom), cursor.point.column.min(right));
        cursor.input_needs_wrap = false;
    }
    new
}
