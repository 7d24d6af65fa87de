//! `/fork`, `/rewind` and `/sessions`

use rustix::process::Signal;

use super::{CTRL_C, ESC, User, console, id_of, retirements, tasks, wait_retired};
use crate::support::Home;

#[test]
fn a_rewind_goes_on_from_an_earlier_turn_and_leaves_its_source_alone() {
    let home = Home::new();
    let mut user = User::in_chat(&home);
    user.say("one");
    user.say("two");
    let sources = tasks(&home);
    user.press("/rewind\r", "forked here");
    assert!(user.text().contains("re: one") && !user.text().contains("two"));
    user.say("other");

    let all = tasks(&home);
    let turns = home.run(&["task", "turns", "--json", &id_of(&all[3])]).passes().json_lines();
    assert_eq!(Vec::from_iter(turns.iter().map(|turn| &turn["input"])), ["one", "other"]);
    assert_eq!(all[..2], sources);
    user.press("/sessions\r", "Conversations");
    user.press("j\r", "re: two");
}

#[test]
fn a_rejected_fork_leaves_the_view_as_it_was() {
    let home = Home::new();
    let mut user = User::in_chat(&home);
    user.say("one");
    user.press("/fork 9\r", "the fork was rejected");
    user.wait_draft(&["/fork 9"]);
    assert!(user.text().contains("── one ─") && user.text().contains("re: one"));
    assert_eq!(tasks(&home).len(), 1);
}

#[test]
fn a_child_published_with_an_error_is_listed_and_an_unknown_one_is_named() {
    let home = Home::new();
    let mut command = console(&home, &["--", "sh", "agent"]);
    command.env("EXEUNT_FAILPOINT", "task-published=fail@2");
    let mut user = User::in_chat_by(&home, command);
    user.say("one");
    user.press("/fork\r", "is in /sessions, but");
    assert!(user.text().contains(&id_of(&tasks(&home)[1])) && user.text().contains("── one ─"));
    user.arm("seat", "fail");
    user.press("/fork\r", "failpoint seat");
    user.arm("fork", "panic");
    user.press("/fork\r", "may or may not exist");
    user.press("/sessions\r", "Conversations");
    assert_eq!((user.text().matches("fork: one").count(), tasks(&home).len()), (2, 3));
}

#[test]
fn a_superseded_fork_is_parked_until_it_is_claimed_or_the_exit_retires_it() {
    let home = Home::new();
    let mut user = User::in_chat(&home);
    user.say("one");
    user.hold("fork", "/fork\r/fork\r/fork\r");
    user.press("/new\r", "A new conversation");
    user.arm("fork", "");
    user.wait_text("4 done");
    user.press("/sessions\r", "Conversations");
    user.until("three parked forks", |it| it.text().matches("parked").count() == 3);
    assert!(user.text().contains("A new conversation"));

    // Our hold on each keeps every other executor out.
    let forks = &tasks(&home)[1..];
    let continued = home.run(&["task", "spawn", "--continue", &id_of(&forks[0]), "more"]).line();
    home.run(&["task", "wait", "--timeout", "200ms", &continued]).code(124);

    user.press("\r", "forked here");
    user.press("/sessions\r", "current");
    assert_eq!(user.text().matches("parked").count(), 2);
    user.press(ESC, "F1 help");
    user.type_in(CTRL_C.as_bytes());
    user.left(0);
    assert!(forks.iter().all(|fork| retirements(&home, fork) == 1));
    home.run(&["task", "wait", &continued]).passes();
}

#[test]
fn a_fork_that_lands_during_the_exit_is_named_and_retired() {
    let home = Home::new();
    let mut user = User::in_chat(&home);
    user.say("one");
    user.hold("fork", "/fork\r");
    user.process().signal(Signal::TERM);
    user.until("the terminal to be given back", |it| !it.screen.snapshot().alternate);
    user.arm("fork", "");
    user.left(143);
    let fork = &tasks(&home)[1];
    assert!(user.printed().contains(&id_of(fork)) && retirements(&home, fork) == 1);
}

#[test]
fn a_conversation_that_is_left_idle_keeps_nobody_out() {
    let home = Home::new();
    let mut user = User::in_chat(&home);
    user.say("one");
    user.press(ESC, "q quit");
    let task = &tasks(&home)[0];
    wait_retired(&home, task);
    home.run(&["task", "spawn", "--wait", "--continue", &id_of(task), "two"]).passes();
    user.wait_text("re: two");
}

#[test]
fn a_switch_that_fails_or_is_overtaken_changes_nothing() {
    let home = Home::new();
    let mut user = User::in_chat(&home);
    user.say("one");
    user.press("/new\r", "A new conversation");
    user.arm("switch", "fail");
    user.press("/sessions\r\r", "cannot open the task");
    user.hold("switch", "/sessions\r\r");
    user.press("/new\r", "A new conversation");
    user.arm("switch", "");
    user.say("two");
    assert!(!user.text().contains("re: one"));
}
