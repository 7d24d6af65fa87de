//! Turns run by an agent on the official Python SDK.

use std::collections::HashSet;

use serde_json::json;

use super::*;

fn agents_started(home: &Home) -> usize {
    let calls = home.lines("calls");
    calls.iter().map(|line| line.split(' ').next()).collect::<HashSet<_>>().len()
}

fn turns(home: &Home, task: &str, field: &str) -> Vec<Value> {
    let turns = home.task(&["turns", "--json", task]).passes().json_lines();
    turns.iter().map(|turn| turn[field].clone()).collect()
}

#[test]
fn one_agent_serves_an_attach_and_its_updates_are_the_transcript() {
    let Some(home) = Home::with_agent() else { return };
    let id = home.spawn_agent(&["think hmm; say one; tool grep; say two; tokens 70 30"], &[]);
    for message in ["context 400 0; context 500 0", "novelty", "flood 2", "env EXEUNT_TASK_ID"] {
        home.task(&["send", &id, message]).passes();
    }
    let waited = home.task(&["wait", &id]).passes().says("hmm\none\n[tool] grep\ntwo\n");
    assert_eq!((waited.line(), agents_started(&home)), (id.clone(), 1));

    let results = turns(&home, &id, "result");
    assert_eq!(results[..3], ["one\n\ntwo", "", "-32601"]);
    assert!(results[3] == "é".repeat(1 << 19));
    assert_eq!(turns(&home, &id, "truncated"), [false, false, false, true, false]);
    assert_eq!(home.journalled(&id, "tool_update", "output"), ["grep ran"]);
    assert_eq!(
        turns(&home, &id, "usage")[0],
        json!({"tokens": 100, "tool_calls": 1, "denials": 0, "cost": null})
    );
    assert_eq!(
        home.show(&id)["usage"],
        json!({"tokens": 600, "tool_calls": 1, "denials": 0, "cost": null})
    );
    home.assert_tidy();
}

#[test]
fn options_are_applied_on_every_resume() {
    let options = [
        "--model=Large",
        "--effort=high",
        "--mode=plan",
        "--system-prompt=be brief",
        "--option=tone=warm",
        "--option=fast=true",
        "settings",
    ];
    let expected = json!({
        "llm": "large", "depth": "high", "mode": "plan", "system": "be brief", "tone": "warm", "fast": true
    });
    for how in ["resume", "load"] {
        let Some(home) = Home::with_agent() else { return };
        let id = home.spawn_agent(&options, &[how, "system"]);
        let reply = |args: &[&str]| home.task(args).passes().line().parse::<Value>().unwrap();
        assert_eq!(reply(&["wait", &id, "--message", "m0"]), expected);
        // A load's replay is no part of the reply.
        assert_eq!(reply(&["ask", &id, "settings"]), expected);
        assert_eq!(home.calls(), ["new", "prompt settings", how, "prompt settings"]);
    }
}

#[test]
fn an_option_that_cannot_be_honoured_fails_the_task() {
    let Some(home) = Home::with_agent() else { return };
    for (option, traits, error) in [
        ("--model=huge", &[][..], r#"it has no model "huge"; it has small, large"#),
        ("--option=colour=red", &[], r#"it has no option "colour"; it has llm, depth, tone, fast"#),
        ("--system-prompt=hi", &[], "it takes no system prompt"),
        ("--effort=high", &["forgetful"], r#"it did not keep effort at "high""#),
    ] {
        let id = home.spawn_agent(&[option, "say hi"], traits);
        assert_has(&home.outcome(&id, 1)["error"], error);
    }
    assert!(home.calls().iter().all(|call| call == "new"));
    home.assert_tidy();
}

#[test]
fn a_budget_or_the_agents_own_limit_ends_only_its_turn() {
    let Some(home) = Home::with_agent() else { return };
    let budgets = ["--tool-budget=2", "--token-budget=1000", "tool a; tool b; context 1000 0"];
    let id = home.spawn_agent(&budgets, &[]);
    for message in [
        "say so far; tool a; tool b; begin c; gate never",
        "context 1001 0; gate never",
        "tokens 900 101",
        "tokens 1 1; stop max_tokens",
    ] {
        home.task(&["send", &id, message]).passes();
    }
    assert_eq!(home.outcome(&id, 1)["stopped_by"], "executor");
    let stops = json!([null, "tool_budget", "token_budget", "token_budget", "executor"]);
    assert_eq!(Value::from(turns(&home, &id, "stopped_by")), stops);
    assert_eq!(turns(&home, &id, "result")[1], "so far");

    let unmeasured = home.spawn_agent(&["--token-budget=5", "say hi"], &[]);
    assert_has(&home.outcome(&unmeasured, 1)["error"], "reported no usage");
}

#[test]
fn an_interrupt_and_a_cancel_reach_the_agent() {
    let Some(home) = Home::with_agent() else { return };
    let id = home.spawn_agent(&["say first; gate never"], &[]);
    home.task(&["send", &id, "begin build; gate never"]).passes();
    let executor = home.executing(&id, "\nfirst");
    home.task(&["interrupt", &id]).passes();
    wait_until("the second turn", || executor.stderr().contains("[tool] build"));
    home.task(&["cancel", &id]).passes();
    executor.finish().code(1).says("was cancelled");

    // The turn that stopped in mid-tool is not committed.
    assert_eq!(turns(&home, &id, "result"), ["first"]);
    assert_eq!(turns(&home, &id, "stopped_by"), ["interrupt"]);
    assert_eq!(home.calls().iter().filter(|call| *call == "cancel").count(), 2);
    assert_eq!(agents_started(&home), 1);
    home.assert_tidy();
}

#[test]
fn a_timeout_leaves_the_turn_to_a_background_worker() {
    let Some(home) = Home::with_agent() else { return };
    let id = home.spawn_agent(&["gate go; say done"], &[]);
    wait_until("the turn to outlast a wait", || {
        let left = home.task(&["wait", "--json", "--timeout", "300ms", &id]).code(124).json();
        left["attached"] == true && home.calls().contains(&"gate go".to_owned())
    });
    home.open("go");
    assert_eq!(home.task(&["wait", "--timeout", "1h", &id]).passes().line(), "done");
    assert_eq!(home.calls(), ["new", "prompt gate go; say done", "gate go"]);
    home.assert_tidy();
}

#[test]
fn a_dead_executors_agent_is_ended_before_the_next_starts() {
    let Some(home) = Home::with_agent() else { return };
    let id = home.spawn_agent(&["tokens 3 4"], &["resume", "stubborn"]);
    home.task(&["send", &id, "alone; begin wait; gate go; history"]).passes();
    home.crash(&id, home.executing(&id, "[tool] wait"));
    let first = home.leader(&format!("agent-{id}"));
    assert!(first.runs());

    let second = home.executing(&id, "[tool] wait");
    assert!(second.stderr().contains("]\nalone\n") && !first.runs());
    home.open("go");
    wait_until("the turn's commit", || home.show(&id)["turns"] == 2);
    // With no next agent to start, the last is ended as the task settles.
    home.crash(&id, second);
    let done = home.outcome(&id, 0);
    assert_eq!(
        (&done["result"], &done["usage"]["tokens"]),
        (&json!("alone\n\n[\"tokens 3 4\"]"), &json!(7))
    );
    home.assert_tidy();
}
