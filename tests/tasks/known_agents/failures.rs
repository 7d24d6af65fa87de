//! A failure is never a success, and a temporary one ends nothing.

use super::*;

#[test]
fn a_request_that_the_model_refuses_fails_the_task_however_the_agent_says_so() {
    for (agent, cause) in
        [("claude", "400"), ("codex", "invalid_request"), ("gemini", "no"), ("opencode", "field")]
    {
        let home = replaying("400");
        let failed = home.outcome(&home.spawn_for(agent, &[]), 1);
        assert_has(&failed["error"], cause);
        assert_eq!((&failed["result"], home.prompts().len()), (&Value::Null, 1));
    }
}

#[test]
fn an_agent_that_is_given_by_its_command_is_judged_by_its_preset() {
    let home = replaying("400");
    let id = home.spawn(&["--acp", "one"], "exec codex-acp");
    assert_has(&home.outcome(&id, 1)["error"], "the agent failed its turn");
}

#[test]
fn geminis_empty_turn_is_a_failure_unless_it_answers_a_slash_command() {
    let home = replaying("blocked");
    assert_has(&home.outcome(&home.spawn_for("gemini", &[]), 1)["error"], "no reply and no tool");
    home.task(&["spawn", "--wait", "--agent=gemini", "/memory refresh"]).passes();
    assert_eq!(home.prompts(), ["one", "/memory refresh"]);
}

#[test]
fn a_rate_limit_and_an_overload_are_retried_in_the_same_session() {
    for agent in KNOWN {
        let home = replaying("429\n500\nreply");
        let id = home.spawn_for(agent, &[]);
        assert_eq!(home.task(&["wait", &id]).passes().says("[trying again in").line(), "It is 42.");
        assert_eq!(home.prompts(), ["one"; 3]);
        assert_eq!((home.requests("initialize").len(), home.requests("session/new").len()), (1, 1));
        assert_eq!(home.journalled(&id, "retrying", "cause").len(), 2);
    }
    let home = replaying("429\nreply");
    assert_eq!(home.outcome(&home.spawn_for("other", &[]), 0)["result"], "It is 42.");
}

#[test]
fn a_turn_whose_tools_have_begun_is_continued_and_not_asked_again() {
    let home = replaying("look shell 429\nreply");
    let done = home.outcome(&home.spawn_for("claude", &["--approve=always"]), 0);
    assert_eq!(done["result"], "I will look.\n\nIt is 42.");
    assert_has(&home.prompts()[1], "Continue from where you stopped");
}

#[test]
fn a_wait_to_retry_is_shown_and_ends_at_a_cancel_or_the_deadline() {
    let home = replaying_with("agent_retry_delay = '30min'", "429");
    let id = home.spawn_for("gemini", &["--background"]);
    wait_until("the wait", || home.show(&id)["retry"]["cause"] == "slow down");
    let page = home.task(&["show", &id]).passes().text();
    assert!(page.contains("running (waiting to retry)") && page.contains("slow down"), "{page}");
    home.task(&["cancel", &id]).passes();
    let cancelled = home.outcome(&id, 1);
    assert_eq!((&cancelled["state"], &cancelled["retry"]), (&json!("cancelled"), &Value::Null));

    let late = home.spawn_for("gemini", &["--deadline=2s"]);
    assert_eq!(home.outcome(&late, 1)["stopped_by"], "deadline");
    home.assert_tidy();
}

#[test]
fn a_fault_that_lasts_leaves_the_task_and_its_children_resumable() {
    let home = replaying_with("agent_retry_for = '0s'", "shell 429\nreply");
    let id = home.spawn_for("codex", &["--approve=always"]);
    let mut spawn = home.command(&["task", "spawn", "x", "--", "cat"]);
    let child = spawn.env("EXEUNT_TASK_ID", &id).finish().passes().line();
    home.task(&["wait", &id]).code(1).says("429 Too Many Requests").says("stays resumable");
    assert_eq!([&id, &child].map(|id| home.show(id)["state"].clone()), ["resumable"; 2]);

    assert_eq!(home.outcome(&id, 0)["result"], "It is 42.");
    assert_has(&home.prompts()[1], "Continue from where you stopped");
    assert_eq!(home.show(&child)["state"], "succeeded");
}

#[test]
fn a_fork_is_rejected_unless_another_process_can_resume_it() {
    let home = replaying("reply");
    let id = home.spawn_for("claude", &["--wait"]);
    let fork = home.task(&["fork", &id]).passes().line();
    home.task(&["spawn", "--wait", "--continue", &fork, "two"]).passes();
    assert_eq!(home.requests("session/prompt")[1]["sessionId"], "copy");

    let home = replaying("+0.49 reply");
    let id = home.spawn_for("claude", &["--wait"]);
    let fork = home.task(&["fork", "--json", &id]).code(1).json();
    assert_eq!(fork["outcome"], "rejected");
    assert_has(&fork["reason"], "Resource not found");
    home.assert_tidy();
}
