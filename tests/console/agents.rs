//! Conversations with an agent that speaks the Agent Client Protocol.

use std::fs;

use rustix::process::Signal;

use super::{CTRL_C, ESC, User, console, lines, tasks};
use crate::support::{Home, program};

const AGENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/tasks/agent.py");

pub(super) fn with_agent<'a>(home: &'a Home, traits: &[&str]) -> Option<User<'a>> {
    program("python-acp")?;
    let args = [&["--acp", "--", "python-acp", AGENT], traits].concat();
    Some(User::in_chat_by(home, console(home, &args)))
}

fn agents(home: &Home) -> usize {
    let is_agent = |words: &Vec<String>| words.get(1).is_some_and(|script| script == AGENT);
    home.processes().into_iter().map(|process| process.arguments()).filter(is_agent).count()
}

#[test]
fn tool_calls_usage_and_questions_are_live() {
    let home = Home::new();
    let Some(mut user) = with_agent(&home, &[]) else { return };
    user.press("tool grep; permit deploy; permit wipe; tokens 30 12\r", "Tab answers");
    user.wait_text("✓ grep");
    user.arm("answer", "fail once");
    user.press("\ty", "the answer was not taken");
    user.press("\ty", "◆ wipe");

    user.press(ESC, "Enter answer");
    user.wait_row(&["◆ asks", "wipe"]);
    user.press("\r", "The agent asks");
    user.press("n", "✓ succeeded ─");
    user.wait_row(&["turn 1", "42 tokens"]);
    let calls = lines(&home, "calls");
    let answers = calls.iter().filter_map(|call| Some(call.split_once(" permission ")?.1));
    assert_eq!(Vec::from_iter(answers), ["allow_once", "reject_once"]);

    user.press("/rewind\r/fork\r", "the fork was rejected");
}

#[test]
fn a_model_holds_from_the_next_message_and_is_saved_or_reported() {
    let home = Home::new();
    let Some(mut user) = with_agent(&home, &["resume"]) else { return };
    user.press("settings\r", r#""llm": "small""#);
    user.wait_text("✓ succeeded ─");
    let file = home.state().join("console/models.toml");
    fs::create_dir(&file).unwrap();
    user.press("/model large\r", "cannot save the model");
    user.press("settings\r", r#""llm": "large""#);
    user.wait_text("✓ succeeded ─");

    // The exit tries again.
    fs::remove_dir(&file).unwrap();
    user.type_in(CTRL_C.as_bytes());
    user.until("the exit or its question", |it| {
        !it.screen.snapshot().alternate || it.text().contains("Quit")
    });
    user.type_in(b"y");
    user.left(0);
    let Some(mut user) = with_agent(&home, &["resume"]) else { return };
    user.press("/model\r", "the model is large");

    fs::write(&file, "format = 2").unwrap();
    user.press("/model default\r", "newer than this build");
    user.type_in(CTRL_C.as_bytes());
    user.left(1);
    assert!(user.printed().contains("flush failed: the choice of model is not saved"));
}

#[test]
fn a_parked_conversations_agent_goes_on_even_after_the_exit() {
    let home = Home::new();
    let Some(mut user) = with_agent(&home, &["resume"]) else { return };
    user.press("begin slow; gate go\r", "● slow");
    user.press("/new\r/sessions\r", "parked");
    assert_eq!(agents(&home), 1);
    user.process().signal(Signal::TERM);
    user.left(143);
    assert_eq!((agents(&home), &tasks(&home)[0]["state"]), (1, &"running".into()));
    home.open("go");
    home.wait_until_nothing_runs();
    assert_eq!(tasks(&home)[0]["state"], "succeeded");
}
