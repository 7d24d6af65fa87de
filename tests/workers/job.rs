//! On a terminal, a worker is the foreground job of its keeper's session.

use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;

use crate::support::{Finish, Home, Terminal, program, wait_for, wait_until};

#[test]
fn the_worker_has_the_foreground_of_a_session_that_its_holder_leads() {
    let home = Home::new();
    let id = home.start(&[], "cut -d' ' -f5,6,8 /proc/$$/stat > /dev/tty; echo ready; sleep 600");
    home.wait_text(&id, "ready");
    let (pid, holder) = (home.leader(&id).0.pid, home.holder_of(home.keeper(&id)).0.pid);
    assert_eq!(home.logs(&id).lines().next().unwrap(), format!("{pid} {holder} {pid}"));
}

#[test]
fn ctrl_z_leaves_no_worker_suspended() {
    let home = Home::new();
    // As editors do, a child reads the key itself. Only the first suspension reaches the leader.
    let read_key = "stty -isig -icanon; echo ready; head -c1; stty sane";
    for (script, resumed) in [
        ("echo ready".to_owned(), "ready"),
        (format!("sh -c '{read_key}; kill -TSTP 0; kill -TSTP $$; echo resumed'"), "resumed"),
        (format!("sh -c '{read_key}; kill -STOP $$; echo resumed'"), "resumed"),
    ] {
        let id = home.start_ready(&[], &format!("{script}; head -1; exit 5"));
        home.run(&["keys", &id, "C-z"]).passes();
        home.wait_text(&id, resumed);
        home.run(&["send", &id, "line", "--submit"]).passes();
        home.run(&["wait", &id]).code(5);
    }
    home.run(&["wait", &home.start(&[], "kill -TSTP 0; exit 6")]).code(6);
}

#[test]
fn a_worker_that_is_sent_stop_stays_suspended() {
    let home = Home::new();
    let id = home.start_ready(&[], "echo ready; exec head -1");
    home.run(&["signal", &id, "STOP"]).passes();
    let leader = home.leader(&id);
    leader.wait_suspended();
    home.run(&["send", &id, "line", "--submit"]).passes();
    home.run(&["wait", &id, "--timeout", "300ms"]).code(124);
    assert!(leader.is_suspended());
    home.run(&["signal", &id, "CONT"]).passes();
    home.run(&["wait", &id]).passes();
}

#[test]
fn a_worker_gets_the_terminal_back_from_a_child_that_took_it_and_died() {
    let home = Home::new();
    let script = "bash --norc -ic 'kill -9 $$'; echo ready; read line; echo got $line";
    let id = home.start_ready(&[], script);
    home.run(&["send", &id, "this", "--submit"]).passes();
    home.wait_text(&id, "got this");
}

#[test]
fn an_interactive_shell_has_job_control_and_its_suspended_jobs_end_with_it() {
    let home = Home::new();
    let id = home.start_ready(&[], "PS1=ready exec bash --norc -i");
    home.run(&["send", &id, "sleep 600", "--submit"]).passes();
    let job = wait_for("the job", || {
        home.processes().into_iter().find(|it| it.arguments() == ["sleep", "600"])
    });
    home.run(&["keys", &id, "C-z"]).passes();
    home.wait_text(&id, "Stopped");
    home.run(&["wait", &id, "--timeout", "300ms"]).code(124);
    assert!(job.is_suspended());
    home.leader(&id).signal(Signal::KILL);
    home.wait_until_nothing_runs();
}

#[test]
fn what_outlives_the_hang_up_has_no_terminal_to_prompt_on() {
    let home = Home::new();
    let prompt = format!("{}; (: </dev/tty) 2>/dev/null || echo none", home.gate("go"));
    let id = home.start(&[], &format!("trap '' HUP; ({prompt}) &"));
    home.wait(&id);
    home.open("go");
    home.wait_until_nothing_runs();
    assert_eq!(home.logs(&id).trim(), "none");
}

#[test]
fn a_reader_that_leaves_hangs_the_job_up() {
    let home = Home::new();
    let worker = "while :; do echo line; sleep 0.01; done";
    home.bash(&format!("exeunt run --pty -- sh -c '{worker}' | head -1; exit ${{PIPESTATUS[0]}}"))
        .code(129);
}

#[test]
fn a_stop_without_the_keeper_finds_an_orphan_by_the_keeper_s_session() {
    let home = Home::new();
    let orphan = "(env -u EXEUNT_WORKER_ID sleep 601 &)";
    let script = format!("trap '' HUP; set -m; {orphan}; echo ready; exec sleep 600");
    let id = home.run(&["run", "-d", "--", "bash", "-c", &script]).passes().line();
    home.wait_text(&id, "ready");
    wait_until("the orphan", || {
        home.processes().iter().any(|it| it.arguments() == ["sleep", "601"])
    });
    home.kill_keeper_and_holder(&id);
    home.run(&["stop", &id]).code(3);
    assert_eq!(home.processes(), []);
}

#[test]
fn ctrl_c_ends_the_caller_s_loop() {
    for mode in ["--pty", "--pipe"] {
        let home = Home::new();
        let Some(bash) = program("bash") else { return };
        let worker = "sh -c 'echo ready; read line; echo typed; exec sleep 600'";
        let mut command = home.program(bash);
        command.args(["-c", &format!("for i in 1 2; do exeunt run {mode} -- {worker}; done; :")]);
        let mut terminal = Terminal::run(command, 80, 24);
        terminal.wait_text("ready");
        // After a key and its echo, the keeper reads our terminal in the client's place.
        terminal.type_in(b"a\r");
        terminal.wait_text("typed");
        terminal.type_in(b"\x03");
        assert_eq!(terminal.finish().signal(), Some(libc::SIGINT), "{mode}");
        assert!(terminal.modes_are_as_at_start());
        assert_eq!(home.run(&["ls", "--json"]).passes().json_lines().len(), 1);
    }
}

#[test]
fn ctrl_c_ends_the_script_of_a_viewer_too() {
    let home = Home::new();
    let id = home.start(&[], "echo ready; exec sleep 600");
    let mut command = home.program("bash");
    command.args(["-c", &format!("exeunt attach {id}; :")]);
    let mut terminal = Terminal::run(command, 80, 24);
    terminal.wait_text("ready");
    terminal.type_in(b"\x03");
    assert_eq!(terminal.finish().signal(), Some(libc::SIGINT));
}

#[test]
fn an_interrupt_that_was_handled_or_not_typed_does_not_end_the_caller() {
    let home = Home::new();
    let script = "exeunt run -- sh -c 'kill -INT $$'; echo first $?
        exeunt run -- sh -c 'trap \"exit 130\" INT; echo ready; read line'; echo second $?";
    let mut command = home.program("bash");
    command.args(["-c", script]);
    let mut terminal = Terminal::run(command, 80, 24);
    terminal.wait_text("ready");
    terminal.type_in(b"\x03");
    assert!(terminal.finish().success());
    assert!(terminal.text().contains("first 130") && terminal.text().contains("second 130"));

    let died = home.command(&["run", "--rm", "--", "sh", "-c", "kill -INT $$"]).finish();
    assert_eq!(died.status.signal(), Some(libc::SIGINT));
}
