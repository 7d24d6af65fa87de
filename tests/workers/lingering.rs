//! A keeper stays for as long as anything of its worker's runs.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Finish, Home, Process, wait_for, wait_until};

/// Leaves a process in a new session, which runs `daemon` in a child and exits once `fork` is opened.
/// So no receipt can name that child, and nothing but its parent ties it to the worker.
fn daemonizing(home: &Home, daemon: &str) -> String {
    let inner = format!("touch left; {}\n({daemon}) & echo $! > pid", home.gate("fork"));
    fs::write(home.dir().join("daemonize"), inner).unwrap();
    "setsid sh daemonize >/dev/null 2>&1 & until [ -e left ]; do sleep 0.01; done".to_owned()
}

/// Lets the daemon fork, and returns once all that the receipt names has gone.
fn daemon(home: &Home, named: &serde_json::Value) -> Process {
    home.open("fork");
    let pids = Vec::from_iter(named.as_array().unwrap().iter().map(|it| it["pid"].clone()));
    wait_until("the named survivors to end", || {
        home.processes().iter().all(|it| !pids.contains(&json!(it.0.pid)))
    });
    let pid = || fs::read_to_string(home.dir().join("pid")).ok()?.trim().parse().ok();
    Process::of(wait_for("the daemon", pid))
}

const ANONYMOUS: &str = "exec env -u EXEUNT_WORKER_ID sleep 600";

fn sockets(home: &Home) -> usize {
    fs::read_dir(home.state().join("live")).unwrap().count()
}

#[test]
fn a_daemon_that_forks_after_the_exit_is_listed_and_stopped() {
    for mode in ["--pipe", "--pty"] {
        let home = Home::new();
        let id = home.start(&[mode], &daemonizing(&home, ANONYMOUS));
        let exited = home.run(&["wait", "--json", &id]).passes().json();
        let daemon = daemon(&home, &exited["survivors"]);
        assert_eq!(home.status(&id)["survivors"][0]["pid"], daemon.0.pid);

        let stopped = home.run(&["stop", "--json", &id]).passes().json();
        assert!(!daemon.runs());
        assert_eq!(
            [&stopped["survivors"], &stopped["survivors_unlisted"], &stopped["stop_requested"]],
            [&json!([]), &json!(false), &json!(false)]
        );
        assert_eq!(home.status(&id), stopped);
        home.wait_until_nothing_runs();
        assert_eq!(sockets(&home), 0);
    }
}

#[test]
fn the_exit_is_published_and_the_name_free_while_the_keeper_stays() {
    let home = Home::new();
    let script = "sleep 600 >/dev/null 2>&1 & echo $PPID $$; exit 4";
    // The substitution ends only once nobody holds the client's pipes.
    let ran = home.bash(&format!("echo $(exeunt run --name w -- sh -c '{script}' 2>&1)")).passes();
    let pids = Vec::from_iter(ran.line().split(' ').map(|pid| pid.parse::<u32>().unwrap()));
    let (first, keeper) = (home.status("w"), Process::of(pids[0]));
    assert_eq!((&first["exit"]["code"], &first["output_open"]), (&json!(4), &json!(false)));
    assert_eq!(home.events().len(), 2);
    wait_until("the reap", || !fs::exists(format!("/proc/{}", pids[1])).unwrap());

    let id = first["id"].as_str().unwrap();
    home.run(&["attach", id]).code(4);
    home.run(&["signal", id, "TERM"]).code(1).says("ended");
    home.run(&["run", "--name", "w", "--", "true"]).passes();
    home.run(&["stop", "w"]).passes();
    assert!(keeper.runs());

    Process::named(&first["survivors"][0]["pid"]).kill();
    keeper.wait_gone();
    assert_eq!(home.events().iter().filter(|event| event["id"] == id).count(), 2);
}

#[test]
fn a_removed_worker_s_daemon_is_still_stopped_by_its_id_and_fills_no_disk() {
    for removal in ["rm", "--rm", "eviction"] {
        let home = Home::with_settings("receipts = 1");
        let options: &[_] = if removal == "--rm" { &["--pipe", "--rm"] } else { &["--pipe"] };
        let writer = format!("{}; head -c 3000000 /dev/zero; touch written", home.gate("write"));
        let script = format!("echo early; ({writer}; exec sleep 600) & {}", home.gate("exit"));
        let id = home.start(options, &script);
        let (keeper, waiter) = (home.keeper(&id), home.blocked_wait(&id));
        home.open("exit");
        waiter.finish().passes();
        match removal {
            "rm" => drop(home.run(&["rm", &id]).passes()),
            "eviction" => drop(home.wait(&home.start(&[], "true"))),
            _ => {}
        }
        let log = home.state().join("workers").join(&id);
        wait_until("the removal", || !log.exists() && home.status(&id)["verdict"] != "exited");

        home.open("write");
        wait_until("the daemon to write", || home.dir().join("written").exists());
        let held = keeper.descriptors();
        assert!(!log.exists() && !held.iter().any(|file| file.contains("/workers/")), "{held:?}");
        assert_eq!(home.run(&["stop", "--json", &id]).passes().json()["exit"]["code"], 0);
        home.wait_until_nothing_runs();
        assert_eq!(sockets(&home), 0);
    }
}

