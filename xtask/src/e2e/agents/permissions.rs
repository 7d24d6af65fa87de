//! A tool that is allowed or denied.

use std::fs;

use anyhow::{Result, bail, ensure};
use exeunt_testbed::Step::{Call, Hold, Run, Say};
use exeunt_testbed::{Agent, Role, prompt};
use serde_json::{Value, json};

use super::Scenario;
use super::cell::{COUNTED, Cell, Output, expect_fields};

pub(super) const SCENARIOS: &[Scenario] = &[
    Scenario::new("allow-answer", "a tool allowed by `task answer`", allowed_by_answer),
    Scenario::new("allow-pattern", "a tool allowed by `--allow`", allowed_by_pattern),
    Scenario::new("allow-list", "`--allow` does not match `a && b`", list_is_not_allowed),
    Scenario::new("deny", "a tool denied by `--approve never`", denied).except(ENDED_BY_DENIAL),
    Scenario::new("recognised", "the same, given as `--acp -- CMD`", denied_by_command)
        .except(ENDED_BY_DENIAL),
    Scenario::new("subagent", "a subagent's tool is denied too", subagent)
        .except(&[(Agent::Gemini, "it refuses to start one"), (Agent::Opencode, "it starts none")]),
];

const ENDED_BY_DENIAL: &[(Agent, &str)] =
    &[(Agent::Codex, "yes; it ends the turn"), (Agent::Opencode, "yes; it ends the turn")];

/// What the command prints. It is not in the command, so only a run can bring it to the model.
const PRINTED: &str = "printed-by-the-tool";

/// Makes the command, and returns the prompt that runs it.
fn tool_prompt(cell: &Cell<'_>) -> Result<String> {
    cell.write_counted(&format!("echo {PRINTED}"))?;
    Ok(prompt(&[Run(COUNTED), Say("done")]))
}

fn expect_one_call(cell: &Cell<'_>, fields: Value) -> Result<()> {
    match &cell.events("tool_ended")?[..] {
        [call] => expect_fields(call, fields),
        calls => bail!("expected one call in the journal, and found {}", json!(calls)),
    }
}

fn expect_allowed(cell: &Cell<'_>, by: &str) -> Result<()> {
    cell.expect_runs(1)?;
    ensure!(cell.last_request()?.has(Role::Tool, PRINTED), "the model did not get the output");
    expect_fields(&cell.task()?["usage"], json!({ "tool_calls": 1, "denials": 0 }))?;
    expect_one_call(cell, json!({ "command": COUNTED, "outcome": "completed", "decided_by": by }))
}

fn allowed_by_answer(cell: &Cell<'_>) -> Result<()> {
    let client = cell.start_task(&["--approve", "prompt", &tool_prompt(cell)?])?;
    let client =
        cell.wait_during(client, "a question", || Ok(cell.task()?["questions"][0].is_object()))?;
    expect_fields(&cell.task()?["questions"][0], json!({ "title": format!("Run `{COUNTED}`") }))?;
    cell.expect_runs(0)?;
    cell.exeunt(&["task", "answer", &cell.task_id()?, "allow"])?.success()?;
    client.finish()?.replies("done")?;
    expect_allowed(cell, "user")
}

fn allowed_by_pattern(cell: &Cell<'_>) -> Result<()> {
    cell.run_task(&["--allow", "sh count*", &tool_prompt(cell)?])?.replies("done")?;
    expect_allowed(cell, "allow_pattern")
}

fn list_is_not_allowed(cell: &Cell<'_>) -> Result<()> {
    cell.write_counted("")?;
    let prompt = prompt(&[Run(&format!("{COUNTED} && {COUNTED}")), Say("done")]);
    cell.run_task(&["--allow", "sh count*", &prompt])?;
    cell.expect_runs(0)?;
    expect_one_call(cell, json!({ "outcome": "denied" }))
}

fn denied(cell: &Cell<'_>) -> Result<()> {
    expect_denied(cell, cell.run_task(&["--approve", "never", &tool_prompt(cell)?])?)
}

fn denied_by_command(cell: &Cell<'_>) -> Result<()> {
    let run = ["task", "run", "--approve", "never", "--acp", &tool_prompt(cell)?, "--"];
    expect_denied(cell, cell.exeunt(&[&run, cell.agent.acp_command()].concat())?)
}

fn subagent(cell: &Cell<'_>) -> Result<()> {
    let inner = tool_prompt(cell)?;
    let typed = |kind| json!({ "subagent_type": kind, "description": "Help", "prompt": inner });
    let (tool, arguments) = match cell.agent {
        Agent::Claude => ("Agent", typed("general-purpose")),
        Agent::Codex => ("spawn_agent", json!({ "message": inner })),
        Agent::Gemini => ("invoke_agent", json!({ "agent_name": "generalist", "prompt": inner })),
        Agent::Opencode => ("task", typed("general")),
    };
    // A subagent may run beside its parent, whose turn must last until the request.
    let prompt = prompt(&[Call(tool, &arguments.to_string()), Hold("reply"), Say("done")]);
    let mut client = cell.start_task(&[&prompt])?;
    if !cell.is_exception {
        client = cell.wait_during(client, "the reply", || Ok(cell.model.has_reached("reply")))?;
        let journal = cell.testbed.path(&format!("state/tasks/all/{}/journal", cell.task_id()?));
        let is_denied = || Ok(fs::read_to_string(&journal)?.contains(r#""decision":"deny""#));
        client = cell.wait_during(client, "a denial", is_denied)?;
    }
    cell.model.open("reply");
    client.finish()?.success()?;
    cell.expect_runs(0)
}

fn expect_denied(cell: &Cell<'_>, output: Output) -> Result<()> {
    cell.expect_runs(0)?;
    ensure!(output.stderr.contains("deni"), "stderr does not tell of the denial: {output}");
    let task = cell.task()?;
    if cell.is_exception {
        output.exits_with(1)?;
        expect_fields(&task, json!({ "state": "failed", "stopped_by": "denial" }))?;
    } else {
        output.replies("done")?;
    }
    expect_fields(&task["usage"], json!({ "denials": 1 }))?;
    let call = json!({ "command": COUNTED, "outcome": "denied", "decided_by": "approve_mode" });
    expect_one_call(cell, call)
}
