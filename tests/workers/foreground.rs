//! A foreground `run` is a faithful filter, and its worker outlives it.

use std::io::{Read, Write};
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Finish, Home, Terminal, wait_until};

#[test]
fn input_its_end_both_outputs_and_the_status_pass_through() {
    let home = Home::new();
    let ran = home.bash("seq 3 | exeunt run -- sh -c 'tac; echo oops >&2; exit 9'").code(9);
    assert_eq!((ran.text(), ran.stderr), ("3\n2\n1\n".to_owned(), "oops\n".to_owned()));
    home.run(&["run", "--", "sh", "-c", "kill -USR1 $$"]).code(138);
    assert_eq!(home.run(&["ls", "--json"]).passes().json_lines()[0]["input_cut"], false);
}

#[test]
fn no_byte_is_lost_whatever_the_log_limit() {
    let home = Home::new();
    let script = "set -o pipefail; head -c 30000000 /dev/urandom > in
        exeunt run --log-limit 1 -- cat < in | exeunt run --rm --log-limit 4KiB -- cat | cmp - in";
    home.bash(script).passes();
}

#[test]
fn a_slow_reader_holds_the_worker_up_and_is_owed_every_byte() {
    let home = Home::new();
    let mut run = home.command(&[
        "run",
        "--name",
        "w",
        "--log-limit",
        "4KiB",
        "--",
        "head",
        "-c",
        "40000000",
        "/dev/zero",
    ]);
    let mut client = run.stdout(Stdio::piped()).spawn().unwrap();
    wait_until("the start", || home.status("w")["verdict"] == "live");
    let quiet =
        home.run(&["wait", "--json", "w", "--idle", "500ms", "--after", "0"]).passes().json();
    assert!(quiet["match"]["offset"].as_u64().unwrap() < 4_000_000, "{quiet}");

    // Neither the stop nor the receipt waits for the reader.
    let end = home.run(&["stop", "--json", "w"]).passes().json()["log_end"].clone();
    let mut all = Vec::new();
    client.stdout.take().unwrap().read_to_end(&mut all).unwrap();
    assert_eq!((json!(all.len()), client.wait().unwrap().code()), (end, Some(143)));
}

#[test]
fn a_reader_that_leaves_gives_the_worker_the_broken_pipe() {
    let home = Home::new();
    let ran = home.bash("exeunt run --name w -- yes | head -1; exit ${PIPESTATUS[0]}").code(141);
    assert_eq!((ran.text(), ran.stderr), ("y\n".to_owned(), String::new()));
    assert_eq!(home.status("w")["exit"]["name"], "SIGPIPE");
    assert_eq!(home.bash("yes | exeunt run -- head -1").passes().text(), "y\n");
    let only_stdout = "exeunt run -- sh -c 'yes; echo still here >&2' | head -1";
    home.bash(only_stdout).passes().says("still here");
}

#[test]
fn a_client_that_dies_before_its_eof_has_the_input_noted_as_cut() {
    let home = Home::new();
    let mut client = home
        .command(&["run", "--name", "w", "--", "sh", "-c", "cat; echo end"])
        .stdin(Stdio::piped())
        .begin();
    client.child.stdin.as_mut().unwrap().write_all(b"half\n").unwrap();
    wait_until("the echo", || client.stdout() == "half\n");
    drop(client);
    let worker = home.run(&["wait", "--json", "w"]).passes().json();
    assert_eq!((&worker["input_cut"], home.logs("w")), (&json!(true), "half\nend\n".to_owned()));
}

#[test]
fn a_detached_pipe_has_an_empty_input() {
    let home = Home::new();
    home.bash("echo unread | exeunt run -d --pipe --name w -- wc -c").passes();
    assert_eq!((&home.wait("w")["input_cut"], home.logs("w")), (&json!(false), "0\n".to_owned()));
}

#[test]
fn an_interrupt_is_passed_on() {
    let home = Home::new();
    let script = "trap 'echo caught; exit 7' INT; echo ready; while :; do sleep 0.05; done";
    let client = home.command(&["run", "--", "sh", "-c", script]).begin();
    wait_until("the worker", || client.stdout() == "ready\n");
    client.process().signal(Signal::INT);
    assert_eq!(client.finish().code(7).text(), "ready\ncaught\n");
}

#[test]
fn a_client_that_is_ended_names_a_worker_that_goes_on() {
    let home = Home::new();
    for signal in [Signal::HUP, Signal::TERM, Signal::QUIT, Signal::KILL] {
        let gate = signal.as_raw().to_string();
        let script = format!("echo ready; {}; seq 100000; exit 6", home.gate(&gate));
        let client = home.command(&["run", "--name", "w", "--", "sh", "-c", &script]).begin();
        wait_until("the worker", || client.stdout() == "ready\n");
        client.process().signal(signal);
        let left = client.finish();
        if signal != Signal::KILL {
            left.code(125).says(home.status("w")["id"].as_str().unwrap());
        }
        home.open(&gate);
        home.run(&["wait", "w"]).code(6);
        assert!(home.logs("w").ends_with("\n100000\n"));
    }
}

#[test]
fn a_worker_outlives_the_terminal_that_started_it() {
    let home = Home::new();
    let script = format!("tty; {}; seq 100000; exit 6", home.gate("go"));
    let mut terminal =
        Terminal::run(home.command(&["run", "--name", "w", "--", "sh", "-c", &script]), 80, 24);
    terminal.wait_text("/dev/pts/");
    terminal.hang_up();
    assert_eq!(terminal.finish().code(), Some(125));
    home.open("go");
    home.run(&["wait", "w"]).code(6);
    assert!(home.logs("w").ends_with("\r\n100000\r\n"));
}

#[test]
fn with_json_stdout_carries_only_the_report() {
    let home = Home::new();
    let ran =
        home.run(&["run", "--json", "--", "sh", "-c", "printf out; exit 3"]).code(3).says("out");
    assert_eq!(ran.json()["exit"], json!({"kind": "code", "code": 3}));
}

#[test]
fn rm_leaves_nothing_once_the_worker_has_ended() {
    let home = Home::new();
    home.run(&["run", "--rm", "--", "sh", "-c", "exit 3"]).code(3);
    let id = home.start(&["--rm"], &format!("{}; exit 4", home.gate("go")));
    let waiter = home.blocked_wait(&id);
    home.open("go");
    waiter.finish().code(4);
    home.wait_until_nothing_runs();
    assert_eq!(home.run(&["ls", "--json"]).passes().text(), "");
}

#[test]
fn a_job_under_nohup_or_in_the_background_runs_to_its_end() {
    let home = Home::new();
    let script = "nohup exeunt run -- sh -c 'cat; exit 3'; echo nohup $?
        set -m; mkfifo go seen
        exeunt run --pipe -- sh -c 'echo waiting; read x <go; exit 4' >seen &
        read x <seen; echo >go; wait $!; echo background $?
        exeunt run --pipe -- sh -c 'echo reading; read code; exit $code' >seen &
        head -1 seen; fg; echo foreground $?";
    let mut shell = home.program("bash");
    shell.args(["-c", script]);
    let mut terminal = Terminal::run(shell, 80, 24);
    terminal.wait_text("reading");
    terminal.type_in(b"5\r");
    terminal.finish();
    for line in ["nohup 3", "background 4", "foreground 5"] {
        assert!(terminal.text().contains(line), "{line}");
    }
}
