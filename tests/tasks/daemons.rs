//! What a turn leaves behind: output that is still on its way, and processes.

use serde_json::json;

use super::*;

/// Leaves a daemon, whose pid is in the file that the message names. The message `fail` fails.
const LEAVES: &str = r#"m=$(cat); [ "$m" = fail ] && exit 1
    (setsid sh -c 'echo $$ > "$0.new"; mv "$0.new" "$0"; exec sleep 600' "$m" >/dev/null 2>&1 &)
    until [ -e "$m" ]; do sleep 0.02; done"#;

fn runs(home: &Home, message: &str) -> bool {
    let daemon = home.lines(message)[0].parse::<u32>().unwrap();
    home.processes().iter().any(|process| process.0.pid == daemon)
}

#[test]
fn a_turn_that_writes_through_a_child_has_its_whole_result() {
    let home = Home::new();
    for (script, lines) in [("echo answer", 1), ("seq 100000", 100_000)] {
        let script = format!("exec > >(sleep 0.2; tee l); {script}");
        let id = home.task(&["spawn", "x", "--", "bash", "-c", &script]).passes().line();
        let outcome = home.task(&["wait", "-q", "--json", &id]).passes().json();
        let result = outcome["result"].as_str().unwrap();
        assert_eq!((result.lines().count(), &outcome["truncated"]), (lines, &json!(false)));
    }
    home.assert_tidy();
}

#[test]
fn a_turn_whose_output_is_still_open_is_truncated_and_a_cancel_ends_what_holds_it() {
    let home = Home::new();
    let id = home.spawn(&["x"], "sleep 600 & echo $! > child; echo so far");
    let reply =
        home.task(&["wait", "--json", "--message=m0", &id]).passes().says("truncated").json();
    assert_eq!((&reply["result"], &reply["truncated"]), (&json!("so far\n"), &json!(true)));
    assert!(runs(&home, "child"));
    home.task(&["cancel", &id]).passes();
    assert!(!runs(&home, "child"));
    home.assert_tidy();
}

#[test]
fn what_any_turn_left_running_ends_with_its_task() {
    for ending in ["cancel", "success", "failure", "rm"] {
        let home = Home::new();
        let id = home.spawn(&["first"], LEAVES);
        home.task(&["ask", &id, "second"]).passes();
        assert!(runs(&home, "first") && runs(&home, "second"), "later turns may use them");
        match ending {
            "cancel" => home.task(&["cancel", &id]).passes(),
            "success" => home.task(&["wait", &id]).passes(),
            "failure" => home.task(&["ask", &id, "fail"]).code(1),
            _ => home.task(&["rm", "--force", &id]).passes(),
        };
        assert!(!runs(&home, "first") && !runs(&home, "second"), "{ending}");
        home.assert_tidy();
    }
}

#[test]
fn a_daemon_serves_the_children_of_its_task_and_a_worker_outlives_the_task() {
    let home = Home::new();
    let script = format!(
        r#"{LEAVES}; exeunt run -d --name server -- sleep 600 >&2
        exeunt task spawn x -- sh -c 'kill -0 $(cat daemon)'"#
    );
    let child = home.task(&["wait", &home.spawn(&["daemon"], &script)]).passes().line();
    assert_eq!(home.show(&child)["state"], "succeeded");
    assert!(!runs(&home, "daemon"));
    assert_eq!(home.status("server")["verdict"], "live");
}

#[test]
fn the_record_of_a_turn_goes_once_its_daemon_has() {
    let home = Home::new();
    let id = home.spawn(&["first"], LEAVES);
    home.task(&["wait", "--message=m0", &id]).passes();
    home.bash("kill $(cat first)").passes();
    home.wait_until_nothing_runs();
    home.task(&["ask", &id, "second"]).passes();
    assert_eq!(home.run(&["ls", "--json"]).passes().json_lines().len(), 1);
}

#[test]
fn a_suspended_client_stalls_no_other_spawn_or_wait() {
    let home = Home::new();
    let id = home.task(&["spawn", "one", "--", "cat"]).passes().line();
    let suspend = |args: &[&str], point: &str| {
        let mut command = home.command(&[&["task"], args].concat());
        let client = command.env("EXEUNT_FAILPOINT", format!("task-{point}=suspend")).begin();
        let stat = format!("/proc/{}/stat", client.child.id());
        wait_until("it to stop", || fs::read_to_string(&stat).unwrap().contains(") T "));
        client
    };
    let spawn = ["spawn", "--key=k", "two", "--", "cat"];
    let (spawner, sender) =
        (suspend(&spawn, "publish"), suspend(&["send", &id, "late"], "message"));
    let other = home.task(&spawn).passes().line();
    assert_eq!(home.task(&["wait", &id]).passes().line(), "one");

    for client in [&spawner, &sender] {
        client.process().signal(rustix::process::Signal::CONT);
    }
    assert_eq!(spawner.finish().passes().line(), other);
    sender.finish().code(1).says("has finished");
}
