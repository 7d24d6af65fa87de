//! Logging in where that needs no person, and passing on the agent's advice where it does.

use super::*;

fn wait_with(home: &Home, id: &str, variable: &str) -> Ran {
    home.command(&["task", "wait", id]).env(variable, "dummy").finish()
}

fn methods(home: &Home) -> Vec<Value> {
    home.requests("authenticate").iter().map(|it| it["methodId"].clone()).collect()
}

#[test]
fn codex_is_logged_in_with_a_key_from_the_environment_and_only_then() {
    let home = replaying("+logged-out reply");
    let id = home.spawn_for("codex", &[]);
    let refused = home.task(&["wait", &id]).code(1).says("stays resumable");
    refused.says("Authentication required").says("ChatGPT, with --auth chat-gpt");
    assert_eq!(methods(&home), [""; 0]);
    assert_eq!(wait_with(&home, &id, "OPENAI_API_KEY").passes().line(), "It is 42.");
    assert_eq!(methods(&home), ["api-key"]);
}

#[test]
fn gemini_is_logged_in_for_a_load_but_no_other_login_is_replaced() {
    for (variant, code, sent) in [("+no-method-chosen", 0, 1), ("+expired", 1, 0)] {
        let home = replaying("reply");
        let first = home.spawn_for("gemini", &["--wait"]);
        fs::write(home.dir().join("scenes"), format!("{variant} reply")).unwrap();
        let id = home.task(&["spawn", "--continue", &first, "two"]).passes().line();
        wait_with(&home, &id, "GEMINI_API_KEY").code(code);
        assert_eq!(methods(&home), vec!["gemini-api-key"; sent]);
    }
}

#[test]
fn the_method_that_the_user_names_is_used_or_is_an_error() {
    let home = replaying("+logged-out reply");
    wait_with(&home, &home.spawn_for("codex", &["--auth=chat-gpt"]), "OPENAI_API_KEY").passes();
    assert_eq!(methods(&home), ["chat-gpt"]);
    let failed = home.outcome(&home.spawn_for("codex", &["--auth=key"]), 1);
    assert_has(&failed["error"], r#"it has no login method "key"; it has api-key, chat-gpt"#);
}

#[test]
fn a_login_that_the_model_refuses_leaves_the_task_resumable_with_the_agents_advice() {
    for (agent, advice) in [
        ("claude", "by running `claude-agent-acp --cli auth login`"),
        ("codex", "with --auth api-key"),
        ("gemini", "Log in with Google"),
        ("opencode", "Run `opencode auth login`"),
    ] {
        let home = replaying("401");
        let id = home.spawn_for(agent, &[]);
        home.task(&["wait", &id]).code(1).says("needs a login").says(advice);
        assert_eq!(home.show(&id)["state"], "resumable");
        home.assert_tidy();
    }
}
