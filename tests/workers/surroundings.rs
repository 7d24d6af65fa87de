//! Clocks that jump, clients that are suspended, a state directory that moves, and a bare /proc.

use std::fs::{self, File};
use std::path::Path;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{BIN, Finish, Home, Ran, in_parallel, program, wait_until};

/// Runs `exeunt` with a wall clock that is off by `step`. Its keepers inherit that clock.
#[track_caller]
fn at(home: &Home, faketime: &Path, step: &str, args: &[&str]) -> Ran {
    let mut command = home.program(faketime);
    command.env("FAKETIME_DONT_FAKE_MONOTONIC", "1").args(["-m", "-f", step, BIN]);
    command.args(args).finish()
}

#[test]
fn exits_are_evicted_as_they_were_observed_whatever_the_clock_said() {
    let Some(faketime) = program("faketime") else { return };
    let home = Home::with_settings("receipts = 2");
    let ids = ["+2h", "+2h", "+0", "-400d", "+400d", "+0"].map(|step| {
        at(&home, &faketime, step, &["run", "--json", "--", "true"]).passes().json()["id"].clone()
    });
    let evicted = home.events().into_iter().filter(|event| event["type"] == "evicted");
    assert_eq!(Vec::from_iter(evicted.map(|event| event["id"].clone())), ids[..4]);
}

#[test]
fn a_clock_that_jumps_repeats_no_key_and_blocks_no_start() {
    let Some(faketime) = program("faketime") else { return };
    let home = Home::new();
    let deploy = ["run", "--rm", "--key", "deploy", "--", "sh", "-c", "echo >> ran"];
    home.run(&deploy).passes();
    for step in ["+8d", "+16d", "+0", "+365d", "+730d", "+0", "-365d", "+0"] {
        at(&home, &faketime, step, &["run", "--rm", "--", "true"]).passes();
        at(&home, &faketime, step, &["dispatch", "--", "true"]).passes();
        at(&home, &faketime, step, &deploy);
        assert_eq!(fs::read_to_string(home.dir().join("ran")).unwrap(), "\n", "{step}");
    }
}

#[test]
fn a_client_and_a_host_whose_clocks_are_a_year_apart_work_together() {
    let Some(_) = program("faketime") else { return };
    let home = Home::new();
    for (host, step) in [("ahead", "+365d"), ("behind", "-365d")] {
        let relay = format!("env EXEUNT_HOME=$PWD/{host} FAKETIME_DONT_FAKE_MONOTONIC=1");
        let add = format!("exeunt host add {host} -- {relay} faketime -m -f {step} exeunt relay");
        home.bash(&add).passes();
        home.run(&["run", "--on", host, "--", "sh", "-c", "exit 7"]).code(7);
    }
}

#[test]
fn an_exit_that_nobody_saw_is_said_to_have_been_noticed() {
    let home = Home::new();
    let (seen, unseen) = (home.start(&[], "true"), home.start(&[], "exec sleep 600"));
    let leader = home.leader(&unseen);
    home.kill_keeper_and_holder(&unseen);
    leader.kill();
    for (id, word, noticed) in [(&seen, "ended ", false), (&unseen, "noticed ", true)] {
        let worker = home.wait(id);
        assert!(worker["ended_at"].is_string() && worker["end_noticed"] == noticed, "{worker}");
        let page = home.run(&["status", id]).passes().text();
        let rows = page.lines().filter(|it| it.starts_with("ended ") || it.starts_with("noticed "));
        assert!(matches!(Vec::from_iter(rows)[..], [row] if row.starts_with(word)), "{page}");
    }
}

#[test]
fn no_lock_that_a_client_can_hold_stalls_a_start_an_exit_or_a_wait() {
    let home = Home::with_settings("receipts = 2");
    let ended = home.start(&[], "exit 3");
    home.wait_until_nothing_runs();
    let locks = ["events/lock", "evidence/order/lock", "evidence/sweep", "workers/budget"];
    let held = locks.map(|lock| File::create(home.state().join(lock)).unwrap());
    held.iter().for_each(|lock| lock.lock().unwrap());

    let ids = [(); 3].map(|()| home.start(&["--key", "k", "--name", "w"], "exit 7"));
    home.run(&["wait", &ids[0]]).code(7);
    home.run(&["run", "--", "true"]).passes();
    home.run(&["wait", &ended]).code(3);
    home.run(&["rm", &ids[0]]).passes();
    let types = Vec::from_iter(home.events().into_iter().map(|event| event["type"].clone()));
    assert_eq!(types[2..], ["started", "exited", "started", "exited", "removed"]);

    drop(held);
    home.run(&["run", "--", "true"]).passes();
    assert_eq!(home.status(&ended)["reason"], "no_record");
}

