//! Aligned columns, in which anybody's text stays text.

use std::iter;

use anstyle::Style;
use exeunt_detached::escaped;
use unicode_width::UnicodeWidthStr;

#[derive(Debug)]
pub(crate) struct Cell {
    text: String,
    style: Style,
}

impl Cell {
    pub(crate) fn new(text: String, style: Style) -> Self {
        Self { text: escaped(&text).to_string(), style }
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self::new(text, Style::new())
    }
}

/// The rows, with no newline after the last.
pub(crate) fn table(rows: Vec<Vec<Cell>>) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.text.width()).max()
    };
    let widths: Vec<_> = (0..).map_while(width).collect();
    let mut table = String::new();
    for row in &rows {
        for (Cell { text, style }, width) in row.iter().zip(&widths) {
            match style.is_plain() {
                true => table.push_str(text),
                false => table.push_str(&format!("{style}{text}{style:#}")),
            }
            table.extend(iter::repeat_n(' ', width - text.width() + 2));
        }
        table.truncate(table.trim_end_matches(' ').len());
        table.push('\n');
    }
    table.pop();
    table
}
