//! Seeded random output, given to the emulator and to tmux at one size.
//!
//! docs/terminal.md lists where the two differ on purpose. Each piece here steers clear of those.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::Config;

use crate::replay::replay;
use crate::tmux::{SIZE, Tmux};

fn piece() -> impl Strategy<Value = String> {
    let words = ["a", "word ", "two words", "中文", "é", "e\u{301}", "👍🏽", "👩‍💻"];
    let moves = [
        "\r\n",
        "\r\x1b[K🇫🇷 ⚠️",
        "\r",
        "\x1b[5G\x1bD",
        "\x1bE",
        "\r\x1bM",
        "\x1b7",
        "\x1b[r\x1b8",
        "\x1b[?6h",
        "\x1b[?6l",
        "\x1b[r",
    ];
    let at = || (1..=10, 1..=40).prop_map(|(row, col)| format!("\x1b[{row};{col}H"));
    prop_oneof![
        // Text is written over blanks, since tmux can leave half of a wide character.
        6 => vec(select(words.to_vec()), 1..14).prop_map(|words| format!("\x1b[2K\x1b[J{}\r", words.concat())),
        3 => (at(), 1..50usize).prop_map(|(at, len)| format!("{at}\x1b[2K{}\r", "x".repeat(len % 2))),
        5 => select(moves.to_vec()).prop_map(String::from),
        3 => (0..12, select(&b"ABCDEFGdST"[..])).prop_map(|(n, action)| format!("\x1b[{n}{}", char::from(action))),
        2 => (1..6, 6..=10, 0..4, select(&['L', 'M'][..]))
            .prop_map(|(top, bottom, n, action)| format!("\x1b[{top};{bottom}r\x1b[?6h\x1b[2H\x1b[{n}{action}")),
        2 => (1..30, 0..9, select(&['@', 'P', 'X', 'K'][..]))
            .prop_map(|(col, n, action)| format!("\r\x1b[2K0123456789abcdefghij\x1b[{col}G\x1b[{}{action}", if action == 'K' { n % 3 } else { n })),
        1 => (0..3).prop_map(|part| format!("\x1b[40G\x1b[2K\x1b[{part}J")),
    ]
}

proptest! {
    #![proptest_config(Config { cases: Config::default().cases / 8, max_shrink_iters: 300, ..crate::properties::config() })]

    #[test]
    fn tmux_has_the_same_history_screen_and_cursor(pieces in vec(piece(), 1..120)) {
        let (output, ours) = (pieces.concat(), replay(SIZE, &pieces.concat()).snapshot(9999));
        let theirs = Tmux::showing(output.as_bytes());
        prop_assert_eq!([ours.history, ours.lines].concat(), theirs.rows(&["-S", "-"]));
        let cursor = format!("{} {}\n", ours.cursor.col, ours.cursor.row);
        prop_assert_eq!(cursor, theirs.ask("#{cursor_x} #{cursor_y}"));
    }
}
