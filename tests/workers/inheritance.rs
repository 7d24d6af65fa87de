//! What a worker takes from its caller, and what it does not.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::support::{BIN, Finish, Home, program};

/// Waits for the worker called `w`, and gives its output.
fn output(home: &Home) -> String {
    home.run(&["wait", "w"]).passes();
    home.logs("w").replace('\r', "")
}

#[test]
fn a_worker_starts_with_no_signal_ignored_or_blocked() {
    let Some(python) = program("python3") else { return };
    let caller = "import os, signal as s, sys
for it in s.SIGINT, s.SIGPIPE, s.SIGHUP, s.SIGCHLD: s.signal(it, s.SIG_IGN)
s.pthread_sigmask(s.SIG_BLOCK, [s.SIGTERM, s.SIGCHLD])
os.execv(sys.argv[1], sys.argv[1:])";
    let home = Home::new();
    for mode in ["--pty", "--pipe"] {
        let run = [
            BIN,
            "run",
            "-d",
            mode,
            "--name",
            "w",
            "--",
            "grep",
            "-E",
            "Sig(Ign|Blk)",
            "/proc/self/status",
        ];
        home.program(&python).args(["-c", caller]).args(run).finish().passes();
        assert_eq!(output(&home), "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n");
    }
}

#[test]
fn neither_worker_nor_keeper_holds_the_caller_s_descriptors() {
    let home = Home::new();
    let script = format!("ls -1 /proc/$$/fd; echo ready; {}", home.gate("go"));
    home.bash(&format!(
        "exeunt run -d --name w -- sh -c \"{}\" 9>held <held",
        script.replace('$', "\\$")
    ))
    .passes();
    home.wait_text("w", "ready");
    assert!(!home.keeper("w").descriptors().iter().any(|to| to.ends_with("held")));
    home.open("go");
    assert_eq!(output(&home), "0\n1\n2\nready\n");
}

#[test]
fn each_worker_has_its_own_caller_s_environment_directory_and_umask() {
    let home = Home::new();
    for (value, umask) in [("one", "0027"), ("two", "0077"), ("three", "0000")] {
        let run =
            r#"exeunt run -d --name w --env 'B=b=c' -- sh -c 'echo $A $B $(umask) ${PWD##*/}'"#;
        home.bash(&format!("mkdir {value}; cd {value}; umask {umask}; A={value} {run}")).passes();
        assert_eq!(output(&home), format!("{value} b=c {umask} {value}\n"));
    }
}

#[test]
fn cwd_is_taken_from_the_caller_s_and_the_keeper_holds_neither() {
    let home = Home::new();
    fs::create_dir(home.dir().join("sub")).unwrap();
    let id = home.start_ready(&["--cwd", "sub"], "printenv PWD; pwd -P; echo ready; sleep 600");
    let sub = home.dir().canonicalize().unwrap().join("sub").display().to_string();
    assert_eq!(home.logs(&id), format!("{sub}\r\n{sub}\r\nready\r\n"));
    assert_eq!(
        fs::read_link(format!("/proc/{}/cwd", home.keeper(&id).0.pid)).unwrap(),
        Path::new("/")
    );
}

#[test]
fn a_terminal_has_a_working_term_and_a_real_size() {
    let Some(_) = program("tput") else { return };
    let home = Home::new();
    for term in ["", "TERM=no-such-terminal", "TERM=dumb"] {
        home.bash(&format!("{term} exeunt run -d --name w -- sh -c 'tput colors; stty size'"))
            .passes();
        assert_eq!(output(&home), "256\n24 80\n", "{term}");
    }
    home.start(&["--name", "w", "--size", "132x43"], "stty size");
    assert_eq!(output(&home), "43 132\n");
}

#[test]
fn arguments_variables_and_paths_are_bytes() {
    let home = Home::new();
    let odd = OsStr::from_bytes(b"a b'\"$HOME\xff\xfe\n-x");
    fs::create_dir(home.dir().join(odd)).unwrap();
    let mut run = home.command(&["run", "--name", "w", "--cwd"]);
    run.arg(odd).arg("--env").arg(OsStr::from_bytes(&[b"V=", odd.as_bytes()].concat()));
    run.args(["--", "sh", "-c", r#"printf '%s|%s|%s|%s' "$1" "$2" "$V" "${PWD##*/}""#, "sh"])
        .arg(odd)
        .arg("");
    let odd = odd.as_bytes();
    assert_eq!(run.finish().passes().stdout, [odd, b"||", odd, b"|", odd].concat());
    for listing in [&["ls"][..], &["status", "w"]] {
        let text = home.run(listing).passes().text();
        assert!(!text.contains("\n-x"), "{text}");
    }
    assert!(home.run(&["status", "w"]).text().contains("\\n-x"));
}

fn everything_below(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let below = |path: PathBuf| if path.is_dir() { everything_below(&path) } else { Vec::new() };
    entries.flat_map(|path| below(path.clone()).into_iter().chain([path])).collect()
}

#[test]
fn state_is_private_and_holds_no_value_of_the_environment() {
    let home = Home::new();
    let run =
        "exeunt run -d --name w --key k --env GIVEN=secret-one -- sh -c 'echo ready; sleep 600'";
    home.bash(&format!("umask 0; export EXEUNT_LOG_LEVEL=trace; INHERITED=secret-two {run}"))
        .passes();
    home.wait_text("w", "ready");
    let keeper = home.keeper("w");
    let check = |path: &Path| {
        let text = String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
        assert!(!text.contains("secret"), "{path:?}: {text}");
    };
    check(Path::new(&format!("/proc/{}/cmdline", keeper.0.pid)));
    let check_all = || {
        for path in everything_below(&home.state())
            .iter()
            .chain([&home.state()])
            .filter(|it| !it.is_symlink())
        {
            let mode = fs::metadata(path).unwrap().permissions().mode() & 0o777;
            assert_eq!(mode, if path.is_dir() { 0o700 } else { 0o600 }, "{path:?}");
            check(path);
        }
    };
    check_all();
    home.run(&["stop", "w"]).passes();
    keeper.wait_gone();
    check_all();
}

#[test]
fn exeunt_is_its_own_keeper_where_the_small_one_is_missing() {
    let home = Home::new();
    home.bash(&format!(
        "cp '{BIN}' alone && ./alone run -d --name w -- sh -c 'readlink /proc/$PPID/exe'"
    ))
    .passes();
    assert!(output(&home).ends_with("/alone\n"));
    home.start(&["--name", "w"], "readlink /proc/$PPID/exe");
    assert!(output(&home).ends_with("/exeunt-keeper\n"));
}

#[test]
fn a_state_directory_may_lie_deeper_than_a_socket_s_address_can_say() {
    let home = Home::new();
    let script = "export EXEUNT_HOME=$PWD/$(printf '%0200d' 0)
        exeunt run -d --name w -- sleep 600 && exeunt signal w TERM && exeunt wait w";
    home.bash(script).code(143);
}
