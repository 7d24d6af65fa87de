//! A task looks at the evidence before it gives up or runs a turn again.

use std::fs;

use serde_json::json;

use super::*;

/// Runs `task VERB` with the wall clock shifted.
fn shifted(home: &Home, by: &str, args: &[&str]) -> Option<Ran> {
    let mut command = home.program(program("faketime")?);
    Some(command.args(["-f", by, "exeunt", "task"]).args(args).finish())
}

/// Runs a script as the first process of new pid and mount namespaces, which end with it.
fn in_container(home: &Home, script: &str) -> Ran {
    home.program("unshare").args(["-Urmpf", "--mount-proc", "bash", "-c", script]).finish()
}

/// A task whose only turn has run to its end with no executor attached.
fn ended_unattended(home: &Home, args: &[&str], script: &str) -> String {
    let gate = home.gate("$EXEUNT_TASK_ID").replace('\'', "\"");
    let id = home.spawn(args, &format!("echo $EXEUNT_TASK_ID >> runs; {gate}; {script}"));
    let executor = home.begin_task(&["wait", &id]);
    wait_until("the turn", || home.lines("runs").contains(&id));
    executor.process().kill();
    home.open(&id);
    assert_eq!(home.wait(&format!("turn-{id}"))["verdict"], "exited");
    id
}

#[test]
fn a_turn_that_ended_before_the_deadline_counts_after_it() {
    let home = Home::new();
    let [done, failed] = ["echo done", "exit 3"]
        .map(|script| ended_unattended(&home, &["--deadline=1h", "x"], script));
    let Some(late) = shifted(&home, "+2h", &["wait", &done]) else { return };
    assert_eq!(late.passes().line(), "done");
    shifted(&home, "+2h", &["wait", &failed]).unwrap().code(1).says("exited with code 3");
    assert_eq!(home.lines("runs").len(), 2);
    home.assert_tidy();
}

#[test]
fn a_turn_that_still_runs_at_the_deadline_is_stopped() {
    let home = Home::new();
    let id = home.spawn(&["--deadline=1h", "go"], GATED);
    home.executing(&id, "begun").process().kill();
    let Some(late) = shifted(&home, "+2h", &["wait", "--json", &id]) else { return };
    assert_eq!(late.code(1).json()["stopped_by"], "deadline");
    home.assert_tidy();
}

#[test]
fn an_interrupt_keeps_what_a_turn_said_while_nobody_was_attached() {
    let home = Home::new();
    let ended = ended_unattended(&home, &["x"], "echo whole");
    let running = home.spawn(&["go"], GATED);
    home.executing(&running, "begun").process().kill();
    for (id, result, stopped_by) in
        [(ended, "whole\n", json!(null)), (running, "begun ", json!("interrupt"))]
    {
        home.task(&["interrupt", &id]).passes();
        let outcome = home.outcome(&id, 0);
        assert_eq!((&outcome["result"], &outcome["stopped_by"]), (&json!(result), &stopped_by));
    }
    home.assert_tidy();
}

#[test]
fn adopting_a_turn_is_no_attempt_at_it() {
    let home = Home::new();
    let id = home.spawn(&["go"], GATED);
    for _ in 0..7 {
        home.executing(&id, "begun").process().kill();
    }
    home.open("go");
    assert_eq!(home.outcome(&id, 0)["result"], "begun GO\n");
}

#[test]
fn a_turn_is_run_again_only_once_its_old_tree_is_gone() {
    for how in ["", "setsid", "env -u EXEUNT_WORKER_ID"] {
        let home = Home::new();
        // The child holds a lock for as long as it lives, and takes a while to die.
        let script = format!(
            r#"if [ -e held ]; then flock -n lock echo alone || echo beside; exit; fi
            ({how} flock lock sh -c 'trap "sleep 0.3; exit" TERM; : > held; until [ -e go ]; do sleep 0.02; done' >/dev/null 2>&1 &)
            until [ -e die ]; do sleep 0.02; done"#
        );
        let id = home.spawn(&["x"], &script);
        let executor = home.begin_task(&["wait", &id]);
        wait_until("the child", || home.dir().join("held").exists());
        home.kill_keeper_and_holder(&format!("turn-{id}"));
        home.open("die");
        let mut ended = executor.finish();
        if how.starts_with("env") && !ended.status.success() {
            // Once init has reaped the leader, this one cannot be told from a stranger, and so is
            // sent nothing.
            ended.code(1).says("may still run, so the turn is not run again").says("task cancel");
            home.open("go");
            ended = home.task(&["wait", &id]);
        }
        assert_eq!(ended.passes().line(), "alone", "{how:?}");
        home.assert_tidy();
    }
}

