//! `exeunt task show`, `ls`, `inbox`, `turns` and `watch`. None of them executes anything.

use std::path::PathBuf;

use clap::Subcommand;
use exeunt_client::attach::TaskId;
use exeunt_client::{Error, Result, TaskFilter};

use super::transcript::Transcript;
use super::{TaskArg, words};
use crate::app::App;
use crate::out::note;
use crate::status::Status;

#[derive(Debug, Subcommand)]
pub(crate) enum Reading {
    /// Replay a task's journal, and follow it until the task has finished. This executes nothing
    #[command(
        after_help = "Example:\n  exeunt task watch --json \"$id\" | jq 'select(.type == \"tool_ended\")'"
    )]
    Watch {
        #[command(flatten)]
        task: TaskArg,
        /// Stop at the end of what has been written
        #[arg(long)]
        no_follow: bool,
    },
    /// List the messages that were sent to a task, and what has become of each
    #[command(after_help = "Example:\n  exeunt task inbox \"$id\"")]
    Inbox(TaskArg),
    /// List the completed turns of a task's conversation, inherited ones included
    #[command(after_help = "Example:\n  exeunt task turns --json \"$id\" | jq -r .result")]
    Turns(TaskArg),
    /// Say where a task stands, with its open questions, what its tools did, and its children
    #[command(after_help = "Example:\n  exeunt task show --json \"$id\" | jq -r .state")]
    Show(TaskArg),
    /// List the tasks, oldest first. Each that cannot be read is named, and the status is then 3
    #[command(after_help = "Example:\n  exeunt task ls --unfinished --cwd .")]
    Ls {
        /// Only those of that workspace
        #[arg(long, value_name = "DIR")]
        cwd: Option<PathBuf>,
        /// Only those that are running or resumable
        #[arg(long)]
        unfinished: bool,
    },
}

impl Reading {
    pub(super) async fn run(self, app @ App { client, out, .. }: &App) -> Result<Status> {
        match self {
            Self::Watch { task, no_follow } => watch(app, task.id, no_follow).await,
            Self::Inbox(task) => out.list(&client.inbox(task.id).await?, words::inbox),
            Self::Turns(task) => out.list(&client.turns(task.id).await?, words::turns),
            Self::Show(task) => {
                let task = client.show_task(task.id).await?;
                out.say(&task, || words::page(&task))
            }
            Self::Ls { cwd, unfinished } => {
                let listing = client.list_tasks(&TaskFilter { workspace: cwd, unfinished }).await?;
                out.list(&listing.tasks, words::listing)?;
                Ok(out.partial(&listing.errors))
            }
        }
    }
}

async fn watch(app: &App, id: TaskId, no_follow: bool) -> Result<Status> {
    let mut journal = app.client.journal(id).await?;
    let mut transcript = Transcript::new(app.out.is_json);
    while !app.out.is_closed() {
        let next = if no_follow { journal.try_next().await } else { journal.next().await };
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
