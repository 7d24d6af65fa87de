//! One row of cells.

use std::ops::Range;
use std::{iter, mem};

use super::style::Style;

/// A character, or the index of a longer grapheme in its row, and the flags below.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Cell(u32);

const VALUE: u32 = (1 << 21) - 1;
const CLUSTER: u32 = 1 << 21;
const BLANK: Cell = Cell(b' ' as u32);
/// The right half of a wide grapheme.
const SPACER: Cell = Cell(1 << 22);
/// A blank that a tab has passed over.
const TAB: Cell = Cell(1 << 23 | BLANK.0);

/// Storage grows by this many cells, since doubling would nearly double a screen's memory.
const GROWTH: usize = 16;

/// The text of one cell, or of a wide pair.
#[derive(Debug, Clone, Copy)]
pub(super) enum Grapheme<'a> {
    Char(char),
    Cluster(&'a str),
}

/// Cells past the end of either list are blank and plain, so plain text stores no styles.
#[derive(Debug, Clone, Default)]
pub(super) struct Row {
    cells: Vec<Cell>,
    styles: Vec<Style>,
    /// The graphemes of several characters. Those that no cell refers to go when there are many.
    clusters: Vec<Box<str>>,
    /// Its line goes on in the next row, just after its last stored cell.
    pub wrapped: bool,
    /// A transcript leaves it out, unless it is written to again.
    pub is_read: bool,
}

impl Row {
    /// How many cells are stored.
    pub(super) fn len(&self) -> usize {
        self.cells.len()
    }

    pub(super) fn style(&self, col: usize) -> Style {
        self.styles.get(col).copied().unwrap_or_default()
    }

    /// Where the cells from `col` on stop having one style, which is at most `end`.
    pub(super) fn end_of_style(&self, col: usize, end: usize) -> usize {
        let (style, styled) = (self.style(col), self.styles.len().min(end));
        match (col..styled).find(|&at| self.styles[at] != style) {
            Some(change) => change,
            None if style == Style::PLAIN => end,
            None => styled,
        }
    }

    /// The column at which the grapheme that covers `col` begins.
    #[inline]
    pub(super) fn start_of(&self, col: usize) -> usize {
        col - usize::from(self.cell(col) == SPACER)
    }

    /// The width of the grapheme that begins at `col`.
    pub(super) fn width(&self, col: usize) -> usize {
        1 + usize::from(self.cell(col + 1) == SPACER)
    }

    #[inline]
    pub(super) fn is_cluster(&self, col: usize) -> bool {
        self.cell(col).0 & CLUSTER != 0
    }

    pub(super) fn is_tab(&self, col: usize) -> bool {
        self.cell(col) == TAB
    }

    /// The length without the blanks at its end.
    pub(super) fn text_len(&self) -> usize {
        self.cells.iter().rposition(|cell| ![BLANK, TAB].contains(cell)).map_or(0, |last| last + 1)
    }

    /// The length without the cells at its end that show nothing.
    pub(super) fn used_len(&self) -> usize {
        let styled = self.styles.iter().rposition(|&style| style != Style::PLAIN);
        self.text_len().max(styled.map_or(0, |last| last + 1))
    }

    /// The blanks at its end that only have a background colour, as an erasure leaves them.
    pub(super) fn fill(&self) -> Range<usize> {
        let end = self.used_len();
        let erased = self.style(end.saturating_sub(1)).erased();
        let blanks = (self.text_len()..end).rev().take_while(|&col| self.style(col) == erased);
        blanks.last().unwrap_or(end)..end
    }

    /// Appends the text of those columns.
    pub(super) fn push_text(&self, cols: Range<usize>, out: &mut String) {
        out.reserve(cols.len());
        for col in cols {
            match self.cell(col) {
                Cell(ascii @ ..0x80) => out.push(char::from(ascii as u8)),
                SPACER => {}
                _ => match self.grapheme(col) {
                    Grapheme::Char(c) => out.push(c),
                    Grapheme::Cluster(text) => out.push_str(text),
                },
            }
        }
    }

