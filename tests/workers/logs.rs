//! The log is byte-exact, bounded and addressed by offset.

use std::fs;

use serde_json::json;

use crate::support::{Finish, Home, wait_until};

fn ended(home: &Home, options: &[&str], script: &str) -> String {
    let id = home.start(options, script);
    home.run(&["wait", &id]).passes();
    id
}

#[test]
fn every_byte_value_comes_back() {
    let home = Home::new();
    let bytes: Vec<u8> = (0..=255).cycle().take(300_000).collect();
    fs::write(home.dir().join("bytes"), &bytes).unwrap();
    for (options, script) in
        [(&["--stdin-file", "bytes"][..], "cat"), (&[], "stty raw -echo; cat bytes")]
    {
        assert!(home.run(&["logs", &ended(&home, options, script)]).passes().stdout == bytes);
    }
}

#[test]
fn the_streams_of_a_piped_worker_can_be_told_apart() {
    let home = Home::new();
    let id =
        ended(&home, &["--pipe"], "cat; for i in $(seq 2000); do echo o$i; echo e$i >&2; done");
    let lines = |prefix| (1..=2000).map(|i| format!("{prefix}{i}\n")).collect::<String>();
    assert_eq!(home.run(&["logs", "--stdout", &id]).passes().text(), lines("o"));
    assert_eq!(home.run(&["logs", "--stderr", &id]).passes().text(), lines("e"));
    assert_eq!(home.run(&["logs", "--stderr", "--tail", "1", &id]).passes().text(), "e2000\n");
    assert_eq!(home.logs(&id).len(), 2 * lines("o").len());
}

#[test]
fn a_log_is_read_from_an_offset_by_its_tail_or_plain() {
    let home = Home::new();
    let id = ended(&home, &[], r"printf 'one\n\033[31mtwo\033[m\nthree'");
    let read = |options: &[&str]| home.run(&[&["logs", &id], options].concat()).passes().text();
    assert_eq!(read(&["--from", "5"]), "\x1b[31mtwo\x1b[m\r\nthree");
    assert_eq!(read(&["--tail", "2", "--plain"]), "two\nthree");
    assert_eq!(read(&["--tail", "99", "--plain", "-f"]), "one\ntwo\nthree");
    assert_eq!((read(&["--tail", "0"]), read(&["--from", "999"])), (String::new(), String::new()));
    let piece = home.run(&["logs", "--json", "--from", "18", &id]).passes().json();
    assert_eq!(piece, json!({"offset": 18, "end": 23, "stream": "stdout", "text": "three"}));
}

#[test]
fn a_follower_gets_output_as_it_comes_and_ends_with_the_worker() {
    let home = Home::new();
    let id = home.start(
        &["--pipe"],
        &format!("printf a; {}; printf b; {}; seq 99999; exit 3", home.gate("1"), home.gate("2")),
    );
    let follower = home.command(&["logs", "-f", &id]).begin();
    for (seen, gate) in [("a", "1"), ("ab", "2")] {
        wait_until("the follower to catch up", || follower.stdout() == seen);
        home.open(gate);
    }
    assert!(follower.finish().passes().text() == home.logs(&id));
    assert!(home.logs(&id).ends_with("\n99999\n"));
}

#[test]
fn a_log_keeps_its_newest_bytes_and_states_the_rest() {
    let home = Home::new();
    let id = ended(&home, &["--pipe", "--log-limit", "1MiB"], "yes | head -c 50000000; echo END");
    let (end, kept) = (50_000_004, 1 << 20);
    let log = home.run(&["logs", &id]).code(3).says(&format!("bytes 0 to {} ", end - kept)).text();
    assert!(log.len() == kept && log.ends_with("y\nEND\n"));
    let asked = home.run(&["logs", "--json", "--from", "7", &id]).code(3).json_lines();
    assert_eq!(asked[0], json!({"gap": {"start": 7, "end": end - kept}}));
    assert_eq!(home.run(&["logs", "--from", "50000000", &id]).passes().text(), "END\n");

    let files = fs::read_dir(home.state().join("workers").join(&id)).unwrap();
    let on_disk: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert!(on_disk < 3 * kept as u64 / 2, "{on_disk}");
}

#[test]
fn a_follower_that_falls_behind_is_told_the_range_that_it_missed() {
    let home = Home::new();
    let id = home.start(
        &["--pipe", "--log-limit", "64KiB"],
        &format!("echo first; {}; seq 500000", home.gate("go")),
    );
    let follower = home.command(&["logs", "-f", "--json", &id]).begin();
    wait_until("the first line", || follower.stdout().contains("first"));
    follower.process().suspend();
    home.open("go");
    let end = home.wait(&id)["log_end"].clone();
    follower.process().signal(rustix::process::Signal::CONT);

    let (mut at, mut gaps) = (json!(0), 0);
    for line in follower.finish().code(3).says("dropped").json_lines() {
        gaps += usize::from(line["gap"].is_object());
        assert_eq!(*line.get("offset").unwrap_or(&line["gap"]["start"]), at);
        at = line.get("end").unwrap_or(&line["gap"]["end"]).clone();
    }
    assert!(gaps > 0 && at == end);
}

#[test]
fn a_closed_stdout_is_no_error() {
    let home = Home::new();
    home.start(&["--name", "w"], "yes");
    let ran = home
        .bash("set -o pipefail; exeunt logs -f --tail 1 w | head -c 1 && exeunt ls | true")
        .passes();
    assert_eq!(ran.stderr, "");
}

#[test]
fn rm_takes_the_receipt_and_the_log_and_refuses_the_living() {
    let home = Home::new();
    let (live, done) = (home.start(&[], "sleep 600"), ended(&home, &[], "echo out"));
    assert_eq!(home.run(&["rm", "--json", &live]).code(1).json()["error"]["code"], "live");
    home.run(&["rm", &done]).passes();
    home.run(&["logs", &done]).code(3).says("no record");
    assert!(!home.state().join("workers").join(&done).exists());
    assert_eq!(home.run(&["ls", "--json"]).passes().json()["id"], live);
}
