//! What covers the screen until it is answered.

use exeunt_attach::{ConversationId, Decision, Question, Response, TaskId};

use super::{Action, COMMANDS, Effect, Entry, Key, Page, Request, State, Tone};
use crate::text::count;

pub(crate) enum Dialog {
    /// Something that cannot be undone. Its effect is aimed at what was on the screen when it was asked for.
    Confirm(Page, Effect),
    /// The question as it was when the user turned to it, and its particulars.
    Question(Question, Page),
    /// The list keeps its order while it is open.
    Sessions {
        all: Vec<ConversationId>,
        cursor: usize,
    },
    Help(Page),
    Diff(Page),
}

const OVERVIEW_KEYS: &[(&str, &str)] = &[
    ("↑ ↓  j k", "move; also PgUp, PgDn, Home and End"),
    ("Enter", "open a task or a log; attach to a blocked worker"),
    ("/", "filter by name, host, state, label or id"),
    ("n", "begin a new conversation"),
    ("w", "begin one in a new worktree of the row's project"),
    ("t", "start an agent's terminal in the row's directory"),
    ("a", "attach to a worker's terminal"),
    ("i", "type into a worker's preview, until Ctrl-Q"),
    ("v", "view a worktree's diff"),
    ("Space", "mark a row, for s or d"),
    ("f", "show or fold all that has finished"),
    ("Ctrl-R", "resume a task, or retry one that failed"),
    ("s", "stop a worker, or cancel a task"),
    ("d", "remove what has ended"),
    ("x", "abandon a dispatch"),
    ("r", "ask every host and the ledger again"),
    ("q", "quit; workers and running turns go on"),
];

const CHAT_KEYS: &[(&str, &str)] = &[
    ("Enter", "send, or queue behind the running turn"),
    ("Ctrl-J", "begin a new line; also Alt-Enter"),
    ("Ctrl-S", "interrupt, and send the queue and the draft now"),
    ("↑", "in an empty draft, take the queue back"),
    ("Tab", "answer a question, or complete a command"),
    ("Ctrl-G", "edit the draft in $VISUAL or $EDITOR"),
    ("Ctrl-R", "resume a task that nobody is executing"),
    ("/COMMAND", "send it to the agent, unless it is listed below"),
    ("//COMMAND", "send /COMMAND to the agent in any case"),
    ("!COMMAND", "run it as a worker, and show its card"),
    ("Ctrl-O", "send the card's output, with the draft"),
    ("Ctrl-X", "put the card away"),
    ("PgUp PgDn", "scroll the transcript"),
    ("Ctrl-C", "clear the draft, which Ctrl-Y puts back; or quit"),
    ("Esc", "go back to the overview"),
];

impl Dialog {
    pub(super) fn help() -> Self {
        let mut page = Page::default();
        let sections =
            [("Overview", OVERVIEW_KEYS), ("Conversation", CHAT_KEYS), ("Commands", COMMANDS)];
        for (title, keys) in sections {
            page.space();
            page.push(' ', Tone::Strong, title);
            for (key, meaning) in keys {
                page.push(' ', Tone::Plain, &format!("{key:15} {meaning}"));
            }
        }
        Self::Help(page.at_start())
    }

    pub(super) fn question(question: &Question) -> Self {
        let mut page = Page::default();
        page.push(' ', Tone::Strong, &question.title);
        if !question.detail.is_empty() {
            page.space();
            let detail = question.detail.trim_end();
            if detail.lines().any(|line| line.starts_with("@@")) {
                page.push_diff(Tone::Plain, detail);
            } else {
                page.push(' ', Tone::Plain, detail);
            }
        }
        Self::Question(question.clone(), page.at_start())
    }
}

