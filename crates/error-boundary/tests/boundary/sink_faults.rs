//! A sink that cannot write says so once, and the work goes on.

use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{chown, symlink};
use std::os::unix::net::UnixStream;
use std::{fs, io, process};

use exeunt_error_boundary::{Sink, SinkError};
use rustix::process::{Resource, Rlimit, geteuid, getrlimit, setrlimit};
use tracing::{error, info, warn};

use crate::program::{Program, entries, listing};
use crate::sink_lines::install;

const WARNING: &str = "my-app: warning: cannot write diagnostics to ";

fn own_log() -> String {
    format!("logs/my-app-{}.log", process::id())
}

#[track_caller]
fn assert_one_warning(stderr: &str, cause: &str) {
    let [line] = stderr.lines().collect::<Vec<_>>()[..] else { panic!("{stderr}") };
    assert!(line.starts_with(WARNING) && line.contains(cause), "{line}");
}

#[test]
fn a_failing_sink_says_so_once() {
    let ran = Program::of(|| {
        fs::write("logs", "a file where the directory should be").unwrap();
        let sink = install();
        (0..3).for_each(|_| info!("lost"));
        error!("still shown");
        assert!(matches!(sink.flush(), Err(SinkError::Lost { lines: 4, .. })));
    })
    .run();
    let complaint = ran.stderr.strip_suffix("my-app: error: still shown\n").unwrap();
    assert_one_warning(complaint, "Not a directory");
}

#[test]
fn a_sink_that_recovers_states_each_gap_once() {
    let ran = Program::of(|| {
        let sink = install();
        fs::write("logs", "").unwrap();
        (0..3).for_each(|_| info!("lost"));
        fs::remove_file("logs").unwrap();
        info!("back");
        info!("and on");

        let no_files = Rlimit { current: Some(0), ..getrlimit(Resource::Nofile) };
        let before = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, no_files).unwrap();
        (0..2).for_each(|_| info!("lost"));
        setrlimit(Resource::Nofile, before).unwrap();
        info!("back again");
        assert!(matches!(sink.flush(), Err(SinkError::Lost { lines: 5, .. })));
    })
    .run();
    let log = fs::read_to_string(ran.log()).unwrap();
    let bodies: Vec<_> = log.lines().map(|line| line.rsplit(": ").next().unwrap()).collect();
    let gaps = ["3 lines could not be written", "2 lines could not be written"];
    assert_eq!(bodies, [gaps[0], "back", "and on", "", gaps[1], "back again"]);
    assert_one_warning(&ran.stderr, "Not a directory");
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_does_not_fail_the_work() {
    let program = Program::of(|| {
        install();
        (0..3).for_each(|_| info!("lost"));
    });
    assert_one_warning(&program.env("MY_APP_LOG", "/dev/full").run().stderr, "No space left");
}

#[test]
fn a_limit_on_file_size_does_not_kill_the_process() {
    let ran = Program::of(|| {
        install();
        info!("line");
        let line = fs::metadata(own_log()).unwrap().len();
        let three_lines = Rlimit { current: Some(3 * line), ..getrlimit(Resource::Fsize) };
        setrlimit(Resource::Fsize, three_lines).unwrap();
        (0..10).for_each(|_| info!("line"));
    })
    .run();
    assert_eq!(entries(ran.log()), ["INFO line"; 3]);
    assert_one_warning(&ran.stderr, "too large");
}

#[test]
fn a_pipe_that_nobody_reads_does_not_block_the_work() {
    let program = Program::of(|| {
        assert!(process::Command::new("mkfifo").arg("pipe").status().unwrap().success());
        install();
        info!("nobody has it open");
        let _never_read = fs::File::options().read(true).write(true).open("pipe").unwrap();
        (0..2000).for_each(|_| info!("{}", "x".repeat(1000)));
    });
    assert_one_warning(&program.env("MY_APP_LOG", "pipe").run().stderr, "pipe");
}

#[test]
fn a_flush_asks_no_device_to_sync() {
    let program = Program::of(|| {
        let sink = install();
        info!("i");
        sink.flush().unwrap();
    });
    assert_eq!(program.env("MY_APP_LOG", "/dev/null").run().stderr, "");
}

#[test]
fn a_flush_fails_when_the_file_cannot_be_reached() {
    Program::of(|| {
        let sink = install();
        info!("i");
        sink.flush().unwrap();
        fs::rename("logs", "moved").unwrap();
        fs::write("logs", "").unwrap();
        assert!(matches!(sink.flush(), Err(SinkError::Unwritable { .. })));
    })
    .run();
}

#[test]
fn a_closed_stderr_is_noted_once_in_the_file() {
    let mut program = Program::of(|| {
        install();
        (0..2).for_each(|_| warn!("w"));
    });
    // Shutting a socket down, unlike closing a pipe, also binds children that hold a copy.
    let (stderr, _reader) = UnixStream::pair().unwrap();
    stderr.shutdown(Shutdown::Write).unwrap();
    program.command.stderr(OwnedFd::from(stderr));
    let broken = io::Error::from(rustix::io::Errno::PIPE);
    let note = format!("INFO cannot write to stderr: {broken}");
    assert_eq!(entries(program.run().log()), ["WARN w", &note, "WARN w"]);
}

#[test]
fn a_link_in_place_of_the_file_is_not_followed() {
    let ran = Program::of(|| {
        fs::create_dir("logs").unwrap();
        fs::write("precious", "untouched").unwrap();
        symlink("../precious", own_log()).unwrap();
        install();
        info!("i");
    })
    .run();
    assert_eq!(fs::read_to_string(ran.path("precious")).unwrap(), "untouched");
    assert_one_warning(&ran.stderr, "symbolic links");
}

#[test]
fn another_users_file_is_not_written() {
    if !geteuid().is_root() {
        return eprintln!("skipped: only root can give a file away");
    }
    let ran = Program::of(|| {
        fs::create_dir("logs").unwrap();
        fs::write(own_log(), "").unwrap();
        chown(own_log(), Some(65534), None).unwrap();
        install();
        info!("i");
    })
    .run();
    assert!(entries(ran.log()).is_empty());
    assert_one_warning(&ran.stderr, "it belongs to another user");
}

#[test]
fn a_removed_file_is_made_again_and_says_so() {
    let ran = Program::of(|| {
        install();
        warn!("first");
        fs::remove_dir_all("logs").unwrap();
        warn!("second");
    })
    .run();
    let note = "INFO this file was removed, and its earlier lines with it";
    assert_eq!(entries(ran.log()), [note, "WARN second"]);
    assert!(ran.log().with_extension("warned").exists());
}

#[test]
fn a_removed_tree_is_not_brought_back() {
    let ran = Program::of(|| {
        Sink::new("my-app").directory("state/logs").install().unwrap();
        info!("first");
        fs::remove_dir_all("state").unwrap();
        info!("second");
    })
    .run();
    assert!(listing(ran.path(".")).is_empty());
    assert_one_warning(&ran.stderr, "No such file");
}
