//! The options that configure an agent.

use std::{env, fs};

use anyhow::{Result, ensure};
use exeunt_testbed::Step::{Call, Say};
use exeunt_testbed::{Agent, Role, prompt};
use serde_json::json;

use super::cell::Cell;
use super::{Scenario, mcp_server};

pub(super) const SCENARIOS: &[Scenario] = &[
    Scenario::new("model", "`--model`", model),
    Scenario::new("system-prompt", "`--system-prompt`", system_prompt).except(&[
        (Agent::Gemini, "an error: it takes none"),
        (Agent::Opencode, "an error: it takes none"),
    ]),
    Scenario::new("mcp", "`--mcp`", mcp).except(&[(Agent::Gemini, "in a folder that it trusts")]),
];

fn model(cell: &Cell<'_>) -> Result<()> {
    // What a user gives, and part of what the API then gets. None is the agent's default.
    let (given, requested) = match cell.agent {
        Agent::Claude => ("haiku", "haiku"),
        Agent::Codex => ("gpt-5.5", "gpt-5.5"),
        Agent::Gemini => ("gemini-2.5-pro", "gemini-2.5-pro"),
        Agent::Opencode => ("mock/second", "second"),
    };
    cell.run_task(&["--model", given, &prompt(&[Say("done")])])?.replies("done")?;
    let model = cell.last_request()?.model;
    ensure!(model.contains(requested), "the request was for {model}");
    Ok(())
}

fn system_prompt(cell: &Cell<'_>) -> Result<()> {
    let addition = "Always answer in Latin.";
    let output = cell.run_task(&["--system-prompt", addition, &prompt(&[Say("done")])])?;
    if cell.is_exception {
        ensure!(output.stderr.contains("system"), "the error does not name the option: {output}");
        ensure!(cell.model.requests().is_empty(), "the turn ran without the system prompt");
        return output.exits_with(1).map(drop);
    }
    output.replies("done")?;
    let request = cell.last_request()?;
    ensure!(request.has(Role::System, addition), "the system prompt lacks the addition");
    let system = request.history.iter().filter(|entry| entry.role == Role::System);
    let bytes: usize = system.map(|entry| entry.text.len()).sum();
    ensure!(bytes > 1000, "the agent's own system prompt is gone: {bytes} bytes are left");
    Ok(())
}

fn mcp(cell: &Cell<'_>) -> Result<()> {
    let secret = "token-4f9c1e";
    let server = json!({
        "command": env::current_exe()?,
        "args": ["mcp-server"],
        "env": { mcp_server::VARIABLE: secret },
    });
    cell.write("mcp.json", &json!({ "mcpServers": { "vault": server } }).to_string())?;
    let prompt = prompt(&[Call(mcp_server::TOOL, "{}"), Say("done")]);
    let run = || cell.run_task(&["--approve", "always", "--mcp", "mcp.json", &prompt]);
    if cell.is_exception {
        let output = run()?.exits_with(1)?;
        ensure!(output.stderr.contains("trust"), "the server was dropped in silence: {output}");
        let folders = json!({ cell.testbed.path("work").to_string_lossy(): "TRUST_FOLDER" });
        fs::write(cell.testbed.path("home/.gemini/trustedFolders.json"), folders.to_string())?;
    }
    run()?.replies("done")?;
    ensure!(
        cell.last_request()?.has(Role::Tool, secret),
        "the model did not get the tool's result"
    );
    // The journal has the secret, as the tool's output.
    let record = cell.testbed.path(&format!("state/tasks/all/{}/task", cell.task_id()?));
    ensure!(!fs::read_to_string(record)?.contains(secret), "the task's record has the secret");
    Ok(())
}
