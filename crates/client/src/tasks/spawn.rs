//! Spawning a task.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;
use std::time::Duration;

use exeunt_attach::{Allow, Approve, Error as TaskError, Name, Plan, Spawn, Status, TaskId};
use exeunt_executors::{AcpExecutor, CommandExecutor, Presets};
use exeunt_exit_evidence::Name as HostName;
use exeunt_pty_supervisor::Spec;
use serde::{Deserialize, Serialize};

use super::about;
use crate::hosts::unless_local;
use crate::rpc::calls::{CheckPlan, SpawnTask};
use crate::{Client, Error, Result, TaskReport, TaskTarget, WorktreeRequest};

/// A task to be spawned. Its paths are its host's.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TaskRequest {
    /// Its first message. A command needs none, and its input is then empty.
    pub prompt: Option<String>,
    /// What runs its turns, and how.
    pub plan: PlanOptions,
    /// Its host. The default is this machine, or that of the task which it continues.
    #[serde(skip)]
    pub on: Option<HostName>,
    /// Its name.
    pub name: Option<Name>,
    /// Keys and values to find it by.
    pub labels: Vec<(String, String)>,
    /// Makes the spawn safe to repeat: the same key, workspace and request give the same task.
    pub key: Option<String>,
    /// Its workspace. The default is our directory, or the home on another host, or that of the task
    /// which it continues.
    pub cwd: Option<PathBuf>,
    /// Runs it in a new worktree of the repository that that directory is in.
    pub worktree: Option<WorktreeRequest>,
    /// As a child, it is neither run, awaited nor cancelled by its parent.
    pub detached: bool,
    /// Goes on with that finished task's conversation. It has that task's plan, name, labels, group and
    /// retries, unless others are given.
    pub continues: Option<TaskTarget>,
    /// Fails it unless it is done this long after the spawn.
    pub deadline: Option<Duration>,
    /// The group in which it waits for a slot.
    pub group: Option<Name>,
    /// In its group, a higher priority goes first.
    pub priority: Option<i32>,
    /// The tasks of its own host that must succeed first.
    pub needs: Vec<TaskTarget>,
    /// How many times a failed turn is run again.
    pub retries: Option<u32>,
    /// Has it executed in the background. A group, needs or a login imply this.
    pub background: bool,
}

/// What runs a task's turns, and how. What is left empty stays as it is in a task that is continued.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PlanOptions {
    /// A whole plan, which the other fields change unless they give an agent or a command.
    pub base: Option<Plan>,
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
    /// Gives it the variables that the user's shell exports at a login.
    pub login: bool,
    /// The files that list MCP servers.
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
            None if self.command.is_empty() => self.base.clone(),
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
        plan.login |= self.login;
        plan.approve = self.approve.unwrap_or(plan.approve);
        plan.auth = self.auth.clone().or(plan.auth);
        plan.tool_budget = self.tool_budget.or(plan.tool_budget);
        plan.token_budget = self.token_budget.or(plan.token_budget);
        plan.options.extend(self.options.clone());
        plan
    }
}

impl TaskRequest {
    /// The spawn, with what is not given taken from the task that it continues.
    fn to_spawn(
        &self,
        plan: Plan,
        needs: &[TaskId],
        source: Option<(TaskId, &Status)>,
    ) -> Result<Spawn> {
        let (plan, earlier) = (self.plan.over(plan), source.map(|(_, status)| status));
        let schedule = earlier.map(|it| it.schedule.clone()).unwrap_or_default();
        let workspace =
            self.cwd.clone().or(earlier.map(|it| it.workspace.clone())).unwrap_or_default();
        let group = self.group.clone().or(schedule.group);
        let in_background = self.background || plan.login || group.is_some() || !needs.is_empty();
        let mut spawn = match &self.prompt {
            Some(prompt) => Spawn::new(prompt, plan, workspace),
            None if plan.executor == CommandExecutor::NAME => {
                Spawn::without_prompt(plan, workspace)
            }
            None => {
                return Err(Error::usage(
                    "an agent needs a prompt; give - to read it from standard input",
                ));
            }
        };
        spawn =
            spawn.needs(needs.iter().copied()).retries(self.retries.unwrap_or(schedule.retries));
        if let Some(name) = self.name.clone().or(earlier.and_then(|it| it.name.clone())) {
            spawn = spawn.name(name);
        }
        let inherited = earlier.into_iter().flat_map(|it| it.labels.clone());
        for (key, value) in inherited.chain(self.labels.clone()) {
            spawn = spawn.label(key, value);
        }
        if let Some(group) = group {
            spawn = spawn.in_group(group, self.priority.unwrap_or(schedule.priority));
        }
        if let Some(key) = &self.key {
            spawn = spawn.key(key);
        }
        if let Some((source, _)) = source {
            spawn = spawn.continuing(source);
        }
        if let Some(deadline) = self.deadline {
            spawn = spawn.deadline(deadline);
        }
        if self.detached {
            spawn = spawn.detached();
        }
        Ok(if in_background { spawn.in_background() } else { spawn })
    }
}

