//! Kills of a keeper or its holder at random moments cost no byte and no status.

use std::time::Duration;
use std::{fs, thread};

use fastrand::Rng;
use serde_json::json;

use crate::support::{Finish, Home, Process, wait_for, wait_until};

const KEEPER: &str = "exeunt-keeper";
const HOLDER: &str = "exeunt-holder";

/// Counts until it is told to stop. A terminal's hang-up is the kernel's, and is not what is tested here.
const COUNTER: &str = r#"trap '' HUP; echo 0; n=0
    until [ -e stop ]; do seq $((n + 1)) $((n + 2000)); n=$((n + 2000)); sleep .002; done
    echo $n > count; exit 7"#;

/// Kills 84 times in all, for three workers: only keepers, only holders, and either.
fn storm(home: &Home, options: &[&str], seed: u64, during: impl Fn(bool)) {
    let mut rng = Rng::with_seed(seed);
    for victims in [&[KEEPER][..], &[HOLDER], &[KEEPER, HOLDER]] {
        home.bash("rm -f stop count").passes();
        let args = [&["run", "--name", "w"], options, &["--", "sh", "-c", COUNTER]].concat();
        let viewer = home.command(&args).begin();
        wait_until("the first output", || !viewer.stdout().is_empty());
        let (waiter, session) = (home.command(&["wait", "w"]).begin(), home.keeper("w").session());
        during(true);
        for _ in 0..28 {
            let both = || home.in_session(session, KEEPER).zip(home.in_session(session, HOLDER));
            let (keeper, holder) = wait_for("a replacement", both);
            thread::sleep(Duration::from_micros(rng.u64(..30_000)));
            if rng.choice(victims) == Some(&KEEPER) { keeper } else { holder }.kill();
        }
        // A keeper that has been replaced is named, even on a full disk.
        wait_until("the new keeper's name", || {
            let named = home.status("w")["keeper_pid"].clone();
            home.in_session(session, KEEPER).is_some_and(|keeper| named == keeper.0.pid)
        });
        during(false);
        home.open("stop");

        let (waited, viewed) = (waiter.finish(), viewer.finish());
        let is_lost =
            victims.len() == 2 && !kernel_keeps_statuses() && waited.status.code() == Some(125);
        let exit = if is_lost {
            json!({"kind": "status_unknown"})
        } else {
            json!({"kind": "code", "code": 7})
        };
        assert_eq!(home.status("w")["exit"], exit);
        assert!(is_lost || waited.status.code() == Some(7), "{waited:?}");

        let count: u64 =
            fs::read_to_string(home.dir().join("count")).unwrap().trim().parse().unwrap();
        let end = if options.contains(&"--pty") { "\r\n" } else { "\n" };
        let mut whole = String::from_iter((0..=count).map(|number| format!("{number}{end}")));
        let has_gaps = check_log(home, &whole);
        assert_eq!(home.status("w")["log_incomplete"], has_gaps);
        let number = |line: &str, at| line.split(' ').nth(at).unwrap().parse::<usize>().unwrap();
        for lost in viewed.stderr.lines().rev().filter(|it| has_gaps && it.ends_with("were lost")) {
            whole.drain(number(lost, 2)..number(lost, 4));
        }
        assert!(
            viewed.text() == whole,
            "{} of {} bytes: {}",
            viewed.stdout.len(),
            whole.len(),
            viewed.stderr
        );
        home.run(&["rm", "w"]).passes();
    }
}

/// Requires each byte at its offset or in a gap. Says whether there is a gap after the one that the limit makes.
fn check_log(home: &Home, whole: &str) -> bool {
    let (mut at, mut has_gaps) = (0, false);
    for piece in home.run(&["logs", "--json", "w"]).json_lines() {
        if let Some(text) = piece["text"].as_str() {
            assert!(
                piece["offset"] == at && whole[at..].starts_with(text),
                "the log differs after {at}"
            );
            at += text.len();
        } else {
            assert_eq!(piece["gap"]["start"], at, "{piece}");
            has_gaps |= at > 0;
            at = piece["gap"]["end"].as_u64().unwrap() as usize;
        }
    }
    assert_eq!(at, whole.len());
    has_gaps
}

/// Before Linux 6.15, a status needs one of the first two processes.
fn kernel_keeps_statuses() -> bool {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    Vec::from_iter(release.split(['.', '-']).take(2).map(|it| it.parse::<u32>().unwrap()))
        >= vec![6, 15]
}

fn with_room(options: &[&str], seed: u64) {
    let home = Home::new();
    storm(&home, options, seed, |_| {});
    assert!(home.events().iter().all(|event| event["type"] != "log_dropped"));
}

/// The state is on a tmpfs in a mount namespace of its own, which is reached through the process that holds it.
fn on_a_full_disk(options: &[&str], seed: u64) {
    let home = Home::new();
    let Some(()) = home.can_unshare() else { return };
    let mount =
        "mkdir disk; mount -t tmpfs -o size=16m,mode=700 tmpfs disk; echo ready; exec sleep 600";
    let namespace = home.program("unshare").args(["-Urm", "sh", "-ec", mount]).begin();
    wait_until("the mount", || namespace.stdout() == "ready\n");
    let Process(holder) = namespace.process();
    let disk = format!("/proc/{}/cwd/disk", holder.pid);
    std::os::unix::fs::symlink(&disk, home.state()).unwrap();
    storm(&home, options, seed, |fill| match fill {
        true => drop(home.bash("cat /dev/zero > state/filler").code(1)),
        false => fs::remove_file(home.state().join("filler")).unwrap(),
    });
}

#[test]
fn on_a_terminal() {
    with_room(&["--pty"], 1);
}

#[test]
fn on_pipes() {
    with_room(&["--pipe"], 2);
}

#[test]
fn on_a_terminal_whose_log_rotates() {
    with_room(&["--pty", "--log-limit", "1MiB"], 3);
}

#[test]
fn on_pipes_whose_log_rotates() {
    with_room(&["--pipe", "--log-limit", "1MiB"], 4);
}

#[test]
fn on_a_terminal_and_a_full_disk() {
    on_a_full_disk(&["--pty"], 5);
}

#[test]
fn on_pipes_and_a_full_disk() {
    on_a_full_disk(&["--pipe"], 6);
}
