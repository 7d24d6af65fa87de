//! `screen`, and the waits for text, quiet and a status.

use serde_json::{Value, json};

use super::{screen, send};
use crate::support::{Finish, Home, Ran, wait_until};

/// Defines `report STATE[:KEY=VALUE]`.
const REPORT: &str = r#"stty -echo; report() { printf '\033]7501;state=%s\033\\' "$1"; }"#;

fn wait(home: &Home, worker: &str, args: &[&str]) -> Ran {
    home.run(&[&["wait", "--json", worker], args].concat())
}

#[track_caller]
fn matched(home: &Home, worker: &str, args: &[&str]) -> Value {
    wait(home, worker, args).passes().json()["match"].clone()
}

#[track_caller]
fn assert_times_out(home: &Home, worker: &str, args: &[&str]) {
    let waited = wait(home, worker, &[args, &["--timeout", "400ms"]].concat());
    assert_eq!(waited.code(124).says("timed out").json()["outcome"], "timed_out");
}

#[test]
fn the_screen_comes_as_text_ansi_or_json_and_outlasts_the_worker() {
    let home = Home::new();
    let script = r"stty -echo; printf 'gone\033[2J\033[H\033]2;title\007\033[31m中\033[m\033[3;5Hready'
        read go";
    let id = home.start_ready(&["--size", "20x4"], script);
    let look = || {
        assert_eq!(home.run(&["screen", &id]).passes().text(), "中\n\n    ready\n");
        assert!(home.run(&["screen", "--ansi", &id]).passes().text().contains("31m中"));
        let screen = screen(&home, &id);
        assert_eq!(screen["size"], json!({"cols": 20, "rows": 4}));
        assert_eq!(screen["cursor"], json!({"col": 9, "row": 2, "visible": true}));
        assert_eq!(screen["lines"], json!(["中", "", "    ready", ""]));
        assert_eq!((&screen["title"], &screen["alternate"]), (&json!("title"), &json!(false)));
    };
    look();
    send(&home, &id, &["\n"]);
    home.wait_until_nothing_runs();
    look();
}

#[test]
fn text_before_the_offset_is_stale() {
    let home = Home::new();
    let script = format!("echo DONE; read x; {}; echo DONE; echo more; read x", home.gate("go"));
    let id = home.start(&[], &script);
    assert_eq!(matched(&home, &id, &["--text", r"^DONE\n"])["offset"], 6);
    let at = send(&home, &id, &["x", "--submit"]);
    assert_times_out(&home, &id, &["--text", "^DONE$", "--after", &at]);
    home.open("go");
    let next = matched(&home, &id, &["--text", r"^DONE\n", "--after", &at])["offset"].to_string();
    assert_eq!(matched(&home, &id, &["--text", r"\w+\n", "--after", &next])["text"], "more\n");
}

#[test]
fn text_is_matched_as_a_person_reads_it() {
    let home = Home::new();
    for (options, output, pattern) in [
        ("--size=10x5", r"printf 'a line that wraps twice\n'", "^a line that wraps twice$"),
        ("--pty", r"printf '\033[1mbo\033]2;x\007ld\033[m\n'", "^bold$"),
        ("--pty", r"printf 'DONX\bE'", "^DONE$"),
        ("--pty", r"printf '\033[2;4Hend\033[1;1Htop\033[2;1Hthe'", "^theend$"),
        ("--pty", "echo early; seq 500", "^early$"),
        ("--pipe", r"printf 'warn\033[0ming\n' >&2", "^warning$"),
    ] {
        let live = home.start(&[options], &format!("{output}; exec sleep 600"));
        let ended = home.start(&[options], output);
        home.wait(&ended);
        home.wait_text(&live, pattern);
        home.wait_text(&ended, pattern);
    }
}

#[test]
fn text_is_matched_across_reads_that_split_a_sequence_and_a_character() {
    let home = Home::new();
    let pieces = [("one", r"a\033[3", 4), ("two", r"1m\344", 7), ("three", r"\270\255", 9)];
    let script = pieces.map(|(gate, bytes, _)| format!("{}; printf '{bytes}'", home.gate(gate)));
    let id = home.start(&[], &format!("{}; {}", script.join("; "), home.gate("exit")));
    let waiter = home.command(&["wait", &id, "--text", "a中"]).begin();
    for (gate, _, log_len) in pieces {
        home.open(gate);
        wait_until("the piece to be logged", || home.run(&["logs", &id]).stdout.len() == log_len);
    }
    waiter.finish().passes();
    home.open("exit");
    home.wait(&id);
    home.wait_text(&id, "a中");
}

