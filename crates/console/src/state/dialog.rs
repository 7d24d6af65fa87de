//! What covers the screen until it is answered.

use exeunt_attach::{ConversationId, Decision, Question, Response, TaskId};

use super::{Action, COMMANDS, Effect, Entry, Key, Page, Request, State, Tone};

pub(crate) enum Dialog {
    Confirm(Confirmation),
    /// The question as it was when the user turned to it, and its particulars.
    Question(Question, Page),
    /// The list keeps its order while it is open.
    Sessions {
        all: Vec<ConversationId>,
        cursor: usize,
    },
    Help(Page),
}

/// Something that cannot be undone, aimed at what was on the screen when it was asked for.
pub(crate) enum Confirmation {
    Act(Action, Box<Entry>),
    Cancel(TaskId),
    Forget(Vec<TaskId>),
    /// With this many unfinished tasks that it waits for.
    Quit(usize),
}

const OVERVIEW_KEYS: &[(&str, &str)] = &[
    ("↑ ↓  j k", "move; also PgUp, PgDn, Home and End"),
    ("Enter", "open a task, or a worker's log"),
    ("/", "filter by name, host, state, label or id"),
    ("n", "begin a new conversation"),
    ("a", "attach to a worker's terminal"),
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
            (Dialog::Question(_, page) | Dialog::Help(page), _, Some(by)) => {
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
            (Dialog::Confirm(_), Key::Char('y'), _) => return self.confirm(dialog),
            (Dialog::Confirm(_), Key::Char('n'), _) | (Dialog::Help(_), _, _) => return,
            (Dialog::Confirm(_) | Dialog::Question(..) | Dialog::Sessions { .. }, _, _) => {}
        }
        self.dialog = Some(dialog);
    }

    fn confirm(&mut self, confirmed: Dialog) {
        let Dialog::Confirm(step) = confirmed else { return };
        match step {
            Confirmation::Act(action, entry) => self.effects.push(Effect::Act(action, entry)),
            Confirmation::Cancel(task) => self.effects.push(Effect::Cancel(task)),
            Confirmation::Forget(tasks) => self.effects.push(Effect::Forget(tasks)),
            Confirmation::Quit(_) => self.close(),
        }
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
