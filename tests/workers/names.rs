//! A name means the newest run that was started under it, and a key stands for one piece of work.

use std::fs;

use serde_json::json;

use crate::support::Home;

#[test]
fn a_name_whose_newest_run_was_removed_falls_back_to_no_older_one() {
    let home = Home::new();
    let older = home.run(&["run", "--json", "--name", "build", "--", "true"]).passes().json();
    let newer = home.start(&["--rm", "--name", "build"], "exit 1");
    home.wait_until_nothing_runs();

    let waited = home.run(&["wait", "--json", "build"]).code(125).json();
    assert_eq!((&waited["id"], &waited["verdict"]), (&json!(newer), &json!("unverifiable")));
    for verb in ["status", "logs", "screen", "stop", "rm"] {
        home.run(&[verb, "build"]).code(3);
    }
    home.run(&["wait", older["id"].as_str().unwrap()]).passes();
}

#[test]
fn a_name_whose_newest_run_was_evicted_falls_back_to_no_pinned_one() {
    let home = Home::with_settings("receipts = 1");
    let pinned = home.run(&["dispatch", "--name", "build", "--", "true"]).passes().line();
    home.wait(&pinned);
    home.run(&["run", "--name", "build", "--", "false"]).code(1);
    home.run(&["run", "--", "true"]).passes();
    home.run(&["wait", "build"]).code(125).says("no record");
}

#[test]
fn a_launch_that_fails_leaves_the_name_as_it_was() {
    let home = Home::new();
    home.run(&["run", "--name", "build", "--", "sh", "-c", "exit 4"]).code(4);
    home.run(&["run", "--name", "build", "--", "./missing"]).code(127);
    home.run(&["wait", "build"]).code(4);
}

#[test]
fn a_settled_dispatch_is_its_name_s_run_for_every_verb() {
    let home = Home::new();
    let older = home.run(&["run", "--json", "--name", "build", "--", "false"]).code(1).json();
    let newer = home.run(&["dispatch", "--name", "build", "--", "echo", "new"]).passes().line();
    home.wait(&newer);
    home.run(&["recover"]).passes();

    assert_eq!(home.logs("build"), "new\r\n");
    for verb in [&["wait"][..], &["status"], &["stop"], &["ledger", "show"], &["rm"]] {
        let said = home.run(&[verb, &["--json", "build"]].concat()).json();
        assert_eq!(said["id"], newer, "{verb:?}");
    }
    home.run(&["wait", older["id"].as_str().unwrap()]).code(1);
}

#[test]
fn a_dispatch_is_not_its_name_s_run_once_a_plain_worker_has_taken_the_name() {
    let home = Home::new();
    let older = home.run(&["dispatch", "--name", "build", "--", "true"]).passes().line();
    home.wait(&older);
    home.run(&["recover"]).passes();
    home.run(&["run", "--rm", "--name", "build", "--", "false"]).code(1);

    home.run(&["wait", "build"]).code(125);
    home.run(&["ledger", "show", "build"]).code(1).says("is no dispatch").says(&older);
    home.run(&["wait", &older]).passes();
}

#[test]
fn run_and_dispatch_tell_a_retry_from_other_work_in_the_same_way() {
    let first = "--name w --label a=1 --env A=1 --stdin-file a -- cat";
    let retries = ["--env A=0 --env A=1 --label a=1 --name w --cwd . --stdin-file ./a -- cat"];
    let others = [
        ("file a", "file b"),
        ("--stdin-file a", "--pipe"),
        ("--stdin-file a", "--pty"),
        ("name w", "name v"),
        ("a=1", "a=2"),
        ("A=1", "A=2"),
        ("-- cat", "-- cat -"),
        ("--stdin-file a", "--cwd / --stdin-file a"),
    ];
    for verb in ["run", "run -d", "dispatch"] {
        let home = Home::new();
        ["a", "b"].iter().for_each(|name| fs::write(home.dir().join(name), name).unwrap());
        let start = |key: &str, options: &str| {
            home.bash(&format!("exeunt {verb} --json --key {key} {options}")).json()
        };
        let id = start("k", first)["id"].clone();
        retries.iter().for_each(|retry| assert_eq!(start("k", retry)["id"], id, "{verb}"));
        for (from, to) in others {
            let refused = start("k", &first.replace(from, to));
            assert_eq!(refused["error"]["code"], "key_conflict", "{verb}, with {to}");
        }
        assert!(start("t", "--pipe -- true")["id"].is_string());
        assert_eq!(start("t", "--pty -- true")["error"]["code"], "key_conflict", "{verb}");
    }
}

#[test]
fn a_retry_may_be_detached_where_the_first_start_was_not() {
    for options in ["", "--pipe"] {
        let home = Home::new();
        let start = |how| home.bash(&format!("exeunt run {how} {options} --json --key k -- true"));
        assert_eq!(start("").passes().json()["id"], start("-d").passes().json()["id"]);
    }
}
