//! What a viewer finds on attaching, and what it cannot attach to.

use std::fs;
use std::os::unix::net::{UnixListener, UnixStream};

use exeunt_screen::{Effects, Screen, Size};

use super::{DETACH, assert_input, attach, detach, file, send};
use crate::support::{Finish, Home, Terminal};

/// A terminal that was sent `output` by the program itself.
fn shown_directly(output: &str) -> Screen {
    let mut screen = Screen::new(Size::default());
    screen.feed(output.as_bytes(), &mut Effects::new());
    screen
}

#[test]
fn attaching_restores_the_whole_state() {
    const DRAWN: &str = "MAIN \x1b[1;38;5;99m中文\x1b[m e\u{301}\x1b]2;a title\x07\x1b[?1049h\
        \x1b[3;9r\x1b[4;7H\x1b[48;2;1;2;3mready\x1b[?25l\x1b[?1;1002;1004;1006;2004h\x1b=\x1b[>5u";
    let home = Home::new();
    fs::write(home.dir().join("drawn"), DRAWN).unwrap();
    let id = home.start_ready(&[], "cat drawn; exec sleep 600");
    let mut direct = shown_directly(DRAWN);
    let mut viewer = attach(&home, &id, "ready");
    viewer.until("the title", |viewer| viewer.screen.snapshot().title.is_some());
    // The viewer has pushed the user's title, and the program has not.
    direct.feed(b"\x1b]2;\x07\x1b[22;0t\x1b]2;a title\x07", &mut Effects::new());
    assert_eq!(viewer.state(), String::from_utf8(direct.restore()).unwrap());
}

#[test]
fn modes_outlast_a_flood_and_the_main_screen_returns() {
    let home = Home::new();
    let id = home.start_ready(
        &[],
        r"printf 'MAIN\033[?1049h\033[?2004h\033[?1000h\033[>1u'; seq 300000; echo ready
          stty -echo; read go; printf '\033[?1049l'; exec sleep 600",
    );
    let mut viewer = attach(&home, &id, "ready");
    viewer.until("the modes", |viewer| {
        ["\x1b[?1049h", "\x1b[?2004h", "\x1b[?1000h", "\x1b[>1u"]
            .iter()
            .all(|mode| viewer.state().contains(mode))
    });
    let history = String::from_utf8_lossy(&viewer.received);
    assert!(!history.contains("299900"), "the alternate screen has no history");
    viewer.type_in(b"\r");
    viewer.until("the main screen", |viewer| viewer.text() == "MAIN\n");
}

#[test]
fn the_join_has_no_gap_and_no_repeat() {
    let home = Home::new();
    // Each line is cut within a sequence and within a character, so that joins fall there too.
    let id = home.start(
        &[],
        r"n=0; while :; do n=$((n + 1))
            printf '\033[3'; printf '1m\344\270'; printf '\255%s\033[m\n' $n
            [ $((n % 5)) = 0 ] && sleep 0.002
          done",
    );
    home.wait_text(&id, "中50\n");
    for _ in 0..5 {
        let mut viewer = attach(&home, &id, "中");
        let joined = viewer.received.len();
        viewer.until("more output", |viewer| viewer.received.len() > joined + 1000);
        detach(&mut viewer);
        // History, the repaint and the stream each draw their lines in order.
        let text = String::from_utf8(viewer.received.clone()).unwrap();
        let numbers = text.split('中').skip(1).flat_map(|rest| {
            rest[..rest.find(|c: char| !c.is_ascii_digit()).unwrap()].parse::<u32>()
        });
        let numbers = Vec::from_iter(numbers);
        assert!(numbers.len() > 50);
        assert_eq!(numbers.windows(2).find(|pair| pair[1] != pair[0] + 1), None);
    }
}

