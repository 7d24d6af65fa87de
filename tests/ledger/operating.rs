//! `exeunt ledger`

use serde_json::json;

use super::{dispatch, ended, gist, on_both, recover, show};
use crate::support::Home;

#[test]
fn a_stop_keeps_the_intent_and_the_status_as_two_facts() {
    on_both(|home| {
        let script = "trap 'exit 0' TERM HUP; echo ready; while :; do sleep 0.1; done";
        let id = dispatch(home, &["--name", "w"], script);
        home.wait_text(&id, "ready");
        // Its refused namesake is newer, and must not be taken for it.
        home.run(&["dispatch", "--name", "w", "--", "true"]).code(1).says("the name is held");

        for _ in 0..2 {
            let line =
                home.run(&["ledger", "stop", "--json", "--grace", "80s", "w"]).passes().json();
            assert_eq!(
                (gist(&line), &line["exit"]["code"]),
                ("w settled stopped".into(), &json!(0))
            );
        }
        assert_eq!(home.wait(&id)["stop_requested"], true);
        home.wait_until_nothing_runs();
    });
}

#[test]
fn a_plain_stop_of_a_dispatch_goes_through_the_ledger() {
    on_both(|home| {
        let id = dispatch(home, &["--name", "w"], "exec sleep 600");
        let worker = home.run(&["stop", "--json", "w"]).passes().json();
        assert_eq!((&worker["id"], &worker["exit"]["name"]), (&json!(id), &json!("SIGTERM")));
        assert!(worker["pid"].is_u64() && worker["stop_requested"] == true);
        let stored = show(home, &id);
        assert!(stored["state"] == "stopped" && stored["stop_ordered_at"].is_string());

        let removed = dispatch(home, &[], "echo said; exec sleep 600");
        home.run(&["stop", "--rm", &removed]).passes();
        home.run(&["logs", &removed]).code(3);
    });
}

#[test]
fn a_ledger_that_cannot_be_used_keeps_no_worker_from_being_stopped() {
    let home = Home::new();
    let (plain, sent) = (home.start(&[], "sleep 600"), dispatch(&home, &[], "sleep 600"));
    std::fs::write(home.state().join("ledger.sqlite"), "no database at all").unwrap();
    assert_eq!(home.run(&["stop", &plain]).passes().stderr, "");
    home.run(&["stop", &sent]).passes().says("ledger");
    home.wait_until_nothing_runs();
}

#[test]
fn a_stop_without_proof_settles_nothing() {
    let home = Home::new();
    let id = ended(&home, &["--name", "w"], "true");
    home.run(&["rm", "--force", &id]).code(0);
    let line = home.run(&["ledger", "stop", "--json", &id]).code(3).json();
    assert_eq!((gist(&line), &line["state"]), ("w deferred no_record".into(), &json!("stopping")));
}

#[test]
fn abandoning_sends_no_signal_and_the_pin_is_still_released() {
    on_both(|home| {
        let id = dispatch(home, &[], &format!("{}; exit 6", home.gate("go")));
        let abandon = |reason| {
            home.run(&["ledger", "abandon", "--json", &id, "--reason", reason]).passes().json()
        };
        let (first, second) = (abandon("lost"), abandon("again"));
        assert_eq!((&first["already"], &second["already"]), (&json!(false), &json!(true)));
        assert_eq!((&first["state"], &first["exit"]), (&json!("abandoned"), &json!(null)));
        assert_eq!(
            (&second["abandoned"], &first["abandoned"]["reason"]),
            (&first["abandoned"], &json!("lost"))
        );
        assert!(first["abandoned"]["by"].is_string() && first["abandoned"]["at"].is_string());
        assert!(
            home.run(&["ledger", "abandon", &id]).passes().line().contains("already abandoned")
        );

        assert!(recover(home, 0).is_empty());
        home.open("go");
        home.run(&["wait", &id]).code(6);
        assert!(recover(home, 0).is_empty());
        assert_eq!(home.status(&id)["reason"], "no_record");
        assert_eq!(show(home, &id)["state"], "abandoned");
        home.run(&["wait", &id]).code(6);
    });
}

#[test]
fn show_gives_a_next_command_that_works() {
    let home = Home::new();
    let (lost, done) = (ended(&home, &[], "true"), ended(&home, &[], "exit 2"));
    home.run(&["rm", "--force", &lost]).code(0);

    let page = home.run(&["ledger", "show", &lost]).code(3).text();
    assert!(page.contains("no record") && page.contains("exeunt ledger abandon"), "{page}");
    let shown = show(&home, &done);
    assert_eq!(
        (&shown["state"], &shown["observed"]["exit"]["code"]),
        (&json!("running"), &json!(2))
    );

    for (id, state) in [(&lost, "abandoned"), (&done, "exited")] {
        home.bash(show(&home, id)["next"].as_str().unwrap()).code(0);
        let shown = show(&home, id);
        assert_eq!((&shown["state"], &shown["next"]), (&json!(state), &json!(null)));
    }
    home.run(&["ledger", "abandon", &done]).code(1).says("is settled");
    home.run(&["ledger", "show", "nobody"]).code(1).says("no dispatch");
}

#[test]
fn a_listing_filters_and_keeps_text_as_text() {
    let home = Home::new();
    ended(&home, &["--name", "a", "--key", "\x1b[2J", "--label", "team=\x1b]0;x\x07"], "true");
    dispatch(&home, &["--name", "b", "--label", "team=web"], &home.gate("never"));
    recover(&home, 0);

    for (options, names) in [
        (&[][..], "ab"),
        (&["--state", "exited"], "a"),
        (&["--state", "running,stopping", "--host", "local"], "b"),
        (&["--label", "team=web"], "b"),
        (&["--on", "box"], ""),
    ] {
        let lines =
            home.run(&[&["ledger", "ls", "--json"], options].concat()).passes().json_lines();
        assert_eq!(String::from_iter(lines.iter().map(|it| it["name"].as_str().unwrap())), names);
    }
    for args in [&["ledger", "ls"][..], &["ledger", "show", "a"]] {
        assert!(!home.run(args).passes().text().contains(['\x1b', '\x07']));
    }
    home.run(&["ledger", "ls", "--state", "done"]).code(2);
}
