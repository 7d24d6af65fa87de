//! `!command`

use std::fs;

use rustix::process::Signal;

use super::{User, console, lines};
use crate::support::Home;

const SEND: &str = "\x0f";
const DISMISS: &str = "\x18";

#[test]
fn a_card_settles_with_the_real_exit_and_stays_until_it_is_delivered() {
    let home = Home::new();
    let mut user = User::in_chat(&home);
    user.press("!seq 41 42; until [ -e end ]; do sleep 0.02; done; exit 7\r", "   42");
    user.wait_row(&["$ seq", "● running"]);
    home.open("end");
    user.wait_row(&["$ seq", "✗ exit 7"]);
    assert_eq!(home.run(&["ls", "--json"]).json()["exit"]["code"], 7);

    user.arm("write", "fail once");
    user.press(&format!("why?{SEND}"), "not sent");
    user.wait_draft(&["why?"]);
    user.wait_text("^O send as context");
    user.press(SEND, "re: why?");
    user.wait_gone("^O send");
    assert!(lines(&home, "heard")[0].contains("exit 7 41 42 [exit 7]"));
}

#[test]
fn a_signal_is_not_a_code_and_an_exit_that_nobody_saw_has_neither() {
    let home = Home::new();
    let mut user = User::in_chat(&home);
    user.press("!kill -KILL $$\r", "✗ SIGKILL");
    user.press(&format!("{DISMISS}!seq 7 7; exec sleep 600\r"), "   7\n");
    let workers = home.run(&["ls", "--live", "--json"]).json();
    let id = workers["id"].as_str().unwrap();
    let leader = home.leader(id);
    home.kill_keeper_and_holder(id);
    leader.signal(Signal::KILL);
    user.wait_row(&["$ seq", "exit unknown"]);
}

#[test]
fn any_other_failure_of_a_card_is_shown() {
    let home = Home::new();
    let mut command = console(&home, &[]);
    command.env("SHELL", home.dir().join("shell"));
    let mut user = User::in_chat_by(&home, command);
    user.press("!exit 5\r", "cannot run the command");
    user.wait_draft(&["!exit 5"]);

    std::os::unix::fs::symlink(fs::canonicalize("/bin/sh").unwrap(), home.dir().join("shell"))
        .unwrap();
    user.arm("card", "fail");
    user.press("\r", "✗ exit 5");
    user.wait_text("its output cannot be read");
}
