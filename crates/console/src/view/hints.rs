//! The last row: the keys that do something now, the most useful first.

use exeunt_attach::State as TaskState;
use ratatui::layout::{Position, Rect};

use super::paint::{Canvas, narrow};
use crate::state::{Action, Dialog, Located, State, Subject, Tone};
use crate::text::{clip, width};

/// A key, and what it does.
type Hint<'a> = (&'static str, &'a str);

/// Gives the cursor's place, if the filter is being typed.
pub(super) fn draw(state: &State, row: Rect, canvas: &mut Canvas<'_>) -> Option<Position> {
    let (overview, detach_key) = (&state.overview, canvas.context.detach_key);
    let attach = detach_key.map(|key| format!("attach ({} returns)", key.replace("Ctrl-", "^")));
    let is_overview = state.dialog.is_none() && state.chat.is_none() && state.pane.is_none();
    let (mut writer, mut cursor) = (canvas.row(row), None);
    writer.gap(1);
    if is_overview && (overview.is_typing || !overview.filter.is_empty()) {
        let filter = clip(&format!("/{}", overview.filter), writer.left() / 2);
        cursor =
            overview.is_typing.then(|| Position::new(row.x + 1 + narrow(width(&filter)), row.y));
        writer.put(&filter, Tone::Busy).gap(3);
    }

    // On a narrow screen, the hints for leaving and for help are dropped last.
    let (hints, always) = hints(state, attach.as_deref());
    let needs = |(key, meaning): &Hint<'_>| width(key) + width(meaning) + 3;
    let mut free = (writer.left() + 2).saturating_sub(always.iter().map(needs).sum());
    let fitting =
        hints.iter().filter(|hint| free.checked_sub(needs(hint)).map(|left| free = left).is_some());
    for (key, meaning) in fitting.chain(&always) {
        writer.put(key, Tone::Strong).gap(1).put(meaning, Tone::Quiet).gap(2);
    }
    cursor
}

/// `attach` is the hint for attaching, where that is offered.
fn hints<'a>(state: &State, attach: Option<&'a str>) -> (Vec<Hint<'a>>, Vec<Hint<'a>>) {
    let scroll = ("↑↓", "scroll");
    match (&state.dialog, &state.chat, &state.pane) {
        (Some(Dialog::Confirm(..)), ..) => (vec![], vec![("y", "yes"), ("n", "no")]),
        (Some(Dialog::Question(..)), ..) => {
            (vec![("y", "allow"), ("n", "deny"), ("a", "always"), scroll], vec![("Esc", "not now")])
        }
        (Some(Dialog::Sessions { .. }), ..) => {
            (vec![("↑↓", "move"), ("Enter", "switch")], vec![("Esc", "close")])
        }
        (Some(Dialog::Help(_) | Dialog::Diff(_)), ..) => (vec![scroll], vec![("Esc", "close")]),
        (None, Some(_), _) => (in_chat(state), vec![("Esc", "back"), ("F1", "help")]),
        (None, None, Some(pane)) => {
            let hints = [vec![scroll], on_worker(state, attach, &pane.at)].concat();
            (hints, vec![("Esc", "back"), ("?", "help")])
        }
        (None, None, None) if state.overview.typing_into.is_some() => {
            (vec![], vec![("^Q", "stop typing into the worker")])
        }
        (None, None, None) if !state.overview.marked.is_empty() => (
            vec![("Space", "mark"), ("s", "stop the marked"), ("d", "remove the marked")],
            vec![("Esc", "unmark")],
        ),
        (None, None, None) if state.overview.is_typing => {
            (vec![("↑↓", "move")], vec![("Enter", "keep"), ("Esc", "clear")])
        }
        (None, None, None) => (in_overview(state, attach), vec![("?", "help"), ("q", "quit")]),
    }
}

fn in_overview<'a>(state: &State, attach: Option<&'a str>) -> Vec<Hint<'a>> {
    let mut hints = Vec::from_iter((!state.overview.filter.is_empty()).then_some(("Esc", "clear")));
    match state.overview.selected().map(|row| &row.subject) {
        Some(Subject::Worker(at)) => {
            let is_blocked = state.overview.selected().is_some_and(|row| row.needs_user);
            hints.push(("Enter", if is_blocked && attach.is_some() { "attach" } else { "log" }));
            hints.extend(on_worker(state, attach, at));
            hints.extend(state.takes_keys(at).then_some(("i", "type")));
        }
        Some(&Subject::Conversation(id)) => {
            let asks = state.forest.questions(id).next().is_some();
            hints.push(("Enter", if asks { "answer" } else { "open" }));
            let head = state.forest.head(id).filter(|head| !head.is_finished());
            let is_idle = head.is_some_and(|it| {
                (it.state == TaskState::Resumable || it.stalled.is_some())
                    && !state.driven.contains(&it.id)
            });
            hints.extend(is_idle.then_some(("^R", "resume")));
            hints.push(if head.is_some() { ("s", "cancel") } else { ("d", "remove") });
            let has_failed = state.forest.head(id).is_some_and(|it| it.state == TaskState::Failed);
            hints.extend(has_failed.then_some(("^R", "retry")));
        }
        Some(Subject::Host(host)) if state.fleet.needs_login(host) => {
            hints.push(("Enter", "log in"))
        }
        Some(Subject::Host(_) | Subject::Ledger) => hints.push(("Enter", "try again")),
        Some(Subject::Fold(_)) => hints.push(("Enter", "show or fold")),
        Some(Subject::Unreadable(_) | Subject::Tasks | Subject::Project) | None => {}
    }
    hints.extend([
        ("n", "new"),
        ("/", "filter"),
        ("v", "diff"),
        ("w", "worktree"),
        ("t", "terminal"),
    ]);
    hints.extend([("Space", "mark"), ("↑↓", "move"), ("r", "refresh")]);
    hints
}

fn on_worker<'a>(state: &State, attach: Option<&'a str>, at: &Located) -> Vec<Hint<'a>> {
    let Some(entry) = state.fleet.entry(&at.id) else { return Vec::new() };
    let has_terminal = !entry.is_over() && entry.run().is_some_and(|run| run.notes.pty);
    let attach = attach.filter(|_| has_terminal).map(|meaning| ("a", meaning));
    let deeds = Action::ALL.into_iter().filter(|(_, action)| action.applies_to(entry));
    attach.into_iter().chain(deeds.map(|(key, action)| (key, action.verb()))).collect()
}

fn in_chat(state: &State) -> Vec<Hint<'static>> {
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
    hints.into_iter().filter(|&(applies, ..)| applies).map(|(_, key, it)| (key, it)).collect()
}
