//! What a screen shows.

use exeunt_screen::Screen;

use crate::{feed, screen, text};

#[track_caller]
fn check(size: &str, output: &str, rows: &[&str]) {
    assert_eq!(screen(size, output).snapshot().lines, rows);
}

#[track_caller]
fn check_resize(from: &str, output: &str, to: &str, more: &str, rows: &[&str]) {
    let mut screen = screen(from, output);
    screen.resize(to.parse().unwrap());
    feed(&mut screen, more);
    assert_eq!(screen.snapshot().lines, rows);
}

#[test]
fn a_screen_can_move_between_threads() {
    let screen: Screen = screen("4x1", "hi");
    let text = std::thread::scope(|scope| scope.spawn(move || screen.snapshot().text()).join());
    assert_eq!(text.unwrap(), "hi\n");
}

#[test]
fn text_wraps_only_when_more_follows() {
    check("4x2", "abcd\r\ne", &["abcd", "e"]);
    check("4x2", "abcdefghi", &["efgh", "i"]);
    check("4x2", "\x1b[?7labcdef", &["abcf", ""]);
    check("4x2", "abc中", &["abc", "中"]);
}

#[test]
fn half_a_wide_character_is_never_left() {
    check("6x1", "中文\x1b[2Gx", &[" x文"]);
    check("6x1", "中文\x1b[3Gx", &["中x"]);
    check("6x1", "a中b\x1b[3G\x1b[P", &["a b"]);
    check("6x1", "a中b\x1b[2G\x1b[X\x1b[3Gy", &["a yb"]);
    check("4x1", "ab中\r\x1b[@", &[" ab"]);
    check("6x1", "中b\r\x1b[X", &["  b"]);
}

#[test]
fn erasing_upward_includes_the_first_row() {
    check("4x3", "a\r\nbc\r\nd\x1b[2;1H\x1b[1J", &["", " c", "d"]);
}

#[test]
fn deleting_past_the_margin_spares_the_left() {
    check("6x1", "abcdef\x1b[4G\x1b[99P", &["abc"]);
}

#[test]
fn a_region_scrolls_alone_and_holds_the_cursor() {
    check("2x4", "a\r\nb\r\nc\r\nd\x1b[2;3r\x1b[3H\nx", &["a", "c", "x", "d"]);
    check("2x4", "\x1b[2;3r\x1b[3H\x1b[9Ax\x1b[9By", &["", "x", " y", ""]);
    check("2x4", "\x1b[2;4r\x1b[?6h\x1b[2Gx\x1b[2Hy", &["", " x", "y", ""]);
}

#[test]
fn tabs_line_drawing_insertion_and_repeats_are_followed() {
    check("12x1", "a\tb\t\tc", &["a       b  c"]);
    check("12x1", "\x1b[3g\x1b[4G\x1bH\r\tx", &["   x"]);
    check("4x1", "\x1b(0lq\x1b(Bq", &["┌─q"]);
    check("4x1", "ac\x08\x1b[4hb", &["abc"]);
    check("6x1", "-\x1b[3b", &["----"]);
}

#[test]
fn every_mode_of_the_alternate_screen_keeps_the_main_one() {
    for mode in [47, 1047, 1049] {
        check("6x1", &format!("main\x1b[?{mode}h\ralt"), &["alt"]);
        check("6x1", &format!("main\x1b[?{mode}h\ralt\x1b[?{mode}l"), &["main"]);
    }
}

#[test]
fn a_synchronized_update_that_never_ends_hides_nothing() {
    let screen = screen("6x1", "\x1b[?2026hframe");
    assert_eq!(screen.snapshot().text(), "frame\n");
    assert!(!text(&screen.restore()).contains("2026"));
}

#[test]
fn a_snapshot_has_every_form() {
    let output = "\x1b]2;a title\x07\x1b[1;31mabcde中\x1b[m\r\n$ \x1b[?25l";
    let snapshot = screen("6x4", output).snapshot();
    assert_eq!(snapshot.text(), "abcde\n中\n$\n");
    assert_eq!(snapshot.joined, "abcde中\n$ ");
    assert_eq!(snapshot.ansi, "\x1b[0;1;31mabcde\x1b[0m\n\x1b[0;1;31m中\x1b[0m\n$\n");
    assert_eq!(snapshot.title.as_deref(), Some("a title"));
    assert_eq!((snapshot.cursor.col, snapshot.cursor.row, snapshot.cursor.visible), (2, 2, false));
}

#[test]
fn colours_are_read_in_every_notation() {
    for (given, canonical) in [
        ("38;5;9;4", "4;38;5;9"),
        ("38:5:9;4:3", "4:3;38;5;9"),
        ("48;2;1;2;3", "48;2;1;2;3"),
        ("48:2:1:2:3", "48;2;1;2;3"),
        ("48:2::1:2:3;1", "1;48;2;1;2;3"),
        ("92;103", "92;103"),
        ("1;4;;3", "3"),
    ] {
        let ansi = screen("2x1", format!("\x1b[{given}mx")).snapshot().ansi;
        assert_eq!(ansi, format!("\x1b[0;{canonical}mx\x1b[0m\n"));
    }
}

#[test]
fn narrowing_uses_the_blank_rows_before_it_scrolls() {
    check_resize("6x4", "abcdef\r\n$ ", "3x4", "x", &["abc", "def", "$ x", ""]);
    check_resize("6x2", "abcdef\r\n$ ", "3x2", "x", &["def", "$ x"]);
    check_resize("6x3", "ab中c", "3x3", "d", &["ab", "中c", "d"]);
}

#[test]
fn widening_joins_what_wrapped() {
    check_resize("3x3", "ab中cd", "8x2", "e", &["ab中cde", ""]);
    check_resize("3x2", "abc", "8x2", "d", &["abcd", ""]);
}

#[test]
fn the_alternate_screen_is_cropped_and_the_main_one_wrapped_behind_it() {
    let output = "abcde\x1b[?1049h\x1b[H12中5";
    check_resize("6x2", output, "3x2", "", &["12", ""]);
    check_resize("6x2", output, "3x2", "\x1b[?1049lf", &["abc", "def"]);
}
