//! A foreground `run` behaves as the command alone would.

use std::fs;

use exeunt_screen::{Checkpoint, Replay};

use super::{attach, file, send};
use crate::support::{Home, Terminal};

const CTRL_Z: &[u8] = b"\x1a";
const ASK: &str = "stty -echo </dev/tty; printf Password: >/dev/tty; read a </dev/tty; stty echo </dev/tty; echo >/dev/tty";

/// An interactive shell that has been given a line.
pub(crate) fn shell(home: &Home, line: &str) -> Terminal {
    let mut bash = home.program("bash");
    bash.args(["--norc", "--noediting", "-i"]).env("PS1", "$ ");
    let mut terminal = Terminal::run(bash, 100, 24);
    terminal.wait_text("$");
    terminal.type_in(format!("{line}\n").as_bytes());
    terminal
}

fn with_script(script: &str) -> Home {
    let home = Home::new();
    fs::write(home.dir().join("script"), script).unwrap();
    home
}

#[test]
fn a_password_is_asked_for_on_the_terminal_and_is_neither_shown_nor_logged() {
    let home = with_script(&format!(r#"{ASK}; echo "${{#a}} $(head -c 3)""#));
    // The second fills the worker's input, which the password must not wait behind.
    for (before, typed) in [("", "abc\n"), ("yes abc | ", "")] {
        let mut terminal =
            shell(&home, &format!("{before}exeunt run --name w -- sh script >out; echo status $?"));
        terminal.wait_text("Password:");
        terminal.type_in(b"secrex\x7ft\r");
        terminal.until("the prompt to end", |it| {
            it.screen.snapshot().cursor.col == 0 && it.modes_are_as_at_start()
        });
        terminal.type_in(typed.as_bytes());
        terminal.wait_text("status 0");
        assert_eq!((file(&home, "out"), home.logs("w")), ("6 abc\n".into(), "6 abc\n".into()));
        assert!(!terminal.text().contains("secre") && terminal.modes_are_as_at_start());
    }
}

#[test]
fn a_prompt_that_nobody_can_answer_any_more_ends() {
    let home = with_script("printf Password: >/dev/tty; read a </dev/tty || exit 7");
    let mut terminal = shell(&home, "exeunt run --name w -- sh script >out; echo status $?");
    terminal.wait_text("Password:");
    terminal.type_in(b"\x1c");
    terminal.wait_text("status 125");
    assert!(terminal.modes_are_as_at_start());
    assert_eq!(home.wait("w")["exit"]["code"], 7);
}

#[test]
fn the_end_of_piped_input_reaches_a_terminal_for_every_reader() {
    let home = Home::new();
    for (script, last) in [
        (r#"printf 'trap "echo $((6 * 7))" EXIT' | exeunt run --pty -- bash --norc"#, "42"),
        (r"printf 'a\nb\n' | exeunt run --pty -- wc -l", "2"),
        (r"printf 'a\nbc' | exeunt run --pty -- sh -c 'cat >x; cat; echo; wc -c <x'", "4"),
        (
            r#"echo 'trap "echo $((6 * 7))" EXIT; sleep 0.2' | exeunt run --pty -- bash --norc"#,
            "42",
        ),
    ] {
        let text = home.bash(script).passes().text();
        assert!(text.trim_end().ends_with(last), "{text:?}");
    }
}

#[test]
fn ctrl_z_gives_the_shell_back_and_fg_resumes_both() {
    let home = with_script(r#"echo ready >&2; read line; echo "got $line" >&2"#);
    for redirection in ["", ">out"] {
        let mut terminal = shell(&home, &format!("exeunt run --name w -- sh script {redirection}"));
        terminal.wait_text("ready");
        terminal.type_in(CTRL_Z);
        terminal.wait_text("Stopped");
        terminal.type_in(b"echo $((6 * 7))\n");
        terminal.wait_text("42");
        assert!(home.leader("w").is_suspended());
        terminal.type_in(b"fg; echo status $?\n");
        terminal.until("the worker to go on", |_| !home.leader("w").is_suspended());
        terminal.type_in(b"it\r");
        terminal.wait_text("got it\nstatus 0");
    }
}

#[test]
fn a_job_goes_on_under_bg_and_so_does_the_worker_of_a_job_that_is_killed() {
    for resume in ["bg", "kill -KILL %1"] {
        let home = Home::new();
        fs::write(home.dir().join("script"), format!("echo ready; {}; echo done", home.gate("go")))
            .unwrap();
        let mut terminal = shell(&home, "exeunt run --name w -- sh script");
        terminal.wait_text("ready");
        terminal.type_in(CTRL_Z);
        terminal.wait_text("Stopped");
        terminal.type_in(format!("{resume}; wait; echo waited $?\n").as_bytes());
        home.open("go");
        assert_eq!(home.wait("w")["exit"]["code"], 0);
        terminal.wait_text(if resume == "bg" { "done" } else { "waited 0" });
        terminal.wait_text("waited 0");
    }
}

#[test]
fn a_program_that_takes_ctrl_z_for_itself_gets_it() {
    let home = with_script(
        r"stty raw -echo; echo ready; head -c 1 | od -An -c; printf 'bye\r\n'; stty sane; kill -TSTP 0; echo back",
    );
    let mut terminal = shell(&home, "exeunt run -- sh script");
    terminal.wait_text("ready");
    terminal.type_in(CTRL_Z);
    terminal.wait_text("Stopped");
    let text = terminal.text();
    assert!(
        text.find("032") < text.find("bye")
            && text.find("bye") < text.find("Stopped")
            && !text.contains("back")
    );
    terminal.type_in(b"bg; wait %1; echo waited $?\n");
    terminal.wait_text("waited 150");
    assert!(!terminal.text().contains("back"));
    terminal.type_in(b"fg\n");
    terminal.wait_text("back");
}

#[test]
fn a_detached_program_that_suspends_itself_goes_on() {
    let home = Home::new();
    for options in [&[][..], &["--pipe"]] {
        for script in ["kill -STOP $$", "kill -STOP 0", "sleep 2.5; sh -c 'kill -STOP $$'"] {
            assert_eq!(
                home.wait(&home.start(options, &format!("{script}; exit 7")))["exit"]["code"],
                7
            );
        }
    }
    // This is Ctrl-Z as the kitty protocol has it.
    let id = home.start_ready(&[], "stty raw -echo; echo ready; head -c 8; sh -c 'kill -TSTP $$'; echo resumed; exec sleep 600");
    let mut viewer = attach(&home, &id, "ready");
    send(&home, &id, &["\x1b[122;5u"]);
    viewer.wait_text("resumed");
}

#[test]
fn dev_tty_has_the_keys_only_while_it_is_used_and_all_of_them_when_it_is_raw() {
    let home = with_script(
        r#"(stty raw; printf raw; od -An -c -N2 >keys; stty sane; printf busy) </dev/tty >/dev/tty; read a; echo "$a""#,
    );
    let mut terminal = shell(&home, "exeunt run -- sh script >out; echo status $?");
    terminal.until("a raw terminal", |it| it.text().contains("\nraw") && !it.makes_signals());
    terminal.type_in(b"\x03\x1a");
    terminal.until("the terminal to be given back", |it| {
        it.text().contains("busy") && it.modes_are_as_at_start()
    });
    terminal.type_in(b"line\n");
    terminal.wait_text("status 0");
    assert_eq!((file(&home, "keys").trim(), &*file(&home, "out")), ("003 032", "line\n"));
}

#[test]
fn a_program_that_asks_where_it_is_after_fg_leaves_the_shells_output_above() {
    let ask = r"printf '\033[6n'; IFS='[;' read -d R _ row _";
    let home = with_script(&format!(
        r#"stty -icanon -echo; {ask}; kill -TSTP 0; {ask}; printf '\033[%sHhere\n' $row"#
    ));
    let mut terminal = shell(&home, "exeunt run -- bash script");
    terminal.wait_text("Stopped");
    terminal.type_in(b"echo $((6 * 7)); fg\n");
    terminal.wait_text("here");
    let mut all = Replay::new(&Checkpoint::start(terminal.screen.size()));
    all.feed(&terminal.received);
    let text = all.snapshot(99).text();
    assert!(text.find("\n42\n").is_some_and(|at| text[at..].contains("here")), "{text}");
}