#[test]
fn a_turns_stderr_cannot_push_out_its_stdout() {
    let home = Home::new();
    let flood = "head -c 80M /dev/zero >&2";
    let id = ended_unattended(&home, &["x"], &format!("echo ANSWER; {flood}; echo END"));
    let outcome = home.outcome(&id, 0);
    assert_eq!(
        (&outcome["result"], &outcome["truncated"]),
        (&json!("ANSWER\nEND\n"), &json!(false))
    );

    let id = ended_unattended(&home, &["x"], "echo first; head -c 80M /dev/zero | tr '\\0' x");
    let outcome = home.task(&["wait", "-q", "--json", &id]).passes().json();
    assert!(
        outcome["truncated"] == true
            && outcome["result"].as_str().unwrap().starts_with("first\nxx")
    );
}

#[test]
fn a_result_that_a_full_disk_lost_is_no_success() {
    let home = Home::new();
    let Some(()) = home.can_unshare() else { return };
    let script = r#"mkdir state; mount -t tmpfs -o size=2m,mode=700 tmpfs state
        id=$(exeunt task spawn x -- sh -c 'cat /dev/zero > state/filler 2>/dev/null; seq 100000')
        exeunt task wait -q "$id" && exit 11
        rm state/filler; exeunt task wait --json -q "$id""#;
    let outcome = in_container(&home, script).code(1).json();
    assert_eq!((&outcome["state"], &outcome["result"]), (&json!("failed"), &Value::Null));
    assert_has(&outcome["error"], "some of its result was lost");
}

#[test]
fn a_task_is_removed_from_a_full_disk_and_keeps_its_key() {
    let home = Home::new();
    let Some(()) = home.can_unshare() else { return };
    let script = r#"mkdir state; mount -t tmpfs -o size=2m,mode=700 tmpfs state
        id=$(exeunt task spawn --wait --key k x -- cat); cat /dev/zero > state/filler
        exeunt task rm "$id" || exit 11
        rm state/filler; exeunt task spawn --key k x -- cat"#;
    in_container(&home, script).code(1).says("has been removed");
}

#[test]
fn a_task_whose_container_has_gone_names_the_ways_out_and_can_be_cancelled() {
    let home = Home::new();
    let Some(()) = home.can_unshare() else { return };
    let script = r#"for task in a b c; do
            exeunt task spawn --background $task -- sh -c ': > "$(cat)"; sleep 600'
            until [ -e $task ]; do sleep 0.02; done
        done"#;
    let ids = in_container(&home, script).passes().text();
    let [cancelled, skipped, removed] = ids.lines().collect::<Vec<_>>()[..] else {
        panic!("{ids}")
    };
    for verb in ["wait", "interrupt"] {
        let refused = home.task(&[verb, cancelled]).code(1).says("another pid namespace");
        refused.says(&format!("exeunt task cancel {cancelled}")).says("exeunt rm --force turn-");
    }
    let said = home.task(&["cancel", cancelled]).passes().says("could not be stopped");
    assert_eq!(said.line(), format!("{cancelled}: cancelled"));

    home.run(&["rm", "--force", &format!("turn-{skipped}")]).passes();
    home.task(&["interrupt", skipped]).passes();
    let outcome = home.outcome(skipped, 0);
    assert_eq!(
        (&outcome["stopped_by"], &outcome["truncated"]),
        (&json!("interrupt"), &json!(true))
    );

    home.task(&["rm", "--force", removed]).passes();
    assert!(home.run(&["ls", "--json"]).json_lines().iter().all(|worker| worker["pinned"] != true));
}

