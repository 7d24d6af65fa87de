//! All that the console knows, and how keys and events change it.
//!
//! Nothing here has a clock, a terminal or a host. What must be done is left as an [`Effect`].

mod card;
mod chat;
mod command;
mod dialog;
mod draft;
mod fleet;
mod forest;
mod key;
mod markdown;
mod outbox;
mod overview;
mod page;
mod pane;
mod projects;
mod rows;
mod selection;
#[cfg(test)]
mod tests;
mod transcript;
mod typing;

use std::collections::{BTreeSet, VecDeque};
use std::mem;

use exeunt_attach::{ConversationId, Question, Response, TaskId};
pub(crate) use exeunt_client::ForkPoint;
use exeunt_client::TaskTarget;
use exeunt_detached::{Drafts, Failure, Focus, OperationId, describe, is_cancellation};
use exeunt_host::Input;
use exeunt_recovery::{Dispatch, HostName};

pub(crate) use self::card::Card;
pub(crate) use self::chat::{Chat, Setup};
pub(crate) use self::command::{COMMANDS, Request};
pub(crate) use self::dialog::Dialog;
pub(crate) use self::draft::{Draft, Layout};
pub(crate) use self::fleet::{Connection, Entry, Fleet, Located};
pub(crate) use self::forest::{Forest, Task};
pub(crate) use self::key::Key;
pub(crate) use self::outbox::{Outbox, Outgoing, WriteOutcome};
pub(crate) use self::overview::{Action, Extent, Overview, Watch};
pub(crate) use self::page::{Emphasis, Page, Tone};
pub(crate) use self::pane::{Binding, Pane};
pub(crate) use self::rows::{Category, Row, Subject};
pub(crate) use self::transcript::{Transcript, usage_in_words};

const MAX_NOTICES: usize = 3;

/// One action of the user's, with the task that was on the screen and the visit in which it was.
pub(crate) type Operation = exeunt_detached::Operation<Option<TaskId>>;

/// Work for the shell. Each one's outcome comes back as a call on the state.
#[derive(Debug, Clone)]
pub(crate) enum Effect {
    Act(Action, Box<Entry>),
    Attach(Located),
    Sweep(Box<Dispatch>),
    LogIn(HostName),
    Refresh,
    Suspend,
    Edit,
    Write(OperationId),
    Run(OperationId),
    Request(Operation, Request),
    Answer(Question, Response),
    Interrupt(TaskId),
    Cancel(TaskId),
    Retry(TaskId),
    Resume(TaskId),
    Diff(TaskTarget),
    Type(Located, Input),
    /// What the user has confirmed for several rows at once.
    All(Vec<Self>),
    Forget(Vec<TaskId>),
    Drive(TaskId, ConversationId),
    /// Another conversation is on the screen, or none.
    ParkOthers,
    SaveModel,
    Close,
}

/// The sizes in the last frame, which decide how far a key moves.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Viewport {
    /// The columns and rows of whatever scrolls.
    pub window: (usize, usize),
    pub draft_columns: usize,
    pub first_row: usize,
}

pub(crate) struct State {
    pub fleet: Fleet,
    pub forest: Forest,
    pub overview: Overview,
    /// Either of these covers the overview, and a dialog covers all.
    pub pane: Option<Pane>,
    pub chat: Option<Chat>,
    pub dialog: Option<Dialog>,
    pub transcript: Transcript,
    /// All conversations share it, so that a refused message is restored wherever the user is.
    pub draft: Draft,
    pub outbox: Outbox,
    pub cards: Vec<Card>,
    /// The tasks that this console waits for, and so has executed.
    pub driven: BTreeSet<TaskId>,
    /// Whether their running turns go on without it.
    pub turns_outlive_exit: bool,
    /// Whether it has a way to attach to a worker.
    pub can_attach: bool,
    /// The first task of each conversation that is parked.
    pub parked: Vec<TaskId>,
    /// The choices of model that have yet to be saved, oldest first.
    pub unsaved: VecDeque<Setup>,
    pub notices: VecDeque<(Tone, String)>,
    /// The notices that came too late for the screen.
    pub exit_notices: Vec<String>,
    pub viewport: Viewport,
    pub is_closing: bool,
    pub focus: Focus<Option<TaskId>>,
    drafts: Drafts,
    effects: Vec<Effect>,
}

