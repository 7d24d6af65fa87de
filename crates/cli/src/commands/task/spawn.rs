//! `exeunt task run` and `exeunt task spawn`

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use exeunt_client::attach::{Name as TaskName, State};
use exeunt_client::{Error, Result, TaskReport, TaskRequest, TaskTarget};
use exeunt_exit_evidence::Name;

use super::wait::{Results, WaitArgs};
use super::{PlanArgs, text_or_stdin};
use crate::app::App;
use crate::commands::pod::interruptibly;
use crate::commands::{WorktreeArgs, duration, label};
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

/// Record a task and print its id. Unless it is queued or for the background, nothing runs until somebody waits
///
/// CMD is run once for each turn, with the message on stdin, and its stdout is the result. With --agent or
/// --acp, an agent runs the turns instead. From inside a turn, this makes a child.
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  exeunt task spawn --wait 'hello' -- tr a-z A-Z
  exeunt task spawn --background --agent claude --approve prompt 'fix the build'
  exeunt task spawn --agent claude --name auth --worktree auth --group agents - <auth.md
  exeunt task spawn --name report --needs auth,search -- ./report
  exeunt task spawn --wait --continue \"$id\" 'now add a test'")]
pub(crate) struct Spawn {
    /// Also wait for it, and exit as `task wait` does
    #[arg(long)]
    wait: bool,
    /// Also have a worker execute it. --group and --needs imply this
    #[arg(long, conflicts_with_all = ["wait", "timeout", "quiet"])]
    background: bool,
    #[command(flatten)]
    request: Request,
    #[command(flatten)]
    waiting: WaitArgs,
}

#[derive(Debug, Args)]
pub(crate) struct PlacementArgs {
    /// What to call it. The name then means this task, and no older one
    #[arg(long)]
    name: Option<TaskName>,
    /// Label it, for the verbs that take --label
    #[arg(long, value_name = "K=V", value_parser = label)]
    label: Vec<(String, String)>,
    /// Keep it and run it on that host
    #[arg(long, value_name = "HOST")]
    on: Option<Name>,
    /// Its workspace [default: this directory, the home on another host, or that of the task which it continues]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    #[command(flatten)]
    worktree: WorktreeArgs,
    /// Queue it for a slot in that group, which `group set` has made
    #[arg(long)]
    group: Option<TaskName>,
    /// In its group, a higher number goes first [default: 0]
    #[arg(long, value_name = "N", requires = "group", allow_negative_numbers = true)]
    priority: Option<i32>,
    /// Allow up to N more attempts at turns that fail, each after a pause that doubles from 1s
    #[arg(long, value_name = "N")]
    retry: Option<u32>,
}

impl PlacementArgs {
    pub(crate) fn into_request(self) -> TaskRequest {
        let Self { name, label: labels, on, cwd, worktree, group, priority, retry: retries } = self;
        let worktree = worktree.into_request();
        TaskRequest {
            name,
            labels,
            on,
            cwd,
            worktree,
            group,
            priority,
            retries,
            ..TaskRequest::default()
        }
    }
}

#[derive(Debug, Args)]
struct Request {
    /// Make the spawn safe to retry: the same key, workspace and request give the same task
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    key: Option<String>,
    #[command(flatten)]
    placement: PlacementArgs,
    /// Wait until those tasks of the same host have succeeded. If one does not, fail without running
    #[arg(long, value_name = "TASK,...", value_delimiter = ',')]
    needs: Vec<TaskTarget>,
    /// As a child, be neither run, awaited nor cancelled by the parent
    #[arg(long)]
    detached: bool,
    /// Go on with a finished task's conversation. Without CMD, also with its command and options
    #[arg(long = "continue", value_name = "TASK")]
    continues: Option<TaskTarget>,
    /// Fail it unless it is done so long after now
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    deadline: Option<Duration>,
    #[command(flatten)]
    plan: PlanArgs,
    /// The first message, or - for standard input. A command needs none
    #[arg(allow_hyphen_values = has_text_with_hyphen())]
    prompt: Option<String>,
    /// The program and its arguments. No shell is involved
    #[arg(value_name = "CMD", last = true, required_unless_present_any = ["continues", "agent"])]
    command: Vec<String>,
}

impl Run {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let task = spawn(app, &self.request.complete(app, false).await?).await?;
        note(format_args!("task {}", task.id));
        self.waiting.outcome(app, &task.id, Results::Stdout).await
    }
}

impl Spawn {
    pub(super) async fn run(self, app @ App { out, .. }: &App) -> Result<Status> {
        if !self.wait && self.waiting != WaitArgs::default() {
            return Err(Error::usage("--timeout and --quiet need --wait"));
        }
        let request = self.request.complete(app, self.background).await?;
        // A signal that has once been caught would not end the wait.
        let on = request.on.as_ref().filter(|_| !self.wait);
        let spawned = interruptibly(app, on, spawn(app, &request)).await;
        let task = spawned.map_err(|error| out.id_if_in_doubt(error))?;
        let id = &task.id;
        let exists = |error: Error| error.and(format_args!("task {id} is recorded")).about(id);
        out.say(&task, || id).map_err(exists)?;

        // A key may have given a task that is under way, or over.
        let is_idle = task.state == State::Resumable && !task.is_awaited;
        if self.wait {
            return self.waiting.outcome(app, id, Results::Stderr).await;
        } else if is_idle && io::stderr().is_terminal() && !out.is_json {
            note(format_args!("nothing runs yet; `exeunt task wait {id}` runs it"));
        }
        Ok(Status::DONE)
    }
}

async fn spawn(app: &App, request: &TaskRequest) -> Result<TaskReport> {
    app.terminal.progress("spawning", app.client.spawn_task(request)).await
}

impl Request {
    async fn complete(self, app: &App, background: bool) -> Result<TaskRequest> {
        let Self { key, detached, continues, deadline, needs, .. } = self;
        let (plan, placed) = (self.plan.into_options(self.command), self.placement.into_request());
        if self.prompt.as_deref() == Some("-") && placed.on.is_none() {
            // An unknown agent is refused before anybody has typed a prompt for it.
            plan.check(&app.client.settings().agents)?;
        }
        let prompt = match self.prompt {
            Some(text) => Some(text_or_stdin(text).await?),
            None => None,
        };
        Ok(TaskRequest {
            prompt,
            plan,
            key,
            detached,
            continues,
            deadline,
            needs,
            background,
            ..placed
        })
    }
}
