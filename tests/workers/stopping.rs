//! Stops end the whole tree, and nothing else.

use serde_json::json;

use crate::support::{Finish, Home, Process, wait_for, wait_until};

const STUBBORN: &str =
    "set -m; trap '' HUP TERM; sleep 301 & setsid sleep 302 & (setsid sleep 304 &); sleep 303";

fn sleepers(home: &Home) -> Vec<Process> {
    let is_sleeper = |it: &Process| {
        std::fs::read(format!("/proc/{}/comm", it.0.pid)).is_ok_and(|name| name == b"sleep\n")
    };
    home.processes().into_iter().filter(is_sleeper).collect()
}

fn wait_for_sleepers(home: &Home, count: usize) -> Vec<Process> {
    wait_for("the sleepers to start", || Some(sleepers(home)).filter(|found| found.len() == count))
}

fn with_failpoint(home: &Home, failpoint: &str, script: &str) -> String {
    let mut run = home.command(&["run", "-d", "--", "bash", "-c", script]);
    let id = run.env("EXEUNT_FAILPOINT", failpoint).finish().passes().line();
    home.wait_text(&id, "ready");
    id
}

#[test]
fn a_stop_returns_once_every_group_and_session_is_gone() {
    let home = Home::new();
    for (mode, suspended) in [("--pty", false), ("--pty", true), ("--pipe", false)] {
        let id = home
            .run(&["run", "-d", mode, "--", "bash", "-c", &format!("{STUBBORN}; :")])
            .passes()
            .line();
        let tree = wait_for_sleepers(&home, 4);
        if suspended {
            home.leader(&id).suspend();
        }
        let worker = home.run(&["stop", "--json", "--grace", "200ms", &id]).passes().json();
        assert!(!tree.iter().any(|process| process.runs()));
        assert_eq!(
            (&worker["exit"]["name"], &worker["survivors"]),
            (&json!("SIGKILL"), &json!([]))
        );
    }
}

fn interactive_shell(home: &Home) -> String {
    home.start_ready(&[], "PS1=ready exec bash --norc -i")
}

#[test]
fn an_interactive_shell_is_stopped_without_the_kill() {
    let home = Home::new();
    let id = interactive_shell(&home);
    assert_ne!(
        home.run(&["stop", "--json", "--grace", "10m", &id]).passes().json()["exit"]["name"],
        "SIGKILL"
    );
}

#[test]
fn asking_twice_does_not_move_the_deadline() {
    let home = Home::new();
    let id = home.start_ready(&[], "trap '' HUP TERM; echo ready; sleep 600");
    let first = home.command(&["stop", "--grace", "1s", &id]).begin();
    wait_until("the stop to be noted", || home.status(&id)["stop_requested"] == true);
    home.run(&["stop", "--grace", "10m", &id]).passes();
    first.finish().passes();
}

#[test]
fn a_stop_goes_on_without_the_client_that_asked() {
    let home = Home::new();
    let id = home.start_ready(&[], "trap '' HUP TERM; echo ready; sleep 600");
    let stopper = home.command(&["stop", "--grace", "1s", &id]).begin();
    wait_until("the stop to be noted", || home.status(&id)["stop_requested"] == true);
    drop(stopper);
    home.run(&["wait", &id]).code(137);
}

#[test]
fn stopping_what_has_ended_does_not_rewrite_its_receipt() {
    let home = Home::new();
    let id = home.start(&[], "exit 3");
    let before = home.wait(&id);
    assert_eq!(home.run(&["stop", "--json", &id]).passes().json(), before);
    assert_eq!(before["stop_requested"], false);
}

#[test]
fn a_signal_reaches_the_foreground_job_and_not_the_shell() {
    let home = Home::new();
    let id = interactive_shell(&home);
    home.run(&["send", &id, "sleep 600", "--submit"]).passes();
    let job = wait_for_sleepers(&home, 1)[0];
    let sent = home.run(&["signal", "--json", &id, "int"]).passes().json();
    assert_eq!(
        (&sent["source"]["kind"], &sent["target"]["value"]),
        (&json!("foreground_group"), &json!(-i64::from(job.0.pid)))
    );
    job.wait_gone();
    assert_eq!(home.status(&id)["verdict"], "live");
}

