//! The VT100's screen tests, saving the cursor and wrapping, each beside tmux.

use crate::screen;
use crate::tmux::{SIZE, Tmux};

/// `corner` is the start of the first rows.
#[track_caller]
fn check(output: &str, corner: &[&str]) {
    let (ours, theirs) = (screen(SIZE, output).snapshot(), Tmux::showing(output.as_bytes()));
    assert_eq!(ours.lines, theirs.rows(&[]));
    for (row, start) in ours.lines.iter().zip(corner) {
        assert!(
            row.starts_with(start) && row.is_empty() == start.is_empty(),
            "{row:?} is not {start:?}"
        );
    }
}

#[test]
fn the_alignment_test_fills_the_screen_and_resets_the_margins() {
    check("\x1b[3;5r\x1b[4;4H\x1b#8x", &["xEE", "EEE"]);
    check(
        "\x1b#8\x1b[2;3H\x1b[1J\x1b[4;3H\x1b[J\x1b[3;2H\x1b[1K",
        &["", "   EE", "  EE", "EE", ""],
    );
}

#[test]
fn a_change_of_columns_clears_the_screen() {
    check("old\r\ntext\x1b[?3lnew", &["new", ""]);
}

#[test]
fn controls_within_a_sequence_and_leading_zeros_are_obeyed() {
    check("A\x1b[2\x08CB\r\nA\x1b[\r2CB\x1b[00000000003;000000002HC", &["A B", "A B", " C"]);
}

#[test]
fn the_saved_cursor_has_its_pen_its_characters_and_its_origin() {
    check("\x1b[2;2H\x1b7\x1b[Ha\x1b8b\x1b8\x1b[Cc", &["a", " bc"]);
    check("\x1b[2;3H\x1b8a", &["a"]);
    check("\x1b[2;4r\x1b[?6h\x1b7\x1b[?6l\x1b8\x1b[Ha", &["", "a"]);
    check("\x1b[2;4r\x1b7\x1b[?6h\x1b8\x1b[Ha", &["a", ""]);
    check("a\x1b[?1049h\x1b[5;5H\x1b7\x1b[?1049lb", &["ab"]);
    let saved = "\x1b[1m\x1b)0\x0e\x1b7\x0f\x1b)B\x1b[m\x1b8q";
    assert_eq!(screen("4x1", saved).snapshot().ansi, "\x1b[0;1m─\x1b[0m\n");
}

#[test]
fn wrapping_waits_for_the_next_character() {
    let full = "x".repeat(40);
    check(&format!("{full}\x1b[31m\x07\ta"), &[&full, "a"]);
    check(&format!("{full}\ra\r\nb"), &["axx", "b"]);
    check(&format!("{full}\x1b[Ka"), &[&full, "a"]);
    check(&format!("\x1b[?7l{full}abc\x1b[?7h\r\nd"), &[&format!("{}c", &full[1..]), "d"]);
    check(&format!("\x1b[1;2r\r\n{full}a"), &[&full, "a", ""]);
}

#[test]
fn rows_and_cells_are_inserted_and_deleted_within_the_margins() {
    check("1\r\n2\r\n3\r\n4\x1b[2;3r\x1b[2H\x1b[L", &["1", "", "2", "4"]);
    check("1\r\n2\r\n3\r\n4\x1b[2;3r\x1b[2H\x1b[9M", &["1", "", "", "4"]);
    check("1\r\n2\r\n3\r\n4\x1b[2;3r\x1b[2H\x1bMa\x1b[3H\x1bD\x1bEb", &["1", "", "b", "4"]);
    check("abcdef\r\x1b[2P\x1b[@\x1b[4hx\x1b[4l\x1b[2C\x1b[X", &["x c ef"]);
}
