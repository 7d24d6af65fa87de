//! Aligned columns, in which anybody's text stays text.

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
    let lines = rows.iter().map(|row| {
        let cells = row.iter().zip(&widths).map(|(Cell { text, style }, width)| {
            format!("{style}{text}{style:#}{:gap$}", "", gap = width - text.width() + 2)
        });
        cells.collect::<String>().trim_end().to_owned()
    });
    lines.collect::<Vec<_>>().join("\n")
}
