//! What is known of particular agents, as data.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use exeunt_attach::Plan;
use exeunt_detached::report;
use exeunt_host_api::StatusRule;
use serde::Deserialize;

use crate::AcpExecutor;

static BUILT_IN: LazyLock<BTreeMap<String, Preset>> = LazyLock::new(|| {
    let parsed = toml::from_str(include_str!("builtin.toml"));
    report(parsed, "read the built-in presets").unwrap_or_default()
});

/// The agents that are known by name: `claude`, `codex`, `gemini`, `opencode`, and the user's own.
///
/// It deserializes from a table of the user's presets. One that has a built-in's name replaces only
/// the fields that it sets.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(transparent)]
pub struct Presets {
    own: BTreeMap<String, Preset>,
}

/// How to run one agent, and how to read what it sends.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Preset {
    /// The program and arguments that speak the Agent Client Protocol.
    pub acp: Option<Vec<String>>,
    /// The shell command with which a user installs that program.
    pub install: Option<String>,
    /// Its terminal UI.
    pub ui: Ui,
    /// The values of `agentInfo.name` by which it is recognised.
    pub(crate) known_as: Option<Vec<String>>,
    /// The session mode in which it asks before it acts.
    pub(crate) ask_mode: Option<String>,
    /// The variables with which it asks before it acts.
    pub(crate) ask_env: Option<BTreeMap<String, String>>,
    /// A session mode that it refuses wherever it would not start MCP servers.
    pub(crate) trusted_mode: Option<String>,
    pub(crate) login: Option<Login>,
    pub(crate) failure: Option<FailureFlag>,
    /// A turn that ends with no text and no tool call has failed.
    pub(crate) empty_turn_fails: Option<bool>,
    /// `usage.totalTokens` counts one turn. The protocol lets it count the session.
    pub(crate) tokens_per_turn: Option<bool>,
    /// A shell call comes without its input, and its title is the whole command.
    pub(crate) title_is_command: Option<bool>,
    /// It takes `_meta.systemPrompt.append`, where it lacks the protocol's own field.
    pub(crate) system_prompt_in_meta: Option<bool>,
}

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

/// A login that needs no person.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Login {
    /// The id to send in `authenticate`.
    pub method: String,
    /// One of these must be set, unless there are none.
    #[serde(default)]
    pub env: Vec<String>,
    /// It discards any other login that the agent has.
    #[serde(default)]
    pub replaces_others: bool,
}

/// A field of a session update that says that the turn has failed.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FailureFlag {
    /// A JSON pointer into the update.
    pub pointer: String,
    pub value: String,
}

/// No preset has that name, or the preset lacks the command that is needed.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum PresetError {
    /// No preset has that name.
    #[error("no agent is called {name:?}; there are {}", known.join(", "))]
    Unknown {
        /// The name that was asked for.
        name: String,
        /// The names that there are.
        known: Vec<String>,
    },
    /// The preset lacks that command.
    #[error("the agent {name:?} has no `{field}` in its settings")]
    NoCommand {
        /// The preset's name.
        name: String,
        /// The field that would hold the command.
        field: &'static str,
    },
}

impl Presets {
    /// The preset of that name.
    pub fn get(&self, name: &str) -> Result<Preset, PresetError> {
        self.all().remove(name).ok_or_else(|| PresetError::Unknown {
            name: name.to_owned(),
            known: self.all().into_keys().collect(),
        })
    }

    /// A plan for the agent of that name, with `arguments` after those of its ACP command.
    pub fn plan(
        &self,
        name: &str,
        arguments: impl IntoIterator<Item: Into<String>>,
    ) -> Result<Plan, PresetError> {
        let command = self.get(name)?.acp.filter(|command| !command.is_empty());
        let lacking = || PresetError::NoCommand { name: name.to_owned(), field: "acp" };
        let mut plan = AcpExecutor::plan(command.ok_or_else(lacking)?);
        plan.command.extend(arguments.into_iter().map(Into::into));
        plan.agent = Some(name.to_owned());
        Ok(plan)
    }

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

    /// Every preset, by name.
    pub fn all(&self) -> BTreeMap<String, Preset> {
        let mut all = BUILT_IN.clone();
        for (name, own) in &self.own {
            let base = all.remove(name).unwrap_or_default();
            all.insert(name.clone(), own.clone().or(base));
        }
        all
    }

    /// The preset of the agent that gives this name in `initialize`.
    pub(crate) fn recognise(&self, own_name: &str) -> Option<Preset> {
        let is_named = |it: &Preset| it.known_as.iter().flatten().any(|name| name == own_name);
        self.all().into_values().find(is_named)
    }

    /// The preset whose ACP program has this file name. That is a guess, until the agent has spoken.
    pub(crate) fn of_program(&self, program: &str) -> Option<Preset> {
        let runs_it = |preset: &Preset| {
            let own = preset.acp.iter().flatten().next();
            own.is_some_and(|own| Path::new(own).file_name() == Path::new(program).file_name())
        };
        self.all().into_values().find(runs_it)
    }
}

impl Preset {
    /// This, with each field that it lacks taken from `base`.
    pub(crate) fn or(self, base: Self) -> Self {
        Self {
            acp: self.acp.or(base.acp),
            install: self.install.or(base.install),
            ui: Ui {
                command: self.ui.command.or(base.ui.command),
                install: self.ui.install.or(base.ui.install),
                status: self.ui.status.or(base.ui.status),
            },
            known_as: self.known_as.or(base.known_as),
            ask_mode: self.ask_mode.or(base.ask_mode),
            ask_env: self.ask_env.or(base.ask_env),
            trusted_mode: self.trusted_mode.or(base.trusted_mode),
            login: self.login.or(base.login),
            failure: self.failure.or(base.failure),
            empty_turn_fails: self.empty_turn_fails.or(base.empty_turn_fails),
            tokens_per_turn: self.tokens_per_turn.or(base.tokens_per_turn),
            title_is_command: self.title_is_command.or(base.title_is_command),
            system_prompt_in_meta: self.system_prompt_in_meta.or(base.system_prompt_in_meta),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_built_in_preset_has_its_commands_and_a_way_to_make_it_ask() {
        let all = Presets::default().all();
        assert_eq!(Vec::from_iter(all.keys()), ["claude", "codex", "gemini", "opencode"]);
        for preset in all.into_values() {
            assert!(preset.acp.is_some() && preset.install.is_some() && preset.known_as.is_some());
            assert!(preset.ui.command.is_some() && preset.ui.install.is_some());
            assert!(preset.ask_mode.is_some() || preset.ask_env.is_some());
        }
    }

    #[test]
    fn a_users_preset_replaces_only_the_fields_that_it_sets() {
        let presets: Presets = toml::from_str("codex.acp = ['/opt/codex-acp']").unwrap();
        let codex = presets.get("codex").unwrap();
        assert_eq!(codex.acp.unwrap(), ["/opt/codex-acp"]);
        assert_eq!(codex.ask_mode.unwrap(), "read-only");
    }
}
