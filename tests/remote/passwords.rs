//! Askpass programs, and servers that want a password. None is ever sent an empty one.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Finish, Home, Ran, Sshd, Terminal, wait_until};

/// A server whose only method is a password, for an account that the machine does not have.
fn wanting_a_password(home: &Home, name: &str) -> Option<Sshd> {
    let mut sshd = Sshd::start()?;
    sshd.restart_with("PubkeyAuthentication=no");
    sshd.restart_with("PasswordAuthentication=yes");
    configure(home, &format!("Host {name}\n User exeunt-test"));
    sshd.admit(home, name, &[]);
    Some(sshd)
}

pub(super) fn configure(home: &Home, lines: &str) {
    let path = home.dir().join("ssh_config");
    fs::write(&path, format!("{lines}\n{}", fs::read_to_string(&path).unwrap_or_default()))
        .unwrap();
}

pub(super) fn script(home: &Home, name: &str, body: &str) {
    let path = home.dir().join(name);
    fs::write(&path, format!("#!/bin/sh\n{body}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// `ls` with those variables, in a session of its own, whatever terminal the tests are run from.
fn list(home: &Home, variables: &str, host: &str) -> Ran {
    home.bash(&format!("{variables} setsid -w exeunt ls --json --on {host}"))
}

/// How many passwords the server has refused, once that many connections are over.
#[track_caller]
fn failed_passwords(sshd: &Sshd, connections: usize) -> usize {
    let is_end =
        |line: &&str| line.starts_with("Connection closed") || line.starts_with("Connection reset");
    wait_until("the server's log", || sshd.log().lines().filter(is_end).count() >= connections);
    let is_failure =
        |line: &&str| line.starts_with("Failed password") || line.starts_with("Failed none");
    sshd.log().lines().filter(is_failure).count()
}

/// Environments in which nobody gives a password.
const UNANSWERED: [&str; 8] = [
    "",
    "SSH_ASKPASS=$PWD/answers",
    "SSH_ASKPASS=$PWD/answers SSH_ASKPASS_REQUIRE=prefer",
    "SSH_ASKPASS=$PWD/answers SSH_ASKPASS_REQUIRE=never DISPLAY=:0",
    "SSH_ASKPASS=false DISPLAY=:0",
    "SSH_ASKPASS=true DISPLAY=:0",
    "SSH_ASKPASS=$PWD/missing SSH_ASKPASS_REQUIRE=force",
    "SSH_ASKPASS= DISPLAY=:0",
];

#[track_caller]
fn assert_none_is_sent(home: &Home, sshd: &Sshd, host: &str) {
    script(home, "answers", "echo wrong");
    for (done, variables) in UNANSWERED.iter().enumerate() {
        let error = list(home, variables, host).code(3).json()["error"].clone();
        assert_eq!(error["code"], "unauthenticated", "{variables}: {error}");
        assert_eq!(failed_passwords(sshd, done + 1), 0, "{variables}: {}", sshd.log());
    }
    // The log does show a password that is sent.
    list(home, "SSH_ASKPASS=$PWD/answers DISPLAY=:0", host).code(3);
    assert_eq!(failed_passwords(sshd, UNANSWERED.len() + 1), 3);
}

#[test]
fn no_empty_password_is_sent_to_a_host() {
    let home = Home::new();
    let Some(sshd) = wanting_a_password(&home, "box") else { return };
    assert_none_is_sent(&home, &sshd, "box");
}

#[test]
fn no_empty_password_is_sent_to_a_jump_host() {
    let home = Home::new();
    let (Some(gate), Some(sshd)) = (wanting_a_password(&home, "gate"), Sshd::start()) else {
        return;
    };
    configure(&home, "Host box\n ProxyJump gate");
    sshd.admit(&home, "box", &[]);
    assert_none_is_sent(&home, &gate, "box");
    list(&home, "", "box").says("password:").says("SSH_ASKPASS_REQUIRE=force");

    let mut user = Terminal::run(home.command(&["ls", "--on", "box"]), 120, 24);
    user.wait_text("password:");
    assert_eq!(failed_passwords(&gate, UNANSWERED.len() + 3), 3);
}

#[test]
fn no_empty_password_is_sent_by_an_ssh_in_a_command_of_the_users() {
    let home = Home::new();
    let Some(sshd) = wanting_a_password(&home, "box") else { return };
    home.run(&["host", "add", "own", "--", "ssh", "box", "exeunt", "relay"]).passes();
    assert_none_is_sent(&home, &sshd, "own");
}

#[test]
fn ctrl_c_at_a_password_prompt_sends_none() {
    let home = Home::new();
    let Some(sshd) = wanting_a_password(&home, "box") else { return };
    let mut user = Terminal::run(home.command(&["run", "--on", "box", "true"]), 120, 24);
    user.wait_text("password:");
    user.type_in(b"\x03");
    assert!(!user.finish().success());
    assert_eq!(failed_passwords(&sshd, 2), 0, "{}", sshd.log());
}

fn lock(sshd: &Sshd, key: &str) {
    let change = ["-q", "-p", "-a", "1", "-P", "", "-N", "sesame", "-f", key];
    sshd.far.program("ssh-keygen").args(change).finish().passes();
}

#[test]
fn time_at_an_askpass_is_not_counted() {
    let Some(sshd) = Sshd::start() else { return };
    let home = Home::new();
    sshd.admit(&home, "box", &["--connect-timeout", "8s"]);
    lock(&sshd, "user_key");
    script(&home, "slow", "sleep 9; echo sesame");
    list(&home, "SSH_ASKPASS=$PWD/slow SSH_ASKPASS_REQUIRE=force TMPDIR=$PWD/bin", "box").passes();
    assert_eq!(home.bash("ls bin").text(), "ssh\n", "the script is left behind");
}

#[test]
fn a_jump_host_passes_over_a_locked_key_for_the_next() {
    let (Some(gate), Some(sshd)) = (Sshd::start(), Sshd::start()) else { return };
    let home = sshd.client();
    gate.admit(&home, "gate", &[]);
    gate.far.bash("cp user_key locked; cp user_key.pub locked.pub").passes();
    lock(&gate, "locked");
    let far = gate.far.dir().display();
    configure(&home, &format!("Host box\n ProxyJump gate\nHost gate\n IdentityFile {far}/locked"));
    list(&home, "", "box").passes();
}

#[test]
fn a_program_that_gives_ssh_a_terminal_still_answers_there() {
    let Some(sshd) = Sshd::start() else { return };
    let Some(_) = crate::support::program("python3") else { return };
    let home = sshd.client();
    lock(&sshd, "user_key");
    // This is how sshpass works.
    let answer = "import os, sys
master, slave = os.openpty()
if os.fork() == 0:
    os.setsid()
    os.open(os.ttyname(slave), os.O_RDWR)
    os.execvp(sys.argv[1], sys.argv[1:])
while b'passphrase' not in os.read(master, 999): pass
os.write(master, b'sesame\\n')
os.wait()";
    let relay = sshd.install_dir().join("exeunt").display().to_string();
    home.run(&["host", "add", "own", "--", "python3", "-c", answer, "ssh", "box", &relay, "relay"])
        .passes();
    list(&home, "", "own").passes();
}
