//! A workspace in a temporary directory.

use std::path::{Path, PathBuf};

use xshell::{Cmd, Shell};

pub(crate) struct Fixture {
    sh: Shell,
    _dir: tempfile::TempDir,
}

impl Fixture {
    pub(crate) fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let sh = Shell::new().unwrap();
        sh.change_dir(dir.path());
        sh.set_var("CI", "false");
        for inherited in ["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"] {
            sh.set_var(inherited, dir.path().join("target"));
        }
        let fixture = Self { sh, _dir: dir };
        fixture.write("Cargo.toml", "[workspace]\nresolver = '3'\nmembers = ['crates/*']\n");
        fixture
    }

    /// Adds an empty library, with `rest` at the end of its manifest.
    pub(crate) fn member(&self, folder: &str, name: &str, rest: &str) {
        let manifest = format!("[package]\nname = '{name}'\nedition = '2024'\n{rest}");
        self.write(&format!("crates/{folder}/Cargo.toml"), &manifest);
        self.write(&format!("crates/{folder}/src/lib.rs"), "\n");
    }

    /// Leaves only these programs on `PATH`: the toolchain, and shell scripts by name and body.
    pub(crate) fn confine_path(&self, scripts: &[(&str, &str)]) {
        let bin = self.sh.create_dir("bin").unwrap();
        for program in ["cargo", "rustc", "rustdoc", "cc", "ld", "env"] {
            std::os::unix::fs::symlink(which::which(program).unwrap(), bin.join(program)).unwrap();
        }
        for (name, body) in scripts {
            // Written by a child: a sibling test's fork could hold our descriptor, and a file that
            // is open for writing cannot be executed.
            let write = self.sh.cmd("sh").args(["-c", r#"cat >"$0" && chmod +x "$0""#]);
            write.arg(bin.join(name)).stdin(format!("#!/bin/sh\n{body}\n")).quiet().run().unwrap();
        }
        self.sh.set_var("PATH", bin);
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.sh.current_dir().join(path)
    }

    pub(crate) fn write(&self, path: &str, text: &str) {
        self.sh.write_file(path, text).unwrap();
    }

    pub(crate) fn read(&self, path: &str) -> String {
        self.sh.read_file(path).unwrap()
    }

    pub(crate) fn run(&self, program: impl AsRef<Path>, arguments: &str) -> Cmd<'_> {
        self.sh.cmd(program).args(arguments.split(' '))
    }

    pub(crate) fn cargo(&self, arguments: &str) -> Cmd<'_> {
        self.run("cargo", arguments)
    }

    pub(crate) fn xtask(&self, arguments: &str) -> Cmd<'_> {
        self.run(env!("CARGO_BIN_EXE_xtask"), arguments)
    }
}

/// Requires `command` to succeed and to print each of `phrases`. Returns all that it printed.
#[track_caller]
pub(crate) fn passes(command: Cmd<'_>, phrases: &[&str]) -> String {
    check(command, true, phrases)
}

/// As [`passes`], for a command that must fail.
#[track_caller]
pub(crate) fn fails(command: Cmd<'_>, phrases: &[&str]) -> String {
    check(command, false, phrases)
}

#[track_caller]
fn check(command: Cmd<'_>, success: bool, phrases: &[&str]) -> String {
    let output = command.ignore_status().output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.success(), success, "{printed}");
    for phrase in phrases {
        assert!(printed.contains(phrase), "{phrase:?} is not in:\n{printed}");
    }
    printed
}
