//! The list, the preview of its selected row, and a worker's pane.

use ratatui::layout::Rect;
use ratatui::style::Style;

use super::DrawContext;
use super::paint::{self, Canvas, RowWriter, age, cut_bottom, cut_top};
use crate::LOCAL;
use crate::state::{Binding, Category, Entry, Located, Page, Pane, Row, State, Subject, Tone};
use crate::text::{from_home, width};

/// From this width on, the preview is beside the list.
const WIDE: u16 = 150;
const STATE_COLUMNS: usize = 12;

const NOTHING_YET: &str = "
Nothing is running, and no exit is held.

Press n to begin a conversation with an agent.
Workers and tasks appear here as they start.";

pub(super) fn draw(state: &State, mut area: Rect, canvas: &mut Canvas<'_>) {
    let Some(selected) = state.overview.selected() else {
        let words = if state.overview.rows.is_empty() {
            NOTHING_YET
        } else {
            "\nNothing matches the filter."
        };
        return canvas.page(area, &Page::plain(words).at_start());
    };
    let beside = if area.width >= WIDE {
        let width = area.width * 9 / 20;
        area.width -= width + 1;
        let rail = Rect { x: area.right(), width: 1, ..area };
        for row in rail.rows() {
            canvas.row(row).put("│", Tone::Quiet);
        }
        Rect { x: rail.right(), width, ..area }
    } else {
        let height = usize::from(area.height);
        let for_list = (state.overview.rows.len() + 2).clamp(height / 3, height * 3 / 5);
        cut_bottom(&mut area, if height < 10 { 0 } else { height - for_list })
    };
    list(state, area, canvas);
    preview(state, selected, beside, canvas);
}

fn list(state: &State, mut area: Rect, canvas: &mut Canvas<'_>) {
    let overview = &state.overview;
    let heading = cut_top(&mut area, 1);
    let (height, cursor) = (usize::from(area.height).max(1), overview.cursor);
    let last_page = overview.shown.len().saturating_sub(height);
    let first = canvas.viewport.first_row.min(last_page);
    // The heading of the selected row's project comes into view with it.
    let has_heading = cursor
        .checked_sub(1)
        .is_some_and(|above| overview.rows[overview.shown[above]].subject == Subject::Project);
    let first =
        first.min(cursor - usize::from(has_heading)).max((cursor + 1).saturating_sub(height));
    (canvas.viewport.first_row, canvas.viewport.window) = (first, paint::window(area));

    let hosts = state.fleet.connections.keys().map(|host| width(host.as_str()));
    let host = (state.fleet.connections.len() > 1).then(|| hosts.max().unwrap_or(0).min(12));
    // Each column is as wide as it needs to be, and the detail gets the rest.
    let work = || overview.rows.iter().filter(|row| !row.words.is_empty());
    let widest = |of: fn(&Row) -> usize| work().map(of).max().unwrap_or(0);
    let name = widest(|row| row.name.len() + width(&row.branches))
        .min(usize::from(area.width) * 2 / 5)
        .max(8);
    let kind = (area.width >= 100).then_some(8);
    let cost = Some(widest(|row| row.cost.len()))
        .filter(|&it| it > 0 && area.width >= 100)
        .map(|it| it.max(4));
    let columns =
        |writer: &mut RowWriter<'_>, [on, what, age, spent, detail]: [&str; 5], detail_tone| {
            for (text, columns) in
                [(on, host), (what, kind), (&format!("{age:>3}"), Some(4)), (spent, cost)]
            {
                columns.map(|columns| writer.cell(text, columns, Tone::Quiet));
            }
            writer.put(detail, detail_tone);
        };

    let mut writer = canvas.row(heading);
    if overview.shown.len() > height || !overview.filter.is_empty() {
        writer.end(&format!(" {}/{} ", cursor + 1, overview.shown.len()), Tone::Quiet);
    }
    writer.gap(3).cell("STATE", STATE_COLUMNS + 2, Tone::Quiet).cell("NAME", name, Tone::Quiet);
    columns(&mut writer, ["HOST", "KIND", "AGE", "COST", "DETAIL"], Tone::Quiet);

    let shown = overview.shown.iter().map(|&row| &overview.rows[row]).enumerate();
    for ((place, row), line) in shown.skip(first).zip(area.rows()) {
        let (look, is_selected) = (row.category.look(), place == cursor);
        let branches = if overview.filter.is_empty() { &row.branches } else { "" };
        let name_style = if is_selected { Style::new().bold().reversed() } else { Style::new() };
        let age = age(row.since, canvas.context.now);
        let mut writer = canvas.row(line);
        if row.subject == Subject::Project {
            writer.gap(1).put(&row.name, Tone::Strong);
            continue;
        }
        writer.put(if overview.marked.contains(&row.subject) { "*" } else { " " }, Tone::Busy);
        writer.mark((if is_selected { '›' } else { ' ' }, Tone::Strong));
        if let Subject::Fold(project) = &row.subject {
            let mark = if overview.unfolded.contains(project) { '▾' } else { '▸' };
            writer.mark((mark, Tone::Quiet)).put(&row.name, name_style.dim());
            continue;
        }
        writer.mark(look).cell(&row.words, STATE_COLUMNS, look.1);
        let indent = width(branches).min(name / 2);
        writer
            .put(&String::from_iter(branches.chars().skip(width(branches) - indent)), Tone::Quiet);
        writer.cell(&row.name, name - indent, name_style);
        let tone = if row.category == Category::Blocked { Tone::Urgent } else { Tone::Quiet };
        columns(&mut writer, [&row.host, row.kind, &age, &row.cost, &row.detail], tone);
    }
}

