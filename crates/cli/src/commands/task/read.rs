//! `exeunt task show`, `ls`, `inbox`, `turns`, `logs` and `watch`. None of them executes anything.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::Subcommand;
use exeunt_client::{Result, TaskFilter, TaskOutput, TaskRef};
use exeunt_detached::ignore;

use super::transcript::Transcript;
use super::{TaskArg, words};
use crate::app::App;
use crate::commands::{LabelArgs, ScopeArgs};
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
    /// Print what a task's command has written so far, in every turn and every attempt
    ///
    /// Its stderr goes to stderr. If some of it is no longer held, the status is 3.
    #[command(after_help = "Example:\n  exeunt task logs report 2>&1 | tail")]
    Logs(TaskArg),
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
        /// Only those that have not finished
        #[arg(long)]
        unfinished: bool,
        #[command(flatten)]
        labels: LabelArgs,
        #[command(flatten)]
        scope: ScopeArgs,
    },
}

impl Reading {
    pub(super) async fn run(self, app @ App { client, out, .. }: &App) -> Result<Status> {
        match self {
            Self::Watch { task, no_follow } => {
                watch(app, &task.resolve(client).await?, no_follow).await
            }
            Self::Logs(task) => logs(app, &task.resolve(client).await?).await,
            Self::Inbox(task) => {
                out.list(&client.inbox(&task.resolve(client).await?).await?, words::inbox)
            }
            Self::Turns(task) => {
                out.list(&client.turns(&task.resolve(client).await?).await?, words::turns)
            }
            Self::Show(task) => {
                let task = client.show_task(&task.resolve(client).await?).await?;
                out.say(&task, || words::page(&task))
            }
            Self::Ls { cwd, unfinished, labels, scope } => {
                let filter = TaskFilter { workspace: cwd, unfinished, labels: labels.label };
                let listing = client.list_tasks(&scope.into(), &filter).await?;
                out.list(&listing.tasks, words::listing)?;
                Ok(out.partial(&listing.errors))
            }
        }
    }
}

async fn logs(App { client, out, .. }: &App, task: &TaskRef) -> Result<Status> {
    let print = |piece: TaskOutput| async move {
        match piece.missing {
            Some(0) => out.note_loss("the end of this run's output is not held"),
            Some(bytes) => out.note_loss(format_args!("{bytes} bytes of output are missing here")),
            None if out.is_json => {}
            None if piece.stderr => ignore(io::stderr().write_all(&piece.bytes()), "it is closed"),
            None => out.bulk(piece.bytes()).await?,
        }
        out.json(&piece)
    };
    client.task_output(task, print).await?;
    Ok(if out.has_loss() { Status::UNSURE } else { Status::DONE })
}

async fn watch(app: &App, id: &TaskRef, no_follow: bool) -> Result<Status> {
    let mut journal = app.client.journal(id).await?;
    let mut transcript = Transcript::new(app.out.is_json);
    while !app.out.is_closed() {
        let next = if no_follow { journal.try_next().await } else { journal.next().await };
        let Some(entry) = next? else { break };
        app.out.styled(&transcript.tell(&entry))?;
    }
    app.out.styled(transcript.end_line())?;
    let task = app.client.task(id).await?;
    if task.is_finished() {
        note(task);
    }
    Ok(Status::DONE)
}
