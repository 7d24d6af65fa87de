//! The verbs. Each has its arguments, its help and its printing in one place.

mod aids;
mod console;
mod group;
mod host;
mod launch;
mod ledger;
mod logs;
mod notify;
mod pod;
mod read;
mod relay;
mod run;
mod send;
mod serve;
mod stop;
mod targets;
mod task;
mod terminal;
mod wait;
mod work;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use exeunt_client::{Error, Result};

use self::aids::Aid;
use self::targets::{LabelArgs, ScopeArgs, WorkerArg, WorkersArg, WorktreeArgs, combine};
use crate::app::App;
use crate::out::Out;
use crate::status::{Convention, Status};

/// Runs commands that outlive their client, and says truthfully how each ended
#[derive(Debug, Parser)]
#[command(
    version,
    max_term_width = 100,
    after_help = "\
A WORKER is a name, which stands for its newest run, or an id as `run -d` prints it.
A TASK is a name, which stands for its newest task, an id, or the start of one.
Either has HOST/ in front if it is on another machine.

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

/// Declares an enum of verbs, whose `run` is that of the verb's arguments or of its group.
macro_rules! verbs {
    ($(#[$attribute:meta])* $name:ident { $($(#[$flat:meta])? $verb:ident($arguments:ty),)* }) => {
        #[derive(Debug, clap::Subcommand)]
        $(#[$attribute])*
        pub(crate) enum $name { $($(#[$flat])? $verb($arguments),)* }

        impl $name {
            pub(crate) async fn run(self, app: &App) -> Result<Status> {
                match self { $(Self::$verb(verb) => verb.run(app).await,)* }
            }
        }
    };
}
use verbs;

verbs! {
    #[command(defer = true)]
    Command {
        Run(Box<run::Run>),
        Wait(wait::Wait),
        Status(read::Inspect),
        Ls(read::List),
        Logs(logs::Logs),
        #[command(flatten)]
        Stopping(stop::Verb),
        #[command(flatten)]
        Terminal(terminal::Verb),
        Send(send::Text),
        Keys(send::Keys),
        Events(read::Events),
        Host(host::Host),
        Relay(relay::Serve),
        Dispatch(Box<run::Dispatch>),
        Recover(ledger::Recover),
        Ledger(ledger::Ledger),
        Task(task::Task),
        Group(group::Group),
        #[command(flatten)]
        Work(work::Verb),
        #[command(hide = true)]
        Notify(notify::Notify),
        #[command(hide = true)]
        Pod(pod::Pod),
        #[command(flatten)]
        Serve(serve::Verb),
        Console(Box<console::Console>),
    }
}

impl Command {
    pub(crate) fn convention(&self) -> Convention {
        match self {
            Self::Run(run) if !run.detach => Convention::SHELL,
            Self::Wait(wait) => wait.convention(),
            Self::Terminal(terminal::Verb::Attach { .. }) => Convention::SHELL,
            Self::Send(send::Text { wait: true, .. })
            | Self::Keys(send::Keys { wait: true, .. }) => Convention::MATCH,
            _ => Convention::PLAIN,
        }
    }

    /// The verb of `exeunt task` that does for a task what this does for a worker.
    pub(crate) fn for_tasks(&self) -> &'static str {
        match self {
            Self::Wait(_) => "wait",
            Self::Logs(_) => "logs",
            Self::Send(_) | Self::Keys(_) => "send",
            Self::Stopping(stop::Verb::Stop { .. }) => "cancel",
            Self::Stopping(stop::Verb::Signal { .. }) => "interrupt",
            Self::Stopping(stop::Verb::Rm { .. }) => "rm",
            Self::Terminal(_) => "watch",
            Self::Work(_) => "retry",
            _ => "show",
        }
    }

    pub(crate) fn allows_degraded_mode(&self) -> bool {
        matches!(self, Self::Run(run) if run.degraded)
    }

    /// The error to end with where the settings or the state directory cannot be used.
    pub(crate) fn refuse(&self, out: &Out, error: Error) -> Error {
        if let Self::Relay(_) = self { relay::refuse(out, error) } else { error }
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
