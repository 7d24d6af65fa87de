//! `exeunt mcp` as the agent's own MCP server.

use std::fs;

use anyhow::{Context, Result, ensure};
use exeunt_testbed::Step::{Call, Say};
use exeunt_testbed::{Agent, Role, prompt};
use serde_json::{Value, json};

use super::Scenario;
use super::cell::{COUNTED, Cell};

pub(super) const SCENARIOS: &[Scenario] =
    &[Scenario::new("serving", "`exeunt mcp`: an exit is collected after a restart", restart)];

fn restart(cell: &Cell<'_>) -> Result<()> {
    add_server(cell)?;
    cell.write_counted("until [ -e go ]; do sleep 0.1; done; exit 7")?;
    let command = Vec::from_iter(COUNTED.split(' '));
    let run = call(cell, "run", &json!({ "command": command, "name": "long", "wait_seconds": 1 }))?;
    ensure!(run.contains("live"), "`run` gave {run}");
    // That agent and its server have ended.
    cell.write("go", "")?;
    let wait = call(cell, "wait", &json!({ "workers": ["long"] }))?;
    // Some agents pass on the text, and some the structured content, as an escaped string.
    ensure!(wait.contains("code 7") || wait.contains(r#"\"code\":7"#), "`wait` gave {wait}");
    cell.expect_runs(1)
}

/// Runs this agent's line of `exeunt mcp --help`.
fn add_server(cell: &Cell<'_>) -> Result<()> {
    let help = cell.exeunt(&["mcp", "--help"])?.success()?.stdout;
    let start = format!("{} mcp add", cell.agent.name());
    let line = help.lines().find(|line| line.trim().starts_with(&start)).context("no such line")?;
    if cell.agent == Agent::Gemini {
        let folders = json!({ cell.testbed.path("work").to_string_lossy(): "TRUST_FOLDER" });
        fs::write(cell.testbed.path("home/.gemini/trustedFolders.json"), folders.to_string())?;
    }
    let added = cell.testbed.command("sh").args(["-c", line]).output()?;
    ensure!(added.status.success(), "`{line}` failed: {added:?}");
    Ok(())
}

/// Has a new agent call one tool, and gives the result as the model got it.
fn call(cell: &Cell<'_>, tool: &str, arguments: &Value) -> Result<String> {
    let tool = match cell.agent {
        Agent::Claude => format!("exeunt__{tool}"),
        Agent::Codex => tool.to_owned(),
        Agent::Gemini | Agent::Opencode => format!("exeunt_{tool}"),
    };
    let prompt = prompt(&[Call(&tool, &arguments.to_string()), Say("done")]);
    cell.run_task(&["--approve", "always", &prompt])?.replies("done")?;
    let request = cell.last_request()?;
    let result = request.history.iter().rfind(|entry| entry.role == Role::Tool);
    Ok(result.context("the model got no result")?.text.clone())
}
