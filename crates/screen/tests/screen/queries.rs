//! Queries, and what viewers get.

use exeunt_screen::{Effects, Screen, Size};

use crate::{cuts, feed, screen, text};

/// However `output` is cut into reads, the program gets `replies` and viewers get `shown`.
#[track_caller]
fn check(output: impl AsRef<[u8]>, replies: &str, shown: &str) {
    for reads in cuts(output.as_ref()) {
        let mut screen = Screen::new(Size::default());
        let all: Vec<Effects> = reads.iter().map(|read| feed(&mut screen, read)).collect();
        let gather = |part: fn(&Effects) -> &[u8]| all.iter().map(|e| text(part(e))).collect();
        let got: (String, String) = (gather(Effects::replies), gather(Effects::shown));
        assert_eq!(got, (replies.into(), shown.into()), "{reads:?}");
    }
}

#[test]
fn a_query_is_answered_once_and_never_shown() {
    let version = format!("\x1bP>|exeunt({})\x1b\\", env!("CARGO_PKG_VERSION"));
    for (query, reply) in [
        ("\x1b[c", "\x1b[?62;22c"),
        ("\x1bZ", "\x1b[?62;22c"),
        ("\x1b[>c", "\x1b[>1;10;0c"),
        ("\x1b[=c", "\x1bP!|00000000\x1b\\"),
        ("\x1b[>0q", &version),
        ("\x1b[5n", "\x1b[0n"),
        ("\x1b[6n", "\x1b[1;2R"),
        ("\x1b[?6n", "\x1b[?1;2R"),
        ("\x1b[?25$p", "\x1b[?25;1$y"),
        ("\x1b[?2026$p", "\x1b[?2026;2$y"),
        ("\x1b[?2048$p", "\x1b[?2048;0$y"),
        ("\x1b[4$p", "\x1b[4;2$y"),
        ("\x1b[?u", "\x1b[?0u"),
        ("\x1b[?4m", "\x1b[>4;0m"),
        ("\x1b[14t", "\x1b[4;384;640t"),
        ("\x1b[18t", "\x1b[8;24;80t"),
        ("\x1b]10;?\x07", "\x1b]10;rgb:e5e5/e5e5/e5e5\x07"),
        ("\x1b]11;?\x1b\\", "\x1b]11;rgb:0000/0000/0000\x1b\\"),
        ("\x1b]4;67;?\x07", "\x1b]4;67;rgb:5f5f/8787/afaf\x07"),
        ("\x1b]52;c;?\x07", "\x1b]52;c;\x07"),
        ("\x1b]7501;?\x1b\\", "\x1b]7501;?\x1b\\"),
        ("\x1bP$qr\x1b\\", "\x1bP1$r1;24r\x1b\\"),
        ("\x1bP+q544e\x1b\\", "\x1bP0+r\x1b\\"),
    ] {
        check(format!("a{query}b"), reply, "ab");
    }
}

#[test]
fn a_query_about_a_missing_feature_is_not_left_to_viewers() {
    for query in [
        "\x05",
        "\x1b[?15n",
        "\x1b[1$w",
        "\x1b[1;1;1;1;1;1*y",
        "\x1b[?2048h",
        "\x1b_Gi=31,a=q;AAAA\x1b\\",
        "\x1b]21;foreground=?\x07",
        "\x1b]99;i=1:p=?;\x07",
        "\x1b]1337;ReportCellSize\x07",
    ] {
        check(format!("a{query}b"), "", "ab");
    }
}

#[test]
fn everything_else_is_shown_as_it_came() {
    let output = "é中\x07\x1b[5;53m\x1b]8;;http://a/?b=?\x1b\\x\x1b]52;c;aGk=\x07\x1b]2;why?\x07\
                  \x1bPq#0~~\x1b\\\x1b_Ga=T,q=2,i=1;AAAA\x1b\\\x1b[?2026h\x1b[>1u\r\n";
    check(output, "", output);
}

#[test]
fn the_cursor_is_reported_where_it_was_when_asked() {
    check("\x1b[5;7H\x1b[6n\x1b[H", "\x1b[5;7R", "\x1b[5;7H\x1b[H");
    check("\x1b[5;9r\x1b[?6h\x1b[6n", "\x1b[1;1R", "\x1b[5;9r\x1b[?6h");
}

#[test]
fn effects_are_of_the_last_feed_only() {
    let (mut screen, mut effects) = (Screen::new(Size::default()), Effects::new());
    screen.feed(b"a\x1b[6n", &mut effects);
    assert!(effects.cursor_asked());
    effects.set_viewed(false);
    screen.feed(b"b\x1b[5n", &mut effects);
    assert!(!effects.cursor_asked());
    assert_eq!((text(effects.replies()), text(effects.shown())), ("\x1b[0n", ""));
}

#[test]
fn a_sequence_that_also_asks_is_shown_without_the_question() {
    let reply = "\x1b]4;1;rgb:1010/2020/3030\x07";
    check("\x1b]4;1;#123;1;?\x07", reply, "\x1b]4;1;#123\x07");
    check("\x1b[?1004;2048h", "", "\x1b[?1004h");
}

#[test]
fn removing_a_query_cannot_make_another() {
    check("\x1b\x1b[5n[c", "\x1b[0n", "[c");
    check("\x1b[6\x1b[5nn", "\x1b[0n", "n");
    check(b"\xc2\x1b[5n\x9bc", "\x1b[0n", "\u{fffd}\u{fffd}c");
}

#[test]
fn a_query_cannot_hide_behind_control_characters() {
    check("\x1b[\r5n", "\x1b[0n", "\r");
    check("\x1b]7501;\n?\x07", "\x1b]7501;?\x07", "");
    check("\u{9b}c", "", "c");
    check("\x1b]2;a\u{9c}\u{9b}c\x07", "", "");
}

#[test]
fn output_is_never_echoed_as_input() {
    let effects = feed(&mut screen("9x1", "\x1b]2;rm -rf\x07"), "\x1b[21t\x1b]52;rm -rf;?\x07");
    assert_eq!(text(effects.replies()), "\x1b]l\x1b\\\x1b]52;;\x07");
}
