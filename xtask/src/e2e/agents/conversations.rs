//! A prompt, and the ways to go on from one.

use anyhow::{Context, Result, ensure};
use exeunt_testbed::Step::{Hold, Say};
use exeunt_testbed::{Agent, Role, UNSCRIPTED_REPLY, prompt};
use serde_json::json;

use super::Scenario;
use super::cell::{Cell, expect_fields};

pub(super) const SCENARIOS: &[Scenario] = &[
    Scenario::new("prompt", "a prompt", one_prompt),
    Scenario::new("continue", "`--continue` keeps the history", continuing),
    Scenario::new("fork", "`fork`", fork).except(&[(Agent::Gemini, "`rejected`")]),
    Scenario::new("cancel", "`cancel` in mid-reply", cancel),
    Scenario::new("compact", "`/compact`", compact).except(&[(Agent::Gemini, "has none over ACP")]),
];

fn one_prompt(cell: &Cell<'_>) -> Result<()> {
    cell.run_task(&[&prompt(&[Say("Grüße, 世界")])])?.replies("Grüße, 世界")?;
    let (task, requests) = (cell.task()?, cell.model.requests().len());
    expect_fields(&task, json!({ "state": "succeeded", "turns": 1 }))?;
    ensure!(task["usage"]["tokens"].as_u64() > Some(0), "no tokens were counted in {task}");
    ensure!(requests == 1, "the model was asked {requests} times");
    Ok(())
}

/// Has the model say `reply`, in a task that continues `earlier` if given. Returns the task's id.
fn say(cell: &Cell<'_>, earlier: Option<&str>, reply: &str) -> Result<String> {
    let prompt = prompt(&[Say(reply)]);
    match earlier {
        Some(id) => cell.exeunt(&["task", "run", "--continue", id, &prompt])?.replies(reply)?,
        None => cell.run_task(&[&prompt])?.replies(reply)?,
    };
    cell.task_id()
}

/// Requires the newest request to hold exactly these earlier replies, of all those `said` so far.
fn expect_history(cell: &Cell<'_>, said: &[&str], expected: &[&str]) -> Result<()> {
    let request = cell.last_request()?;
    let held = Vec::from_iter(said.iter().copied().filter(|it| request.has(Role::Assistant, it)));
    ensure!(held == expected, "the model's history has {held:?}, and should have {expected:?}");
    Ok(())
}

fn continuing(cell: &Cell<'_>) -> Result<()> {
    let first = say(cell, None, "apple")?;
    let second = say(cell, Some(&first), "banana")?;
    say(cell, Some(&second), "cherry")?;
    expect_history(cell, &["apple", "banana"], &["apple", "banana"])
}

fn fork(cell: &Cell<'_>) -> Result<()> {
    let source = say(cell, None, "apple")?;
    let forked = cell.exeunt(&["task", "fork", "--json", &source])?;
    if cell.is_exception {
        expect_fields(&forked.exits_with(1)?.last_line()?, json!({ "outcome": "rejected" }))?;
        ensure!(cell.task_id()? == source, "a rejected fork left a task");
        return Ok(());
    }
    let forked = forked.success()?.last_line()?;
    let fork = forked["id"].as_str().context("the fork has no id")?;
    // Neither may see what the other says after the fork.
    let source = say(cell, Some(&source), "banana")?;
    say(cell, Some(fork), "cherry")?;
    expect_history(cell, &["apple", "banana"], &["apple"])?;
    say(cell, Some(&source), "damson")?;
    expect_history(cell, &["apple", "banana", "cherry"], &["apple", "banana"])
}

fn cancel(cell: &Cell<'_>) -> Result<()> {
    let client = cell.start_task(&[&prompt(&[Hold("reply"), Say("never finished")])])?;
    let client = cell.wait_during(client, "the reply", || Ok(cell.model.has_reached("reply")))?;
    cell.exeunt(&["task", "cancel", &cell.task_id()?])?.success()?;
    let output = client.finish()?.exits_with(1)?;
    ensure!(output.stdout.is_empty(), "a cancelled task gave a result: {output}");
    expect_fields(&cell.task()?, json!({ "state": "cancelled" }))?;
    cell.wait_until_nothing_runs()
}

fn compact(cell: &Cell<'_>) -> Result<()> {
    let first = prompt(&[Say("apple")]);
    let spawned =
        cell.exeunt(&["task", "spawn", "--agent", cell.agent.name(), &first])?.success()?;
    let id = spawned.stdout.trim_end();
    for message in [&prompt(&[Say("banana")]), "/compact", &prompt(&[Say("cherry")])] {
        cell.exeunt(&["task", "send", id, message])?.success()?;
    }
    cell.exeunt(&["task", "wait", id])?.replies("cherry")?;
    let request = cell.last_request()?;
    if cell.is_exception {
        ensure!(request.has(Role::User, "/compact"), "the text did not reach the model");
        return expect_history(cell, &["apple"], &["apple"]);
    }
    let has_summary = request.history.iter().any(|it| it.text.contains(UNSCRIPTED_REPLY));
    ensure!(has_summary, "the model's history has no summary");
    expect_history(cell, &["apple"], &[])
}
