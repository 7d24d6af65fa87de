//! Agents that cannot do the job, and what is said of each.

use super::*;

/// Shell text that answers one request with that result.
fn answers(result: &str) -> String {
    let id = r#"$(echo "$line" | sed 's/.*"id":\("[^"]*"\|[0-9]*\).*/\1/')"#;
    format!(r#"read -r line; printf '{{"jsonrpc":"2.0","id":%s,"result":%s}}\n' "{id}" '{result}'"#)
}

/// Shell text that gets as far as the first prompt.
fn opens_a_session() -> String {
    [r#"{"protocolVersion":1}"#, r#"{"sessionId":"s"}"#].map(answers).join("; ")
}

#[track_caller]
fn fails(home: &Home, script: &str, error: &str) {
    let id = home.spawn(&["--acp", "x"], script);
    assert_has(&home.outcome(&id, 1)["error"], error);
    home.assert_tidy();
}

#[test]
fn an_agent_that_does_not_speak_the_protocol_is_quoted_and_ended() {
    let home = Home::new();
    for (script, error) in [
        ("cat /dev/zero", "a line of over 16 MiB"),
        ("echo unknown option >&2; exit 2", "the agent exited with code 2: unknown option"),
        (&format!("{}; sleep 600", answers(r#"{"protocolVersion":9}"#)), "protocol version 9"),
    ] {
        fails(&home, script, error);
    }
}

#[test]
fn an_agent_that_hangs_is_given_up_on() {
    let home = Home::with_settings("agent_patience = '200ms'");
    fails(&home, "sleep 600", "the agent did not answer initialize within 0.2 s");
    let home = Home::with_settings("agent_patience = '5s'");
    fails(&home, "yes Welcome", r#"within 5 s; the agent printed "Welcome", which is not ACP"#);
    let home = Home::with_settings("agent_silence = '200ms'");
    fails(&home, &format!("{}; sleep 600", opens_a_session()), "the agent said nothing for 0.2 s");
    fails(&home, &format!("{}; yes", opens_a_session()), "the agent said nothing for 0.2 s");
}

#[test]
fn an_agent_that_ignores_a_cancel_is_ended_and_the_next_turn_gets_another() {
    let Some(home) = Home::with_agent() else { return };
    let id = home.spawn_agent(&["say so far; gate never"], &["resume", "stubborn"]);
    let asked = home.task(&["send", &id, "alone; begin wait; gate never"]).passes().line();
    let executor = home.executing(&id, "\nso far");
    home.task(&["interrupt", &id]).passes();
    wait_until("the next turn", || executor.stderr().contains("\nalone\n"));
    assert!(executor.stderr().contains("ignored a cancel"));
    assert_eq!(home.task(&["wait", &id, "--message", "m0"]).passes().line(), "so far");

    drop(executor);
    home.task(&["cancel", &id]).passes();
    home.task(&["wait", &id, "--message", &asked]).code(1).says("unanswered");
    home.assert_tidy();
}

#[test]
fn an_agent_that_needs_a_login_says_how_and_leaves_the_task_resumable() {
    let Some(home) = Home::with_agent() else { return };
    let id = home.spawn_agent(&["say in"], &["login"]);
    // The background worker's complaint is passed on.
    let refused = home.task(&["wait", "--timeout", "1h", &id]).code(1);
    refused.says("the agent needs a login (Run `agent login`)").says("stays resumable");
    home.assert_tidy();
    let logged_in = home.command(&["task", "wait", &id]).env("AGENT_KEY", "key").finish();
    assert_eq!(logged_in.passes().line(), "in");
}

#[test]
fn why_a_background_executor_gave_up_is_in_the_journal() {
    let Some(home) = Home::with_agent() else { return };
    let id = home.spawn_agent(&["--background", "say in"], &["login"]);
    home.wait_until_nothing_runs();
    assert_eq!(home.show(&id)["state"], "resumable");
    home.assert_noted(&id, "the agent needs a login");
}

#[test]
fn an_agent_that_cannot_resume_begins_anew_only_if_no_turn_is_lost_by_that() {
    let Some(home) = Home::with_agent() else { return };
    let id = home.spawn_agent(&["begin wait; gate go; say one"], &[]);
    home.crash(&id, home.executing(&id, "[tool] wait"));
    home.open("go");
    assert_eq!(home.task(&["wait", &id, "--message", "m0"]).passes().line(), "one");
    home.assert_noted(&id, "so it begins anew");

    let error = "cannot resume the conversation: the agent does not offer session/resume";
    home.task(&["ask", &id, "say two"]).code(1).says(error);
    home.assert_tidy();
}

#[test]
fn an_agent_that_crashes_or_declines_fails_the_task() {
    let Some(home) = Home::with_agent() else { return };
    for (prompt, error) in [
        ("say half; crash", "the agent exited with code 3: out of ideas"),
        ("stop refusal", "the agent declined"),
        ("unknown", "the agent failed session/prompt: Internal error"),
    ] {
        assert_has(&home.outcome(&home.spawn_agent(&[prompt], &[]), 1)["error"], error);
    }
    home.assert_tidy();
}
