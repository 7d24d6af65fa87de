//! From a dispatch to its settlement.

use std::fs;

use serde_json::json;

use super::{dispatch, ended, gist, on_both, recover, server, sharing, show};
use crate::support::{Finish, Home, in_parallel, wait_until};

#[test]
fn an_exit_that_nobody_watched_is_settled_and_then_consumed() {
    on_both(|home| {
        let script = format!("echo out; {}; exit 23", home.gate("go"));
        let id = dispatch(home, &["--name", "w", "--label", "a=b", "--key", "k"], &script);
        assert_eq!(recover(home, 0), ["w adopted running"]);
        home.open("go");
        home.wait_until_nothing_runs();

        let line = home.run(&["recover", "--json"]).passes().json();
        let directory = home.dir().canonicalize().unwrap();
        for (field, value) in [
            ("id", json!(id)),
            ("outcome", json!("settled")),
            ("state", json!("exited")),
            ("exit", json!({"kind": "code", "code": 23})),
            ("reason", json!(null)),
            ("host", json!("local")),
            ("key", json!("k")),
            ("labels", json!({"a": "b"})),
            ("cwd", json!(directory)),
            ("pinned", json!(false)),
        ] {
            assert_eq!(line[field], value, "{field}");
        }
        assert!(recover(home, 0).is_empty());

        assert_eq!(home.status(&id)["reason"], "no_record");
        assert_eq!(home.logs(&id), "out\r\n");
        for worker in [&id, "w"] {
            assert_eq!(home.run(&["wait", "--json", worker]).code(23).json()["id"], id);
        }
    });
}

#[test]
fn a_name_still_stands_for_its_newest_run_once_that_is_settled() {
    let home = Home::new();
    home.run(&["run", "--name", "w", "--", "sh", "-c", "echo older; exit 2"]).code(2);
    ended(&home, &["--name", "w", "--pipe"], "echo settled; exit 7");
    recover(&home, 0);
    home.run(&["wait", "w"]).code(7);
    assert_eq!(home.logs("w"), "settled\n");

    home.run(&["run", "--name", "w", "--", "sh", "-c", "echo newer; exit 9"]).code(9);
    home.run(&["wait", "w"]).code(9);
    assert_eq!(home.logs("w"), "newer\n");
}

#[test]
fn with_rm_the_log_goes_with_the_receipt_and_no_sooner() {
    let home = Home::new();
    let id = ended(&home, &["--rm", "--name", "w"], "echo out; exit 7");
    assert_eq!(home.logs(&id), "out\r\n");
    assert_eq!(recover(&home, 0), ["w settled exited"]);
    assert_eq!(home.run(&["logs", &id]).code(3).text(), "");
    home.run(&["wait", &id]).code(7);
}

#[test]
fn a_signal_and_an_unknown_status_are_settled_as_they_are() {
    let home = Home::new();
    let killed = ended(&home, &[], "kill -KILL $$");
    let script = format!("trap '' HUP; echo ready; {}", home.gate("go"));
    let orphan = dispatch(&home, &["--name", "orphan"], &script);
    home.wait_text(&orphan, "ready");
    home.kill_keeper_and_holder(&orphan);
    assert_eq!(recover(&home, 0)[1], "orphan adopted running");

    home.open("go");
    home.wait_until_nothing_runs();
    assert_eq!(recover(&home, 0), ["orphan settled exited"]);
    assert_eq!(
        show(&home, &killed)["exit"],
        json!({"kind": "signal", "signal": 9, "name": "SIGKILL"})
    );
    assert_eq!(
        home.run(&["wait", "--json", &orphan]).code(125).json()["exit"]["kind"],
        "status_unknown"
    );
}

#[test]
fn a_dispatch_s_receipt_outlasts_eviction_and_a_plain_rm() {
    let home = Home::with_settings("receipts = 1");
    let id = ended(&home, &["--name", "w"], "exit 4");
    for _ in 0..3 {
        home.run(&["run", "--", "true"]).code(0);
    }
    home.run(&["rm", &id]).code(1).says("pinned");
    assert_eq!(recover(&home, 0), ["w settled exited"]);
}

