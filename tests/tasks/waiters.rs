//! An agent's turn outlives whoever waits for it, and they see it whoever executes it.

use rustix::process::Signal;

use super::*;

const TURN: &str = "say before; begin slow; gate go; say after";

#[track_caller]
fn assert_ran_once(home: &Home, task: &str) {
    home.open("go");
    // Nobody waits for it any more.
    wait_until("the turn's commit", || home.show(task)["pending_messages"] == 0);
    home.assert_tidy();
    assert_eq!(home.calls().iter().filter(|call| *call == "gate go").count(), 1);
    assert!(!home.calls().contains(&"cancel".to_owned()));
    assert!(home.journalled(task, "turn_started", "attempt").iter().all(|attempt| attempt == 1));
    assert_has(&home.outcome(task, 0)["result"], "after");
}

fn wait_at_gate(home: &Home) {
    wait_until("the tool call", || home.calls().contains(&"gate go".to_owned()));
}

#[test]
fn a_signal_to_a_waiter_during_a_tool_call_repeats_nothing() {
    for signal in [Signal::KILL, Signal::INT, Signal::HUP, Signal::TERM] {
        let Some(home) = Home::with_agent() else { return };
        let id = home.spawn_agent(&[TURN], &[]);
        let waiter = home.executing(&id, "[tool] slow");
        waiter.process().signal(signal);
        let left = waiter.finish();
        if signal != Signal::KILL {
            left.code(125).says("a turn that is running goes on");
        }
        assert_ran_once(&home, &id);
    }
}

#[test]
fn closing_the_terminal_of_any_verb_that_waits_repeats_nothing() {
    for verb in [&["spawn", "--wait"][..], &["run"]] {
        let Some(home) = Home::with_agent() else { return };
        let args = [&["task"], verb, &["--acp", TURN, "--", "python-acp", "agent.py"]].concat();
        let mut terminal = Terminal::run(home.command(&args), 120, 24);
        terminal.wait_text("[tool] slow");
        terminal.hang_up();
        terminal.finish();
        assert_ran_once(&home, home.task(&["ls", "--json"]).json()["id"].as_str().unwrap());
    }
}

#[test]
fn an_ask_that_is_killed_gets_its_reply_and_leaves_its_task_open() {
    let Some(home) = Home::with_agent() else { return };
    let id = home.spawn_agent(&["say hi"], &["resume"]);
    let asker = home.begin_task(&["ask", &id, TURN]);
    wait_at_gate(&home);
    asker.process().kill();
    home.open("go");
    home.assert_tidy();
    assert_eq!(home.show(&id)["turns"], 2);

    // An ask returns only once its executor has let go.
    assert_eq!(home.task(&["ask", &id, "say after"]).passes().line(), "after");
    assert_eq!(home.show(&id)["state"], "resumable");
    assert_eq!(home.run(&["ls", "--json"]).passes().text(), "");
    assert_ran_once(&home, &id);
}

#[test]
fn an_agent_that_is_a_child_outlives_its_parents_waiter() {
    let Some(home) = Home::with_agent() else { return };
    let script = format!("exeunt task spawn --acp '{TURN}' -- python-acp agent.py > child");
    let parent = home.spawn(&["x"], &script);
    let waiter = home.begin_task(&["wait", &parent]);
    wait_at_gate(&home);
    waiter.process().kill();
    assert_ran_once(&home, &home.lines("child")[0]);
    home.outcome(&parent, 0);
}

#[test]
fn a_turn_outlives_the_worker_or_the_turn_that_waited_for_it() {
    let Some(home) = Home::with_agent() else { return };
    let id = home.spawn_agent(&[TURN], &[]);
    let worker = home.start(&[], &format!("exeunt task wait {id}"));
    wait_at_gate(&home);
    home.run(&["stop", &worker]).passes();
    home.run(&["rm", &worker]).passes();
    assert_ran_once(&home, &id);

    let Some(home) = Home::with_agent() else { return };
    let id = home.spawn_agent(&[TURN], &[]);
    let outer = home.spawn(&["x"], &format!("exeunt task wait {id}"));
    let waiter = home.begin_task(&["wait", &outer]);
    wait_at_gate(&home);
    home.task(&["cancel", &outer]).passes();
    waiter.finish().code(1).says("was cancelled");
    assert_ran_once(&home, &id);
}

