//! The options that describe a worker, for every verb that starts one.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::Args;
use clap::builder::{OsStringValueParser, TypedValueParser};
use exeunt_executors::Ui;
use exeunt_exit_evidence::Name;
use exeunt_host::{DEFAULT_GRACE, HostError, Start, StatusRule};
use exeunt_screen::{Size, State};

use super::{duration, label};
use crate::app::App;
use crate::fault::{Class, Fault};
use crate::os;

#[derive(Debug, Args)]
pub(super) struct Launch {
    /// Run that agent's terminal UI: claude, codex, gemini, opencode, or one from the settings
    #[arg(long, value_name = "NAME", conflicts_with_all = ["pipe", "stdin", "stdin_file"])]
    agent: Option<String>,
    /// What to call it [default: made from the program's name]
    #[arg(long)]
    pub name: Option<Name>,
    /// Make the start safe to retry: the same key and command give the same worker
    #[arg(long)]
    pub key: Option<OsString>,
    /// Run it on that host
    #[arg(long, value_name = "HOST")]
    pub on: Option<Name>,
    /// Give it the variables, PATH among them, that your shell's start-up files export
    #[arg(long)]
    login: bool,
    /// Its working directory [default: this one, or the home on another host]
    #[arg(long, value_name = "DIR")]
    pub cwd: Option<PathBuf>,
    /// Set a variable for it
    #[arg(long, value_name = "K=V", value_parser = OsStringValueParser::new().try_map(variable))]
    pub env: Vec<(OsString, OsString)>,
    /// Label it, for `ls --label`
    #[arg(long, value_name = "K=V", value_parser = label)]
    pub label: Vec<(String, String)>,
    /// Give it pipes, which keep stdout and stderr apart
    #[arg(long, conflicts_with_all = ["pty", "size"])]
    pipe: bool,
    /// Give it a terminal
    #[arg(long)]
    pty: bool,
    /// Give it a terminal of that size [default: this one's, or 80x24]
    #[arg(long, value_name = "COLSxROWS")]
    pub size: Option<Size>,
    /// Give it pipes, and keep its stdin open for `send`
    #[arg(long, conflicts_with_all = ["pty", "size"])]
    stdin: bool,
    /// Give it pipes, with that file as its stdin
    #[arg(long, value_name = "FILE", conflicts_with_all = ["pty", "size", "stdin"])]
    pub stdin_file: Option<PathBuf>,
    /// Keep only the newest SIZE of its output [default: 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = log_limit)]
    log_limit: Option<u64>,
    /// Stop it once it has run for that long
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    max_time: Option<Duration>,
    /// The time between asking and killing when its time is up [default: 5s]
    #[arg(long, value_name = "DURATION", value_parser = duration, requires = "max_time")]
    grace: Option<Duration>,
    /// When it exits, kill whatever it leaves running
    #[arg(long)]
    kill_rest: bool,
    /// Infer the status `blocked` while its title or its screen matches. \z is the end of the screen
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true, value_parser = pattern, conflicts_with_all = ["pipe", "stdin", "stdin_file"])]
    blocked_when: Vec<String>,
    /// The program and its arguments. No shell is involved. With --agent, more arguments for that
    #[arg(value_name = "CMD", required_unless_present = "agent", trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

impl Launch {
    /// Whether the worker gets a terminal, which it does `by_default` if no option says.
    pub(super) fn wants_pty(&self, by_default: bool) -> bool {
        let wants_pipes = self.pipe || self.stdin || self.stdin_file.is_some();
        let needs_pty =
            self.size.is_some() || self.agent.is_some() || !self.blocked_when.is_empty();
        self.pty || needs_pty || by_default && !wants_pipes
    }

    /// With `fed`, a piped worker's input stays open for the caller to write.
    pub(super) fn start(&self, app: &App, pty: bool, fed: bool) -> Result<Start, Fault> {
        let ui = self.agent.as_ref().map(|name| app.settings.agents.ui(name)).transpose()?;
        let Ui { command, status: rules, .. } = ui.unwrap_or_default();
        let own = command.iter().flatten().map(OsStr::new);
        let mut words = own.chain(self.command.iter().map(OsString::as_os_str));
        let program = words.next().ok_or_else(|| Fault::usage("no command"))?;
        let mut start =
            Start::new(program).map_err(|error| Fault::of_host(None, error))?.args(words);
        start = match &self.stdin_file {
            Some(file) => start.pipes_from(file),
            None if pty => start.pty(self.size.or_else(os::terminal_size).unwrap_or_default()),
            None if fed || self.stdin => start.pipes_with_input(),
            None => start.pipes(),
        };
        start = self.name.iter().cloned().fold(start, Start::name);
        if let Some(key) = &self.key {
            start = start.key(key).pipes_asked_for(fed && !self.wants_pty(true));
        }
        start = self.cwd.iter().fold(start, Start::cwd);
        start = self.env.iter().fold(start, |start, (name, value)| start.env(name, value));
        start = self.label.iter().fold(start, |start, (key, value)| start.label(key, value));
        if let Some(limit) = self.log_limit.or(app.settings.log_limit.map(|size| size.as_u64())) {
            start = start.log_limit(limit);
        }
        if let Some(limit) = self.max_time {
            start = start.max_time(limit, self.grace.unwrap_or(DEFAULT_GRACE));
        }
        for pattern in &self.blocked_when {
            let rules = [StatusRule::title, StatusRule::screen];
            start = start.status_rules(rules.map(|rule| rule(State::Blocked, pattern)));
        }
        if let (Some(name), Some(rules)) = (&self.agent, rules) {
            rules.iter().try_for_each(StatusRule::check).map_err(|error| {
                Fault::new(
                    Class::Failed,
                    "bad_settings",
                    format!("agents.{name}.ui.status: {error}"),
                )
            })?;
            start = start.status_rules(rules);
        }
        Ok(start.kill_rest(self.kill_rest).login(self.login))
    }

    /// Adds how to install the agent to the error of a start that did not find it.
    pub(super) fn with_install_hint(&self, app: &App, fault: Fault) -> Fault {
        let ui = self.agent.as_ref().and_then(|name| app.settings.agents.ui(name).ok());
        match ui.and_then(|ui| ui.install).filter(|_| fault.code() == "not_found") {
            Some(install) => fault.and(format_args!("install it with `{install}`")),
            None => fault,
        }
    }
}

fn variable(text: OsString) -> Result<(OsString, OsString), &'static str> {
    let bytes = text.as_bytes();
    let at = bytes
        .iter()
        .position(|&byte| byte == b'=')
        .filter(|&at| at > 0)
        .ok_or("expected NAME=VALUE")?;
    Ok((OsStr::from_bytes(&bytes[..at]).to_owned(), OsStr::from_bytes(&bytes[at + 1..]).to_owned()))
}

fn pattern(text: &str) -> Result<String, HostError> {
    StatusRule::screen(State::Blocked, text).check().map(|()| text.to_owned())
}

fn log_limit(text: &str) -> Result<u64, &'static str> {
    let bytes = text.parse().map(|size: ByteSize| size.as_u64()).ok().filter(|&bytes| bytes > 0);
    bytes.ok_or("a size is at least one byte, and reads like 4096, 512KiB or 64MiB")
}
