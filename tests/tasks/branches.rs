//! `spawn --continue`, `fork` and `rewind`.

use serde_json::json;

use super::*;

/// Answers with the messages so far.
const RECITE: &str = r#"echo $(cut -d'"' -f6 "$EXEUNT_HISTORY") $(cat)"#;

/// The result of a new task on that one's conversation.
#[track_caller]
fn continued(home: &Home, task: &str, prompt: &str) -> String {
    let next = home.task(&["spawn", "--continue", task, prompt]).passes().line();
    home.task(&["wait", &next]).passes().line()
}

#[test]
fn a_fork_or_a_rewind_is_continued_apart_from_its_source() {
    let home = Home::new();
    let id = home.spawn(&["a"], RECITE);
    home.task(&["send", &id, "b"]).passes();
    home.task(&["spawn", "--continue", &id, "x"]).code(1).says("has not finished");
    home.task(&["send", &id, "c"]).passes();
    let before = home.outcome(&id, 0);

    let fork = home.task(&["fork", "--json", &id, "--at", "1"]).passes().json();
    assert_eq!((&fork["outcome"], &fork["source"]), (&json!("forked"), &json!(id)));
    let rewound = home.task(&["rewind", &id]).passes().says("forked").line();
    assert_eq!(home.show(&rewound)["forked_from"], id);
    assert_eq!(continued(&home, fork["id"].as_str().unwrap(), "x"), "a x");
    assert_eq!(continued(&home, &rewound, "y"), "a b y");
    assert_eq!(home.outcome(&id, 0), before);
    assert_eq!(continued(&home, &id, "d"), "a b c d");
}

#[test]
fn each_outcome_of_a_fork_says_what_exists() {
    let home = Home::new();
    let id = home.spawn(&["--wait", "a"], RECITE);
    let beyond = home.task(&["rewind", "--json", &id, "--turns", "2"]).code(1).json();
    assert_eq!((&beyond["outcome"], &beyond["id"]), (&json!("rejected"), &Value::Null));
    assert_has(&beyond["reason"], "1 completed turns");

    for (failpoint, outcome, status, exists) in [
        ("task-publish=fail", "rejected", 1, false),
        ("task-published=fail", "published_with_error", 3, true),
        ("task-published=panic", "indeterminate", 3, true),
    ] {
        let mut fork = home.command(&["task", "fork", &id]);
        let fork = fork.env("EXEUNT_FAILPOINT", failpoint).finish().code(status).says(outcome);
        let listed = home.task(&["ls", "--json"]).passes().json_lines();
        assert_eq!(listed.len(), 1 + usize::from(exists), "{outcome}");
        if exists {
            home.task(&["rm", &fork.line()]).passes();
        }
    }
}

#[test]
fn an_agent_forks_its_whole_session_and_no_part_of_it() {
    let Some(home) = Home::with_agent() else { return };
    let id = home.spawn_agent(&["say a"], &["resume", "fork"]);
    home.task(&["send", &id, "say b"]).passes();
    home.outcome(&id, 0);
    home.task(&["rewind", &id]).code(1).says("rejected").says("only the whole of its session");
    let afresh = home.task(&["rewind", &id, "--turns", "2"]).passes().line();
    let fork = home.task(&["fork", &id]).passes().line();

    assert_eq!(continued(&home, &id, "say c"), "c");
    assert_eq!(continued(&home, &fork, "history"), r#"["say a", "say b"]"#);
    assert_eq!(continued(&home, &afresh, "history"), "[]");
    home.assert_tidy();
}

#[test]
fn a_fork_is_rejected_if_the_agent_has_none() {
    let Some(home) = Home::with_agent() else { return };
    let id = home.spawn_agent(&["--wait", "say a"], &["resume"]);
    let rejected = home.task(&["fork", "--json", &id]).code(1).json();
    assert_has(&rejected["reason"], "does not offer session/fork");
    assert_eq!(home.task(&["ls", "--json"]).json()["id"], id);
    home.assert_tidy();
}

#[test]
fn a_fork_is_rejected_if_its_source_goes_on_while_the_agent_copies_it() {
    let Some(home) = Home::with_agent() else { return };
    let id = home.spawn_agent(&["--wait", "say a"], &["resume", "fork", "slow-fork"]);
    let fork = home.begin_task(&["fork", &id]);
    wait_until("the agent to fork", || home.calls().contains(&"gate copy".to_owned()));
    assert_eq!(continued(&home, &id, "say b"), "b");
    home.open("copy");
    fork.finish().code(1).says("went on while it was being copied");
}
