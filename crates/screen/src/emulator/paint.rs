//! Cells as text, plain or with SGR sequences.

use std::ops::Range;

use alacritty_terminal::Grid;
use alacritty_terminal::index::Line;
use alacritty_terminal::term::cell::{Cell, Flags};

use super::canvas::Canvas;
use super::sgr::Style;
use super::terminal::Terminal;
use crate::{Cursor, Snapshot};

/// Whether the row's text runs on into the next row.
pub(super) fn is_wrapped(row: &[Cell]) -> bool {
    row.last().is_some_and(|cell| cell.flags.contains(Flags::WRAPLINE))
}

fn is_space(cell: &Cell) -> bool {
    cell.c == ' '
        && !cell.flags.contains(Flags::WIDE_CHAR_SPACER)
        && cell.zerowidth().is_none_or(<[char]>::is_empty)
}

/// The length of the row without the cells at its end that show nothing.
pub(super) fn used_len(row: &[Cell]) -> usize {
    let shows = |cell: &Cell| !is_space(cell) || Style::of(cell) != Style::PLAIN;
    row.iter().rposition(shows).map_or(0, |last| last + 1)
}

/// Whether the last cell of a wrapped row was skipped because `next` begins with a wide character.
fn is_padded(row: &[Cell], next: &[Cell]) -> bool {
    let (Some(last), Some(first)) = (row.last(), next.first()) else { return false };
    last.flags.contains(Flags::LEADING_WIDE_CHAR_SPACER)
        && is_space(last)
        && first.flags.contains(Flags::WIDE_CHAR)
        && Style::of(last) == Style::of(first)
}

fn push_text(cells: &[Cell], text: &mut String) {
    for cell in cells.iter().filter(|cell| !cell.flags.contains(Flags::WIDE_CHAR_SPACER)) {
        text.push(cell.c);
        text.extend(cell.zerowidth().unwrap_or_default());
    }
}

/// Writes text for a terminal whose style starts out plain.
pub(super) struct Painter {
    pub(super) out: String,
    style: Style,
}

impl Painter {
    pub(super) fn new() -> Self {
        Self { out: String::new(), style: Style::PLAIN }
    }

    pub(super) fn put(&mut self, text: impl AsRef<str>) {
        self.out.push_str(text.as_ref());
    }

    pub(super) fn style(&mut self, style: Style) {
        if style != self.style {
            self.style = style;
            self.put(format!("\x1b[{}m", style.parameters()));
        }
    }

    pub(super) fn cells(&mut self, cells: &[Cell]) {
        for run in cells.chunk_by(|left, right| Style::of(left) == Style::of(right)) {
            self.style(Style::of(&run[0]));
            push_text(run, &mut self.out);
        }
    }

    /// Paints rows from the left margin, leaving the cursor in the last. Rows that wrapped wrap
    /// again, so that the terminal can copy and resize them as one line.
    pub(super) fn rows(&mut self, grid: &Grid<Cell>, lines: Range<i32>) {
        let mut continues = false;
        for line in lines.clone() {
            let row = &grid[Line(line)][..];
            let next = (line + 1 < lines.end).then(|| &grid[Line(line + 1)][..]);
            if let Some(next) = next.filter(|_| is_wrapped(row)) {
                self.cells(&row[..row.len() - usize::from(is_padded(row, next))]);
                continues = true;
                continue;
            }
            // It takes a character to make the wrap happen.
            let len = used_len(row).max(continues.into());
            self.cells(&row[..len]);
            self.style(Style::PLAIN);
            if continues && len < row.len() {
                // A wrap that scrolls fills the new row with the background of the moment.
                self.put("\x1b[K");
            }
            if next.is_some() {
                self.put("\r\n");
            }
            continues = false;
        }
    }
}

/// How many rows there are down to the last that shows anything.
pub(super) fn used_rows(grid: &Grid<Cell>, rows: usize) -> usize {
    let row = |index: usize| &grid[Line::from(index)][..];
    let is_used = |&at: &usize| used_len(row(at)) > 0 || (at > 0 && is_wrapped(row(at - 1)));
    (0..rows).rfind(is_used).map_or(0, |last| last + 1)
}

/// The length of the row without the spaces at its end.
fn text_len(row: &[Cell]) -> usize {
    row.iter().rposition(|cell| !is_space(cell)).map_or(0, |last| last + 1)
}

fn rows_of(canvas: &Canvas) -> Vec<&[Cell]> {
    (0..canvas.rows()).map(|row| &canvas.term.grid()[Line::from(row)][..]).collect()
}

/// The text of [`Snapshot::joined`].
pub(super) fn joined(canvas: &Canvas) -> String {
    let (rows, mut joined) = (rows_of(canvas), String::new());
    for (index, row) in rows.iter().enumerate() {
        if let Some(next) = rows.get(index + 1).filter(|_| is_wrapped(row)) {
            push_text(&row[..row.len() - usize::from(is_padded(row, next))], &mut joined);
        } else {
            let before_cursor = if index == canvas.row() { canvas.col() } else { 0 };
            push_text(&row[..text_len(row).max(before_cursor)], &mut joined);
            joined.push('\n');
        }
    }
    joined.truncate(joined.trim_end_matches('\n').len());
    joined
}

/// Which line of [`joined`] holds the cursor.
pub(super) fn cursor_line(canvas: &Canvas) -> usize {
    rows_of(canvas).iter().take(canvas.row()).filter(|row| !is_wrapped(row)).count()
}

pub(super) fn snapshot(terminal: &Terminal) -> Snapshot {
    let canvas = &terminal.canvas;
    let rows = rows_of(canvas);
    let mut lines = vec![String::new(); rows.len()];
    for (row, line) in rows.iter().zip(&mut lines) {
        push_text(&row[..text_len(row)], line);
    }

    let mut ansi = Painter::new();
    let used = rows.iter().rposition(|row| used_len(row) > 0).map_or(0, |last| last + 1);
    for row in &rows[..used] {
        ansi.cells(&row[..used_len(row)]);
        ansi.style(Style::PLAIN);
        ansi.put("\n");
    }

    let visible = terminal.modes.get(25) == Some(true);
    Snapshot {
        size: canvas.size,
        cursor: Cursor { col: canvas.col() as u16, row: canvas.row() as u16, visible },
        title: terminal.titles.current.clone(),
        alternate: canvas.alternate.is_some(),
        lines,
        ansi: ansi.out,
        joined: joined(canvas),
    }
}
