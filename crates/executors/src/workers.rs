//! A plan's command as a worker: checking it, and starting it.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, SystemTime};

use exeunt_attach::{Assignment, BoxError, Fault, Plan, TaskId};
use exeunt_detached::{Failure, blocking};
use exeunt_host_api::evidence::Name;
use exeunt_host_api::supervisor::{LaunchError, Spec};
use exeunt_host_api::{DEFAULT_GRACE, HostError, Start};

/// The label under which each of our workers names its task.
pub(crate) const LABEL: &str = "task";

/// The task that a worker was started for, if an executor of this crate started it.
pub fn served_task(name: &Name, labels: &BTreeMap<String, String>) -> Option<TaskId> {
    let (role, _) = name.as_str().split_once('-')?;
    labels.get(LABEL)?.parse().ok().filter(|_| ["turn", "agent", "executor"].contains(&role))
}

pub(crate) fn plan(executor: &str, command: impl IntoIterator<Item: Into<String>>) -> Plan {
    let mut plan = Plan::new(executor);
    plan.command = command.into_iter().map(Into::into).collect();
    plan
}

fn split(plan: &Plan) -> Result<(&String, &[String]), HostError> {
    plan.command.split_first().ok_or_else(|| HostError::Invalid("there is no command".to_owned()))
}

/// Refuses a program that a start would not find. The error is a [`HostError`], as that start's is.
pub(crate) async fn check(plan: &Plan, workspace: &Path) -> Result<(), BoxError> {
    let spec = Spec::new(split(plan)?.0).cwd(workspace);
    let checked = blocking("look for a program", move || spec.check()).await?;
    Ok(checked.map_err(HostError::Launch)?)
}

/// Whether [`check`] found no program at the path that was given.
pub(crate) fn is_missing_file(refusal: &Failure) -> bool {
    matches!(
        refusal.downcast_ref(),
        Some(HostError::Launch(LaunchError::NotFound { searched: None, .. }))
    )
}

pub(crate) fn command(plan: &Plan, workspace: &Path) -> Result<Start, HostError> {
    let (program, arguments) = split(plan)?;
    Ok(Start::new(program)?.args(arguments).cwd(workspace))
}

pub(crate) fn name(role: &str, task: TaskId) -> Result<Name, BoxError> {
    Ok(format!("{role}-{task}").parse()?)
}

/// A worker called `ROLE-TASK`, which its keeper stops `overtime` after the task's deadline.
pub(crate) fn for_task(
    role: &str,
    task: &Assignment,
    overtime: Duration,
) -> Result<Start, BoxError> {
    let mut start = command(task.plan(), task.workspace())?
        .name(name(role, task.id())?)
        .label(LABEL, task.id());
    for (name, value) in task.environment() {
        start = start.env(name, value);
    }
    let Some(deadline) = task.deadline() else { return Ok(start) };
    let left = deadline.duration_since(SystemTime::now()).unwrap_or_default();
    Ok(start.max_time(left + overtime, DEFAULT_GRACE))
}

/// A missing workspace fails the task. Other start errors are retryable.
pub(crate) fn start_fault(error: HostError) -> Fault {
    match error {
        HostError::Launch(LaunchError::WorkingDirectory { .. }) => Fault::failed(error),
        _ => Fault::lack(error),
    }
}
