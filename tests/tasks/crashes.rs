//! The real executor is killed, and its turn is not run twice.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;
use serde_json::json;

use super::*;

/// A task whose executor has been killed in mid-turn, and the name of that turn's worker.
fn abandoned(home: &Home, args: &[&str]) -> (String, String) {
    let id = home.spawn(args, GATED);
    home.executing(&id, "begun").process().kill();
    let worker = format!("turn-{id}");
    (id, worker)
}

#[test]
fn a_killed_executors_turn_is_adopted() {
    let home = Home::new();
    let (id, worker) = abandoned(&home, &["go"]);
    let (status, worker) = (home.show(&id), home.status(&worker));
    assert_eq!((&status["state"], &status["in_flight"]), (&json!("resumable"), &json!("m0")));
    assert_eq!((&worker["verdict"], &worker["pinned"]), (&json!("live"), &json!(true)));

    // The one who adopts it is killed too.
    home.executing(&id, "begun").process().kill();
    let last = home.executing(&id, "begun");
    home.open("go");
    assert_eq!(last.finish().passes().says("[adopted turn-").line(), "begun GO");
    assert_eq!(home.lines("runs"), ["go"]);
    home.assert_tidy();
}

#[test]
fn a_turn_that_ended_with_nobody_attached_is_read_from_its_receipt() {
    let home = Home::new();
    let (id, _) = abandoned(&home, &["go"]);
    home.open("go");
    home.wait_until_nothing_runs();
    assert_eq!(home.outcome(&id, 0)["result"], "begun GO\n");
    assert_eq!(home.lines("runs"), ["go"]);
}

#[test]
fn a_crash_at_any_write_runs_each_turn_once() {
    let crashed = |write: usize| {
        let home = Home::new();
        let id = home.spawn(&["one"], "echo $(cat) | tee -a runs");
        home.task(&["send", &id, "two"]).passes();
        let killed = [write, 1 + write % 5].map(|nth| {
            let mut wait = home.command(&["task", "wait", &id]);
            let wait = wait.env("EXEUNT_FAILPOINT", format!("task-write=kill@{nth}"));
            wait.finish().status.signal().is_some()
        });
        assert_eq!(home.task(&["wait", &id]).passes().line(), "two", "write {write}");
        assert_eq!(home.lines("runs"), ["one", "two"], "write {write}");
        home.assert_tidy();
        killed[0]
    };
    let writes = (1..).take_while(|&write| crashed(write)).count();
    assert!(writes >= 16, "only {writes} writes were tried");
}

#[test]
fn leaving_by_a_timeout_or_a_signal_costs_no_turn() {
    let home = Home::new();
    let id = home.spawn(&["go"], GATED);
    let executor = home.executing(&id, "begun");
    executor.process().signal(Signal::INT);
    executor.finish().code(125).says(&format!("`exeunt task wait {id}` resumes"));

    let left = home.task(&["wait", "--json", "--timeout", "300ms", &id]).code(124);
    let left = left.says("no executor is attached").json();
    assert_eq!((&left["state"], &left["attached"]), (&json!("resumable"), &json!(false)));
    home.open("go");
    assert_eq!(home.outcome(&id, 0)["result"], "begun GO\n");
    assert_eq!(home.lines("runs"), ["go"]);
}

#[test]
fn only_a_turn_that_died_unobserved_is_run_again() {
    let home = Home::new();
    let (id, worker) = abandoned(&home, &["go"]);
    let leader = home.leader(&worker);
    home.kill_keeper_and_holder(&worker);

    // Without its keeper it still runs, and so is waited for.
    let executor = home.executing(&id, "begun");
    assert_eq!(home.lines("runs"), ["go"]);
    leader.kill();
    wait_until("the second run", || home.lines("runs") == ["go", "go"]);
    home.open("go");
    assert_eq!(executor.finish().passes().line(), "begun GO");
    assert_has(
        &home.journalled(&id, "notice", "text")[1],
        "status unknown, so the turn is run again",
    );
    home.assert_tidy();
}

#[test]
fn a_turn_that_always_loses_its_keeper_and_its_holder_fails_in_the_end() {
    let home = Home::new();
    let id = home.spawn(&["x"], "echo run >> runs; kill -KILL -$(cut -d' ' -f5 /proc/$PPID/stat)");
    assert_has(&home.outcome(&id, 1)["error"], "all 5 runs");
    assert_eq!(home.lines("runs").len(), 5);
}

