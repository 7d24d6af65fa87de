//! Running part of a test as a process of its own, with its own hook, subscriber and environment.
#![cfg_attr(not(feature = "sink"), expect(dead_code, reason = "most of it serves the sink"))]

use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::{env, fs, thread};

use tempfile::TempDir;

const IS_CHILD: &str = "BOUNDARY_TEST_CHILD";

/// The test binary again, running the calling test alone in an empty working directory.
pub(crate) struct Program {
    pub(crate) command: Command,
    directory: TempDir,
}

pub(crate) struct Ran {
    pub(crate) pid: u32,
    pub(crate) stderr: String,
    directory: TempDir,
}

impl Program {
    /// In the child this runs `main` and exits, so a test calls it first, and with one `main`.
    pub(crate) fn of(main: impl FnOnce()) -> Self {
        if env::var_os(IS_CHILD).is_some() {
            main();
            process::exit(0);
        }
        let directory = TempDir::new().unwrap();
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", "--nocapture", thread::current().name().unwrap()]);
        command.env(IS_CHILD, "1").env_remove("RUST_BACKTRACE").current_dir(&directory);
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { command, directory }
    }

    pub(crate) fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    /// Runs it, and requires that it succeed.
    #[track_caller]
    pub(crate) fn run(mut self) -> Ran {
        let child = self.command.spawn().unwrap();
        let pid = child.id();
        let output = child.wait_with_output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{}\n{stderr}", output.status);
        assert!(String::from_utf8(output.stdout).unwrap().contains("running 1 test"));
        Ran { pid, stderr, directory: self.directory }
    }
}

impl Ran {
    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.directory.path().join(relative)
    }

    /// Where `Sink::new("my-app").directory("logs")` writes.
    pub(crate) fn log(&self) -> PathBuf {
        self.path(&format!("logs/my-app-{}.log", self.pid))
    }
}

/// Each line of a log, as its level and whatever follows its heading.
pub(crate) fn entries(log: impl AsRef<Path>) -> Vec<String> {
    let entry = |line: &str| {
        let (heading, body) = line.split_once(": ").unwrap();
        format!("{} {body}", heading.split_whitespace().nth(1).unwrap())
    };
    fs::read_to_string(log).unwrap().lines().map(entry).collect()
}

pub(crate) fn listing(directory: impl AsRef<Path>) -> Vec<String> {
    let name = |entry: std::io::Result<fs::DirEntry>| entry.unwrap().file_name().into_string();
    let mut names: Vec<_> = fs::read_dir(directory).unwrap().flat_map(name).collect();
    names.sort();
    names
}
