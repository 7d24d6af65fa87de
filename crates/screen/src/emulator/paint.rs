//! Rows as text, plain or with the sequences that draw them.

use std::ops::Range;

use super::canvas::TAB_WIDTH;
use super::links::Links;
use super::row::Row;
use super::style::Style;

/// How many bytes of links may be written at once, and for each cell after that. One long link can
/// otherwise be repeated for every other cell.
const MAX_LINK_CREDIT: usize = 1 << 20;
const LINK_CREDIT_PER_CELL: usize = 32;

/// What is written besides the text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// Tabs.
    Plain,
    /// SGR sequences.
    Colours,
    /// Tabs, SGR sequences, links and erasures.
    Terminal,
    /// The same for lines that are laid out later, with a [`TAB_FILL`] for each cell of a tab but its first.
    History,
}

/// With this a tab keeps its width wherever its line wraps.
pub(super) const TAB_FILL: u8 = 0x0b;

/// Writes text for a terminal whose style starts out plain.
#[derive(Debug, Clone)]
pub(super) struct Painter {
    pub out: String,
    form: Form,
    style: Style,
    /// The next row continues a line.
    continues: bool,
    /// That line's last row was a cell short, for a wide character that may have been written over since.
    is_short: bool,
    link_credit: usize,
}

/// How many cells of a wrapped row belong to its line. The last is left out if a wide character has
/// skipped it.
pub(super) fn wrapped_len(row: &Row, next: &Row, cols: usize) -> usize {
    if row.len() == cols - 1 && next.width(0) == 2 { cols - 1 } else { cols }
}

impl Painter {
    pub(super) fn new(form: Form) -> Self {
        let (out, style) = Default::default();
        Self { out, form, style, continues: false, is_short: false, link_credit: MAX_LINK_CREDIT }
    }

    /// A painter whose text is to follow this one's.
    pub(super) fn following(&self, form: Form) -> Self {
        Self { out: String::new(), form, ..*self }
    }

    pub(super) fn put(&mut self, text: impl AsRef<str>) {
        self.out.push_str(text.as_ref());
    }

    pub(super) fn style(&mut self, mut style: Style, links: &Links) {
        let link =
            links.get(style.link).filter(|_| matches!(self.form, Form::Terminal | Form::History));
        let link =
            link.filter(|link| style.link == self.style.link || link.len() <= self.link_credit);
        style.link = link.map_or(0, |_| style.link);
        if style.link != self.style.link {
            self.link_credit -= link.map_or(0, str::len);
            self.out.extend(["\x1b]8;", link.unwrap_or(";"), "\x1b\\"]);
        }
        if style.with_link(0) != self.style.with_link(0) && self.form != Form::Plain {
            self.put("\x1b[");
            style.push_parameters(&mut self.out);
            self.put("m");
        }
        self.style = style;
    }

    /// Writes some columns of a row that is `cols` wide.
    pub(super) fn cells(&mut self, row: &Row, range: Range<usize>, cols: usize, links: &Links) {
        self.link_credit =
            MAX_LINK_CREDIT.min(self.link_credit + LINK_CREDIT_PER_CELL * range.len());
        let mut col = range.start;
        while col < range.end {
            let mut end = range.end;
            if self.form != Form::Plain {
                end = row.end_of_style(col, end);
                self.style(row.style(col), links);
            }
            // A tab does not wrap, so it cannot be what begins the next row of a line.
            let may_be_tab = |&at: &usize| row.is_tab(at) && (at > 0 || !self.continues);
            while let Some(tab) = (col..end).find(may_be_tab).filter(|_| self.form != Form::Colours)
            {
                let stop = (tab + 1).next_multiple_of(TAB_WIDTH).min(cols - 1);
                let is_whole = tab < stop && stop <= end && (tab..stop).all(|at| row.is_tab(at));
                row.push_text(col..tab, &mut self.out);
                self.out.push(if is_whole { '\t' } else { ' ' });
                col = if is_whole { stop } else { tab + 1 };
                if self.form == Form::History {
                    self.out.extend((tab + 1..col).map(|_| char::from(TAB_FILL)));
                }
            }
            row.push_text(col..end, &mut self.out);
            col = end;
        }
    }

    /// Adds a row to lines that end in `\n`, and can be laid out at any width.
    pub(super) fn line(&mut self, row: &Row, cols: usize, links: &Links) {
        self.pad_for(row);
        if row.is_read {
            self.out.extend((std::mem::take(&mut self.continues)).then_some('\n'));
            return;
        }
        match self.form {
            _ if row.wrapped => self.cells(row, 0..row.len(), cols, links),
            Form::Plain => self.cells(row, 0..row.text_len(), cols, links),
            Form::Colours => self.cells(row, 0..row.used_len(), cols, links),
            Form::Terminal | Form::History => self.rest_of_line(row, 0, cols, links),
        }
        self.style(Style::PLAIN, links);
        (self.continues, self.is_short) = (row.wrapped, row.wrapped && row.len() == cols - 1);
        if !row.wrapped {
            self.put("\n");
        }
    }

    /// Adds the cell that the last row left out, unless `next` skips it.
    pub(super) fn pad_for(&mut self, next: &Row) {
        if std::mem::take(&mut self.is_short) && next.width(0) == 1 {
            self.put(" ");
        }
    }

    /// Paints what [`line`](Self::line) has written, for a terminal whose line feed keeps the column.
    pub(super) fn lines(&mut self, lines: &str) {
        self.put(lines.replace('\n', "\r\n"));
        self.continues = !lines.is_empty() && !lines.ends_with('\n');
    }

    /// Paints rows from the left margin of a terminal of their width, leaving the cursor in the last.
    /// Rows that wrapped wrap again, so that the terminal can copy and resize them as one line.
    pub(super) fn rows<'a>(
        &mut self,
        rows: impl Iterator<Item = &'a Row>,
        cols: usize,
        links: &Links,
    ) {
        let mut rows = rows.peekable();
        while let Some(row) = rows.next() {
            let mut col = 0;
            if self.continues {
                // It takes a character to make the wrap happen.
                col = row.width(0);
                self.cells(row, 0..col, cols, links);
                if self.style.erased() != Style::PLAIN && col < cols {
                    // A wrap that scrolls fills the new row with the background of the moment.
                    self.style(Style::PLAIN, links);
                    self.put("\x1b[K");
                }
            }
            let next = rows.peek();
            match next.filter(|_| row.wrapped) {
                Some(next) => self.cells(row, col..wrapped_len(row, next, cols), cols, links),
                None => {
                    self.rest_of_line(row, col, cols, links);
                    self.style(Style::PLAIN, links);
                    self.put(if next.is_some() { "\r\n" } else { "" });
                }
            }
            self.continues = row.wrapped && next.is_some();
        }
    }

    /// Coloured blanks at the end are erased and not written, so that they never wrap.
    fn rest_of_line(&mut self, row: &Row, from: usize, cols: usize, links: &Links) {
        let fill = row.fill();
        self.cells(row, from..fill.start, cols, links);
        if let count @ 1.. = (fill.start.max(from)..fill.end).len() {
            self.style(row.style(fill.end - 1), links);
            self.put(format!("\x1b[{count}X"));
        }
    }
}
