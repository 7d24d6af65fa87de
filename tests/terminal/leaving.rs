//! However a client leaves, the user's terminal is as it was.

use std::fs;

use exeunt_screen::{Effects, Screen, Size};
use rustix::process::Signal;

use super::{DETACH, RECORD, assert_input, attach, detach, file};
use crate::support::{Home, Terminal, wait_until};

/// Turns on all that an editor or an agent would.
pub(crate) const TAKE_OVER: &str = r"stty raw -echo; printf '\033]2;theirs\007\033[>1u\033[?1049h\033[2;9r'
    printf '\033[?1;1003;1004;1006;2004h\033[?7;25l\033=\033[>31u\033[>4;2m\033[5 q\033[1;31m'
    printf 'ready\033(0'";

/// Only text and the cursor's place may differ from a new terminal's.
#[track_caller]
pub(crate) fn assert_as_new(user: &mut Terminal) {
    assert!(user.modes_are_as_at_start());
    user.screen.feed(b"\x1b[H\x1b[J\x1b7", &mut Effects::new());
    assert_eq!(user.state().as_bytes(), Screen::new(Size::default()).restore());
}

/// Gives the status with which the client left, from `attach` and from a foreground `run`.
fn leave_by(way: impl Fn(&Home, &mut Terminal)) -> [Option<i32>; 2] {
    [false, true].map(|foreground| {
        let (home, script) = (Home::new(), format!("{TAKE_OVER}; exec sleep 600"));
        let mut user = if foreground {
            Terminal::run(home.command(&["run", "--name", "w", "--", "sh", "-c", &script]), 80, 24)
        } else {
            home.start_ready(&["--name", "w"], &script);
            attach(&home, "w", "ready")
        };
        user.until("the modes", |user| user.state().contains("\x1b(0"));
        way(&home, &mut user);
        let status = user.finish();
        assert_as_new(&mut user);
        status.code()
    })
}

#[test]
fn by_the_key() {
    assert_eq!(leave_by(|_, user| user.type_in(DETACH)), [Some(0), Some(125)]);
}

#[test]
fn by_the_workers_death() {
    assert_eq!(leave_by(|home, _| home.leader("w").kill()), [Some(137); 2]);
}

#[test]
fn by_the_keepers_death() {
    assert_eq!(leave_by(|home, _| home.kill_keeper_and_holder("w")), [Some(125); 2]);
}

#[test]
fn by_any_signal_that_asks_it_to() {
    use Signal as S;
    for signal in [S::TERM, S::HUP, S::ALARM, S::USR1, S::USR2] {
        assert_eq!(leave_by(|_, user| user.process().signal(signal)), [Some(125); 2], "{signal:?}");
    }
}

#[test]
fn a_closed_window_leaves_the_worker_running() {
    let home = Home::new();
    let id = home.start(&[], RECORD);
    let mut viewer = attach(&home, &id, "ready");
    viewer.hang_up();
    assert_eq!(viewer.finish().code(), Some(125));
    assert_input(&home, &id, "");
}

#[test]
fn the_key_works_in_every_keyboard_protocol_and_never_reaches_the_worker() {
    let home = Home::new();
    let id = home.start(&[], RECORD);
    for key in ["\x1c", "\x1b[92;5u", "\x1b[92;133:1u", "\x1b[27;5;92~"] {
        let mut viewer = attach(&home, &id, "ready");
        viewer.type_in(format!("a{key}").as_bytes());
        assert_eq!(viewer.finish().code(), Some(0), "{key:?}");
    }
    wait_until("what came before each key", || file(&home, "input").len() >= 4);
    assert_input(&home, &id, "aaaa");
}

#[test]
fn the_key_is_a_setting() {
    let home = Home::with_settings("detach_key = 'C-]'");
    let id = home.start(&[], RECORD);
    let mut viewer = attach(&home, &id, "ready");
    viewer.type_in(DETACH);
    wait_until("the usual key to arrive", || file(&home, "input") == "\x1c");
    viewer.type_in(b"\x1d");
    assert_eq!(viewer.finish().code(), Some(0));

    fs::write(home.state().join("config.toml"), "detach_key = 'Enter'").unwrap();
    home.run(&["attach", &id]).code(125).says("cannot be the detach key");
}

#[test]
fn the_key_works_behind_input_that_the_worker_never_reads() {
    let home = Home::new();
    let id = home.start(&[], "stty raw -echo; echo ready; exec sleep 600");
    let mut viewer = attach(&home, &id, "ready");
    viewer.type_in(&vec![b'x'; 1 << 20]);
    detach(&mut viewer);
}

#[test]
fn the_key_works_in_a_flood_and_with_a_suspended_keeper() {
    let home = Home::new();
    let id = home.start(&["--log-limit", "64KiB"], "exec yes flood");
    detach(&mut attach(&home, &id, "flood"));
    let mut viewer = attach(&home, &id, "flood");
    home.keeper(&id).suspend();
    detach(&mut viewer);
}

#[test]
fn the_key_works_before_a_suspended_keeper_has_let_the_viewer_in() {
    let home = Home::new();
    let id = home.start_ready(&[], RECORD);
    home.keeper(&id).suspend();
    let mut viewer = Terminal::run(home.command(&["attach", &id]), 80, 24);
    let (client, quit) = (viewer.process(), 1 << (Signal::QUIT.as_raw() - 1));
    let caught = || u64::from_str_radix(&client.field("SigCgt"), 16).unwrap();
    wait_until("the client to listen", || caught() & quit != 0);
    detach(&mut viewer);
}

#[test]
fn the_undoing_does_not_queue_behind_a_flood_that_the_terminal_has_not_taken() {
    let home = Home::new();
    let script = format!("{TAKE_OVER}; {}; seq 150000; exec sleep 600", home.gate("go"));
    let id = home.start_ready(&[], &script);
    let mut user = attach(&home, &id, "ready");
    let client = user.process();
    client.suspend();
    home.open("go");
    home.wait_text(&id, "150000");
    client.signal(Signal::CONT);
    wait_until("the client to fill the terminal", || client.field("State").starts_with('S'));
    client.signal(Signal::TERM);
    assert_eq!(user.finish().code(), Some(125));
    assert!(user.received.len() < 100 << 10, "{}", user.received.len());
    assert_as_new(&mut user);
}

#[test]
fn a_client_that_is_suspended_takes_the_terminal_back() {
    let home = Home::new();
    let id = home.start(&[], RECORD);
    let mut viewer = attach(&home, &id, "ready");
    viewer.process().suspend();
    viewer.reset_modes();
    viewer.process().signal(Signal::CONT);
    viewer.until("raw mode", |viewer| !viewer.modes_are_as_at_start());
    detach(&mut viewer);
    assert!(viewer.modes_are_as_at_start());
}
