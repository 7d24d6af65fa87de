//! What a keeper's successor carries on with, and what is left when there is none.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Finish, Home, Process, Terminal, wait_until};

/// Kills the keeper, and waits until its successor answers.
#[track_caller]
fn replace_keeper(home: &Home, worker: &str) {
    let keeper = home.keeper(worker);
    keeper.kill();
    wait_until("a successor", || home.status(worker)["keeper_pid"] != keeper.0.pid);
}

#[test]
fn a_keeper_that_is_killed_at_any_step_costs_nothing() {
    let steps = [
        "claimed",
        "launched",
        "announce",
        "pump",
        "logged",
        "before-receipt",
        "after-receipt",
        "after-event",
        "sweep",
    ];
    for (step, io) in steps.into_iter().flat_map(|step| [(step, "--pty"), (step, "--pipe")]) {
        let home = Home::new();
        let script = "echo >> ran; printf out; printf err >&2; exit 5";
        let mut run = home.command(&["run", io, "--name", "w", "--", "sh", "-c", script]);
        let ran = run.env("EXEUNT_FAILPOINT", format!("{step}=kill")).finish().code(5);
        let expected = if io == "--pty" { ("outerr", "") } else { ("out", "err") };
        assert_eq!((&*ran.text(), &*ran.stderr), expected, "{step}");
        home.wait_until_nothing_runs();
        let logs =
            ["--stdout", "--stderr"].map(|only| home.run(&["logs", only, "w"]).passes().text());
        assert_eq!((&*logs[0], &*logs[1]), expected, "{step}");
        assert_eq!(fs::read_to_string(home.dir().join("ran")).unwrap(), "\n");
        assert_eq!(
            Vec::from_iter(home.events().iter().map(|it| it["type"].clone())),
            ["started", "exited"]
        );
        assert!(home.status("w")["usage"]["peak_memory"].is_u64(), "{step}");
        assert!(!home.diagnostics().contains("ERROR"), "{}", home.diagnostics());
        assert_eq!(fs::read_dir(home.state().join("live")).unwrap().count(), 0, "{step}");
    }
}

#[test]
fn a_turns_result_is_whole_when_its_keeper_dies_between_the_log_and_the_capture() {
    let home = Home::new();
    let id = home
        .run(&["task", "spawn", "--", "sh", "-c", "seq 30000; echo noise >&2; echo end"])
        .passes()
        .line();
    let waited = home
        .command(&["task", "wait", &id])
        .env("EXEUNT_FAILPOINT", "logged=kill@2")
        .finish()
        .passes();
    assert!(waited.text() == String::from_iter((1..=30000).map(|it| format!("{it}\n"))) + "end\n");
    assert!(home.diagnostics().contains("the keeper has died"));
}

#[test]
fn every_verb_works_after_each_kill_and_a_blocked_wait_notices_none() {
    let home = Home::new();
    let id = home.start_ready(&[], "echo ready; while read line; do echo got $line; done");
    let mut waiter = home.blocked_wait(&id);
    let mut viewer = Terminal::run(home.command(&["attach", &id]), 80, 24);
    viewer.wait_text("ready");
    for round in 0..3 {
        home.keeper(&id).kill();
        assert!(home.run(&["screen", &id]).passes().text().starts_with("ready\n"));
        home.run(&["send", &id, "--submit", &format!("sent{round}")]).passes();
        viewer.wait_text(&format!("got sent{round}"));
        viewer.type_in(format!("typed{round}\r").as_bytes());
        viewer.wait_text(&format!("got typed{round}"));
        assert_eq!(viewer.text().trim_end(), home.run(&["screen", &id]).text().trim_end());
        assert_eq!(home.status(&id)["orphaned"], false);
    }
    assert!(!waiter.has_ended());
    home.keeper(&id).kill();
    home.run(&["stop", &id]).passes();
    assert_eq!(waiter.finish().code(143).json()["stop_requested"], true);
    home.wait_until_nothing_runs();
}

#[test]
fn a_time_limit_and_the_grace_of_its_stop_outlast_their_keepers() {
    let home = Home::new();
    let script = "trap 'echo asked' TERM; echo ready; while :; do sleep 0.05; done";
    let id = home.start_ready(&["--max-time", "2s", "--grace", "3s"], script);
    home.keeper(&id).kill();
    home.wait_text(&id, "asked");
    home.keeper(&id).kill();
    let ended = home.run(&["wait", "--json", &id]).json();
    assert_eq!((&ended["exit"]["name"], &ended["timed_out"]), (&json!("SIGKILL"), &json!(true)));
}

