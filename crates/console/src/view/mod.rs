//! The state, as a frame. This reads no clock and touches no terminal.

mod chat;
mod dialog;
mod hints;
mod overview;
mod paint;

use std::path::Path;
use std::time::SystemTime;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Color;

use self::paint::{Canvas, cut_bottom, cut_top};
use crate::state::{Category, State, Tone};
use crate::text::{width, wrap};

/// A notice has at most this many rows.
const NOTICE_ROWS: usize = 3;

pub(crate) struct DrawContext<'a> {
    pub now: SystemTime,
    pub home: Option<&'a Path>,
    pub has_colour: bool,
    pub detach_key: Option<&'a str>,
}

/// Paints the frame, notes what it had room for, and says where the cursor goes.
pub(crate) fn draw(
    state: &mut State,
    context: &DrawContext<'_>,
    frame: &mut Buffer,
) -> Option<Position> {
    let mut area = frame.area;
    let canvas = &mut Canvas { context, frame, viewport: state.viewport };
    header(state, cut_top(&mut area, 1), canvas);
    let filter = hints::draw(state, cut_bottom(&mut area, 1), canvas);
    let cursor = match (&state.chat, &state.pane) {
        (Some(_), _) => chat::draw(state, area, canvas),
        (None, pane) => {
            notices(state, &mut area, canvas);
            match pane {
                Some(pane) => overview::pane(state, pane, area, canvas),
                None => overview::draw(state, area, canvas),
            }
            filter
        }
    };
    if let Some(dialog) = &state.dialog {
        dialog::draw(state, dialog, canvas);
    }
    state.viewport = canvas.viewport;
    if !context.has_colour {
        // Left to crossterm, a colour would become a reset, and take bold and reverse with it.
        frame.content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
    }
    cursor.filter(|&cursor| state.dialog.is_none() && frame.area.contains(cursor))
}

/// The tally is on every screen, so that nothing waits unseen behind a conversation.
fn header(state: &State, area: Rect, canvas: &mut Canvas<'_>) {
    use Category::{Blocked, Done, Ended, Failed, Idle, Queued, Unverifiable, Working};
    let kinds = [
        (Blocked, "blocked"),
        (Failed, "failed"),
        (Unverifiable, "unverifiable"),
        (Working, "working"),
        (Queued, "queued"),
        (Idle, "idle"),
        (Done, "done"),
        (Ended, "ended"),
    ];
    let tally = kinds.into_iter().filter_map(|(category, word)| {
        let rows =
            state.overview.rows.iter().filter(|row| row.category == category && row.is_counted);
        let ((mark, tone), rows) = (category.look(), rows.count());
        (rows > 0).then(|| (format!("{mark} {rows} {word}"), tone))
    });
    let mut writer = canvas.row(area);
    writer.put(" exeunt ", Tone::Strong);
    for (words, tone) in tally {
        if width(&words) + 2 <= writer.left() {
            writer.gap(2).put(&words, tone);
        }
    }
}

fn notices(state: &State, area: &mut Rect, canvas: &mut Canvas<'_>) {
    for (tone, words) in state.notices.iter().rev() {
        let mut rows = wrap(words, usize::from(area.width).saturating_sub(2).max(1));
        rows.truncate(NOTICE_ROWS);
        if let Some(last) = rows.last_mut() {
            last.end = words.len();
        }
        for (part, row) in rows.iter().zip(cut_bottom(area, rows.len()).rows()) {
            canvas.row(row).gap(1).put(&words[part.clone()], *tone);
        }
    }
}
