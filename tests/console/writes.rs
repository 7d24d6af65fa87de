//! Submitting, queueing and steering.

use super::{CTRL_C, ESC, STEER, User, console, id_of, lines, tasks};
use crate::support::{Finish, Home};

#[test]
fn writing_to_a_finished_task_continues_its_conversation() {
    let home = Home::new();
    let mut user = User::in_chat(&home);
    user.say("one");
    user.press("two\nlines\r", "re: two lines");
    user.wait_text("turn 2");
    assert!(user.text().contains("re: one"));
    let last = id_of(&tasks(&home)[1]);
    let turns = home.run(&["task", "turns", "--json", &last]).passes().json_lines();
    assert_eq!(Vec::from_iter(turns.iter().map(|turn| &turn["input"])), ["one", "two\nlines"]);
}

#[test]
fn enter_queues_behind_a_running_turn() {
    let home = Home::new();
    let mut user = User::in_chat(&home);
    user.press("wait\r", "waiting");
    user.press("one\rtwo\r", "queued: two");
    home.open("go");
    user.wait_text("re: two");
    assert_eq!(lines(&home, "heard"), ["wait", "one", "two"]);
}

#[test]
fn a_steer_interrupts_and_sends_the_queue_and_the_draft_now() {
    let home = Home::new();
    let mut user = User::in_chat(&home);
    user.press("wait\r", "waiting");
    user.press("one\r", "queued: one");
    user.press(&format!("now{STEER}"), "re: one now");
    user.wait_text("turn 1 · interrupted");
    assert_eq!((tasks(&home).len(), lines(&home, "heard").len()), (1, 2));
}

#[test]
fn a_steer_whose_queue_has_changed_does_nothing() {
    let home = Home::new();
    let mut user = User::in_chat(&home);
    user.press("wait\r", "waiting");
    user.hold("write", &format!("one\rnow{STEER}"));
    user.press("two\r", "queued: two");
    user.arm("write", "");
    user.wait_text("not sent: the queue had changed");
    user.wait_draft(&["now"]);
    home.open("go");
    user.wait_text("re: two");
    assert_eq!(lines(&home, "heard"), ["wait", "one", "two"]);
    assert!(!user.text().contains("interrupted"));
}

#[test]
fn a_write_whose_conversation_was_left_lands_nowhere() {
    let home = Home::new();
    let mut user = User::in_chat(&home);
    user.say("one");
    user.hold("write", "for the first\r");
    user.press("/new\r", "A new conversation");
    user.arm("write", "");
    user.wait_text("not sent: you had left");
    user.wait_draft(&["for the first"]);
    assert_eq!(tasks(&home).len(), 1);
}

#[test]
fn identical_drafts_that_fail_both_come_back_and_a_third_survives() {
    let home = Home::new();
    let mut user = User::in_chat(&home);
    user.hold("write", "same\r");
    user.type_in(b"same\rthird");
    user.wait_draft(&["third"]);
    user.arm("write", "fail");
    user.wait_draft(&["same", "", "same", "", "third"]);
    assert_eq!(tasks(&home).len(), 0);
}

#[test]
fn a_write_of_unknown_fate_is_shown_and_never_sent_again() {
    let home = Home::new();
    let mut command = console(&home, &["--", "sh", "agent"]);
    command.env("EXEUNT_FAILPOINT", "task-published=fail");
    let mut user = User::in_chat_by(&home, command);
    user.press("first\r", "may have been sent: first");
    user.arm("written", "panic");
    user.press("second\r", "may have been sent: second");
    user.wait_draft(&[]);
    user.type_in(CTRL_C.as_bytes());
    user.left(0);
    assert!(user.printed().contains("  first\n") && user.printed().contains("  second\n"));
    assert_eq!(tasks(&home).len(), 2);
}

#[test]
fn a_conversation_that_is_left_goes_on_with_its_queue() {
    let home = Home::new();
    let mut user = User::in_chat(&home);
    user.press("wait\r", "waiting");
    user.press("one\rtwo\r", "queued: two");
    user.press(ESC, "q quit");
    home.open("go");
    user.wait_text("re: two");
    assert_eq!(lines(&home, "heard"), ["wait", "one", "two"]);
}

#[test]
fn a_task_that_another_process_executes_is_followed_and_written_to() {
    let home = Home::new();
    drop(console(&home, &[]));
    let id = home.run(&["task", "spawn", "wait", "--", "sh", "agent"]).passes().line();
    let waiter = home.command(&["task", "wait", "--json", &id]).begin();
    let mut user = User::run(&home, console(&home, &["--task", &id]));
    user.wait_text("waiting");
    user.press(&format!("now{STEER}"), "re: now");
    assert_eq!(waiter.finish().passes().json()["result"].as_str().unwrap().trim(), "re: now");
}

#[test]
fn a_failure_is_shown_and_a_cancel_asks_first() {
    let home = Home::new();
    let mut user = User::in_chat(&home);
    user.press("fail\r", "✗ failed ─");
    user.wait_text("out of ideas");
    user.press("wait\r", "waiting");
    user.press("later\r/cancel\r", "Cancel task");
    user.press("y", "■ cancelled ─");
    user.wait_draft(&["later"]);
    assert_eq!(lines(&home, "heard"), ["fail", "wait"]);
}

#[test]
fn an_agent_is_named_in_the_console_and_a_bad_one_is_refused_at_once() {
    let home = Home::new();
    let mut user = User::in_chat_by(&home, console(&home, &[]));
    user.press("hello\r", "no agent has been named");
    user.press(&format!("{CTRL_C}/new no-such-program\r"), "cannot begin a conversation");
    user.wait_draft(&["/new no-such-program"]);
    user.press(&format!("{CTRL_C}/new tr a-z A-Z\r"), "$ tr a-z A-Z");
    user.press("/model large\r", "a command has no option");
    user.press(&format!("{CTRL_C}hello\r"), "HELLO");
}
