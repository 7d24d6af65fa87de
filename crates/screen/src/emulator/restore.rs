//! Writing a terminal's state as the bytes that produce it.

use super::canvas::{Canvas, Cursor, Grid, is_default_tab_stop};
use super::paint::{Form, Painter};
use super::style::Style;
use super::terminal::Terminal;

/// Clears the screen in two parts, because tmux copies one that is cleared at once to its scrollback.
pub(super) const CLEAR: &str = "\x1b[H\x1b[K\x1b[2H\x1b[J\x1b[H";

/// Paints over what a terminal shows.
pub(super) fn restore(terminal: &Terminal) -> String {
    let mut painter = Painter::new(Form::Terminal);
    painter.put("\x1b[0m");
    repaint(&mut painter, &terminal.canvas, terminal.canvas.main());
    finish(painter, terminal)
}

/// Paints the scrollback and then the screen, from the cursor's row of a terminal that has `rows` rows.
/// What that terminal showed scrolls off first, and a line that spans the top of the screen stays one.
///
/// `older` are lines that come before the scrollback.
pub(super) fn restore_below(older: &str, terminal: &Terminal, rows: usize) -> String {
    let (canvas, mut painter) = (&terminal.canvas, Painter::new(Form::Terminal));
    painter.put("\x1b[0m\r\x1b[J");
    painter.lines(older);
    painter.rows(
        canvas.scrollback.rows.iter().chain(&canvas.main().rows),
        canvas.cols(),
        &canvas.links,
    );
    painter.put("\n".repeat(rows.saturating_sub(canvas.rows())));
    finish(painter, terminal)
}

/// Adds all but the main screen's text. Nothing that changes how text is drawn is set until all text is.
fn finish(mut painter: Painter, terminal: &Terminal) -> String {
    let Terminal { canvas, modes, palette, titles, .. } = terminal;
    painter.put(modes.restore_keys(false));
    if let Some((main, mode)) = &canvas.hidden {
        // Mode 1049 saves the cursor itself.
        as_saved(&mut painter, canvas, &main.saved, &format!("\x1b7\x1b[?{mode}h"));
        repaint(&mut painter, canvas, &canvas.grid);
        painter.put(modes.restore_keys(true));
    }
    if canvas.grid.saved != Cursor::default() {
        as_saved(&mut painter, canvas, &canvas.grid.saved, "\x1b7");
    }

    layout(&mut painter, canvas);
    cursor(&mut painter, canvas);
    put_if(&mut painter, [(canvas.insert, "\x1b[4h"), (!canvas.wraps, "\x1b[?7l")]);
    painter.put(modes.restore());
    painter.put(palette.restore());
    painter.put(titles.restore());
    painter.out
}

fn repaint(painter: &mut Painter, canvas: &Canvas, grid: &Grid) {
    painter.put(CLEAR);
    painter.rows(grid.rows.range(..grid.used_rows()), canvas.cols(), &canvas.links);
}

/// Takes on the state of `cursor` for as long as it takes `save` to save it.
fn as_saved(painter: &mut Painter, canvas: &Canvas, cursor: &Cursor, save: &str) {
    put_if(painter, [(cursor.origin, "\x1b[?6h")]);
    go_to(painter, cursor.row, cursor.col);
    pen(painter, canvas, cursor);
    painter.put(save);
    let Cursor { draws_lines: [g0, g1], is_shifted, origin, .. } = *cursor;
    put_if(painter, [(g0, "\x1b(B"), (g1, "\x1b)B"), (is_shifted, "\x0f"), (origin, "\x1b[?6l")]);
    painter.style(Style::PLAIN, &canvas.links);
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
    put_if(painter, [(canvas.cursor.origin, "\x1b[?6h")]);
}

fn cursor(painter: &mut Painter, canvas: &Canvas) {
    let Cursor { row, col, .. } = canvas.cursor;
    let (cells, row) = (&canvas.grid.rows[row], row.saturating_sub(canvas.top()));
    if canvas.wrap_due {
        // Only writing the last cell leaves a cursor waiting to wrap.
        let col = cells.start_of(col);
        go_to(painter, row, col);
        painter.cells(cells, col..canvas.cols(), canvas.cols(), &canvas.links);
    } else {
        go_to(painter, row, col);
    }
    pen(painter, canvas, &canvas.cursor);
}

fn pen(painter: &mut Painter, canvas: &Canvas, cursor: &Cursor) {
    let Cursor { pen, draws_lines: [g0, g1], is_shifted, .. } = *cursor;
    painter.style(pen, &canvas.links);
    put_if(painter, [(g0, "\x1b(0"), (g1, "\x1b)0"), (is_shifted, "\x0e")]);
}

fn go_to(painter: &mut Painter, row: usize, col: usize) {
    painter.put(format!("\x1b[{};{}H", row + 1, col + 1));
}

fn put_if<const N: usize>(painter: &mut Painter, sequences: [(bool, &str); N]) {
    painter.out.extend(sequences.iter().filter(|(is_due, _)| *is_due).map(|(_, text)| *text));
}
