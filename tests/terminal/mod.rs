//! Attaching to a worker, and driving it from a script.

mod agent_uis;
mod attach;
mod differential;
mod events;
pub(crate) mod foreground;
mod gaps;
mod history;
mod hostile;
mod identity;
mod inference;
mod input;
pub(crate) mod leaving;
mod manual;
mod notifications;
mod placed;
mod plain;
mod queries;
mod tmux;
mod turns;
mod viewers;
mod waits;

use std::fs;

use serde_json::Value;

use crate::support::{Home, Process, Terminal, wait_for};

const DETACH: &[u8] = b"\x1c";
/// Shell text that stores every byte of input, untouched, where [`input`] finds it.
const RECORD: &str = "stty raw -echo; printf ready; exec cat >input";

/// A viewer at 80x24, once it shows `text`.
#[track_caller]
fn attach(home: &Home, worker: &str, text: &str) -> Terminal {
    let mut viewer = Terminal::run(home.command(&["attach", worker]), 80, 24);
    viewer.wait_text(text);
    viewer
}

#[track_caller]
fn detach(viewer: &mut Terminal) {
    viewer.type_in(DETACH);
    assert_eq!(viewer.finish().code(), Some(0));
}

#[track_caller]
fn screen(home: &Home, worker: &str) -> Value {
    home.run(&["screen", "--json", "--ansi", worker]).passes().json()
}

/// Gives the offset past which the response lies.
#[track_caller]
fn send(home: &Home, worker: &str, args: &[&str]) -> String {
    home.run(&[&["send", "--timeout", "80s", worker], args].concat()).passes().line()
}

fn file(home: &Home, name: &str) -> String {
    String::from_utf8_lossy(&fs::read(home.dir().join(name)).unwrap_or_default()).into_owned()
}

/// All that a worker which runs [`RECORD`] has been given. A mark is sent to show where that ends.
#[track_caller]
fn input(home: &Home, worker: &str) -> String {
    send(home, worker, &["¶"]);
    wait_for("the mark", || file(home, "input").strip_suffix('¶').map(str::to_owned))
}

#[track_caller]
fn assert_input(home: &Home, worker: &str, expected: &str) {
    assert_eq!(input(home, worker), expected);
}

/// The most memory that the process has had, in MiB.
fn peak_memory(process: Process) -> u64 {
    process.field("VmHWM").trim_end_matches(" kB").parse::<u64>().unwrap() >> 10
}