impl State {
    pub(crate) fn new(hosts: impl IntoIterator<Item = HostName>) -> Self {
        let mut fleet = Fleet::default();
        fleet.connections.extend(hosts.into_iter().map(|host| (host, Connection::Pending)));
        Self {
            fleet,
            forest: Forest::default(),
            overview: Overview::default(),
            pane: None,
            chat: None,
            dialog: None,
            transcript: Transcript::default(),
            draft: Draft::default(),
            outbox: Outbox::default(),
            cards: Vec::new(),
            driven: BTreeSet::new(),
            turns_outlive_exit: false,
            can_attach: false,
            parked: Vec::new(),
            unsaved: VecDeque::new(),
            notices: VecDeque::new(),
            exit_notices: Vec::new(),
            viewport: Viewport::default(),
            is_closing: false,
            focus: Focus::new(None),
            drafts: Drafts::new(),
            effects: Vec::new(),
        }
    }

    pub(crate) fn press(&mut self, key: Key) {
        // Somebody who is typing has not had time to read.
        if self.chat.is_none() || matches!(key, Key::Enter | Key::Esc | Key::Ctrl('s' | 'o' | 'c'))
        {
            self.notices.clear();
        }
        match key {
            _ if self.is_closing => {}
            _ if self.overview.typing_into.is_some() => self.press_in_preview(key),
            Key::Ctrl('z') => self.effects.push(Effect::Suspend),
            _ if self.dialog.is_some() => self.press_in_dialog(key),
            Key::Help => self.dialog = Some(Dialog::help()),
            _ if self.chat.is_some() => self.press_in_chat(key),
            _ if self.pane.is_some() => self.press_in_pane(key),
            _ => self.press_in_overview(key),
        }
    }

    /// Pasted text is never taken for keys.
    pub(crate) fn paste(&mut self, text: &str) {
        match self.dialog {
            None if self.overview.typing_into.is_some() => {
                self.type_into_preview(Input::text(text))
            }
            None if self.chat.is_some() => self.paste_in_draft(text),
            None if self.overview.is_typing => self.overview.extend_filter(text),
            None | Some(_) => {}
        }
    }

    /// Updates what depends on the last changes, and returns the effects that they need.
    pub(crate) fn settle(&mut self) -> Vec<Effect> {
        self.overview.arrange(&self.fleet, &self.forest, &self.driven);
        self.close_answered_question();
        self.stop_typing_if_ended();
        self.send_from_queue();
        mem::take(&mut self.effects)
    }

    pub(crate) fn change_fleet<T>(&mut self, change: impl FnOnce(&mut Fleet) -> T) -> T {
        self.overview.is_stale = true;
        change(&mut self.fleet)
    }

    pub(crate) fn change_forest<T>(&mut self, change: impl FnOnce(&mut Forest) -> T) -> T {
        self.overview.is_stale = true;
        change(&mut self.forest)
    }

    /// Returns the host's earlier connection state.
    pub(crate) fn connection(
        &mut self,
        host: &HostName,
        connection: Connection,
    ) -> Option<Connection> {
        self.change_fleet(|fleet| fleet.connections.insert(host.clone(), connection))
    }

    pub(crate) fn notify(&mut self, tone: Tone, words: impl Into<String>) {
        let notice = (tone, words.into());
        if self.is_closing {
            return self.exit_notices.push(notice.1);
        }
        self.notices.retain(|earlier| *earlier != notice && earlier.0.is_alarming());
        self.notices.drain(..self.notices.len().saturating_sub(MAX_NOTICES - 1));
        self.notices.push_back(notice);
    }

    pub(crate) fn failed(&mut self, what: &str, fault: &Failure) {
        if !is_cancellation(fault) {
            self.notify(Tone::Bad, format!("{what}: {}", describe(fault)));
        }
    }

    /// Begins the exit. The queue goes to its task, and whatever else is under way goes stale.
    pub(crate) fn close(&mut self) {
        if !mem::replace(&mut self.is_closing, true) {
            self.hand_over_queue();
            self.focus.move_to(None);
        }
    }

    /// Takes the draft out of the editor, and keeps it under a new operation.
    fn take_draft(&mut self) -> Option<(Operation, String)> {
        let (operation, drafts) = (self.focus.capture(), &mut self.drafts);
        match self.draft.change(|editor| drafts.submit(operation.id(), editor).map(str::to_owned)) {
            Ok(text) => Some((operation, text)),
            Err(refusal) => {
                self.notify(Tone::Bad, refusal.to_string());
                None
            }
        }
    }

    fn restore_draft(&mut self, operation: OperationId) {
        self.draft.change(|editor| self.drafts.restore(operation, editor));
    }
}
