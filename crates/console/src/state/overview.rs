//! The list of everything, its preview, and the keys that act on a row or a pane.

use std::collections::BTreeSet;

use exeunt_attach::{ConversationId, TaskId};
use exeunt_detached::{Failure, describe};
use exeunt_recovery::{Dispatch, Outcome, Swept};

use super::rows::{self, Category, Row, Subject};
use super::{
    Binding, Connection, Dialog, Effect, Entry, Fleet, Forest, Key, Located, Page, Pane, Request,
    State,
};
use crate::text::headline;

#[derive(Default)]
pub(crate) struct Overview {
    pub rows: Vec<Row>,
    /// The rows that pass the filter.
    pub shown: Vec<usize>,
    /// The cursor's place among those.
    pub cursor: usize,
    pub filter: String,
    pub is_typing: bool,
    /// The last output that was read for a preview, and whose it is.
    pub glimpse: Option<(Located, Result<Page, String>)>,
    /// The rows that `s` and `d` act on, if there are any.
    pub marked: Vec<Subject>,
    /// The worker that gets the keys.
    pub typing_into: Option<Located>,
    /// The projects whose finished rows are all shown.
    pub unfolded: BTreeSet<String>,
    /// What needs the user, and why.
    pub needy: BTreeSet<String>,
    /// Something has come to need the user since the bell last rang.
    pub rings: bool,
    pub(super) is_stale: bool,
    /// What the cursor follows as the rows move. Until a key is pressed it stays at the top.
    chosen: Option<Subject>,
}

/// Something destructive that can be done to a worker.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Stop,
    Remove,
    Abandon,
}

impl Action {
    pub(crate) const ALL: [(&str, Self); 3] =
        [("s", Self::Stop), ("d", Self::Remove), ("x", Self::Abandon)];

    pub(crate) fn verb(self) -> &'static str {
        match self {
            Self::Stop => "stop",
            Self::Remove => "remove",
            Self::Abandon => "abandon",
        }
    }

    pub(crate) fn applies_to(self, entry: &Entry) -> bool {
        let has_survivors = entry.worker.as_ref().is_some_and(|it| !it.survivors.is_empty());
        match self {
            Self::Stop => !entry.is_over() || has_survivors,
            Self::Remove => entry.is_over(),
            Self::Abandon => entry.open_dispatch().is_some() && !entry.is_over(),
        }
    }
}

/// The output that should be kept fresh.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Watch {
    pub at: Located,
    pub extent: Extent,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    Screen,
    /// The last lines of the log.
    Tail,
    Log,
}

impl Overview {
    pub(crate) fn selected(&self) -> Option<&Row> {
        self.rows.get(*self.shown.get(self.cursor)?)
    }

    pub(super) fn arrange(&mut self, fleet: &Fleet, forest: &Forest, driven: &BTreeSet<TaskId>) {
        if std::mem::take(&mut self.is_stale) {
            self.rows = rows::all(fleet, forest, driven);
            let needy = self.rows.iter().filter(|row| row.needs_user);
            let needy =
                BTreeSet::from_iter(needy.map(|row| format!("{:?} {}", row.subject, row.detail)));
            self.rings |= !needy.is_subset(&self.needy);
            self.needy = needy;
            self.marked.retain(|marked| self.rows.iter().any(|row| row.subject == *marked));
            self.apply_filter();
        }
    }

    pub(super) fn extend_filter(&mut self, text: &str) {
        self.filter += headline(text);
        self.refilter();
    }

    pub(super) fn choose(&mut self, subject: Subject) {
        self.chosen = Some(subject);
        self.apply_filter();
    }

    fn refilter(&mut self) {
        (self.cursor, self.chosen) = (0, None);
        self.apply_filter();
    }

    fn apply_filter(&mut self) {
        let filter = self.filter.to_lowercase();
        let passes = |row: &Row| match &row.fold {
            _ if !filter.trim().is_empty() => {
                filter.split_whitespace().all(|word| row.haystack.contains(word))
            }
            Some(project) => {
                self.unfolded.contains(project) || Some(&row.subject) == self.chosen.as_ref()
            }
            None => true,
        };
        self.shown = (0..self.rows.len()).filter(|&row| passes(&self.rows[row])).collect();
        let is_chosen = |&row: &usize| Some(&self.rows[row].subject) == self.chosen.as_ref();
        let nearest = self.cursor.min(self.shown.len().saturating_sub(1));
        self.cursor = self.shown.iter().position(is_chosen).unwrap_or(nearest);
        self.leave_heading(1);
    }