#[test]
fn a_waiter_that_comes_late_sees_the_running_turn_from_its_start_and_each_line_once() {
    let Some(home) = Home::with_agent() else { return };
    let id = home.spawn_agent(&["say old"], &[]);
    home.task(&["send", &id, TURN]).passes();
    let first = home.executing(&id, "[tool] slow");
    let late = home.executing(&id, "[tool] slow");
    home.open("go");
    let [first, late] = [first, late].map(|waiter| waiter.finish().passes());
    assert_eq!(late.stderr.matches("\nbefore\n[tool] slow\nafter\n").count(), 1);
    assert!(late.stderr.starts_with(&format!("> {TURN}\n")), "{}", late.stderr);
    assert!(first.stderr.contains("]\nold\n") && first.stderr.ends_with(&late.stderr));
    assert_eq!(first.text(), late.text());
    assert!(late.text().ends_with("after\n"));
}

#[test]
fn on_a_terminal_a_reply_is_shown_live_and_only_once() {
    let Some(home) = Home::with_agent() else { return };
    let id = home.spawn_agent(&["say hi"], &[]);
    let ask = ["task", "ask", &id, "env HOME; begin slow; gate go; env EXEUNT_TASK_ID"];
    let mut terminal = Terminal::run(home.command(&ask), 120, 24);
    terminal.wait_text("[tool] slow");
    home.open("go");
    assert!(terminal.finish().success());
    assert_eq!(terminal.text().matches(&id).count(), 1, "{}", terminal.text());
}

#[test]
fn a_waiter_on_a_terminal_is_asked_the_question_that_a_background_executor_holds() {
    let Some(home) = Home::with_agent() else { return };
    let args = ["--approve=prompt", "--background", "permit a; permit b; gate go"];
    let id = home.spawn_agent(&args, &[]);
    wait_until("the question", || home.show(&id)["questions"][0].is_object());
    let mut shown = Terminal::run(home.command(&["task", "wait", &id]), 120, 24);
    let mut quiet = Terminal::run(home.command(&["task", "wait", "--quiet", &id]), 120, 24);
    let prompts = |count| move |it: &mut Terminal| it.text().matches("Allow it?").count() == count;
    shown.until("the first prompt", prompts(1));
    quiet.until("the first prompt", prompts(1));
    let text = shown.text();
    assert!(text.find("[asks]").is_some_and(|asks| Some(asks) < text.find("Allow it?")), "{text}");

    shown.type_in(b"y\n");
    quiet.wait_text("(no longer asked here)");
    quiet.until("the second prompt", prompts(2));
    quiet.type_in(b"n\n");
    shown.wait_text("[denied");
    home.open("go");
    assert!(shown.finish().success() && quiet.finish().success());
    assert_eq!(home.journalled(&id, "answered", "decision"), ["allow", "deny"]);
}

#[test]
fn always_at_the_prompt_allows_that_call_again_and_no_other() {
    let Some(home) = Home::with_agent() else { return };
    let id = home.spawn_agent(&["--approve=prompt", "permit a; permit a; permit b"], &[]);
    let mut terminal = Terminal::run(home.command(&["task", "wait", &id]), 120, 24);
    terminal.wait_text("(q1): a\nAllow it?");
    terminal.type_in(b"a\n");
    terminal.wait_text("(q2): b\nAllow it?");
    terminal.type_in(b"n\n");
    assert!(terminal.finish().success());
    assert_eq!(home.journalled(&id, "answered", "decision"), ["allow", "allow", "deny"]);
    assert!(terminal.text().contains("exeunt: 1 request for permission was denied"));
}

