//! `run --agent`, with scripts that draw what the real UIs draw, cut down to what the presets read.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::inference::{UI, await_status};
use super::turns::{press, prompt};
use crate::support::{Finish, Home};

/// Puts the script on the `PATH` under the agent's name, and starts that agent.
fn start(home: &Home, agent: &str, script: &str) -> String {
    let program = home.dir().join("bin").join(agent);
    fs::create_dir_all(program.parent().unwrap()).unwrap();
    // A child of another test may hold a file that this process wrote, which could then not be run.
    fs::write(home.dir().join("script"), format!("#!/bin/sh\n{UI}\n{script}\nread x\n")).unwrap();
    home.program("cp").arg("script").arg(&program).finish().passes();
    fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
    home.run(&["run", "-d", "--agent", agent]).passes().line()
}

#[track_caller]
fn assert_refuses(home: &Home, worker: &str, why: &str) {
    prompt(home, worker, "hello").code(125).says(why).says("nothing was typed");
}

#[test]
fn an_agent_gets_a_terminal_and_the_arguments_after_its_own() {
    let home = Home::with_settings(
        r#"agents.codex.ui.command = ["sh", "-c", "test -t 0 && echo \"$0,$1\"", "own"]"#,
    );
    assert_eq!(home.run(&["run", "--agent", "codex", "--", "-x"]).passes().text().trim(), "own,-x");
    let id = home.run(&["dispatch", "-d", "--agent", "codex", "--", "more"]).passes().line();
    home.wait_text(&id, "^own,more$");
    home.run(&["run", "--agent", "codex", "--pipe"]).code(2);
}

#[test]
fn a_missing_agent_says_how_to_install_it_and_an_unknown_one_lists_the_others() {
    let home =
        Home::with_settings("agents.gemini.ui.command = ['no-such-gemini']\nagents.bare = {}");
    for verb in [&["run"][..], &["run", "-d"], &["dispatch", "-d"]] {
        let ran = home.run(&[verb, &["--agent", "gemini"]].concat());
        ran.code(127).says("npm install -g @google/gemini-cli");
    }
    home.run(&["run", "--agent", "clod"]).code(2).says("claude, codex, gemini, opencode");
    home.run(&["run", "--agent", "bare"]).code(2).says("ui.command");
}

#[test]
fn claude_codes_menus_are_dialogs_and_its_conversation_is_not() {
    let home = Home::new();
    let script = r"input='\n────────\n❯ \n────────\n  ? for shortcuts'
        report blocked:kind=permission:msg=dHJ1c3Q=; read x; report clear; report idle; draw $input
        read x; report working; draw '● Press\n  esc to cancel'$input; report done
        read x; draw '  Select model\n\n  enter to save · esc to cancel'
        read x; draw $input";
    let id = start(&home, "claude", &format!("IFS=; set -f; {script}"));
    assert_refuses(&home, &id, "blocked: trust");
    press(&home, &id, "Enter").passes();
    assert_eq!(prompt(&home, &id, "hi").passes().json()["status"], json!({"state": "done"}));
    prompt(&home, &id, "/model").code(4);
    assert_refuses(&home, &id, "a dialog is open");
    press(&home, &id, "Enter").passes();
}

#[test]
fn a_turn_that_claude_code_draws_in_one_frame_and_does_not_report_still_ends() {
    let home = Home::new();
    let script = r"show() { draw '● '$1'\n\n✻ Baked for 0s\n\n────────\n❯ '$2'\n────────'; }
        key() { dd bs=1 count=1 >/dev/null 2>&1; }
        stty raw opost; show one; report done
        key; show one h; key; key; show two";
    let id = start(&home, "claude", &format!("IFS=; set -f; {script}"));
    let turn = prompt(&home, &id, "hi").passes().json();
    assert_eq!(turn["status"], json!({"state": "done", "inferred": true}));
    assert!(turn["screen"].as_str().unwrap().starts_with("● two"));
}

#[test]
fn codexs_login_trust_and_menus_are_dialogs() {
    let home = Home::new();
    let script = r"draw '  Choose how you want to use Codex.\n\n> 1. Sign in\n\n  Press enter to continue'
        read x; report blocked:kind=permission:id=startup/trust; draw '  Trust this folder?'
        read x; report clear:id=startup/trust; draw '› Ask Codex\n\n  ? for shortcuts'; report idle
        read x; draw '  Select Model\n  enter select · esc back\033[24;80H'";
    let id = start(&home, "codex", script);
    assert_refuses(&home, &id, "needs a login");
    let trust = press(&home, &id, "Enter").code(4).json();
    assert_eq!(trust["status"], json!({"state": "blocked", "kind": "permission"}));
    assert_refuses(&home, &id, "is blocked;");
    press(&home, &id, "Enter").passes();
    prompt(&home, &id, "/model").code(4).says("a dialog is open");
}

#[test]
fn geminis_status_is_read_from_its_title_and_its_dialogs() {
    let home = Home::new();
    let script = r"input='\n   ? for shortcuts\n────────\n Shift+Tab\n\n >   Type your message\n ~/work'
        ready() { draw $1$input; title '◇  Ready (work)'; }
        title '◇  Ready (work)'; draw ' ╭──╮\n │ Do you trust the files in this folder? │\n ╰──╯'
        read x; ready ''
        read x; printf '\033]0;✦  Working…\007\033]0;◇  Ready\007'
        read x; title '✦  Working…'; title '✋  Action Required (work)'
        read x; title '✦  Working…'; read x
        ready '╭──╮\n│ Do you trust the files │\n╰──╯\n✦ It says\n  ✕ [API Error: no]'
        read x; title '✦  Working…'; ready ' > hi\n\n✕ [API Error:\n  400]\n'";
    let id = start(&home, "gemini", &format!("IFS=; set -f; {script}"));
    assert_refuses(&home, &id, "trust this folder");
    press(&home, &id, "Enter").passes();
    let at_once = prompt(&home, &id, "a turn within one write").passes().json();
    assert_eq!(at_once["status"], json!({"state": "idle", "inferred": true}));
    prompt(&home, &id, "run it").code(4);
    assert_refuses(&home, &id, "asks for an answer");
    home.run(&["keys", &id, "Enter"]).passes();
    await_status(&home, &id, "working");
    press(&home, &id, "Enter").passes();
    prompt(&home, &id, "fail").code(1).says("request failed");
}

#[test]
fn opencodes_status_is_read_from_the_foot_of_its_screen() {
    let home = Home::new();
    let script = r"show() { draw $1'\n  ┃\n  ┃ \00337\n  ┃  Build · m\n  ╹▀▀▀▀\n'$2'  ctrl+p commands\00338'; }
        busy() { show '' '  ⬝⬝■■■■■■  esc interrupt'; }
        show ''
        read x; busy; draw '  ┃  △ Permission required\n  ┃  Allow once  Reject\n  ┃'
        read x; busy; read x
        show '  ┃  △ Permission required\n  Back          esc\n  esc interrupt\n  ▣  Build · m · 3.5s'
        read x; busy; show '  ┃  refused\n\n  ▣  Build · m\n'
        read x; show '      Select model          esc\n      Search\n'; printf '\033[2;7H'";
    let id = start(&home, "opencode", &format!("IFS=; set -f; {script}"));
    prompt(&home, &id, "run it").code(4);
    assert_refuses(&home, &id, "asks for permission");
    home.run(&["keys", &id, "Enter"]).passes();
    await_status(&home, &id, "working");
    press(&home, &id, "Enter").passes();
    prompt(&home, &id, "fail").code(1);
    prompt(&home, &id, "/models").code(4).says("a dialog is open");
}
