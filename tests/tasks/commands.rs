//! A turn as one run of a command, and what a wait shows of it.

use std::fs;

use serde_json::json;

use super::*;

#[test]
fn a_turn_gets_its_message_its_history_and_its_place() {
    let home = Home::new();
    fs::create_dir(home.dir().join("place")).unwrap();
    let script = r#"cp "$EXEUNT_HISTORY" history; echo "$(cat) $EXEUNT_TASK_ID [$EXEUNT_PARENT_TASK_ID] $EXEUNT_HOME $PWD""#;
    let id = home.spawn(&["--cwd", "place", "one"], script);
    assert_eq!(home.show(&id)["state"], "resumable");
    home.task(&["send", &id, "two"]).passes();
    home.task(&["send", &id, "three"]).passes();

    let rest = format!("{id} [] {} {}/place\n", home.state().display(), home.dir().display());
    let waited = home.command(&["task", "wait", &id]).current_dir("/").finish();
    assert_eq!(waited.passes().text(), format!("three {rest}"));
    let history = home.lines("place/history");
    let history: Vec<Value> = history.iter().flat_map(|line| serde_json::from_str(line)).collect();
    let turn = |turn, input| {
        let result = format!("{input} {rest}");
        json!({"turn": turn, "input": input, "result": result, "stopped_by": null, "truncated": false})
    };
    assert_eq!(history, [turn(1, "one"), turn(2, "two")]);
    home.assert_tidy();
}

#[test]
fn a_turn_gets_the_environment_of_whoever_starts_it_and_none_is_stored() {
    let home = Home::new();
    let script = r#"
        id=$(SECRET=spawners exeunt task spawn x -- sh -c 'echo "$SECRET" > seen')
        SECRET=hunter2 exeunt task wait "$id" && ! grep -r -e hunter2 -e spawners state"#;
    home.bash(script).passes();
    assert_eq!(home.lines("seen"), ["hunter2"]);
}

