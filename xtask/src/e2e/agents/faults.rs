//! Errors from the model, and processes that are killed.

use std::fs;

use anyhow::{Context, Result, ensure};
use exeunt_testbed::Step::{Fail, Hold, Run, Say};
use exeunt_testbed::{BAD_REQUEST, Role, prompt};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::Scenario;
use super::cell::{COUNTED, Cell, expect_fields};

pub(super) const SCENARIOS: &[Scenario] = &[
    Scenario::new("http-429", "a 429 after a tool: waits and goes on", |it| after_tool(it, 429)),
    Scenario::new("http-500", "a 500 after a tool: waits and goes on", |it| after_tool(it, 500)),
    Scenario::new("first-429", "a 429 on the first request", first_request),
    Scenario::new("http-400", "a 400 fails the task", bad_request),
    Scenario::new("killed-client", "a killed client: the tool runs once", killed_client),
    Scenario::new("killed-executor", "a killed executor: asked again", killed_executor),
];

/// The model fails until exeunt is seen to wait, which outlasts any retries of the agent's own.
fn passing_fault(cell: &Cell<'_>, prompt: &str) -> Result<()> {
    fs::write(cell.testbed.path("state/config.toml"), "agent_retry_delay = '1s'\n")?;
    let client = cell.start_task(&["--approve", "always", prompt])?;
    let client = cell.wait_during(client, "a retry", || Ok(cell.task()?["retry"].is_object()))?;
    ensure!(cell.model.has_reached("fault"), "the task waits for another fault");
    cell.model.open("fault");
    client.finish()?.replies("recovered")?;
    ensure!(!cell.events("retrying")?.is_empty(), "the journal does not show the wait");
    expect_fields(&cell.task()?, json!({ "state": "succeeded", "turns": 1 }))
}

/// A new session, or the prompt sent again, would make the model call the tool a second time.
fn after_tool(cell: &Cell<'_>, status: u16) -> Result<()> {
    cell.write_counted("")?;
    passing_fault(cell, &prompt(&[Run(COUNTED), Fail(status, "fault"), Say("recovered")]))?;
    cell.expect_runs(1)
}

/// An agent may drop a prompt that got no answer from its history.
fn first_request(cell: &Cell<'_>) -> Result<()> {
    passing_fault(cell, &prompt(&[Fail(429, "fault"), Say("recovered")]))
}

fn bad_request(cell: &Cell<'_>) -> Result<()> {
    let output = cell.run_task(&[&prompt(&[Fail(400, "fault")])])?.exits_with(1)?;
    ensure!(output.stdout.is_empty(), "a failed task gave a result: {output}");
    let task = cell.task()?;
    expect_fields(&task, json!({ "state": "failed" }))?;
    let has_cause = task["error"].as_str().is_some_and(|it| it.contains(BAD_REQUEST));
    ensure!(has_cause, "the error lacks the model's message: {task}");
    ensure!(cell.events("retrying")?.is_empty(), "a 400 was retried");
    Ok(())
}

fn killed_client(cell: &Cell<'_>) -> Result<()> {
    cell.write_counted("until [ -e release ]; do sleep 0.1; done; echo released")?;
    let client =
        cell.start_task(&["--approve", "always", &prompt(&[Run(COUNTED), Say("done")])])?;
    cell.wait_during(client, "the tool's start", || Ok(cell.runs()? > 0))?.kill()?;
    cell.write("release", "")?;
    cell.wait_until("the turn to end with no client", || Ok(cell.task()?["turns"] == 1))?;
    cell.exeunt(&["task", "wait", &cell.task_id()?])?.replies("done")?;
    ensure!(cell.last_request()?.has(Role::Tool, "released"), "the tool was cut short");
    ensure!(cell.events("turn_started")?.len() == 1, "the turn was asked again");
    cell.expect_runs(1)
}

fn killed_executor(cell: &Cell<'_>) -> Result<()> {
    let client = cell.start_task(&[&prompt(&[Hold("reply"), Say("a whole reply")])])?;
    let client = cell.wait_during(client, "the reply", || Ok(cell.model.has_reached("reply")))?;
    let task = cell.task()?;
    let holder = task["holder"]["pid"].as_i64().and_then(|pid| Pid::from_raw(pid.try_into().ok()?));
    // Every process in this pid namespace is the scenario's own.
    kill_process(holder.with_context(|| format!("no holder in {task}"))?, Signal::KILL)?;
    cell.model.open("reply");
    client.finish()?.replies("a whole reply")?;
    let attempts =
        Vec::from_iter(cell.events("turn_started")?.iter().map(|it| it["attempt"].clone()));
    ensure!(attempts == [1, 2], "the journal has the attempts {attempts:?}");
    let requests = cell.model.requests().len();
    ensure!(requests == 2, "the model was asked {requests} times");
    cell.wait_until_nothing_runs()
}
