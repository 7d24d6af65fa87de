//! The box that covers the middle of the screen.

use exeunt_attach::ConversationId;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Rect};
use ratatui::style::Style;

use super::DrawContext;
use super::paint::{self, RowWriter, age, boxed, cut_bottom, narrow};
use crate::state::{Action, Confirmation, Dialog, Page, Row, State, Tone, Viewport};
use crate::text::{count, wrap};

const COLUMNS: u16 = 76;

const ANSWERS: &[(&str, &str)] =
    &[("y ", "allow"), ("n ", "deny"), ("a ", "always allow this exact call")];
const CONFIRMATIONS: &[(&str, &str)] = &[("y ", "yes"), ("n ", "no")];

pub(super) fn draw(
    state: &State,
    dialog: &Dialog,
    context: &DrawContext<'_>,
    frame: &mut Buffer,
    viewport: &mut Viewport,
) {
    let (title, tone, page, keys) = match dialog {
        Dialog::Sessions { all, cursor } => {
            return sessions(state, all, *cursor, context, frame, viewport);
        }
        Dialog::Help(page) => ("Keys", Tone::Busy, page, None),
        Dialog::Question(_, page) => ("The agent asks", Tone::Urgent, page, Some(ANSWERS)),
        Dialog::Confirm(step) => {
            ("Are you sure?", Tone::Bad, &confirmation(state, step), Some(CONFIRMATIONS))
        }
    };
    let columns = paint::window(Rect { width: width(frame).saturating_sub(2), ..frame.area }).0;
    let rows: usize =
        page.lines().iter().take(1000).map(|line| wrap(&line.text, columns).len()).sum();
    let footer = if keys.is_some() { 2 } else { 0 };
    let mut inside = open(frame, rows + footer, title, tone);
    let mut footer = cut_bottom(&mut inside, footer);
    viewport.window = paint::window(inside);
    paint::page(frame, inside, page);

    if let Some(keys) = keys {
        let mut writer = RowWriter::new(frame, cut_bottom(&mut footer, 1));
        for (key, meaning) in keys {
            writer.gap(3).put(key, tone).put(meaning, Tone::Plain);
        }
    }
    if rows > viewport.window.1 && !page.follows() {
        let border =
            Rect { y: inside.bottom() + if keys.is_some() { 2 } else { 0 }, height: 1, ..inside };
        RowWriter::new(frame, border).end(" ↓ more below ", tone);
    }
}

/// A sliver of what is behind would be only clutter.
fn width(frame: &Buffer) -> u16 {
    if frame.area.width < COLUMNS + 12 { frame.area.width } else { COLUMNS }
}

fn open(frame: &mut Buffer, rows: usize, title: &str, tone: Tone) -> Rect {
    let height = narrow(rows + 2).min(frame.area.height.saturating_sub(2));
    let area = frame.area.centered(Constraint::Length(width(frame)), Constraint::Length(height));
    // What lies behind is dimmed, but for the tally and the hints.
    let behind = Rect { y: 1, height: frame.area.height.saturating_sub(2), ..frame.area };
    frame.set_style(behind, Style::new().dim().not_bold());
    boxed(frame, area, title, tone)
}

fn confirmation(state: &State, step: &Confirmation) -> Page {
    let task = |id| state.forest.task(id).map_or(String::new(), |task| format!("{}\n", task.title));
    let (question, consequence) = match step {
        Confirmation::Act(Action::Stop, entry) => (
            format!("Stop {}?", entry.at),
            "It is asked to end, then killed, with all that it started.".into(),
        ),
        Confirmation::Act(Action::Remove, entry) => (
            format!("Remove {}?", entry.at),
            "Its host forgets its exit, and deletes its log.".into(),
        ),
        Confirmation::Act(Action::Abandon, entry) => (
            format!("Abandon {}?", entry.at),
            "The ledger stops answering for it. No signal is sent, and it may go on running."
                .into(),
        ),
        &Confirmation::Cancel(id) => (
            format!("Cancel task {id}?"),
            task(id) + "Its turn is ended, and its children are cancelled too.",
        ),
        Confirmation::Forget(tasks) => (
            format!("Remove this conversation's {}?", count(tasks.len(), "task")),
            tasks.first().map(|&id| task(id)).unwrap_or_default() + "Its transcript is deleted.",
        ),
        Confirmation::Quit(tasks) => (
            format!("Quit with {} unfinished?", count(tasks, "task")),
            match state.turns_outlive_exit {
                true => {
                    "A running turn goes on, and its questions wait. Ctrl-S or /cancel ends it."
                }
                false => "An agent's turn ends here, and is asked again on resuming.",
            }
            .into(),
        ),
    };
    let mut page = Page::default();
    page.push(' ', Tone::Strong, &question);
    page.push(' ', Tone::Plain, &consequence);
    page.at_start()
}

fn sessions(
    state: &State,
    all: &[ConversationId],
    cursor: usize,
    context: &DrawContext<'_>,
    frame: &mut Buffer,
    viewport: &mut Viewport,
) {
    let inside = open(frame, all.len().max(1), "Conversations", Tone::Busy);
    viewport.window = paint::window(inside);
    if all.is_empty() {
        RowWriter::new(frame, inside).gap(3).put("There are none yet.", Tone::Quiet);
    }
    let first = (cursor + 1).saturating_sub(viewport.window.1);
    for ((place, &id), line) in all.iter().enumerate().skip(first).zip(inside.rows()) {
        let Some(row) = Row::of_conversation(&state.forest, id, &state.driven) else { continue };
        let turns = state.forest.head(id).map_or(0, |head| head.inherited + head.turns);
        let open = match state.conversation() == Some(id) {
            true => "current",
            false if state.parked.contains(&id.first_task()) => "parked",
            false => "",
        };
        let (look, is_selected) = (row.category.look(), place == cursor);
        let mut writer = RowWriter::new(frame, line);
        writer.end(
            &format!(" {open:>7} {:>9} {:>4} ", count(turns, "turn"), age(row.since, context.now)),
            Tone::Quiet,
        );
        writer.gap(1).mark((if is_selected { '›' } else { ' ' }, Tone::Strong));
        writer.mark(look).cell(&row.words, 9, look.1);
        let style = if is_selected { Style::new().bold().reversed() } else { Style::new() };
        writer.put(&row.name, style);
    }
}
