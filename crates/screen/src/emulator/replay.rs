//! A log rendered at the sizes that it was written for, with its history.

use std::fmt;

use super::paint::{Form, Painter, TAB_FILL};
use super::row::Row;
use super::terminal::Terminal;
use super::{Effects, restore, snapshot};
use crate::scan::{Scanner, Token};
use crate::{Checkpoint, History, Size, Snapshot, width};

/// The most bytes of history that are kept. Up to twice as many are held between cuts.
pub(super) const MAX_LINES_LEN: usize = 4 << 20;
/// The most cells of history that are laid out.
const MAX_CELLS: usize = 2_000_000;

/// Renders a terminal's log from a [`Checkpoint`], and keeps the newest 4 MiB of what scrolls off.
///
/// Give it each resize at the offset at which it happened. Its history has no width, and is laid out only
/// when it is asked for.
///
/// ```
/// use exeunt_screen::{Checkpoint, Replay, Size};
///
/// let mut replay = Replay::new(&Checkpoint::start(Size::clamped(4, 2)));
/// replay.feed(b"abcdef\r\n\x1b[A\x1b[Kgh\r\n1\r\n2");
/// replay.resize(Size::clamped(8, 2));
/// assert_eq!(replay.snapshot(9).text(), "abcd\ngh\n1\n2\n");
/// ```
#[derive(Clone)]
pub struct Replay {
    scanner: Scanner,
    pub(super) terminal: Terminal,
    /// The offset at which its history begins.
    since: u64,
    is_cut: bool,
    /// How many cells of its history's first line are left out.
    skipped_cells: usize,
}

impl Replay {
    /// Begins in the state of the checkpoint. Its history is for [`prepend`](Self::prepend).
    pub fn new(from: &Checkpoint) -> Self {
        let mut terminal = Terminal::new(from.size);
        terminal.canvas.scrollback.held = usize::MAX;
        terminal.feed(&mut Scanner::default(), from.state.as_bytes(), &mut Effects::unviewed());
        terminal.canvas.scrollback.collect_all(Form::History);
        Self {
            scanner: Scanner::default(),
            terminal,
            since: from.offset,
            is_cut: false,
            skipped_cells: 0,
        }
    }

    /// Begins after output that is missing, with the modes of an earlier checkpoint and none of its text.
    pub fn after_gap(earlier: &Checkpoint, size: Size) -> Self {
        let mut replay = Self::new(earlier);
        replay.terminal.canvas.erase_text();
        replay.resize(size);
        replay.mark_read();
        Self { since: 0, ..replay }
    }

    /// The terminal's size.
    pub fn size(&self) -> Size {
        self.terminal.canvas.size
    }

    /// Takes the next output, which may be cut anywhere.
    pub fn feed(&mut self, mut output: &[u8]) {
        while self.feed_until_full(&mut output) {
            self.cut();
        }
    }

    /// Changes the size, as [`Screen::resize`](crate::Screen::resize) does.
    pub fn resize(&mut self, size: Size) {
        self.terminal.canvas.resize(size);
    }

    /// The offset of the checkpoint whose history would come before its own, if any does.
    pub fn lacks_history_before(&self) -> Option<u64> {
        Some(self.since).filter(|&since| since > 0 && !self.is_erased() && !self.is_cut)
    }

    /// Whether its history has lost its oldest lines to the limit.
    pub fn is_cut(&self) -> bool {
        self.is_cut && !self.is_erased()
    }

    /// Puts earlier lines before its history.
    pub fn prepend(&mut self, earlier: &History) {
        self.since = earlier.since;
        self.lines().insert_str(0, &earlier.lines);
        if self.lines().len() > MAX_LINES_LEN {
            self.cut();
        }
    }

    /// Puts the history of a replay that ends where this one's begins before it.
    pub fn prepend_replay(&mut self, mut earlier: Self) {
        let since = earlier.lacks_history_before().unwrap_or(0);
        self.is_cut |= earlier.is_cut();
        self.prepend(&History { since, lines: std::mem::take(earlier.lines()) });
    }