impl State {
    pub(super) fn press_in_dialog(&mut self, key: Key) {
        let (Some(mut dialog), window) = (self.dialog.take(), self.viewport.window) else { return };
        match (&mut dialog, key, key.rows(window.1)) {
            (_, Key::Esc | Key::Ctrl('c') | Key::Char('q'), _) => return,
            (Dialog::Question(_, page) | Dialog::Help(page) | Dialog::Diff(page), _, Some(by)) => {
                page.scroll(by, window)
            }
            (Dialog::Sessions { all, cursor }, _, Some(by)) => {
                *cursor = cursor.saturating_add_signed(by).min(all.len().saturating_sub(1));
            }
            (Dialog::Sessions { all, cursor }, Key::Enter, _) => {
                let head = all.get(*cursor).and_then(|&id| self.forest.head(id)).map(|it| it.id);
                return head.into_iter().for_each(|head| self.request(Request::Switch(head)));
            }
            (Dialog::Question(question, _), Key::Char(letter @ ('y' | 'a' | 'n')), _) => {
                let response = match letter {
                    'y' => Decision::Allow.into(),
                    'a' => Response::always(),
                    _ => Decision::Deny.into(),
                };
                return self.effects.push(Effect::Answer(question.clone(), response));
            }
            (Dialog::Confirm(_, it), Key::Char('y'), _) => {
                self.overview.marked.clear();
                return self.effects.push(it.clone());
            }
            (Dialog::Confirm(..), Key::Char('n'), _) | (Dialog::Help(_), _, _) => return,
            (
                Dialog::Confirm(..)
                | Dialog::Question(..)
                | Dialog::Diff(_)
                | Dialog::Sessions { .. },
                _,
                _,
            ) => {}
        }
        self.dialog = Some(dialog);
    }

    pub(super) fn confirm_action(&mut self, action: Action, entry: Entry) {
        let (verb, consequence) = match action {
            Action::Stop => ("Stop", "It is asked to end, then killed, with all that it started."),
            Action::Remove => ("Remove", "Its host forgets its exit, and deletes its log."),
            Action::Abandon => (
                "Abandon",
                "The ledger stops answering for it. No signal is sent, and it may go on running.",
            ),
        };
        let question = format!("{verb} {}?", entry.at);
        self.confirm(&question, None, consequence, Effect::Act(action, entry.into()));
    }

    pub(super) fn confirm_cancel(&mut self, id: TaskId) {
        let consequence = "Its turn is ended, and its children are cancelled too.";
        self.confirm(&format!("Cancel task {id}?"), Some(id), consequence, Effect::Cancel(id));
    }

    pub(super) fn confirm_forget(&mut self, ids: Vec<TaskId>) {
        let question = format!("Remove this conversation's {}?", count(ids.len(), "task"));
        let first = ids.first().copied();
        self.confirm(&question, first, "Its transcript is deleted.", Effect::Forget(ids));
    }

    /// Asks first if a task that the console waits for is unfinished.
    pub(super) fn quit(&mut self) {
        if self.driven.is_empty() {
            return self.close();
        }
        let question = format!("Quit with {} unfinished?", count(self.driven.len(), "task"));
        let consequence = match self.turns_outlive_exit {
            true => "A running turn goes on, and its questions wait. Ctrl-S or /cancel ends it.",
            false => "An agent's turn ends here, and is asked again on resuming.",
        };
        self.confirm(&question, None, consequence, Effect::Close);
    }

    pub(super) fn confirm(
        &mut self,
        question: &str,
        about: Option<TaskId>,
        consequence: &str,
        yes: Effect,
    ) {
        let mut page = Page::default();
        page.push(' ', Tone::Strong, question);
        if let Some(task) = about.and_then(|id| self.forest.task(id)) {
            page.push(' ', Tone::Plain, &task.title);
        }
        page.push(' ', Tone::Plain, consequence);
        self.dialog = Some(Dialog::Confirm(page.at_start(), yes));
    }

    /// The next question never takes its place, or a key meant for one could answer the other.
    pub(super) fn close_answered_question(&mut self) {
        if let Some(Dialog::Question(question, _)) = &self.dialog
            && self.forest.task(question.task).is_none_or(|it| !it.questions.contains(question))
        {
            self.dialog = None;
            self.notify(Tone::Plain, "that question is no longer open");
        }
    }

    pub(super) fn list_sessions(&mut self) {
        let mut all = Vec::from_iter(self.forest.conversations());
        all.sort_by_cached_key(|&id| {
            std::cmp::Reverse(self.forest.head(id).map(|it| it.spawned_at))
        });
        self.dialog = Some(Dialog::Sessions { all, cursor: 0 });
    }
}
