//! How a task's turns are to be run.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Allow;

/// Who runs a task's turns, and how. It is stored at the spawn and given to every executor that
/// attaches, so it must hold no secret.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Plan {
    /// The name that the executor has in [`Tasks::with_executor`](crate::Tasks::with_executor).
    pub executor: String,
    /// A program and its arguments, for an executor that runs one.
    pub command: Vec<String>,
    /// The executor honours each of these, or gives an error.
    pub options: BTreeMap<String, String>,
    /// Who answers a request for permission.
    pub approve: Approve,
    /// The tool calls that each turn may make.
    pub tool_budget: Option<u64>,
    /// The tokens that each turn may use.
    pub token_budget: Option<u64>,
    /// The calls that are allowed without a question, whatever `approve` says.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<Allow>,
    /// The name under which the executor knows the agent that `command` runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// The agent's method of logging in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub auth: Option<String>,
    /// Files that list MCP servers for the agent. Only the paths are stored, since the files hold secrets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mcp: Vec<PathBuf>,
    /// Whether its [standby](crate::Background::stand_by) gets the variables of a login shell.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub login: bool,
}

impl Plan {
    /// The option that names the model.
    pub const MODEL: &str = "model";
    /// The option that says how hard the model is to think.
    pub const EFFORT: &str = "effort";
    /// The option that holds the system prompt.
    pub const SYSTEM_PROMPT: &str = "system_prompt";
    /// The option that names the agent's mode.
    pub const MODE: &str = "mode";

    /// A plan with no command, option or budget, which approves nothing.
    pub fn new(executor: impl Into<String>) -> Self {
        Self { executor: executor.into(), ..Self::default() }
    }

    /// Each turn's budget of that kind.
    pub fn budget(&self, of: Budget) -> Option<u64> {
        match of {
            Budget::Tools => self.tool_budget,
            Budget::Tokens => self.token_budget,
        }
    }
}

/// Who answers a turn's request for permission.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Approve {
    /// Each is denied.
    #[default]
    Never,
    /// Each is allowed.
    Always,
    /// Each is recorded as a [`Question`](crate::Question), and waits for a person.
    Prompt,
}

/// Something that a turn may use only so much of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Budget {
    /// Tool calls.
    Tools,
    /// Tokens.
    Tokens,
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Tools => "tool calls",
            Self::Tokens => "tokens",
        })
    }
}
