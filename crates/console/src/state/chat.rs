//! The conversation on the screen, and the keys that act on it.

use std::path::PathBuf;

use exeunt_attach::limits::MESSAGE_BYTES;
use exeunt_attach::{ConversationId, Plan, Question, State as TaskState, TaskId};
use exeunt_client::TaskRequest;
use exeunt_detached::Failure;
use exeunt_host::evidence::Name;

use super::command::{for_agent, is_ours};
use super::{Dialog, Effect, Key, State, Subject, Task, Tone};
use crate::text::quoted;

/// How and where a conversation's next task runs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Setup {
    pub plan: Plan,
    pub workspace: PathBuf,
    /// `None` is this machine.
    pub on: Option<Name>,
    /// What only the first task of a new conversation is given: a name, a worktree, a group.
    pub first: Option<Box<TaskRequest>>,
}

impl Setup {
    pub(crate) fn agent(&self) -> String {
        match self.plan.command.is_empty() {
            true => self.plan.executor.clone(),
            false => quoted(&self.plan.command),
        }
    }

    pub(crate) fn model(&self) -> Option<&str> {
        self.plan.options.get(Plan::MODEL).map(String::as_str)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Chat {
    /// A new one has none until its first message is written.
    pub conversation: Option<ConversationId>,
    /// What the user has chosen on this visit. Otherwise the last task's goes on.
    pub chosen: Option<Setup>,
}

impl State {
    pub(crate) fn conversation(&self) -> Option<ConversationId> {
        self.chat.as_ref()?.conversation
    }

    pub(crate) fn head(&self) -> Option<&Task> {
        self.forest.head(self.conversation()?)
    }

    pub(crate) fn setup(&self) -> Option<&Setup> {
        self.chat.as_ref()?.chosen.as_ref().or_else(|| Some(&self.head()?.setup))
    }

    pub(crate) fn question(&self) -> Option<&Question> {
        self.forest.questions(self.conversation()?).next()
    }

    /// Whether a turn is running, or about to.
    pub(crate) fn is_busy(&self) -> bool {
        self.head().is_some_and(|head| match head.state {
            TaskState::Running => true,
            TaskState::Queued => head.stalled.is_none(),
            TaskState::Resumable => self.driven.contains(&head.id),
            TaskState::Succeeded | TaskState::Failed | TaskState::Cancelled => false,
        })
    }

    pub(super) fn press_in_chat(&mut self, key: Key) {
        let is_empty = self.draft.text().is_empty();
        let (window, head) = (self.viewport.window, self.head().map(|head| (head.id, head.state)));
        match (key, head) {
            (Key::Enter, _) => self.enter(),
            (Key::Ctrl('s'), _) => self.steer(),
            (Key::Ctrl('o'), _) => self.submit_card(),
            (Key::Ctrl('x'), _) => self.dismiss(),
            (Key::Ctrl('g'), _) => self.effects.push(Effect::Edit),
            (Key::Ctrl('r'), Some((task, _))) => self.resume(task),
            (Key::Ctrl('c' | 'd'), _) if is_empty => self.quit(),
            (Key::Ctrl('c'), _) => self.draft.clear(),
            (Key::Esc, _) => self.go(None, None),
            (Key::Tab, _) => self.tab(),
            (Key::Up, _) if is_empty && !self.outbox.queue.is_empty() => self.take_queue_back(),
            // A wheel sends these too.
            (Key::Up | Key::Down | Key::Home | Key::End, _) if is_empty => self.scroll(key, window),
            (Key::PageUp | Key::PageDown, _) => self.scroll(key, window),
            _ => self.draft.press(key, self.viewport.draft_columns.max(1)),
        }
    }

    pub(super) fn paste_in_draft(&mut self, text: &str) {
        if self.draft.text().len() + text.len() > MESSAGE_BYTES {
            let (size, limit) = (text.len().div_ceil(1024), MESSAGE_BYTES >> 10);
            let words = format!("{size} KiB was not pasted: a message holds at most {limit} KiB");
            return self.notify(Tone::Bad, words);
        }
        self.draft.insert(&text.replace("\r\n", "\n").replace('\r', "\n"));
    }

    fn scroll(&mut self, key: Key, window: (usize, usize)) {
        self.transcript.page.scroll(key.rows(window.1).unwrap_or(0), window);
    }

    fn tab(&mut self) {
        let completion = self.completions().next();
        if let Some((usage, _)) = completion {
            let name = usage.split(' ').next().unwrap_or(usage);
            self.draft.change(|text| *text = format!("{name} "));
        } else {
            self.dialog = self.question().map(Dialog::question);
        }
    }

    fn enter(&mut self) {
        if self.draft.is_blank() {
            return self.dialog = self.question().map(Dialog::question);
        }
        let Some((operation, text)) = self.take_draft() else { return };
        self.transcript.page.follow();
        match text.strip_prefix('!') {
            Some(command) => self.run(operation.id(), command.trim()),
            None if is_ours(&text) => self.run_command(operation, text.trim_end()),
            None => self.submit(operation, for_agent(text)),
        }
    }

    pub(super) fn begin(&mut self, chosen: Option<Setup>) {
        self.go(Some(Chat { conversation: None, chosen }), None);
    }

    /// Opening a task only watches it.
    pub(super) fn open(&mut self, task: Task) {
        let (id, conversation) = (task.id, Some(task.conversation));
        self.change_forest(|forest| forest.seen_directly(task));
        // The overview has said that this key leads to the question. Elsewhere the user may be typing.
        let is_to_answer = self.chat.is_none();
        self.go(Some(Chat { conversation, chosen: None }), Some(id));
        self.dialog = self.question().filter(|_| is_to_answer).map(Dialog::question);
    }

    pub(super) fn go(&mut self, chat: Option<Chat>, task: Option<TaskId>) {
        self.hand_over_queue();
        if let Some(left) = self.conversation() {
            self.overview.choose(Subject::Conversation(left));
        }
        self.focus.move_to(task);
        (self.chat, self.pane, self.dialog) = (chat, None, None);
        self.transcript.page.follow();
        self.effects.push(Effect::ParkOthers);
    }

    /// Puts a task back to work, or retries one that has not succeeded.
    pub(super) fn resume(&mut self, id: TaskId) {
        match self.forest.task(id).map(|task| (task.state, task.stalled.is_some())) {
            Some((TaskState::Failed | TaskState::Cancelled, _)) => {
                self.effects.push(Effect::Retry(id))
            }
            Some((_, true)) => self.effects.push(Effect::Resume(id)),
            Some((TaskState::Resumable, false)) => self.drive(id),
            Some(_) | None => {}
        }
    }

    /// Has this console execute the task, whenever nobody else does.
    pub(crate) fn drive(&mut self, id: TaskId) {
        if let Some(task) = self.forest.task(id).filter(|task| !task.is_finished())
            && self.driven.insert(id)
            && !self.is_closing
        {
            self.overview.is_stale = true;
            self.effects.push(Effect::Drive(id, task.conversation));
        }
    }

    pub(crate) fn wait_ended(&mut self, id: TaskId, ended: Result<Task, Failure>) {
        self.driven.remove(&id);
        self.overview.is_stale = true;
        match ended {
            Ok(task) => self.forest.seen_directly(task),
            Err(fault) => self.failed("the task has stopped running", &fault),
        }
    }

    /// The console no longer executes the task, and that is no failure.
    pub(crate) fn wait_cancelled(&mut self, id: TaskId) {
        // At the exit, this is the list of what to resume.
        if !self.is_closing {
            self.driven.remove(&id);
            self.overview.is_stale = true;
        }
    }

    pub(crate) fn left_unfinished(&self) -> Vec<TaskId> {
        let is_unfinished = |&id: &TaskId| {
            self.forest.task(id).is_some_and(|it| !it.is_finished() && it.setup.on.is_none())
        };
        self.driven.iter().copied().filter(is_unfinished).collect()
    }

    /// The editor gives the text that it got and what it made of that. Any that has come back since stays.
    pub(crate) fn edited(&mut self, edit: Result<(String, String), Failure>) {
        match edit {
            Ok((before, after)) => self.draft.replace_tail(&before, &after),
            Err(fault) => self.failed("the draft is as it was", &fault),
        }
    }
}
