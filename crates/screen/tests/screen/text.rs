//! Output as a person would read it.

use exeunt_screen::{PlainText, ScreenFinder, TextFinder};

use crate::{cuts, screen, text};

#[track_caller]
fn check_plain(output: &str, expected: &str) {
    for reads in cuts(output.as_bytes()) {
        let (mut filter, mut plain) = (PlainText::new(), Vec::new());
        reads.iter().for_each(|read| filter.feed(read, &mut plain));
        filter.finish(&mut plain);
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
}

#[test]
fn plain_text_has_the_last_state_of_a_line() {
    check_plain("10%\r20%\r\nworking\r\x1b[Kok", "20%\nok");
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
fn a_move_up_or_down_keeps_the_column() {
    check_find("^ Do you$", "x\r\x1b[1C\x1b[1BDo\x1b[5Gyou\r\n", Some(" Do you"));
}

#[test]
fn the_edge_of_a_gap_is_not_the_edge_of_a_line() {
    let mut finder = TextFinder::new(r"^DONE$|^NE$|DO.+NE|\bREADY").unwrap();
    assert_eq!((finder.feed_part(b"DONE"), finder.skip_gap()), (None, None));
    assert_eq!((finder.feed_part(b"NE\nREADY"), finder.skip_gap()), (None, Some("READY".into())));
}

/// `context` comes before the search begins.
#[track_caller]
fn check_screen(pattern: &str, context: &str, output: &str, expected: Option<&str>) {
    for reads in cuts(output.as_bytes()) {
        let mut finder =
            ScreenFinder::new(&TextFinder::new(pattern).unwrap(), "10x3".parse().unwrap());
        finder.feed_context(context.as_bytes());
        let found = reads.iter().find_map(|read| finder.feed(read)).map(|(_, text)| text);
        assert_eq!(found.or_else(|| finder.search()).as_deref(), expected, "{reads:?}");
    }
}

#[test]
fn placed_text_is_found_before_it_leaves_the_screen() {
    let drawn = "\x1b[1;3Hb\x1b[2;1Hz\x1b[1;1Ha";
    for gone in ["\x1b[2J", "\r\n\n\n\n", "\rxxx", "\x1b[1;3Hx", "\x1b[?1049h", "\x1bc", "\x1b[M"] {
        check_screen("a b", "", &format!("{drawn}{gone}"), Some("a b"));
    }
    check_screen("a b", "", &format!("{drawn}\x1b[3;1H{}", "wraps ".repeat(9)), Some("a b"));
}

#[test]
fn what_the_screen_showed_before_the_search_is_stale() {
    check_screen("DONE", "DONE", "\x1b[2;1Hx\x1b[H", None);
    check_screen("DONE", "DO", "NE", None);
    check_screen(".", "DONE", "\x1b[m", None);
    check_screen("DONE", "DONE\x1b[?1049hx", "\x1b[Hy\x1b[?1049l", None);
    check_screen("DONE", "DONE", "\x1b[?1049h\x1b[Hy\x1b[?1049l", None);
    check_screen("DONE", "DONE", "\x1b[2;3HNE\x1b[2;1HDO", Some("DONE"));
    check_screen("DONE", "DANE", "\x1b[1;2HO", Some("DONE"));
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
