//! What a screen shows, as text and as a [`Snapshot`].

use std::collections::VecDeque;

use super::canvas::Canvas;
use super::paint::{Form, Painter, wrapped_len};
use super::row::Row;
use super::style::Style;
use super::terminal::Terminal;
use crate::{Cursor, Snapshot};

/// The text of [`Snapshot::joined`].
pub(super) fn joined(canvas: &Canvas) -> String {
    let (rows, mut joined) = (&canvas.grid.rows, String::new());
    for (index, row) in rows.iter().enumerate() {
        if let Some(next) = rows.get(index + 1).filter(|_| row.wrapped) {
            row.push_text(0..wrapped_len(row, next, canvas.cols()), &mut joined);
        } else {
            let before_cursor = if index == canvas.cursor.row { canvas.cursor.col } else { 0 };
            row.push_text(0..row.text_len().max(before_cursor), &mut joined);
            joined.push('\n');
        }
    }
    joined.truncate(joined.trim_end_matches('\n').len());
    joined
}

/// Which line of [`joined`] holds the cursor.
pub(super) fn cursor_line(canvas: &Canvas) -> usize {
    canvas.grid.rows.range(..canvas.cursor.row).filter(|row| !row.wrapped).count()
}

/// `above` are the rows of its history.
pub(super) fn snapshot(terminal: &Terminal, above: &VecDeque<Row>) -> Snapshot {
    let canvas = &terminal.canvas;
    let text = |row: &Row| {
        let mut line = String::new();
        row.push_text(0..row.text_len(), &mut line);
        line
    };

    let (rows, mut ansi) = (&canvas.grid.rows, Painter::new(Form::Colours));
    let used = rows.iter().rposition(|row| row.used_len() > 0).map_or(0, |last| last + 1);
    for row in above.iter().chain(rows.range(..used)) {
        ansi.cells(row, 0..row.used_len(), canvas.cols(), &canvas.links);
        ansi.style(Style::PLAIN, &canvas.links);
        ansi.put("\n");
    }

    let visible = terminal.modes.get(25) == Some(true);
    Snapshot {
        size: canvas.size,
        cursor: Cursor { col: canvas.cursor.col as u16, row: canvas.cursor.row as u16, visible },
        title: terminal.titles.current.clone(),
        alternate: canvas.is_alternate(),
        history: above.iter().map(text).collect(),
        lines: rows.iter().map(text).collect(),
        ansi: ansi.out,
        joined: joined(canvas),
    }
}
