//! The verbs. Each has its arguments, its help and its wiring in one file.

mod attach;
mod console;
mod doctor;
mod events;
mod launch;
mod ledger;
mod logs;
mod look;
mod manual;
mod remote;
mod run;
mod schema;
mod screen;
mod send;
mod stop;
pub(crate) mod task;
mod turn;
mod wait;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

pub(crate) use self::ledger::Settled;
use crate::app::App;
use crate::fault::Fault;
use crate::out::Out;
use crate::status::{Convention, Status};

/// Runs commands that outlive their client, and says truthfully how each ended
#[derive(Debug, Parser)]
#[command(
    version,
    max_term_width = 100,
    after_help = "\
A WORKER is a name, which stands for its newest run, or an id as `run -d` prints it.
One on another machine has HOST/ in front.

Example:
  id=$(exeunt run -d --name build -- cargo build)
  exeunt wait \"$id\"; exeunt logs \"$id\"; exeunt rm \"$id\""
)]
pub(crate) struct Cli {
    /// Report as JSON, one object a line
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,
    #[command(subcommand)]
    pub verb: Verb,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Verb {
    #[command(flatten)]
    Command(Command),
    #[command(flatten)]
    Aid(Aid),
}

/// The verbs that work even where the settings or the state directory do not.
#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub(crate) enum Aid {
    Doctor(doctor::Doctor),
    Completions(manual::Completions),
    Man(manual::Man),
    Schema(schema::Schema),
}

impl Cli {
    /// Builds only the verb that is named, unless there is help to show. That lists the summaries,
    /// which are not known until each verb is built.
    pub(crate) fn from_arguments() -> Result<Self, clap::Error> {
        Self::try_parse().or_else(|_without_summaries| {
            let mut whole = Self::command();
            whole.build();
            Self::from_arg_matches(&whole.try_get_matches()?)
        })
    }
}

impl Verb {
    pub(crate) fn convention(&self) -> Convention {
        match self {
            Self::Command(command) => command.convention(),
            Self::Aid(_) => Convention::PLAIN,
        }
    }
}

impl Aid {
    pub(crate) async fn run(self, out: &Out) -> Result<Status, Fault> {
        match self {
            Self::Doctor(aid) => aid.run(out).await,
            Self::Completions(aid) => aid.run(out),
            Self::Man(aid) => aid.run(),
            Self::Schema(aid) => aid.run(out),
        }
    }
}

#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    Run(Box<run::Run>),
    Wait(wait::Wait),
    Status(look::Inspect),
    Ls(look::List),
    Logs(logs::Logs),
    Stop(stop::Stop),
    Signal(stop::Kill),
    Rm(stop::Remove),
    Attach(attach::Attach),
    Screen(screen::Show),
    Resize(screen::Resize),
    Send(send::Text),
    Keys(send::Keys),
    Events(events::Events),
    Host(remote::Manage),
    Relay(remote::Serve),
    Dispatch(Box<ledger::Dispatching>),
    Recover(ledger::Recover),
    Ledger(ledger::Ledger),
    Task(task::Task),
    Console(Box<console::Console>),
}

impl Command {
    fn convention(&self) -> Convention {
        match self {
            Self::Run(run) => run.convention(),
            Self::Wait(wait) => wait.convention(),
            Self::Attach(_) => Convention::SHELL,
            Self::Send(send::Text { wait: true, .. })
            | Self::Keys(send::Keys { wait: true, .. }) => Convention::MATCH,
            _ => Convention::PLAIN,
        }
    }

    /// The fault to end with where the settings or the state directory cannot be used.
    pub(crate) fn refuse(&self, out: &Out, fault: Fault) -> Fault {
        match self {
            Self::Relay(_) => remote::Serve::refuse(out, fault),
            _ => fault,
        }
    }

    pub(crate) async fn run(self, app: &App) -> Result<Status, Fault> {
        match self {
            Self::Run(command) => command.run(app).await,
            Self::Wait(command) => command.run(app).await,
            Self::Status(command) => command.run(app).await,
            Self::Ls(command) => command.run(app).await,
            Self::Logs(command) => command.run(app).await,
            Self::Stop(command) => command.run(app).await,
            Self::Signal(command) => command.run(app).await,
            Self::Rm(command) => command.run(app).await,
            Self::Attach(command) => command.run(app).await,
            Self::Screen(command) => command.run(app).await,
            Self::Resize(command) => command.run(app).await,
            Self::Send(command) => command.run(app).await,
            Self::Keys(command) => command.run(app).await,
            Self::Events(command) => command.run(app).await,
            Self::Host(command) => command.run(app).await,
            Self::Relay(command) => command.run(app).await,
            Self::Dispatch(command) => command.run(app).await,
            Self::Recover(command) => command.run(app).await,
            Self::Ledger(command) => command.run(app).await,
            Self::Task(command) => command.run(app).await,
            Self::Console(command) => command.run(app).await,
        }
    }
}

/// Parses `KEY=VALUE`.
fn label(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("expected KEY=VALUE")
}

/// Parses `500ms`, `30s`, `2h` and the like.
fn duration(text: &str) -> Result<std::time::Duration, String> {
    humantime::parse_duration(text)
        .map_err(|why| format!("{why}; a duration reads like 500ms, 30s or 2h"))
}
