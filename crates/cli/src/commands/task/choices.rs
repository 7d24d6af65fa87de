//! The options that make a task's plan, for every verb that spawns one.

use std::io;
use std::path::{self, PathBuf};

use clap::builder::{NonEmptyStringValueParser, PathBufValueParser, TypedValueParser};
use clap::{Args, ValueEnum};
use exeunt_attach::{Allow, Approve, Plan};
use exeunt_executors::{AcpExecutor, CommandExecutor, PresetError, Presets};

use crate::commands::label;
use crate::fault::Fault;

#[derive(Debug, Clone, Args)]
pub(crate) struct Choices {
    /// The agent: claude, codex, gemini, opencode, or one from the settings. CMD is then more arguments for it
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// CMD is an agent that speaks the Agent Client Protocol on stdin and stdout
    #[arg(long, requires = "command", conflicts_with = "agent")]
    acp: bool,
    /// Who answers an agent's requests for permission [default: never]
    #[arg(long, value_name = "MODE")]
    approve: Option<Approving>,
    /// Allow these calls without asking: kind:NAME, or a glob over one simple command, such as 'git status*'
    #[arg(long, value_name = "PATTERN")]
    allow: Vec<Allow>,
    /// Log the agent in by this method of its own
    #[arg(long, value_name = "METHOD", value_parser = NonEmptyStringValueParser::new())]
    auth: Option<String>,
    /// Give the agent the MCP servers in this JSON file, which is read whenever the agent starts
    #[arg(long, value_name = "FILE", value_parser = PathBufValueParser::new().try_map(absolute))]
    mcp: Vec<PathBuf>,
    /// End a turn that makes more tool calls than this
    #[arg(long, value_name = "N")]
    tool_budget: Option<u64>,
    /// End a turn that uses more tokens than this
    #[arg(long, value_name = "N")]
    token_budget: Option<u64>,
    /// The agent's model
    #[arg(long)]
    model: Option<String>,
    /// How hard the model is to think
    #[arg(long)]
    effort: Option<String>,
    /// The agent's mode
    #[arg(long)]
    mode: Option<String>,
    /// Added to the agent's own system prompt
    #[arg(long, value_name = "TEXT")]
    system_prompt: Option<String>,
    /// Any other option of the agent. It is stored, so it must be no secret
    #[arg(long, value_name = "K=V", value_parser = label)]
    option: Vec<(String, String)>,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Approving {
    /// Deny each
    Never,
    /// Allow each
    Always,
    /// Ask on the terminal, or wait for `task answer`
    Prompt,
}

impl Choices {
    /// The plan that runs the agent or the command, before any other option. `None` if neither is given.
    pub(crate) fn base(
        &self,
        presets: &Presets,
        command: &[String],
    ) -> Result<Option<Plan>, PresetError> {
        Ok(match &self.agent {
            Some(name) => Some(presets.plan(name, command)?),
            None if command.is_empty() => None,
            None if self.acp => Some(AcpExecutor::plan(command)),
            None => Some(CommandExecutor::plan(command)),
        })
    }

    /// The plan, with the options that were given in place of its own.
    pub(crate) fn over(self, mut plan: Plan) -> Plan {
        plan.approve = self.approve.map_or(plan.approve, |mode| match mode {
            Approving::Never => Approve::Never,
            Approving::Always => Approve::Always,
            Approving::Prompt => Approve::Prompt,
        });
        if !self.allow.is_empty() {
            plan.allow = self.allow;
        }
        if !self.mcp.is_empty() {
            plan.mcp = self.mcp;
        }
        plan.auth = self.auth.or(plan.auth);
        plan.tool_budget = self.tool_budget.or(plan.tool_budget);
        plan.token_budget = self.token_budget.or(plan.token_budget);
        let named = [
            (Plan::MODEL, self.model),
            (Plan::EFFORT, self.effort),
            (Plan::MODE, self.mode),
            (Plan::SYSTEM_PROMPT, self.system_prompt),
        ];
        plan.options.extend(self.option);
        plan.options
            .extend(named.into_iter().filter_map(|(key, value)| Some((key.into(), value?))));
        plan
    }
}

fn absolute(path: PathBuf) -> io::Result<PathBuf> {
    path::absolute(path)
}

impl From<PresetError> for Fault {
    fn from(error: PresetError) -> Self {
        Self::usage(error.to_string())
    }
}
