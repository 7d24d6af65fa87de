//! What is refused, and by which name.

use std::fs;

use super::*;

const NOBODY: &str = "01arz3ndektsv4rrffq69g5fav";

#[track_caller]
fn refused(home: &Home, command: &str, status: i32, code: &str) {
    let ran = home.bash(&command.replace("TASK ", "exeunt task --json ")).code(status);
    assert_eq!(ran.json()["error"]["code"], code, "{command}: {}", ran.stderr);
}

#[test]
fn a_spawn_that_could_not_work_records_nothing() {
    let home = Home::new();
    for (command, status, code) in [
        ("TASK spawn ' ' -- cat", 1, "blank_message"),
        ("yes | TASK spawn - -- cat", 1, "message_too_long"),
        (r"printf '\377' | TASK spawn - -- cat", 1, "invalid"),
        ("TASK spawn x -- no-such-program", 127, "not_found"),
        ("TASK spawn --acp x -- no-such-agent", 127, "not_found"),
        ("TASK spawn x -- /dev/null", 126, "cannot_execute"),
        ("TASK spawn --cwd missing x -- cat", 1, "bad_workspace"),
        ("TASK spawn --model large x -- cat", 1, "executor_refused"),
        ("TASK spawn --option a=b x -- cat", 1, "executor_refused"),
        ("TASK spawn --tool-budget 1 x -- cat", 1, "unmeasurable_budget"),
        ("TASK spawn --token-budget 1 x -- cat", 1, "unmeasurable_budget"),
        ("TASK spawn x", 2, "usage"),
        ("TASK spawn --key '' x -- cat", 2, "usage"),
        ("TASK spawn --timeout 1s x -- cat", 2, "usage"),
        ("EXEUNT_TASK_ID=.. TASK spawn x -- cat", 2, "usage"),
        (&format!("EXEUNT_TASK_ID={NOBODY} TASK spawn x -- cat"), 1, "no_such_task"),
    ] {
        refused(&home, command, status, code);
    }
    assert_eq!(home.task(&["ls"]).passes().text(), "");
}

#[test]
fn a_malformed_id_is_wrong_usage_and_an_unknown_one_is_named() {
    let home = Home::new();
    for verb in ["wait", "show", "cancel", "interrupt", "watch", "inbox", "turns", "rm"] {
        refused(&home, &format!("TASK {verb} ../../state"), 2, "usage");
        refused(&home, &format!("TASK {verb} {NOBODY}"), 1, "no_such_task");
        refused(&home, &format!("EXEUNT_TASK_ID=.. TASK {verb} {NOBODY}"), 2, "usage");
    }
    refused(&home, &format!("TASK wait {NOBODY} --message ../m1"), 2, "usage");
}

#[test]
fn a_full_inbox_and_a_finished_task_refuse_a_message() {
    let home = Home::new();
    let id = home.spawn(&["x"], "cat");
    let longest = format!("head -c 262144 /dev/zero | tr '\\0' x | exeunt task ask {id} | wc -c");
    assert_eq!(home.bash(&longest).passes().line(), "262145");
    refused(&home, &format!("TASK send {id} ''"), 1, "blank_message");

    // A thousand more commands would take too long.
    home.task(&["send", &id, "y"]).passes();
    let message = |number| home.state().join(format!("tasks/all/{id}/message.m{number}"));
    (3..=1025).for_each(|number| fs::hard_link(message(2), message(number)).unwrap());
    refused(&home, &format!("TASK send {id} z"), 1, "inbox_full");

    home.task(&["cancel", &id]).passes();
    refused(&home, &format!("TASK send {id} z"), 1, "task_finished");
    refused(&home, &format!("TASK ask {id} z"), 1, "task_finished");
}

#[test]
fn a_key_gives_one_task_or_a_conflict() {
    let home = Home::new();
    let ids = in_parallel(4, 4, |_| home.spawn(&["--key", "k", "x"], "cat"));
    assert!(ids.iter().all(|id| *id == ids[0]));
    let conflict = home.task(&["spawn", "--json", "--key", "k", "y", "--", "cat"]).code(1).json();
    assert!(conflict["error"]["code"] == "key_conflict" && conflict["error"]["id"] == ids[0]);
}

#[test]
fn only_a_finished_task_is_removed() {
    let home = Home::new();
    fs::create_dir(home.dir().join("elsewhere")).unwrap();
    let done = home.spawn(&["--wait", "x"], "cat");
    let open = home.spawn(&["--cwd", "elsewhere", "x"], "cat");
    assert_eq!(home.task(&["ls", "--json", "--unfinished"]).json()["id"], open);
    assert_eq!(home.task(&["ls", "--json", "--cwd", "."]).json()["id"], done);

    home.task(&["rm", &open, &done]).code(3).says("cancel it first");
    assert_eq!(home.task(&["ls", "--json"]).passes().json()["id"], open);
}

#[test]
fn a_workspace_that_is_gone_fails_the_task() {
    let home = Home::new();
    fs::create_dir(home.dir().join("place")).unwrap();
    let id = home.spawn(&["--cwd", "place", "x"], "cat");
    fs::remove_dir(home.dir().join("place")).unwrap();
    assert_has(&home.outcome(&id, 1)["error"], "as a workspace");
}