    /// Every heading has a row below it, and all but the first have one above.
    fn leave_heading(&mut self, direction: isize) {
        if self.selected().is_some_and(|row| row.subject == Subject::Project) {
            self.cursor =
                if direction < 0 && self.cursor > 0 { self.cursor - 1 } else { self.cursor + 1 };
        }
    }

    /// Shows the folded rows of those projects, or folds them if all are shown.
    fn toggle_folds(&mut self, projects: BTreeSet<String>) {
        match projects.is_subset(&self.unfolded) {
            true => self.unfolded.retain(|project| !projects.contains(project)),
            false => self.unfolded.extend(projects),
        }
        self.apply_filter();
    }

    fn toggle_mark(&mut self, subject: Subject) {
        if self.marked.extract_if(.., |marked| *marked == subject).count() == 0 {
            self.marked.push(subject);
        }
        self.step(1);
    }

    fn step(&mut self, by: isize) {
        self.cursor = self.cursor.saturating_add_signed(by).min(self.shown.len().saturating_sub(1));
        self.leave_heading(by);
        self.chosen = self.selected().map(|row| row.subject.clone());
    }

    /// Says whether the key was for the filter.
    fn type_in(&mut self, key: Key) -> bool {
        match key {
            Key::Char(c) => self.filter.push(c),
            Key::Backspace => drop(self.filter.pop()),
            Key::Ctrl('u' | 'w') => self.filter.clear(),
            Key::Enter => {
                self.is_typing = false;
                return true;
            }
            _ => return false,
        }
        self.refilter();
        true
    }
}

impl State {
    pub(super) fn press_in_overview(&mut self, key: Key) {
        let overview = &mut self.overview;
        if overview.is_typing && overview.type_in(key) {
            return;
        }
        overview.step(key.rows(self.viewport.window.1).unwrap_or(0));
        let is_blocked = overview.selected().is_some_and(|row| row.category == Category::Blocked);
        let has_marks = !overview.marked.is_empty();
        match (key, overview.chosen.clone()) {
            (Key::Esc, _) if has_marks => overview.marked.clear(),
            (Key::Char('s'), _) if has_marks => self.confirm_marked(Action::Stop),
            (Key::Char('d'), _) if has_marks => self.confirm_marked(Action::Remove),
            (Key::Char(' '), Some(it @ (Subject::Worker(_) | Subject::Conversation(_)))) => {
                overview.toggle_mark(it)
            }
            (Key::Enter, Some(Subject::Fold(project))) => overview.toggle_folds([project].into()),
            (Key::Char('f'), _) => overview
                .toggle_folds(overview.rows.iter().filter_map(|row| row.fold.clone()).collect()),
            (Key::Char('w'), _) => self.prefill("/new", "--worktree"),
            (Key::Char('t'), _) => self.prefill("/run", "--agent"),
            (Key::Char('v'), Some(subject)) => self.ask_for_diff(&subject),
            (Key::Char('i'), Some(Subject::Worker(at))) => self.begin_typing(at),
            (Key::Enter, Some(Subject::Worker(at))) if is_blocked && self.can_attach => {
                self.effects.push(Effect::Attach(at))
            }
            (Key::Esc, _) => {
                (overview.filter, overview.is_typing) = (String::new(), false);
                overview.apply_filter();
            }
            (Key::Char('/'), _) => overview.is_typing = true,
            (Key::Char('?'), _) => self.dialog = Some(Dialog::help()),
            (Key::Char('q') | Key::Ctrl('c'), _) => self.quit(),
            (Key::Char('n'), _) => self.request(Request::New(Vec::new())),
            (Key::Enter, Some(Subject::Host(host))) if self.fleet.needs_login(&host) => {
                self.effects.push(Effect::LogIn(host));
            }
            (Key::Char('r'), _) | (Key::Enter, Some(Subject::Host(_) | Subject::Ledger)) => {
                self.effects.push(Effect::Refresh);
            }
            (Key::Enter | Key::Char('l'), Some(Subject::Worker(at))) => self.open_pane(at),
            (_, Some(Subject::Worker(at))) => self.press_on_worker(key, at),
            (_, Some(Subject::Conversation(id))) => self.press_on_conversation(key, id),
            _ => {}
        }
    }