impl Client {
    /// Records a task. Unless it is for the background, nothing runs until somebody
    /// [waits](Self::wait_for_task) for it.
    ///
    /// After an error that is [in doubt](Error::is_in_doubt), the task in its id exists, if it has one.
    pub async fn spawn_task(&self, request: &TaskRequest) -> Result<TaskReport> {
        let mut request = request.clone();
        let on = request.on.take().or(request.continues.as_ref().and_then(|it| it.on.clone()));
        for other in request.needs.iter_mut().chain(&mut request.continues) {
            if other.on.is_some() && unless_local(other.on.as_ref()) != unless_local(on.as_ref()) {
                return Err(Error::usage(format!("{other} is not on the new task's own host")));
            }
            other.on = None;
        }
        self.call(on.as_ref(), SpawnTask { request }).await
    }

    /// Rejects a plan that a host cannot run in that directory, as a spawn would. Gives the directory, made absolute.
    pub async fn check_plan(
        &self,
        on: Option<&HostName>,
        plan: Plan,
        workspace: PathBuf,
    ) -> Result<PathBuf> {
        self.call(on, CheckPlan { plan, workspace }).await
    }

    pub(crate) async fn check_here(&self, plan: Plan, workspace: PathBuf) -> Result<PathBuf> {
        let (workspace, plan) =
            (self.local_path(Some(&workspace))?, self.found_at_login(plan).await?);
        let workspace = workspace
            .canonicalize()
            .map_err(|source| TaskError::Workspace { path: workspace, source })?;
        Ok(self.tasks().await?.check(&plan, &workspace).await.map(|()| workspace)?)
    }

    pub(crate) async fn spawn_here(&self, mut request: TaskRequest) -> Result<TaskReport> {
        let mut given = request.plan.bare_plan(&self.settings().agents)?;
        if let Some(mut plan) = given {
            plan.login |= request.plan.login;
            given = Some(self.found_at_login(plan).await?);
        }
        for file in &mut request.plan.mcp {
            *file = self.local_path(Some(file))?;
        }
        if request.cwd.is_some() || request.continues.is_none() {
            request.cwd = Some(self.local_path(request.cwd.as_deref())?);
        }
        let mut needs = Vec::new();
        for need in &request.needs {
            needs.push(self.find_here(need.task.clone()).await?);
        }
        let mut new_worktree = None;
        if let Some(worktree) = request.worktree.take() {
            if let Some(group) = request.group.clone() {
                self.tasks().await?.group(group).await?;
            }
            let (dir, is_new) =
                self.add_worktree_here(request.cwd.take(), worktree, request.key.clone()).await?;
            (request.cwd, new_worktree) = (Some(dir.clone()), is_new.then_some(dir));
        }

        let spawned = self.record(&request, given, &needs).await;
        let id = self.unless_unused(None, new_worktree, spawned).await?;
        let recorded =
            |error: Error| error.and(format_args!("task {id} is recorded")).in_doubt(true);
        self.show_here(id, false).await.map_err(recorded)
    }

    async fn record(
        &self,
        request: &TaskRequest,
        given: Option<Plan>,
        needs: &[TaskId],
    ) -> Result<TaskId> {
        let tasks = self.tasks().await?;
        let convert = |error| match error {
            TaskError::Lack { task, .. } => {
                Error::from(error).and(format_args!("task {task} is recorded")).in_doubt(true)
            }
            other => other.into(),
        };
        let Some(source) = &request.continues else {
            let plan = given.ok_or_else(|| Error::usage("give an agent or a command"))?;
            return tasks.spawn(request.to_spawn(plan, needs, None)?).await.map_err(convert);
        };
        let id = self.find_here(source.task.clone()).await?;
        let after = |source: Status| {
            request.to_spawn(
                given.clone().unwrap_or(source.plan.clone()),
                needs,
                Some((id, &source)),
            )
        };
        let mut refusal = match tasks.status(id).await {
            Ok(source) => return tasks.spawn(after(source)?).await.map_err(convert),
            Err(error @ TaskError::NotFound(_)) if request.key.is_some() => error,
            Err(error) => return Err(about(id)(error)),
        };
        // This may be a retry, and then the first attempt's task has what the source had.
        for sequel in tasks.list().await?.tasks.into_iter().filter(|it| it.continues == Some(id)) {
            match tasks.spawn(after(sequel)?).await {
                Ok(earlier) => return Ok(earlier),
                Err(TaskError::NotFound(_)) => {}
                Err(error) => refusal = error,
            }
        }
        Err(about(id)(refusal))
    }

    /// The plan with the path of its program, if that is to be found on a login shell's `PATH`.
    async fn found_at_login(&self, mut plan: Plan) -> Result<Plan> {
        if let (true, Some(program)) = (plan.login, plan.command.first_mut())
            && !program.contains('/')
            && let Some(path) = self.state()?.host.login_path().await?
        {
            let mut candidates = env::split_paths(&path).map(|dir| dir.join(&*program));
            let found = candidates.find(|it| it.is_absolute() && Spec::new(it).check().is_ok());
            if let Some(Ok(found)) = found.map(|it| it.into_os_string().into_string()) {
                *program = found;
            }
        }
        Ok(plan)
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
