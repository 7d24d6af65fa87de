//! A worker's terminal, from another machine.

use crate::support::Sshd;
use crate::terminal::foreground::shell;

#[test]
fn a_foreground_run_has_dev_tty_and_ctrl_z_there_too() {
    let Some(sshd) = Sshd::start() else { return };
    let home = sshd.client();
    let script = "printf Pass%s word: >/dev/tty; read a </dev/tty; echo got $a >&2";
    let mut terminal = shell(&home, &format!("exeunt run --on box -- sh -c '{script}' >out"));
    terminal.wait_text("Password:");
    terminal.type_in(b"\x1a");
    terminal.wait_text("Stopped");
    terminal.type_in(b"fg; echo status $?\n");
    terminal.until("the job to take the terminal", |it| !it.modes_are_as_at_start());
    terminal.type_in(b"it\r");
    terminal.wait_text("got it\nstatus 0");
}

#[test]
fn a_log_is_rendered_here_at_the_sizes_that_it_had_there() {
    let Some(sshd) = Sshd::start() else { return };
    let home = sshd.client();
    let script = r"printf '%015d\n\033[A\033[K\033[A\033[Kok\n' 0; seq 200000";
    let id = home.start(&["--on", "box", "--size", "10x3"], script);
    home.wait(&id);
    let read = |args: &[&str]| home.run(&[args, &[&id]].concat()).passes().text();
    assert!(read(&["logs", "--plain"]).starts_with("ok\n1\n"));
    assert_eq!(read(&["logs", "--plain", "--tail", "3"]), "199998\n199999\n200000\n");
    assert_eq!(read(&["screen", "--history", "1"]), "199998\n199999\n200000\n");
}
