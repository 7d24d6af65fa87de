//! `ssh` and the relay, killed and suspended in mid-start, mid-output and mid-exit.

use std::fs;

use rustix::process::Signal;

use crate::support::{Finish, Home, Process, Running, Sshd, Terminal, wait_for, wait_until};
use crate::terminal::leaving::{TAKE_OVER, assert_as_new};

/// Links that fall silent are given up after two seconds.
fn impatient_client(sshd: &Sshd, options: &[&str]) -> Home {
    let home = Home::new();
    sshd.admit(
        &home,
        "box",
        &[&["--patience", "2s", "--connect-timeout", "60s"], options].concat(),
    );
    home
}

#[derive(Debug, Clone, Copy)]
enum Outage {
    KillSsh,
    SuspendSsh,
    KillRelay,
    SuspendRelay,
}

impl Outage {
    /// Gives the processes that it struck.
    fn strike(self, home: &Home, sshd: &Sshd) -> Vec<Process> {
        let (victims, signal) = match self {
            Self::KillSsh => (home.sshs(), Signal::KILL),
            Self::SuspendSsh => (home.sshs(), Signal::STOP),
            Self::KillRelay => (sshd.relays(), Signal::KILL),
            Self::SuspendRelay => (sshd.relays(), Signal::STOP),
        };
        victims.iter().for_each(|victim| victim.signal(signal));
        victims
    }
}

fn under_each_outage(check: impl Fn(Outage, &Home, &mut Sshd) + Sync) {
    use Outage::*;
    crate::support::in_parallel(4, 4, |n| {
        let Some(mut sshd) = Sshd::start() else { return };
        let home = impatient_client(&sshd, &[]);
        check([KillSsh, SuspendSsh, KillRelay, SuspendRelay][n], &home, &mut sshd);
    });
}

#[track_caller]
fn hears(client: &Running, words: &str) {
    wait_until(words, || client.stderr().contains(words));
}

/// Has that machine's keepers suspend themselves at a failpoint.
fn suspend_keepers_at(sshd: &Sshd, point: &str) {
    let relay = sshd.install_dir().join("exeunt");
    let script = format!(
        r#"real=$(readlink {relay:?}); rm {relay:?}
        printf '#!/bin/sh\nEXEUNT_FAILPOINT={point}=suspend exec %s "$@"\n' "$real" >{relay:?}
        chmod +x {relay:?}"#
    );
    sshd.far.bash(&script).passes();
}

fn suspended_keeper(sshd: &Sshd) -> Process {
    let is_it = |it: &Process| {
        it.arguments().first().is_some_and(|it| it.ends_with("keeper")) && it.is_suspended()
    };
    wait_for("a keeper at its failpoint", || sshd.far.processes().into_iter().find(is_it))
}

#[test]
fn a_start_whose_reply_is_lost_runs_once_and_not_here() {
    under_each_outage(|outage, home, sshd| {
        suspend_keepers_at(sshd, "launched");
        let script = "echo >>runs; exit 7";
        let client = home.command(&["run", "-d", "--on", "box", "--", "sh", "-c", script]).begin();
        let keeper = suspended_keeper(sshd);
        let struck = outage.strike(home, sshd);
        let ran = client.finish();
        // A slow machine can use up the time in which the start would have been settled.
        assert!(matches!(ran.status.code(), Some(0 | 3)), "{outage:?}: {ran:?}");
        struck.into_iter().chain([keeper]).for_each(|it| it.signal(Signal::CONT));

        assert_eq!(home.wait(&ran.line())["exit"]["code"], 7, "{outage:?}");
        assert_eq!(fs::read(sshd.far.dir().join("runs")).unwrap(), b"\n");
        assert!(!home.dir().join("runs").exists());
    });
}

