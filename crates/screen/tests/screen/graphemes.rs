//! The width of text.

use crate::screen;
use crate::tmux::{SIZE, Tmux};

const WIDTHS: [(&str, u16); 13] = [
    ("⚠️", 2),
    ("⚠", 1),
    ("👍🏽", 2),
    ("a🏽", 3),
    ("👩‍💻", 2),
    ("👨‍👩‍👧‍👦", 2),
    ("🏳️‍🌈", 2),
    ("🇫🇷 🇩🇪", 5),
    ("1️⃣", 2),
    ("e\u{301}\u{323}", 1),
    ("\u{1112}\u{1161}\u{11ab}", 2),
    ("a\u{ad}b", 3),
    ("ｱ中", 3),
];

#[test]
fn a_grapheme_has_the_width_that_tmux_gives_it() {
    let lines = WIDTHS.map(|(text, _)| format!("{text}\x1b[6D|\x1b[20G{text}")).to_vec();
    for ((text, width), line) in WIDTHS.into_iter().zip(lines) {
        let ours = screen(SIZE, text).snapshot();
        assert_eq!((ours.cursor.col, &*ours.lines[0]), (width, text));
        let restored = screen(SIZE, screen(SIZE, &line).restore());
        assert_eq!(restored.snapshot(), screen(SIZE, &line).snapshot());
        assert_eq!(
            Tmux::showing(text.as_bytes()).ask("#{cursor_x}").trim(),
            width.to_string(),
            "{text}"
        );
    }
}

#[test]
fn flags_are_pairs_and_any_emoji_that_has_skin_takes_a_tone() {
    assert_eq!(screen("9x1", "🇫🇷🇩🇪☝🏽").snapshot().cursor.col, 6);
}

#[test]
fn a_grapheme_that_grows_at_the_margin_wraps_whole() {
    assert_eq!(screen("4x2", "abc⚠️d").snapshot().lines, ["abc", "⚠️d"]);
    assert_eq!(screen("4x2", "abc⚠️d").text(), "abc⚠️d");
    assert_eq!(screen("4x1", "\x1b[?7lab⚠️").snapshot().lines, ["ab⚠️"]);
}

#[test]
fn a_row_that_is_drawn_over_and_over_keeps_its_graphemes() {
    let output = format!("é\u{323}{}", "\x1b[2Ga\u{301}b\u{302}".repeat(99));
    assert_eq!(screen("4x1", output).text(), "é\u{323}a\u{301}b\u{302}");
}
