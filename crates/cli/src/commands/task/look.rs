//! `exeunt task show`, `ls`, `inbox`, `turns` and `watch`. None of them executes anything.

use std::fs;
use std::path::PathBuf;

use clap::Args;
use exeunt_attach::{Cursor, Error, Tasks};

use super::json::{MessageLine, TaskLine, TurnLine};
use super::transcript::Transcript;
use super::{Named, about, words};
use crate::app::App;
use crate::fault::Fault;
use crate::status::{Convention, Status};

/// Say where a task stands, with its open questions, what its tools did, and its children
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt task show --json \"$id\" | jq -r .state")]
pub(super) struct Show {
    #[command(flatten)]
    task: Named,
}

impl Show {
    pub(super) async fn run(self, app: &App, tasks: &Tasks) -> Result<Status, Fault> {
        let id = self.task.id;
        let status = tasks.status(id).await.map_err(about(id))?;
        let children = tasks.children(id).await.map_err(about(id))?;
        let audit = tasks.audit(id).await.map_err(about(id))?;
        let line = TaskLine::of(&status).in_full(&children, &audit);
        app.out.say(&line, || words::page(&status, &children, &audit))?;
        Ok(Status::DONE)
    }
}

/// List the tasks, oldest first. Each that cannot be read is named, and the status is then 3
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt task ls --unfinished --cwd .")]
pub(super) struct List {
    /// Only those of that workspace
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Only those that are running or resumable
    #[arg(long)]
    unfinished: bool,
}

impl List {
    pub(super) async fn run(self, app: &App, tasks: &Tasks) -> Result<Status, Fault> {
        let canonical = |path: PathBuf| {
            fs::canonicalize(&path).map_err(|source| Error::Workspace { path, source })
        };
        let workspace = self.cwd.map(canonical).transpose()?;
        let mut listing = tasks.list().await?;
        listing.tasks.retain(|task| {
            workspace.as_ref().is_none_or(|wanted| *wanted == task.workspace)
                && !(self.unfinished && task.outcome.is_some())
        });
        if app.out.is_json() {
            app.out.json_lines(listing.tasks.iter().map(TaskLine::of))?;
        } else if !listing.tasks.is_empty() {
            app.out.words(words::listing(&listing.tasks))?;
        }
        let status = if listing.unreadable.is_empty() { Status::DONE } else { Status::UNSURE };
        for (id, error) in listing.unreadable {
            app.out.fault(&about(id)(error), Convention::PLAIN);
        }
        Ok(status)
    }
}

/// List the messages that were sent to a task, and what has become of each
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt task inbox \"$id\"")]
pub(super) struct Inbox {
    #[command(flatten)]
    task: Named,
}

impl Inbox {
    pub(super) async fn run(self, app: &App, tasks: &Tasks) -> Result<Status, Fault> {
        let id = self.task.id;
        let messages = tasks.inbox(id).await.map_err(about(id))?;
        if app.out.is_json() {
            app.out.json_lines(messages.iter().map(|message| MessageLine::of(id, message)))?;
        } else if !messages.is_empty() {
            app.out.words(words::inbox(&messages))?;
        }
        Ok(Status::DONE)
    }
}

/// List the completed turns of a task's conversation, inherited ones included
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt task turns --json \"$id\" | jq -r .result")]
pub(super) struct Turns {
    #[command(flatten)]
    task: Named,
}

impl Turns {
    pub(super) async fn run(self, app: &App, tasks: &Tasks) -> Result<Status, Fault> {
        let turns = tasks.turns(self.task.id).await.map_err(about(self.task.id))?;
        if app.out.is_json() {
            app.out.json_lines(turns.iter().map(TurnLine::of))?;
        } else if !turns.is_empty() {
            app.out.words(words::turns(&turns))?;
        }
        Ok(Status::DONE)
    }
}

/// Replay a task's journal, and follow it until the task has finished. This executes nothing
#[derive(Debug, Args)]
#[command(
    after_help = "Example:\n  exeunt task watch --json \"$id\" | jq 'select(.type == \"tool_ended\")'"
)]
pub(super) struct Watch {
    #[command(flatten)]
    task: Named,
    /// Stop at the end of what has been written
    #[arg(long)]
    no_follow: bool,
}

impl Watch {
    pub(super) async fn run(self, app: &App, tasks: &Tasks) -> Result<Status, Fault> {
        let id = self.task.id;
        let mut journal = tasks.journal(id, Cursor::default()).await.map_err(about(id))?;
        let mut transcript = Transcript::new(app.out.is_json());
        while !app.out.is_closed() {
            let next = if self.no_follow { journal.try_next().await } else { journal.next().await };
            let Some(entry) = next.map_err(about(id))? else { break };
            app.out.styled(&transcript.tell(&entry))?;
        }
        app.out.styled(transcript.end_line())?;
        if let Some(outcome) = tasks.status(id).await.map_err(about(id))?.outcome {
            app.out.note(words::sentence(id, &outcome));
        }
        Ok(Status::DONE)
    }
}