    pub(super) fn press_in_pane(&mut self, key: Key) {
        let Some(pane) = &mut self.pane else { return };
        match (key, key.rows(self.viewport.window.1)) {
            (_, Some(by)) => pane.scroll(by, self.viewport.window),
            (Key::Esc | Key::Char('q') | Key::Ctrl('c'), _) => self.pane = None,
            (Key::Char('?'), _) => self.dialog = Some(Dialog::help()),
            (_, None) => {
                let at = pane.at.clone();
                self.press_on_worker(key, at);
            }
        }
    }

    /// The dialog keeps the entry as it is now, so its answer can reach no other incarnation.
    fn press_on_worker(&mut self, key: Key, at: Located) {
        let Some(entry) = self.fleet.entry(&at.id) else { return };
        let Key::Char(pressed) = key else { return };
        match Action::ALL.into_iter().find(|(letter, _)| letter.starts_with(pressed)) {
            Some((_, it)) if it.applies_to(entry) => self.confirm_action(it, entry.clone()),
            None if pressed == 'a' => self.effects.push(Effect::Attach(at)),
            Some(_) | None => {}
        }
    }

    fn press_on_conversation(&mut self, key: Key, id: ConversationId) {
        let Some(head) = self.forest.head(id) else { return };
        match key {
            Key::Enter | Key::Char('l' | 'a') => self.request(Request::Switch(head.id)),
            Key::Char('s') if !head.is_finished() => self.confirm_cancel(head.id),
            Key::Char('d') if self.forest.members(id).all(|task| task.is_finished()) => {
                self.confirm_forget(self.forest.members(id).map(|task| task.id).collect());
            }
            Key::Ctrl('r') => self.resume(head.id),
            _ => {}
        }
    }

    fn open_pane(&mut self, at: Located) {
        let entry = self.fleet.entry(&at.id).filter(|entry| !entry.is_over());
        let dispatch = entry.and_then(Entry::open_dispatch).cloned();
        let binding = if dispatch.is_some() { Binding::Pending } else { Binding::Bound };
        self.focus.move_to(None);
        self.pane = Some(Pane::new(at, binding));
        self.effects.extend(dispatch.map(|dispatch| Effect::Sweep(dispatch.into())));
    }

    pub(crate) fn swept(&mut self, asked: &Dispatch, swept: Result<Swept, Failure>) {
        let why = match swept {
            Ok(Swept { dispatch, outcome, .. }) => {
                self.change_fleet(|fleet| fleet.stored(dispatch));
                match outcome {
                    Outcome::Adopted => return,
                    // Another coordinator may have settled it, and that one had no view.
                    Outcome::Settled => return self.pane.iter_mut().for_each(|it| it.bind(asked)),
                    Outcome::Deferred(why) => why.to_string(),
                }
            }
            Err(fault) => describe(&fault).to_string(),
        };
        if let Some(pane) = &mut self.pane {
            pane.defer(asked, why);
        }
    }

    pub(crate) fn watch(&self) -> Option<Watch> {
        let (at, extent) = match (&self.pane, &self.overview.selected().map(|row| &row.subject)) {
            _ if self.chat.is_some() => return None,
            (Some(pane), _) => {
                (pane.binding == Binding::Bound).then_some((&pane.at, Extent::Log))?
            }
            (None, Some(Subject::Worker(at))) => {
                let has_screen = self.fleet.entry(&at.id)?.run().is_some_and(|run| run.notes.pty);
                (at, if has_screen { Extent::Screen } else { Extent::Tail })
            }
            (None, _) => return None,
        };
        (self.fleet.connections.get(&at.host) == Some(&Connection::Up))
            .then(|| Watch { at: at.clone(), extent })
    }

    pub(crate) fn output(&mut self, watch: &Watch, page: Result<Page, String>) {
        match (self.pane.as_mut().filter(|pane| pane.at == watch.at), watch.extent, page) {
            (Some(pane), Extent::Log, Ok(page)) => pane.fill(page),
            (Some(_), Extent::Log, Err(why)) => {
                self.notify(super::Tone::Bad, format!("cannot read the log: {why}"));
            }
            (None, Extent::Log, _) => {}
            (_, Extent::Screen | Extent::Tail, page) => {
                self.overview.glimpse = Some((watch.at.clone(), page));
            }
        }
    }

    /// The conversation whose transcript is on the screen, whole or as a preview.
    pub(crate) fn followed(&self) -> Option<ConversationId> {
        match (&self.chat, self.overview.selected().map(|row| &row.subject)) {
            (Some(chat), _) => chat.conversation,
            (None, Some(&Subject::Conversation(id))) if self.pane.is_none() => Some(id),
            (None, _) => None,
        }
    }
}