#[test]
fn an_open_input_stays_open_and_a_closed_one_closed() {
    let home = Home::new();
    let id = home.start(&["--stdin"], &format!("cat; echo end; {}; cat; exit 3", home.gate("go")));
    replace_keeper(&home, &id);
    home.run(&["send", &id, "--submit", "more"]).passes();
    home.run(&["send", &id, "--eof"]).passes();
    home.wait_text(&id, "end");
    replace_keeper(&home, &id);
    home.open("go");
    home.run(&["wait", &id]).code(3);
    assert_eq!(home.logs(&id), "more\nend\n");
}

#[test]
fn a_foreground_run_goes_on_feeding_its_input() {
    let home = Home::new();
    let mut run = home.command(&["run", "--name", "w", "--", "cat"]).stdin(Stdio::piped()).begin();
    let mut input = run.child.stdin.take().unwrap();
    for (line, all) in [("a\n", "a\n"), ("b\n", "a\nb\n")] {
        input.write_all(line.as_bytes()).unwrap();
        wait_until("the line to come back", || run.stdout() == all);
        replace_keeper(&home, "w");
    }
    input.write_all(b"c\n").unwrap();
    drop(input);
    assert_eq!(run.finish().passes().text(), "a\nb\nc\n");
    assert_eq!(home.status("w")["input_cut"], false);
}

#[test]
fn input_whose_fate_is_unknown_is_reported_and_none_follows_it() {
    let home = Home::new();
    let script = format!("head -c 1000 > got; echo ready; {}; cat >> got", home.gate("go"));
    fs::write(
        home.dir().join("input"),
        String::from_iter((0..400_000).map(|it| format!("{it}\n"))),
    )
    .unwrap();
    let run = home
        .program("bash")
        .args(["-c", "cat input | exeunt run --name w -- sh -c \"$0\"", &script])
        .begin();
    wait_until("the worker to stop reading", || run.stdout() == "ready\n");
    home.keeper("w").kill();
    run.finish().code(125).says("may or may not have reached it");
    home.open("go");
    assert_eq!(home.wait("w")["input_cut"], true);
    let [got, input] = ["got", "input"].map(|name| fs::read(home.dir().join(name)).unwrap());
    assert!(input.starts_with(&got));
}

#[test]
fn a_worker_waits_for_a_reader_that_has_yet_to_rejoin() {
    let home = Home::new();
    let script = format!("echo ready; {}; seq 2000000", home.gate("go"));
    let run = home
        .command(&["run", "--name", "w", "--log-limit", "1MiB", "--", "sh", "-c", &script])
        .begin();
    wait_until("the first output", || run.stdout() == "ready\n");
    run.process().suspend();
    replace_keeper(&home, "w");
    let leader = home.leader("w");
    home.open("go");
    let is_blocked = |it: &Process| {
        it.session() == leader.0.pid
            && fs::read_to_string(format!("/proc/{}/wchan", it.0.pid))
                .is_ok_and(|it| it.contains("pipe_write"))
    };
    wait_until("the worker to block", || !leader.runs() || home.processes().iter().any(is_blocked));
    run.process().signal(Signal::CONT);
    let whole = String::from_iter((1..=2_000_000).map(|it| format!("{it}\n")));
    assert!(run.finish().passes().text() == format!("ready\n{whole}"));
}

#[test]
fn a_query_is_answered_once_whichever_keeper_reads_it() {
    let script =
        r"stty raw -echo; printf '\033[5n'; head -c 4 >> got; printf 'ready'; head -c 3 >> got";
    // With the failpoint, the first keeper dies before it has seen the query.
    for failpoint in ["", "logged=kill"] {
        let home = Home::new();
        let mut run = home.command(&["run", "-d", "--", "sh", "-c", script]);
        let id = run.env("EXEUNT_FAILPOINT", failpoint).finish().passes().line();
        home.wait_text(&id, "ready");
        replace_keeper(&home, &id);
        home.run(&["send", &id, "end"]).passes();
        home.run(&["wait", &id]).passes();
        assert_eq!(fs::read_to_string(home.dir().join("got")).unwrap(), "\x1b[0nend");
    }
}

