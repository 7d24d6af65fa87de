//! What a viewer finds above the screen, whatever the sizes.

use super::tmux::Pane;
use super::{attach, screen, send};
use crate::support::{Home, wait_until};

fn rows(range: std::ops::RangeInclusive<usize>, rest: &str) -> Vec<String> {
    range.map(|n| format!("row-{n}.{rest}")).collect()
}

/// Runs the script at that size, and attaches from tmux at others. Each time, that has exactly `lines`.
#[track_caller]
fn check(size: &str, script: &str, lines: &[String]) {
    let home = Home::new();
    let id = home.start_ready(&["--size", size], &format!("{script}; echo ready; exec sleep 600"));
    let expected = [lines, &["ready".to_owned()]].concat();
    for (name, viewer, options) in
        [("a", "80x24", ""), ("b", "59x9", ""), ("c", "200x50", ""), ("d", "33x7", "--read-only")]
    {
        let Some(pane) = Pane::run(&home, name, viewer, &format!("exeunt attach {id} {options}"))
        else {
            return;
        };
        pane.wait_text("ready");
        assert!(pane.lines() == expected, "at {viewer}: {:?}", pane.lines());
    }
    let plain = home.run(&["logs", "--plain", &id]).passes().text();
    assert_eq!(Vec::from_iter(plain.lines().filter(|line| !line.is_empty())), expected);
}

#[test]
fn each_row_that_wrapped_is_there_once() {
    let script = r"for i in $(seq 100); do printf 'row-%s. %060d\n' $i 0; done";
    check("60x24", script, &rows(1..=100, &format!(" {:060}", 0)));
}

#[test]
fn an_erased_frame_does_not_come_back() {
    let script =
        r"for i in $(seq 60); do printf '%070d\n\033[1A\033[2K\033[1A\033[2Krow-%s.\n' 0 $i; done";
    check("60x24", script, &rows(1..=60, ""));
}

#[test]
fn rows_that_a_scroll_region_pushed_out_are_kept() {
    let script =
        r"printf '\033[1;5r'; for i in $(seq 300); do echo row-$i.; done; printf '\033[r\033[5H'";
    check("60x24", script, &rows(1..=300, ""));
}

#[test]
fn rows_that_lie_megabytes_apart_in_the_log_are_all_there() {
    let script = r#"yes "$(printf 'spinning, spinning, spinning, spinning\r\033[K')" | head -2000 | tr -d '\n' >spin
        for i in $(seq 40); do seq -f row-%g. $((i * 10 - 9)) $((i * 10)); cat spin; done
        seq -f row-%g. 401 1900"#;
    check("60x24", script, &rows(1..=1900, ""));
}

#[test]
fn narrowing_and_widening_again_brings_the_text_back() {
    let home = Home::new();
    let id = home.start_ready(&[], r"seq -f %068g 20; echo ready; exec sleep 600");
    let before = screen(&home, &id);
    for size in ["40x24", "80x24"] {
        home.run(&["resize", &id, size]).passes();
    }
    assert_eq!(screen(&home, &id), before);
}

#[test]
fn the_history_of_a_screen_is_the_rows_above_it() {
    let home = Home::new();
    let id = home
        .start_ready(&["--size", "20x4"], r"seq -f %012g 500; printf '\033[1mready'; read _; exit");
    home.run(&["resize", &id, "10x4"]).passes();
    let shown = |options: &[&str]| home.run(&[&["screen", &id], options].concat()).passes();
    assert_eq!(shown(&[]).text(), "99\n0000000005\n00\nready\n");
    assert_eq!(
        shown(&["--history", "3"]).text(),
        format!("0000000004\n98\n0000000004\n{}", shown(&[]).text())
    );
    assert_eq!(
        shown(&["--history", "1", "--json"]).json()["history"],
        serde_json::json!(["0000000004"])
    );
    assert!(shown(&["--history", "1", "--ansi"]).text().ends_with("00\n\x1b[0;1mready\x1b[0m\n"));
    send(&home, &id, &["--submit", ""]);
    home.wait(&id);
    assert_eq!(shown(&["--history", "99999"]).text().lines().count(), 1001);
}

#[test]
fn a_log_that_was_stored_without_sizes_is_read_at_its_last_one() {
    let home = Home::new();
    let id =
        home.start(&["--size", "10x3"], r"printf '%015d\n\033[A\033[K\033[A\033[Kok\n' 0; seq 9");
    home.wait(&id);
    let header = home.state().join("workers").join(&id).join("log.json");
    std::fs::write(header, r#"{"format":1,"value":{"limit":67108864}}"#).unwrap();
    assert!(home.run(&["logs", "--plain", &id]).passes().text().starts_with("ok\n1\n"));
    assert!(home.run(&["screen", "--history", "99", &id]).passes().text().starts_with("ok\n1\n"));
}

#[test]
fn a_link_is_restored_and_a_grapheme_is_two_cells() {
    let home = Home::new();
    let link = "\x1b]8;;https://example.org\x1b\\label\x1b]8;;\x1b\\";
    let id = home.start_ready(
        &[],
        &format!("printf '%s ready\\n' '{link}'; printf '⚠️👍🏽👩‍💻'; exec sleep 600"),
    );
    let viewer = attach(&home, &id, "💻");
    assert!(viewer.state().contains(link), "{:?}", viewer.state());
    assert_eq!(screen(&home, &id)["cursor"]["col"], 6);
}

#[test]
fn viewers_of_two_sizes_who_take_turns_each_have_every_row_once() {
    let home = Home::new();
    let script = r#"stty -echo; n=0; while printf 'row-%s. %060d\n' $(seq -f '%g 0' $((n + 1)) $((n + 30))); do read _; n=$((n + 30)); done"#;
    let id = home.start(&["--size", "60x24"], script);
    let attach = |name, size| {
        Pane::run(&home, name, size, &format!("exeunt attach {id}"))
            .inspect(|it| it.wait_text("row-30."))
    };
    home.wait_text(&id, "row-30");
    let Some(panes) = attach("large", "80x24").zip(attach("small", "40x10")) else { return };
    for (turn, pane) in [&panes.0, &panes.1, &panes.0, &panes.1].into_iter().enumerate() {
        let last = 60 + 30 * turn;
        pane.type_in("\r");
        pane.wait_text(&format!("row-{last}."));
        let expected = rows(1..=last, &format!(" {:060}", 0)).concat().replace(' ', "");
        wait_until("each row once", || pane.lines().concat().replace(' ', "") == expected);
    }
}
