//! Sizes, wide characters, pastes, colour, and other people's escape sequences.

use super::{User, console, tasks};
use crate::support::Home;

fn paste(text: &str) -> String {
    format!("\x1b[200~{text}\x1b[201~")
}

#[test]
fn wide_text_keeps_its_cursor_through_any_resize() {
    let home = Home::new();
    let mut user = User::in_chat(&home);
    user.type_in("日本語".repeat(20).as_bytes());
    for (columns, rows, column) in [(80, 24, 4 + 46), (200, 50, 4 + 120), (20, 6, 4 + 8)] {
        user.resize(2, 1);
        user.resize(columns, rows);
        user.until("the cursor at the end of the draft", |it| {
            let screen = it.screen.snapshot();
            (screen.cursor.col, screen.cursor.row) == (column, rows - 3)
                && screen.lines[usize::from(rows) - 2].ends_with('╯')
        });
    }
}

#[test]
fn a_paste_is_one_message_and_one_past_the_limit_is_refused() {
    let home = Home::new();
    let mut user = User::in_chat_by(&home, console(&home, &["--", "wc", "-l"]));
    user.press(&format!("kept{}", paste(&"x".repeat(1 << 20))), "1024 KiB was not pasted");
    user.wait_draft(&["kept"]);
    user.press(&paste(&"/cancel 日本語\r".repeat(10_000)), "10001 lines");
    assert_eq!(tasks(&home).len(), 0);
    user.press("\r", "   10000\n");
    user.wait_text("… the rest is not shown");
}

#[test]
fn without_colour_what_failed_still_stands_out() {
    let home = Home::new();
    home.wait(&home.start(&["--name", "job"], "exit 1"));
    for (no_color, is_coloured) in [("", true), ("1", false)] {
        let mut command = console(&home, &[]);
        command.env("NO_COLOR", no_color);
        let mut user = User::run(&home, command);
        user.wait_row(&["› ✗ exit 1"]);
        let styled = user.screen.snapshot().ansi;
        let (_, before_mark) = styled.split_once('✗').unwrap().0.rsplit_once("\x1b[").unwrap();
        assert!(before_mark.split([';', 'm']).any(|parameter| parameter == "1"), "{styled:?}");
        assert_eq!(String::from_utf8_lossy(&user.received).contains("38;5;"), is_coloured);
    }
}

#[test]
fn nobodys_text_reaches_the_terminal_as_a_sequence() {
    let home = Home::new();
    let title = "\x1b]2;hijacked\x07";
    home.run(&["task", "spawn", "--wait", title, "--", "cat"]).passes();
    let mut user = User::at_overview(&home);
    user.wait_text("turn 1");
    user.press("\r", "Esc back");
    user.press(&paste(title), r"│ › \u{1b}]2;hijacked");
    let received = String::from_utf8_lossy(&user.received);
    assert!(received.split("\x1b]").skip(1).all(|osc| osc.starts_with("2;exeunt")), "{received:?}");
}