#[test]
fn a_refused_signal_gives_five_facts() {
    let home = Home::new();
    let id = with_failpoint(&home, "kill=0", "set -m; sh -c 'echo ready; exec sleep 600'; :");
    let (job, leader) = (wait_for_sleepers(&home, 1)[0].0.pid, home.leader(&id).0.pid);
    let refused = home.run(&["signal", "--json", &id, "TERM"]).code(1);
    let error = refused
        .says(&format!("-{job}"))
        .says("EPERM")
        .says(&format!("leader {leader}"))
        .json()["error"]
        .clone();
    assert_eq!((&error["code"], &error["id"]), (&json!("signal_refused"), &json!(id)));
    assert_eq!(error["source"], json!({"kind": "foreground_group"}));
    assert_eq!(error["target"], json!({"kind": "group", "value": -i64::from(job)}));
    assert_eq!(
        [&error["leader"], &error["spawn_group"], &error["leader_group"]],
        [&json!(leader); 3]
    );
    assert_eq!(
        (&error["errno"]["name"], &error["signal"]["name"]),
        (&json!("EPERM"), &json!("SIGTERM"))
    );
    assert_eq!(error["leader_state"], json!({"state": "live"}));
}

#[test]
fn a_stop_whose_signal_was_refused_leaves_no_trace() {
    let home = Home::new();
    let id = with_failpoint(&home, "kill=0", &format!("echo ready; {}; exit 4", home.gate("go")));
    let refused = home.run(&["stop", "--json", "--grace", "0s", &id]).code(1).json();
    assert_eq!(refused["error"]["code"], "signal_refused");
    home.open("go");
    let worker = home.wait(&id);
    assert_eq!((&worker["exit"]["code"], &worker["stop_requested"]), (&json!(4), &json!(false)));
}

#[test]
fn a_time_limit_stops_the_worker_and_the_receipt_says_so() {
    let home = Home::new();
    let late = home.start(&["--max-time", "200ms", "--grace", "0s"], "sleep 600");
    let prompt = home.start(&["--max-time", "10m"], "exit 2");
    assert_eq!(
        (&home.wait(&late)["timed_out"], &home.wait(&prompt)["timed_out"]),
        (&json!(true), &json!(false))
    );
    home.run(&["run", "--max-time", "100ms", "--", "sleep", "600"]).code(143).says("time was up");
    home.wait_until_nothing_runs();
}

#[test]
fn what_a_worker_leaves_running_is_named_and_a_later_stop_ends_it() {
    let home = Home::new();
    let id = home
        .start(&[], &format!("trap '' HUP; sleep 600 & (setsid sleep 601 &); {}", home.gate("go")));
    home.open("go");
    assert_eq!(home.wait(&id)["exit"]["code"], 0);
    let left = wait_for_sleepers(&home, 2);
    let named = home.status(&id)["survivors"].as_array().unwrap().clone();
    assert!(left.iter().all(|it| named.contains(&json!({"pid": it.0.pid, "start": it.0.start, "error": null}))));

    let after = home.run(&["stop", "--json", &id]).passes().json();
    assert!(!left.iter().any(|process| process.runs()));
    assert_eq!((&after["survivors"], &after["stop_requested"]), (&json!([]), &json!(false)));
}

#[test]
fn kill_rest_leaves_nothing_and_is_no_stop() {
    let home = Home::new();
    let id =
        home.start(&["--kill-rest"], "trap '' HUP TERM; sleep 600 & (setsid sleep 601 &); exit 5");
    let worker = home.run(&["wait", "--json", &id]).code(5).json();
    assert_eq!((&worker["survivors"], &worker["stop_requested"]), (&json!([]), &json!(false)));
    assert_eq!(sleepers(&home), []);
}

#[test]
fn a_worker_started_from_inside_another_is_its_own() {
    let home = Home::new();
    let nested = |name| format!("exeunt run -d --name {name} -- sh -c 'sleep 600; :'");
    let stopped = home.start_ready(&[], &format!("{}; echo ready; sleep 600", nested("a")));
    let exited = home.start(&["--kill-rest"], &nested("b"));
    assert_eq!(home.run(&["stop", "--json", &stopped]).passes().json()["survivors"], json!([]));
    assert_eq!(home.wait(&exited)["survivors"], json!([]));
    for inner in ["a", "b"].map(|name| home.status(name)) {
        assert_eq!((&inner["verdict"], &inner["orphaned"]), (&json!("live"), &json!(false)));
    }
}

