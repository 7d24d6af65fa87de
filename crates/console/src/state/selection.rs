//! What the overview does to a row's work, or to several rows at once.

use std::path::PathBuf;

use exeunt_client::{Diff, Target, TaskTarget};
use exeunt_detached::Failure;
use exeunt_host::evidence::Name;

use super::{Action, Dialog, Effect, Page, State, Subject, Tone};
use crate::text::{count, quoted};

impl State {
    /// Asks whether to stop, or to remove, each marked row that allows it.
    pub(super) fn confirm_marked(&mut self, action: Action) {
        let marked =
            self.overview.rows.iter().filter(|row| self.overview.marked.contains(&row.subject));
        let (names, effects): (Vec<_>, Vec<_>) = marked
            .filter_map(|row| Some((row.name.clone(), self.effect_on(&row.subject, action)?)))
            .unzip();
        let (verb, consequence) = match action {
            Action::Stop => {
                ("Stop", "Workers are stopped with all that they started, and tasks are cancelled.")
            }
            Action::Remove | Action::Abandon => {
                ("Remove", "Their logs and transcripts are deleted. Worktrees stay.")
            }
        };
        if effects.is_empty() {
            return self.notify(
                Tone::Doubt,
                format!("there is nothing to {} in the marked rows", action.verb()),
            );
        }
        let question = format!("{verb} {}: {}?", count(names.len(), "row"), names.join(", "));
        self.confirm(&question, None, consequence, Effect::All(effects));
    }

    fn effect_on(&self, subject: &Subject, action: Action) -> Option<Effect> {
        match (subject, action) {
            (Subject::Worker(at), _) => {
                let entry = self.fleet.entry(&at.id).filter(|entry| action.applies_to(entry))?;
                Some(Effect::Act(action, entry.clone().into()))
            }
            (&Subject::Conversation(id), Action::Stop) => self
                .forest
                .head(id)
                .filter(|head| !head.is_finished())
                .map(|head| Effect::Cancel(head.id)),
            (&Subject::Conversation(id), _) => {
                let finished =
                    self.forest.members(id).map(|task| task.is_finished().then_some(task.id));
                finished.collect::<Option<_>>().map(Effect::Forget)
            }
            _ => None,
        }
    }

    /// Opens a new conversation whose draft is `command`, on the host and in the directory of the selected row.
    pub(super) fn prefill(&mut self, command: &str, last_option: &str) {
        let mut words = vec![command.to_owned()];
        if let Some((on, dir)) =
            self.overview.selected().and_then(|row| self.place_of(&row.subject))
        {
            words.extend(on.into_iter().flat_map(|on| ["--on".to_owned(), on.to_string()]));
            words.extend(["--cwd".to_owned(), dir.to_string_lossy().into_owned()]);
        }
        self.begin(None);
        if self.draft.is_blank() {
            self.draft.change(|text| *text = format!("{} {last_option} ", quoted(&words)));
        } else {
            self.notify(
                Tone::Doubt,
                format!("the draft is in use; {command} takes --cwd and {last_option}"),
            );
        }
    }

    fn place_of(&self, subject: &Subject) -> Option<(Option<Name>, PathBuf)> {
        match subject {
            Subject::Worker(at) => {
                Some((at.target().on, self.fleet.entry(&at.id)?.run()?.notes.cwd.clone().into()))
            }
            &Subject::Conversation(id) => {
                self.forest.head(id).map(|it| (it.setup.on.clone(), it.setup.workspace.clone()))
            }
            _ => None,
        }
    }

    pub(super) fn ask_for_diff(&mut self, subject: &Subject) {
        let target = match subject {
            Subject::Worker(at) => {
                let Target { on, .. } = at.target();
                Some(TaskTarget { on, task: at.id.to_string() })
            }
            &Subject::Conversation(id) => {
                self.forest.head(id).map(|head| self.forest.locate(head.id).into())
            }
            _ => None,
        };
        self.effects.extend(target.map(Effect::Diff));
    }

    /// It is not shown over whatever the user has turned to meanwhile.
    pub(crate) fn show_diff(&mut self, diff: Result<Diff, Failure>) {
        match diff {
            Ok(diff)
                if self.dialog.is_none()
                    && self.chat.is_none()
                    && self.overview.typing_into.is_none() =>
            {
                let mut page = Page::default();
                page.push(' ', Tone::Strong, &format!("{} against {:.12}", diff.branch, diff.base));
                page.push_diff(
                    Tone::Plain,
                    if diff.text.is_empty() { "Nothing has changed." } else { &diff.text },
                );
                self.dialog = Some(Dialog::Diff(page.at_start()));
            }
            Ok(_) => {}
            Err(fault) => self.failed("there is no diff", &fault),
        }
    }
}
