//! What each release stored and spoke, which every later build must take. `record.sh` makes a set.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Finish, Home, program};

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/formats");

/// No set is ever changed or dropped.
const RELEASES: &[&str] = &["0.1.0"];

/// A home with the state that `release` left, and its recorded exchange.
fn unpacked(release: &str) -> (Home, PathBuf) {
    let (home, fixtures) = (Home::new(), Path::new(HERE).join(release));
    for archive in ["state.tar.gz", "exchange.tar.gz"] {
        home.program("tar").arg("-xozf").arg(fixtures.join(archive)).finish().passes();
    }
    (home, fixtures)
}

/// Objects may have gained fields.
fn holds_all_of(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| holds_all_of(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| holds_all_of(new, old))
        }
        _ => new == old,
    }
}

#[track_caller]
fn prints_as_it_did(home: &Home, transcript: &Path) {
    let read = |line: &str| serde_json::from_str(line).unwrap_or_else(|_| Value::from(line));
    for step in home.replay(&fs::read_to_string(transcript).unwrap()) {
        let (new, old) = (step.printed.lines().map(read), step.shown.iter().copied().map(read));
        assert!(holds_all_of(&new.collect(), &old.collect()), "{step:#?}");
    }
}

#[test]
fn a_release_s_state_and_ledger_open_whole_and_its_work_goes_on() {
    let Some(_) = program("faketime") else { return };
    for (home, fixtures) in RELEASES.iter().copied().map(unpacked) {
        prints_as_it_did(&home, &fixtures.join("transcript"));
    }
}

#[test]
fn a_release_s_names_and_a_key_in_its_ledger_mean_what_they_did() {
    let (home, _) = unpacked(RELEASES[0]);
    let settled = home.wait("settled")["id"].clone();
    assert!(settled.is_string() && home.status("settled")["id"] == settled);
    let retry = |code| {
        let options = "--json --cwd / --name settled --key d --label team=a";
        home.bash(&format!("exeunt dispatch {options} -- sh -c 'exit {code}'")).json()
    };
    assert_eq!(retry(3)["id"], settled);
    assert_eq!(retry(4)["error"]["code"], "key_conflict");
}

#[test]
fn a_release_s_client_is_served() {
    for (home, _) in RELEASES.iter().copied().map(unpacked) {
        let calls = home.bash(&format!("python3 '{HERE}/replay.py' client")).passes().json();
        assert!(calls.as_u64() > Some(10));
    }
}

#[test]
fn a_release_s_relay_is_understood() {
    for (home, fixtures) in RELEASES.iter().copied().map(unpacked) {
        let replay = format!("{HERE}/replay.py");
        home.run(&["host", "add", "far", "--", "python3", &replay, "relay"]).passes();
        prints_as_it_did(&home, &fixtures.join("remote-transcript"));
    }
}

#[test]
fn a_newer_format_is_refused_by_name_and_left_as_it_is() {
    let raise = r#"sed -i 's/"format":1/"format":99/' $file"#;
    let raise_schema = r"printf '\0\0\0\143' | dd of=$file bs=1 seek=60 conv=notrunc status=none";
    for (file, raise, verbs) in [
        ("evidence/records/$(readlink state/evidence/names/pty)", raise, "status pty,rm pty"),
        ("workers/pty@*/log.json", raise, "logs pty"),
        ("workers/pty@*/screen.json", raise, "screen pty"),
        ("identity", raise, "events,dispatch -- true"),
        ("tasks/all/$task/task", raise, "task wait $task,task send $task x,task rm $task"),
        ("ledger.sqlite", raise_schema, "ledger ls,recover,dispatch -- true"),
    ] {
        let (home, _) = unpacked(RELEASES[0]);
        let find = format!("task=$(ls state/tasks/all | tail -1); file=$(echo state/{file})");
        home.bash(&format!("{find}; {raise}; cp $file before")).passes();
        for verb in verbs.split(',') {
            let ran = home.bash(&format!("{find}; exeunt {verb} >&2"));
            let is_named = ran.stderr.contains("99") || ran.stderr.contains("newer");
            assert!(is_named && !ran.status.success(), "{verb}, with {file}: {ran:?}");
        }
        home.bash(&format!("{find}; exeunt run --rm -- true && cmp before $file")).passes();
    }
}
