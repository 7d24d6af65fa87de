//! Several viewers: whose size counts, and what a stalled one costs.

use rustix::process::Signal;

use super::{RECORD, assert_input, attach, detach, file, peak_memory, screen};
use crate::support::{Home, Terminal, wait_until};

#[track_caller]
fn view(home: &Home, args: &[&str], cols: u16, rows: u16) -> Terminal {
    let mut viewer = Terminal::run(home.command(&[&["attach"], args].concat()), cols, rows);
    viewer.wait_text("ready");
    viewer
}

/// The size of the worker's screen, which must be that of its PTY too.
fn size(home: &Home, worker: &str) -> Option<(u64, u64)> {
    let size = &screen(home, worker)["size"];
    let (cols, rows) = (size["cols"].as_u64()?, size["rows"].as_u64()?);
    let pty = home.bash(&format!("stty size </proc/{}/fd/0", home.leader(worker).0.pid)).line();
    (pty == format!("{rows} {cols}")).then_some((cols, rows))
}

#[test]
fn a_read_only_viewer_neither_resizes_nor_types() {
    let home = Home::new();
    let id = home.start(&["--size", "200x50"], RECORD);
    let mut viewer = view(&home, &[&id, "--read-only"], 40, 10);
    viewer.resize(30, 9);
    viewer.type_in(b"rm -rf\r\x03");
    assert_eq!(size(&home, &id), Some((200, 50)));
    detach(&mut viewer);
    assert_eq!(size(&home, &id), Some((200, 50)));
    assert_input(&home, &id, "");
}

#[test]
fn the_size_follows_the_writer_who_last_attached_or_typed() {
    let home = Home::new();
    let id = home.start(&[], RECORD);
    let becomes = |expected| wait_until("a size", || size(&home, &id) == Some(expected));
    let mut first = view(&home, &[&id], 100, 30);
    assert_eq!(size(&home, &id), Some((100, 30)));
    let mut second = view(&home, &[&id], 60, 20);
    assert_eq!(size(&home, &id), Some((60, 20)));

    // Neither a window's new size nor its gaining the focus is typing.
    first.resize(110, 35);
    first.type_in(b"\x1b[I");
    wait_until("the report", || file(&home, "input") == "\x1b[I");
    assert_eq!(size(&home, &id), Some((60, 20)));

    first.type_in(b"a");
    becomes((110, 35));
    first.resize(120, 40);
    becomes((120, 40));
    home.run(&["resize", &id, "70x15"]).code(0);
    assert_eq!(size(&home, &id), Some((70, 15)));
    first.type_in(b"b");
    becomes((120, 40));
    detach(&mut first);
    becomes((60, 20));
    detach(&mut second);
    assert_eq!(size(&home, &id), Some((60, 20)));
}

#[test]
fn a_viewer_that_gets_its_size_back_gets_its_picture_back() {
    let home = Home::new();
    let script =
        r"stty -echo; echo ready; read go; printf '\033[20;70Hcorner\033[H'; exec sleep 600";
    for by_typing in [true, false] {
        let id = home.start(&[], script);
        let (mut small, mut large) = (view(&home, &[&id], 40, 10), view(&home, &[&id], 80, 24));
        large.type_in(b"\r");
        large.wait_text("corner");
        small.wait_text("orner");
        if by_typing {
            small.type_in(b"x")
        } else {
            detach(&mut large)
        }
        wait_until("the small size", || size(&home, &id) == Some((40, 10)));
        let text = screen(&home, &id)["text"].clone();
        small.until("the worker's screen", |small| small.text() == text);
    }
}

#[test]
fn a_stalled_viewer_holds_nobody_up_and_is_repainted() {
    let home = Home::new();
    let script =
        "stty -echo; echo ready; read go; seq 2000000; read go; echo after; read go; exit 3";
    let id = home.start(&[], script);
    let (mut stalled, mut other) = (attach(&home, &id, "ready"), attach(&home, &id, "ready"));
    let keeper = home.keeper(&id);
    let before = peak_memory(keeper);
    stalled.process().suspend();
    other.type_in(b"\r");
    other.wait_text("\n2000000\n");
    // Each viewer may have a backlog, and another on its way. The output is 16 MiB.
    assert!(peak_memory(keeper) < before + 24);

    stalled.process().signal(Signal::CONT);
    stalled.until("the repaint", |stalled| stalled.text() == other.text());
    assert!(stalled.received.len() < 8 << 20, "{}", stalled.received.len());
    stalled.type_in(b"\r");
    stalled.wait_text("2000000\nafter\n");
    stalled.type_in(b"\r");
    assert_eq!([stalled.finish().code(), other.finish().code()], [Some(3); 2]);
}

#[test]
fn a_viewer_that_is_stalled_past_the_exit_still_sees_the_end() {
    let home = Home::new();
    let id = home.start(&[], &format!("echo ready; {}; seq 300000; exit 3", home.gate("go")));
    let (mut stalled, keeper) = (attach(&home, &id, "ready"), home.keeper(&id));
    stalled.process().suspend();
    home.open("go");
    home.run(&["wait", &id]).code(3);
    keeper.wait_gone();
    stalled.process().signal(Signal::CONT);
    assert_eq!(stalled.finish().code(), Some(3));
    assert!(stalled.text().contains("299999\n300000\nexeunt: "));
    assert!(stalled.modes_are_as_at_start());
}
