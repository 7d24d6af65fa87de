//! Output that tries to grow or break the emulator.

use exeunt_screen::{Checkpoint, Replay, Screen, Size};

use crate::{feed, screen, text};

#[test]
fn an_endless_string_is_dropped_and_the_screen_goes_on() {
    for (start, filler, end) in [
        ("\x1b]2;", "1".repeat(1 << 19), "\x07ok"),
        ("\x1bPq", "1".repeat(1 << 19), "\x1b\\ok"),
        ("\x1b[", "1".repeat(1000), "mok"),
        ("\x1b", " ".repeat(1000), "mok"),
    ] {
        let mut screen = screen("9x1", start);
        for _ in 0..3 {
            assert_eq!(feed(&mut screen, &filler).shown(), b"");
        }
        assert_eq!(text(feed(&mut screen, end).shown()), "ok", "{start:?}");
        assert_eq!(screen.snapshot().title, None);
    }
}

#[test]
fn a_large_clipboard_still_reaches_viewers() {
    let output = format!("\x1b]52;c;{}\x07", "A".repeat(500_000));
    assert_eq!(feed(&mut screen("9x1", ""), &output).shown(), output.as_bytes());
}

#[test]
fn what_is_pushed_or_piled_up_has_a_bound() {
    let title = format!("\x1b]2;{}\x07", "é".repeat(5000));
    for piece in ["\x1b[>1u", "\x1b[22t", "\u{301}"] {
        let sizes = [100, 10_000]
            .map(|count| screen("9x1", format!("{title}a{}", piece.repeat(count))).restore().len());
        assert!(sizes[0] == sizes[1] && sizes[0] < 2000, "{piece:?}: {sizes:?}");
    }
}

#[test]
fn a_repeat_writes_at_most_a_row() {
    let mut screen = screen("4x3", "");
    assert_eq!(text(feed(&mut screen, "a\x1b[65535b\x1b[65535b").shown()), "aa\x1b[3b");
    assert_eq!(screen.snapshot().text(), "aaaa\na\n");
}

#[test]
fn huge_counts_are_clamped_at_any_size() {
    for size in ["2x1", "1000x1", "2x1000"] {
        for action in '@'..='~' {
            let counts = format!("\x1b[99999999999{action}中\x1b[65535;65535{action}");
            let screen = screen(size, format!("中{counts}\x1bcok"));
            assert_eq!(screen.snapshot().text(), "ok\n");
        }
    }
}

#[test]
fn a_huge_screen_is_not_recoloured_at_a_stroke() {
    for erase in ["2J", "999S", "999L"] {
        let coloured_rows = |size| {
            let ansi = screen(size, format!("\x1b[41m\x1b[{erase}x")).snapshot().ansi;
            ansi.matches("41m").count()
        };
        assert_eq!((coloured_rows("80x24"), coloured_rows("1000x101")), (24, 1));
    }
}

#[test]
fn invalid_utf8_is_replaced_as_the_standard_library_does() {
    let output = b"\xc0\x9b \xe0\x80\x9b \xed\xa0\x80 \xf4\x90\x80\x80 \xe4\xb8 \xff.";
    assert_eq!(text(feed(&mut screen("9x1", ""), output).shown()), String::from_utf8_lossy(output));
}

#[test]
fn wide_text_survives_the_extreme_sizes() {
    let mut screen = Screen::new(Size::MAX);
    feed(&mut screen, "中".repeat(20_000));
    screen.resize(Size::MIN);
    feed(&mut screen, "中文".repeat(100));
    screen.resize(Size::default());
    assert!(screen.text().ends_with(&format!("中中{}", "中文".repeat(100))));
}

#[test]
fn links_have_bounds_and_the_newest_are_kept() {
    let link = |address: &str| format!("\x1b]8;;{address}\x1b\\");
    let long = format!("{}x", link(&"a".repeat(5000)));
    assert_eq!(text(feed(&mut screen("9x1", link("b")), long).shown()), format!("{}x", link("")));

    let many: String = (0..70_000).map(|n| format!("\r{}x", link(&format!("h:{n}")))).collect();
    let restore = screen("9x2", format!("{}old\r\n{many}", link("first"))).restore();
    assert!(text(&restore).contains("old\r\n\x1b]8;;h:69999\x1b\\x"), "{:?}", text(&restore));

    let every_other = format!("\x1b[H{}{}", link(""), "\x1b[Cy".repeat(499));
    let rows = format!("{}{}", link(&"a".repeat(4000)), "x".repeat(1000));
    let output = format!("{rows}{every_other}\x1b[L\r").repeat(50);
    assert!(screen("1000x50", output).restore().len() < 4 << 20);
}

#[test]
fn a_replay_keeps_a_bounded_history() {
    let mut replay = Replay::new(&Checkpoint::start(Size::clamped(1000, 10)));
    replay.feed(&b"\x1b#8\x1b[9S".repeat(2000));
    assert!(replay.is_cut() && (4000..9000).contains(&replay.line_count()));
}
