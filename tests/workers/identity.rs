//! An answer is about one incarnation, on one machine, whatever its name, pid or clock do.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{BIN, Finish, Home, in_parallel, program, wait_for, wait_until};

fn edit_record(home: &Home, id: &str, edit: impl FnOnce(&mut Value)) {
    let mut record = serde_json::from_slice(&fs::read(home.record(id)).unwrap()).unwrap();
    edit(&mut record);
    record.as_object_mut().unwrap().remove("checksum");
    fs::write(home.record(id), record.to_string()).unwrap();
}

/// Starts a worker that outlives its keeper, and kills the keeper.
fn orphan(home: &Home, options: &[&str]) -> String {
    let id = home.start_ready(options, "trap '' HUP; echo ready; exec sleep 600");
    home.kill_keeper_and_holder(&id);
    id
}

#[test]
fn a_reused_name_neither_inherits_nor_destroys_an_exit() {
    let home = Home::new();
    let old = home.start(&["--name", "w"], "echo old; exit 3");
    home.run(&["wait", &old]).code(3);
    let new = home.start_ready(&["--name", "w"], "echo ready; exec sleep 600");
    assert_eq!(
        (&home.status("w")["id"], &home.status(&new)["verdict"]),
        (&json!(new), &json!("live"))
    );
    assert_eq!(
        (home.logs(&old), &home.status(&old)["exit"]["code"]),
        ("old\r\n".to_owned(), &json!(3))
    );
    home.run(&["status", "w@"]).code(2);

    for consumed in [false, true] {
        home.run(&["stop", &old]).code(if consumed { 3 } else { 0 });
        home.run(&["signal", &old, "KILL"]).code(if consumed { 3 } else { 1 });
        assert_eq!(
            home.run(&["rm", "--json", "--force", &old]).passes().json()["removed"],
            !consumed
        );
    }
    assert_eq!(home.status(&old)["reason"], "name_reused");
    let after = home.status(&new);
    assert_eq!((&after["verdict"], &after["stop_requested"]), (&json!("live"), &json!(false)));
}

#[test]
fn names_are_matched_exactly() {
    let home = Home::new();
    let id = home.start(&["--name", "build"], "sleep 600");
    let misnamed = id.replace("build@", "other@");
    for wrong in ["buil", "Build", "build2", &misnamed] {
        assert_eq!(home.run(&["stop", "--json", wrong]).code(3).json()["reason"], "no_record");
    }
    assert_eq!(home.run(&["stop", "--json", "far/build"]).code(3).json()["reason"], "no_route");
    assert_eq!(home.status("local/build")["verdict"], "live");
}

#[test]
fn a_stale_stop_misses_a_successor_that_is_still_starting() {
    let home = Home::new();
    let old = home.start(&["--name", "w"], "true");
    home.run(&["wait", &old]).passes();
    let mut start = home.command(&["run", "-d", "--name", "w", "--", "sleep", "600"]);
    let starter = start.env("EXEUNT_FAILPOINT", "claimed=suspend").begin();
    wait_until("the claim", || home.status("w")["id"] != old);
    let keeper = home.keeper("w");
    keeper.wait_suspended();

    home.run(&["stop", "--rm", &old]).passes();
    home.run(&["signal", &old, "KILL"]).code(3);
    keeper.signal(Signal::CONT);
    let new = home.status(&starter.finish().passes().line());
    assert_eq!((&new["verdict"], &new["stop_requested"]), (&json!("live"), &json!(false)));
}

#[test]
fn racing_starts_of_one_name_give_one_worker() {
    let home = Home::new();
    let script = "echo >> ran; echo ready; sleep 600";
    let runs = in_parallel(16, 16, |_| {
        home.run(&["run", "-d", "--json", "--name", "w", "--", "sh", "-c", script])
    });
    let (won, lost): (Vec<_>, Vec<_>) = runs.into_iter().partition(|run| run.status.success());
    assert_eq!(won.len(), 1);
    for run in lost {
        let error = run.code(1).json()["error"].clone();
        assert_eq!((&error["code"], &error["id"]), (&json!("name_in_use"), &won[0].json()["id"]));
    }
    home.wait_text("w", "ready");
    assert_eq!(fs::read_to_string(home.dir().join("ran")).unwrap(), "\n");
}

