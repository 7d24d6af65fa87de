//! Each agent's own terminal UI, driven with `send --wait` and `keys --wait`.

use anyhow::{Result, ensure};
use exeunt_testbed::Step::{Fail, Hold, Run, Say};
use exeunt_testbed::{Agent, prompt};
use serde_json::{Value, json};

use super::Scenario;
use super::cell::{COUNTED, Cell, Output, expect_fields};

pub(super) const SCENARIOS: &[Scenario] = &[
    Scenario::new("ui-trust", "its UI: no prompt goes into the trust dialog", trust)
        .except(&[(Agent::Opencode, "it has none")]),
    Scenario::new("ui-prompt", "its UI: a prompt, one that waits its turn, and a 400", prompts),
    Scenario::new("ui-permission", "its UI: a permission, at 160x48", permission),
];

pub(super) const WORKER: &str = "ui";
pub(super) const TIMEOUT: &str = "90s";

/// Starts the UI in a new repository, and in the mode in which it asks.
fn start(cell: &Cell<'_>, size: &str) -> Result<()> {
    ensure!(cell.testbed.command("git").args(["init", "-q"]).status()?.success(), "no repository");
    let asking: &[&str] = match cell.agent {
        Agent::Claude => &["--", "--permission-mode", "default"],
        Agent::Codex => &["--", "--sandbox", "read-only", "--ask-for-approval", "on-request"],
        Agent::Gemini => &[],
        Agent::Opencode => &["--env", r#"OPENCODE_PERMISSION={"bash":"ask"}"#],
    };
    let run = ["run", "-d", "--name", WORKER, "--size", size, "--agent", cell.agent.name()];
    cell.exeunt(&[&run, asking].concat())?.success().map(drop)
}

pub(super) fn start_trusted(cell: &Cell<'_>, size: &str) -> Result<()> {
    start(cell, size)?;
    if cell.agent == Agent::Opencode { Ok(()) } else { accept_trust(cell) }
}

fn accept_trust(cell: &Cell<'_>) -> Result<()> {
    await_status(cell, "blocked")?;
    if cell.agent == Agent::Claude {
        cell.wait_until("the second choice", || {
            cell.exeunt(&["keys", WORKER, "Down"])?.success()?;
            let chosen = cell.exeunt(&["wait", WORKER, "--idle", "1s"])?.success();
            Ok(chosen.and_then(|_| cell.exeunt(&["screen", WORKER]))?.stdout.contains("❯ Yes"))
        })?;
    }
    confirm(cell)?.success().map(drop)
}

/// Presses Enter in a dialog. Claude Code ignores that in the dialog's first moment.
fn confirm(cell: &Cell<'_>) -> Result<Output> {
    let press =
        || cell.exeunt(&["keys", WORKER, "Enter", "--wait", "--json", "--timeout", TIMEOUT]);
    let first = press()?;
    if cell.agent == Agent::Claude && first.code == Some(3) { press() } else { Ok(first) }
}

pub(super) fn send_arguments(text: &str) -> [&str; 7] {
    ["send", WORKER, text, "--wait", "--json", "--timeout", TIMEOUT]
}

fn send(cell: &Cell<'_>, text: &str) -> Result<Output> {
    cell.exeunt(&send_arguments(text))
}

fn await_status(cell: &Cell<'_>, state: &str) -> Result<()> {
    cell.exeunt(&["wait", WORKER, "--status", state, "--timeout", TIMEOUT])?.success().map(drop)
}

/// The screen has the prompt, which holds the reply once, and then the reply itself.
fn expect_reply(output: Output, reply: &str) -> Result<()> {
    let turn = output.success()?.last_line()?;
    let shown = turn["screen"].as_str().unwrap_or_default().lines();
    ensure!(shown.filter(|line| !line.contains("[[")).any(|line| line.contains(reply)), "{turn}");
    Ok(())
}

/// Requires `ls` to show the state, marked as inferred for the agents that report none.
fn expect_listed(cell: &Cell<'_>, state: &str) -> Result<()> {
    let reports = matches!(cell.agent, Agent::Claude | Agent::Codex);
    let inferred = if reports { Value::Null } else { json!(true) };
    let worker = cell.exeunt(&["ls", "--json"])?.success()?.last_line()?;
    expect_fields(&worker["status"], json!({ "state": state, "inferred": inferred }))
}

fn expect_refusal(cell: &Cell<'_>) -> Result<()> {
    let refusal = send(cell, &prompt(&[Say("refused")]))?.exits_with(125)?.last_line()?;
    expect_fields(&refusal["error"], json!({ "code": "blocked" }))?;
    expect_listed(cell, "blocked")
}

fn trust(cell: &Cell<'_>) -> Result<()> {
    start(cell, "80x24")?;
    if !cell.is_exception {
        expect_refusal(cell)?;
        accept_trust(cell)?;
    }
    await_status(cell, "idle")?;
    expect_listed(cell, "idle")
}

fn prompts(cell: &Cell<'_>) -> Result<()> {
    start_trusted(cell, "80x24")?;
    expect_reply(send(cell, &prompt(&[Say("first-reply")]))?, "first-reply")?;

    let held = cell.start(&send_arguments(&prompt(&[Hold("gate"), Say("held")])))?;
    let held = cell.wait_during(held, "the model", || Ok(cell.model.has_reached("gate")))?;
    await_status(cell, "working")?;
    expect_listed(cell, "working")?;
    let next = cell.start(&send_arguments(&prompt(&[Say("next-reply")])))?;
    cell.model.open("gate");
    held.finish()?.success()?;
    expect_reply(next.finish()?, "next-reply")?;

    let failed = send(cell, &prompt(&[Fail(400, "never")]))?.exits_with(1)?.last_line()?;
    expect_fields(&failed, json!({ "outcome": "failed" }))
}

fn permission(cell: &Cell<'_>) -> Result<()> {
    cell.write_counted("")?;
    start_trusted(cell, "160x48")?;
    send(cell, &prompt(&[Run(COUNTED), Say("it-has-run")]))?.exits_with(4)?;
    expect_refusal(cell)?;
    cell.expect_runs(0)?;
    expect_reply(confirm(cell)?, "it-has-run")?;
    cell.expect_runs(1)
}
