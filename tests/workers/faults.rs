//! A failing disk, a panic or a crash in the keeper loses no exit that was seen.

use serde_json::{Value, json};

use crate::support::{Finish, Home, Ran};

/// Runs a script with the state on a small tmpfs, in a mount namespace of its own.
fn on_small_disk(home: &Home, script: &str) -> Option<Ran> {
    home.can_unshare()?;
    let script = format!(
        "mkdir state && mount -t tmpfs -o size=1m,mode=700 tmpfs state || exit 99
        fill() {{ cat /dev/zero > state/filler 2>/dev/null; }}
        {script}"
    );
    Some(home.program("unshare").args(["-Urm", "bash", "-c", &script]).finish())
}

#[test]
fn a_full_disk_costs_the_log_and_not_the_exit() {
    let home = Home::new();
    let script = format!(
        "exeunt run -d --name w -- sh -c \"echo ready; {}; seq 500000; exit 5\" > /dev/null
        exeunt wait w --text ready > /dev/null; fill; touch go
        exeunt wait w > /dev/null; echo $?
        exeunt status --json w
        exeunt logs w > log; echo $?
        exeunt rm --json w && exeunt ls --json",
        home.gate("go")
    );
    let Some(ran) = on_small_disk(&home, &script) else { return };
    let lines = ran.passes().says("dropped").json_lines();
    assert_eq!((lines.len(), &lines[0], &lines[2]), (4, &json!(5), &json!(3)));
    assert_eq!((&lines[1]["exit"]["code"], &lines[1]["log_incomplete"]), (&json!(5), &json!(true)));
    assert_eq!(lines[3]["removed"], true);
    assert!(std::fs::read_to_string(home.dir().join("log")).unwrap().starts_with("ready\r\n"));
}

#[test]
fn what_a_full_disk_refuses_after_the_verdict_is_a_gap_at_once() {
    let home = Home::new();
    let script = format!(
        "exeunt run -d --pipe --name w -- sh -c \"({}; seq 100000; touch lost; sleep 600) &\" > /dev/null
        exeunt wait w > /dev/null; fill; touch full
        {}; exeunt logs w",
        home.gate("full"),
        home.gate("lost"),
    );
    let Some(ran) = on_small_disk(&home, &script) else { return };
    ran.code(3).says("dropped");
}

#[test]
fn a_log_goes_on_past_a_stated_gap_once_there_is_room() {
    let home = Home::new();
    let script = format!(
        "exeunt run -d --name w -- sh -c \"echo ready; {}; seq 100000; touch lost; {}; echo END\" > /dev/null
        exeunt wait w --text ready > /dev/null; fill; touch full
        {}; rm state/filler; touch freed
        exeunt wait w > /dev/null; exeunt logs w",
        home.gate("full"),
        home.gate("freed"),
        home.gate("lost"),
    );
    let Some(ran) = on_small_disk(&home, &script) else { return };
    let log = ran.code(3).says("dropped").text();
    assert!(log.starts_with("ready\r\n1\r\n") && log.ends_with("END\r\n") && log.len() < 300_000);
}

#[test]
fn a_beginning_that_the_disk_refused_is_not_blamed_on_the_limit() {
    let home = Home::new();
    let script = format!(
        "id=$(exeunt dispatch -- sh -c \"{}; seq 100000; touch lost; {}; echo END; {}\")
        fill; touch full
        {}; rm state/filler; touch freed
        exeunt wait $id --text END > /dev/null; exeunt logs $id > /dev/null; echo $?
        touch end; exeunt wait $id > /dev/null
        exeunt recover > /dev/null; exeunt logs $id > log; echo $?",
        home.gate("full"),
        home.gate("freed"),
        home.gate("end"),
        home.gate("lost"),
    );
    let Some(ran) = on_small_disk(&home, &script) else { return };
    assert_eq!(ran.passes().says("bytes 0 to").text(), "3\n3\n");
    assert!(std::fs::read_to_string(home.dir().join("log")).unwrap().ends_with("END\r\n"));
}

#[test]
fn a_start_on_a_full_disk_is_refused_whole() {
    let home = Home::new();
    // Each round leaves one more page, so that each write of a start is the one to fail in turn.
    let script = "exeunt ls; for pages in $(seq 0 8); do
            fill; truncate -s -$((pages * 4096)) state/filler
            if EXEUNT_LOG=off exeunt run -d --json --name w -- touch ran; then
                exeunt wait w > /dev/null && rm ran && exeunt rm w > /dev/null || exit 7
            else
                test ! -e ran -a -z \"$(exeunt ls)\" || exit 8
            fi
        done";
    let Some(ran) = on_small_disk(&home, script) else { return };
    let lines = ran.passes().says("No space left").json_lines();
    assert_eq!(
        (&lines[0]["error"]["code"], &lines[8]["verdict"]),
        (&json!("storage"), &json!("live"))
    );
}