#[test]
fn a_recover_that_is_suspended_at_any_point_stalls_nobody() {
    let home = Home::new();
    in_parallel(100, 4, |_| home.run(&["dispatch", "--", "true"]).passes());
    let ended = home.start(&["--name", "ended"], "exit 3");
    home.wait_until_nothing_runs();
    let pinned = || fs::read_dir(home.state().join("evidence/pinned")).unwrap().count();

    let mut recover = home.command(&["recover"]).begin();
    let (sweeper, mut left) = (recover.process(), pinned());
    loop {
        // It is caught again as soon as it has released another receipt.
        while pinned() == left && !recover.has_ended() {}
        sweeper.signal(Signal::STOP);
        wait_until("the sweep to stop", || sweeper.is_suspended() || !sweeper.runs());
        if recover.has_ended() {
            break;
        }
        home.run(&["run", "--rm", "--", "sh", "-c", "exit 7"]).code(7);
        home.run(&["wait", &ended, "ended"]).code(3);
        left = pinned();
        sweeper.signal(Signal::CONT);
    }
    assert_eq!(recover.finish().passes().text().lines().count(), 100);
}

#[test]
fn a_state_directory_that_is_renamed_under_a_worker_gets_its_exit_and_its_log() {
    let home = Home::new();
    let script = format!("echo ready; {}; seq 3000; exit 7", home.gate("go"));
    let id = home.start_ready(&["--pipe", "--log-limit", "8KiB"], &script);
    let (waiter, moved) = (home.blocked_wait(&id), home.dir().join("moved"));
    fs::rename(home.state(), &moved).unwrap();
    home.open("go");
    waiter.finish().code(7);
    home.wait_until_nothing_runs();

    let there = |args: &[&str]| home.command(args).env("EXEUNT_HOME", &moved).finish();
    assert_eq!(there(&["wait", "--json", &id]).code(7).json()["log_incomplete"], false);
    assert_eq!(there(&["logs", "--tail", "1", &id]).passes().text(), "3000\n");
    assert!(there(&["events"]).passes().text().contains("exited with code 7"));
}

#[test]
fn a_proc_that_shows_only_processes_runs_workers_and_proves_no_reboot() {
    let home = Home::new();
    let Some(()) = home.can_unshare() else { return };
    let script = r#"
        exeunt run -d --name before -- sh -c "trap '' HUP; echo ready; exec sleep 600" >&2
        exeunt wait before --text ready >&2
        kill -9 -$(cut -d' ' -f5 /proc/$(exeunt status --json before | grep -o '"keeper_pid":[0-9]*' | cut -d: -f2)/stat)
        mount -t proc -o subset=pid proc /proc && test ! -e /proc/sys || exit 99
        exeunt run --json -- sh -c 'exit 7'
        exeunt status --json before
        exeunt stop --json "$(exeunt run -d -- sleep 600)""#;
    let mut unshare = home.program("unshare");
    let said = unshare.args(["-Urmpf", "--mount-proc", "bash", "-c", script]).finish().passes();
    let [ran, orphan, stopped] = &said.json_lines()[..] else { panic!("{said:?}") };
    assert_eq!((&ran["exit"]["code"], &orphan["verdict"]), (&json!(7), &json!("live")));
    assert_eq!(stopped["exit"]["kind"], "signal");
}

#[test]
fn in_degraded_mode_a_run_with_no_keeper_is_kept_by_its_client() {
    let home = Home::new();
    let alone = home.dir().join("exeunt");
    home.bash(&format!("cp '{BIN}' exeunt")).passes();
    fs::write(home.dir().join("exeunt-keeper"), "no program").unwrap();
    let run = |args: &[&str]| home.program(&alone).args(["run", "--json"]).args(args).begin();

    assert_eq!(run(&["true"]).finish().code(125).json()["error"]["code"], "no_keeper");
    let ended = run(&["--degraded", "sh", "-c", "exit 7"]).finish().code(7).json();
    assert_eq!(ended["in_process"], true);

    let client = run(&["--degraded", "--name=w", "sh", "-c", "echo ready; exec sleep 600"]);
    wait_until("the output", || client.stderr().contains("ready"));
    client.process().signal(Signal::TERM);
    client.finish().code(125).says("is stopped");
    assert_eq!(home.status("w")["exit"]["name"], "SIGTERM");
}
