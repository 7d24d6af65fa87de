//! An unprivileged user runs out of something. Each limit is the test's own, and small.

use std::io::{self, Read};
use std::os::unix::fs::chown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;
use std::{fs, thread};

use serde_json::Value;

use crate::support::{BIN, Finish, Home, program, skip};

const NOBODY: u32 = 65534;

/// Around the script, a worker that must come to no harm. `try` runs each verb under a limit.
const AROUND: &str = r#"
    export EXEUNT_LOG=off
    exeunt run -d --name bystander -- sh -c 'until [ "$line" = bye ]; do read line; done; exit 7' >&2
    try() {
        name=w$((++tries))
        "$@" exeunt run -d --json --name $name -- sh -c "echo out; : > $name; exit 5" && {
            exeunt wait --timeout 30s $name >&2
            [ $? = 5 -a "$(exeunt logs --plain $name)" = out ] || exit 11
            exeunt rm $name >&2 || exit 12
        } || test ! -e $name || exit 13
        for verb in "dispatch -- true" "status bystander" "send bystander x --submit" events ls \
            "run --pipe -- true" "task spawn --wait --quiet hi -- cat"
        do
            "$@" exeunt --json $verb
        done
    }
    SCRIPT
    exeunt send bystander bye --submit >&2; exeunt wait bystander >&2; [ $? = 7 ] || exit 14
    exeunt recover >&2
"#;

/// Runs `tool` as somebody who is not root, and who can reach our programs.
fn unprivileged(home: &Home, tool: &str) -> Option<Command> {
    if !rustix::process::geteuid().is_root() {
        return Some(home.program(program(tool)?));
    }
    let bin = home.dir().join("bin");
    fs::create_dir_all(&bin).unwrap();
    for name in ["exeunt", "exeunt-keeper"] {
        let (from, to) = (Path::new(BIN).with_file_name(name), bin.join(name));
        fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop)).unwrap();
    }
    chown(home.dir(), Some(NOBODY), None).unwrap();
    let mut command = home.program(program("setpriv")?);
    command.args(["--reuid", "--regid"].map(|id| format!("{id}={NOBODY}")));
    command.arg("--clear-groups").arg(program(tool)?);
    Some(command)
}

/// Requires that some commands fail and some work, and that each failure has one of the `causes`.
#[track_caller]
fn check(before: &str, script: &str, causes: &[&str]) {
    let home = Home::new();
    let Some(mut unshare) = home.can_unshare().and_then(|()| unprivileged(&home, "unshare")) else {
        return;
    };
    let script = format!("{before}\n{}", AROUND.replace("SCRIPT", script));
    // A user namespace has its own count of processes.
    let ran = unshare.args(["-Urmpf", "--mount-proc", "bash", "-c", &script]).finish().passes();
    assert!(!ran.stderr.contains("panicked"), "{}", ran.stderr);
    let (errors, answers): (Vec<Value>, _) =
        ran.json_lines().into_iter().partition(|line| line["error"].is_object());
    let messages = errors.iter().map(|line| line["error"]["message"].as_str().unwrap());
    let unclear =
        Vec::from_iter(messages.filter(|it| !causes.iter().any(|cause| it.contains(cause))));
    assert!(unclear.is_empty(), "{unclear:#?}");
    assert!(!errors.is_empty() && answers.iter().any(|line| line["name"] != "bystander"));
    let has_ended = |line: &&Value| line["name"] == "bystander" && line["verdict"] == "exited";
    assert_eq!(answers.iter().find(has_ended), None);
}

#[test]
fn out_of_descriptors() {
    check("", "for n in $(seq 4 26); do try prlimit --nofile=$n; done", &["open files"]);
}

#[test]
fn out_of_processes() {
    check(
        "",
        "for n in $(seq 4 14); do try prlimit --nproc=$n; done",
        &["temporarily unavailable", "cannot get a new process"],
    );
}

#[test]
fn out_of_terminals() {
    let own = "mount -t devpts -o newinstance,max=2,ptmxmode=666 devpts /dev/pts &&
        mount --bind /dev/pts/ptmx /dev/ptmx || exit 99";
    let script = "exeunt run -d --name last -- sleep 600 >&2; try env
        exeunt run --pipe -- true || exit 20; exeunt stop last >&2; try env";
    check(own, script, &["terminal"]);
}

#[test]
fn another_user_can_neither_read_the_state_nor_reach_a_keeper() {
    if !rustix::process::geteuid().is_root() {
        return skip("it takes root to be two users").unwrap_or(());
    }
    let (home, stranger) = (Home::new(), Home::new());
    // Only what the product makes stands in the way, and the caller's umask is of no help to it.
    let script = "chmod 755 .; umask 0; exeunt run --name done --key k --pty -- echo secret
        exeunt dispatch --name w -- cat; exeunt host add far -- true; exeunt events
        find state -perm /077 ! -type l >&2";
    assert_eq!(home.bash(script).passes().stderr, "");

    let Some(mut exeunt) = unprivileged(&stranger, "env") else { return };
    exeunt.env("EXEUNT_HOME", home.state()).args(["exeunt", "logs", "done"]);
    assert_eq!(exeunt.finish().code(1).says("Permission denied").text(), "");

    let socket = fs::read_dir(home.state().join("live")).unwrap().next().unwrap().unwrap().path();
    // With the modes undone by its owner, the keeper itself is the last barrier.
    home.bash("chmod 755 state state/live; chmod 777 state/live/*").passes();
    let call = || {
        rustix::thread::set_thread_uid(rustix::fs::Uid::from_raw(NOBODY)).unwrap();
        io::read_to_string(UnixStream::connect(&socket).unwrap().take(4)).unwrap()
    };
    assert_eq!(thread::scope(|scope| scope.spawn(call).join().unwrap()), "");
    assert_eq!(home.status("w")["verdict"], "live");
}