#[test]
fn a_retry_whose_reply_was_lost_starts_nothing() {
    let home = Home::new();
    let run = ["run", "-d", "--key", "k", "--", "sh", "-c", "echo >> ran; echo out; exit 4"];
    let starter = home.command(&run).env("EXEUNT_FAILPOINT", "launched=suspend").begin();
    let id = wait_for("the claim", || {
        Some(home.run(&["ls", "--json"]).json_lines().pop()?["id"].as_str()?.to_owned())
    });
    let keeper = home.keeper(&id);
    keeper.wait_suspended();
    drop(starter);
    keeper.signal(Signal::CONT);

    assert!(in_parallel(8, 8, |_| home.run(&run).passes().line()).iter().all(|again| *again == id));
    assert_eq!(home.run(&[&["run"], &run[2..]].concat()).code(4).text(), "out\r\n");
    let conflict = home.run(&["run", "-d", "--json", "--key", "k", "--", "true"]).code(1).json();
    assert_eq!(
        (&conflict["error"]["code"], &conflict["error"]["id"]),
        (&json!("key_conflict"), &json!(id))
    );
    home.run(&["rm", &id]).passes();
    assert_eq!(home.run(&run).passes().line(), id);
    assert_eq!(fs::read_to_string(home.dir().join("ran")).unwrap(), "\n");
}

#[test]
fn a_launch_that_fails_leaves_its_key_free() {
    let home = Home::new();
    home.bash("echo '#!/no/such' > job; chmod +x job").passes();
    let run = ["run", "--key", "k", "--", "./job"];
    in_parallel(4, 4, |_| home.run(&run).code(126));
    home.bash("printf '#!/bin/sh\\nexit 5' > job").passes();
    home.run(&run).code(5);
}

#[test]
fn a_keeper_that_dies_with_its_holder_at_the_gate_runs_nothing() {
    let home = Home::new();
    let mut run = home.command(&["run", "-d", "--", "touch", "ran"]);
    let id = run.env("EXEUNT_FAILPOINT", "claimed=kill-group").finish().passes().line();
    assert_eq!(home.wait(&id)["exit"]["kind"], "status_unknown");
    home.wait_until_nothing_runs();
    assert!(!home.dir().join("ran").exists());
}

#[test]
fn a_recycled_pid_is_not_trusted() {
    let home = Home::new();
    let id = orphan(&home, &[]);
    let leader = home.leader(&id);
    // The decoy must not start within the leader's own tick, as a true successor could not.
    let mut decoy = wait_for("a later tick", || {
        Some(home.program("sleep").arg("600").begin())
            .filter(|it| it.process().0.start > leader.0.start)
    });
    edit_record(&home, &id, |record| record["process"]["pid"] = decoy.child.id().into());
    leader.kill();

    assert_eq!(
        home.run(&["stop", "--json", "--grace", "0s", &id]).code(3).json()["exit"]["kind"],
        "status_unknown"
    );
    home.run(&["signal", &id, "KILL"]).code(1);
    assert!(!decoy.has_ended());
}

#[test]
fn a_stepped_clock_changes_no_verdict() {
    let Some(faketime) = program("faketime") else { return };
    let home = Home::new();
    let (kept, orphaned) =
        (home.start(&[], &format!("{}; exit 5", home.gate("go"))), orphan(&home, &[]));
    let stepped = |step: &str, args: &[&str]| {
        let mut command = home.program(&faketime);
        command
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
            .args(["-m", "-f", step, BIN])
            .args(args)
            .finish()
    };
    for (step, id) in [("+1h", &kept), ("-1h", &kept), ("+1h", &orphaned), ("-1h", &orphaned)] {
        assert_eq!(stepped(step, &["status", "--json", id]).passes().json()["verdict"], "live");
        assert_eq!(
            stepped(step, &["wait", "--json", "--timeout", "50ms", id]).code(124).json()["verdict"],
            "live"
        );
    }
    assert!(stepped("-1h", &["status", &kept]).passes().text().contains("(0s ago)"));
    assert!(stepped("+1h", &["status", &kept]).passes().text().contains("(1h ago)"));
    home.open("go");
    stepped("-1h", &["wait", &kept]).code(5);
}

