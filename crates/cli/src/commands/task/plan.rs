//! The options that make a task's plan, for every verb that spawns one.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, ValueEnum};
use exeunt_client::PlanOptions;
use exeunt_client::attach::{Allow, Approve, Plan};

use crate::commands::label;

#[derive(Debug, Clone, Args)]
pub(crate) struct PlanArgs {
    /// The agent: claude, codex, gemini, opencode, or one from the settings. CMD is then more arguments for it
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// CMD is an agent that speaks the Agent Client Protocol on stdin and stdout
    #[arg(long, requires = "command", conflicts_with = "agent")]
    acp: bool,
    /// Give it the variables, PATH among them, that your shell's start-up files export. This implies --background
    #[arg(long)]
    login: bool,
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
    #[arg(long, value_name = "FILE")]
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

impl PlanArgs {
    pub(crate) fn into_options(self, command: Vec<String>) -> PlanOptions {
        let Self { agent, acp, allow, auth, mcp, tool_budget, token_budget, .. } = self;
        let approve = self.approve.map(|mode| match mode {
            Approving::Never => Approve::Never,
            Approving::Always => Approve::Always,
            Approving::Prompt => Approve::Prompt,
        });
        let keys = [Plan::MODEL, Plan::EFFORT, Plan::MODE, Plan::SYSTEM_PROMPT];
        let named = keys.into_iter().zip([self.model, self.effort, self.mode, self.system_prompt]);
        let named = named.filter_map(|(key, value)| Some((key.to_owned(), value?)));
        let options = self.option.into_iter().chain(named).collect();
        PlanOptions {
            base: None,
            login: self.login,
            command,
            agent,
            acp,
            approve,
            allow,
            auth,
            mcp,
            tool_budget,
            token_budget,
            options,
        }
    }
}
