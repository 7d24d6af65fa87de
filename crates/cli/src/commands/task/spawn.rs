//! `exeunt task run` and `exeunt task spawn`

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use exeunt_client::attach::{State, TaskId};
use exeunt_client::{Error, Result, TaskRequest};

use super::wait::{Results, WaitArgs};
use super::{PlanArgs, text_or_stdin};
use crate::app::App;
use crate::commands::duration;
use crate::out::note;
use crate::status::Status;
use crate::usage::has_text_with_hyphen;

/// Spawn a task, wait for it, and print its result
///
/// CMD is run once for each turn, with the message on stdin, and its stdout is the result. With --agent or
/// --acp, an agent runs the turns instead. The task's id goes to stderr, for `task wait` to come back to
/// it. Exits as that does.
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  exeunt task run --agent claude --approve prompt --allow 'git status*' 'fix the flaky test'
  git diff | exeunt task run --agent codex --quiet - > review.md
  exeunt task run 'hello' -- tr a-z A-Z")]
pub(crate) struct Run {
    #[command(flatten)]
    request: Request,
    #[command(flatten)]
    waiting: WaitArgs,
}

/// Record a task and print its id. Nothing runs until somebody waits for it
///
/// CMD is run once for each turn, with the message on stdin, and its stdout is the result. With --agent or
/// --acp, an agent runs the turns instead. From inside a turn, this makes a child.
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  exeunt task spawn --wait 'hello' -- tr a-z A-Z
  exeunt task spawn --background --agent claude --approve prompt 'fix the build'
  exeunt task spawn --wait --continue \"$id\" 'now add a test'")]
pub(crate) struct Spawn {
    /// Also wait for it, and exit as `task wait` does
    #[arg(long)]
    wait: bool,
    /// Also have a worker execute it
    #[arg(long, conflicts_with_all = ["wait", "timeout", "quiet"])]
    background: bool,
    #[command(flatten)]
    request: Request,
    #[command(flatten)]
    waiting: WaitArgs,
}

#[derive(Debug, Args)]
struct Request {
    /// Make the spawn safe to retry: the same key, workspace and request give the same task
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    key: Option<String>,
    /// Its workspace [default: this directory, or that of the task which it continues]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// As a child, be neither run, awaited nor cancelled by the parent
    #[arg(long)]
    detached: bool,
    /// Go on with a finished task's conversation. Without CMD, also with its command and options
    #[arg(long = "continue", value_name = "TASK")]
    continues: Option<TaskId>,
    /// Fail it unless it is done so long after now
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    deadline: Option<Duration>,
    #[command(flatten)]
    plan: PlanArgs,
    /// The first message, or - for standard input
    #[arg(allow_hyphen_values = has_text_with_hyphen())]
    prompt: String,
    /// The program and its arguments. No shell is involved
    #[arg(value_name = "CMD", last = true, required_unless_present_any = ["continues", "agent"])]
    command: Vec<String>,
}

impl Run {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let id = self.request.spawn(app).await?;
        note(format_args!("task {id}"));
        self.waiting.outcome(app, id, Results::Stdout).await
    }
}

impl Spawn {
    pub(super) async fn run(self, app @ App { client, out, .. }: &App) -> Result<Status> {
        if !self.wait && self.waiting != WaitArgs::default() {
            return Err(Error::usage("--timeout and --quiet need --wait"));
        }
        let id = self.request.spawn(app).await.map_err(|error| out.id_if_in_doubt(error))?;
        let exists = |error: Error| error.and(format_args!("task {id} is recorded")).about(id);
        if out.is_json { out.json(&client.task(id).await?) } else { out.words(id) }
            .map_err(exists)?;

        if self.background {
            client.execute_in_background(id).await.map_err(exists)?;
        } else if self.wait {
            return self.waiting.outcome(app, id, Results::Stderr).await;
        } else if io::stderr().is_terminal() && !out.is_json {
            // A key may have given a task that is under way, or over.
            if client.task(id).await.is_ok_and(|task| task.status.state == State::Resumable) {
                note(format_args!("nothing runs yet; `exeunt task wait {id}` runs it"));
            }
        }
        Ok(Status::DONE)
    }
}

impl Request {
    async fn spawn(self, app: &App) -> Result<TaskId> {
        let Self { key, cwd, detached, continues, deadline, .. } = self;
        let plan = self.plan.into_options(self.command);
        if self.prompt == "-" {
            // An unknown agent is refused before anybody has typed a prompt for it.
            plan.check(&app.client.settings().agents)?;
        }
        let prompt = text_or_stdin(self.prompt).await?;
        let request = TaskRequest { prompt, plan, key, cwd, detached, continues, deadline };
        app.client.spawn_task(&request).await
    }
}
