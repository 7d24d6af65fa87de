//! `exeunt task spawn`

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, ValueEnum};
use exeunt_attach::{Approve, Error, Plan, Spawn, TaskId, Tasks};
use exeunt_executors::{AcpExecutor, CommandExecutor};

use super::json::TaskLine;
use super::wait::{Manner, Results};
use super::{about, background, text_or_stdin};
use crate::app::App;
use crate::commands::{duration, label};
use crate::fault::Fault;
use crate::status::Status;

/// Record a task and print its id. Nothing runs until somebody waits for it
///
/// CMD is run once for each turn, with the message on stdin, and its stdout is the result. With --acp
/// it is an agent that speaks the Agent Client Protocol. From inside a turn, this makes a child.
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  exeunt task spawn --wait 'hello' -- tr a-z A-Z
  exeunt task spawn --background --acp --approve prompt 'fix the build' -- opencode acp
  exeunt task spawn --wait --continue \"$id\" 'now add a test'")]
pub(super) struct Spawning {
    /// Also execute it, and exit as `task wait` does
    #[arg(long)]
    wait: bool,
    /// Also execute it, in a worker
    #[arg(long, conflicts_with_all = ["wait", "timeout", "quiet"])]
    background: bool,
    /// CMD is an agent that speaks the Agent Client Protocol on stdin and stdout
    #[arg(long, requires = "command")]
    acp: bool,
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
    #[command(flatten)]
    manner: Manner,
    /// The first message, or - for standard input
    prompt: String,
    /// The program and its arguments. No shell is involved
    #[arg(value_name = "CMD", last = true, required_unless_present = "continues")]
    command: Vec<String>,
}

#[derive(Debug, Clone, Args)]
pub(crate) struct Choices {
    /// Who answers an agent's requests for permission [default: never]
    #[arg(long, value_name = "MODE")]
    approve: Option<Approving>,
    /// End a turn that makes more tool calls than this
    #[arg(long, value_name = "N")]
    tool_budget: Option<u64>,
    /// End a turn that uses more tokens than this
    #[arg(long, value_name = "N")]
    token_budget: Option<u64>,
    /// The agent's model
    #[arg(long)]
    model: Option<String>,
    /// How hard the model is to think
    #[arg(long)]
    effort: Option<String>,
    /// The agent's mode
    #[arg(long)]
    mode: Option<String>,
    /// Added to the agent's own system prompt
    #[arg(long, value_name = "TEXT")]
    system_prompt: Option<String>,
    /// Any other option of the agent. It is stored, so it must be no secret
    #[arg(long, value_name = "K=V", value_parser = label)]
    option: Vec<(String, String)>,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Approving {
    /// Deny each
    Never,
    /// Allow each
    Always,
    /// Ask on the terminal, or wait for `task answer`
    Prompt,
}

impl Choices {
    pub(crate) fn over(self, mut plan: Plan) -> Plan {
        plan.approve = self.approve.map_or(plan.approve, |mode| match mode {
            Approving::Never => Approve::Never,
            Approving::Always => Approve::Always,
            Approving::Prompt => Approve::Prompt,
        });
        plan.tool_budget = self.tool_budget.or(plan.tool_budget);
        plan.token_budget = self.token_budget.or(plan.token_budget);
        let named = [
            (Plan::MODEL, self.model),
            (Plan::EFFORT, self.effort),
            (Plan::MODE, self.mode),
            (Plan::SYSTEM_PROMPT, self.system_prompt),
        ];
        plan.options.extend(self.option);
        plan.options
            .extend(named.into_iter().filter_map(|(key, value)| Some((key.into(), value?))));
        plan
    }
}

impl Spawning {
    pub(super) async fn run(self, app: &App, tasks: &Tasks) -> Result<Status, Fault> {
        let (wait, in_background, manner) = (self.wait, self.background, self.manner);
        if !wait && manner != Manner::default() {
            return Err(Fault::usage("--timeout and --quiet need --wait"));
        }
        let spawned = self.spawn(tasks).await?;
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
        }
        if wait { manner.outcome(app, tasks, id, Results::Stderr).await } else { Ok(Status::DONE) }
    }

    async fn spawn(mut self, tasks: &Tasks) -> Result<Result<TaskId, Error>, Fault> {
        self.prompt = text_or_stdin(self.prompt).await?;
        let Some(id) = self.continues else { return Ok(tasks.spawn(self.request(None)).await) };
        let mut refusal = match tasks.status(id).await {
            Ok(source) => return Ok(tasks.spawn(self.request(Some(source))).await),
            Err(error @ Error::NotFound(_)) if self.key.is_some() => error,
            Err(error) => return Err(about(id)(error)),
        };
        // This may be a retry, and then the first attempt's task has what the source had.
        for sequel in tasks.list().await?.tasks.into_iter().filter(|it| it.continues == Some(id)) {
            match tasks.spawn(self.request(Some(sequel))).await {
                Ok(earlier) => return Ok(Ok(earlier)),
                Err(Error::NotFound(_)) => {}
                Err(error) => refusal = error,
            }
        }
        Err(about(id)(refusal))
    }

    fn request(&self, source: Option<exeunt_attach::Status>) -> Spawn {
        let (inherited, workspace) = match source {
            Some(source) => {
                (Some(source.plan).filter(|_| self.command.is_empty()), source.workspace)
            }
            None => (None, ".".into()),
        };
        let plan = self.choices.clone().over(match inherited {
            Some(plan) => plan,
            None if self.acp => AcpExecutor::plan(&self.command),
            None => CommandExecutor::plan(&self.command),
        });
        let mut spawn = Spawn::new(&self.prompt, plan, self.cwd.clone().unwrap_or(workspace));
        spawn = self.key.iter().fold(spawn, Spawn::key);
        spawn = self.continues.into_iter().fold(spawn, Spawn::continuing);
        spawn = self.deadline.into_iter().fold(spawn, Spawn::deadline);
        if self.detached { spawn.detached() } else { spawn }
    }
}
