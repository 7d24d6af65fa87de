//! Output as a person would read it.

use exeunt_screen::{PlainText, TextFinder};

use crate::{cuts, screen, text};

#[track_caller]
fn check_plain(output: &str, expected: &str) {
    for reads in cuts(output.as_bytes()) {
        let (mut filter, mut plain) = (PlainText::new(), Vec::new());
        reads.iter().for_each(|read| filter.feed(read, &mut plain));
        assert_eq!(text(&plain), expected);
    }
}

#[track_caller]
fn check_find(pattern: &str, output: &str, expected: Option<&str>) {
    let fresh = TextFinder::new(pattern).unwrap().size("10x5".parse().unwrap());
    for reads in cuts(output.as_bytes()) {
        let mut finder = fresh.clone();
        assert_eq!(reads.iter().find_map(|read| finder.feed(read)).as_deref(), expected);
    }
}

#[test]
fn plain_text_has_no_sequences() {
    check_plain("\x1b]0;t\x07\x1b[1mé\x1b[m\tb\x07\r\n\x1b[?2004l\rc\r\r\n", "é\tb\nc\n");
}

#[test]
fn plain_text_keeps_words_apart() {
    check_plain("\x1b[Ha\x1b[2Cb\x1b[2;1Hc", "a  b\nc");
    check_plain("10%\r20%\r\n", "10%\n20%\n");
}

#[test]
fn anchors_work_on_each_line() {
    check_find("^DONE$", "a\r\n\x1b[?2004l\r\x1b[32mDO\x1b[mNE\r\nb", Some("DONE"));
    check_find("^DONE$", "$ echo DONE\r\n", None);
    check_find(r"a\nb", "a\r\nb", Some("a\nb"));
}

#[test]
fn a_prompt_matches_before_its_line_ends() {
    check_find(">>> $", "Python\r\n\x1b[35m>>> \x1b[m", Some(">>> "));
    let finder = TextFinder::new(">>> $").unwrap();
    assert_eq!(finder.find_in(&screen("9x3", ">>> ").snapshot().joined), Some(">>> "));
}

#[test]
fn text_matches_across_wraps() {
    check_find("a long 中文 line", "a long 中文 line", Some("a long 中文 line"));
    // This is how readline moves to the next row.
    check_find("0123456789abc", "0123456789 \rabc", Some("0123456789abc"));
    check_find("^ab23456789$", "0123456789\rab\r\n", Some("ab23456789"));
}

#[test]
fn edits_within_a_line_are_followed() {
    check_find("^cat$", "cot\x08\x08a\r\n", Some("cat"));
    check_find("^ok$", "working\r\x1b[Kok\r\n", Some("ok"));
    check_find("^a b$", "a\x1b[Cb\r\n", Some("a b"));
    check_find("^abc$", "axbc\r\x1b[C\x1b[P\r\n", Some("abc"));
    check_find("^e\u{301}---$", "e\u{301}-\x1b[2b\r\n", Some("e\u{301}---"));
    check_find("ab", "\x1b[1;1Ha\x1b[2;1Hb", None);
}

#[test]
fn text_that_was_written_over_still_matched() {
    check_find("^50%$", "10%\r50%\r99%\r\n", Some("50%"));
}

#[test]
fn what_is_not_shown_does_not_match() {
    check_find("secret|31", "\x1b]2;secret\x07\x1b[31m", None);
}

#[test]
fn the_edge_of_the_window_is_not_the_edge_of_a_line() {
    let mut finder = TextFinder::new("^é|é$|NEEDLE").unwrap();
    let line = format!("<{}", "é".repeat(200_000));
    assert_eq!(finder.feed(format!("{line}>\r\n{line}>").as_bytes()), None);
    let output = format!("{line}NEEDLE{line}>");
    assert_eq!(finder.feed(output.as_bytes()).as_deref(), Some("NEEDLE"));
}

#[test]
fn a_bad_pattern_is_an_error_that_stays_text() {
    let message = TextFinder::new("\x1b(").unwrap_err().to_string();
    assert!(message.contains("unclosed group") && !message.contains('\x1b'), "{message}");
    assert!(TextFinder::new(&"a".repeat(20_000)).unwrap_err().to_string().contains("limit"));
}
