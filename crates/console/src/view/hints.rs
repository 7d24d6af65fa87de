//! The last row: the keys that do something now, the most useful first.

use exeunt_attach::State as TaskState;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::DrawContext;
use super::paint::{RowWriter, narrow};
use crate::state::{Action, Dialog, Located, State, Subject, Tone};
use crate::text::{clip, width};

type Hint = (&'static str, String);

fn hint(key: &'static str, meaning: &str) -> Hint {
    (key, meaning.to_owned())
}

/// Gives the cursor's place, if the filter is being typed.
pub(super) fn draw(
    state: &State,
    context: &DrawContext<'_>,
    row: Rect,
    frame: &mut Buffer,
) -> Option<Position> {
    let overview = &state.overview;
    let is_overview = state.dialog.is_none() && state.chat.is_none() && state.pane.is_none();
    let (mut writer, mut cursor) = (RowWriter::new(frame, row), None);
    writer.gap(1);
    if is_overview && (overview.is_typing || !overview.filter.is_empty()) {
        let filter = clip(&format!("/{}", overview.filter), writer.left() / 2);
        cursor =
            overview.is_typing.then(|| Position::new(row.x + 1 + narrow(width(&filter)), row.y));
        writer.put(&filter, Tone::Busy).gap(3);
    }

    // On a narrow screen, the hints for leaving and for help are dropped last.
    let (hints, always) = hints(state, context);
    let needs = |(key, meaning): &Hint| width(key) + width(meaning) + 3;
    let mut free = (writer.left() + 2).saturating_sub(always.iter().map(needs).sum());
    let fitting =
        hints.iter().filter(|hint| free.checked_sub(needs(hint)).map(|left| free = left).is_some());
    for (key, meaning) in fitting.chain(&always) {
        writer.put(key, Tone::Strong).gap(1).put(meaning, Tone::Quiet).gap(2);
    }
    cursor
}

fn hints(state: &State, context: &DrawContext<'_>) -> (Vec<Hint>, Vec<Hint>) {
    let scroll = hint("↑↓", "scroll");
    match (&state.dialog, &state.chat, &state.pane) {
        (Some(Dialog::Confirm(_)), ..) => (vec![], vec![hint("y", "yes"), hint("n", "no")]),
        (Some(Dialog::Question(..)), ..) => (
            vec![hint("y", "allow"), hint("n", "deny"), hint("a", "always"), scroll],
            vec![hint("Esc", "not now")],
        ),
        (Some(Dialog::Sessions { .. }), ..) => {
            (vec![hint("↑↓", "move"), hint("Enter", "switch")], vec![hint("Esc", "close")])
        }
        (Some(Dialog::Help(_)), ..) => (vec![scroll], vec![hint("Esc", "close")]),
        (None, Some(_), _) => (in_chat(state), vec![hint("Esc", "back"), hint("F1", "help")]),
        (None, None, Some(pane)) => {
            let hints = [vec![scroll], on_worker(state, context, &pane.at)].concat();
            (hints, vec![hint("Esc", "back"), hint("?", "help")])
        }
        (None, None, None) if state.overview.is_typing => {
            (vec![hint("↑↓", "move")], vec![hint("Enter", "keep"), hint("Esc", "clear")])
        }
        (None, None, None) => {
            (in_overview(state, context), vec![hint("?", "help"), hint("q", "quit")])
        }
    }
}

fn in_overview(state: &State, context: &DrawContext<'_>) -> Vec<Hint> {
    let mut hints =
        Vec::from_iter((!state.overview.filter.is_empty()).then(|| hint("Esc", "clear")));
    match state.overview.selected().map(|row| &row.subject) {
        Some(Subject::Worker(at)) => {
            hints.push(hint("Enter", "log"));
            hints.extend(on_worker(state, context, at));
        }
        Some(&Subject::Conversation(id)) => {
            let asks = state.forest.questions(id).next().is_some();
            hints.push(hint("Enter", if asks { "answer" } else { "open" }));
            let head = state.forest.head(id).filter(|head| !head.is_finished());
            let is_idle = head.is_some_and(|it| {
                it.state == TaskState::Resumable && !state.driven.contains(&it.id)
            });
            hints.extend(is_idle.then(|| hint("^R", "resume")));
            hints.push(if head.is_some() { hint("s", "cancel") } else { hint("d", "remove") });
        }
        Some(Subject::Host(host)) if state.fleet.needs_login(host) => {
            hints.push(hint("Enter", "log in"))
        }
        Some(Subject::Host(_) | Subject::Ledger) => hints.push(hint("Enter", "try again")),
        Some(Subject::Unreadable(_) | Subject::Tasks) | None => {}
    }
    hints.extend([hint("n", "new"), hint("/", "filter"), hint("↑↓", "move"), hint("r", "refresh")]);
    hints
}

fn on_worker(state: &State, context: &DrawContext<'_>, at: &Located) -> Vec<Hint> {
    let Some(entry) = state.fleet.entry(&at.id) else { return Vec::new() };
    let has_terminal = !entry.is_over() && entry.run().is_some_and(|run| run.notes.pty);
    let attach = context.detach_key.filter(|_| has_terminal);
    let attach = attach.map(|key| ("a", format!("attach ({} returns)", key.replace("Ctrl-", "^"))));
    let deeds = Action::ALL.into_iter().filter(|(_, action)| action.applies_to(entry));
    attach.into_iter().chain(deeds.map(|(key, action)| hint(key, action.verb()))).collect()
}

fn in_chat(state: &State) -> Vec<Hint> {
    let (is_busy, has_queue) = (state.is_busy(), !state.outbox.queue.is_empty());
    let is_idle = !is_busy && state.head().is_some_and(|head| head.state == TaskState::Resumable);
    let is_empty = state.draft.is_blank();
    let is_command = state.draft.text().starts_with(['/', '!']);
    let enter = match (is_command, is_busy) {
        (true, _) => "run",
        (false, true) => "queue",
        (false, false) => "send",
    };
    let hints = [
        (state.completions().next().is_some(), "Tab", "complete"),
        (state.completions().next().is_none() && state.question().is_some(), "Tab", "answer"),
        (is_idle, "^R", "resume"),
        (true, "Enter", enter),
        (is_busy, "^S", if is_empty && !has_queue { "interrupt" } else { "steer" }),
        (has_queue && is_empty, "↑", "edit queue"),
        (true, "^J", "newline"),
        (true, "^G", "editor"),
        (true, "PgUp", "scroll"),
        (true, "^C", if is_empty { "quit" } else { "clear" }),
    ];
    hints.into_iter().filter(|&(applies, ..)| applies).map(|(_, key, it)| hint(key, it)).collect()
}
