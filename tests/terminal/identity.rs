//! What a program learns of its terminal.

use std::fs;

use super::tmux::Pane;
use super::{attach, detach, file, send};
use crate::support::{Finish, Home, Terminal, program, wait_until};

const WHITE: [u8; 3] = [255; 3];
/// For each line that it is sent, it appends its background and its size in pixels to `told`.
const ASKER: &str = r#"stty -echo -icanon; echo ready
    while read -r _; do
        printf '\033]11;?\a\033[14t'; read -rd $'\a' colour; read -rd t pixels
        echo "${colour#*:} ${pixels#*;}" >>told
    done"#;

#[track_caller]
fn assert_told(home: &Home, worker: &str, expected: &str) {
    wait_until(expected, || {
        fs::write(home.dir().join("told"), "").unwrap();
        send(home, worker, &["\n"]);
        wait_until("an answer", || file(home, "told").ends_with('\n'));
        file(home, "told").trim() == expected
    });
}

/// A shell on a white terminal, which runs `script` once the terminal is that.
fn on_white_terminal(home: &Home, script: &str) -> Terminal {
    fs::write(home.dir().join("asker"), ASKER).unwrap();
    let mut shell = home.program("bash");
    shell.args(["-c", &format!("{}; {script}", home.gate("white"))]);
    let mut terminal = Terminal::run(shell, 80, 24);
    terminal.set_looks((10, 20), WHITE);
    home.open("white");
    terminal
}

#[test]
fn a_foreground_run_on_a_white_terminal_is_told_so_at_its_first_question() {
    let home = Home::new();
    let mut terminal = on_white_terminal(
        &home,
        r#"exeunt run -- bash -c 'stty -echo -icanon; printf "\033]11;?\a"; read -rd $(printf "\a") it; echo ${it#*:}'"#,
    );
    assert!(terminal.finish().success() && terminal.modes_are_as_at_start());
    assert_eq!(terminal.text(), "ffff/ffff/ffff\n");
}

#[test]
fn colours_and_pixels_are_the_callers_and_then_the_last_viewers() {
    let home = Home::new();
    let mut caller = on_white_terminal(&home, "id=$(exeunt run -d --name w -- bash asker)");
    assert!(caller.finish().success() && caller.modes_are_as_at_start());
    assert_eq!(caller.text(), "");
    home.wait_text("w", "ready");
    assert_told(&home, "w", "ffff/ffff/ffff 480;800");

    let mut viewer = attach(&home, "w", "ready");
    viewer.set_looks((7, 15), WHITE);
    assert_told(&home, "w", "0000/0000/0000 360;560");
    detach(&mut viewer);
    assert_told(&home, "w", "0000/0000/0000 360;560");
}

#[test]
fn a_program_that_asks_is_told_when_the_viewers_theme_changes() {
    let home = Home::new();
    let id = home.start_ready(&[], r"stty raw -echo; printf '\033[?2031hready'; exec cat >input");
    let mut viewer = attach(&home, &id, "ready");
    viewer.set_looks((8, 16), WHITE);
    viewer.until("the report", |_| file(&home, "input").ends_with("\x1b[?997;2n"));
    assert!(!file(&home, "input").contains("rgb"));
}

#[test]
fn what_was_typed_ahead_of_a_start_is_left_for_the_shell() {
    let home = Home::new();
    let mut shell = home.program("bash");
    shell.args([
        "-c",
        &format!("{}; exeunt run -d -- true; read a; read b; echo got $a $b", home.gate("typed")),
    ]);
    let mut terminal = Terminal::run(shell, 80, 24);
    terminal.type_in(b"one\ntwo\n");
    terminal.wait_text("two");
    home.open("typed");
    terminal.wait_text("got one two");
}

#[test]
fn the_variables_describe_our_terminal_unless_they_are_given() {
    let home = Home::new();
    let seen = |options: &[&str]| {
        let script = r#"echo "$TERM,$TERM_PROGRAM,$COLORTERM,$TMUX,$COLUMNS,$KITTY_WINDOW_ID""#;
        let mut run = home.command(&[&["run"], options, &["--", "sh", "-c", script]].concat());
        run.envs([
            ("TERM", "tmux-256color"),
            ("TERM_PROGRAM", "tmux"),
            ("TMUX", "t"),
            ("COLUMNS", "9"),
            ("KITTY_WINDOW_ID", "1"),
        ]);
        run.finish().passes().text().trim().replace("^D\x08\x08", "")
    };
    assert_eq!(seen(&["--pty"]), "xterm-256color,exeunt,truecolor,,,");
    assert_eq!(
        seen(&["--pty", "--env", "TERM=vt100", "--env", "TMUX=x"]),
        "vt100,exeunt,truecolor,x,,"
    );
    assert_eq!(seen(&["--pipe"]), "tmux-256color,tmux,,t,9,1");
}

#[test]
fn home_is_home_to_a_curses_program_from_a_script_and_from_tmux() {
    let Some(_) = program("python3") else { return };
    let home = Home::new();
    let reader = "import curses\ndef main(s):\n s.addstr('ready')\n while True: s.addstr(' ' + s.getkey())\ncurses.wrapper(main)";
    let mut run = home.command(&["run", "-d", "--name", "w", "--", "python3", "-c", reader]);
    run.env("TERM", "tmux-256color").finish().passes();
    home.wait_text("w", "ready");
    home.run(&["keys", "w", "Home"]).passes();
    let Some(pane) = Pane::run(&home, "viewer", "80x24", "exeunt attach w") else { return };
    pane.wait_text("ready KEY_HOME");
    pane.tmux(&["send-keys", "-t", "viewer", "End"]);
    pane.wait_text("KEY_END");
}

#[test]
fn a_tmux_that_was_started_in_a_worker_is_not_inside_it() {
    let Some(_) = program("tmux") else { return };
    let home = Home::new();
    let server = "tmux -S tmux.socket -f /dev/null new-session -d 'sleep 600'";
    home.start_ready(&["--name", "w"], &format!("{server}; echo ready; exec sleep 600"));
    let pane =
        Pane::run(&home, "other", "80x24", "echo in ${EXEUNT_WORKER_ID%@*}; exeunt attach w")
            .unwrap();
    pane.wait_text("ready");
    assert_eq!(pane.lines()[..2], ["in w", "ready"]);
}

#[test]
fn a_viewer_that_left_the_session_but_not_the_terminal_is_still_inside() {
    let home = Home::new();
    let id = home.start(&["--name", "w"], "setsid -f exeunt attach w; exec sleep 600");
    home.wait_text(&id, "inside");
}
