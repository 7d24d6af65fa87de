//! What the journal and `task show` say of an unattended run.

use super::*;

#[test]
fn the_journal_has_each_agents_command_output_and_outcome() {
    for agent in KNOWN {
        let home = replaying("shell reply");
        let id = home.spawn_for(agent, &["--wait", "--allow=kind:execute"]);
        for (field, value) in [
            ("title", "touch a"),
            ("command", "touch a"),
            ("kind", "execute"),
            ("outcome", "completed"),
        ] {
            assert_eq!(home.journalled(&id, "tool_ended", field), [value], "{agent}");
        }
        let output = if agent == "gemini" { "" } else { "fine" };
        assert_eq!(home.journalled(&id, "tool_update", "output"), [output]);
    }
}

#[test]
fn a_command_is_in_the_journal_before_it_is_allowed() {
    let home = replaying("shell reply");
    let id = home.spawn_for("claude", &["--background", "--approve=prompt"]);
    home.question(&id, "q1");
    let call = &home.show(&id)["audit"]["calls"][0];
    assert_eq!([&call["command"], &call["outcome"]], ["touch a", "unfinished"]);
}

#[test]
fn show_sums_up_the_calls_files_plan_tokens_and_cost() {
    let home = replaying("plan shell edit reply\nsecond-reply");
    let id = home.spawn_for("claude", &["--wait", "--allow=kind:edit"]);
    assert_has(&home.journalled(&id, "tool_ended", "diff")[1], "-b\n+B\n");
    let shown = home.show(&id);
    let cost = json!({"amount": 0.0162, "currency": "USD"});
    assert_eq!(
        shown["usage"],
        json!({"tokens": 2460, "tool_calls": 2, "denials": 1, "cost": cost})
    );
    assert_eq!(shown["audit"]["files_changed"], json!(["/w/b"]));
    let page = home.task(&["show", &id]).passes().text();
    for part in [
        "2460 tokens, 2 tool calls, 1 denial, 0.0162 USD",
        "1 completed, 1 denied",
        "touch a (denied, by --approve)",
        "Edit b (completed, by --allow)",
        "[x] step A",
    ] {
        assert!(page.contains(part), "{part:?} is not in {page}");
    }

    // The agent's cost counts its session, and its tokens one turn.
    let next = home.task(&["spawn", "--wait", "--continue", &id, "two"]).passes().line();
    let usage = &home.show(&next)["usage"];
    assert_eq!((&usage["cost"], &usage["tokens"]), (&cost, &json!(2460)));
}

#[test]
fn tokens_that_are_counted_over_the_session_do_not_trip_a_turns_budget() {
    let home = replaying("600\n1200\n1800\n2900");
    let id = home.spawn_for("other", &["--token-budget=1000"]);
    for message in ["two", "three", "four"] {
        home.task(&["ask", &id, message]).passes();
    }
    let turns = home.task(&["turns", "--json", &id]).json_lines();
    let used =
        Value::from_iter(turns.iter().map(|it| json!([it["usage"]["tokens"], it["stopped_by"]])));
    assert_eq!(used, json!([[600, null], [600, null], [600, null], [1100, "token_budget"]]));
}
