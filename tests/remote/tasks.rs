//! Tasks that live on another machine.

use std::fs;

use rustix::process::Signal;

use crate::support::{Finish, Home, Sshd, program, wait_until};
use crate::tasks::attention::NOTIFY;
use crate::tasks::manual::{FLEET, assert_fleet_finishes, prepare_fleet};

fn lines(home: &Home, file: &str) -> usize {
    fs::read_to_string(home.dir().join(file)).unwrap_or_default().lines().count()
}

#[test]
fn the_script_for_many_agents_goes_on_while_the_link_is_cut() {
    let Some(mut sshd) = Sshd::start() else { return };
    let Some(()) = prepare_fleet(&sshd.far) else { return };
    let home = sshd.client();
    home.bash(&format!("cp {}/*.md .", sshd.far.dir().display())).passes();
    let script = FLEET
        .replace("group set", "group set --on box")
        .replace("task spawn", "task spawn --on box")
        .replace("answer auth", "answer box/auth")
        .replace("diff auth", "diff box/auth");
    let script = home.program("bash").args(["-ec", &script]).begin();
    wait_until("the spawns", || script.stdout().lines().count() == 4);
    wait_until("the wait", || !sshd.relays().is_empty());

    sshd.refuse();
    home.sshs().iter().for_each(|ssh| ssh.signal(Signal::KILL));
    home.run(&["task", "show", "box/auth"]).code(3);
    sshd.far.open("go");
    sshd.far.run(&["wait", "--needs-me"]).passes();
    sshd.listen();
    assert_fleet_finishes(&home, &script.finish().passes().text(), "box/");
    assert_eq!(home.run(&["task", "ls", "--json"]).passes().text(), "");
}

#[test]
fn a_spawn_send_or_answer_whose_reply_is_lost_happens_once() {
    let Some(sshd) = Sshd::start() else { return };
    let Some(python) = program("python-acp") else { return };
    fs::write(sshd.far.dir().join("agent.py"), include_str!("../tasks/agent.py")).unwrap();
    let home = sshd.client();
    // This relay's replies stop reaching the client as soon as the request has been carried out.
    let relay = sshd.install_dir().join("exeunt");
    let real = fs::read_link(&relay).unwrap();
    let lossy = format!(
        "#!/bin/sh\nif rm \"$HOME/lose\" 2>/dev/null; then export EXEUNT_FAILPOINT=called=kill; fi\n\
         exec {real:?} \"$@\"\n"
    );
    fs::remove_file(&relay).unwrap();
    fs::write(&relay, lossy).unwrap();
    sshd.far.bash(&format!("chmod +x {relay:?}")).passes();
    let losing_the_reply = |args: &[&str]| {
        sshd.far.open("lose");
        let ran = home.run(&[&["task"], args].concat()).passes();
        assert!(!sshd.far.dir().join("lose").exists());
        ran
    };

    let spawn = ["spawn", "--on", "box", "--background", "--acp", "--approve", "prompt"];
    let agent = ["permit a; permit b", "--", python.to_str().unwrap(), "agent.py"];
    let task = losing_the_reply(&[&spawn[..], &agent].concat()).line();
    home.run(&["wait", "--needs-me", "--on", "box"]).passes();
    losing_the_reply(&["send", &task, "say more"]);
    losing_the_reply(&["answer", &task, "allow"]);
    assert_eq!(
        home.run(&["wait", "--needs-me", "--on", "box", "--json"]).json()["needs_me"]["detail"],
        "b"
    );
    home.run(&["task", "answer", &task, "deny"]).passes();
    home.run(&["task", "wait", &task]).passes();

    let listed = sshd.far.run(&["task", "ls", "--json"]).passes().json();
    assert_eq!((&listed["turns"], &listed["usage"]["denials"]), (&2.into(), &1.into()));
}

#[test]
fn the_verbs_reach_a_task_by_its_host_and_name() {
    let Some(sshd) = Sshd::start() else { return };
    let home = sshd.client();
    let script = r#"set -e
        exeunt task run -q --on box --name shout hello -- tr a-z A-Z; echo
        exeunt task ask -q box/shout again; exeunt task wait -q --on box shout > /dev/null
        exeunt task logs box/shout; echo
        for verb in show turns inbox watch; do exeunt task $verb box/shout > /dev/null; done
        fork=$(exeunt task fork box/shout); exeunt task rm "$fork"
        exeunt task spawn --on box --name slow --background -- sleep 600 > /dev/null
        exeunt task cancel box/slow > /dev/null; exeunt task retry box/slow > /dev/null
        exeunt ps --all-hosts --json | grep -c '"host":"box"'
        exeunt events --all-hosts --json | grep -c task_spawned"#;
    let said = home.bash(script).passes().text();
    assert_eq!(Vec::from_iter(said.split_whitespace()), ["HELLO", "AGAIN", "AGAIN", "4", "4"]);
}

#[test]
fn notify_is_run_here_once_for_a_remote_failure_while_events_are_followed() {
    let Some(sshd) = Sshd::start() else { return };
    let home = Home::with_settings(NOTIFY);
    sshd.admit(&home, "box", &[]);
    let _followers = [(); 2].map(|()| home.command(&["events", "-f", "--all-hosts"]).begin());
    // A follower begins at some moment after its start, so failures are made until one is heard.
    wait_until("a notification", || {
        sshd.far.run(&["task", "run", "--name", "early", "--", "false"]).code(1);
        lines(&home, "told") > 0
    });
    let told = |name: &str| home.bash(&format!("grep -c {name} messages")).line();
    for name in ["counted", "last"] {
        sshd.far.run(&["task", "run", "--name", name, "--", "false"]).code(1);
        wait_until(name, || told(name) != "0");
    }
    assert_eq!(told("counted"), "1");
}