#[test]
fn a_waiter_is_asked_for_a_descendant_that_a_turn_waits_for() {
    let Some(home) = Home::with_agent() else { return };
    let inner = "exeunt task run --acp --approve prompt 'permit a' -- python-acp agent.py";
    let id = home.spawn(&["x"], &format!("exeunt task run x -- {inner}"));
    let mut terminal = Terminal::run(home.command(&["task", "wait", &id]), 120, 24);
    terminal.wait_text("Allow it?");
    terminal.type_in(b"y\n");
    assert!(terminal.finish().success());
    assert_eq!(home.show(&id)["result"], "allow_once\n");
}

#[test]
fn a_waiter_replaces_an_executor_that_is_killed_until_the_turn_has_had_its_runs() {
    let Some(home) = Home::with_agent() else { return };
    let id = home.spawn_agent(&[TURN], &["resume"]);
    let waiter = home.begin_task(&["wait", &id]);
    let signals = [Signal::KILL, Signal::TERM, Signal::HUP, Signal::KILL, Signal::KILL];
    for (run, signal) in (1..).zip(signals) {
        wait_until("another run", || waiter.stderr().matches("[tool] slow").count() == run);
        home.executor(&id).signal(signal);
    }
    let failed = waiter.finish().code(1).says("was run 5 times");
    assert_eq!(failed.stderr.matches("(resumed)\n").count(), 4);
    home.assert_tidy();
}

#[test]
fn a_turn_goes_on_when_its_executors_keeper_is_killed() {
    let Some(home) = Home::with_agent() else { return };
    let id = home.spawn_agent(&[TURN], &[]);
    let waiter = home.executing(&id, "[tool] slow");
    let (workers, executor) = (home.run(&["ls", "--json"]).json_lines(), home.show(&id));
    let worker = workers.iter().find(|worker| worker["pid"] == executor["holder"]["pid"]).unwrap();
    home.kill_with_holder(Process::named(&worker["keeper_pid"]));
    home.open("go");
    assert_eq!(waiter.finish().passes().stderr.matches("[tool] slow\nafter\n").count(), 1);
    assert_eq!(home.journalled(&id, "turn_started", "attempt"), [1]);
}

#[test]
fn an_executor_that_always_dies_is_not_replaced_for_ever() {
    let Some(home) = Home::with_agent() else { return };
    let id = home.spawn_agent(&["say hi"], &[]);
    let mut wait = home.command(&["task", "wait", &id]);
    wait.env("EXEUNT_FAILPOINT", "task-lock=kill").finish().code(1).says("was lost 10 times");
    home.assert_tidy();
    assert_eq!(home.outcome(&id, 0)["result"], "hi");
}

#[test]
fn an_executors_error_is_the_waiters_and_is_said_once() {
    let Some(home) = Home::with_agent() else { return };
    let id = home.spawn_agent(&["say hi"], &["login"]);
    let error = home.task(&["wait", "--json", &id]).code(1).json()["error"].clone();
    assert_eq!((&error["code"], &error["id"]), (&"cannot_execute".into(), &id.as_str().into()));
    // The journal has the error as its executor got it.
    assert_eq!(home.journalled(&id, "notice", "text").last(), Some(&error["message"]));
    let (said, message) = (home.task(&["wait", &id]).code(1).stderr, error["message"].as_str());
    assert!(said.ends_with(&format!("\nexeunt: {}\n", message.unwrap())), "{said}");
    assert_eq!(said.matches("stays resumable").count(), 1, "{said}");

    let mut wait = home.command(&["task", "wait", "--json", &id]);
    let failed = wait.env("AGENT_KEY", "k").env("EXEUNT_FAILPOINT", "task-turn=fail").finish();
    assert_eq!(failed.code(1).json()["error"]["code"], "storage");
    home.assert_tidy();
}

#[test]
fn a_waiter_whose_directory_is_gone_still_has_the_task_executed() {
    let Some(home) = Home::with_agent() else { return };
    let id = home.spawn_agent(&["say hi"], &[]);
    let script = format!("mkdir gone; cd gone; rmdir ../gone; exeunt task wait {id}");
    assert_eq!(home.bash(&script).passes().line(), "hi");
}