#[test]
fn a_turn_keeps_the_settings_of_its_user() {
    let home = Home::new();
    let script = r#"unset EXEUNT_HOME; exeunt host add box -- true
        exeunt task wait "$(exeunt task spawn x -- exeunt host ls --json)""#;
    assert!(home.bash(script).text().contains(r#""box""#));
}

#[test]
fn a_failure_ends_with_the_end_of_stderr() {
    let home = Home::new();
    let id = home.spawn(&["x"], "echo partial; seq 100000 >&2; echo the cause >&2; exit 3");
    let failed = home.outcome(&id, 1);
    assert_eq!((&failed["state"], &failed["result"]), (&json!("failed"), &Value::Null));
    let error = failed["error"].as_str().unwrap();
    assert!(error.starts_with("the command exited with code 3: "), "{error}");
    assert!(error.ends_with(r"100000\nthe cause") && error.len() < 2048, "{error}");

    let killed = home.spawn(&["x"], "kill -KILL $$");
    home.task(&["wait", &killed]).code(1).says("the command was killed by SIGKILL");
    home.assert_tidy();
}

#[test]
fn a_long_result_is_cut_between_characters_and_flagged() {
    let home = Home::new();
    let id = home.spawn(&["x"], r"printf x; yes é | tr -d '\n' | head -c 3000000");
    let done = home.task(&["wait", "-q", "--json", &id]).passes().says("truncated").json();
    assert_eq!(done["truncated"], true);
    assert!(done["result"] == format!("x{}", "é".repeat((1 << 19) - 1)));
}

#[test]
fn every_waiter_shows_a_turn_and_stdout_has_only_what_was_asked_for() {
    let home = Home::new();
    let id = home.spawn(&["go"], GATED);
    let executor = home.executing(&id, "begun");
    let (bystander, watcher) = (home.executing(&id, "begun"), home.begin_task(&["watch", &id]));
    wait_until("the replay", || watcher.stdout().contains("begun"));
    assert_eq!(home.show(&id)["holder"]["pid"], executor.child.id());
    home.open("go");

    let [executor, bystander] = [executor, bystander].map(|wait| wait.finish().passes());
    assert_eq!((&*executor.text(), &*executor.stderr), ("begun GO\n", "> go\nbegun GO\n"));
    assert_eq!((&*bystander.text(), &*bystander.stderr), ("begun GO\n", "> go\nbegun GO\n"));
    assert_eq!(watcher.finish().passes().says("succeeded").text(), "> go\nbegun GO\n");
    assert_eq!(home.task(&["wait", &id]).passes().stderr, "");

    let spawned = home.task(&["spawn", "--wait", "hi", "--", "cat"]).passes().says("> hi\nhi\n");
    assert_eq!(home.show(&spawned.line())["result"], "hi");
}

#[test]
fn watching_drives_nothing() {
    let home = Home::new();
    let id = home.spawn(&["go"], GATED);
    assert_eq!(home.task(&["watch", "--no-follow", &id]).passes().text(), "");
    assert_eq!((&home.show(&id)["state"], home.lines("runs").len()), (&json!("resumable"), 0));
}

#[test]
fn a_turns_text_cannot_steer_the_terminal() {
    let home = Home::new();
    let id = home.spawn(&["\x1b]0;title\x07"], r"printf 'a\033[2Jb\n'");
    for verb in ["wait", "wait", "show", "watch", "turns"] {
        let mut terminal = Terminal::run(home.command(&["task", verb, &id]), 120, 24);
        assert!(terminal.finish().success());
        assert_eq!(terminal.text().matches(r"a\u{1b}[2Jb").count(), 1, "{verb}");
        assert!(!String::from_utf8_lossy(&terminal.received).contains('\x07'), "{verb}");
    }
    assert_eq!(home.task(&["wait", &id]).text(), "a\x1b[2Jb\n");
}

#[test]
fn a_closed_output_does_not_fail_the_task() {
    let home = Home::new();
    let id = home.spawn(&["x"], &format!("{}; seq 50000", home.gate("closed")));
    let script =
        format!("set -o pipefail; exeunt task wait {id} 2>&1 | {{ exec <&-; touch closed; }}");
    home.bash(&script).passes();
    assert_eq!(home.show(&id)["state"], "succeeded");
}

#[test]
fn a_background_worker_executes_the_task_and_leaves_nothing() {
    let home = Home::new();
    let id = home.spawn(&["--background", "go"], GATED);
    wait_until("the turn", || home.lines("runs") == ["go"]);
    let timed_out = home.task(&["wait", "--json", "--timeout", "50ms", &id]).code(124).json();
    assert_eq!((&timed_out["state"], &timed_out["attached"]), (&json!("running"), &json!(true)));
    home.open("go");
    home.assert_tidy();
    assert_eq!(home.show(&id)["result"], "begun GO\n");
    assert_eq!(home.task(&["wait", "--timeout", "9000years", &id]).passes().line(), "begun GO");
}

#[test]
fn a_stop_is_no_success_whatever_the_command_exits_with() {
    let home = Home::new();
    let script = "trap 'exit 0' TERM HUP; echo half; while :; do sleep 0.02; done";
    let [stopped, interrupted, cancelled] = [(); 3].map(|()| home.spawn(&["x"], script));
    let executors = [&stopped, &interrupted, &cancelled].map(|id| home.executing(id, "half"));
    home.run(&["stop", &format!("turn-{stopped}")]).passes();
    home.task(&["interrupt", &interrupted]).passes();
    home.task(&["cancel", &cancelled]).passes();

    let [first, second, third] = executors.map(Running::finish);
    first.code(1).says("the command was stopped, and exited with code 0");
    assert_eq!(second.passes().says("ended by an interrupt").line(), "half");
    assert_eq!(home.show(&interrupted)["stopped_by"], "interrupt");
    third.code(1).says("was cancelled");
    assert_eq!(home.show(&cancelled)["turns"], 0);
    home.assert_tidy();
}

#[test]
fn a_task_that_is_cancelled_or_late_before_its_turn_runs_nothing() {
    let home = Home::new();
    let (cancelled, late) = (home.spawn(&["a"], GATED), home.spawn(&["--deadline=0s", "b"], GATED));
    assert_eq!(home.task(&["cancel", "--json", &cancelled]).passes().json()["state"], "cancelled");
    assert_eq!(home.outcome(&late, 1)["stopped_by"], "deadline");
    assert_eq!(home.lines("runs"), [""; 0]);
    home.task(&["cancel", &late]).passes().says("already finished");
}
