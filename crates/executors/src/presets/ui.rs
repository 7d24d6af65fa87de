//! An agent's own terminal UI.

use serde::Deserialize;

/// How to start an agent's terminal UI.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Ui {
    /// The program and its arguments.
    pub command: Option<Vec<String>>,
    /// The shell command with which a user installs that program.
    pub install: Option<String>,
}

impl Ui {
    pub(super) fn or(self, base: Self) -> Self {
        Self { command: self.command.or(base.command), install: self.install.or(base.install) }
    }
}