#[test]
fn the_screen_outlasts_its_keeper_and_the_output_that_drew_it() {
    let home = Home::new();
    let script = r"trap '' HUP; printf '\033[1;31mheading\033[m\033[3;20r\033[3H'; seq 50000; echo ready; exec sleep 600";
    let id = home.start_ready(&["--log-limit", "16KiB"], script);
    home.run(&["resize", &id, "70x22"]).passes();
    let screen = || home.run(&["screen", "--json", &id]).passes().json();
    let before = screen();
    assert!(
        before.to_string().contains("heading")
            && !home.run(&["logs", &id]).text().contains("heading")
    );
    replace_keeper(&home, &id);
    assert_eq!(screen(), before);

    // As at a power cut, nothing of ours sees the end.
    let leader = home.leader(&id);
    home.kill_keeper_and_holder(&id);
    leader.kill();
    let ended = home.wait(&id);
    assert_eq!(
        (&ended["exit"]["kind"], &ended["log_incomplete"]),
        (&json!("status_unknown"), &json!(true))
    );
    assert_eq!(screen(), before);
}

#[test]
fn a_status_and_a_notification_are_each_told_once() {
    let home = Home::new();
    let report = |state| format!(r"printf '\033]7501;state={state}\033\\'");
    let script = format!(
        r"{}; printf '\033]9;hello\a'; {}; {}; sleep 600",
        report("working"),
        home.gate("go"),
        report("done")
    );
    let id = home.start(&[], &script);
    let types =
        || Vec::from_iter(home.events().iter().map(|it| it["type"].as_str().unwrap().to_owned()));
    wait_until("both events", || types().len() == 3);
    let waiter = home.command(&["wait", &id, "--status", "done"]).begin();
    replace_keeper(&home, &id);
    assert_eq!(home.status(&id)["status"]["state"], "working");
    home.open("go");
    waiter.finish().passes();
    home.run(&["stop", &id]).passes();
    let mut types = types();
    types.sort();
    assert_eq!(types, ["exited", "notification", "started", "status", "status"]);
}

#[test]
fn a_successor_resumes_a_job_that_suspends_itself() {
    let home = Home::new();
    let id = home.start(&[], &format!("{}; kill -TSTP $$; exit 4", home.gate("go")));
    replace_keeper(&home, &id);
    home.open("go");
    home.run(&["wait", &id]).code(4);
}

#[test]
fn a_daemon_is_found_and_logged_through_kills_before_and_after_the_exit() {
    let home = Home::new();
    let daemon =
        format!("echo $$ > pid; echo ready; {}; echo late; exec sleep 600", home.gate("late"));
    let script = format!("(env -i setsid sh -c \"$0\" &); {}", home.gate("go"));
    let id = home.run(&["run", "-d", "--pipe", "--", "sh", "-c", &script, &daemon]).passes().line();
    home.wait_text(&id, "ready");
    replace_keeper(&home, &id);
    let (keeper, pid) = (home.keeper(&id), fs::read_to_string(home.dir().join("pid")).unwrap());
    let daemon = Process::of(pid.trim().parse().unwrap());
    home.open("go");
    assert!(
        home.wait(&id)["survivors"].as_array().unwrap().iter().any(|it| it["pid"] == daemon.0.pid)
    );
    keeper.kill();
    home.open("late");
    wait_until("the late output", || home.logs(&id) == "ready\nlate\n");
    home.run(&["stop", &id]).passes();
    assert!(!daemon.runs());
    home.wait_until_nothing_runs();
}

#[test]
fn a_holders_death_hangs_a_terminal_up_and_the_status_says_so() {
    let home = Home::new();
    let id = home.start_ready(&[], "echo ready; exec sleep 600");
    home.holder_of(home.keeper(&id)).kill();
    assert_eq!(home.wait(&id)["exit"]["name"], "SIGHUP");
    assert_eq!(home.logs(&id), "ready\r\n");
    home.wait_until_nothing_runs();
}

#[test]
fn with_no_subreaper_left_and_no_cgroup_a_stop_says_that_there_may_be_more() {
    let home = Home::new();
    let id = home.start_ready(&["--pipe"], "echo ready; exec sleep 600");
    let (keeper, leader) = (home.keeper(&id), home.leader(&id));
    home.holder_of(keeper).kill();
    home.holder_of(keeper);
    replace_keeper(&home, &id);
    let stopped = home.run(&["stop", "--json", &id]);
    assert!(!stopped.status.success() && !leader.runs());
    assert_eq!(stopped.json()["survivors_unlisted"], true);
}
