//! `send` and `keys`.

use std::fs::{self, File};

use serde_json::{Value, json};

use super::{RECORD, assert_input, file, input, send};
use crate::support::{Finish, Home, Ran, in_parallel};

const PASTE_ON: &str = r"printf '\033[?2004h'";

/// Shell text that stores what one read gives in the file `name`.
fn one_read(name: &str) -> String {
    format!("dd bs=4096 count=1 of={name} 2>/dev/null")
}

fn send_stdin(home: &Home, args: &[&str], text: &[u8]) -> Ran {
    let source = tempfile::NamedTempFile::new().unwrap();
    fs::write(&source, text).unwrap();
    let mut send = home.command(&[&["send", "--json"], args].concat());
    send.stdin(File::open(&source).unwrap()).finish()
}

#[test]
fn a_submit_is_a_paste_and_then_enter_in_a_later_read() {
    for (modes, slowness, pasted) in [
        (PASTE_ON, "0", "\x1b[200~one\ntwo\x1b[201~"),
        (PASTE_ON, "0.6", "\x1b[200~one\ntwo\x1b[201~"),
        (":", "0.6", "one\ntwo"),
    ] {
        let home = Home::new();
        let script = format!(
            "stty raw -echo; {modes}; echo ready; {}; sleep {slowness}; {}; {}",
            home.gate("go"),
            one_read("first"),
            one_read("second"),
        );
        let id = home.start_ready(&[], &script);
        home.open("go");
        send(&home, &id, &["one\ntwo\n", "--submit"]);
        home.run(&["wait", &id]).code(0);
        assert_eq!([file(&home, "first"), file(&home, "second")], [pasted, "\r"]);
    }
}

#[test]
fn enter_is_withheld_from_a_worker_that_never_read_the_text() {
    let home = Home::new();
    let script = format!("stty raw -echo; echo set; {}; {RECORD}", home.gate("go"));
    let id = home.start(&[], &script);
    home.wait_text(&id, "set");
    let sent = home.run(&["send", "--json", &id, "text", "--submit", "--timeout", "200ms"]);
    let error = &sent.code(3).says("Enter was not sent").json()["error"];
    assert_eq!((&error["written"], &error["total"]), (&json!(4), &json!(5)));
    home.open("go");
    assert_input(&home, &id, "text");
}

#[test]
fn text_cannot_end_its_own_paste() {
    let home = Home::new();
    let id = home.start_ready(&[], &format!("{PASTE_ON}; {RECORD}"));
    home.run(&["send", &id, "a\x1b[201~rm -rf .\r", "--submit"]).code(1).says("paste");
    assert_input(&home, &id, "");
}

#[test]
fn keys_are_encoded_for_the_modes_of_the_moment() {
    for (modes, expected) in [
        ("", "\r\x03\x1b[A\x1b[15~é"),
        (r"\033[?1h", "\r\x03\x1bOA\x1b[15~é"),
        (r"\033[>1u", "\r\x1b[99;5u\x1b[A\x1b[15~é"),
    ] {
        let home = Home::new();
        let id = home.start_ready(&[], &format!("printf '{modes}'; {RECORD}"));
        home.run(&["keys", &id, "Enter", "C-c", "Up", "F5", "é"]).code(0);
        assert_input(&home, &id, expected);
    }
}

#[test]
fn escape_is_not_read_together_with_the_next_key() {
    let home = Home::new();
    let reads = [one_read("first"), one_read("second")].join("; ");
    let id = home.start_ready(&[], &format!("stty raw -echo; echo ready; {reads}"));
    home.run(&["keys", &id, "--timeout", "80s", "a", "Escape", "b", "Escape"]).code(0);
    home.run(&["wait", &id]).code(0);
    assert_eq!([file(&home, "first"), file(&home, "second")], ["a\x1b", "b\x1b"]);
}

#[test]
fn ctrl_c_interrupts() {
    let home = Home::new();
    let id = home.start_ready(&[], "echo ready; exec sleep 600");
    home.run(&["keys", &id, "C-c"]).code(0);
    assert_eq!(home.wait(&id)["exit"]["name"], "SIGINT");
}

#[test]
fn a_bad_key_name_is_a_usage_error_and_nothing_is_typed() {
    let home = Home::new();
    let id = home.start_ready(&[], RECORD);
    for bad in ["Entr", "C-", "F99", "", "\x1b[2J"] {
        let refused = home.run(&["keys", "--json", &id, "a", bad]).code(2);
        assert_eq!(refused.json()["error"]["code"], "usage");
        assert!(!refused.stderr.contains('\x1b'));
    }
    assert_input(&home, &id, "");
}

