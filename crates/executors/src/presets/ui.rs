//! An agent's own terminal UI.

use exeunt_host_api::StatusRule;
use serde::Deserialize;

use super::{PresetError, Presets};

/// How to start an agent's terminal UI, and how to tell its status.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Ui {
    /// The program and its arguments.
    pub command: Option<Vec<String>>,
    /// The shell command with which a user installs that program.
    pub install: Option<String>,
    /// The rules for what the UI does not report itself. The first that matches decides.
    pub status: Option<Vec<StatusRule>>,
}

impl Ui {
    pub(super) fn or(self, base: Self) -> Self {
        Self {
            command: self.command.or(base.command),
            install: self.install.or(base.install),
            status: self.status.or(base.status),
        }
    }
}

impl Presets {
    /// The terminal UI of the agent of that name. It has a command.
    pub fn ui(&self, name: &str) -> Result<Ui, PresetError> {
        let ui = self.get(name)?.ui;
        match ui.command.as_deref() {
            Some([_, ..]) => Ok(ui),
            Some([]) | None => {
                Err(PresetError::NoCommand { name: name.to_owned(), field: "ui.command" })
            }
        }
    }
}