    /// How many whole lines its history and its main screen have.
    pub fn line_count(&self) -> usize {
        let canvas = &self.terminal.canvas;
        let rows = canvas
            .scrollback
            .rows
            .iter()
            .chain(canvas.main().rows.range(..canvas.main().used_rows()));
        self.older().matches('\n').count() + rows.filter(|row| !row.wrapped && !row.is_read).count()
    }

    /// Leaves what has scrolled off so far out of its history, for a viewer that has that already.
    pub fn skip_history(&mut self) {
        let scrollback = &mut self.terminal.canvas.scrollback;
        scrollback.forget_lines();
        // A line that goes on into the screen may be wrapped elsewhere later, so its part is counted in cells.
        let whole = scrollback.rows.iter().rposition(|row| !row.wrapped).map_or(0, |last| last + 1);
        scrollback.rows.range_mut(..whole).for_each(|row| row.is_read = true);
        self.skipped_cells = scrollback.rows.range(whole..).map(Row::len).sum();
        self.since = 0;
    }

    /// What the screen shows, with up to `rows` rows of history at its width.
    pub fn snapshot(&self, rows: usize) -> Snapshot {
        snapshot::snapshot(&self.terminal, &self.lay_out(rows).canvas.scrollback.rows)
    }

    /// The bytes that give a viewer up to `rows` rows of history, and then the screen.
    ///
    /// They begin at the cursor's row, so what the viewer's terminal showed is kept above them. They take its
    /// modes to be the defaults, and hold no query. A viewer that is smaller than the screen gets it resized.
    pub fn restore(&self, rows: usize, viewer: Size) -> Vec<u8> {
        self.restore_with(&self.terminal, rows, viewer)
    }

    /// As [`restore`](Self::restore), for the history of this and the screen that a
    /// [`Screen::restore`](crate::Screen::restore) of the same size paints.
    pub fn restore_above(&self, screen: &[u8], rows: usize, viewer: Size) -> Vec<u8> {
        let mut terminal = Terminal::new(self.size());
        terminal.feed(&mut Scanner::default(), screen, &mut Effects::unviewed());
        self.restore_with(&terminal, rows, viewer)
    }

    fn restore_with(&self, screen: &Terminal, rows: usize, viewer: Size) -> Vec<u8> {
        // History and screen number their links apart, so they are joined as text.
        let history = self.lay_out(rows);
        let (canvas, mut painter) = (&history.canvas, Painter::new(Form::Terminal));
        canvas
            .scrollback
            .rows
            .iter()
            .for_each(|row| painter.line(row, canvas.cols(), &canvas.links));
        let mut screen = screen.clone();
        screen.canvas.scrollback.rows.clear();
        let size = screen.canvas.size;
        screen
            .canvas
            .resize(Size::clamped(size.cols().min(viewer.cols()), size.rows().min(viewer.rows())));
        if usize::from(viewer.cols()) > screen.canvas.cols() {
            screen.canvas.all_rows().for_each(Row::drop_wrap_and_tabs);
        }
        // A line can go on from the history to the screen only if it wraps just there.
        match canvas.scrollback.rows.back().filter(|last| last.wrapped) {
            Some(last) if viewer.cols() == size.cols() && last.len() + 1 >= canvas.cols() => {
                painter.pad_for(
                    screen.canvas.scrollback.rows.front().unwrap_or(&screen.canvas.main().rows[0]),
                );
            }
            Some(_) => painter.put("\n"),
            None => {}
        }
        restore::restore_below(&painter.out, &screen, viewer.rows().into()).into_bytes()
    }

