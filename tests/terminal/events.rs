//! The host's stream of events.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{Finish, Home, in_parallel, wait_for, wait_until};

fn types_of(events: &[Value], id: &str) -> Vec<String> {
    let own = events.iter().filter(|event| event["id"] == id);
    own.map(|event| event["type"].as_str().unwrap().to_owned()).collect()
}

fn cursor(event: &Value) -> &str {
    event["cursor"].as_str().unwrap()
}

/// The lines that are whole.
fn parse(text: &str) -> Vec<Value> {
    let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn run_to_end(home: &Home, script: &str) -> String {
    let id = home.start(&[], script);
    home.wait(&id);
    id
}

/// The journal's files, oldest first.
fn segments(home: &Home) -> BTreeSet<PathBuf> {
    let files = fs::read_dir(home.state().join("events")).unwrap().map(|it| it.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|it| it == "jsonl")).collect()
}

fn append(home: &Home, bytes: &[u8]) {
    let last = segments(home).pop_last().unwrap();
    File::options().append(true).open(last).unwrap().write_all(bytes).unwrap();
}

#[test]
fn a_workers_life_is_told_in_order() {
    let home = Home::new();
    assert!(home.events().is_empty());
    let reports =
        r"for state in working working done; do printf '\033]7501;state=%s\007' $state; done";
    let id = run_to_end(&home, &format!("{reports}; exit 5"));
    home.run(&["rm", &id]).code(0);
    let events = home.events();
    assert_eq!(types_of(&events, &id), ["started", "status", "status", "exited", "removed"]);
    assert_eq!(events[2]["status"], json!({"state": "done"}));
    assert_eq!(events[3]["exit"], json!({"kind": "code", "code": 5}));
    assert!(home.run(&["events"]).passes().text().contains(&format!("{id}: exited with code 5")));
}

#[test]
fn an_eviction_is_an_event() {
    let home = Home::with_settings("receipts = 2");
    let ids = [(); 3].map(|()| run_to_end(&home, "true"));
    let events = home.events();
    assert_eq!(types_of(&events, &ids[0]), ["started", "exited", "evicted"]);
    assert_eq!(types_of(&events, &ids[1]), ["started", "exited"]);
}

#[test]
fn a_follower_that_is_dropped_and_resumes_gets_each_exit_once_and_in_order() {
    let home = Home::new();
    let mut seen: Vec<Value> = Vec::new();
    let mut ids = BTreeSet::new();
    for _ in 0..6 {
        let mut follow = home.command(&["events", "--json", "-f"]);
        follow.args(seen.last().iter().flat_map(|last| ["--after", cursor(last)]));
        let follower = follow.begin();
        ids.extend(in_parallel(50, 4, |_| home.start(&["--pipe"], "true")));
        follower.process().kill();
        seen.extend(parse(&follower.stdout()));
    }
    home.wait_until_nothing_runs();
    let rest = home.run(&["events", "--json", "--after", cursor(seen.last().unwrap())]);
    seen.extend(rest.passes().json_lines());
    assert_eq!((seen.len(), ids.len()), (600, 300));
    assert!(ids.iter().all(|id| types_of(&seen, id) == ["started", "exited"]));
    assert_eq!(seen, home.events());
}

#[test]
fn a_follower_hears_of_an_exit_that_no_keeper_saw() {
    let home = Home::new();
    let id = home.start_ready(&[], "trap '' HUP; echo ready; exec sleep 600");
    let follower = home.command(&["events", "--json", "-f"]).begin();
    wait_until("the start", || follower.stdout().contains("started"));
    let leader = home.leader(&id);
    home.kill_keeper_and_holder(&id);
    leader.kill();
    let exit = wait_for("the exit", || parse(&follower.stdout()).into_iter().nth(1));
    assert_eq!(exit["exit"], json!({"kind": "status_unknown"}));
}

