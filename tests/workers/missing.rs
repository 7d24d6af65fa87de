//! Missing bytes are never an answer, here or through a relay.

use serde_json::json;

use crate::support::{BIN, Finish, Home};

/// Runs `check` with the options that start a worker here, and with those for a relay's host.
fn here_and_through_a_relay(settings: &str, check: impl Fn(&Home, &[&str])) {
    let home = Home::with_settings(settings);
    check(&home, &["--on", "local"]);
    let home = Home::with_settings(settings);
    home.run(&["host", "add", "box", "--", BIN, "relay"]).passes();
    check(&home, &["--on", "box"]);
}

/// On pipes, with a log that holds the last 4,096 bytes.
fn start_small(home: &Home, on: &[&str], script: &str) -> String {
    home.start(&[on, &["--pipe", "--log-limit", "4096"]].concat(), script)
}

/// Writes 60,006 bytes, in lines of six.
const ROTATE: &str = "echo READY; seq 10000 19999";

#[test]
fn logs_gives_3_exactly_where_the_part_that_was_asked_for_has_a_gap() {
    here_and_through_a_relay("", |home, on| {
        let id = start_small(home, on, ROTATE);
        home.wait(&id);
        let logs = |options: &[&str]| home.run(&[&["logs", &id], options].concat());
        // The log holds 682 whole lines, and the last four bytes of another.
        for options in [
            &[][..],
            &["-f"],
            &["--plain"],
            &["--json"],
            &["--stderr"],
            &["--from", "55909"],
            &["--tail", "683"],
        ] {
            logs(options).code(3).says(" to 55910 were dropped");
        }
        for (options, len) in
            [(["--from", "55910"], 4096), (["--tail", "682"], 4092), (["--tail", "0"], 0)]
        {
            assert_eq!(logs(&options).passes().stdout.len(), len);
        }

        let pty = home.start(&[on, &["--log-limit", "4096"]].concat(), ROTATE);
        home.wait(&pty);
        assert_eq!(home.run(&["logs", "--stderr", &pty]).passes().text(), "");
    });
}

#[test]
fn text_that_may_lie_in_a_dropped_range_is_unverifiable() {
    here_and_through_a_relay("", |home, on| {
        let id = start_small(home, on, ROTATE);
        home.wait(&id);
        let wait = |options: &[&str]| home.run(&[&["wait", "--json", &id], options].concat());
        let line = wait(&["--text", "READY"]).code(3).says("bytes 0 to 55910").json();
        assert_eq!(
            (&line["outcome"], &line["verdict"]),
            (&json!("unverifiable"), &json!("exited"))
        );
        assert_eq!(line["gap"], json!({"start": 0, "end": 55910}));

        wait(&["--text", "^19999$"]).passes();
        wait(&["--text", "READY", "--after", "55910"]).code(1);
        // The first line that is held is the `317` of `19317`.
        wait(&["--text", "^317$"]).code(3);
    });
}

#[test]
fn a_wait_goes_on_past_a_gap_and_its_timeout_is_then_no_answer() {
    here_and_through_a_relay("", |home, on| {
        let script = format!("{ROTATE}; {}; echo LATE; exec sleep 600", home.gate("go"));
        let id = start_small(home, on, &script);
        home.wait_text(&id, "^19999$");
        let late = home.command(&["wait", &id, "--text", "LATE"]).begin();
        let wait =
            |options: &[&str]| home.run(&[&["wait", &id, "--text", "READY"], options].concat());
        crate::support::wait_until("the notice", || late.stderr().contains("bytes 0 to 55910"));
        wait(&["--timeout", "5s"]).code(3).says("timed out").says("bytes 0 to 55910");
        wait(&["--timeout", "300ms", "--after", "55910"]).code(124);
        home.open("go");
        late.finish().passes();
    });
}

#[test]
fn a_keyed_replay_that_has_lost_its_beginning_does_not_give_0() {
    let home = Home::new();
    let twice = "exeunt run --key k -- seq 12000000 | wc -l; echo ${PIPESTATUS[0]}
        exeunt run --key k -- seq 12000000 | tail -1; echo ${PIPESTATUS[0]}";
    let ran = home.bash(twice).passes().says("bytes 0 to 29780033 were dropped");
    assert_eq!(ran.text(), "12000000\n0\n12000000\n125\n");

    here_and_through_a_relay("", |home, on| {
        for (script, first, second) in
            [("seq 9", 0, 0), (ROTATE, 0, 125), ("seq 9999; exit 7", 7, 7)]
        {
            let options = ["--key", script, "--log-limit", "4096", "--", "sh", "-c", script];
            home.run(&[&["run"], on, &options].concat()).code(first);
            home.run(&[&["run"], on, &options].concat()).code(second);
        }
    });
}

