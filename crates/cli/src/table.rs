//! Aligned columns, in which anybody's text stays text.

use std::fmt::Display;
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

/// One fact a line, each with its name.
#[derive(Debug, Default, derive_more::Display)]
#[display("{}", table(_0))]
pub(crate) struct Page(Vec<Vec<Cell>>);

impl Page {
    /// Adds a line for each value, so none for an option that is empty.
    pub(crate) fn add(&mut self, name: &str, values: impl IntoIterator<Item: Display>) {
        values.into_iter().for_each(|value| self.add_cell(name, value.to_string().into()));
    }

    pub(crate) fn add_cell(&mut self, name: &str, value: Cell) {
        self.0.push(vec![name.to_owned().into(), value]);
    }
}

/// The rows under a bold heading.
pub(crate) fn headed(heading: &[&str], rows: impl Iterator<Item: Into<Vec<Cell>>>) -> String {
    let heading = heading.iter().map(|&word| Cell::new(word.to_owned(), Style::new().bold()));
    table(&Vec::from_iter(iter::once(heading.collect()).chain(rows.map(Into::into))))
}

/// The rows, with no newline after the last.
fn table(rows: &[Vec<Cell>]) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.text.width()).max()
    };
    let widths: Vec<_> = (0..).map_while(width).collect();
    let mut table = String::new();
    for row in rows {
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