#[test]
fn a_forced_removal_ends_and_releases_the_turn_whatever_is_damaged() {
    for damaged in [None, Some("task"), Some("note.m0")] {
        let home = Home::new();
        let id = home.spawn(&["go"], GATED);
        home.executing(&id, "begun").process().kill();
        if let Some(file) = damaged {
            fs::write(home.state().join("tasks/all").join(&id).join(file), "{").unwrap();
        }
        home.task(&["rm", "--force", &id]).passes();
        home.assert_tidy();
        assert_eq!(home.task(&["ls", "--json"]).passes().text(), "");
    }
}

#[test]
fn a_task_in_the_lower_layer_of_an_overlay_is_removed() {
    let home = Home::new();
    let Some(()) = home.can_unshare() else { return };
    let script = r#"set -e; mkdir layers state; mount -t tmpfs tmpfs layers; mkdir -m 700 layers/{low,up,work}
        spawn() { EXEUNT_HOME=$PWD/layers/low exeunt task spawn "$@" -- cat; }
        done=$(spawn --wait --key k a) crashed=$(spawn --wait b) open=$(spawn c) damaged=$(spawn d)
        rm layers/low/tasks/all/$damaged/task
        mount -t overlay -o lowerdir=layers/low,upperdir=layers/up,workdir=layers/work,userxattr overlay state || exit 99
        exeunt task rm $done; exeunt task rm --force $open $damaged
        exeunt task spawn --key k a -- cat && exit 11

        # What a crash leaves is no task, and a later removal clears it away.
        EXEUNT_FAILPOINT=task-write=kill@6 exeunt task rm $crashed && exit 12
        exeunt task ls --json; touch -d '2 hours ago' state/tasks/scrap/$crashed
        exeunt task rm $(exeunt task spawn --wait e -- cat)
        find state/tasks/{all,conversations,scrap} -mindepth 1"#;
    let ran = in_container(&home, script);
    if ran.status.code() == Some(99) {
        return skip("an overlay cannot be mounted").unwrap_or(());
    }
    assert_eq!(ran.passes().text(), "");
}

#[test]
fn a_key_repeats_no_work_whatever_is_removed_and_wherever_the_clock_jumps() {
    let home = Home::new();
    let spawn = ["spawn", "--json", "--wait", "--key=k", "x", "--", "sh", "-c", "echo run >> runs"];
    let id = home.task(&spawn).passes().json_lines()[0]["id"].as_str().unwrap().to_owned();
    home.task(&["rm", &id]).passes();
    for by in ["+0", "+8d", "+400d", "-400d", "+0"] {
        // Each of these removals looks for keys to expire.
        let Some(other) = shifted(&home, by, &["spawn", "other", "--", "cat"]) else { return };
        shifted(&home, by, &["rm", "--force", &other.passes().line()]).unwrap().passes();
        let refused = shifted(&home, by, &spawn).unwrap().code(1).says("use another key").json();
        assert_eq!(refused["error"]["code"], "task_removed", "{by}");
    }
    assert_eq!(home.lines("runs"), ["run"]);
}

#[test]
fn a_keyed_continuation_is_found_again_once_its_source_is_removed() {
    let home = Home::new();
    let source = home.task(&["spawn", "--wait", "a", "--", "cat"]).passes().line();
    home.task(&["spawn", "--continue", &source, "other", "--", "rev"]).passes();
    let keyed = |key, prompt| home.task(&["spawn", "--key", key, "--continue", &source, prompt]);
    let id = keyed("k", "b").passes().line();
    home.task(&["rm", &source]).passes();
    assert_eq!(keyed("k", "b").passes().line(), id);
    keyed("k", "c").code(1).says("spawned with something else");
    keyed("new", "b").code(1).says("there is no task");
}

#[test]
fn a_clock_that_jumps_between_the_steps_of_a_conversation_loses_no_turn() {
    let home = Home::new();
    let script = r#"echo "$(cat) $(grep -c . "$EXEUNT_HISTORY")""#;
    let first = ended_unattended(&home, &["a"], script);
    let Some(waited) = shifted(&home, "+30d", &["wait", &first]) else { return };
    assert_eq!(waited.passes().line(), "a 0");
    let sequel = ["spawn", "--continue", &first, "b", "--", "sh", "-c", script];
    let second = shifted(&home, "-30d", &sequel).unwrap().passes().line();
    assert_eq!(home.task(&["wait", &second]).passes().line(), "b 1");
}