#[test]
fn a_panic_in_the_pump_is_one_labelled_diagnostic_and_the_exit_is_recorded() {
    let home = Home::new();
    let mut run = home.command(&["run", "-d", "--", "sh", "-c", "seq 100000; exit 5"]);
    let id = run.env("EXEUNT_FAILPOINT", "pump=panic").finish().passes().line();
    assert_eq!(home.run(&["wait", "--json", &id]).code(5).json()["log_incomplete"], true);
    assert!(home.run(&["logs", &id]).code(3).says("dropped").text().ends_with("\n100000\r\n"));
    home.wait_until_nothing_runs();
    let diagnostics = home.diagnostics();
    let errors: Vec<_> = diagnostics
        .lines()
        .filter(|line| line.contains("ERROR") || line.contains("panic"))
        .collect();
    assert!(
        matches!(errors[..], [only] if only.contains("output pump") && only.contains("failpoint")),
        "{errors:?}"
    );
}

#[test]
fn a_keeper_that_crashes_on_its_way_out_leaves_the_truth_and_one_event() {
    let home = Home::new();
    let (known, unknown) = (json!({"kind": "code", "code": 5}), json!({"kind": "status_unknown"}));
    for (point, exit) in
        [("before-receipt", &unknown), ("after-receipt", &known), ("after-event", &known)]
    {
        let mut run = home.command(&["run", "-d", "--", "sh", "-c", "echo out; exit 5"]);
        let id =
            run.env("EXEUNT_FAILPOINT", format!("{point}=kill-group")).finish().passes().line();
        assert_eq!(&home.wait(&id)["exit"], exit);
        let logs = home.run(&["logs", &id]).code(if exit == &known { 0 } else { 3 });
        assert_eq!(logs.text(), "out\r\n");
        home.wait_until_nothing_runs();
        let exits = home
            .events()
            .into_iter()
            .filter(|event| event["id"] == id && event["type"] == "exited");
        assert_eq!(exits.map(|event| event["exit"].clone()).collect::<Value>(), json!([exit]));
    }
}

#[test]
fn a_keeper_whose_state_is_deleted_still_tells_its_waiter_and_ends() {
    let home = Home::new();
    let id = home.start(&[], &format!("{}; echo out; exit 5", home.gate("go")));
    let waiter = home.blocked_wait(&id);
    std::fs::remove_dir_all(home.state()).unwrap();
    home.open("go");
    waiter.finish().code(5);
    home.wait_until_nothing_runs();
}

#[test]
fn a_keeper_goes_on_after_a_step_of_its_start_up_or_exit_panics() {
    for (point, step) in [("announce", "announce the start"), ("sweep", "sweep the state")] {
        let home = Home::new();
        let mut run = home.command(&["run", "--", "sh", "-c", "exit 7"]);
        run.env("EXEUNT_FAILPOINT", format!("{point}=panic")).finish().code(7);
        home.wait_until_nothing_runs();
        let diagnostics = home.diagnostics();
        assert!(diagnostics.lines().any(|it| it.contains("ERROR") && it.contains(step)));
        // The flush comes last, and is what removes the keeper's socket.
        assert_eq!(std::fs::read_dir(home.state().join("live")).unwrap().count(), 0);
    }
}

#[test]
fn every_process_logs_its_start_and_exit_unless_told_otherwise() {
    let home = Home::new();
    home.command(&["run", "--", "true"]).env("EXEUNT_LOG", "off").finish().passes();
    home.wait_until_nothing_runs();
    assert!(!home.state().join("logs").exists());

    let id = home.start(&[], "true");
    home.wait_until_nothing_runs();
    let diagnostics = home.diagnostics();
    for line in [
        "exeunt started",
        "exeunt exited with status 0",
        &format!("keeper of {id} exited with status 0"),
    ] {
        assert!(diagnostics.contains(line), "{line}: {diagnostics}");
    }
    assert!(!diagnostics.contains("WARN") && !diagnostics.contains("ERROR"), "{diagnostics}");
    home.command(&["ls"]).env("EXEUNT_LOG_LEVEL", "loud").finish().code(1).says("EXEUNT_LOG_LEVEL");
}
