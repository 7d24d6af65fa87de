//! A conversation: its transcript, then all that waits on the user, then the draft.

use exeunt_attach::ConversationId;
use ratatui::layout::{Position, Rect};

use super::DrawContext;
use super::paint::{self, Canvas, cut_bottom, cut_top, narrow};
use crate::state::{Card, Category, Layout, Page, Row, Setup, State, Tone, usage_in_words};
use crate::text::{count, from_home, headline};

const DRAFT_ROWS: usize = 10;
const QUEUE_ROWS: usize = 3;
const CARD_ROWS: usize = 8;

const NO_AGENT: &str = "
Name the agent to talk to:

  /new --agent NAME   claude, codex, gemini or opencode
  /new --acp AGENT…   any that speaks the Agent Client Protocol
  /new COMMAND…       any command: it reads a message, and prints the reply

It also takes --on HOST, --cwd DIR, --worktree NAME, --name and --group.";

pub(super) fn draw(state: &State, mut area: Rect, canvas: &mut Canvas<'_>) -> Option<Position> {
    let most = usize::from(area.height) / 3;
    let cursor = draft(state, &mut area, canvas);
    super::notices(state, &mut area, canvas);
    title(state, &mut area, canvas);
    completions(state, &mut area, canvas);
    question(state, &mut area, canvas);
    outbox(state, &mut area, canvas);
    for (place, card) in state.cards.iter().rev().enumerate() {
        self::card(state, card, (place == 0).then_some(most.min(CARD_ROWS)), &mut area, canvas);
    }
    canvas.viewport.window = paint::window(area);
    match (state.conversation(), state.setup()) {
        (Some(id), _) => transcript(state, id, area, canvas),
        (None, Some(_)) => {}
        (None, None) => canvas.page(area, &Page::plain(NO_AGENT).at_start()),
    }
    cursor
}

pub(super) fn transcript(
    state: &State,
    of: ConversationId,
    mut area: Rect,
    canvas: &mut Canvas<'_>,
) {
    if state.transcript.of != Some(of) {
        return;
    }
    canvas.page(area, &state.transcript.page);
    if let (Some(head), []) = (state.forest.head(of), state.transcript.page.lines()) {
        let mut writer = canvas.row(cut_top(&mut area, 1));
        writer.gap(1).mark(('›', Tone::Quiet)).put(&head.title, Tone::Quiet);
    } else if !state.transcript.page.follows() {
        canvas.row(cut_bottom(&mut area, 1)).end(" ↓ more below ", Tone::Busy);
    }
}

pub(super) fn setup_in_words(setup: &Setup, context: &DrawContext<'_>) -> String {
    let model = setup.model().map(|model| format!("{model} · ")).unwrap_or_default();
    let dir = match &setup.on {
        Some(on) => format!("{on}:{}", setup.workspace.display()),
        None => from_home(&setup.workspace, context.home),
    };
    let worktree = setup.first.as_ref().and_then(|first| first.worktree.as_ref());
    let worktree =
        worktree.map(|it| format!("the new worktree {} of ", it.name)).unwrap_or_default();
    format!("{model}$ {} · in {worktree}{dir}", setup.agent())
}

fn title(state: &State, area: &mut Rect, canvas: &mut Canvas<'_>) {
    let row =
        state.conversation().and_then(|id| Row::of_conversation(&state.forest, id, &state.driven));
    match (row, state.conversation()) {
        (Some(row), _) => canvas.heading(area, &row.name, row.category, &row.words),
        (None, Some(_)) => {
            canvas.heading(area, "This conversation", Category::Unverifiable, "cannot be read")
        }
        (None, None) => canvas.heading(area, "A new conversation", Category::Idle, "not begun"),
    }
    let mut row = cut_top(area, 1);
    if let Some(id) = state.conversation() {
        let live = Some(state.transcript.usage).filter(|_| state.is_busy()).unwrap_or_default();
        let usage = state.forest.members(id).fold(live, |sum, task| sum + task.usage);
        let usage = String::from_iter(usage_in_words(usage).map(|words| format!("  {words}")));
        let mut writer = canvas.row(row);
        row.width = narrow(writer.end(&format!("{usage} "), Tone::Quiet).left());
    }
    let setup = state.setup().map(|it| setup_in_words(it, canvas.context)).unwrap_or_default();
    canvas.facts(&mut row, &setup, Tone::Quiet);
}

