//! Lines that are read by scrolling: a transcript, a log, the help.

use std::ops::Range;

use crate::text::wrap;

/// A longer line is stored as several, so that laying one out is always quick.
const LONGEST_LINE: usize = 4 << 10;
/// Past this, the oldest tenth is dropped.
const MAX_LINES: usize = 100_000;

/// What a piece of text is, which decides how it looks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tone {
    Plain,
    Quiet,
    Strong,
    Busy,
    Good,
    Doubt,
    Bad,
    /// It waits for the user.
    Urgent,
}

impl Tone {
    /// Whether a notice in it outlasts the next one.
    pub(crate) fn is_alarming(self) -> bool {
        matches!(self, Self::Doubt | Self::Bad | Self::Urgent)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct PageLine {
    /// Drawn in the margin of its first row.
    pub mark: char,
    pub tone: Tone,
    pub text: String,
    /// The parts of the text that stand out, in order.
    pub spans: Vec<(Range<usize>, Emphasis)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Emphasis {
    Strong,
    Italic,
    Struck,
    Code,
}

/// One row of one line, as the text wraps at some width.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct RowPosition {
    line: usize,
    row: usize,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Page {
    lines: Vec<PageLine>,
    dropped: usize,
    /// The first row on the screen. `None` follows the end.
    top: Option<RowPosition>,
}

impl Page {
    pub(crate) fn plain(text: &str) -> Self {
        let mut page = Self::default();
        if !text.is_empty() {
            page.push(' ', Tone::Plain, text.strip_suffix('\n').unwrap_or(text));
        }
        page
    }

    #[must_use]
    pub(crate) fn at_start(self) -> Self {
        Self { top: Some(RowPosition::default()), ..self }
    }

    pub(crate) fn lines(&self) -> &[PageLine] {
        &self.lines
    }

    pub(crate) fn follows(&self) -> bool {
        self.top.is_none()
    }

    pub(crate) fn follow(&mut self) {
        self.top = None;
    }

    /// Adds text on a new line, and gives that line's number, which never changes.
    pub(crate) fn push(&mut self, mark: char, tone: Tone, text: &str) -> usize {
        let number = self.dropped + self.lines.len();
        self.lines.push(PageLine { mark, tone, text: String::new(), spans: Vec::new() });
        self.append(text);
        number
    }

    /// Adds a unified diff, with its added and removed lines in colour.
    pub(crate) fn push_diff(&mut self, tone: Tone, diff: &str) {
        for line in diff.lines() {
            let tone = match line.chars().next() {
                Some('+') => Tone::Good,
                Some('-') => Tone::Bad,
                _ => tone,
            };
            self.push(' ', tone, line);
        }
    }

    /// Replaces the text of one line, unless it has been dropped.
    pub(crate) fn rewrite(&mut self, number: usize, text: &str) {
        if let Some(line) = self.line_mut(number) {
            line.text = text[..text.floor_char_boundary(LONGEST_LINE)].to_owned();
        }
    }

    /// Adds text to the last line.
    pub(crate) fn append(&mut self, text: &str) {
        self.append_with(text, None);
    }

    /// Removes that line, and all after it. Returns false, and removes nothing, if it has been dropped.
    pub(crate) fn truncate(&mut self, number: usize) -> bool {
        number.checked_sub(self.dropped).map(|kept| self.lines.truncate(kept)).is_some()
    }

    pub(crate) fn append_with(&mut self, mut text: &str, emphasis: Option<Emphasis>) {
        while let Some(last) = self.lines.last_mut() {
            let fits = text.floor_char_boundary(LONGEST_LINE.saturating_sub(last.text.len()));
            let (line, rest) = match text[..fits].find('\n') {
                Some(end) => (text[..end].trim_end_matches('\r'), Some(&text[end + 1..])),
                None => (&text[..fits], Some(&text[fits..]).filter(|rest| !rest.is_empty())),
            };
            last.spans
                .extend(emphasis.map(|it| (last.text.len()..last.text.len() + line.len(), it)));
            last.text.push_str(line);
            let (Some(rest), tone) = (rest, last.tone) else { break };
            self.lines.push(PageLine { mark: ' ', tone, text: String::new(), spans: Vec::new() });
            text = rest;
        }
        if self.lines.len() > MAX_LINES {
            self.drop_oldest(self.lines.len() - MAX_LINES / 10 * 9);
        }
    }

    /// Ends what is there with one blank line.
    pub(crate) fn space(&mut self) {
        if self.lines.last().is_some_and(|last| !last.text.is_empty()) {
            self.push(' ', Tone::Plain, "");
        }
    }

    pub(crate) fn trim_end(&mut self) {
        while self.lines.pop_if(|last| last.text.is_empty() && last.mark == ' ').is_some() {}
    }

    pub(crate) fn line_mut(&mut self, number: usize) -> Option<&mut PageLine> {
        self.lines.get_mut(number.checked_sub(self.dropped)?)
    }

    /// Moves by that many rows, in a window of that width and height.
    pub(crate) fn scroll(&mut self, by: isize, (columns, height): (usize, usize)) {
        let end = self.last_top(columns, height);
        let from = self.top.map_or(end, |top| top.min(end));
        let to = match by {
            _ if by == isize::MIN => RowPosition::default(),
            _ if by == isize::MAX => end,
            ..0 => self.back(from, by.unsigned_abs(), columns),
            0.. => self.rows(from, columns).nth(by.unsigned_abs()).map_or(end, |(spot, _)| spot),
        };
        self.top = (to < end).then_some(to);
    }

    /// The rows on the screen: each with its line, and the part of that line's text.
    pub(crate) fn window(
        &self,
        (columns, height): (usize, usize),
    ) -> impl Iterator<Item = (&PageLine, Range<usize>)> {
        let end = self.last_top(columns, height);
        let rows = self.rows(self.top.map_or(end, |top| top.min(end)), columns);
        rows.take(height).map(|(spot, part)| (&self.lines[spot.line], part))
    }

    fn rows(
        &self,
        from: RowPosition,
        columns: usize,
    ) -> impl Iterator<Item = (RowPosition, Range<usize>)> {
        let rows = (from.line..self.lines.len()).flat_map(move |line| {
            let parts = wrap(&self.lines[line].text, columns).into_iter().enumerate();
            parts.map(move |(row, part)| (RowPosition { line, row }, part))
        });
        rows.skip_while(move |(spot, _)| *spot < from)
    }

    fn last_top(&self, columns: usize, height: usize) -> RowPosition {
        self.back(RowPosition { line: self.lines.len(), row: 0 }, height, columns)
    }

    fn back(
        &self,
        RowPosition { mut line, mut row }: RowPosition,
        rows: usize,
        columns: usize,
    ) -> RowPosition {
        while row < rows && line > 0 {
            line -= 1;
            row += wrap(&self.lines[line].text, columns).len();
        }
        RowPosition { line, row: row.saturating_sub(rows) }
    }

    fn drop_oldest(&mut self, lines: usize) {
        self.lines.drain(..lines);
        self.dropped += lines;
        self.top = self.top.map(|top| RowPosition { line: top.line.saturating_sub(lines), ..top });
        let text = "Earlier lines are not shown.".to_owned();
        self.lines[0] = PageLine { mark: '…', tone: Tone::Doubt, text, spans: Vec::new() };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW: (usize, usize) = (4, 2);

    fn shown(page: &Page) -> Vec<&str> {
        page.window(WINDOW).map(|(line, part)| &line.text[part]).collect()
    }

    #[test]
    fn new_lines_do_not_move_a_page_that_is_being_read() {
        let mut page = Page::plain("aaaabbbb\nc\r\nd\n");
        assert_eq!(shown(&page), ["c", "d"]);
        page.scroll(-1, WINDOW);
        page.push(' ', Tone::Plain, "e");
        assert_eq!(shown(&page), ["bbbb", "c"]);
        page.scroll(2, WINDOW);
        page.append("\nf");
        assert_eq!(shown(&page), ["e", "f"]);
    }

    #[test]
    fn a_page_is_bounded_and_says_what_it_dropped() {
        let mut page = Page::plain(&"語".repeat(LONGEST_LINE));
        assert!(page.lines.iter().all(|line| line.text.len() <= LONGEST_LINE));
        page.append(&"\nx".repeat(MAX_LINES));
        let last = page.push(' ', Tone::Plain, "last");
        assert!(page.lines.len() <= MAX_LINES && page.lines[0].text.contains("not shown"));
        assert_eq!(page.line_mut(last).unwrap().text, "last");
    }
}
