//! The overview of this machine, and what can be done to a row.

use super::{ESC, User};
use crate::support::Home;

const IDLE: &str = "echo ready; exec cat";

#[test]
fn rows_follow_events_and_what_is_blocked_comes_first() {
    let home = Home::new();
    let mut user = User::at_overview(&home);
    user.wait_text("Nothing is running");
    home.start(&["--name", "build"], &format!("echo compiling; {}; exit 7", home.gate("end")));
    user.wait_row(&["● live", "build"]);
    user.wait_row(&["   compiling"]);
    home.start(
        &["--name", "agent"],
        r"printf '\033]7501;state=blocked:msg=bWF5IEk/\007'; exec cat",
    );
    home.start(&["--name", "server"], IDLE);
    home.open("end");
    user.wait_row(&["✗ exit 7", "build"]);
    user.wait_row(&["› ◆ blocked", "agent", "may I?"]);
    user.wait_row(&["1 blocked", "1 failed", "1 working"]);

    user.press("/fail", "1/1");
    user.wait_row(&["› ✗ exit 7"]);
    home.run(&["rm", "build"]).passes();
    user.wait_text("Nothing matches");
}

#[test]
fn stop_and_remove_ask_first() {
    let home = Home::new();
    let id = home.start_ready(&["--name", "job"], IDLE);
    let mut user = User::at_overview(&home);
    user.wait_text("s stop");
    user.press("s", &format!("Stop {id}?"));
    user.press("n", "s stop");
    assert_eq!(home.status(&id)["verdict"], "live");
    user.press("sy", "job: stopped");
    assert_eq!(home.status(&id)["stop_requested"], true);
    user.press("d", &format!("Remove {id}?"));
    user.press("y", "Nothing is running");
    assert_eq!(home.status(&id)["reason"], "no_record");
}

#[test]
fn a_confirmation_never_reaches_the_next_holder_of_a_name() {
    let home = Home::new();
    let first = home.start_ready(&["--name", "job"], IDLE);
    let mut user = User::at_overview(&home);
    user.wait_text("s stop");
    user.press("s", &format!("Stop {first}?"));
    home.run(&["stop", "--rm", &first]).passes();
    let second = home.start_ready(&["--name", "job"], IDLE);
    user.wait_text(&second[4..]);
    user.press("y", "cannot stop job");
    assert_eq!(home.status(&second)["verdict"], "live");
}

#[test]
fn attaching_lends_the_terminal_and_comes_back() {
    let home = Home::new();
    let id =
        home.start_ready(&["--name", "job"], "echo ready; read a; echo got $a; read a; exit 4");
    let mut user = User::at_overview(&home);
    user.wait_text(r"a attach (^\ returns)");
    for (keys, parting) in [("hello\r", format!("detached; {id} goes on")), ("", "4".into())] {
        user.type_in(b"a");
        user.until("the worker's own screen", |it| {
            !it.screen.snapshot().alternate
                && !it.modes_are_as_at_start()
                && it.text().contains("ready")
        });
        user.press(keys, "got hello");
        user.press(if keys.is_empty() { "\r" } else { "\x1c" }, "q quit");
        user.wait_row(&[&id, &parting]);
    }
    user.type_in(b"q");
    user.left(0);
}

#[test]
fn a_ctrl_c_that_ends_an_attached_worker_does_not_change_the_consoles_exit() {
    let home = Home::new();
    let id = home.start_ready(&["--name", "job"], "echo ready; exec cat");
    let mut user = User::at_overview(&home);
    user.wait_text(r"a attach (^\ returns)");
    user.type_in(b"a");
    user.until("the worker's own screen", |it| {
        !it.screen.snapshot().alternate
            && !it.modes_are_as_at_start()
            && it.text().contains("ready")
    });
    user.press(super::CTRL_C, "q quit");
    user.wait_row(&[&id, "killed by"]);
    user.type_in(b"q");
    user.left(0);
}

fn dispatch(home: &Home, script: &str) -> String {
    home.run(&["dispatch", "--name", "job", "--", "sh", "-c", script]).passes().line()
}

#[test]
fn a_pane_follows_its_own_incarnation_and_no_other() {
    let home = Home::new();
    let first = dispatch(&home, &format!("seq 100; {}; echo last words", home.gate("end")));
    let mut user = User::at_overview(&home);
    user.wait_text("x abandon");
    user.press("\r", "Esc back");
    user.wait_row(&["   100"]);
    home.open("end");
    user.wait_text("last words");
    user.wait_row(&[&first, "exit 0"]);

    let second = dispatch(&home, "echo usurper; exec cat");
    home.wait_text(&second, "usurper");
    user.wait_text("1 working");
    user.press("g", "   1\n");
    assert!(user.text().contains(&first) && !user.text().contains("usurper"));
}

#[test]
fn a_pane_whose_binding_fails_is_rolled_back() {
    let home = Home::new();
    let id = dispatch(&home, "seq 7001 7002; exec cat");
    let mut user = User::at_overview(&home);
    user.wait_text("x abandon");
    user.arm("bind", "fail once");
    user.press("\r", "not shown: the view failed");
    assert!(!user.text().contains("   7002") && home.status(&id)["verdict"] == "live");
    user.press(ESC, "q quit");
    user.press("\r", "Esc back");
    user.wait_text("   7002");
}

#[test]
fn a_dispatch_is_abandoned_and_stopped_through_its_ledger() {
    let home = Home::new();
    let state = |id: &str| home.run(&["ledger", "show", "--json", id]).json()["state"].clone();
    let mut user = User::at_overview(&home);
    let first = dispatch(&home, IDLE);
    user.wait_text("x abandon");
    user.press("sy", "job: stopped");
    assert_eq!(state(&first), "stopped");

    let second = dispatch(&home, IDLE);
    user.wait_text("1 working");
    user.press("g", "x abandon");
    user.press("x", &format!("Abandon {second}?"));
    user.press("y", "no signal was sent");
    assert!(state(&second) == "abandoned" && home.status(&second)["verdict"] == "live");
}

#[test]
fn a_refresh_that_panics_is_told_and_logged_and_scribbles_nothing() {
    let home = Home::new();
    let mut user = User::at_overview(&home);
    user.press("?", "Keys");
    user.press(ESC, "q quit");
    user.arm("refresh", "panic");
    user.press("r", "cannot refresh the dispatches");
    assert!(home.diagnostics().contains("refresh the dispatches"));
    user.type_in(b"q");
    user.left(0);
    assert!(!String::from_utf8_lossy(&user.received).contains("exeunt: error"));
}

#[test]
fn a_task_tree_is_shown_and_only_watched_until_it_is_resumed() {
    let home = Home::new();
    let parent = home.run(&["task", "spawn", "plan it", "--", "cat"]).passes().line();
    home.bash(&format!("EXEUNT_TASK_ID={parent} exeunt task spawn 'do it' -- cat")).passes();
    let mut user = User::at_overview(&home);
    user.wait_row(&["resumable", "└ do it"]);
    user.press("\r", "Esc back");
    user.wait_text("○ resumable ─");
    user.press("\x12", "✓ succeeded ─");
    user.press(ESC, "q quit");
    user.wait_row(&["succeeded", "└ do it"]);
    user.press("d", "Remove this conversation's 1 task?");
    user.press("y", "removed 1 task");
    user.wait_gone("plan it");
}
