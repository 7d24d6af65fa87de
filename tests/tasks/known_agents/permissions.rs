//! `--approve`, `--allow` and `task answer` hold for each agent.

use super::*;

#[test]
fn no_known_agent_runs_a_command_unasked_unless_the_task_says_so() {
    for (agent, program, _) in &RECORDINGS[..4] {
        let home = replaying("shell reply");
        let named = home.spawn_for(agent, &[]);
        let recognised = home.spawn(&["--acp", "one"], &format!("exec {program}"));
        for id in [named, recognised] {
            let waited = home.task(&["wait", &id]).says("1 request for permission was denied");
            assert!(!waited.stderr.contains("decides by itself"));
            assert_eq!(home.show(&id)["usage"]["denials"], 1);
            assert!(home.task(&["show", &id]).text().contains("1 denial"));
        }
        assert_eq!(home.lines("ran"), [""; 0], "{agent}");
        home.spawn_for(agent, &["--wait", "--approve=always"]);
        assert_eq!(home.lines("ran"), ["touch a"]);
        home.assert_tidy();
    }
}

#[test]
fn a_mode_that_the_user_gives_is_the_one_that_holds() {
    let home = replaying("shell reply");
    let id = home.spawn_for("claude", &["--wait", "--mode=auto"]);
    assert_eq!(home.lines("ran"), ["touch a"]);
    assert_eq!(home.journalled(&id, "tool_ended", "decided_by"), ["agent"]);
}

#[test]
fn opencode_asks_in_any_mode() {
    let home = replaying("shell reply");
    home.task(&["run", "--agent=opencode", "--mode=build", "one"]).says("was denied");
    assert_eq!(home.lines("ran"), [""; 0]);
}

#[test]
fn an_agent_that_leaves_the_asking_mode_is_put_back() {
    let home = replaying("leave-mode reply");
    let id = home.spawn_for("claude", &["--wait"]);
    home.assert_noted(&id, "is put back");
    assert_eq!(home.requests("session/set_config_option").len(), 2);
}

#[test]
fn an_unknown_agent_is_said_to_decide_by_itself() {
    let home = replaying("reply");
    for manner in [&[][..], &["--quiet"], &["--message=m0"]] {
        let id = home.spawn_for("other", &[]);
        home.task(&[&["wait", &id], manner].concat())
            .passes()
            .says("decides by itself when to ask");
        home.assert_noted(&id, "decides by itself when to ask");
    }
    let id = home.spawn_for("other", &["--wait", "--approve=always"]);
    assert_eq!(home.journalled(&id, "notice", "text"), [""; 0]);
}

#[test]
fn a_denial_that_ends_the_last_turn_is_no_success() {
    for agent in ["codex", "opencode"] {
        let home = replaying("shell");
        let id = home.spawn_for(agent, &[]);
        home.task(&["wait", &id, "--message=m0"]).code(1).says("a denial ended the turn");
        home.task(&["wait", &id]).code(1).says("a denial ended the turn");
        let shown = home.show(&id);
        assert_eq!((&shown["state"], &shown["stopped_by"]), (&json!("failed"), &json!("denial")));
    }
}

#[test]
fn a_pattern_allows_a_kind_or_one_simple_command() {
    let home = replaying("status list edit reply");
    let id = home.spawn_for("claude", &["--wait", "--allow=git status*", "--allow=kind:edit"]);
    assert_eq!(home.lines("ran"), ["git status --short", "Edit b"]);
    let decided = home.journalled(&id, "tool_ended", "decided_by");
    assert_eq!(decided, ["allow_pattern", "approve_mode", "allow_pattern"]);

    for agent in KNOWN {
        let home = replaying("shell reply");
        home.spawn_for(agent, &["--wait", "--approve=prompt", "--allow=touch *"]);
        assert_eq!(home.lines("ran"), ["touch a"]);
    }
    home.task(&["spawn", "--agent=claude", "--allow=ls | wc", "x"]).code(2).says("simple command");
    home.task(&["spawn", "--allow=ls", "x", "--", "cat"]).code(1).says(r#"no option "allow""#);
}

#[test]
fn a_question_is_a_sentence_with_its_command_or_diff() {
    let home = replaying("shell edit reply");
    let id = home.spawn_for("claude", &["--background", "--approve=prompt"]);
    let question = home.question(&id, "q1");
    assert_eq!([&question["title"], &question["detail"]], ["Run `touch a`", "Run the step"]);
    home.task(&["answer", &id, "deny"]).passes();
    let question = home.question(&id, "q2");
    let diff = "--- /w/b\n+++ /w/b\n@@ -1,3 +1,3 @@\n a\n-b\n+B\n c";
    assert_eq!([&question["title"], &question["detail"]], ["Edit /w/b", diff]);
}

#[test]
fn always_allows_that_exact_call_again_in_that_task_alone() {
    let home = replaying("shell same-shell status reply\nshell reply");
    let id = home.spawn_for("claude", &["--approve=prompt"]);
    let first = home.begin_task(&["wait", &id, "--message=m0"]);
    home.question(&id, "q1");
    home.task(&["answer", &id, "deny", "--always"]).code(2).says("only with allow");
    home.task(&["answer", &id, "allow", "--always"]).passes();
    assert_eq!(home.question(&id, "q2")["title"], "Run `git status --short`");
    home.task(&["answer", &id, "deny"]).passes();
    first.finish().passes();
    // Another executor and another agent process.
    home.task(&["ask", &id, "two"]).passes();
    let decided = home.journalled(&id, "tool_ended", "decided_by");
    assert_eq!(decided, ["user", "earlier_answer", "user", "earlier_answer"]);

    home.task(&["wait", &id]).passes();
    let next = home.task(&["spawn", "--background", "--continue", &id, "three"]).passes().line();
    assert_eq!(home.question(&next, "q1")["title"], "Run `touch a`");
}

#[test]
fn what_is_said_with_an_answer_is_the_next_message() {
    for decision in ["allow", "deny"] {
        let home = replaying("shell reply\nreply");
        let id = home.spawn_for("claude", &["--background", "--approve=prompt"]);
        home.question(&id, "q1");
        home.task(&["answer", &id, decision, "--say", " "]).code(1).says("blank");
        home.task(&["answer", &id, decision, "--say", "- use b"]).passes();
        assert_eq!(home.outcome(&id, 0)["turns"], 2);
        assert_eq!(home.prompts(), ["one", "- use b"]);
    }
}

#[test]
fn a_denial_with_a_message_ends_the_turn_that_would_go_on() {
    let Some(home) = Home::with_agent() else { return };
    let id = home.spawn_agent(&["--background", "--approve=prompt", "permit a; gate never"], &[]);
    home.question(&id, "q1");
    home.task(&["answer", &id, "deny", "--say", "say heard"]).passes();
    assert_eq!(home.outcome(&id, 0)["result"], "heard");
}