#[test]
fn a_turn_without_evidence_is_not_run_again() {
    let home = Home::new();
    let (id, worker) = abandoned(&home, &["go"]);
    home.open("go");
    home.run(&["wait", &worker]).passes();
    let worker = home.status(&worker)["id"].as_str().unwrap().to_owned();

    let record = home.state().join("evidence/pinned").join(worker.split_once('@').unwrap().1);
    fs::write(record, "damaged").unwrap();
    home.task(&["wait", &id]).code(1).says("stays resumable").says("damaged");
    home.run(&["rm", "--force", &worker]).passes();
    home.task(&["wait", &id]).code(1).says("stays resumable").says("no longer a record");
    assert_eq!(home.lines("runs"), ["go"]);

    home.task(&["interrupt", &id]).passes();
    assert_eq!(home.outcome(&id, 0)["stopped_by"], "interrupt");
}

#[test]
fn the_keeper_enforces_the_deadline_while_nobody_is_attached() {
    // On a loaded machine a short deadline may pass before the executor can be killed.
    for seconds in [1, 4, 16, 64] {
        let home = Home::new();
        let id = home.spawn(&[&format!("--deadline={seconds}s"), "go"], GATED);
        let mut executor = home.begin_task(&["wait", &id]);
        wait_until("the turn", || executor.stderr().contains("begun") || executor.has_ended());
        drop(executor);
        if home.wait(&format!("turn-{id}"))["timed_out"] == true {
            let late = home.outcome(&id, 1);
            assert_eq!(
                (&late["state"], &late["stopped_by"]),
                (&json!("failed"), &json!("deadline"))
            );
            return home.assert_tidy();
        }
    }
    panic!("no keeper stopped its turn");
}

#[test]
fn a_cancel_or_an_interrupt_reaches_a_turn_whose_executor_is_dead() {
    let home = Home::new();
    let [(cancelled, _), (interrupted, _)] = ["a", "b"].map(|prompt| abandoned(&home, &[prompt]));
    home.task(&["send", &interrupted, "c"]).passes();
    assert_eq!(
        home.task(&["cancel", &cancelled]).passes().line(),
        format!("{cancelled}: cancelled")
    );
    home.task(&["interrupt", &interrupted]).passes();
    home.assert_tidy();

    home.open("c");
    assert_eq!(home.outcome(&interrupted, 0)["result"], "begun C\n");
    assert_eq!(home.lines("runs"), ["a", "b", "c"]);
}

#[test]
fn a_program_that_this_process_cannot_launch_leaves_the_task_resumable() {
    let home = Home::new();
    home.bash("mkdir bin; ln -s $(command -v cat) bin/tool").passes();
    let id = home.task(&["spawn", "hello", "--", "tool"]).passes().line();
    let lacking = home.command(&["task", "wait", "--json", &id]).env("PATH", "/none").finish();
    assert_eq!(lacking.code(1).says("cannot find").json()["error"]["code"], "cannot_execute");
    assert_eq!(home.outcome(&id, 0)["result"], "hello");
}

#[test]
fn a_released_lock_never_looks_held() {
    let home = Home::new();
    let id = home.spawn(&["go"], GATED);
    let waiters = [(); 2].map(|()| home.begin_task(&["wait", &id]));
    wait_until("the turn", || !home.lines("runs").is_empty());
    let states = in_parallel(12, 3, |n| {
        home.start(&["--rm"], "true");
        if n == 6 {
            home.open("go");
        }
        home.show(&id)["state"].clone()
    });
    assert!(states.iter().all(|state| state == "running" || state == "succeeded"), "{states:?}");
    for waiter in waiters {
        assert_eq!(waiter.finish().passes().line(), "begun GO");
    }
    assert_eq!(home.lines("runs"), ["go"]);

    // Neither other lookers nor a turn's keeper, which its executor forked, seem to be attached.
    let (idle, _) = abandoned(&home, &["idle"]);
    let states = in_parallel(12, 4, |_| home.show(&idle)["state"].clone());
    assert!(states.iter().all(|state| state == "resumable"), "{states:?}");
}
