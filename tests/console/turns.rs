//! An agent's turn, which goes on without the console, and its own slash commands.

use super::agents::with_agent;
use super::{CTRL_C, User, console, id_of, lines, tasks};
use crate::support::{Home, wait_until};

#[track_caller]
fn check_that_the_turn_goes_on(leave: impl FnOnce(&mut User<'_>)) {
    let home = Home::new();
    let Some(mut user) = with_agent(&home, &["resume"]) else { return };
    user.press("begin slow; gate go; permit deploy\r", "● slow");
    leave(&mut user);
    let task = id_of(&tasks(&home)[0]);
    home.open("go");
    wait_until("the question", || tasks(&home)[0]["questions"][0].is_object());

    let mut user = User::run(&home, console(&home, &["--task", &task]));
    user.wait_text("The agent asks");
    user.press("y", "✓ succeeded ─");
    let calls = lines(&home, "calls");
    assert_eq!(calls.iter().filter(|call| call.contains(" prompt ")).count(), 1, "{calls:?}");
    assert_eq!(tasks(&home)[0]["result"], "allow_once");
}

#[test]
fn quitting_during_a_tool_call_repeats_nothing() {
    check_that_the_turn_goes_on(|user| {
        user.press(CTRL_C, "A running turn goes on");
        user.type_in(b"y");
        user.left(0);
        assert!(user.printed().contains("its running turn goes on"));
    });
}

#[test]
fn killing_the_console_or_its_terminal_repeats_nothing() {
    check_that_the_turn_goes_on(|user| user.process().kill());
    check_that_the_turn_goes_on(|user| {
        user.hang_up();
        user.finish();
    });
}

#[test]
fn always_allows_that_call_again_and_no_other() {
    let home = Home::new();
    let Some(mut user) = with_agent(&home, &[]) else { return };
    user.press("permit deploy; permit deploy; permit wipe\r", "Tab answers");
    user.press("\t", "a always allow this exact call");
    user.press("a", "◆ wipe");
    user.press("\tn", "✓ succeeded ─");
    user.wait_row(&["turn 1", "1 denial"]);
    let calls = lines(&home, "calls");
    let answers = calls.iter().filter_map(|call| Some(call.split_once(" permission ")?.1));
    assert_eq!(Vec::from_iter(answers), ["allow_once", "allow_once", "reject_once"]);
}

#[test]
fn a_slash_command_that_is_not_the_consoles_goes_to_the_agent() {
    let home = Home::new();
    let mut user = User::in_chat(&home);
    user.say("/compact keep the plan");
    user.press("/model\r", "the model is");
    user.press("//model large\r", "re: /model large");
    user.wait_text("✓ succeeded ─");
    user.say("// a comment");
    assert_eq!(lines(&home, "heard"), ["/compact keep the plan", "/model large", "// a comment"]);
}
