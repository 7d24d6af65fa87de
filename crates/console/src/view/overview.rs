//! The list, the preview of its selected row, and a worker's pane.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::DrawContext;
use super::paint::{self, RowWriter, age, cut_bottom, cut_top};
use crate::LOCAL;
use crate::state::{
    Binding, Category, Entry, Located, Page, Pane, Row, State, Subject, Tone, Viewport,
};
use crate::text::{from_home, width};

/// From this width on, the preview is beside the list.
const WIDE: u16 = 150;
const STATE_COLUMNS: usize = 12;

const NOTHING_YET: &str = "
Nothing is running, and no exit is held.

Press n to begin a conversation with an agent.
Workers and tasks appear here as they start.";

pub(super) fn draw(
    state: &State,
    context: &DrawContext<'_>,
    mut area: Rect,
    frame: &mut Buffer,
    viewport: &mut Viewport,
) {
    let Some(selected) = state.overview.selected() else {
        let words = if state.overview.rows.is_empty() {
            NOTHING_YET
        } else {
            "\nNothing matches the filter."
        };
        return paint::page(frame, area, &Page::plain(words).at_start());
    };
    let beside = if area.width >= WIDE {
        let width = area.width * 9 / 20;
        area.width -= width + 1;
        let rail = Rect { x: area.right(), width: 1, ..area };
        for row in rail.rows() {
            RowWriter::new(frame, row).put("│", Tone::Quiet);
        }
        Rect { x: rail.right(), width, ..area }
    } else {
        let height = usize::from(area.height);
        let for_list = (state.overview.rows.len() + 2).clamp(height / 3, height * 3 / 5);
        cut_bottom(&mut area, if height < 10 { 0 } else { height - for_list })
    };
    list(state, context, area, frame, viewport);
    preview(state, context, selected, beside, frame);
}

fn list(
    state: &State,
    context: &DrawContext<'_>,
    mut area: Rect,
    frame: &mut Buffer,
    viewport: &mut Viewport,
) {
    let overview = &state.overview;
    let heading = cut_top(&mut area, 1);
    let (height, cursor) = (usize::from(area.height).max(1), overview.cursor);
    let last_page = overview.shown.len().saturating_sub(height);
    viewport.first_row =
        viewport.first_row.min(last_page).clamp((cursor + 1).saturating_sub(height), cursor);
    viewport.window = paint::window(area);

    let hosts = state.fleet.connections.keys().map(|host| width(host.as_str()));
    let host = (state.fleet.connections.len() > 1).then(|| hosts.max().unwrap_or(0).min(12));
    let name = (usize::from(area.width) * 3 / 10).clamp(8, 36);
    let kind = (area.width >= 100).then_some(8);
    let columns = |writer: &mut RowWriter<'_>, [on, what, age, detail]: [&str; 4], detail_tone| {
        for (text, columns) in [(on, host), (what, kind), (&format!("{age:>3}"), Some(4))] {
            columns.map(|columns| writer.cell(text, columns, Tone::Quiet));
        }
        writer.put(detail, detail_tone);
    };

    let mut writer = RowWriter::new(frame, heading);
    if overview.shown.len() > height || !overview.filter.is_empty() {
        writer.end(&format!(" {}/{} ", cursor + 1, overview.shown.len()), Tone::Quiet);
    }
    writer.gap(3).cell("STATE", STATE_COLUMNS + 2, Tone::Quiet).cell("NAME", name, Tone::Quiet);
    columns(&mut writer, ["HOST", "KIND", "AGE", "DETAIL"], Tone::Quiet);

    let shown = overview.shown.iter().map(|&row| &overview.rows[row]).enumerate();
    for ((place, row), line) in shown.skip(viewport.first_row).zip(area.rows()) {
        let (look, is_selected) = (row.category.look(), place == cursor);
        let branches = if overview.filter.is_empty() { &row.branches } else { "" };
        let name_style = if is_selected { Style::new().bold().reversed() } else { Style::new() };
        let mut writer = RowWriter::new(frame, line);
        writer.gap(1).mark((if is_selected { '›' } else { ' ' }, Tone::Strong));
        writer.mark(look).cell(&row.words, STATE_COLUMNS, look.1);
        let indent = width(branches).min(name / 2);
        writer
            .put(&String::from_iter(branches.chars().skip(width(branches) - indent)), Tone::Quiet);
        writer.cell(&row.name, name - indent, name_style);
        let tone = if row.category == Category::Blocked { Tone::Urgent } else { Tone::Quiet };
        let age = age(row.since, context.now);
        columns(&mut writer, [&row.host, row.kind, &age, &row.detail], tone);
    }
}

