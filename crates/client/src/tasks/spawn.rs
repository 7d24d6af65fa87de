//! Spawning a task.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use exeunt_attach::{Allow, Approve, Error as TaskError, Plan, Spawn, Status, TaskId};
use exeunt_executors::{AcpExecutor, CommandExecutor, Presets};

use super::about;
use crate::{Client, Error, Result};

/// A task to be spawned.
#[derive(Debug, Clone, Default)]
pub struct TaskRequest {
    /// Its first message.
    pub prompt: String,
    /// What runs its turns, and how.
    pub plan: PlanOptions,
    /// Makes the spawn safe to repeat: the same key, workspace and request give the same task.
    pub key: Option<String>,
    /// Its workspace. The default is our directory, or that of the task which it continues.
    pub cwd: Option<PathBuf>,
    /// As a child, it is neither run, awaited nor cancelled by its parent.
    pub detached: bool,
    /// Goes on with that finished task's conversation, and with its plan unless a command or an agent is given.
    pub continues: Option<TaskId>,
    /// Fails it unless it is done this long after the spawn.
    pub deadline: Option<Duration>,
}

/// What runs a task's turns, and how. What is left empty stays as it is in a task that is continued.
#[derive(Debug, Clone, Default)]
pub struct PlanOptions {
    /// The program and its arguments, or more arguments for the agent. No shell is involved.
    pub command: Vec<String>,
    /// The agent that has this preset.
    pub agent: Option<String>,
    /// The command is an agent that speaks the Agent Client Protocol.
    pub acp: bool,
    /// Who answers the agent's requests for permission.
    pub approve: Option<Approve>,
    /// The calls that are allowed without a question.
    pub allow: Vec<Allow>,
    /// The agent's method of logging in.
    pub auth: Option<String>,
    /// The absolute paths of files that list MCP servers.
    pub mcp: Vec<PathBuf>,
    /// The most tool calls in one turn.
    pub tool_budget: Option<u64>,
    /// The most tokens in one turn.
    pub token_budget: Option<u64>,
    /// The agent's options, such as [`Plan::MODEL`]. They are stored, so none may be a secret.
    pub options: BTreeMap<String, String>,
}

impl PlanOptions {
    /// Refuses an agent that no preset can run, as a spawn would.
    pub fn check(&self, presets: &Presets) -> Result<()> {
        self.bare_plan(presets).map(drop)
    }

    /// The plan that runs the agent or the command, before any other option. `None` if neither is given.
    fn bare_plan(&self, presets: &Presets) -> Result<Option<Plan>> {
        Ok(match &self.agent {
            Some(name) => Some(presets.plan(name, &self.command)?),
            None if self.command.is_empty() => None,
            None if self.acp => Some(AcpExecutor::plan(&self.command)),
            None => Some(CommandExecutor::plan(&self.command)),
        })
    }

    /// The plan, with the options that were given in place of its own.
    pub(super) fn over(&self, mut plan: Plan) -> Plan {
        if !self.allow.is_empty() {
            plan.allow.clone_from(&self.allow);
        }
        if !self.mcp.is_empty() {
            plan.mcp.clone_from(&self.mcp);
        }
        plan.approve = self.approve.unwrap_or(plan.approve);
        plan.auth = self.auth.clone().or(plan.auth);
        plan.tool_budget = self.tool_budget.or(plan.tool_budget);
        plan.token_budget = self.token_budget.or(plan.token_budget);
        plan.options.extend(self.options.clone());
        plan
    }
}

impl TaskRequest {
    fn to_spawn(&self, plan: Plan, workspace: PathBuf) -> Spawn {
        let workspace = self.cwd.clone().unwrap_or(workspace);
        let mut spawn = Spawn::new(&self.prompt, self.plan.over(plan), workspace);
        if let Some(key) = &self.key {
            spawn = spawn.key(key);
        }
        if let Some(source) = self.continues {
            spawn = spawn.continuing(source);
        }
        if let Some(deadline) = self.deadline {
            spawn = spawn.deadline(deadline);
        }
        if self.detached { spawn.detached() } else { spawn }
    }
}

impl Client {
    /// Records a task. Nothing runs until somebody [waits](Self::wait_for_task) for it.
    ///
    /// After [`Unconfirmed`](crate::ErrorCode::Unconfirmed) the task in the error's id exists.
    pub async fn spawn_task(&self, request: &TaskRequest) -> Result<TaskId> {
        let (tasks, given) =
            (self.tasks().await?, request.plan.bare_plan(&self.settings().agents)?);
        let Some(id) = request.continues else {
            let plan = given.ok_or_else(|| Error::usage("give an agent or a command"))?;
            return Ok(tasks.spawn(request.to_spawn(plan, ".".into())).await?);
        };
        let after = |source: Status| {
            request.to_spawn(given.clone().unwrap_or(source.plan), source.workspace)
        };
        let mut refusal = match tasks.status(id).await {
            Ok(source) => return Ok(tasks.spawn(after(source)).await?),
            Err(error @ TaskError::NotFound(_)) if request.key.is_some() => error,
            Err(error) => return Err(about(id)(error)),
        };
        // This may be a retry, and then the first attempt's task has what the source had.
        for sequel in tasks.list().await?.tasks.into_iter().filter(|it| it.continues == Some(id)) {
            match tasks.spawn(after(sequel)).await {
                Ok(earlier) => return Ok(earlier),
                Err(TaskError::NotFound(_)) => {}
                Err(error) => refusal = error,
            }
        }
        Err(about(id)(refusal))
    }

    /// The plan of a conversation that a person attends, or `None` if neither an agent nor a command is given.
    ///
    /// Unless the options say otherwise it asks for permission, and has the model that was
    /// [last chosen](Self::remember_model) for that agent.
    pub async fn attended_plan(&self, options: &PlanOptions) -> Result<Option<Plan>> {
        let Some(mut plan) = options.bare_plan(&self.settings().agents)? else { return Ok(None) };
        plan.approve = Approve::Prompt;
        plan.options.extend(self.remembered_model(&plan).await?.map(|it| (Plan::MODEL.into(), it)));
        Ok(Some(options.over(plan)))
    }
}