    /// A terminal whose scrollback has the last `rows` rows of the history, at the screen's width.
    fn lay_out(&self, rows: usize) -> Terminal {
        let size = self.size();
        let rows = rows.min(MAX_CELLS / usize::from(size.cols()));
        let (canvas, mut held) = (&self.terminal.canvas, Painter::new(Form::History));
        canvas.scrollback.rows.iter().for_each(|row| held.line(row, canvas.cols(), &canvas.links));
        let text = [self.older(), &held.out].concat();
        let start = text.rmatch_indices('\n').nth(rows).map_or(0, |(at, _)| at + 1);

        let mut terminal = Terminal::new(Size::clamped(size.cols(), 1));
        (terminal.canvas.scrollback.held, terminal.canvas.scrollback.lines) = (rows, None);
        terminal.modes.newline = true;
        let (mut scanner, mut rest, mut effects) =
            (Scanner::default(), &text.as_bytes()[start..], Effects::unviewed());
        let mut skip =
            if start == 0 && !self.is_erased() && !self.is_cut { self.skipped_cells } else { 0 };
        while let Some(token) = scanner.next(&mut rest) {
            match token {
                Token::Ascii(run) if skip > 0 => {
                    let (skipped, kept) = run.split_at(skip.min(run.len()));
                    terminal.canvas.write_ascii(kept);
                    skip -= skipped.len();
                }
                Token::Char(c) if skip > 0 => skip = skip.saturating_sub(width::of(c)),
                Token::Control(b'\t' | TAB_FILL) if skip > 0 => skip -= 1,
                Token::Control(b'\n') if skip > 0 => skip = 0,
                Token::Control(b'\t' | TAB_FILL) => terminal.canvas.write_tab_cell(),
                token => terminal.obey(token, &mut effects),
            }
        }
        if !text.is_empty() && !text.ends_with('\n') {
            terminal.canvas.line_feed();
            if let Some(last) = terminal.canvas.scrollback.rows.back_mut() {
                last.wrapped = true;
            }
        }
        terminal
    }

    /// Marks the rows so far, so that they are left out of its history unless they are written to again.
    pub(super) fn mark_read(&mut self) {
        let canvas = &mut self.terminal.canvas;
        canvas.scrollback.forget_lines();
        let above = canvas.scrollback.rows.len() + canvas.main_cursor().row;
        for (index, row) in canvas.all_rows().enumerate() {
            row.is_read = index < above || row.text_len() > 0;
        }
    }

    /// Reads `output` until its history is twice the limit, and says whether it is.
    pub(super) fn feed_until_full(&mut self, output: &mut &[u8]) -> bool {
        let mut effects = Effects::unviewed();
        while self.older().len() < 2 * MAX_LINES_LEN {
            let Some(token) = self.scanner.next(output) else { return false };
            self.terminal.obey(token, &mut effects);
            effects.replies.clear();
            effects.reports.clear();
        }
        true
    }

    fn cut(&mut self) {
        let lines = self.lines();
        let excess = lines.floor_char_boundary(lines.len().saturating_sub(MAX_LINES_LEN));
        // A line that is cut loses its first words, and not half of a sequence.
        let rest = &lines[excess..];
        let start = rest.find('\n').map(|end| end + 1).or_else(|| rest.find("\x1b[")).unwrap_or(0);
        lines.drain(..excess + start);
        (self.is_cut, self.terminal.canvas.scrollback.was_erased) = (true, false);
    }

    fn is_erased(&self) -> bool {
        self.terminal.canvas.scrollback.was_erased
    }

    /// The lines that are final.
    pub(super) fn older(&self) -> &str {
        self.terminal.canvas.scrollback.lines.as_ref().map_or("", |lines| &lines.out)
    }

    pub(super) fn lines(&mut self) -> &mut String {
        &mut self
            .terminal
            .canvas
            .scrollback
            .lines
            .get_or_insert_with(|| Painter::new(Form::History))
            .out
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay").field("size", &self.size()).finish_non_exhaustive()
    }
}

/// The bytes that put into a viewer's own scrollback the rows that scrolled off the main screen
/// while `log` was written at one size: the newest `max_rows` of them, and at most two million cells.
///
/// Write them just before [`Screen::restore`](crate::Screen::restore). They end by scrolling a terminal
/// of `size` clear, so that what the user had on it is kept too. For a log with resizes, use a [`Replay`].
pub fn history(log: &[u8], size: Size, max_rows: usize) -> Vec<u8> {
    let mut replay = Replay::new(&Checkpoint::start(size));
    replay.feed(log);
    let (canvas, mut painter) = (replay.lay_out(max_rows).canvas, Painter::new(Form::Terminal));
    painter.put("\r");
    painter.rows(canvas.scrollback.rows.iter(), canvas.cols(), &canvas.links);
    painter.put(if canvas.scrollback.rows.is_empty() { "" } else { "\r\n" });
    // From any row, this many line feeds scroll off exactly the rows above it.
    painter.put("\n".repeat(usize::from(size.rows()) - 1));
    painter.out.into_bytes()
}