fn preview(state: &State, row: &Row, mut area: Rect, canvas: &mut Canvas<'_>) {
    match &row.subject {
        Subject::Worker(at) => {
            worker_heading(state, at, &mut area, canvas);
            match state.overview.glimpse.as_ref().filter(|(of, _)| of == at) {
                Some((_, Ok(page))) => {
                    let lines =
                        &page.lines()[page.lines().len().saturating_sub(area.height.into())..];
                    for (line, row) in lines.iter().zip(area.rows()) {
                        canvas.row(row).gap(3).put(&line.text, Tone::Plain);
                    }
                }
                Some((_, Err(why))) => canvas.facts(&mut area, why, Tone::Doubt),
                None => {}
            }
        }
        &Subject::Conversation(id) => {
            let Some(head) = state.forest.head(id) else { return };
            let name = head.name.as_ref().map(|name| format!("{name}, ")).unwrap_or_default();
            let title = format!("{name}task {}", state.forest.locate(head.id));
            canvas.heading(&mut area, &title, row.category, &row.words);
            let setup = super::chat::setup_in_words(&head.setup, canvas.context);
            canvas.facts(&mut area, &setup, Tone::Quiet);
            super::chat::transcript(state, id, area, canvas);
        }
        Subject::Project | Subject::Fold(_) => {}
        Subject::Unreadable(_) | Subject::Host(_) | Subject::Ledger | Subject::Tasks => {
            canvas.heading(&mut area, &row.name, row.category, &row.words);
            canvas.page(area, &Page::plain(&row.detail).at_start());
        }
    }
}

pub(super) fn pane(state: &State, pane: &Pane, mut area: Rect, canvas: &mut Canvas<'_>) {
    worker_heading(state, &pane.at, &mut area, canvas);
    canvas.viewport.window = paint::window(area);
    match &pane.binding {
        Binding::Bound => canvas.page(area, &pane.page),
        Binding::Pending => canvas.facts(&mut area, "asking its host…", Tone::Quiet),
        Binding::Deferred(why) => {
            canvas.facts(&mut area, &format!("not shown: {why}"), Tone::Doubt)
        }
    }
}

fn worker_heading(state: &State, at: &Located, area: &mut Rect, canvas: &mut Canvas<'_>) {
    let Some(entry) = state.fleet.entry(&at.id) else {
        return canvas.heading(area, &at.to_string(), Category::Ended, "no longer held");
    };
    let reading = state.fleet.read(entry);
    canvas.heading(area, &at.to_string(), reading.category, &reading.words);
    canvas.facts(area, &worker_in_words(entry, canvas.context), Tone::Quiet);
    if let Some(why) = reading.why {
        canvas.facts(area, &why, reading.category.look().1);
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
