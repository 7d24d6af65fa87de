//! Writing a terminal's state as the bytes that produce it.

use alacritty_terminal::Grid;
use alacritty_terminal::grid::Cursor;
use alacritty_terminal::term::cell::{Cell, Flags};
use alacritty_terminal::vte::ansi::{CharsetIndex, StandardCharset};

use super::canvas::{Canvas, is_default_tab_stop};
use super::paint::{Painter, used_rows};
use super::sgr::Style;
use super::terminal::Terminal;

/// The order matters: nothing that changes how text is drawn is set until all text is.
pub(super) fn restore(terminal: &Terminal) -> Vec<u8> {
    let Terminal { canvas, modes, palette, titles, .. } = terminal;
    let mut painter = Painter::new();
    painter.put("\x1b[0m");

    screen(&mut painter, canvas, canvas.main());
    painter.put(modes.restore_keys(false));
    if let Some(mode) = canvas.alternate {
        // Mode 1049 saves the cursor itself.
        as_saved(&mut painter, &canvas.main().saved_cursor, &format!("\x1b7\x1b[?{mode}h"));
        screen(&mut painter, canvas, canvas.term.grid());
        painter.put(modes.restore_keys(true));
    }
    let saved = &canvas.term.grid().saved_cursor;
    if *saved != Cursor::default() {
        as_saved(&mut painter, saved, "\x1b7");
    }

    layout(&mut painter, canvas);
    cursor(&mut painter, canvas);
    let flags = [
        (canvas.charset == CharsetIndex::G1, "\x0e"),
        (canvas.insert, "\x1b[4h"),
        (!canvas.wraps(), "\x1b[?7l"),
    ];
    painter.out.extend(flags.iter().filter(|(is_set, _)| *is_set).map(|(_, text)| *text));
    painter.put(modes.restore());
    painter.put(palette.restore());
    painter.put(titles.restore());
    painter.out.into_bytes()
}

fn screen(painter: &mut Painter, canvas: &Canvas, grid: &Grid<Cell>) {
    painter.put("\x1b[H\x1b[J");
    painter.rows(grid, 0..used_rows(grid, canvas.rows()) as i32);
}

/// Takes on the state of `cursor` for as long as it takes `save` to save it.
fn as_saved(painter: &mut Painter, cursor: &Cursor<Cell>, save: &str) {
    go_to(painter, cursor.point.line.0 as usize, cursor.point.column.0);
    painter.style(Style::of(&cursor.template));
    designate(painter, cursor, '0');
    painter.put(save);
    designate(painter, cursor, 'B');
    painter.style(Style::PLAIN);
}

fn layout(painter: &mut Painter, canvas: &Canvas) {
    let stops = || canvas.tab_stops.iter().copied().enumerate();
    if stops().any(|(col, is_stop)| is_stop != is_default_tab_stop(col)) {
        painter.put("\x1b[3g");
        for (col, _) in stops().filter(|(_, is_stop)| *is_stop) {
            painter.put(format!("\x1b[{}G\x1bH", col + 1));
        }
    }
    if canvas.region != (0..canvas.rows()) {
        painter.put(format!("\x1b[{};{}r", canvas.region.start + 1, canvas.region.end));
    }
    if canvas.origin {
        painter.put("\x1b[?6h");
    }
}

fn cursor(painter: &mut Painter, canvas: &Canvas) {
    let (cursor, row) = (canvas.cursor(), canvas.row().saturating_sub(canvas.top()));
    if cursor.input_needs_wrap {
        // Only writing the last cell leaves a cursor waiting to wrap.
        let cells = &canvas.term.grid()[cursor.point.line][..];
        let is_wide = cells[canvas.col()].flags.contains(Flags::WIDE_CHAR_SPACER);
        let col = canvas.col() - usize::from(is_wide);
        go_to(painter, row, col);
        // Writing over a wide character can unlink it from the row that it wrapped from.
        painter.put("\x1b[K");
        painter.cells(&cells[col..]);
    } else {
        go_to(painter, row, canvas.col());
    }
    painter.style(Style::of(&cursor.template));
    designate(painter, cursor, '0');
}

fn go_to(painter: &mut Painter, row: usize, col: usize) {
    painter.put(format!("\x1b[{};{}H", row + 1, col + 1));
}

/// Designates `set` wherever `cursor` has the line-drawing characters.
fn designate(painter: &mut Painter, cursor: &Cursor<Cell>, set: char) {
    for (index, slot) in [(CharsetIndex::G0, '('), (CharsetIndex::G1, ')')] {
        if cursor.charsets[index] != StandardCharset::Ascii {
            painter.put(format!("\x1b{slot}{set}"));
        }
    }
}