    fn grapheme(&self, col: usize) -> Grapheme<'_> {
        let value = self.cell(col).0 & VALUE;
        match self.is_cluster(col) {
            true => Grapheme::Cluster(&self.clusters[value as usize]),
            false => Grapheme::Char(char::from_u32(value).unwrap_or(' ')),
        }
    }

    #[inline]
    fn cell(&self, col: usize) -> Cell {
        self.cells.get(col).copied().unwrap_or(BLANK)
    }

    #[inline]
    pub(super) fn write_ascii(&mut self, col: usize, text: &[u8], style: Style) {
        let cells = self.overwrite(col..col + text.len(), style);
        cells.iter_mut().zip(text).for_each(|(cell, &byte)| *cell = Cell(byte.into()));
    }

    #[inline]
    pub(super) fn write(&mut self, col: usize, text: Grapheme<'_>, width: usize, style: Style) {
        let first = match text {
            Grapheme::Char(c) => Cell(c.into()),
            Grapheme::Cluster(text) => self.add_cluster(text),
        };
        let cells = self.overwrite(col..col + width, style);
        cells[width - 1] = SPACER;
        cells[0] = first;
    }

    /// Appends the grapheme that begins at a column of another row.
    pub(super) fn push_from(&mut self, other: &Self, col: usize) {
        let at = self.len();
        self.write(at, other.grapheme(col), other.width(col), other.style(col));
        if other.is_tab(col) {
            self.cells[at] = TAB;
        }
    }

    /// Notes that a tab has passed over those columns, if they are blank.
    pub(super) fn mark_tab(&mut self, cols: Range<usize>) {
        if cols.clone().all(|col| self.cell(col) == BLANK && self.style(col) == Style::PLAIN) {
            self.overwrite(cols, Style::PLAIN).fill(TAB);
        }
    }

    /// Forgets its wrap and its tabs, which would put its text elsewhere on a wider terminal.
    pub(super) fn drop_wrap_and_tabs(&mut self) {
        self.wrapped = false;
        self.cells.iter_mut().filter(|cell| **cell == TAB).for_each(|cell| *cell = BLANK);
    }

    /// Ends the row after at least `len` cells, with its line going on in the next.
    pub(super) fn wrap_at(&mut self, len: usize) {
        grow(&mut self.cells, len, BLANK);
        self.wrapped = true;
    }

    pub(super) fn erase(&mut self, cols: Range<usize>, style: Style) {
        if style == Style::PLAIN && cols.end >= self.len() {
            self.truncate(cols.start);
        } else {
            self.overwrite(cols, style).fill(BLANK);
        }
    }

    /// Erases a row of that width, and keeps its storage.
    #[inline]
    pub(super) fn clear(&mut self, cols: usize, style: Style) {
        self.cells.clear();
        self.styles.clear();
        self.clusters.clear();
        (self.wrapped, self.is_read) = (false, false);
        if style != Style::PLAIN {
            self.erase(0..cols, style);
        }
    }

    pub(super) fn truncate(&mut self, len: usize) {
        self.split_wide(len);
        self.cells.truncate(len);
        self.styles.truncate(len);
        (self.wrapped, self.is_read) = (false, false);
    }

    /// Inserts blanks at those columns of a row that is `cols` wide.
    pub(super) fn insert(&mut self, blanks: Range<usize>, cols: usize, style: Style) {
        self.split_wide(blanks.start);
        self.truncate(cols - blanks.len());
        let at = blanks.start;
        if at < self.cells.len() {
            self.cells.splice(at..at, iter::repeat_n(BLANK, blanks.len()));
        }
        if at < self.styles.len() {
            self.styles.splice(at..at, iter::repeat_n(style, blanks.len()));
        }
        self.erase(blanks, style);
    }

    /// Deletes those columns of a row that is `cols` wide.
    pub(super) fn delete(&mut self, gone: Range<usize>, cols: usize, style: Style) {
        self.split_wide(gone.start);
        self.split_wide(gone.end);
        let within = |len: usize| gone.start.min(len)..gone.end.min(len);
        self.cells.drain(within(self.cells.len()));
        self.styles.drain(within(self.styles.len()));
        self.erase(cols - gone.len()..cols, style);
        self.wrapped = false;
    }

    /// Lowers the number of each link. One that reaches 0 is gone.
    pub(super) fn renumber_links(&mut self, by: u16) {
        self.styles.iter_mut().for_each(|style| style.link = style.link.saturating_sub(by));
    }

    /// Gives those columns a style, and returns their cells to be filled.
    #[inline]
    fn overwrite(&mut self, cols: Range<usize>, style: Style) -> &mut [Cell] {
        self.is_read = false;
        self.split_wide(cols.start);
        self.split_wide(cols.end);
        grow(&mut self.cells, cols.end, BLANK);
        if style != Style::PLAIN {
            grow(&mut self.styles, cols.start, Style::PLAIN);
            grow(&mut self.styles, cols.end, style);
        }
        let styled = cols.end.min(self.styles.len());
        if let Some(styles) = self.styles.get_mut(cols.start..styled) {
            styles.fill(style);
        }
        &mut self.cells[cols]
    }

    /// Blanks a wide grapheme that lies across the left edge of `col`. No sequence could restore half of one.
    #[inline]
    fn split_wide(&mut self, col: usize) {
        if self.cell(col) == SPACER {
            self.cells[col - 1..=col].fill(BLANK);
        }
    }

    #[cold]
    fn add_cluster(&mut self, text: &str) -> Cell {
        if self.clusters.len() > 2 * self.len() {
            let mut old = mem::take(&mut self.clusters);
            for cell in self.cells.iter_mut().filter(|cell| cell.0 & CLUSTER != 0) {
                let index = mem::replace(&mut cell.0, CLUSTER | self.clusters.len() as u32) & VALUE;
                self.clusters.push(mem::take(&mut old[index as usize]));
            }
        }
        self.clusters.push(text.into());
        Cell(CLUSTER | (self.clusters.len() - 1) as u32)
    }
}

#[inline]
fn grow<T: Copy>(list: &mut Vec<T>, len: usize, filler: T) {
    if list.len() < len {
        if list.capacity() < len {
            list.reserve_exact(len.next_multiple_of(GROWTH) - list.len());
        }
        list.resize(len, filler);
    }
}
