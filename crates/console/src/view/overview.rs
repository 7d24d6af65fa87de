//! The list, the preview of its selected row, and a worker's pane.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::Scene;
use super::paint::{self, Pen, age, cut_bottom, cut_top};
use crate::LOCAL;
use crate::state::{
    Binding, Entry, Located, Page, Pane, Room, Row, Standing, State, Subject, Tone,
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
    scene: &Scene<'_>,
    mut area: Rect,
    frame: &mut Buffer,
    room: &mut Room,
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
            Pen::new(frame, row).put("│", Tone::Quiet);
        }
        Rect { x: rail.right(), width, ..area }
    } else {
        let height = usize::from(area.height);
        let for_list = (state.overview.rows.len() + 2).clamp(height / 3, height * 3 / 5);
        cut_bottom(&mut area, if height < 10 { 0 } else { height - for_list })
    };
    list(state, scene, area, frame, room);
    preview(state, scene, selected, beside, frame);
}

fn list(state: &State, scene: &Scene<'_>, mut area: Rect, frame: &mut Buffer, room: &mut Room) {
    let overview = &state.overview;
    let heading = cut_top(&mut area, 1);
    let (height, cursor) = (usize::from(area.height).max(1), overview.cursor);
    let last_page = overview.shown.len().saturating_sub(height);
    room.first_row =
        room.first_row.min(last_page).clamp((cursor + 1).saturating_sub(height), cursor);
    room.window = paint::window(area);

    let hosts = state.fleet.links.keys().map(|host| width(host.as_str()));
    let host = (state.fleet.links.len() > 1).then(|| hosts.max().unwrap_or(0).min(12));
    let name = (usize::from(area.width) * 3 / 10).clamp(8, 36);
    let kind = (area.width >= 100).then_some(8);
    let columns = |pen: &mut Pen<'_>, [on, what, age, detail]: [&str; 4], detail_tone| {
        for (text, columns) in [(on, host), (what, kind), (&format!("{age:>3}"), Some(4))] {
            columns.map(|columns| pen.cell(text, columns, Tone::Quiet));
        }
        pen.put(detail, detail_tone);
    };

    let mut pen = Pen::new(frame, heading);
    if overview.shown.len() > height || !overview.filter.is_empty() {
        pen.end(&format!(" {}/{} ", cursor + 1, overview.shown.len()), Tone::Quiet);
    }
    pen.gap(3).cell("STATE", STATE_COLUMNS + 2, Tone::Quiet).cell("NAME", name, Tone::Quiet);
    columns(&mut pen, ["HOST", "KIND", "AGE", "DETAIL"], Tone::Quiet);

    let shown = overview.shown.iter().map(|&row| &overview.rows[row]).enumerate();
    for ((place, row), line) in shown.skip(room.first_row).zip(area.rows()) {
        let (look, is_selected) = (row.standing.look(), place == cursor);
        let branches = if overview.filter.is_empty() { &row.branches } else { "" };
        let name_style = if is_selected { Style::new().bold().reversed() } else { Style::new() };
        let mut pen = Pen::new(frame, line);
        pen.gap(1).mark((if is_selected { '›' } else { ' ' }, Tone::Strong));
        pen.mark(look).cell(&row.words, STATE_COLUMNS, look.1);
        let indent = width(branches).min(name / 2);
        pen.put(&String::from_iter(branches.chars().skip(width(branches) - indent)), Tone::Quiet);
        pen.cell(&row.name, name - indent, name_style);
        let tone = if row.standing == Standing::Blocked { Tone::Urgent } else { Tone::Quiet };
        columns(&mut pen, [&row.host, row.kind, &age(row.since, scene.now), &row.detail], tone);
    }
}

fn preview(state: &State, scene: &Scene<'_>, row: &Row, mut area: Rect, frame: &mut Buffer) {
    match &row.subject {
        Subject::Worker(at) => {
            worker_heading(state, scene, at, &mut area, frame);
            match state.overview.glimpse.as_ref().filter(|(of, _)| of == at) {
                Some((_, Ok(page))) => {
                    let lines =
                        &page.lines()[page.lines().len().saturating_sub(area.height.into())..];
                    for (line, row) in lines.iter().zip(area.rows()) {
                        Pen::new(frame, row).gap(3).put(&line.text, Tone::Plain);
                    }
                }
                Some((_, Err(why))) => facts(frame, &mut area, why, Tone::Doubt),
                None => {}
            }
        }
        &Subject::Conversation(id) => {
            let Some(head) = state.forest.head(id) else { return };
            heading(frame, &mut area, &format!("task {}", head.id), row.standing, &row.words);
            facts(frame, &mut area, &super::chat::setup_in_words(&head.setup, scene), Tone::Quiet);
            super::chat::transcript(state, id, area, frame);
        }
        Subject::Unreadable(_) | Subject::Host(_) | Subject::Ledger | Subject::Tasks => {
            heading(frame, &mut area, &row.name, row.standing, &row.words);
            paint::page(frame, area, &Page::plain(&row.detail).at_start());
        }
    }
}

pub(super) fn pane(
    state: &State,
    scene: &Scene<'_>,
    pane: &Pane,
    mut area: Rect,
    frame: &mut Buffer,
    room: &mut Room,
) {
    worker_heading(state, scene, &pane.at, &mut area, frame);
    room.window = paint::window(area);
    match &pane.binding {
        Binding::Bound => paint::page(frame, area, &pane.page),
        Binding::Awaited => facts(frame, &mut area, "asking its host…", Tone::Quiet),
        Binding::Deferred(why) => {
            facts(frame, &mut area, &format!("not shown: {why}"), Tone::Doubt)
        }
    }
}

fn worker_heading(
    state: &State,
    scene: &Scene<'_>,
    at: &Located,
    area: &mut Rect,
    frame: &mut Buffer,
) {
    let Some(entry) = state.fleet.entry(&at.id) else {
        return heading(frame, area, &at.to_string(), Standing::Ended, "no longer held");
    };
    let reading = state.fleet.read(entry);
    heading(frame, area, &at.to_string(), reading.standing, &reading.words);
    facts(frame, area, &worker_in_words(entry, scene), Tone::Quiet);
    if let Some(why) = reading.why {
        facts(frame, area, &why, reading.standing.look().1);
    }
}

fn worker_in_words(entry: &Entry, scene: &Scene<'_>) -> String {
    let home = scene.home.filter(|_| entry.at.host.as_str() == LOCAL);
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
    standing: Standing,
    words: &str,
) {
    let (mark, tone) = standing.look();
    let mut pen = Pen::new(frame, cut_top(area, 1));
    pen.end("─", Tone::Quiet).end(&format!(" {mark} {words} "), tone);
    pen.put("──", Tone::Quiet).gap(1).put(title, Tone::Strong).gap(1).rule();
}

pub(super) fn facts(frame: &mut Buffer, area: &mut Rect, words: &str, tone: Tone) {
    if !words.is_empty() {
        Pen::new(frame, cut_top(area, 1)).gap(3).put(words, tone);
    }
}
