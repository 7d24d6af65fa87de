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

use self::paint::{Pen, cut_bottom, cut_top};
use crate::state::{Standing, State, Tone};
use crate::text::{width, wrap};

/// A notice has at most this many rows.
const NOTICE_ROWS: usize = 3;

pub(crate) struct Scene<'a> {
    pub now: SystemTime,
    pub home: Option<&'a Path>,
    pub has_colour: bool,
    pub detach_key: Option<&'a str>,
}

/// Paints the frame, notes what it had room for, and says where the cursor goes.
pub(crate) fn draw(state: &mut State, scene: &Scene<'_>, frame: &mut Buffer) -> Option<Position> {
    let (mut area, mut room) = (frame.area, state.room);
    header(state, cut_top(&mut area, 1), frame);
    let filter = hints::draw(state, scene, cut_bottom(&mut area, 1), frame);
    let cursor = match (&state.chat, &state.pane) {
        (Some(_), _) => chat::draw(state, scene, area, frame, &mut room),
        (None, pane) => {
            notices(state, &mut area, frame);
            match pane {
                Some(pane) => overview::pane(state, scene, pane, area, frame, &mut room),
                None => overview::draw(state, scene, area, frame, &mut room),
            }
            filter
        }
    };
    if let Some(dialog) = &state.dialog {
        dialog::draw(state, dialog, scene, frame, &mut room);
    }
    if !scene.has_colour {
        // Left to crossterm, a colour would become a reset, and take bold and reverse with it.
        frame.content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
    }
    state.room = room;
    cursor.filter(|&cursor| state.dialog.is_none() && frame.area.contains(cursor))
}

/// The tally is on every screen, so that nothing waits unseen behind a conversation.
fn header(state: &State, area: Rect, frame: &mut Buffer) {
    use Standing::{Blocked, Done, Ended, Failed, Idle, Unverifiable, Working};
    let kinds = [
        (Blocked, "blocked"),
        (Failed, "failed"),
        (Unverifiable, "unverifiable"),
        (Working, "working"),
        (Idle, "idle"),
        (Done, "done"),
        (Ended, "ended"),
    ];
    let tally = kinds.into_iter().filter_map(|(standing, word)| {
        let rows =
            state.overview.rows.iter().filter(|row| row.standing == standing && row.is_counted);
        let ((mark, tone), rows) = (standing.look(), rows.count());
        (rows > 0).then(|| (format!("{mark} {rows} {word}"), tone))
    });
    let mut pen = Pen::new(frame, area);
    pen.put(" exeunt ", Tone::Strong);
    for (words, tone) in tally {
        if width(&words) + 2 <= pen.left() {
            pen.gap(2).put(&words, tone);
        }
    }
}

fn notices(state: &State, area: &mut Rect, frame: &mut Buffer) {
    for (tone, words) in state.notices.iter().rev() {
        let mut rows = wrap(words, usize::from(area.width).saturating_sub(2).max(1));
        rows.truncate(NOTICE_ROWS);
        if let Some(last) = rows.last_mut() {
            last.end = words.len();
        }
        for (part, row) in rows.iter().zip(cut_bottom(area, rows.len()).rows()) {
            Pen::new(frame, row).gap(1).put(&words[part.clone()], *tone);
        }
    }
}