#[test]
fn each_wait_tells_a_timeout_from_an_end_without_a_match() {
    let home = Home::new();
    let id = home.start(&[], &format!("echo other; {}; exit 7", home.gate("go")));
    let conditions = [["--text", "never"], ["--idle", "1h"], ["--status", "done"]];
    let pending =
        conditions.map(|it| home.command(&[&["wait", "--json", &id], &it[..]].concat()).begin());
    conditions.iter().for_each(|condition| assert_times_out(&home, &id, condition));
    home.open("go");
    let pending = pending.map(|waiter| waiter.finish());
    for waited in pending.into_iter().chain(conditions.map(|it| wait(&home, &id, &it))) {
        let worker = waited.code(1).says("ended without a match").json();
        assert_eq!((&worker["outcome"], &worker["exit"]["code"]), (&json!("ended"), &json!(7)));
    }
    home.run(&["rm", &id]).code(0);
    for condition in conditions {
        assert_eq!(wait(&home, &id, &condition).code(3).json()["outcome"], "unverifiable");
    }
}

#[test]
fn a_bad_condition_is_a_usage_error() {
    let home = Home::new();
    let id = home.start(&[], "exec sleep 600");
    for bad in [
        &["--text", "(\x1b[2J"][..],
        &["--text", &"a".repeat(20_000)],
        &["--text", "(a{1000}){1000}"],
        &["--status", "finished"],
        &["--idle", "soon"],
        &["--after", "5"],
        &["--text", "a", "--idle", "1s"],
    ] {
        let refused = wait(&home, &id, bad).code(2);
        assert_eq!(refused.json()["error"]["code"], "usage");
        assert!(!refused.stderr.contains('\x1b'));
    }
}

#[test]
fn quiet_counts_only_once_it_has_lasted_and_follows_the_offset() {
    let home = Home::new();
    let script =
        format!("stty -echo; echo ready; read x; {}; echo answer; read x", home.gate("go"));
    let id = home.start_ready(&[], &script);
    assert_eq!(matched(&home, &id, &["--idle", "50ms"])["offset"], 7);
    let at = send(&home, &id, &["\n"]);
    assert_times_out(&home, &id, &["--idle", "10ms", "--after", &at]);
    home.open("go");
    assert!(matched(&home, &id, &["--idle", "10ms", "--after", &at])["offset"].as_u64() > Some(7));
}

#[test]
fn output_puts_quiet_off() {
    let home = Home::new();
    let id = home.start_ready(&[], "while :; do echo ready; sleep 0.02; done");
    wait(&home, &id, &["--idle", "3s", "--timeout", "4s"]).code(124);
}

#[test]
fn without_a_keeper_nothing_is_known_of_quiet_text_or_status() {
    let home = Home::new();
    let id =
        home.start_ready(&[], "trap '' HUP; echo ready; while :; do echo busy; sleep 0.02; done");
    let keeper = home.keeper(&id);
    keeper.suspend();
    wait(&home, &id, &["--idle", "10ms", "--timeout", "500ms"]).code(124);
    home.kill_with_holder(keeper);
    home.wait_text(&id, "ready");
    for condition in [["--text", "never"], ["--idle", "10ms"], ["--status", "done"]] {
        assert_eq!(wait(&home, &id, &condition).code(125).json()["error"]["code"], "orphaned");
    }
}

#[test]
fn a_report_is_awaited_and_shown() {
    let home = Home::new();
    let script = format!("{REPORT}; report blocked:msg=$(printf 'Apply it?' | base64); read x");
    let id = home.start(&[], &script);
    let status = json!({"state": "blocked", "message": "Apply it?"});
    assert_eq!(matched(&home, &id, &["--status", "done,blocked"])["status"], status);
    assert_eq!(home.status(&id)["status"], status);
    assert_eq!(home.run(&["ls", "--json"]).json()["status"], status);
    for args in [&["status", &id][..], &["ls"]] {
        assert!(home.run(args).passes().text().contains("blocked: Apply it?"));
    }
    assert_times_out(&home, &id, &["--status", "done"]);
}

#[test]
fn a_report_is_no_exit_and_one_that_passed_quickly_is_found_past_an_offset() {
    let home = Home::new();
    let script = format!("{REPORT}; report done; read x; report error; report idle; read x");
    let id = home.start(&[], &script);
    assert_eq!(wait(&home, &id, &["--status", "done"]).passes().json()["verdict"], "live");
    let at = send(&home, &id, &["\n"]);
    matched(&home, &id, &["--status", "error", "--after", &at]);
    assert_times_out(&home, &id, &["--status", "done", "--after", &at]);
}

#[test]
fn a_report_that_has_been_replaced_never_matches() {
    let home = Home::new();
    // The burst uses up the worker's allowance of events, which must not hold its status back.
    let script = format!(
        "{REPORT}; printf %s \"$(for n in $(seq 20); do report working:progress=$n; done; report done)\"
         read x; report working; echo begun; read x"
    );
    let id = home.start(&[], &script);
    matched(&home, &id, &["--status", "done"]);
    send(&home, &id, &["\n"]);
    home.wait_text(&id, "begun");
    let found = matched(&home, &id, &["--status", "done,working"]);
    assert_eq!(found["status"]["state"], "working");
}

#[test]
fn the_last_report_before_the_exit_counts() {
    let home = Home::new();
    let id = home.start(&[], &format!("{REPORT}; report working; report done"));
    home.wait(&id);
    matched(&home, &id, &["--status", "done"]);
    wait(&home, &id, &["--status", "working"]).code(1);
}
