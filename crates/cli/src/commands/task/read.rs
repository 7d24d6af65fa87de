//! `exeunt task show`, `ls`, `inbox`, `turns` and `watch`. None of them executes anything.

use std::path::PathBuf;

use clap::Args;
use exeunt_client::{Error, Result, TaskFilter};

use super::transcript::Transcript;
use super::{TaskArg, words};
use crate::app::App;
use crate::out::note;
use crate::status::Status;

/// Say where a task stands, with its open questions, what its tools did, and its children
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt task show --json \"$id\" | jq -r .state")]
pub(crate) struct Show {
    #[command(flatten)]
    task: TaskArg,
}

impl Show {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let task = app.client.show_task(self.task.id).await?;
        app.out.say(&task, || words::page(&task))
    }
}

/// List the tasks, oldest first. Each that cannot be read is named, and the status is then 3
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt task ls --unfinished --cwd .")]
pub(crate) struct List {
    /// Only those of that workspace
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Only those that are running or resumable
    #[arg(long)]
    unfinished: bool,
}

impl List {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let filter = TaskFilter { workspace: self.cwd, unfinished: self.unfinished };
        let listing = app.client.list_tasks(&filter).await?;
        app.out.list(&listing.tasks, words::listing)?;
        Ok(app.out.partial(&listing.errors))
    }
}

/// List the messages that were sent to a task, and what has become of each
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt task inbox \"$id\"")]
pub(crate) struct Inbox {
    #[command(flatten)]
    task: TaskArg,
}

impl Inbox {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        app.out.list(&app.client.inbox(self.task.id).await?, words::inbox)
    }
}

/// List the completed turns of a task's conversation, inherited ones included
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt task turns --json \"$id\" | jq -r .result")]
pub(crate) struct Turns {
    #[command(flatten)]
    task: TaskArg,
}

impl Turns {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        app.out.list(&app.client.turns(self.task.id).await?, words::turns)
    }
}

/// Replay a task's journal, and follow it until the task has finished. This executes nothing
#[derive(Debug, Args)]
#[command(
    after_help = "Example:\n  exeunt task watch --json \"$id\" | jq 'select(.type == \"tool_ended\")'"
)]
pub(crate) struct Watch {
    #[command(flatten)]
    task: TaskArg,
    /// Stop at the end of what has been written
    #[arg(long)]
    no_follow: bool,
}

impl Watch {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let id = self.task.id;
        let mut journal = app.client.journal(id).await?;
        let mut transcript = Transcript::new(app.out.is_json);
        while !app.out.is_closed() {
            let next = if self.no_follow { journal.try_next().await } else { journal.next().await };
            let Some(entry) = next.map_err(|error| Error::from(error).about(id))? else { break };
            app.out.styled(&transcript.tell(&entry))?;
        }
        app.out.styled(transcript.end_line())?;
        let task = app.client.task(id).await?;
        if task.status.outcome.is_some() {
            note(task);
        }
        Ok(Status::DONE)
    }
}
