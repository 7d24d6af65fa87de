//! Nothing unread is dropped at sizes that people reach, and whatever is dropped is an event.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Home, in_parallel};

fn ids_with(home: &Home, event: &str) -> Vec<Value> {
    let events = home.events().into_iter().filter(|it| it["type"] == event);
    events.map(|it| it["id"].clone()).collect()
}

#[track_caller]
fn write_bytes(home: &Home, count: usize) -> String {
    let id = home.start(&["--pipe"], &format!("head -c {count} /dev/zero; exit 3"));
    home.run(&["wait", &id]).code(3);
    id
}

#[test]
fn foreground_runs_and_a_fan_out_push_out_no_unread_exit() {
    let home = Home::new();
    let unread = home.start(&[], "echo kept; exit 7");
    let fanned = in_parallel(1500, 6, |_| home.start(&["--pipe"], "true"));
    let first = home.run(&["run", "--json", "--", "true"]).passes().json()["id"].clone();
    in_parallel(1024, 6, |_| home.run(&["run", "--", "true"]).passes());
    home.wait_until_nothing_runs();

    home.run(&["wait", &unread]).code(7);
    assert_eq!(home.logs(&unread), "kept\r\n");
    let listed = home.run(&["ls"]).passes();
    assert_eq!((listed.text().lines().count(), &*listed.stderr), (1 + 1 + 1500 + 1024, ""));
    assert!(fanned.iter().all(|id| home.state().join("workers").join(id).exists()));
    let events = home.run(&["events"]).passes().text();
    let evicted = Vec::from_iter(events.lines().filter(|line| line.ends_with(": evicted")));
    assert!(evicted.len() == 1 && evicted[0].contains(first.as_str().unwrap()), "{evicted:?}");
}

#[test]
fn a_limit_that_the_user_set_counts_delivered_exits_like_any_other() {
    let home = Home::with_settings("receipts = 2000");
    let id = home.run(&["run", "--json", "--", "true"]).passes().json()["id"].clone();
    // This stands in for 1,100 more foreground runs.
    let queue = home.state().join("evidence/order/delivered");
    fs::write(&queue, fs::read(&queue).unwrap().repeat(1100)).unwrap();
    home.run(&["run", "--", "true"]).passes();
    home.run(&["wait", id.as_str().unwrap()]).passes();

    fs::remove_file(home.state().join("config.toml")).unwrap();
    home.run(&["run", "--", "true"]).passes();
    assert_eq!(ids_with(&home, "evicted"), [id]);
}

#[test]
fn ls_and_doctor_warn_before_anything_is_evicted() {
    let home = Home::with_settings("receipts = 5");
    for held in 1..=4 {
        home.run(&["run", "--", "true"]).passes();
        let findings = home.run(&["doctor", "--json"]).json_lines();
        let finding = findings.iter().find(|it| it["check"] == "receipts").unwrap();
        let warning = home.run(&["ls", "--live"]).passes().stderr;
        assert_eq!(finding["outcome"], if held == 4 { "warning" } else { "ok" });
        assert_eq!(warning.contains("4 receipts") && warning.contains("exeunt rm"), held == 4);
    }
    assert!(ids_with(&home, "evicted").is_empty());
}

#[test]
fn past_the_default_budget_the_largest_logs_go_each_with_an_event() {
    let home = Home::new();
    let small = write_bytes(&home, 5);
    let large = [(); 17].map(|()| write_bytes(&home, 64 << 20));
    assert_eq!(home.logs(&small).len(), 5);

    let dropped = ids_with(&home, "log_dropped");
    assert!((2..=3).contains(&dropped.len()) && dropped == large[..dropped.len()], "{dropped:?}");
    home.run(&["logs", &large[0]]).code(3);
    assert_eq!(home.status(&large[0])["exit"]["code"], 3);
}

#[test]
fn the_budget_counts_only_what_is_on_disk() {
    let home = Home::with_settings("ended_logs = '1MB'");
    let kept = write_bytes(&home, 480_000);
    for _ in 0..3 {
        home.run(&["rm", &write_bytes(&home, 480_000)]).passes();
    }
    assert!(ids_with(&home, "log_dropped").is_empty());

    // A log that the tally has lost track of is found again.
    for cache in ["sizes", "budget"] {
        fs::remove_file(home.state().join("workers").join(cache)).unwrap();
    }
    let half_deleted = home.state().join(format!("workers/{kept}.deleted"));
    fs::create_dir(&half_deleted).unwrap();
    write_bytes(&home, 300_000);
    assert!(!half_deleted.exists());
    write_bytes(&home, 300_000);
    assert_eq!(ids_with(&home, "log_dropped"), [json!(kept)]);
}