#[test]
fn a_viewer_sees_the_last_output_and_exits_as_wait_would() {
    let home = Home::new();
    for (end, code) in [("exit 7", 7), ("kill -TERM $$", 143)] {
        let id = home.start(&[], &format!("echo ready; read go; seq 5000; printf LAST; {end}"));
        let mut viewer = attach(&home, &id, "ready");
        viewer.type_in(b"\r");
        assert_eq!(viewer.finish().code(), Some(code));
        assert!(viewer.text().contains("5000\nLAST\nexeunt: "));
    }
}

#[test]
fn an_ended_id_says_how_it_ended_and_never_leads_to_its_successor() {
    let home = Home::new();
    let first = home.start(&["--name", "agent"], "exit 9");
    home.wait(&first);
    let second = home.start_ready(&["--name", "agent"], "echo ready; exec sleep 600");
    assert_eq!(home.run(&["attach", &first]).code(9).says("exited with code 9").text(), "");
    assert_eq!(home.run(&["attach", "--json", &first]).code(9).json()["exit"]["code"], 9);
    home.run(&["rm", &first]).code(0);
    assert_eq!(home.run(&["attach", &first]).code(125).says("unverifiable").text(), "");
    let mut viewer = attach(&home, "agent", "ready");
    detach(&mut viewer);
    assert!(viewer.text().replace('\n', "").contains(&second));
}

#[test]
fn a_worker_on_pipes_has_no_terminal() {
    let home = Home::new();
    let id = home.start(&["--pipe"], "exec sleep 600");
    home.run(&["attach", &id]).code(125).says("exeunt logs");
    for args in [&["screen", &id][..], &["resize", &id, "90x30"]] {
        home.run(args).code(1).says("exeunt logs");
    }
}

#[test]
fn a_worker_cannot_attach_to_itself() {
    let home = Home::new();
    for (name, wrapper) in [
        ("plainly", ""),
        ("cleared", "env -u EXEUNT_WORKER_ID"),
        ("escaped", "setsid -w"),
        ("nested", "exeunt run --"),
    ] {
        let id = home.start(&["--name", name], &format!("{wrapper} exeunt attach {name}"));
        assert_eq!(home.wait(&id)["exit"]["code"], 125, "{name}");
        assert!(home.logs(&id).contains("inside"), "{}", home.logs(&id));
    }
}

#[test]
fn two_workers_cannot_view_each_other() {
    let home = Home::new();
    let script = format!("echo ready; {}; exeunt attach outer", home.gate("go"));
    home.start_ready(&["--name", "inner"], &script);
    home.start_ready(&["--name", "middle"], "exeunt attach inner");
    home.start_ready(&["--name", "outer"], "exeunt attach middle");
    home.open("go");
    home.run(&["wait", "inner"]).code(125);
    assert!(home.logs("inner").contains("inside"));
}

#[test]
fn the_ssh_agent_follows_the_newest_attach_that_can_type() {
    let home = Home::new();
    let agent = |name| {
        let listener = UnixListener::bind(home.dir().join(name)).unwrap();
        listener.set_nonblocking(true).unwrap();
        listener
    };
    let (old, new, onlooker) = (agent("old"), agent("new"), agent("onlooker"));
    let script = r#"printf %s "$SSH_AUTH_SOCK" >seen; echo ready; exec sleep 600"#;
    let mut start = home.command(&["run", "-d", "--", "sh", "-c", script]);
    let id = start.env("SSH_AUTH_SOCK", home.dir().join("old")).finish().passes().line();
    home.wait_text(&id, "ready");
    let reaches = |agent: &UnixListener| {
        let _call = UnixStream::connect(file(&home, "seen")).unwrap();
        agent.accept().is_ok()
    };
    let visit = |socket: &str, options: &[&str]| {
        let mut command = home.command(&[&["attach", &id], options].concat());
        command.env("SSH_AUTH_SOCK", socket);
        let mut viewer = Terminal::run(command, 80, 24);
        viewer.wait_text("ready");
        detach(&mut viewer);
    };
    let path = |name| home.dir().join(name).display().to_string();

    assert!(reaches(&old));
    visit(&path("new"), &[]);
    assert!(reaches(&new));
    visit(&path("onlooker"), &["--read-only"]);
    visit("", &[]);
    visit(&file(&home, "seen"), &[]);
    assert!(reaches(&new) && onlooker.accept().is_err());
    visit("old", &[]);
    assert!(reaches(&old), "a relative path is the viewer's own");
}