#[test]
fn followers_resume_with_no_gap_and_no_repeat() {
    under_each_outage(|outage, home, sshd| {
        let script = format!("seq 5; {}; seq 6 10; exit 255", sshd.far.gate("go"));
        let id = home.start(&["--on", "box", "--pipe"], &script);
        let log = home.command(&["logs", "-f", &id]).begin();
        let events = home.command(&["events", "-f", "--on", "box", "--json"]).begin();
        wait_until("the first half", || log.stdout().ends_with("5\n"));
        wait_until("the start", || events.stdout().contains("started"));

        sshd.refuse();
        outage.strike(home, sshd);
        [&log, &events].iter().for_each(|client| hears(client, "box: unreachable"));
        assert_eq!(home.status(&id)["reason"], "host_unreachable");
        sshd.far.open("go");
        sshd.far.run(&["wait", id.trim_start_matches("box/")]).code(255);
        sshd.listen();

        let lines = String::from_iter((1..=10).map(|n| format!("{n}\n")));
        assert_eq!(log.finish().passes().says("box: reconnected").text(), lines, "{outage:?}");
        wait_until("the exit", || events.stdout().contains(r#""type":"exited""#));
        assert_eq!(events.stdout().lines().count(), 2, "{outage:?}");
    });
}

#[test]
fn an_exit_that_is_cut_off_on_its_way_arrives_after_the_last_output() {
    under_each_outage(|outage, home, sshd| {
        suspend_keepers_at(sshd, "after-receipt");
        let script = format!("echo ready; {}; seq 20000; exit 255", sshd.far.gate("go"));
        let run = ["run", "--on", "box", "--name", "w", "--", "sh", "-c", &script];
        let client = home.command(&run).begin();
        wait_until("its start", || client.stdout() == "ready\n");
        sshd.far.open("go");
        let keeper = suspended_keeper(sshd);
        outage.strike(home, sshd);
        hears(&client, "box: unreachable");
        keeper.signal(Signal::CONT);

        let lines = String::from_iter((1..=20000).map(|n| format!("{n}\n")));
        assert!(client.finish().code(255).text() == format!("ready\n{lines}"), "{outage:?}");
        assert_eq!(sshd.far.status("w")["exit"]["code"], 255);
    });
}

#[test]
fn a_half_open_link_is_unreachable_and_then_gives_each_line_once() {
    let Some(mut sshd) = Sshd::start() else { return };
    let home = impatient_client(&sshd, &[]);
    let script = format!("seq 5; {}; seq 6 10; exit 255", sshd.far.gate("go"));
    let id = home.start(&["--on", "box"], &script);
    let [mut leaver, mut stayer] = [(); 2].map(|()| {
        let mut viewer = Terminal::run(home.command(&["attach", &id]), 200, 50);
        viewer.wait_text("5");
        viewer
    });

    sshd.refuse();
    Outage::SuspendSsh.strike(&home, &sshd);
    leaver.wait_text("box: unreachable");
    leaver.type_in(b"\x1c");
    assert!(leaver.finish().success() && leaver.modes_are_as_at_start());

    stayer.wait_text("box: unreachable");
    sshd.far.open("go");
    sshd.listen();
    assert_eq!(stayer.finish().code(), Some(255));
    let lines = Vec::from_iter(stayer.text().lines().filter_map(|it| it.parse::<u8>().ok()));
    assert_eq!(lines, Vec::from_iter(1..=10));
}

#[test]
fn a_picture_is_put_back_after_the_notices_and_lost_keys_are_counted() {
    let Some(mut sshd) = Sshd::start() else { return };
    let home = sshd.client();
    let id = home.start_ready(&["--on", "box"], &format!("{TAKE_OVER}; exec cat >input"));
    let mut viewer = Terminal::run(home.command(&["attach", &id]), 80, 24);
    viewer.until("the modes", |viewer| viewer.state().contains("\x1b(0"));
    let picture = viewer.text();

    sshd.refuse();
    Outage::KillSsh.strike(&home, &sshd);
    viewer.wait_text("box: unreachable");
    viewer.type_in(b"lost");
    sshd.listen();
    viewer.until("the picture", |it| it.text() == picture && it.state().contains("\x1b(0"));
    viewer.type_in(b"kept");
    let input = || fs::read_to_string(sshd.far.dir().join("input")).unwrap();
    wait_until("the keys", || input().ends_with("kept"));
    assert_eq!(input(), "kept");
    assert!(String::from_utf8_lossy(&viewer.received).contains("dropped 4 bytes"));
}

#[test]
fn a_link_that_stays_down_leaves_the_terminal_as_it_was_and_the_worker_live() {
    let Some(mut sshd) = Sshd::start() else { return };
    let home = Home::new();
    sshd.admit(&home, "box", &["--reconnect-for", "200ms"]);
    let id = home.start_ready(&["--on", "box", "--name", "w"], &format!("{TAKE_OVER}; cat"));
    let mut viewer = Terminal::run(home.command(&["attach", &id]), 80, 24);
    viewer.until("the modes", |viewer| viewer.state().contains("\x1b(0"));

    sshd.refuse();
    Outage::KillSsh.strike(&home, &sshd);
    assert_eq!(viewer.finish().code(), Some(125));
    assert_as_new(&mut viewer);
    assert_eq!(sshd.far.status("w")["verdict"], "live");
}

#[test]
fn a_result_from_input_that_the_link_cut_short_is_no_success() {
    let Some(sshd) = Sshd::start() else { return };
    let home = sshd.client();
    let pipeline = format!(
        "{{ echo one; {}; echo two; }} | {{ exeunt run --on box cat; echo $? >&2; touch over; }}",
        home.gate("over")
    );
    let running = home.program("bash").args(["-c", &pipeline]).begin();
    wait_until("the first line", || running.stdout() == "one\n");
    home.sshs().into_iter().for_each(|ssh| ssh.kill());
    assert_eq!(running.finish().says("end of its input early").says("\n125\n").text(), "one\n");
}
