//! How a worker ended.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Finish, Home, Process, in_parallel, wait_until};

#[test]
fn the_tail_of_the_output_is_never_lost() {
    let home = Home::new();
    let logs = in_parallel(100, 4, |round| {
        let mode = if round % 4 == 0 { "--pipe" } else { "--pty" };
        let id = home.start(&[mode], r"head -c 200000 /dev/zero | tr '\0' x; printf END");
        home.run(&["wait", &id]).passes();
        home.logs(&id)
    });
    let whole = "x".repeat(200_000) + "END";
    assert_eq!(logs.iter().filter(|log| **log == whole).count(), 100);
}

#[test]
fn a_signal_is_not_a_code() {
    let home = Home::new();
    let (killed, exited) = (home.start(&[], "kill -KILL $$"), home.start(&[], "exit 137"));
    let wait = |id| home.run(&["wait", "--json", id]).code(137).json()["exit"].clone();
    assert_eq!(wait(&killed), json!({"kind": "signal", "signal": 9, "name": "SIGKILL"}));
    assert_eq!(wait(&exited), json!({"kind": "code", "code": 137}));
}

#[test]
fn every_exit_code_comes_back_exactly() {
    let home = Home::new();
    in_parallel(256, 4, |code| {
        let id = home.start(&[], &format!("exit {code}"));
        let worker = home.run(&["wait", "--json", &id]).code(code as i32).json();
        assert_eq!(worker["exit"], json!({"kind": "code", "code": code}));
    });
}

#[test]
fn every_fatal_signal_comes_back_exactly() {
    let home = Home::new();
    // 17 to 23 and 28 are ignored by default, or only suspend and resume.
    let fatal: Vec<i32> = (1..=64).filter(|signal| !matches!(signal, 17..=23 | 28)).collect();
    in_parallel(fatal.len(), 4, |at| {
        let id = home.start_ready(&[], "ulimit -c 0; echo ready; exec sleep 600");
        home.run(&["signal", &id, &fatal[at].to_string()]).passes();
        let worker = home.run(&["wait", "--json", &id]).code(128 + fatal[at]).json();
        assert_eq!(
            (&worker["exit"]["signal"], &worker["stop_requested"]),
            (&json!(fatal[at]), &json!(false))
        );
    });
}

#[test]
fn a_stop_and_a_status_are_two_facts() {
    let home = Home::new();
    let id = home.start_ready(&[], "trap 'exit 0' TERM HUP; echo ready; while :; do sleep 1; done");
    for worker in
        [home.run(&["stop", "--json", "--grace", "60s", &id]).passes().json(), home.status(&id)]
    {
        assert_eq!((&worker["exit"]["code"], &worker["stop_requested"]), (&json!(0), &json!(true)));
    }
}

#[test]
fn a_descendant_that_holds_the_output_delays_no_verdict() {
    let home = Home::new();
    for mode in ["--pty", "--pipe"] {
        let id = home.start(&[mode], "trap '' HUP; sleep 600 & echo $! bye; exit 4");
        let worker = home.run(&["wait", "--json", &id]).code(4).json();
        let survivor = &worker["survivors"][0]["pid"];
        assert_eq!(home.logs(&id).trim_end(), format!("{survivor} bye"));
        assert!(Process::named(survivor).runs());
    }
}

#[test]
fn a_failed_exec_is_an_error_and_no_exit() {
    let home = Home::new();
    let script = home.dir().join("script");
    // A shell writes it, since a descriptor of ours could be held open by another test's fork.
    home.bash("echo '#!/no/such/interpreter' > script").passes();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();

    let refused = home.run(&["run", "-d", "--json", "--name", "w", "--", "./script"]);
    let error = refused.code(126).says("/no/such/interpreter").json()["error"].clone();
    assert_eq!((&error["code"], &error["errno"]), (&json!("cannot_execute"), &json!(2)));
    assert_eq!(home.run(&["ls", "--json"]).passes().text(), "");
    assert!(home.events().is_empty());

    let id = home.start(&["--name", "w"], "exit 127");
    assert_eq!(home.run(&["wait", "--json", &id]).code(127).json()["exit"]["code"], 127);
}

#[test]
fn an_exit_that_nobody_watched_is_held() {
    let home = Home::new();
    let id = home.start(&[], &format!("{}; exit 23", home.gate("go")));
    home.open("go");
    home.wait_until_nothing_runs();
    for _ in 0..2 {
        home.run(&["wait", &id]).code(23);
        assert_eq!(home.status(&id)["exit"]["code"], 23);
        home.run(&["ls"]).passes();
    }
}

