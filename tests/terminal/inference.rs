//! A status that is inferred from the title or the screen.

use serde_json::{Value, json};

use super::send;
use crate::support::{Home, Terminal, wait_until};

/// Defines `draw TEXT`, `title TEXT` and `report STATE`.
pub(super) const UI: &str = r#"stty -echo
    draw() { printf '\033[?2026h\033[2J\033[H%b\033[?2026l' "$1"; }
    title() { printf '\033]0;%s\007' "$1"; }
    report() { printf '\033]7501;state=%s\033\\' "$1"; }"#;

#[track_caller]
pub(super) fn await_status(home: &Home, worker: &str, state: &str) -> Value {
    let waited = home.run(&["wait", worker, "--json", "--status", state, "--timeout", "80s"]);
    waited.passes().json()["match"]["status"].clone()
}

/// The state in each `status` event, once the worker has ended.
fn states(home: &Home, worker: &str) -> Value {
    home.wait(worker);
    let events = home.events().into_iter().filter(|event| event["type"] == "status");
    events.map(|event| event["status"]["state"].clone()).collect()
}

#[test]
fn a_match_is_a_status_everywhere_and_is_marked_as_inferred() {
    let home = Home::new();
    let script = r"printf 'Proceed? [y/N] '; read x; echo thanks; read x";
    let id = home.start(&["--blocked-when", r"\[y/N\] \z"], script);
    let blocked = json!({"state": "blocked", "inferred": true});
    assert_eq!(await_status(&home, &id, "blocked"), blocked);
    assert_eq!(home.status(&id)["status"], blocked);
    for verb in [&["ls"][..], &["status", &id]] {
        assert!(home.run(verb).passes().text().contains("blocked (inferred)"));
    }
    let mut console = Terminal::run(home.command(&["console"]), 120, 24);
    console.wait_text("inferred");

    send(&home, &id, &["y", "--submit"]);
    wait_until("the status to go", || home.status(&id)["status"].is_null());
    send(&home, &id, &["\n"]);
    assert_eq!(states(&home, &id), json!(["blocked", null]));
    assert!(home.run(&["events"]).passes().text().contains("status blocked (inferred)"));
}

#[test]
fn the_title_is_matched_too() {
    let home = Home::new();
    let id = home.start(&["--blocked-when", "^Action"], &format!("{UI}; title Action; read x"));
    await_status(&home, &id, "blocked");
}

#[test]
fn a_dialog_is_seen_during_a_flood_of_redraws() {
    let home = Home::new();
    let script =
        format!("{UI}; draw 'Sure?'; while :; do printf '\\033[2;1H%999s' $((i += 1)); done");
    let id = home.start(&["--blocked-when", r"^Sure\?", "--log-limit", "1MiB"], &script);
    await_status(&home, &id, "blocked");
}

#[test]
fn a_report_beats_a_rule_unless_it_says_that_the_program_is_at_rest() {
    let home = Home::new();
    let script = format!(
        "{UI}; report working; draw 'ready Sure?'; read x; report done; read x; report idle; \
         echo again; read x; draw fine; read x"
    );
    let id = home.start_ready(&["--blocked-when", r"Sure\?"], &script);
    home.run(&["wait", &id, "--status", "blocked", "--timeout", "1s"]).code(124);
    send(&home, &id, &["\n"]);
    assert_eq!(await_status(&home, &id, "blocked")["inferred"], true);
    send(&home, &id, &["\n"]);
    home.wait_text(&id, "again");
    await_status(&home, &id, "blocked");
    send(&home, &id, &["\n"]);
    assert_eq!(await_status(&home, &id, "idle"), json!({"state": "idle"}));
    send(&home, &id, &["\n"]);
    assert_eq!(states(&home, &id), json!(["working", "done", "blocked", "idle"]));
}

#[test]
fn an_inferred_status_ends_with_the_process() {
    let home = Home::with_settings(
        "[agents.own.ui]\ncommand = ['sh', '-c']\nstatus = [{ state = 'idle', screen = '^>' }]",
    );
    let id = home.run(&["run", "-d", "--agent", "own", "--", "echo '>'; read x"]).passes().line();
    await_status(&home, &id, "idle");
    send(&home, &id, &["\n"]);
    assert_eq!(home.wait(&id)["status"], Value::Null);
    home.run(&["wait", &id, "--status", "idle"]).code(1);
}

#[test]
fn a_bad_rule_is_refused_before_anything_starts() {
    let home = Home::new();
    for (pattern, why) in [
        ("(", "bad pattern"),
        ("", "empty"),
        ("(a{99}){999}", "bad pattern"),
        (&"a".repeat(2000), "1024"),
    ] {
        home.run(&["run", "-d", "--blocked-when", pattern, "--", "true"]).code(2).says(why);
    }
    home.run(&["run", "-d", "--pipe", "--blocked-when", "a", "--", "true"]).code(2);
    assert_eq!(home.events(), [] as [Value; 0]);

    for (rule, why) in [
        ("state = 'idle', screen = '['", "agents.own.ui.status: bad pattern"),
        ("state = 'idle'", "needs `title`"),
        ("state = 'clear', title = 'a'", "`clear`"),
        ("state = 'idle', screen = 'a', last_lines = 0", "last_lines"),
        ("state = 'idle', titel = 'a'", "titel"),
    ] {
        let settings =
            format!("[agents.own.ui]\ncommand = ['touch', 'ran']\nstatus = [{{ {rule} }}]");
        let home = Home::with_settings(&settings);
        home.run(&["run", "-d", "--agent", "own"]).code(1).says(why);
        assert!(!home.dir().join("ran").exists());
    }
}
