//! A terminal's queries get exactly one answer.

use super::{RECORD, assert_input, attach, detach, file, send};
use crate::support::{Finish, Home, Terminal, wait_until};

#[test]
fn a_query_is_answered_before_during_and_after_an_attach() {
    let home = Home::new();
    let script = r#"stty raw -echo; for round in 1 2 3; do
        read -r -n 1; printf '\033[5;7H\033[6n'; read -r -d R answer
        printf '\033[%s;1Hround %s: %s.' "1$round" "$round" "${answer#?}"
    done; sleep 600"#;
    let id = home.run(&["run", "-d", "--", "bash", "-c", script]).passes().line();
    let ask = |round| {
        send(&home, &id, &["\n"]);
        home.wait_text(&id, &format!(r"round {round}: \[5;7\."));
    };
    ask(1);
    let mut viewer = attach(&home, &id, "round 1");
    ask(2);
    detach(&mut viewer);
    ask(3);
}

#[test]
fn two_viewers_and_three_replays_add_no_answer() {
    let home = Home::new();
    let script =
        format!(r"stty raw -echo; echo set; {}; printf '\033[c'; {RECORD}", home.gate("go"));
    let id = home.start(&[], &script);
    let mut viewers = vec![attach(&home, &id, "set"), attach(&home, &id, "set")];
    home.open("go");
    viewers.extend((0..3).map(|_| attach(&home, &id, "ready")));
    // A viewer's own answer would come before what it types once it has seen the output.
    for viewer in &mut viewers {
        viewer.wait_text("ready");
        viewer.type_in(b".");
    }
    wait_until("each viewer's key", || file(&home, "input").matches('.').count() == 5);
    assert_input(&home, &id, "\x1b[?62;22c.....");
}

#[test]
fn a_foreground_run_adds_no_answer() {
    let home = Home::new();
    let script = format!(r"stty raw -echo; printf '\033[c\033[6n'; {RECORD}");
    let run = home.command(&["run", "--name", "w", "--", "sh", "-c", &script]);
    let mut user = Terminal::run(run, 80, 24);
    user.wait_text("ready");
    user.type_in(b".");
    wait_until("the key", || file(&home, "input").ends_with('.'));
    assert_input(&home, "w", "\x1b[?62;22c\x1b[1;1R.");
}

#[test]
fn a_query_about_a_paste_is_answered_before_its_enter() {
    let home = Home::new();
    let script = format!(
        r"stty raw -echo; echo set; dd bs=1 count=1 of=first; printf '\033[5nasked'; {}; {RECORD}",
        home.gate("go")
    );
    let id = home.start(&[], &script);
    home.wait_text(&id, "set");
    let sending = home.command(&["send", &id, "text", "--submit", "--timeout", "80s"]).begin();
    home.wait_text(&id, "asked");
    home.open("go");
    sending.finish().code(0);
    assert_input(&home, &id, "ext\x1b[0n\r");
}
