//! Output is untrusted.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{attach, detach, peak_memory, screen, send};
use crate::support::{Finish, Home, Terminal};

/// Seeded noise, in which the bytes that make up escape sequences are common.
fn noise(len: usize) -> Vec<u8> {
    const COMMON: &[u8] = b"\x1b\x1b\x1b[[[]P?>;;0123456789hlmrHJLM@bcnu\x07\\\r\n\xe4\xb8\xad";
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let byte = |_| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let [.., pick, value] = state.to_le_bytes();
        if pick < 64 { value } else { COMMON[usize::from(value) % COMMON.len()] }
    };
    (0..len).map(byte).collect()
}

#[test]
fn random_bytes_harm_neither_the_keeper_nor_the_log_nor_a_viewer() {
    let (home, noise) = (Home::new(), noise(1 << 20));
    fs::write(home.dir().join("noise"), &noise).unwrap();
    let script = format!(
        r"stty raw -echo; printf ready; {}; cat noise; printf '\030\033\\\033cEND'; {}; exit 3",
        home.gate("go"),
        home.gate("end"),
    );
    let id = home.start(&[], &script);
    let mut viewer = attach(&home, &id, "ready");
    home.open("go");
    viewer.until("the end", |viewer| viewer.text() == "END\n");
    detach(&mut attach(&home, &id, "END"));
    assert_eq!(screen(&home, &id)["text"], "END\n");
    home.open("end");
    assert_eq!(viewer.finish().code(), Some(3));
    assert!(home.run(&["logs", &id]).stdout[5..][..noise.len()] == noise);
    assert!(!home.diagnostics().contains("panic"));
}

#[test]
fn endless_sequences_and_unread_answers_do_not_grow_the_keeper() {
    let home = Home::new();
    let script = r#"stty raw -echo; echo ready; head -c 1 >/dev/null
        endless() { printf "$1"; yes "$(printf "$2")" | tr -d '\n' | head -c "$3"; printf '\030'; }
        endless '\033]2;' title 12000000; endless '\033P' data 12000000; endless '\033[' '1;' 2000000
        endless e '\314\201' 2000000; endless '' '\033[>q' 2000000; endless '' '\033[22t\033[>1u' 500000
        printf '\033[8;65535;65535t\033[999999999b\033[999999999@\033[2J\033[HEND'; exec sleep 600"#;
    let id = home.start_ready(&["--log-limit", "1MiB"], script);
    let (mut viewer, keeper) = (attach(&home, &id, "ready"), home.keeper(&id));
    let before = peak_memory(keeper);
    viewer.type_in(b"x");
    viewer.wait_text("END");
    assert!(peak_memory(keeper) < before + 10, "{before} to {}", peak_memory(keeper));
    assert_eq!(screen(&home, &id)["size"]["cols"], 80);
    home.run(&["stop", &id]).code(0);
}

#[test]
fn an_absurd_size_is_refused_or_clamped() {
    let home = Home::new();
    let script =
        r"n=0; until [ -e end ]; do n=$((n + 1)); echo 中文中文; sleep 0.01; done; echo $n >count";
    let id = home.start(&[], script);
    for size in ["0x0", "1x1", "65535x65535", "1001x5", "99999999999x1", "80", "x"] {
        home.run(&["resize", &id, size]).code(2).says("2x1 to 1000x1000");
        home.run(&["run", "-d", "--size", size, "--", "true"]).code(2);
    }
    for (given, taken) in
        [((0, 0), (80, 24)), ((1, 1), (2, 1)), ((65535, 3), (1000, 3)), ((3, 65535), (3, 1000))]
    {
        let mut viewer = Terminal::run(home.command(&["attach", &id]), given.0, given.1);
        viewer.until("output", |viewer| String::from_utf8_lossy(&viewer.received).contains('中'));
        let size = &screen(&home, &id)["size"];
        assert_eq!((size["cols"].as_u64(), size["rows"].as_u64()), (Some(taken.0), Some(taken.1)));
        detach(&mut viewer);
    }
    for size in ["2x1", "1000x1000", "2x2"] {
        home.run(&["resize", &id, size]).code(0);
    }
    home.open("end");
    home.run(&["wait", &id]).code(0);
    let count = super::file(&home, "count").trim().parse().unwrap();
    assert_eq!(home.logs(&id), "中文中文\r\n".repeat(count));
    assert!(!home.diagnostics().contains("panic"));
}

#[test]
fn an_emulator_that_fails_takes_only_the_screen_with_it() {
    let home = Home::new();
    let script = "stty -echo; echo ready; read word; echo $word; read word; exit 6";
    let mut start = home.command(&["run", "-d", "--", "sh", "-c", script]);
    let id = start.env("EXEUNT_FAILPOINT", "emulator=panic").finish().passes().line();
    home.wait_text(&id, "ready\n");
    assert_eq!(home.run(&["screen", "--json", &id]).code(1).json()["error"]["code"], "no_screen");

    let mut viewer = Terminal::run(home.command(&["attach", &id]), 80, 24);
    viewer.until("raw mode", |viewer| !viewer.modes_are_as_at_start());
    viewer.type_in(b"typed\r");
    viewer.wait_text("typed");
    send(&home, &id, &["", "--submit"]);
    assert_eq!(viewer.finish().code(), Some(6));
    let worker = home.wait(&id);
    assert_eq!(
        (worker["exit"]["code"].as_u64(), worker["log_incomplete"].as_bool()),
        (Some(6), Some(false))
    );
    assert_eq!(home.logs(&id), "ready\r\ntyped\r\n");
    assert_eq!(home.diagnostics().matches("terminal emulator").count(), 1);
}

#[test]
fn titles_labels_and_messages_stay_text() {
    const TRICK: &str = "a\x1b[2J\u{9b}2J\x07\r\nb";
    let home = Home::new();
    let report = |state, message: &str| {
        format!(r"printf '\033]7501;state={state}:msg={}\007'", BASE64_STANDARD.encode(message))
    };
    let script = format!(
        "{}; {}; printf '\\033]2;t\u{9b}2J\\007\u{9b}ready'; exec sleep 600 # {}",
        report("blocked", "left\u{202e}right"),
        report("error", TRICK),
        TRICK.replace('\n', ""),
    );
    let id = home.start_ready(&["--label", &format!("note={TRICK}")], &script);
    for args in [
        &["wait", &id, "--status", "blocked,error"][..],
        &["wait", &id, "--text", "(?s).*ready"],
        &["status", &id],
        &["ls"],
        &["events"],
        &["screen", &id],
    ] {
        let text = home.run(args).passes().text();
        let is_trick = |c: char| c.is_control() && c != '\n' || c == '\u{202e}';
        assert!(!text.contains(is_trick) && !text.contains("\nb"), "{args:?}: {text:?}");
    }
    assert!(!screen(&home, &id)["title"].as_str().unwrap_or_default().contains('\u{9b}'));
}
