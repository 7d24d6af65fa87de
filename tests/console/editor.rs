//! Ctrl-G

use std::fs;

use rustix::process::Signal;

use super::{CTRL_C, User, console, lines};
use crate::support::Home;

const EDIT: &str = "\x07";

/// It adds the line that is typed to it, and fails on `no`.
const EDITOR: &str = r#"echo launched >>launches; echo "editing $(cat "$1")"
read line; [ "$line" != no ] && echo "$line" >>"$1"
[ "$line" != stay ] || { echo saved; exec sleep 600; }; [ "$line" != no ]"#;

fn with_editor(home: &Home) -> User<'_> {
    fs::write(home.dir().join("editor"), EDITOR).unwrap();
    let mut command = console(home, &[]);
    command.env("VISUAL", "sh editor").env("EDITOR", "false");
    User::in_chat_by(home, command)
}

#[test]
fn two_presses_launch_the_editor_once() {
    let home = Home::new();
    let mut user = with_editor(&home);
    user.press(&format!("rough{EDIT}{EDIT}"), "editing rough");
    assert!(user.modes_are_as_at_start() && !user.screen.snapshot().alternate);
    user.type_in(b"polished\r");
    user.wait_draft(&["rough", "polished"]);
    user.type_in(b"!");
    user.wait_draft(&["rough", "polished!"]);
    assert_eq!(lines(&home, "launches").len(), 1);
}

#[test]
fn no_failure_to_suspend_launch_or_resume_leaves_it_stuck() {
    let home = Home::new();
    let mut user = with_editor(&home);
    user.arm("suspend", "fail");
    user.press(&format!("a{EDIT}"), "the draft is as it was: failpoint suspend");
    user.arm("suspend", "panic");
    user.press(&format!("b{EDIT}"), "panicked");
    user.arm("suspend", "");

    user.press(&format!("c{EDIT}"), "editing abc");
    user.press("no\r", "exit status: 1");
    // The interrupt reaches the console too, which must take it for the editor's.
    user.press(&format!("d{EDIT}"), "editing abcd");
    user.press(CTRL_C, "SIGINT");

    user.press(&format!("e{EDIT}"), "editing abcde");
    user.arm("resume", "fail once");
    user.press("more\r", "set up twice");
    user.wait_draft(&["abcde", "more"]);
}

#[test]
fn a_terminal_that_cannot_be_taken_back_ends_the_console_and_keeps_the_edit() {
    let home = Home::new();
    let mut user = with_editor(&home);
    user.press(&format!("rough{EDIT}"), "editing rough");
    user.arm("resume", "fail");
    user.type_in(b"polished\r");
    user.left(1);
    assert_eq!(lines(&home, "state/console/draft.txt"), ["rough", "polished"]);
}

#[test]
fn a_signal_ends_the_editor_and_keeps_what_it_had_saved() {
    let home = Home::new();
    let mut user = with_editor(&home);
    user.press(&format!("rough{EDIT}"), "editing rough");
    user.press("stay\r", "saved");
    user.process().signal(Signal::TERM);
    user.left(143);
    assert_eq!(lines(&home, "state/console/draft.txt"), ["rough", "stay"]);
    home.wait_until_nothing_runs();
}