fn draft(state: &State, area: &mut Rect, canvas: &mut Canvas<'_>) -> Option<Position> {
    canvas.viewport.draft_columns = usize::from(area.width).saturating_sub(6).max(1);
    let (text, Layout { rows, row, column }) =
        (state.draft.text(), state.draft.layout(canvas.viewport.draft_columns));
    let height = rows.len().min(DRAFT_ROWS).min(usize::from(area.height) / 3).max(1);
    let first = (row + 1).saturating_sub(height);
    let size = (rows.len() > height).then(|| {
        format!("{}, {} KiB", count(text.split('\n').count(), "line"), text.len().div_ceil(1024))
    });
    let inside = canvas.boxed(cut_bottom(area, height + 2), &size.unwrap_or_default(), Tone::Quiet);
    for (part, line) in rows[first..].iter().zip(inside.rows()) {
        let mut writer = canvas.row(line);
        writer.gap(1).mark((if part.start == 0 { '›' } else { ' ' }, Tone::Busy));
        match text.is_empty() {
            true => writer.put("Write a message, / for a command, or ! for the shell", Tone::Quiet),
            false => writer.put(&text[part.clone()], Tone::Plain),
        };
    }
    let cursor =
        Position::new(inside.x.saturating_add(narrow(3 + column)), inside.y + narrow(row - first));
    Some(cursor).filter(|_| !inside.is_empty())
}

fn completions(state: &State, area: &mut Rect, canvas: &mut Canvas<'_>) {
    let rows = cut_bottom(area, state.completions().count());
    for ((usage, meaning), row) in state.completions().zip(rows.rows()) {
        canvas.row(row).gap(4).cell(usage, 15, Tone::Busy).put(meaning, Tone::Quiet);
    }
}

fn question(state: &State, area: &mut Rect, canvas: &mut Canvas<'_>) {
    if let Some(question) = state.question() {
        let mut writer = canvas.row(cut_bottom(area, 1));
        writer.end("  Tab answers ", Tone::Strong).gap(1).mark(Category::Blocked.look());
        writer.put(headline(&question.title), Tone::Urgent);
    }
}

fn outbox(state: &State, area: &mut Rect, canvas: &mut Canvas<'_>) {
    let mut line = |look: (char, Tone), label: &str, text: &str, keys: &str| {
        let mut writer = canvas.row(cut_bottom(area, 1));
        writer.end(keys, Tone::Quiet).gap(1).mark(look);
        writer.put(label, look.1).gap(1).put(headline(text), Tone::Plain);
    };
    let (queue, waiting) = (&state.outbox.queue, ('…', Tone::Quiet));
    if queue.len() > QUEUE_ROWS {
        line(waiting, &format!("and {} more", queue.len() - QUEUE_ROWS), "", "");
    }
    for queued in queue.iter().take(QUEUE_ROWS).rev() {
        line(waiting, "queued:", &queued.text, "");
    }
    if let Some(text) = state.sending() {
        line(waiting, "sending:", text, "");
    }
    if let Some(unread @ 1..) = state.head().map(|head| head.waiting) {
        line(waiting, &format!("{} in its inbox", count(unread, "message")), "", "");
    }
    for text in state.outbox.unconfirmed.iter().rev().take(QUEUE_ROWS) {
        line(Category::Unverifiable.look(), "may have been sent:", text, "  ^X dismiss ");
    }
}

/// Only the newest card has a body, of at most `rows`.
fn card(state: &State, card: &Card, rows: Option<usize>, area: &mut Rect, canvas: &mut Canvas<'_>) {
    let (category, words) = card.reading();
    let why = card.ending.as_ref().filter(|_| category == Category::Unverifiable);
    let why = why.and_then(|it| it.why.as_deref()).unwrap_or_default();
    let lines = why.lines().chain(card.output.trim_end().lines().rev());
    let lines = Vec::from_iter(lines.take(rows.unwrap_or(0)));
    let keys = match card.ending {
        _ if !state.outbox.unconfirmed.is_empty() => "",
        None => "^X dismiss ",
        Some(_) => "^O send as context  ^X dismiss ",
    };
    if rows.is_some() {
        canvas.row(cut_bottom(area, 1)).end(keys, Tone::Quiet);
    }
    for line in lines {
        canvas.row(cut_bottom(area, 1)).gap(3).put(line, Tone::Plain);
    }
    let title = format!("$ {}", headline(&card.command));
    canvas.heading(&mut cut_bottom(area, 1), &title, category, words);
}
