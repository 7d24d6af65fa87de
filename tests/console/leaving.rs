//! Every way out.

use std::fs;

use rustix::process::Signal;

use super::{CTRL_C, User, console, id_of, lines, retirements, tasks};
use crate::support::{Finish, Home, Terminal};

/// Leaves in the middle of a turn, with a message queued and another in the draft.
#[track_caller]
fn check(status: Option<i32>, leave: impl FnOnce(&mut User<'_>)) {
    let home = Home::new();
    let worker = home.start(&[], "exec cat");
    let mut user = User::in_chat(&home);
    user.press("wait\r", "waiting");
    user.type_in(b"queued\rhalf typed");
    user.wait_draft(&["half typed"]);
    let task = id_of(&tasks(&home)[0]);

    leave(&mut user);
    if let Some(status) = status {
        user.left(status);
        assert!(user.printed().contains(&format!("to resume it: exeunt task wait {task}")));
        assert!(user.printed().contains(&format!("exeunt console --task {task}")));
    } else {
        user.finish();
    }
    assert_eq!(home.status(&worker)["verdict"], "live");
    assert_eq!(tasks(&home)[0]["state"], "resumable");
    assert_eq!(retirements(&home, &tasks(&home)[0]), 1);

    let mut user = User::run(&home, console(&home, &["--task", &task]));
    user.wait_text("1 message in its inbox");
    user.wait_draft(if status == Some(0) { &[] } else { &["half typed"] });
    home.open("go");
    user.press("\x12", "re: queued");
    assert_eq!(lines(&home, "heard"), ["wait", "queued"]);
}

#[test]
fn by_the_key() {
    check(Some(0), |user| {
        user.press(&CTRL_C.repeat(2), "Quit with 1 task unfinished?");
        user.type_in(b"y");
    });
}

#[test]
fn by_a_signal() {
    check(Some(143), |user| user.process().signal(Signal::TERM));
    check(Some(130), |user| user.process().signal(Signal::INT));
}

#[test]
fn by_a_hang_up() {
    check(None, |user| user.hang_up());
}

#[test]
fn by_a_panic() {
    check(Some(1), |user| {
        user.arm("draw", "panic");
        user.press("\x0c", "failpoint draw");
        user.arm("draw", "");
    });
}

#[test]
fn a_failed_flush_or_retirement_is_reported_and_skips_nothing() {
    let home = Home::new();
    let mut user = User::in_chat(&home);
    user.press("wait\r", "waiting");
    user.press("queued\r", "queued: queued");
    fs::create_dir_all(home.state().join("console/draft.txt")).unwrap();
    user.arm("write", "fail");
    user.arm("retire", "panic");
    user.process().signal(Signal::TERM);
    user.left(1);
    let printed = user.printed();
    for words in
        ["failpoint retire", "flush failed: not sent", "cannot keep the draft", "  queued\n"]
    {
        assert!(printed.contains(words), "{words:?} is not in {printed}");
    }
    assert_eq!(retirements(&home, &tasks(&home)[0]), 1);
}

#[test]
fn it_can_be_suspended_and_brought_back() {
    let home = Home::new();
    let mut shell = home.program("bash");
    shell.args(["--norc", "-i"]).env("PS1", "prompt> ");
    let mut user = User { home: &home, terminal: Terminal::run(shell, 80, 24) };
    user.wait_text("prompt>");
    user.press("exeunt console\r", "q quit");
    user.press("\x1a", "Stopped");
    assert!(!user.screen.snapshot().alternate);
    user.press("fg\r", "q quit");
    user.press("?", "Keys");
}

#[test]
fn without_a_terminal_it_says_so_and_exits() {
    let home = Home::new();
    let ran = console(&home, &["--json"]).finish().code(1).says("the console needs a terminal");
    assert_eq!(ran.json()["error"]["code"], "no_terminal");
}
