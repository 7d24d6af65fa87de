//! Typing into the selected worker's preview, without attaching.

use exeunt_host::Input;

use super::{Effect, Key, Located, State, Tone};

impl State {
    pub(super) fn begin_typing(&mut self, at: Located) {
        if self.takes_keys(&at) {
            self.overview.typing_into = Some(at);
        }
    }

    /// Whether the worker has a terminal, and has not ended.
    pub(crate) fn takes_keys(&self, at: &Located) -> bool {
        let entry = self.fleet.entry(&at.id);
        entry.is_some_and(|it| !it.is_over() && it.run().is_some_and(|run| run.notes.pty))
    }

    /// Every key but Ctrl-Q is the worker's. They go by name, so that its terminal's modes encode them.
    pub(super) fn press_in_preview(&mut self, key: Key) {
        let name = match key {
            Key::Ctrl('q') => return self.overview.typing_into = None,
            Key::Char(' ') => "Space",
            Key::Char(c) => &c.to_string(),
            Key::Ctrl(c) => &format!("C-{c}"),
            Key::Enter => "Enter",
            Key::Newline => "C-j",
            Key::Tab => "Tab",
            Key::Esc => "Escape",
            Key::Backspace => "BSpace",
            Key::Delete => "Delete",
            Key::Left => "Left",
            Key::Right => "Right",
            Key::WordLeft => "C-Left",
            Key::WordRight => "C-Right",
            Key::Up => "Up",
            Key::Down => "Down",
            Key::Home => "Home",
            Key::End => "End",
            Key::PageUp => "PageUp",
            Key::PageDown => "PageDown",
            Key::Help => "F1",
        };
        match name.parse() {
            Ok(key) => self.type_into_preview(Input::keys([key])),
            Err(_) => self.notify(Tone::Doubt, "that key needs an attach"),
        }
    }

    pub(super) fn type_into_preview(&mut self, input: Input) {
        self.effects.extend(self.overview.typing_into.clone().map(|at| Effect::Type(at, input)));
    }

    /// What is typed next must not act on the overview unnoticed.
    pub(super) fn stop_typing_if_ended(&mut self) {
        if self.overview.typing_into.as_ref().is_some_and(|at| !self.takes_keys(at)) {
            self.overview.typing_into = None;
            self.notify(Tone::Doubt, "the worker has ended, so keys are the console's again");
        }
    }
}