#[test]
fn a_clock_that_steps_under_a_wait_neither_ends_nor_stretches_it() {
    let Some(faketime) = program("faketime") else { return };
    let home = Home::new();
    let id = home.start(&[], &format!("{}; exit 5", home.gate("go")));
    let clock = home.dir().join("clock");
    let waiter = |timeout: &str| {
        fs::write(&clock, "+0").unwrap();
        let mut command = home.program(&faketime);
        command.env("FAKETIME_TIMESTAMP_FILE", &clock).env("FAKETIME_NO_CACHE", "1");
        command
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
            .args(["-m", "-f", "+0", "env", "-u", "FAKETIME", BIN]);
        home.blocked(&id, command.args(["wait", "--timeout", timeout, &id]))
    };
    let brief = waiter("3s");
    fs::write(&clock, "-1h").unwrap();
    brief.finish().code(124);

    let patient = waiter("30m");
    fs::write(&clock, "+1h").unwrap();
    home.open("go");
    patient.finish().code(5);
}

#[test]
fn another_machine_s_workers_are_never_declared_dead() {
    let home = Home::new();
    let id = orphan(&home, &["--name", "w"]);
    let leader = home.leader(&id);
    edit_record(&home, &id, |record| record["place"]["machine"] = "elsewhere".into());
    for ended_there in [false, true] {
        for (verb, code) in [("status", 3), ("stop", 3), ("wait", 125)] {
            assert_eq!(
                home.run(&[verb, "--json", &id]).code(code).json()["reason"],
                "other_machine"
            );
        }
        home.run(&["signal", &id, "KILL"]).code(3);
        home.run(&["rm", &id]).code(3).says("--force");
        home.run(&["run", "-d", "--name", "w", "--", "true"])
            .code(1)
            .says("not known to have ended");
        assert_eq!(leader.runs(), !ended_there);
        leader.kill();
    }
    home.run(&["rm", "--force", &id]).passes();
    let kinds: Vec<_> = home.events().iter().map(|event| event["type"].clone()).collect();
    assert_eq!(kinds, ["started", "removed"]);
    home.run(&["run", "--name", "w", "--", "true"]).passes();
}

#[test]
fn from_another_pid_namespace_only_the_keeper_s_word_counts() {
    let home = Home::new();
    let Some(()) = home.can_unshare() else { return };
    let (kept, orphaned) = (home.start(&[], "sleep 600"), orphan(&home, &[]));
    let inside = |args: &[&str]| {
        home.program("unshare").args(["-Urpf", "--mount-proc", BIN]).args(args).finish()
    };
    assert_eq!(inside(&["status", "--json", &kept]).passes().json()["verdict"], "live");
    inside(&["rm", "--force", &kept]).code(1).says("is live");
    assert_eq!(
        inside(&["stop", "--json", &orphaned]).code(3).json()["reason"],
        "other_pid_namespace"
    );
    assert_eq!(inside(&["stop", "--json", &kept]).passes().json()["verdict"], "exited");
}

#[test]
fn a_damaged_record_is_unverifiable_and_harms_no_other() {
    let home = Home::new();
    let ids = ["a", "b"].map(|name| home.start(&["--name", name], "echo out; exit 2"));
    home.wait_until_nothing_runs();
    fs::write(home.record(&ids[0]), "{\"format\":1,").unwrap();

    let listed = home.run(&["ls", "--json"]).passes().json_lines();
    assert_eq!((&listed[0]["id"], &listed[0]["reason"]), (&json!(ids[0]), &json!("damaged")));
    assert_eq!(listed[1]["exit"]["code"], 2);
    home.run(&["wait", "a"]).code(125).says("damaged");
    assert_eq!(home.run(&["logs", "a"]).code(3).text(), "out\r\n");
    home.run(&["rm", "a"]).code(3);
    home.run(&["rm", "--force", "a"]).passes();
    assert_eq!(
        fs::read_dir(home.state().join("workers"))
            .unwrap()
            .filter(|it| it.as_ref().unwrap().path().is_dir())
            .count(),
        1
    );
}
