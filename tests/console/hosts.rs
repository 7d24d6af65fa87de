//! Other machines, over a real `sshd`.

use super::User;
use crate::support::{Finish, Sshd};

#[test]
fn an_unreachable_hosts_workers_are_unverifiable_until_it_is_back() {
    let Some(mut sshd) = Sshd::start() else { return };
    let home = sshd.client();
    let script = format!("echo ready; {}; exit 9", home.gate("end"));
    home.start_ready(&["--on", "box", "--name", "far"], &script);
    let mut user = User::at_overview(&home);
    user.wait_row(&["● live", "far", "box"]);

    sshd.refuse();
    home.sshs().into_iter().for_each(|ssh| ssh.kill());
    user.wait_row(&["? unverifiable", "far"]);
    user.wait_row(&["? unreachable", "box"]);
    home.open("end");
    sshd.far.run(&["wait", "far"]).code(9);
    assert!(!user.text().contains("✗"));

    sshd.listen();
    user.press("r", "✗ exit 9");
    user.wait_gone("unreachable");
    assert!(!String::from_utf8_lossy(&user.received).contains("exeunt: "), "a link wrote");
}

#[test]
fn a_host_prompts_only_when_the_user_logs_in() {
    let Some(sshd) = Sshd::start() else { return };
    let home = sshd.client();
    home.start(&["--on", "box", "--name", "far"], "exec cat");
    let lock = ["-q", "-p", "-a", "1", "-P", "", "-N", "sesame", "-f", "user_key"];
    sshd.far.program("ssh-keygen").args(lock).finish().passes();

    let mut user = User::at_overview(&home);
    user.wait_text("Enter log in");
    assert!(!String::from_utf8_lossy(&user.received).contains("passphrase for"));
    user.press("\r", "Enter passphrase");
    user.type_in(b"sesame\r");
    user.wait_row(&["● live", "far", "box"]);
}