#[test]
fn a_lost_record_is_deferred_and_its_name_s_next_holder_is_untouched() {
    let home = Home::new();
    let id = ended(&home, &["--name", "w"], "true");
    home.run(&["rm", "--force", &id]).code(0);
    assert_eq!(recover(&home, 3), ["w deferred no_record"]);

    home.run(&["run", "--name", "w", "--", "false"]).code(1);
    assert_eq!(recover(&home, 3), ["w deferred name_reused"]);
    assert_eq!(home.status("w")["exit"]["code"], 1);
    home.run(&["wait", &id]).code(125);
}

#[test]
fn a_launch_that_fails_is_settled_as_not_started() {
    let home = Home::new();
    let error =
        &home.run(&["dispatch", "--json", "--key", "k", "--", "./job"]).code(127).json()["error"];
    let id = error["id"].as_str().unwrap();
    assert_eq!(
        (&error["code"], &show(&home, id)["state"]),
        (&json!("not_found"), &json!("not_started"))
    );
    home.run(&["wait", id]).code(125).says("never started");
    assert!(recover(&home, 0).is_empty());
    dispatch(&home, &["--key", "k"], "true");
}

#[test]
fn one_key_is_one_run_however_many_ask_and_whoever_sweeps() {
    on_both(|home| {
        let _watch_guard = home.command(&["recover", "--watch"]).begin();
        let mut ids = in_parallel(8, 8, |_| dispatch(home, &["--key", "k"], "echo ran >> runs"));
        home.run(&["wait", &ids[0]]).code(0);
        ids.push(dispatch(home, &["--key", "k"], "echo ran >> runs"));
        ids.dedup();
        assert_eq!(
            (ids.len(), &*fs::read_to_string(home.dir().join("runs")).unwrap()),
            (1, "ran\n")
        );

        for other in [
            &["--env", "A=b"][..],
            &["--cwd", "/"],
            &["--name", "n"],
            &["--pipe"],
            &["--label", "a=b"],
        ] {
            let args =
                [&["dispatch", "--json", "--key", "k"], other, &["sh", "-c", "echo ran >> runs"]];
            let error = &home.run(&args.concat()).code(1).json()["error"];
            assert_eq!((&error["code"], &error["id"]), (&json!("key_conflict"), &json!(ids[0])));
        }
    });
}

#[test]
fn a_watch_settles_each_worker_as_it_ends() {
    on_both(|home| {
        let first = dispatch(home, &["--name", "a"], &home.gate("a"));
        let watch = home.command(&["recover", "--watch", "--json"]).begin();
        let hear =
            |count| wait_until("the watch", || watch.stdout().matches('\n').count() >= count);
        hear(1);
        dispatch(home, &["--name", "b"], &home.gate("b"));
        hear(2);
        home.open("a");
        hear(3);
        home.run(&["ledger", "stop", "b"]).code(0);
        hear(4);

        wait_until("the stop to be heard of", || watch.stdout().contains(r#""state":"stopped""#));
        let said: Vec<_> = watch.stdout().lines().map(|it| gist(&it.parse().unwrap())).collect();
        assert_eq!(said[..3], ["a adopted running", "b adopted running", "a settled exited"]);
        assert_eq!(home.status(&first)["reason"], "no_record");
    });
}

#[test]
fn a_watch_that_nobody_reads_ends() {
    let home = Home::new();
    dispatch(&home, &[], &home.gate("go"));
    home.bash("set -o pipefail; exeunt recover --watch | { read -r; exec <&-; touch go; }").code(0);
}

#[test]
fn coordinators_that_share_a_ledger_speak_only_for_their_own_hosts() {
    let Some(server) = server() else { return };
    let (ours, theirs) = (sharing(&server), sharing(&server));
    let id = ended(&ours, &["--name", "w"], "exit 5");

    assert_eq!(recover(&theirs, 3), ["w deferred host_changed"]);
    assert_eq!(recover(&ours, 0), ["w settled exited"]);
    theirs.run(&["wait", &id]).code(5);
    theirs.run(&["wait", "w"]).code(125);
}

#[test]
fn no_variable_s_value_reaches_the_ledger_and_other_commands_make_none() {
    let home = Home::new();
    let ledger = home.state().join("ledger.sqlite");
    home.run(&["wait", "nobody"]).code(125);
    assert!(!ledger.exists());

    ended(&home, &["--key", "k", "--env", "TOKEN=s3cret"], "true");
    recover(&home, 0);
    assert!(!String::from_utf8_lossy(&fs::read(ledger).unwrap()).contains("s3cret"));
}