#[test]
fn a_log_that_the_budget_deleted_answers_nothing() {
    here_and_through_a_relay("ended_logs = '64KiB'", |home, on| {
        let script = r"printf 'READY\033]7501;state=done\007'; head -c 300000 /dev/zero";
        let run = [&["run"], on, &["--pty", "--name", "w", "--key", "k", "--", "sh", "-c", script]];
        home.run(&run.concat()).passes();
        home.wait(&home.start(on, "true"));
        let id = format!("{}/w", on[1]);
        for asked in [
            &["logs", &id][..],
            &["logs", "--tail", "1", &id],
            &["wait", &id, "--text", "READY"],
            &["wait", &id, "--status", "done"],
        ] {
            home.run(asked).code(3).says("bytes 0 to 300023");
        }
        home.run(&run.concat()).code(125).says("bytes 0 to 300023");
    });
}

#[test]
fn the_end_of_a_killed_keepers_log_is_unverifiable_even_once_it_is_settled() {
    const SAID: &str = "past byte 6 is unverifiable";
    here_and_through_a_relay("", |home, on| {
        let script = format!("trap '' HUP PIPE; echo ready; {}; echo DONE", home.gate("go"));
        let dispatch = [&["dispatch"], on, &["--pipe", "--", "sh", "-c", &script]].concat();
        let id = home.run(&dispatch).passes().line();
        home.wait_text(&id, "ready");
        home.kill_keeper_and_holder(&id);
        assert_eq!(home.run(&["logs", &id]).code(3).says(SAID).text(), "ready\n");
        let follower = home.command(&["logs", "-f", "--json", &id]).begin();
        home.open("go");
        let followed = follower.finish().code(3).says(SAID).json_lines();
        assert_eq!(followed[1..], [json!({"gap": {"start": 6, "end": 6}})]);

        home.wait_text(&id, "ready");
        home.run(&["wait", &id, "--text", "DONE"]).code(3).says(SAID);
        home.run(&["wait", &id, "--status", "done"]).code(3).says(SAID);
        home.run(&["recover"]).passes();
        assert_eq!(home.run(&["logs", "--tail", "1", &id]).code(3).says(SAID).text(), "ready\n");
    });
}

#[test]
fn what_a_full_disk_refuses_is_missing_while_the_worker_still_runs() {
    let home = Home::new();
    let Some(()) = home.can_unshare() else { return };
    let script = format!(
        "mkdir state && mount -t tmpfs -o size=1m,mode=700 tmpfs state || exit 99
        exeunt run -d --pipe --name w -- sh -c \"echo ready; {}; seq 200000; touch full; {}; printf 'rest\\nlast\\n'\"
        exeunt wait w --text ready; cat /dev/zero > state/filler 2>/dev/null; touch go; {}
        exeunt logs w > /dev/null; echo live $?
        exeunt wait w --idle 500ms; rm state/filler; touch on; exeunt wait w
        exeunt wait w --text '^100000$'; echo text $?
        exeunt logs --tail 1 w; echo one $?
        exeunt logs --tail 2 w > /dev/null; echo two $?",
        home.gate("go"),
        home.gate("on"),
        home.gate("full"),
    );
    let said = home.program("unshare").args(["-Urm", "bash", "-c", &script]).finish().text();
    for expected in ["live 3\n", "text 3\n", "last\none 0\n", "two 3\n"] {
        assert!(said.contains(expected), "{said}");
    }
}

#[test]
fn a_foreground_run_that_lost_output_does_not_give_0() {
    let home = Home::new();
    let mut run = home.command(&["run", "--", "printf", "lost"]);
    run.env("EXEUNT_FAILPOINT", "pump=panic").finish().code(125).says("bytes 0 to 4");
}

#[test]
fn neither_a_read_nor_the_other_stream_breaks_a_stored_line() {
    let home = Home::new();
    // The log is read in pieces of 256 KiB, and the first ends after `DONE`.
    let id = home.start(&["--pipe"], "head -c 262139 /dev/zero; printf '\\nDONE 3 of 5\\n'");
    home.wait(&id);
    home.run(&["wait", &id, "--text", "^DONE$"]).code(1);

    let script =
        format!("printf REA; {}; echo noise >&2; {}; echo DY", home.gate("1"), home.gate("2"));
    let id = home.start(&["--pipe"], &script);
    for (seen, gate) in [("REA", "1"), ("noise", "2")] {
        home.wait_text(&id, seen);
        home.open(gate);
    }
    home.wait_text(&id, "^READY$");
}
