//! Passphrases, and the other ways in which a login fails.

use std::fs;
use std::path::Path;

use crate::support::{Finish, Home, Sshd, Terminal, wait_until};
use crate::terminal::leaving::TAKE_OVER;

fn lock_the_key(sshd: &Sshd) {
    let change = ["-q", "-p", "-a", "1", "-P", "", "-N", "sesame", "-f", "user_key"];
    sshd.far.program("ssh-keygen").args(change).finish().passes();
}

#[track_caller]
fn unlock(user: &mut Terminal, prompts: usize) {
    user.until("a prompt", |user| {
        String::from_utf8_lossy(&user.received).matches("Enter passphrase").count() == prompts
    });
    user.type_in(b"sesame\r");
}

#[track_caller]
fn failure(home: &Home) -> (String, String) {
    let ran = home.run(&["run", "-d", "--json", "--on", "box", "--", "touch", "ran"]).code(1);
    assert!(!home.dir().join("ran").exists(), "it ran here instead");
    let field = |name: &str| ran.json()["error"][name].as_str().unwrap().to_owned();
    (field("code"), field("message"))
}

#[test]
fn a_passphrase_is_asked_for_on_the_terminal_and_again_at_a_reconnect() {
    let Some(sshd) = Sshd::start() else { return };
    let home = sshd.client();
    let id = home.start_ready(&["--on", "box"], &format!("{TAKE_OVER}; exec cat >input"));
    lock_the_key(&sshd);

    let mut user = Terminal::run(home.command(&["attach", &id]), 120, 24);
    unlock(&mut user, 1);
    user.until("the modes", |user| user.state().contains("\x1b(0"));
    home.sshs().into_iter().for_each(|ssh| ssh.kill());
    unlock(&mut user, 2);
    assert!(!user.state().contains("\x1b[>31u"), "the prompt has the worker's keyboard modes");
    user.until("the modes again", |user| user.state().contains("\x1b(0"));

    user.type_in(b"typed");
    let input = || fs::read_to_string(sshd.far.dir().join("input")).unwrap();
    wait_until("the keys", || input().ends_with("typed"));
    assert_eq!(input(), "typed");
    assert!(!String::from_utf8_lossy(&user.received).contains("sesame"));
    user.type_in(b"\x1c");
    assert!(user.finish().success() && user.modes_are_as_at_start());
}

#[test]
fn without_a_terminal_a_passphrase_is_an_error() {
    let Some(sshd) = Sshd::start() else { return };
    let home = sshd.client();
    lock_the_key(&sshd);
    // In a session of its own, whatever terminal the tests are run from.
    let ran = home.bash("setsid -w exeunt ls --json --on box").code(3).says("Permission denied");
    assert_eq!(ran.json()["error"]["code"], "unauthenticated");
}

#[test]
fn a_host_key_is_checked_as_ssh_checks_it() {
    let Some(sshd) = Sshd::start() else { return };
    let home = sshd.client();
    fs::write(home.dir().join("known_hosts"), "").unwrap();
    home.bash("setsid -w exeunt ls --on box").code(3).says("Host key verification failed");
    assert!(!sshd.far.state().exists());
}

#[test]
fn refused_and_not_installed_and_incompatible_are_told_apart() {
    let Some(mut sshd) = Sshd::bare(Path::new("/bin/sh")) else { return };
    let home = sshd.client();
    let (code, message) = failure(&home);
    assert!(code == "not_installed" && message.contains("exeunt host install box"), "{message}");

    let impostor = "d=.local/share/exeunt/bin; mkdir -p $d; ln -s /bin/echo $d/exeunt";
    sshd.far.bash(impostor).passes();
    assert_eq!(failure(&home).0, "incompatible");

    sshd.refuse();
    let (code, message) = failure(&home);
    assert!(code == "connection_refused" && message.contains("Connection refused"), "{message}");
}
