//! `exeunt task fork` and `exeunt task rewind`

use clap::Args;
use exeunt_attach::{Fork, ForkOutcome, TaskId, Tasks};
use exeunt_detached::describe;

use super::json::ForkLine;
use super::{Named, about};
use crate::app::App;
use crate::fault::Fault;
use crate::status::Status;

/// Copy a conversation into a new, finished task, and print its id
///
/// The source never changes, and no file is rolled back. Exits with 1 if the fork is rejected. With 3,
/// the id that is printed exists despite an error, or may exist: look for it, and do not try again.
#[derive(Debug, Args)]
#[command(after_help = "\
Example:
  exeunt task spawn --wait --continue \"$(exeunt task fork \"$id\" --at 2)\" 'try another way'")]
pub(super) struct Forking {
    #[command(flatten)]
    task: Named,
    /// Keep the turns up to this one, as `task turns` numbers them [default: all]
    #[arg(long, value_name = "TURN")]
    at: Option<u32>,
}

/// Fork a conversation without its last turns
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt task rewind \"$id\" --turns 2")]
pub(super) struct Rewinding {
    #[command(flatten)]
    task: Named,
    /// How many turns to leave out
    #[arg(long, value_name = "N", default_value = "1")]
    turns: u32,
}

impl Forking {
    pub(super) async fn run(self, app: &App, tasks: &Tasks) -> Result<Status, Fault> {
        publish(app, tasks, self.task.id, |fork| self.at.into_iter().fold(fork, Fork::at)).await
    }
}

impl Rewinding {
    pub(super) async fn run(self, app: &App, tasks: &Tasks) -> Result<Status, Fault> {
        publish(app, tasks, self.task.id, |fork| fork.rewound(self.turns)).await
    }
}

async fn publish(
    app: &App,
    tasks: &Tasks,
    source: TaskId,
    place: impl FnOnce(Fork) -> Fork,
) -> Result<Status, Fault> {
    let fork = tasks.fork(place(Fork::of(source).map_err(about(source))?));
    let forked = app.hosts.desk.busy("forking", fork).await;
    let (id, error, status) = match &forked {
        ForkOutcome::Forked { child } => (Some(*child), None, Status::DONE),
        ForkOutcome::Rejected { reason } => (None, Some(reason), Status::FAILED),
        ForkOutcome::PublishedWithError { child: id, error }
        | ForkOutcome::Indeterminate { proposed: id, error } => {
            (Some(*id), Some(error), Status::UNSURE)
        }
    };
    let (outcome, reason) = (forked.name(), error.map(|error| describe(error).to_string()));
    // Said first, so that the id survives a failure to print it.
    app.out.note(format_args!(
        "{outcome}{}{}",
        id.map(|id| format!(": task {id}")).unwrap_or_default(),
        reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default(),
    ));
    if app.out.is_json() {
        app.out.json(&ForkLine { outcome, id, source, reason })?;
    } else if let Some(id) = id {
        app.out.words(id)?;
    }
    Ok(status)
}
