//! `exeunt task spawn`

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use exeunt_attach::{Error, Plan, Spawn, State, TaskId, Tasks};

use super::choices::Choices;
use super::hyphens::has_text_with_hyphen;
use super::json::TaskLine;
use super::wait::{Manner, Results};
use super::{about, background, text_or_stdin};
use crate::app::App;
use crate::commands::duration;
use crate::fault::Fault;
use crate::status::Status;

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
pub(super) struct Running {
    #[command(flatten)]
    request: Request,
    #[command(flatten)]
    manner: Manner,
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
pub(super) struct Spawning {
    /// Also wait for it, and exit as `task wait` does
    #[arg(long)]
    wait: bool,
    /// Also have a worker execute it
    #[arg(long, conflicts_with_all = ["wait", "timeout", "quiet"])]
    background: bool,
    #[command(flatten)]
    request: Request,
    #[command(flatten)]
    manner: Manner,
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
    choices: Choices,
    /// The first message, or - for standard input
    #[arg(allow_hyphen_values = has_text_with_hyphen())]
    prompt: String,
    /// The program and its arguments. No shell is involved
    #[arg(value_name = "CMD", last = true, required_unless_present_any = ["continues", "agent"])]
    command: Vec<String>,
}

impl Running {
    pub(super) async fn run(self, app: &App, tasks: &Tasks) -> Result<Status, Fault> {
        let id = self.request.spawn(app, tasks).await??;
        app.out.note(format_args!("task {id}"));
        self.manner.outcome(app, tasks, id, Results::Stdout).await
    }
}

impl Spawning {
    pub(super) async fn run(self, app: &App, tasks: &Tasks) -> Result<Status, Fault> {
        let (wait, in_background, manner) = (self.wait, self.background, self.manner);
        if !wait && manner != Manner::default() {
            return Err(Fault::usage("--timeout and --quiet need --wait"));
        }
        let spawned = self.request.spawn(app, tasks).await?;
        if let (Err(Error::Unconfirmed { task, .. }), false) = (&spawned, app.out.is_json()) {
            app.out.words(task)?;
        }
        let id = spawned?;
        let exists = |fault: Fault| fault.and(format_args!("task {id} is recorded")).about(id);
        match app.out.is_json() {
            true => app.out.json(&TaskLine::of(&tasks.status(id).await.map_err(about(id))?)),
            false => app.out.words(id),
        }
        .map_err(exists)?;

        if in_background {
            let started = background(app).map_err(exists)?.start(id).await;
            started.map_err(|error| exists(Fault::of_host(None, error)))?;
        } else if wait {
            return manner.outcome(app, tasks, id, Results::Stderr).await;
        } else if io::stderr().is_terminal() && !app.out.is_json() {
            // A key may have given a task that is under way, or over.
            if tasks.status(id).await.is_ok_and(|task| task.state == State::Resumable) {
                app.out.note(format_args!("nothing runs yet; `exeunt task wait {id}` runs it"));
            }
        }
        Ok(Status::DONE)
    }
}

impl Request {
    async fn spawn(mut self, app: &App, tasks: &Tasks) -> Result<Result<TaskId, Error>, Fault> {
        let given = self.choices.base(&app.settings.agents, &self.command)?;
        self.prompt = text_or_stdin(self.prompt).await?;
        let Some(id) = self.continues else {
            let plan = given.ok_or_else(|| Fault::usage("give --agent or CMD"))?;
            return Ok(tasks.spawn(self.request(plan, ".".into())).await);
        };
        let after = |source: exeunt_attach::Status| {
            self.request(given.clone().unwrap_or(source.plan), source.workspace)
        };
        let mut refusal = match tasks.status(id).await {
            Ok(source) => return Ok(tasks.spawn(after(source)).await),
            Err(error @ Error::NotFound(_)) if self.key.is_some() => error,
            Err(error) => return Err(about(id)(error)),
        };
        // This may be a retry, and then the first attempt's task has what the source had.
        for sequel in tasks.list().await?.tasks.into_iter().filter(|it| it.continues == Some(id)) {
            match tasks.spawn(after(sequel)).await {
                Ok(earlier) => return Ok(Ok(earlier)),
                Err(Error::NotFound(_)) => {}
                Err(error) => refusal = error,
            }
        }
        Err(about(id)(refusal))
    }

    fn request(&self, plan: Plan, workspace: PathBuf) -> Spawn {
        let plan = self.choices.clone().over(plan);
        let mut spawn = Spawn::new(&self.prompt, plan, self.cwd.clone().unwrap_or(workspace));
        spawn = self.key.iter().fold(spawn, Spawn::key);
        spawn = self.continues.into_iter().fold(spawn, Spawn::continuing);
        spawn = self.deadline.into_iter().fold(spawn, Spawn::deadline);
        if self.detached { spawn.detached() } else { spawn }
    }
}
