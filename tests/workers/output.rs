//! The leader's exit is not the end of its output.

use std::io::Read;
use std::process::Stdio;

use serde_json::json;

use crate::support::{Finish, Home, Terminal, wait_until};

/// Shell text that blocks, in a child, until the worker's leader has exited.
const AFTER_EXIT: &str = "while grep -qsv ') Z' /proc/$$/stat; do sleep 0.01; done";

fn numbers(count: u32) -> String {
    (1..=count).map(|number| format!("{number}\n")).collect()
}

/// Each script, with what plain bash prints for it.
fn scripts() -> [(String, String); 4] {
    [
        ("exec > >(tee l); echo answer".to_owned(), "answer\n".to_owned()),
        ("exec > >(tee l) 2>&1; seq 100000".to_owned(), numbers(100_000)),
        ("exec > >(sort -n); seq 100000 -1 1".to_owned(), numbers(100_000)),
        (format!("echo first; ({AFTER_EXIT}; echo last) &"), "first\nlast\n".to_owned()),
    ]
}

#[test]
fn what_is_written_through_a_child_is_all_there_with_the_verdict() {
    let home = Home::new();
    for (script, expected) in scripts() {
        for mode in ["--pty", "--pipe"] {
            let id = home.run(&["run", "-d", mode, "--", "bash", "-c", &script]).passes().line();
            let worker = home.run(&["wait", "--json", &id]).passes().json();
            let log = home.logs(&id);
            assert!(log.replace('\r', "") == expected, "{mode} {script}: {} bytes", log.len());
            assert_eq!(
                [&worker["output_open"], &worker["log_incomplete"], &worker["log_end"]],
                [&json!(false), &json!(false), &json!(log.len())]
            );
        }
    }
    home.wait_until_nothing_runs();
}

#[test]
fn a_foreground_run_prints_what_plain_bash_does() {
    let home = Home::new();
    for (script, expected) in scripts() {
        for mode in ["--pty", "--pipe"] {
            let ran = home.run(&["run", mode, "--", "bash", "-c", &script]).passes();
            assert!(ran.text().replace('\r', "") == expected, "{mode} {script}");
            assert_eq!(ran.stderr, "");
        }
    }
    let script = "exec > >(tee l); echo answer";
    let mut terminal = Terminal::run(home.command(&["run", "--", "bash", "-c", script]), 80, 24);
    assert!(terminal.finish().success());
    assert_eq!(terminal.text().trim(), "answer");
}

#[test]
fn the_time_that_our_own_reader_takes_is_not_counted() {
    let home = Home::new();
    let script = format!("({AFTER_EXIT}; touch writing; head -c 20000000 /dev/zero) &");
    let mut run = home.command(&["run", "--name", "w", "--", "sh", "-c", &script]);
    let mut client = run.stdout(Stdio::piped()).spawn().unwrap();
    wait_until("the leader's exit", || home.dir().join("writing").exists());
    home.run(&["wait", "w", "--timeout", "3s"]).code(124);
    assert_eq!(home.status("w")["verdict"], "live");

    let mut all = Vec::new();
    client.stdout.take().unwrap().read_to_end(&mut all).unwrap();
    assert_eq!((all.len(), client.wait().unwrap().code()), (20_000_000, Some(0)));
    assert_eq!(home.status("w")["output_open"], false);
}

#[test]
fn a_time_limit_bounds_that_wait_and_does_not_fail_a_worker_that_exited_in_time() {
    let home = Home::new();
    let script = format!("({AFTER_EXIT}; touch writing; exec yes) &");
    let mut run =
        home.command(&["run", "--name", "w", "--max-time", "5s", "--", "sh", "-c", &script]);
    let mut client = run.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the leader's exit", || home.dir().join("writing").exists());
    let worker = home.run(&["wait", "--json", "w"]).passes().json();
    assert_eq!((&worker["timed_out"], &worker["output_open"]), (&json!(false), &json!(true)));
    drop(client.stdout.take());
    assert!(client.wait().unwrap().success());
}

#[test]
fn a_stop_ends_that_wait_and_the_record_says_that_it_cut_the_output() {
    let home = Home::new();
    let script = format!("({AFTER_EXIT}; touch writing; exec yes) & exit 6");
    let mut run = home.command(&["run", "--name", "w", "--", "sh", "-c", &script]);
    let mut client = run.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the leader's exit", || home.dir().join("writing").exists());
    let worker = home.run(&["stop", "--json", "w"]).passes().json();
    assert_eq!(
        [&worker["exit"]["code"], &worker["stop_requested"], &worker["output_open"]],
        [&json!(6), &json!(false), &json!(true)]
    );
    drop(client.stdout.take());
    assert_eq!(client.wait().unwrap().code(), Some(6));
}

#[test]
fn output_that_stays_open_is_said_to_and_is_still_logged() {
    let home = Home::new();
    for mode in ["--pty", "--pipe"] {
        let late = format!("{}; echo late; echo later >&2", home.gate(mode));
        let script = format!("trap '' HUP; echo early; ({late}) & exit 7");
        let ran = home.run(&["run", mode, "--name", "w", "--", "sh", "-c", &script]).code(7);
        assert_eq!(ran.says("output is still open").says("exeunt logs w@").text().trim(), "early");
        let (worker, keeper) = (home.status("w"), home.keeper("w"));
        assert_eq!(worker["output_open"], true);
        // A follower ends with the worker, and not with what that left running.
        assert_eq!(home.run(&["logs", "-f", "w"]).passes().text().trim(), "early");

        home.open(mode);
        keeper.wait_gone();
        // The keeper reads two pipes in turns, so their order is not given.
        let log = home.bash("set -o pipefail; exeunt logs w 2>&1 | sort").passes().text();
        assert_eq!(Vec::from_iter(log.lines()), ["early", "late", "later"]);
        assert_eq!(home.status("w")["log_end"], worker["log_end"]);
    }
}

#[test]
fn a_descendant_that_floods_does_not_keep_the_verdict_back() {
    let home = Home::new();
    let id = home.start(&["--pipe", "--log-limit", "1MiB"], "yes & exit 3");
    assert_eq!(home.run(&["wait", "--json", &id]).code(3).json()["output_open"], true);
    home.run(&["stop", &id]).passes();
    home.wait_until_nothing_runs();
}

#[test]
fn on_a_terminal_the_hang_up_still_comes() {
    let home = Home::new();
    for (redirection, was_open) in [("", true), (">/dev/null 2>&1", false)] {
        let id = home.start(&[], &format!("sleep 600 {redirection} &"));
        assert_eq!(home.wait(&id)["output_open"], was_open);
        home.wait_until_nothing_runs();
    }
}

#[test]
fn kill_rest_waits_for_the_output_first() {
    let home = Home::new();
    let script = format!("({AFTER_EXIT}; echo last) & sleep 600 >/dev/null 2>&1 &");
    let ran = home.run(&["run", "--kill-rest", "--", "sh", "-c", &script]).passes();
    assert_eq!((ran.text(), ran.stderr), ("last\n".to_owned(), String::new()));
    home.wait_until_nothing_runs();
}

#[test]
fn a_piped_input_is_closed_with_the_verdict() {
    let home = Home::new();
    let script = "exec 3<&0; cat <&3 >/dev/null 2>&1 &";
    let mut run = home.command(&["run", "--", "sh", "-c", script]);
    let mut client = run.stdin(Stdio::piped()).begin();
    let open_input = client.child.stdin.take();
    client.finish().passes();
    home.wait_until_nothing_runs();
    drop(open_input);
}
