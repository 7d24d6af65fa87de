//! What has scrolled off the main screen.
//!
//! The newest rows are held as cells, because a screen that grows takes them back. Older ones are final,
//! and become text, which has no width.

use std::collections::VecDeque;

use super::links::Links;
use super::paint::{Form, Painter};
use super::row::Row;

/// How many rows are held. A resize may leave more, which then go as new ones come.
const HELD: usize = 100;
/// The most bytes of lines that a screen collects for its next checkpoint.
const MAX_LINES_LEN: usize = 16 << 10;

#[derive(Clone)]
pub(super) struct Scrollback {
    pub rows: VecDeque<Row>,
    pub held: usize,
    /// The lines that the older rows make up. Absent once there are more than `limit` bytes of them.
    pub lines: Option<Painter>,
    pub limit: usize,
    /// The program has erased its scrollback, so nothing comes before `lines`.
    pub was_erased: bool,
    form: Form,
}

impl Scrollback {
    pub(super) fn new() -> Self {
        Self {
            rows: VecDeque::new(),
            held: HELD,
            lines: Some(Painter::new(Form::History)),
            limit: MAX_LINES_LEN,
            was_erased: false,
            form: Form::History,
        }
    }

    /// Begins anew to collect lines, in that form and with no limit. The rows that it has stay.
    pub(super) fn collect_all(&mut self, form: Form) {
        (self.form, self.limit, self.held) = (form, usize::MAX, HELD);
        self.forget_lines();
    }

    pub(super) fn forget_lines(&mut self) {
        let next =
            self.lines.as_ref().map_or(Painter::new(self.form), |lines| lines.following(self.form));
        (self.lines, self.was_erased) = (Some(next), false);
    }

    /// Takes a row of a screen that is `cols` wide. Gives one whose storage can be used again.
    #[inline]
    pub(super) fn push(&mut self, row: Row, cols: usize, links: &Links) -> Row {
        self.rows.push_back(row);
        let stay = self.held.max(self.rows.len().saturating_sub(2));
        self.release(stay, cols, links).unwrap_or_default()
    }

    /// Makes all but the newest `stay` rows final, and gives the last of them.
    #[inline]
    pub(super) fn release(&mut self, stay: usize, cols: usize, links: &Links) -> Option<Row> {
        let mut last = None;
        while self.rows.len() > stay {
            last = self.rows.pop_front();
            if let (Some(lines), Some(row)) = (&mut self.lines, &last) {
                lines.line(row, cols, links);
                self.lines.take_if(|lines| lines.out.len() > self.limit);
            }
        }
        last
    }

    pub(super) fn erase(&mut self) {
        self.rows.clear();
        (self.lines, self.was_erased) = (Some(Painter::new(self.form)), true);
    }
}
