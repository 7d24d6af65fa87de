//! OSC 7501.

use exeunt_screen::{ProgramStatus, State};

use crate::{feed, screen};

fn report(body: &str) -> String {
    format!("\x1b]7501;{body}\x1b\\")
}

/// `output` gives these reports, of which the last holds unless it is a withdrawal.
#[track_caller]
fn check(output: &[&str], states: &[State]) {
    let mut screen = screen("9x1", "");
    let effects = feed(&mut screen, output.concat());
    assert_eq!(effects.reports().iter().map(|report| report.state).collect::<Vec<_>>(), states);
    let holds = states.last().filter(|&&state| state != State::Clear);
    assert_eq!(screen.status().map(|status| &status.state), holds);
}

#[test]
fn a_report_is_decoded_whole() {
    let screen = screen("9x1", report("state=blocked:kind=auth:progress=7:app=x:msg=aGk=:new=1"));
    let status = screen.status().unwrap();
    assert_eq!(status.to_string(), "blocked: hi");
    let json = r#"{"state":"blocked","message":"hi","app":"x","kind":"auth","progress":7}"#;
    assert_eq!(serde_json::to_string(status).unwrap(), json);
    assert_eq!(&serde_json::from_str::<ProgramStatus>(json).unwrap(), status);
}

#[test]
fn every_report_in_a_read_is_given() {
    check(&[&report("state=done"), "\x1b]7501;state=idle\x07"], &[State::Done, State::Idle]);
}

#[test]
fn a_report_ends_at_a_clear_a_reset_or_a_prompt() {
    for end in [&report("state=clear"), "\x1bc", "\x1b]133;A\x07"] {
        check(&[&report("state=working"), end, end], &[State::Working, State::Clear]);
    }
    check(&[&report("state=done"), "\x1b]133;A\x07"], &[State::Done]);
}

#[test]
fn a_report_on_a_part_says_nothing_of_the_whole() {
    let output = ["state=working", "state=done:id=a", "state=clear:id=a"].map(report);
    check(&[&output.concat()], &[State::Working]);
}

#[test]
fn a_blocked_part_stands_for_a_program_that_has_not_reported_on_the_whole() {
    let blocked = report("state=blocked:id=startup/trust");
    check(&[&blocked, &report("state=clear:id=other")], &[State::Blocked]);
    for end in
        ["state=clear:id=startup/trust", "state=clear:id=startup", "state=done:id=startup/trust"]
    {
        check(&[&blocked, &report(end)], &[State::Blocked, State::Clear]);
    }
    let output = [&blocked, &report("state=idle"), &blocked, &report("state=clear:id=startup")];
    check(&output.map(String::as_str), &[State::Blocked, State::Idle]);
}

#[test]
fn a_bad_report_is_ignored() {
    // The last message is ESC [ c.
    for body in ["", "state=asleep", "state=done:msg=a", "state=done:msg=G1tj"] {
        check(&[&report(body)], &[]);
    }
}

#[test]
fn a_message_from_elsewhere_stays_text() {
    let mut status = ProgramStatus::from(State::Error);
    status.message = Some("a\x1b[c\n".into());
    assert_eq!(status.to_string(), r"error: a\u{1b}[c\n");
}