#[test]
fn a_blocked_wait_gets_the_exit_that_rm_takes() {
    let home = Home::new();
    for round in 0..10 {
        let gate = round.to_string();
        let id = home.start(&[], &format!("{}; exit 23", home.gate(&gate)));
        let waiter = home.blocked_wait(&id);
        home.open(&gate);
        wait_until("rm to succeed", || home.run(&["rm", &id]).status.success());
        assert_eq!(waiter.finish().code(23).json()["exit"]["code"], 23);
        assert_eq!(home.status(&id)["reason"], "no_record");
    }
}

#[test]
fn a_dead_keeper_leads_to_no_invented_status() {
    let home = Home::new();
    let id =
        home.start_ready(&[], &format!("trap '' HUP; echo ready; {}; exit 9", home.gate("go")));
    let mut waiter = home.blocked_wait(&id);
    home.kill_keeper_and_holder(&id);

    let worker = home.run(&["status", "--json", &id]).passes().json();
    assert_eq!((&worker["verdict"], &worker["orphaned"]), (&json!("live"), &json!(true)));
    assert_eq!(home.run(&["ls", "--json"]).passes().json()["id"], id);
    home.run(&["rm", "--force", &id]).code(1).says("is live");
    home.run(&["send", &id, "x"]).code(1).says("keeper");
    assert!(!waiter.has_ended());

    home.open("go");
    let ended = waiter.finish().code(125).says("status unknown").json();
    assert_eq!(
        (&ended["verdict"], &ended["exit"]),
        (&json!("exited"), &json!({"kind": "status_unknown"}))
    );
    assert_eq!(home.run(&["logs", &id]).code(3).text(), "ready\r\n");
    assert_eq!(home.events().last().unwrap()["exit"], ended["exit"]);
}

#[test]
fn only_kill_ends_a_keeper_before_its_worker() {
    let home = Home::new();
    let id = home.start(&[], &format!("{}; exit 6", home.gate("go")));
    let keeper = home.keeper(&id);
    for signal in [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM, Signal::TSTP] {
        keeper.signal(signal);
    }
    home.open("go");
    home.run(&["wait", &id]).code(6);
}

#[test]
fn a_suspended_keeper_s_worker_gets_no_verdict_until_it_resumes() {
    let home = Home::new();
    let id = home.start(&[], &format!("{}; exit 6", home.gate("go")));
    let (keeper, leader) = (home.keeper(&id), home.leader(&id));
    keeper.suspend();
    home.open("go");
    leader.wait_gone();
    assert_eq!(home.run(&["status", "--json", &id]).code(3).json()["reason"], "awaiting_receipt");
    let waiter = home.command(&["wait", &id]).begin();
    keeper.signal(Signal::CONT);
    waiter.finish().code(6);
}

#[test]
fn a_wait_on_several_gives_the_first_bad_status_in_argument_order() {
    let home = Home::new();
    let late = home.start(&[], &format!("{}; exit 5", home.gate("go")));
    let (good, bad) = (home.start(&[], "true"), home.start(&[], "exit 9"));
    let waiter = home.command(&["wait", "--json", &good, &late, &bad]).begin();
    wait_until("the two that ended to be printed", || waiter.stdout().lines().count() == 2);
    home.open("go");
    assert_eq!(waiter.finish().code(5).json_lines()[2]["id"], late);
}

#[test]
fn an_unverifiable_worker_never_wins_a_wait_for_any() {
    let home = Home::new();
    let (slow, quick) = (home.start(&[], "sleep 600"), home.start(&[], "sleep 0.2; exit 8"));
    assert_eq!(
        home.run(&["wait", "--json", "--any", "nobody", &slow, &quick]).code(8).json()["id"],
        quick
    );
    home.run(&["wait", "--any", "nobody", "nothing"]).code(125).says("unverifiable");
}

#[test]
fn a_timeout_prints_the_rest_and_harms_nothing() {
    let home = Home::new();
    let (slow, done) = (home.start(&[], "sleep 600"), home.start(&[], "exit 3"));
    home.run(&["wait", &done]).code(3);
    home.run(&["wait", "--timeout", "0s", &done]).code(3);
    let printed = home.run(&["wait", "--json", "--timeout", "100ms", &done, &slow]).code(124);
    let mut verdicts: Vec<_> =
        printed.says("timed out").json_lines().iter().map(|it| it["verdict"].to_string()).collect();
    verdicts.sort();
    assert_eq!(verdicts, [r#""exited""#, r#""live""#]);
    assert_eq!(home.status(&slow)["verdict"], "live");
}