#[test]
fn a_log_that_grew_after_the_verdict_counts_against_the_budget() {
    let home = Home::with_settings("ended_logs = \"1MiB\"");
    let older = home.start(&["--pipe"], "head -c 700000 /dev/zero");
    home.wait(&older);
    let id = home.start(&["--pipe"], &format!("({}; head -c 600000 /dev/zero) &", home.gate("go")));
    home.wait(&id);
    let log = |id| home.state().join("workers").join(id);
    assert!(log(&older).exists());
    home.open("go");
    home.wait_until_nothing_runs();
    assert!(!log(&older).exists());
    assert_eq!(home.logs(&id).len(), 600_000);
}

#[test]
fn what_a_daemon_writes_as_it_is_stopped_is_in_the_log_when_the_stop_returns() {
    let home = Home::new();
    let daemon = "trap 'seq 50000; exit' TERM; touch armed; while :; do sleep 0.05; done";
    let id = home.start(&["--pipe"], &format!("({daemon}) 2>/dev/null & {}", home.gate("armed")));
    home.wait(&id);
    home.run(&["stop", "--grace", "10m", &id]).passes();
    assert_eq!(home.logs(&id).lines().count(), 50_000);
}

#[test]
fn a_log_whose_keeper_was_killed_while_the_output_was_open_has_an_unknown_end() {
    let home = Home::new();
    for (redirection, status) in [("", 3), (">/dev/null 2>&1", 0)] {
        let id = home.start(&["--pipe"], &format!("echo early; sleep 600 {redirection} &"));
        home.wait(&id);
        assert_eq!(home.logs(&id), "early\n");
        home.kill_keeper_and_holder(&id);
        home.run(&["stop", &id]).code(3);
        assert_eq!(home.run(&["logs", &id]).code(status).text(), "early\n");
    }
}

#[test]
fn no_keeper_stays_for_a_worker_that_was_started_from_inside_its_own() {
    let home = Home::new();
    let inner = "exeunt run -d --name inner -- sleep 600";
    let script = format!("({}; {inner}) >/dev/null 2>&1 & {}", home.gate("later"), home.gate("go"));
    let id = home.start(&["--pipe"], &script);
    let keeper = home.keeper(&id);
    home.open("go");
    home.wait(&id);
    home.open("later");
    keeper.wait_gone();
    assert_eq!(home.status("inner")["verdict"], "live");
}

#[test]
fn without_the_lingering_keeper_a_daemon_is_found_by_the_id_that_it_inherited() {
    let home = Home::new();
    let id = home.start(&["--pipe"], &daemonizing(&home, "exec sleep 600"));
    let daemon = daemon(&home, &home.wait(&id)["survivors"]);
    let keeper = home.keeper(&id);
    wait_until("the exit to be announced", || sockets(&home) == 1);
    home.kill_with_holder(keeper);
    home.run(&["stop", &id]).code(3);
    assert_eq!((daemon.runs(), sockets(&home)), (false, 0));
}

#[test]
fn the_socket_of_a_killed_keeper_does_not_outlast_its_record_for_good() {
    let home = Home::new();
    for removed_first in [false, true] {
        let id = home.start(&["--pipe"], "sleep 600 >/dev/null 2>&1 &");
        home.wait(&id);
        let keeper = home.keeper(&id);
        wait_until("the exit to be announced", || sockets(&home) == 1);
        if removed_first {
            home.run(&["rm", &id]).passes();
            home.kill_with_holder(keeper);
            let next = home.start(&["--pipe"], "sleep 600 >/dev/null 2>&1 &");
            home.wait(&next);
            home.run(&["stop", &next]).passes();
        } else {
            home.kill_with_holder(keeper);
            home.run(&["rm", &id]).passes();
        }
        wait_until("the socket to go", || sockets(&home) == 0);
    }
}

#[test]
fn every_signal_that_is_no_crash_leaves_a_keeper_as_it_was() {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV, SIGSTOP, SIGSYS, SIGTRAP};
    let home = Home::new();
    let id = home.start(&[], &format!("grep SigIgn /proc/$$/status; {}; exit 9", home.gate("go")));
    let keeper = home.keeper(&id);
    let fatal = [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV, SIGSTOP, SIGSYS, SIGTRAP];
    let signals = (1..32).chain(libc::SIGRTMIN()..=libc::SIGRTMAX());
    let signals = signals.filter(|signal| !fatal.contains(signal));
    let kills = String::from_iter(signals.map(|it| format!("kill -n {it} {};", keeper.0.pid)));
    home.bash(&format!("set -e; {kills}")).passes();
    home.open("go");
    home.run(&["wait", &id]).code(9);
    assert_eq!(home.logs(&id).trim(), "SigIgn:\t0000000000000000");
}

#[test]
fn a_suspended_lingering_keeper_does_not_keep_its_daemons_from_being_stopped() {
    let home = Home::new();
    let id = home.start(&["--pipe"], "sleep 600 >/dev/null 2>&1 &");
    let left = Process::named(&home.wait(&id)["survivors"][0]["pid"]);
    let keeper = home.keeper(&id);
    wait_until("the exit to be announced", || sockets(&home) == 1);
    keeper.suspend();
    home.command(&["stop", &id]).finish().passes();
    assert!(!left.runs());
    keeper.signal(Signal::CONT);
    keeper.wait_gone();
}
