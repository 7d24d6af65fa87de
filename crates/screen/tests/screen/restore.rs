//! Restoring a viewer, and its scrollback.

use exeunt_screen::{Leave, Screen, history};

use crate::{feed, interrogate, screen, text};

#[test]
fn modes_and_the_main_screen_outlast_a_flood() {
    let modes = "MAIN\x1b[?1049h\x1b[?2004h\x1b[?1002;1006h\x1b[?1004h\x1b[>5u\x1b[>4;2m\x1b[?1h";
    let flood: String = (0..3000).map(|line| format!("{line}\r\n")).collect();
    let mut viewer = screen("20x3", screen("20x3", [modes, &flood].concat()).restore());

    assert_eq!(viewer.snapshot().text(), "2998\n2999\n");
    let input = viewer.input_modes();
    assert!(input.bracketed_paste && input.application_cursor);
    assert_eq!((input.kitty_flags, input.modify_other_keys), (5, 2));
    let answers = interrogate(&mut viewer);
    for mode in [1002, 1004, 1006, 1049] {
        assert!(answers.contains(&format!("?{mode};1$y")), "{mode}");
    }

    feed(&mut viewer, "\x1b[?1049l!");
    assert_eq!(viewer.snapshot().text(), "MAIN!\n");
    assert_eq!(viewer.input_modes().kitty_flags, 0);
}

#[test]
fn the_last_way_to_track_the_mouse_is_the_one_restored() {
    let restore = screen("9x1", "\x1b[?1003h\x1b[?1000h").restore();
    assert!(text(&restore).contains("?1000h") && !text(&restore).contains("1003"));
}

#[test]
fn a_join_inside_a_sequence_or_a_character_has_no_gap_or_repeat() {
    let output = "a\x1b[31m中\x1b]2;title\x1b\\🙂\x1b[6nb\x1b[2b".as_bytes();
    let whole = screen("12x2", output).snapshot();
    for at in 0..=output.len() {
        let mut screen = screen("12x2", &output[..at]);
        let mut viewer = Screen::new(screen.size());
        feed(&mut viewer, screen.restore());
        feed(&mut viewer, feed(&mut screen, &output[at..]).shown());
        assert_eq!(viewer.snapshot(), whole, "joined at {at}");
    }
}

#[test]
fn a_stale_viewer_is_repainted_by_undoing_and_restoring() {
    let mut worker = screen("9x3", "old\x1b[?1049h\x1b[?1000h\x1b[>1u\x1b[2;3r\x1b(0\x1b[41mx");
    let (mut viewer, mut leave) = (screen("9x3", worker.restore()), Leave::new());
    leave.watch(&worker.restore());
    feed(&mut worker, "\x1bcnew");
    feed(&mut viewer, [leave.undo(), worker.restore()].concat());
    assert_eq!(viewer.snapshot(), worker.snapshot());
    assert_eq!(interrogate(&mut viewer), interrogate(&mut worker));
}

#[track_caller]
fn check_history(log: &str, max_lines: usize, lines: &str) {
    let bytes = history(log.as_bytes(), "4x2".parse().unwrap(), max_lines);
    assert_eq!(text(&bytes), format!("\r{lines}\n"));
}

#[test]
fn history_is_the_newest_rows_that_scrolled_off() {
    check_history("1\r\n2", 9, "");
    check_history("1\r\n2\r\n3\r\n4\r\n5", 9, "1\r\n2\r\n3\r\n");
    check_history("1\r\n2\r\n3\r\n4\r\n5", 2, "2\r\n3\r\n");
    check_history("1\r\n2\r\n3\r\n4\r\n5", 0, "");
    check_history("1\r\n2\r\n3", usize::MAX, "1\r\n");
}

#[test]
fn history_keeps_colours_and_wraps_and_nothing_else() {
    let log = "\x1b[?2004h\x1b[c\x1b]2;t\x07no\r\x1b[32mabcde\x1b[m\r\n\r\n";
    check_history(log, 9, "\x1b[0;32mabcde\x1b[0m\r\n");
}

#[test]
fn history_leaves_out_the_alternate_screen_and_what_was_cleared() {
    check_history("1\r\n2\r\n3\x1b[?1049ha\r\nb\r\nc\r\n", 9, "1\r\n");
    check_history("1\r\n2\r\n3\x1b[H\x1b[2J\x1b[3Ja\r\nb\r\nc", 9, "a\r\n");
}
