//! Leaving a terminal as it was.

use exeunt_screen::Leave;

use crate::{cuts, feed, screen, text};

#[track_caller]
fn check(written: &str, undo: &str) {
    for writes in cuts(written.as_bytes()) {
        let mut leave = Leave::new();
        writes.iter().for_each(|bytes| leave.watch(bytes));
        assert_eq!(text(&leave.undo()), undo);
        assert_eq!(leave.undo(), b"");
    }
}

#[test]
fn what_was_not_changed_is_not_touched() {
    check("text\r\n\x1b[H", "");
    check("\x1b[?1049h\x1b[>1u\x1b[?25l\x1b[?25h\x1b[<u\x1b[?1049l\x1b=\x1b>", "");
}

#[test]
fn each_change_is_undone() {
    check("\x1b[?1000;1006h\x1b[?25l", "\x1b[?25h\x1b[?1000l\x1b[?1006l");
    check("\x1b[?47h", "\x1b[?47l");
    check("\x1b[>4;2m", "\x1b[>4m");
    check("\x1b=\x1b[4h", "\x1b[4l\x1b>");
    check("\x1b[5 q\x1b[31m", "\x1b[0 q\x1b[0m");
    check("\x1b]4;3;red\x07\x1b]11;blue\x07", "\x1b]104;3\x1b\\\x1b]111\x1b\\");
    check("\x1b]8;;http://a\x07", "\x1b]8;;\x1b\\");
    check("\x1b]7501;state=working\x07", "\x1b]7501;state=clear\x1b\\");
}

#[test]
fn kitty_keys_are_popped_on_the_screen_where_they_were_pushed() {
    check("\x1b[>1u\x1b[?1049h\x1b[>1u\x1b[>3u", "\x1b[<2u\x1b[?1049l\x1b[<1u");
    check("\x1b[?1049h\x1b[>1u\x1b[?1049l", "\x1b[?1049h\x1b[<1u\x1b[?1049l");
    check("\x1b[=1u", "\x1b[=0u");
}

#[test]
fn an_unfinished_sequence_is_ended_first() {
    check("\x1b[?2004h\x1b[3", "\x18\x1b[?2004l");
    check("\x1bPq###", "\x18\x1b\\");
}

#[test]
fn the_users_title_and_cursor_survive() {
    let mut worker = screen("9x5", "");
    let shown = feed(&mut worker, "\x1b[23t\x1b]2;one\x07\x1b[22t\x1b]2;two\x07\x1b[2;3r\x1b[3;4H");
    let written = [Leave::SAVE_TITLE, shown.shown()].concat();
    let (mut terminal, mut leave) = (screen("9x5", "\x1b]2;mine\x07"), Leave::new());
    leave.watch(&written);
    feed(&mut terminal, [written, leave.undo()].concat());

    let snapshot = terminal.snapshot();
    assert_eq!(snapshot.title.as_deref(), Some("mine"));
    assert_eq!((snapshot.cursor.row, snapshot.cursor.col), (2, 3));
}
