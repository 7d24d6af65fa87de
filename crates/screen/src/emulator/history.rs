//! Scrollback, rendered from a log.

use alacritty_terminal::grid::Dimensions;

use super::Effects;
use super::paint::Painter;
use super::terminal::Terminal;
use crate::Size;
use crate::scan::Scanner;

/// The scrollback is cut to this many cells, which take 24 bytes each while it is rendered.
const MAX_CELLS: usize = 2_000_000;
/// The log is fed in pieces of this size, which bounds the replies that are made and dropped.
const PIECE: usize = 64 * 1024;

/// The bytes that put into a viewer's own scrollback the rows that scrolled off the main screen
/// while `log_tail` was written: the newest `max_lines` of them, and at most two million cells.
///
/// Write them just before [`Screen::restore`](crate::Screen::restore). They hold text, colours and
/// erasures only. They end by scrolling a terminal of `size` clear, so that what the user had on it
/// is kept too, even when there is no history.
pub fn history(log_tail: &[u8], size: Size, max_lines: usize) -> Vec<u8> {
    render(log_tail, size, None, max_lines)
}

/// As [`history`], for a screen that may have had other sizes while the log was written.
///
/// A screen that grows does not get back what has scrolled off it. Its
/// [`main_row`](crate::Screen::main_row) says how many rows it holds above the cursor, and the
/// history ends where those begin.
pub fn history_above(main_row: u16, log_tail: &[u8], size: Size, max_lines: usize) -> Vec<u8> {
    render(log_tail, size, Some(main_row), max_lines)
}

fn render(log_tail: &[u8], size: Size, main_row: Option<u16>, max_lines: usize) -> Vec<u8> {
    let mut terminal = Terminal::new(size, max_lines.min(MAX_CELLS / usize::from(size.cols())));
    let (mut scanner, mut effects) = (Scanner::default(), Effects::new());
    effects.set_viewed(false);
    for piece in log_tail.chunks(PIECE) {
        terminal.feed(&mut scanner, piece, &mut effects);
        effects.clear();
    }

    let grid = terminal.canvas.main();
    let mut painter = Painter::new();
    painter.put("\r");
    let end = main_row.map_or(0, |row| grid.cursor.point.line.0 - i32::from(row));
    let start = grid.topmost_line().0.max(end - max_lines.min(MAX_CELLS) as i32);
    if start < end {
        painter.rows(grid, start..end);
        painter.put("\r\n");
    }
    // From any row, this many line feeds scroll off exactly the rows above it.
    painter.put("\n".repeat(usize::from(size.rows()) - 1));
    painter.out.into_bytes()
}