#[test]
fn a_foreground_run_is_the_workers_terminal() {
    let home = Home::new();
    let script = r#"trap 'echo interrupted; exit 6' INT; trap 'stty size' WINCH
        stty size; read word; echo "got $word"; while :; do sleep 0.05; done"#;
    let mut user = Terminal::run(home.command(&["run", "--", "sh", "-c", script]), 100, 30);
    user.wait_text("30 100");
    user.type_in(b"this\r");
    user.wait_text("got this");
    user.resize(90, 20);
    user.wait_text("20 90");
    user.type_in(b"\x03");
    assert_eq!(user.finish().code(), Some(6));
    assert_eq!(user.text(), "30 100\nthis\ngot this\n20 90\n^Cinterrupted\n");
    assert!(user.modes_are_as_at_start());
}

#[test]
fn a_foreground_run_can_be_left_and_joined_again() {
    let home = Home::new();
    let script = "echo ready; read go; exit 8";
    let run = home.command(&["run", "--name", "job", "--", "sh", "-c", script]);
    let mut user = Terminal::run(run, 120, 24);
    user.wait_text("ready");
    user.type_in(DETACH);
    assert_eq!(user.finish().code(), Some(125));
    assert!(user.text().contains(home.status("job")["id"].as_str().unwrap()));
    let mut viewer = attach(&home, "job", "ready");
    send(&home, "job", &["\n"]);
    assert_eq!(viewer.finish().code(), Some(8));
}

#[test]
fn attaching_works_where_the_session_s_leader_is_outside_the_pid_namespace() {
    let home = Home::new();
    let Some(()) = home.can_unshare() else { return };
    let script = "exeunt run -d --name w -- sh -c 'echo ready; read go; exit 5' && exeunt attach w";
    let mut inside = home.program("unshare");
    inside.args(["-Urmpf", "--mount-proc", "sh", "-c", script]);
    let mut viewer = Terminal::run(inside, 80, 24);
    viewer.wait_text("ready");
    viewer.type_in(b"\r");
    assert_eq!(viewer.finish().code(), Some(5));
}

#[test]
fn keys_are_echoed_on_a_terminal_that_another_user_owns() {
    let home = Home::new();
    let Some(mut run) = home.as_other_user() else { return };
    run.args([
        "run",
        "--",
        "sh",
        "-c",
        "stty raw -echo; printf ready; dd bs=1 count=10 2>/dev/null",
    ]);
    let (mut user, mut shown) = (Terminal::run(run, 80, 24), String::from("ready"));
    for key in '0'..='9' {
        user.wait_text(&shown);
        user.type_in(&[key as u8]);
        shown.push(key);
    }
    assert_eq!(user.finish().code(), Some(0));
    assert_eq!(user.text().trim(), shown);
}

#[test]
fn keys_keep_their_order_however_they_are_split() {
    let home = Home::new();
    let id = home.start(&[], "stty raw -echo; printf ready; exec tee input");
    let (mut user, mut typed) = (attach(&home, &id, "ready"), String::new());
    let (paste, long) = ("\x1b[200~with \x1c in it\x1b[201~", "long ".repeat(99));
    let keys = ["a", "b", "é", "\r", "\x1b[A", "\x1b[98;5u", "\x1bx", "\x1b[I", paste, &long];
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..150 {
        let key = random.choice(keys).unwrap();
        let (first, rest) = key.as_bytes().split_at(random.usize(..=key.len()));
        user.type_in(first);
        user.type_in(rest);
        typed += key;
        if random.bool() {
            user.until("the keys so far", |_| file(&home, "input").len() >= typed.len());
        }
    }
    user.until("the last key", |_| file(&home, "input").len() >= typed.len());
    assert_input(&home, &id, &typed);
    detach(&mut user);
}
