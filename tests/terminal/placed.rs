//! `wait` sees what `screen` shows, and no report that ended with its process.

use serde_json::Value;

use super::send;
use crate::support::Home;

/// Ways to draw `Do you`, as formats for `printf`.
const DRAWINGS: [&str; 9] = [
    // Claude Code's permission prompt.
    r"x\r\033[1C\033[1BDo\033[5Gyou\n",
    r"\033[3;4Hyou\033[1;1Htitle\033[3;1HDo",
    r"Do\r\nother\033[A\033[4Gyou",
    r"\033[5d\033[2`Do\033[ayou",
    r"Do \0337\033[9;1Hstatus\0338you",
    r"DoXyou\033[4D\033[X",
    r"Dx yxu\r\n\033[A\033[Co\033[2Co",
    r"\033[?1049h\033[2;4Hyou\033[2;1HDo",
    r"Do\r\nbelow\033M\033[2Dyou",
];

#[test]
fn text_that_is_placed_by_cursor_moves_matches() {
    let home = Home::new();
    for drawing in DRAWINGS {
        let script = format!(
            "stty -echo; printf 'ready\\n'; read x; printf '\\033[2J\\033[H{drawing}'; read x; printf '\\033[?1049l\\033[2J'"
        );
        let id = home.start_ready(&[], &script);
        let at = send(&home, &id, &["\n"]);
        let wait = |after: &str| {
            home.run(&["wait", &id, "--text", "Do you", "--after", after, "--timeout", "60s"])
        };
        wait(&at).passes();
        wait("0").passes();
        assert!(home.run(&["screen", &id]).text().contains("Do you"), "{drawing}");

        // It is stale past its offset, and is still found before that once it has been erased.
        let later = send(&home, &id, &["\n"]);
        home.wait(&id);
        wait(&later).code(1);
        wait(&at).passes();
        wait("0").passes();
    }
}

#[test]
fn a_frame_that_changes_only_some_cells_of_the_last_one_matches() {
    let home = Home::new();
    let script = r"stty -echo; printf 'step 1 of 3\nready'; read x; printf '\033[1;6H2'; read x";
    let id = home.start_ready(&[], script);
    let at = send(&home, &id, &["\n"]);
    let wait = |text| home.run(&["wait", &id, "--text", text, "--after", &at, "--timeout", "60s"]);
    wait("step 2 of 3").passes();
    send(&home, &id, &["\n"]);
    wait("of 3").code(1);
}

#[test]
fn working_and_blocked_end_with_the_process() {
    let home = Home::new();
    for state in ["blocked", "working"] {
        let id = home.start(&[], &format!(r"printf '\033]7501;state={state}\007'; exec sleep 600"));
        home.run(&["wait", &id, "--status", state]).passes();
        assert_eq!(home.run(&["stop", "--json", &id]).passes().json()["status"], Value::Null);

        home.run(&["wait", &id, "--status", state]).code(1);
        home.run(&["wait", &id, "--status", state, "--after", "0"]).code(1);
        assert_eq!(
            (&home.status(&id)["status"], &home.wait(&id)["status"]),
            (&Value::Null, &Value::Null)
        );
        let listed = home.run(&["ls", "--json"]).passes().json();
        assert_eq!(listed["status"], Value::Null);
        assert!(!home.run(&["ls"]).passes().text().contains(&format!(" {state} ")));
        home.run(&["rm", &id]).passes();
    }
}
