//! Text that is being typed, and its cursor.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use super::key::Key;
use crate::text::{width, wrap};

/// Only this many bytes on either side of the cursor are laid out, so a key costs the same in a
/// draft of any size.
const NEAR: usize = 8 << 10;

#[derive(Default)]
pub(crate) struct Draft {
    text: String,
    cursor: usize,
    /// What was last cut, for Ctrl-Y.
    cut: String,
}

/// The rows around the cursor, and where in them it is.
pub(crate) struct Layout {
    pub rows: Vec<Range<usize>>,
    pub row: usize,
    pub column: usize,
}

impl Draft {
    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }

    /// Lends the text to code that empties it or adds to its head. The cursor keeps to its tail.
    pub(crate) fn change<T>(&mut self, change: impl FnOnce(&mut String) -> T) -> T {
        let after = self.text.len() - self.cursor;
        let result = change(&mut self.text);
        self.cursor = self.text.floor_char_boundary(self.text.len().saturating_sub(after));
        result
    }

    pub(crate) fn insert(&mut self, text: &str) {
        self.text.insert_str(self.cursor, text);
        self.cursor += text.len();
    }

    /// Puts `after` in the place of `before`, which was all of it until more was put at its head.
    pub(crate) fn replace_tail(&mut self, before: &str, after: &str) {
        let head = self.text.strip_suffix(before).unwrap_or(&self.text);
        let gap =
            if head.is_empty() || head.ends_with('\n') || after.is_empty() { "" } else { "\n\n" };
        self.text = [head, gap, after].concat();
        self.cursor = self.text.len();
    }

    /// Cuts all of it.
    pub(crate) fn clear(&mut self) {
        self.cut(0..self.text.len());
    }

    /// Acts on a key that edits or moves, in a box of that width, and ignores any other.
    pub(crate) fn press(&mut self, key: Key, columns: usize) {
        let at = self.cursor;
        let (before, after) = self.text.split_at(at);
        let left = at - before.graphemes(true).next_back().map_or(0, str::len);
        let right = at + after.graphemes(true).next().map_or(0, str::len);
        let in_word = |c: char| !c.is_whitespace();
        let word_left = || before.trim_end().trim_end_matches(in_word).len();
        let word_right = || self.text.len() - after.trim_start().trim_start_matches(in_word).len();
        let line_start = || before.rfind('\n').map_or(0, |newline| newline + 1);
        let line_end = || at + after.find('\n').unwrap_or(after.len());
        match key {
            Key::Char(c) => self.insert(c.encode_utf8(&mut [0; 4])),
            Key::Newline => self.insert("\n"),
            Key::Ctrl('y') => self.insert(&self.cut.clone()),
            Key::Backspace => drop(self.remove(left..at)),
            Key::Delete | Key::Ctrl('d') => drop(self.remove(at..right)),
            Key::Ctrl('w') => self.cut(word_left()..at),
            Key::Ctrl('u') => self.cut(line_start()..at),
            Key::Ctrl('k') => self.cut(at..line_end()),
            Key::Left | Key::Ctrl('b') => self.cursor = left,
            Key::Right | Key::Ctrl('f') => self.cursor = right,
            Key::WordLeft => self.cursor = word_left(),
            Key::WordRight => self.cursor = word_right(),
            Key::Home | Key::Ctrl('a') => self.cursor = line_start(),
            Key::End | Key::Ctrl('e') => self.cursor = line_end(),
            Key::Up => self.move_vertically(-1, columns),
            Key::Down => self.move_vertically(1, columns),
            _ => {}
        }
    }

    pub(crate) fn layout(&self, columns: usize) -> Layout {
        // The window moves in steps, so that rows do not shift with every key.
        let from = self.text.floor_char_boundary(self.cursor.saturating_sub(NEAR) / NEAR * NEAR);
        let to = self.text.floor_char_boundary(self.cursor + NEAR);
        let (mut rows, mut at) = (Vec::new(), from);
        for line in self.text[from..to].split('\n') {
            rows.extend(wrap(line, columns).into_iter().map(|row| at + row.start..at + row.end));
            at += line.len() + 1;
        }
        let row = rows.partition_point(|row| row.start <= self.cursor) - 1;
        Layout { column: width(&self.text[rows[row].start..self.cursor]), row, rows }
    }

    fn move_vertically(&mut self, by: isize, columns: usize) {
        let Layout { rows, row, column } = self.layout(columns);
        let Some(row) = row.checked_add_signed(by).and_then(|row| rows.get(row)) else { return };
        let mut used = 0;
        let past_column = self.text[row.clone()].grapheme_indices(true).find(|(_, grapheme)| {
            used += width(grapheme);
            used > column
        });
        self.cursor = past_column.map_or(row.end, |(at, _)| row.start + at);
    }

    fn cut(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.cut = self.remove(range);
        }
    }

    fn remove(&mut self, range: Range<usize>) -> String {
        self.cursor = range.start;
        self.text.drain(range).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Key::*;
    use super::*;

    /// The text after those keys, with `|` at the cursor.
    fn after(text: &str, keys: &[Key]) -> String {
        let mut draft = Draft::default();
        draft.insert(text);
        keys.iter().for_each(|&key| draft.press(key, 10));
        draft.insert("|");
        draft.text
    }

    #[test]
    fn a_key_acts_on_a_whole_grapheme() {
        assert_eq!(after("ae\u{301}👨‍👩‍👧", &[Backspace, Left]), "a|e\u{301}");
    }

    #[test]
    fn what_is_cut_can_be_put_back() {
        assert_eq!(after("one two ", &[Ctrl('w'), Home, Ctrl('k'), Ctrl('y')]), "one |");
    }

    #[test]
    fn up_and_down_keep_the_column() {
        assert_eq!(after("日本語\nabcd", &[Up]), "日本|語\nabcd");
        assert_eq!(after("one two three", &[Up, Left, Down, Down]), "one two thre|e");
    }

    #[test]
    fn a_huge_draft_is_laid_out_only_near_its_cursor() {
        let mut draft = Draft::default();
        draft.insert(&"語".repeat(80_000));
        let Layout { rows, row, .. } = draft.layout(80);
        assert!(rows.len() < 200);
        assert_eq!(rows[row].end, draft.text.len());
    }
}
