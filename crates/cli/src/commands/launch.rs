//! The options that describe a worker, for every verb that starts one.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::Args;
use clap::builder::{OsStringValueParser, TypedValueParser};
use exeunt_client::{Io, Launch};
use exeunt_exit_evidence::Name;
use exeunt_host::{HostError, StatusRule};
use exeunt_screen::{Appearance, Size, State};

use super::{WorktreeArgs, duration, label};
use crate::os;

#[derive(Debug, Args)]
pub(crate) struct LaunchArgs {
    /// Run that agent's terminal UI: claude, codex, gemini, opencode, or one from the settings
    #[arg(long, value_name = "NAME", conflicts_with_all = ["pipe", "stdin", "stdin_file"])]
    agent: Option<String>,
    /// What to call it [default: made from the program's name]
    #[arg(long)]
    name: Option<Name>,
    /// Make the start safe to retry: the same key and command give the same worker
    #[arg(long)]
    key: Option<OsString>,
    /// Run it on that host
    #[arg(long, value_name = "HOST")]
    on: Option<Name>,
    /// Give it the variables, PATH among them, that your shell's start-up files export
    #[arg(long)]
    login: bool,
    /// Its working directory [default: this one, or the home on another host]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    #[command(flatten)]
    worktree: WorktreeArgs,
    /// Set a variable for it
    #[arg(long, value_name = "K=V", value_parser = OsStringValueParser::new().try_map(variable))]
    env: Vec<(OsString, OsString)>,
    /// Label it, for `ls --label`
    #[arg(long, value_name = "K=V", value_parser = label)]
    label: Vec<(String, String)>,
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
    stdin_file: Option<PathBuf>,
    /// Keep only the newest SIZE of its output [default: 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = byte_size)]
    log_limit: Option<u64>,
    /// Stop it once it has run for that long
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    max_time: Option<Duration>,
    /// The time between asking and killing when its time is up [default: 5s]
    #[arg(long, value_name = "DURATION", value_parser = duration, requires = "max_time")]
    grace: Option<Duration>,
    /// Limit the memory of it and all that it starts. Refused without a systemd scope that can do that
    #[arg(long, value_name = "SIZE", value_parser = byte_size)]
    memory: Option<u64>,
    /// When it exits, kill whatever it leaves running
    #[arg(long)]
    kill_rest: bool,
    /// Infer the status `blocked` while its title or its screen matches. \z is the end of the screen
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true, value_parser = pattern, conflicts_with_all = ["pipe", "stdin", "stdin_file"])]
    blocked_when: Vec<String>,
    /// The program and its arguments. No shell is involved. With --agent, more arguments for that
    #[arg(value_name = "CMD", required_unless_present = "agent", trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl LaunchArgs {
    /// Whether an option needs the worker to have a terminal, even where we have none.
    pub(super) fn needs_pty(&self) -> bool {
        self.pty || self.size.is_some() || self.agent.is_some() || !self.blocked_when.is_empty()
    }

    /// The worker gets a terminal unless an option asks for pipes.
    pub(super) fn into_launch(self, remove: bool) -> Launch {
        let io = match self.stdin_file {
            Some(file) => Io::PipesFrom(file),
            None if self.stdin => Io::OpenPipes,
            None if self.pipe => Io::Pipes,
            None => Io::Pty(self.size.or_else(os::terminal_size).unwrap_or_default()),
        };
        Launch {
            command: self.command,
            agent: self.agent,
            name: self.name,
            key: self.key,
            on: self.on,
            login: self.login,
            cwd: self.cwd,
            worktree: self.worktree.into_request(),
            env: self.env,
            labels: self.label,
            io,
            appearance: Appearance::default(),
            log_limit: self.log_limit,
            max_time: self.max_time,
            grace: self.grace,
            memory: self.memory,
            kill_rest: self.kill_rest,
            blocked_when: self.blocked_when,
            remove,
        }
    }
}

fn variable(text: OsString) -> Result<(OsString, OsString), &'static str> {
    let bytes = text.as_bytes();
    let at = bytes.iter().position(|&byte| byte == b'=');
    let at = at.filter(|&at| at > 0).ok_or("expected NAME=VALUE")?;
    Ok((OsStr::from_bytes(&bytes[..at]).to_owned(), OsStr::from_bytes(&bytes[at + 1..]).to_owned()))
}

fn pattern(text: &str) -> Result<String, HostError> {
    StatusRule::screen(State::Blocked, text).check().map(|()| text.to_owned())
}

fn byte_size(text: &str) -> Result<u64, &'static str> {
    let bytes = text.parse().map(|size: ByteSize| size.as_u64()).ok().filter(|&bytes| bytes > 0);
    bytes.ok_or("a size is at least one byte, and reads like 4096, 512KiB or 64MiB")
}
