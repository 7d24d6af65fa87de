//! What the keeper read and then lost to a fault of its own is stated.

use serde_json::json;

use crate::support::{Finish, Home, Terminal, wait_until};

#[test]
fn a_read_that_the_pump_panics_on_is_a_gap_in_the_log_at_once() {
    let home = Home::new();
    let script = format!("printf lost; {}; printf kept; exit 5", home.gate("go"));
    let mut start = home.command(&["run", "-d", "--", "sh", "-c", &script]);
    let id = start.env("EXEUNT_FAILPOINT", "pump=panic").finish().passes().line();
    let logs = || home.run(&["logs", "--json", "--from", "0", &id]);
    let gap = json!({"gap": {"start": 0, "end": 4}});
    wait_until("the gap", || logs().json_lines().first() == Some(&gap));

    home.open("go");
    let worker = home.wait(&id);
    assert_eq!((&worker["log_end"], &worker["log_incomplete"]), (&json!(8), &json!(true)));
    let kept = json!({"offset": 4, "end": 8, "stream": "stdout", "text": "kept"});
    assert_eq!(logs().code(3).says("bytes 0 to 4").json_lines(), [gap, kept]);
}

#[test]
fn a_pump_that_has_given_up_still_counts_every_byte() {
    let home = Home::new();
    let script = "head -c 300000 /dev/zero; exit 5";
    let mut start = home.command(&["run", "-d", "--", "sh", "-c", script]);
    let id = start.env("EXEUNT_FAILPOINT", "pump=panic-always").finish().passes().line();
    assert_eq!(home.run(&["wait", "--json", &id]).code(5).json()["log_end"], 300_000);
    let logs = home.run(&["logs", "--json", &id]).code(3);
    assert_eq!(logs.json(), json!({"gap": {"start": 0, "end": 300_000}}));
}

#[test]
fn a_foreground_run_is_told_what_it_missed() {
    const TOLD: &str = "bytes 0 to 4 of the output were lost";
    let home = Home::new();
    let run = || {
        let mut run = home.command(&["run", "--", "sh", "-c", "printf lost; exit 5"]);
        run.env("EXEUNT_FAILPOINT", "pump=panic");
        run
    };
    assert_eq!(run().finish().code(5).says(TOLD).text(), "");
    let mut user = Terminal::run(run(), 80, 24);
    assert_eq!(user.finish().code(), Some(5));
    assert!(user.text().contains(TOLD));
}
