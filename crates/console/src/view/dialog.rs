//! The box that covers the middle of the screen.

use exeunt_attach::ConversationId;
use ratatui::layout::{Constraint, Rect};
use ratatui::style::Style;

use super::paint::{self, Canvas, age, cut_bottom, narrow};
use crate::state::{Dialog, Page, Row, State, Tone};
use crate::text::{count, wrap};

const COLUMNS: u16 = 76;

const ANSWERS: &[(&str, &str)] =
    &[("y ", "allow"), ("n ", "deny"), ("a ", "always allow this exact call")];
const CONFIRMATIONS: &[(&str, &str)] = &[("y ", "yes"), ("n ", "no")];

pub(super) fn draw(state: &State, dialog: &Dialog, canvas: &mut Canvas<'_>) {
    let (title, tone, page, keys) = match dialog {
        Dialog::Sessions { all, cursor } => return sessions(state, all, *cursor, canvas),
        Dialog::Diff(page) => return diff(page, canvas),
        Dialog::Help(page) => ("Keys", Tone::Busy, page, None),
        Dialog::Question(_, page) => ("The agent asks", Tone::Urgent, page, Some(ANSWERS)),
        Dialog::Confirm(page, _) => ("Are you sure?", Tone::Bad, page, Some(CONFIRMATIONS)),
    };
    let screen = canvas.frame.area;
    let columns = paint::window(Rect { width: width(screen).saturating_sub(2), ..screen }).0;
    let rows: usize =
        page.lines().iter().take(1000).map(|line| wrap(&line.text, columns).len()).sum();
    let footer = if keys.is_some() { 2 } else { 0 };
    let mut inside = open(rows + footer, title, tone, canvas);
    let mut footer = cut_bottom(&mut inside, footer);
    canvas.viewport.window = paint::window(inside);
    canvas.page(inside, page);

    if let Some(keys) = keys {
        let mut writer = canvas.row(cut_bottom(&mut footer, 1));
        for (key, meaning) in keys {
            writer.gap(3).put(key, tone).put(meaning, Tone::Plain);
        }
    }
    if rows > canvas.viewport.window.1 && !page.follows() {
        let border =
            Rect { y: inside.bottom() + if keys.is_some() { 2 } else { 0 }, height: 1, ..inside };
        canvas.row(border).end(" ↓ more below ", tone);
    }
}

fn diff(page: &Page, canvas: &mut Canvas<'_>) {
    let screen = canvas.frame.area;
    let inside = canvas.boxed(
        Rect { y: 1, height: screen.height.saturating_sub(2), ..screen },
        "Diff",
        Tone::Busy,
    );
    canvas.viewport.window = paint::window(inside);
    canvas.page(inside, page);
}

/// A sliver of what is behind would be only clutter.
fn width(screen: Rect) -> u16 {
    if screen.width < COLUMNS + 12 { screen.width } else { COLUMNS }
}

fn open(rows: usize, title: &str, tone: Tone, canvas: &mut Canvas<'_>) -> Rect {
    let screen = canvas.frame.area;
    let height = narrow(rows + 2).min(screen.height.saturating_sub(2));
    let area = screen.centered(Constraint::Length(width(screen)), Constraint::Length(height));
    // What lies behind is dimmed, but for the tally and the hints.
    let behind = Rect { y: 1, height: screen.height.saturating_sub(2), ..screen };
    canvas.frame.set_style(behind, Style::new().dim().not_bold());
    canvas.boxed(area, title, tone)
}

fn sessions(state: &State, all: &[ConversationId], cursor: usize, canvas: &mut Canvas<'_>) {
    let inside = open(all.len().max(1), "Conversations", Tone::Busy, canvas);
    canvas.viewport.window = paint::window(inside);
    if all.is_empty() {
        canvas.row(inside).gap(3).put("There are none yet.", Tone::Quiet);
    }
    let first = (cursor + 1).saturating_sub(canvas.viewport.window.1);
    for ((place, &id), line) in all.iter().enumerate().skip(first).zip(inside.rows()) {
        let Some(row) = Row::of_conversation(&state.forest, id, &state.driven) else { continue };
        let turns = state.forest.head(id).map_or(0, |head| head.inherited + head.turns);
        let open = match state.conversation() == Some(id) {
            true => "current",
            false if state.parked.contains(&id.first_task()) => "parked",
            false => "",
        };
        let (look, is_selected) = (row.category.look(), place == cursor);
        let age = age(row.since, canvas.context.now);
        let mut writer = canvas.row(line);
        writer.end(&format!(" {open:>7} {:>9} {age:>4} ", count(turns, "turn")), Tone::Quiet);
        writer.gap(1).mark((if is_selected { '›' } else { ' ' }, Tone::Strong));
        writer.mark(look).cell(&row.words, 9, look.1);
        let style = if is_selected { Style::new().bold().reversed() } else { Style::new() };
        writer.put(&row.name, style);
    }
}
