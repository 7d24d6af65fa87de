//! History that is read at the size that it was written for.

use exeunt_screen::{Checkpoint, Replay, Screen};

use crate::{feed, screen, text};

pub(crate) fn replay(size: &str, output: &str) -> Replay {
    let mut replay = Replay::new(&Checkpoint::start(size.parse().unwrap()));
    replay.feed(output.as_bytes());
    replay
}

/// The history and the screen of a terminal that attaches at that size.
#[track_caller]
fn check(size: &str, output: &str, viewer: &str, above: &[&str], shown: &[&str]) {
    let mut worker = replay(size, output);
    worker.resize(viewer.parse().unwrap());
    let attached = replay(viewer, text(&worker.restore(99, worker.size())));
    for snapshot in [worker.snapshot(99), attached.snapshot(99)] {
        assert_eq!((snapshot.history, snapshot.lines), (to_strings(above), to_strings(shown)));
    }
}

fn to_strings(rows: &[&str]) -> Vec<String> {
    rows.iter().map(ToString::to_string).collect()
}

#[test]
fn a_frame_that_wrapped_is_erased_at_its_own_width() {
    let frame = |n| format!("abcdef\r\n\x1b[A\x1b[2K\x1b[A\x1b[2K{n}\r\n");
    check("4x3", &(1..=4).map(frame).collect::<String>(), "8x3", &["1", "2", "3"], &["4", "", ""]);
}

#[test]
fn a_screen_that_grows_takes_rows_back_unless_it_has_been_cleared() {
    check("4x2", "1\r\n2\r\n3\r\n4", "4x3", &["1"], &["2", "3", "4"]);
    check("4x2", "1\r\n2\r\n3\x1b[H\x1b[2Ja", "4x3", &["1"], &["a", "", ""]);
}

#[test]
fn a_screen_that_shrinks_keeps_the_rows_below_its_cursor() {
    check("4x3", "1\r\n2\r\n3\x1b[H", "4x1", &["1", "2"], &["3"]);
}

#[test]
fn rows_that_leave_a_scroll_region_are_history() {
    check("4x3", "\x1b[3Hbox\x1b[1;2r1\r\n2\r\n3\r\n4", "4x3", &["1", "2"], &["3", "4", "box"]);
    check("4x3", "top\x1b[2;3r\x1b[2H1\r\n2\x1b[2S", "4x3", &["1", "2"], &["top", "", ""]);
}

#[test]
fn a_line_that_spans_the_top_of_the_screen_stays_one() {
    let worker = replay("4x2", "abcdefghij");
    let mut attached = replay("4x2", text(&worker.restore(99, worker.size())));
    attached.resize("12x2".parse().unwrap());
    assert_eq!(attached.snapshot(99).text(), "abcdefghij\n");
}

#[test]
fn a_background_that_fills_a_row_makes_no_second_one() {
    check("8x2", "\x1b[44ma\x1b[K\x1b[m\r\nb\r\nc", "4x2", &["a"], &["b", "c"]);
}

#[test]
fn narrowing_and_widening_again_changes_nothing() {
    let rows: String = (1..=48).map(|n| format!("{n:0190}\r\n")).collect();
    let mut screen = screen("200x50", rows + "$ ");
    let before = screen.snapshot();
    for size in ["20x10", "2x1", "77x60", "200x50"] {
        screen.resize(size.parse().unwrap());
    }
    assert_eq!(screen.snapshot(), before);
}

#[test]
fn links_and_every_attribute_are_restored_in_the_history_too() {
    let styled = "\x1b]8;id=7;https://a\x1b\\\x1b[0;4:3;5;53;73;58:5:9mab\x1b]8;;\x1b\\\x1b[0m";
    assert!(text(&screen("4x1", styled).restore()).contains(styled));
    let worker = replay("4x1", &format!("{styled}{}", "\r\n".repeat(300)));
    assert!(text(&worker.restore(300, worker.size())).contains(styled));
}

#[test]
fn a_checkpoint_holds_few_lines_itself_and_leaves_many_to_a_replay() {
    let mut screen = Screen::new("9x1".parse().unwrap());
    let mut after = |output: &str, offset| {
        feed(&mut screen, output);
        screen.checkpoint(offset).map(|it| it.history.map(|it| (it.since, it.lines.len())))
    };
    assert_eq!(after(&"a\r\n".repeat(110), 1), Some(Some((0, 20))));
    assert_eq!(after("a\r\n\x1b[", 2), None);
    assert_eq!(after("m", 3), Some(Some((0, 22))));
    assert_eq!(after(&"a\r\n".repeat(9999), 4), Some(None));
    assert_eq!(after("a\r\n", 5), Some(Some((4, 2))));
    assert_eq!(after("\x1b[3J", 6), Some(Some((0, 0))));
}