#[test]
fn an_expired_cursor_gets_a_stated_gap_and_the_journal_stays_bounded() {
    let home = Home::new();
    run_to_end(&home, "true");
    let old = home.events().remove(0);
    let journal = fs::read_to_string(segments(&home).pop_last().unwrap()).unwrap();
    // This stands in for some thousands of workers, in few and long lines that are quick to read.
    let line = journal.lines().next().unwrap().replace("checksum", "ignored");
    let line = line.replacen('{', &format!("{{{:60000}", ""), 1) + "\n";
    let mut last = String::new();
    for _ in 0..12 {
        home.wait_until_nothing_runs();
        append(&home, line.repeat(18).as_bytes());
        last = run_to_end(&home, "true");
    }
    let held: u64 = segments(&home).iter().map(|path| path.metadata().unwrap().len()).sum();
    assert!(held < 10 << 20);

    let resumed = home.run(&["events", "--json", "--after", cursor(&old)]).code(3).json_lines();
    assert_eq!((&resumed[0]["type"], &resumed[0]["id"]), (&json!("gap"), &Value::Null));
    assert_eq!(resumed[1..], home.events());
    assert_eq!(types_of(&resumed, &last), ["started", "exited"]);
    let after_gap = home.run(&["events", "--json", "--after", cursor(&resumed[0])]).code(0);
    assert_eq!(after_gap.json_lines(), resumed[1..]);
}

#[test]
fn a_damaged_event_is_a_gap_and_a_torn_one_harms_no_other() {
    let home = Home::new();
    run_to_end(&home, "true");
    home.wait_until_nothing_runs();
    append(&home, b"\0\0garbage\n{\"id\":\"tor");
    run_to_end(&home, "true");
    let events = home.run(&["events", "--json"]).code(3).json_lines();
    let types = Vec::from_iter(events.iter().map(|event| event["type"].as_str().unwrap()));
    assert_eq!(types, ["started", "exited", "gap", "started", "exited"]);
}

#[test]
fn a_cursor_is_good_for_one_host() {
    let (here, there) = (Home::new(), Home::new());
    run_to_end(&here, "true");
    run_to_end(&there, "true");
    let refused = here.run(&["events", "--json", "--after", cursor(&there.events()[0])]).code(1);
    assert_eq!(refused.json()["error"]["code"], "foreign_cursor");
    here.run(&["events", "--after", "yesterday"]).code(2).says("a cursor is");
}

#[test]
fn a_crash_around_the_receipt_leaves_exactly_one_exit() {
    let (code, unknown) = (json!({"kind": "code", "code": 4}), json!({"kind": "status_unknown"}));
    for (point, exit) in
        [("before-receipt", unknown), ("after-receipt", code.clone()), ("after-event", code)]
    {
        for first_to_look in ["events", "wait", "rm"] {
            let home = Home::new();
            let mut start = home.command(&["run", "-d", "--", "sh", "-c", "exit 4"]);
            let id = start
                .env("EXEUNT_FAILPOINT", format!("{point}=kill-group"))
                .finish()
                .passes()
                .line();
            home.wait_until_nothing_runs();
            in_parallel(3, 3, |_| match first_to_look {
                "events" => home.run(&["events"]),
                verb => home.run(&[verb, &id]),
            });
            let exits = home.events().into_iter().filter(|event| event["type"] == "exited");
            let exits = Vec::from_iter(exits.map(|event| event["exit"].clone()));
            assert_eq!(exits, std::slice::from_ref(&exit), "{point}, {first_to_look}");
        }
    }
}

#[test]
fn an_exit_is_in_the_journal_by_the_time_wait_returns() {
    let home = Home::new();
    let mut start = home.command(&["run", "-d", "--", "sh", "-c", &home.gate("go")]);
    let id = start.env("EXEUNT_FAILPOINT", "after-receipt=suspend").finish().passes().line();
    let keeper = home.keeper(&id);
    home.open("go");
    keeper.wait_suspended();
    home.run(&["wait", &id]).code(0);
    // `events` would make up for the keeper itself, so it is not asked.
    let journal = fs::read_to_string(segments(&home).pop_last().unwrap()).unwrap();
    assert_eq!(journal.lines().count(), 2);
    keeper.signal(rustix::process::Signal::CONT);
    keeper.wait_gone();
    assert_eq!(types_of(&home.events(), &id), ["started", "exited"]);
}

#[test]
fn a_worker_that_reports_without_end_cannot_flush_the_journal() {
    let home = Home::new();
    let id = run_to_end(
        &home,
        r"yes | head -n 20000 | sed 's/y/\x1b]7501;state=working\a\x1b]7501;state=done\a/'",
    );
    let events = home.events();
    assert!(events.len() < 2000, "{}", events.len());
    assert_eq!(events[events.len() - 2]["status"]["state"], "done");
    assert_eq!(home.status(&id)["status"]["state"], "done");
}