fn preview(
    state: &State,
    context: &DrawContext<'_>,
    row: &Row,
    mut area: Rect,
    frame: &mut Buffer,
) {
    match &row.subject {
        Subject::Worker(at) => {
            worker_heading(state, context, at, &mut area, frame);
            match state.overview.glimpse.as_ref().filter(|(of, _)| of == at) {
                Some((_, Ok(page))) => {
                    let lines =
                        &page.lines()[page.lines().len().saturating_sub(area.height.into())..];
                    for (line, row) in lines.iter().zip(area.rows()) {
                        RowWriter::new(frame, row).gap(3).put(&line.text, Tone::Plain);
                    }
                }
                Some((_, Err(why))) => facts(frame, &mut area, why, Tone::Doubt),
                None => {}
            }
        }
        &Subject::Conversation(id) => {
            let Some(head) = state.forest.head(id) else { return };
            heading(frame, &mut area, &format!("task {}", head.id), row.category, &row.words);
            let setup = super::chat::setup_in_words(&head.setup, context);
            facts(frame, &mut area, &setup, Tone::Quiet);
            super::chat::transcript(state, id, area, frame);
        }
        Subject::Unreadable(_) | Subject::Host(_) | Subject::Ledger | Subject::Tasks => {
            heading(frame, &mut area, &row.name, row.category, &row.words);
            paint::page(frame, area, &Page::plain(&row.detail).at_start());
        }
    }
}

pub(super) fn pane(
    state: &State,
    context: &DrawContext<'_>,
    pane: &Pane,
    mut area: Rect,
    frame: &mut Buffer,
    viewport: &mut Viewport,
) {
    worker_heading(state, context, &pane.at, &mut area, frame);
    viewport.window = paint::window(area);
    match &pane.binding {
        Binding::Bound => paint::page(frame, area, &pane.page),
        Binding::Pending => facts(frame, &mut area, "asking its host…", Tone::Quiet),
        Binding::Deferred(why) => {
            facts(frame, &mut area, &format!("not shown: {why}"), Tone::Doubt)
        }
    }
}

fn worker_heading(
    state: &State,
    context: &DrawContext<'_>,
    at: &Located,
    area: &mut Rect,
    frame: &mut Buffer,
) {
    let Some(entry) = state.fleet.entry(&at.id) else {
        return heading(frame, area, &at.to_string(), Category::Ended, "no longer held");
    };
    let reading = state.fleet.read(entry);
    heading(frame, area, &at.to_string(), reading.category, &reading.words);
    facts(frame, area, &worker_in_words(entry, context), Tone::Quiet);
    if let Some(why) = reading.why {
        facts(frame, area, &why, reading.category.look().1);
    }
}

fn worker_in_words(entry: &Entry, context: &DrawContext<'_>) -> String {
    let home = context.home.filter(|_| entry.at.host.as_str() == LOCAL);
    let survivors = entry.worker.as_ref().map(|it| it.survivors.len()).filter(|&left| left > 0);
    let facts = [
        survivors.map(|left| format!("left {left} running")),
        entry.dispatch.as_ref().map(|_| "dispatch".to_owned()),
        entry.command().map(|command| format!("$ {command}")),
        entry.run().map(|run| format!("in {}", from_home(run.notes.cwd.as_ref(), home))),
    ];
    Vec::from_iter(facts.into_iter().flatten()).join(" · ")
}

pub(super) fn heading(
    frame: &mut Buffer,
    area: &mut Rect,
    title: &str,
    category: Category,
    words: &str,
) {
    let (mark, tone) = category.look();
    let mut writer = RowWriter::new(frame, cut_top(area, 1));
    writer.end("─", Tone::Quiet).end(&format!(" {mark} {words} "), tone);
    writer.put("──", Tone::Quiet).gap(1).put(title, Tone::Strong).gap(1).rule();
}

pub(super) fn facts(frame: &mut Buffer, area: &mut Rect, words: &str, tone: Tone) {
    if !words.is_empty() {
        RowWriter::new(frame, cut_top(area, 1)).gap(3).put(words, tone);
    }
}