#[test]
fn two_senders_never_interleave() {
    const EACH: usize = 200_000;
    let home = Home::new();
    let id = home.start_ready(&[], RECORD);
    in_parallel(6, 6, |sender| {
        let args = [&id, "--submit", "--timeout", "80s"];
        send_stdin(&home, &args, &[b'a' + sender as u8; EACH]).passes()
    });
    let input = input(&home, &id);
    let mut lines = Vec::from_iter(input.split_terminator('\r'));
    lines.sort();
    assert!(lines == Vec::from_iter(('a'..='f').map(|c| c.to_string().repeat(EACH))));
}

#[test]
fn a_big_paste_is_echoed_whole() {
    let home = Home::new();
    let id = home.start_ready(&[], "stty raw -echo; printf ready; exec cat");
    let text = "0123456789abcde\n".repeat(1 << 16) + "END";
    let sent = send_stdin(&home, &[&id, "--timeout", "80s"], text.as_bytes()).passes().json();
    assert_eq!((&sent["offset"], &sent["written"]), (&json!(5), &json!(text.len())));
    home.wait_text(&id, "END");
    assert!(home.logs(&id)[5..] == text);
}

#[test]
fn a_worker_that_does_not_read_gets_exactly_the_count_that_is_stated() {
    let home = Home::new();
    let id = home.start(&[], &format!("stty raw -echo; echo set; {}; {RECORD}", home.gate("go")));
    home.wait_text(&id, "set");
    let sent = send_stdin(&home, &[&id, "--timeout", "300ms"], &vec![b'x'; 1 << 20]).code(3);
    let error = sent.json()["error"].clone();
    assert_eq!((&error["code"], &error["total"]), (&json!("input_incomplete"), &json!(1 << 20)));
    sent.says(&error["written"].to_string());
    home.open("go");
    assert_eq!(input(&home, &id).len(), error["written"]);
}

#[test]
fn a_blocked_send_does_not_spin_and_does_not_keep_stop_from_working() {
    let home = Home::new();
    let id = home.start_ready(&[], "stty raw; echo ready; exec sleep 600");
    fs::write(home.dir().join("text"), vec![b'x'; 1 << 20]).unwrap();
    let mut send = home.command(&["send", "--json", &id, "--timeout", "10m"]);
    let send = send.stdin(File::open(home.dir().join("text")).unwrap()).begin();
    home.wait_text(&id, "xxx");
    let keeper = home.keeper(&id);
    home.run(&["wait", &id, "--idle", "100ms"]).code(0);
    let ticks = || {
        let stat = fs::read_to_string(format!("/proc/{}/stat", keeper.0.pid)).unwrap();
        let fields = stat.rsplit(')').next().unwrap().split_whitespace();
        fields.skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>()
    };
    let before = ticks();
    home.run(&["wait", &id, "--idle", "1s"]).code(0);
    assert!(ticks() - before < 10);
    home.run(&["stop", &id]).code(0);
    assert_ne!(send.finish().code(3).json()["error"]["written"], Value::Null);
}

#[test]
fn a_line_that_the_terminal_would_cut_is_refused() {
    let home = Home::new();
    let id = home.start_ready(&[], "stty -echo; echo ready; head -n 1 | wc -c");
    home.run(&["send", &id, &"x".repeat(4096), "--submit"]).code(1).says("4095");
    send(&home, &id, &[&"x".repeat(4000)]);
    home.run(&["send", &id, &"x".repeat(96), "--timeout", "50ms"]).code(1).says("4095");
    send(&home, &id, &[&"x".repeat(95), "--submit"]);
    home.wait_text(&id, "^4096\n");
}

#[test]
fn a_piped_input_stays_open_until_eof() {
    let home = Home::new();
    let id = home.start(&["--pipe", "--stdin"], "exec sort");
    send(&home, &id, &["pear", "--submit"]);
    send_stdin(&home, &[&id], b"\xff\0\napple\n").code(0);
    assert_eq!(home.status(&id)["verdict"], "live");
    send(&home, &id, &["--eof"]);
    home.run(&["wait", &id]).code(0);
    assert_eq!(home.run(&["logs", &id]).stdout, b"apple\npear\n\xff\0\n");
}

#[test]
fn input_that_cannot_arrive_is_an_error() {
    let home = Home::new();
    let refused = |args: &[&str], words| home.run(&[&["send"], args].concat()).code(1).says(words);
    let [closed, shut, pty, ended] = [
        (&["--pipe"][..], "echo ready; exec sleep 600"),
        (&["--stdin"], "exec <&-; echo ready; exec sleep 600"),
        (&[], RECORD),
        (&[], "echo ready"),
    ]
    .map(|(options, script)| home.start_ready(options, script));
    home.wait(&ended);
    refused(&[&closed, "text"], "not open");
    refused(&[&shut, "text"], "input failed");
    refused(&[&pty, "text", "--eof"], "C-d");
    refused(&[&ended, "text"], "ended");
    send_stdin(&home, &[&pty], &vec![b'x'; (16 << 20) + 1]).code(1).says("16 MiB");
    assert_input(&home, &pty, "");
}
