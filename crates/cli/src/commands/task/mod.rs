//! `exeunt task`

mod control;
mod plan;
mod read;
mod spawn;
mod transcript;
mod user;
mod wait;
mod words;

use clap::Args;
use exeunt_client::attach::limits::MESSAGE_BYTES;
use exeunt_client::{Client, Error, ErrorCode, Result, Scope, TaskFilter, TaskRef, TaskTarget};
use exeunt_exit_evidence::Name;

pub(super) use self::plan::PlanArgs;
pub(super) use self::spawn::PlacementArgs;
pub(super) use self::transcript::printable;
use super::{label, verbs};
use crate::app::App;
use crate::os;
use crate::out::note;
use crate::status::Status;

/// Durable work in turns, run by a command or an agent, which any process can resume
///
/// A task is files on disk. Waiting for it has it executed, and its turns outlive the waiter.
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  exeunt task run --agent claude --approve prompt 'fix the flaky test'
  id=$(exeunt task spawn --agent opencode 'fix the build')
  exeunt task send \"$id\" 'then run the tests'; exeunt task wait \"$id\"")]
pub(crate) struct Task {
    #[command(subcommand)]
    verb: Verb,
}

verbs! {
    Verb {
        Run(Box<spawn::Run>),
        Spawn(Box<spawn::Spawn>),
        Wait(wait::Wait),
        #[command(flatten)]
        Steering(control::Steering),
        #[command(flatten)]
        Reading(read::Reading),
        #[command(flatten)]
        History(control::History),
    }
}

impl Task {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        self.verb.run(app).await
    }
}

#[derive(Debug, Args)]
pub(crate) struct TaskArg {
    /// A name, an id or the start of one, with HOST/ in front if it is on another machine
    #[arg(value_name = "TASK")]
    task: TaskTarget,
    /// The host that it is on
    #[arg(long, value_name = "HOST")]
    on: Option<Name>,
}

impl TaskArg {
    fn target(&self) -> Result<TaskTarget> {
        self.task.clone().on(self.on.as_ref())
    }

    async fn resolve(&self, client: &Client) -> Result<TaskRef> {
        client.resolve_task(&self.target()?).await
    }
}

#[derive(Debug, Args)]
pub(crate) struct TasksArg {
    /// Names, ids or the starts of ids, with HOST/ in front if they are on another machine
    #[arg(value_name = "TASK", required_unless_present = "label")]
    tasks: Vec<TaskTarget>,
    /// In their place, every task that has this label
    #[arg(long, value_name = "K=V", value_parser = label, conflicts_with = "tasks")]
    label: Vec<(String, String)>,
    /// The host that they are on
    #[arg(long, value_name = "HOST")]
    on: Option<Name>,
}

impl TasksArg {
    /// All are resolved before any is acted on, which could change what a name means.
    async fn resolve(&self, client: &Client) -> Result<Vec<Result<TaskRef>>> {
        if !self.label.is_empty() {
            let filter = TaskFilter { labels: self.label.clone(), ..TaskFilter::default() };
            let listing = client.list_tasks(&Scope::On(self.on.clone()), &filter).await?;
            if listing.tasks.is_empty() {
                note("no task has that label");
            }
            return Ok(listing.tasks.into_iter().map(|task| Ok(task.id)).collect());
        }
        let mut resolved = Vec::new();
        for target in &self.tasks {
            resolved.push(client.resolve_task(&target.clone().on(self.on.as_ref())?).await);
        }
        Ok(resolved)
    }
}

/// Says whose environment something gets that is started again.
pub(super) fn note_environment(what: &str, on: Option<&Name>) {
    let whose = on.map_or("this command".to_owned(), |on| format!("the relay on {on}"));
    note(format_args!("{what} will run with the environment of {whose}, and not the original one"));
}

/// The text itself, or standard input for `-`.
async fn text_or_stdin(text: String) -> Result<String> {
    if text != "-" {
        return Ok(text);
    }
    let bytes = os::read_stdin(MESSAGE_BYTES).await?;
    if bytes.len() > MESSAGE_BYTES {
        let message = format!("standard input has more than the limit of {MESSAGE_BYTES} bytes");
        return Err(Error::new(ErrorCode::MessageTooLong, message));
    }
    String::from_utf8(bytes)
        .map_err(|_| Error::new(ErrorCode::Invalid, "standard input is not UTF-8"))
}