#[test]
fn a_worker_can_stop_itself() {
    let home = Home::new();
    let id = home.start(&[], r#"exeunt stop "$EXEUNT_WORKER_ID"; sleep 600"#);
    assert_eq!(home.wait(&id)["stop_requested"], true);
}

#[test]
fn an_orphan_can_be_signalled_and_stopped() {
    let home = Home::new();
    let script = "trap '' HUP TERM; trap 'touch poked' USR1; setsid sleep 600 & echo ready; while :; do wait; done";
    let id = home.start_ready(&["--pipe"], script);
    let child = wait_for_sleepers(&home, 1)[0];
    home.kill_keeper_and_holder(&id);
    home.run(&["signal", &id, "USR1"]).passes();
    wait_until("the signal to arrive", || home.dir().join("poked").exists());

    let worker = home.run(&["stop", "--json", "--grace", "100ms", &id]).code(3).json();
    assert_eq!(
        (&worker["exit"]["kind"], &worker["stop_requested"]),
        (&json!("status_unknown"), &json!(true))
    );
    assert!(!child.runs());
}

#[test]
fn a_stop_does_not_wait_in_a_suspended_keeper_to_strike_later() {
    let home = Home::new();
    let id = home.start(&[], &format!("{}; exit 4", home.gate("go")));
    let keeper = home.keeper(&id);
    keeper.suspend();
    assert_eq!(home.run(&["stop", "--json", &id]).code(3).json()["reason"], "host_unreachable");
    keeper.signal(rustix::process::Signal::CONT);
    home.run(&["screen", &id]).passes();
    home.open("go");
    home.run(&["wait", &id]).code(4);
}

#[test]
fn what_cannot_be_ended_is_listed_with_its_error() {
    let home = Home::new();
    let Some(mut as_nobody) = home.as_other_user() else { return };
    // The worker runs as that user, but for one child that goes back to being root.
    let script = "setpriv --reuid 0 --inh-caps -all sleep 600 & echo ready; wait";
    let id =
        as_nobody.args(["run", "-d", "--pipe", "--", "sh", "-c", script]).finish().passes().line();
    let child = wait_for_sleepers(&home, 1)[0];

    let stop = home
        .as_other_user()
        .unwrap()
        .args(["stop", "--json", "--rm", "--grace", "0s", &id])
        .finish();
    let worker = stop.code(3).says("still running").json();
    let survivor = &worker["survivors"][0];
    assert_eq!(
        (&survivor["pid"], &survivor["error"]["errno"]["name"]),
        (&json!(child.0.pid), &json!("EPERM"))
    );
    let after =
        home.as_other_user().unwrap().args(["status", "--json", &id]).finish().passes().json();
    assert_eq!(after["survivors"][0]["pid"], child.0.pid);
}

#[test]
fn what_an_unseen_exit_left_is_stopped_if_it_is_provably_the_worker_s() {
    let home = Home::new();
    let Some(()) = home.can_unshare() else { return };
    for (child, is_left) in [("sleep 600", false), ("env -u EXEUNT_WORKER_ID sleep 600", true)] {
        // Until it is reaped, the leader vouches for its session. Here the shell is the init that reaps.
        let script = format!(
            r#"id=$(exeunt run -d --pipe -- sh -c '{child} & echo $PPID $$ $! > pids; wait')
            until read keeper leader child < pids && grep -qx sleep /proc/$child/comm; do sleep 0.01; done
            rm pids; kill -9 -$(cut -d' ' -f5 /proc/$keeper/stat) $leader
            while [ -e /proc/$keeper -o -e /proc/$leader ]; do sleep 0.01; done
            exeunt stop --json $id; status=$?; grep -q sleep /proc/$child/cmdline && echo runs >&2
            exit $status"#
        );
        let mut inside = home.program("unshare");
        let ran = inside.args(["-Urmpf", "--mount-proc", "bash", "-c", &script]).finish().code(3);
        assert_eq!(ran.json()["survivors_unlisted"], true);
        assert_eq!(ran.stderr.ends_with("runs\n"), is_left);
    }
}
