//! A terminal's log as plain text.

use exeunt_screen::Transcript;

use crate::replay::replay;

fn feed(transcript: &mut Transcript, output: &str) -> String {
    let (mut rest, mut text) = (output.as_bytes(), String::new());
    while !rest.is_empty() {
        transcript.feed(&mut rest, &mut text);
    }
    text
}

/// `before` has been read already.
#[track_caller]
fn check(before: &str, output: &str, expected: &str) {
    let mut transcript = Transcript::new(replay("12x3", before));
    transcript.skip_shown();
    let mut text = feed(&mut transcript, output);
    transcript.finish(&mut text);
    assert_eq!(text, expected);
}

/// Each step is output, and what a follower gets at two looks after it.
#[track_caller]
fn check_following(steps: &[(&str, &str)], rest: &str) {
    let mut transcript = Transcript::new(replay("12x3", ""));
    for (output, expected) in steps {
        let mut text = feed(&mut transcript, output);
        transcript.poll(&mut text);
        assert!(!transcript.poll(&mut text));
        assert_eq!(text, *expected, "after {output:?}");
    }
    let mut text = String::new();
    transcript.finish(&mut text);
    assert_eq!(text, rest);
}

#[test]
fn a_line_is_what_was_last_shown_there() {
    check("", "1%\r50%\r99%\r\nok\r\n", "99%\nok\n");
    check("", "\x1b[2;5Hto\x1b[2Htab\x1b[H>\x1b[3H", ">\ntab to\n");
    check("", &"\x1b[H\x1b[2Jone\r\ntwo\r\n".repeat(9), "one\ntwo\n");
    check("", "a line that is wrapped twice over\r\n$ ", "a line that is wrapped twice over\n$ ");
    check("", "a\tb\r\n\r\n\x1b[31m\tc\x1b[44m\x1b[K\x1b[m\r\n", "a\tb\n\n\tc\n");
}

#[test]
fn a_scrollback_that_is_erased_and_drawn_again_is_there_once() {
    let all: String = (0..500).map(|n| format!("{n}\r\n")).collect();
    check("", &format!("{all}\x1b[2J\x1b[3J\x1b[H{all}"), &all.replace('\r', ""));
}

#[test]
fn the_alternate_screen_counts_only_while_it_shows() {
    check("", "main\r\n\x1b[?1049h\x1b[Halt\r\n", "main\nalt\n");
    check("", "main\r\n\x1b[?1049h\x1b[Halt\x1b[?1049l", "main\n");
}

#[test]
fn only_the_lines_that_are_written_to_follow_a_skip() {
    check("1\r\n2\r\n3\r\n4\r\n$ ", "", "");
    check("1\r\n2\r\n3\r\n4\r\n$ ", "ls\r\n\r\n4\r\n", "$ ls\n\n4\n");
    check("a\r\na line that wraps", " on", "a line that wraps on");
    check("a\r\nb\r\nc", "\x1b[HA", "A");
}

#[test]
fn a_follower_gets_each_finished_line_once() {
    check_following(&[("a\r\nb", "a\n"), ("\rB\r\n\r\n", "B\n"), ("c\r\nd", "\nc\n")], "d");
    let ticks = "tick\r\n".repeat(200);
    check_following(&[(&ticks, &ticks.replace('\r', "")), ("tick\r\n", "tick\n")], "");
    check_following(&[("box\r\n", "box\n"), ("\x1b[A\x1b[Jnew\r\nbox\r\n", "new\n")], "");
}

#[test]
fn a_long_log_is_given_as_it_is_read() {
    let mut transcript = Transcript::new(replay("1000x3", ""));
    let line = "x".repeat(999) + "\r\n";
    let mut text = feed(&mut transcript, &line.repeat(10_000));
    assert!(text.len() > 2 << 20);
    transcript.finish(&mut text);
    assert!(text == line.replace('\r', "").repeat(10_000));
}

#[test]
fn a_follower_gets_lines_that_repeat_in_their_order() {
    let (mut transcript, mut text, mut all) =
        (Transcript::new(replay("12x3", "")), String::new(), String::new());
    for burst in 0..6 {
        let lines: String = (0..70).map(|n| format!("{burst}.{n}\nok\n")).collect();
        text += &feed(&mut transcript, &lines.replace('\n', "\r\n"));
        transcript.poll(&mut text);
        all += &lines;
    }
    transcript.finish(&mut text);
    assert!(text == all);
}
