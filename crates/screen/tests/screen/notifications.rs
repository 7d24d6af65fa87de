//! Bells and desktop notifications.

use crate::{feed, screen};

#[track_caller]
fn check(output: &str, expected: Option<&str>) {
    let effects = feed(&mut screen("9x1", ""), output);
    assert_eq!(effects.notification().map(ToString::to_string).as_deref(), expected);
    assert_eq!(effects.shown(), output.as_bytes());
}

#[test]
fn each_protocol_gives_its_text() {
    check("a\x07", Some("bell"));
    check("\x1b]9;Build done; 3 warnings\x07\x07", Some("Build done; 3 warnings"));
    check("\x1b]9;42 tests failed\x07", Some("42 tests failed"));
    check("\x1b]777;notify;Codex;Approve?\x1b\\", Some("Codex: Approve?"));
    check("\x1b]99;;?Listo\x1b\\", Some("?Listo"));
    check("\x1b]99;i=1:d=0;Claude\x07\x1b]99;i=1:p=body:e=1;d2FpdHM=\x07", Some("Claude: waits"));
}

#[test]
fn what_only_looks_like_one_is_none() {
    for output in
        ["\x1b]2;title\x07", "\x1b]9;4;1;50\x07", "\x1b]777;precmd\x07", "\x1b]99;d=0;more\x07"]
    {
        check(output, None);
    }
}

#[test]
fn its_text_is_bounded_and_has_no_controls() {
    check("\x1b]99;e=1;G1syShsH\x07", Some(" [2J  "));
    check(&format!("\x1b]9;{}\x07", "é".repeat(9999)), Some(&"é".repeat(128)));
    let chunks = "\x1b]99;d=0;abc\x07".repeat(9999) + "\x1b]99;;\x07";
    check(&chunks, Some(&"abc".repeat(99)[..256]));
}
