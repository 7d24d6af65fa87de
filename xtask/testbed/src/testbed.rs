//! A private home with a mock model, and the commands that run in it.
//!
//! ```text
//! home/        HOME, with each agent's settings
//! work/        the current directory
//! state/       EXEUNT_HOME
//! tmp/         TMPDIR
//! bin/exeunt   a link to the program under test
//! model/       each request that the model received, and `log`, with what it answered
//! ```

use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::{Agent, Isolated, Model};

/// A new directory for a [`Testbed`].
///
/// Codex refuses a home under `/tmp`, and under `target` the agents would find this repository.
pub fn private_dir() -> Result<TempDir> {
    let dir = tempfile::Builder::new().prefix("exeunt-").tempdir_in("/var/tmp");
    dir.context("cannot make a directory in /var/tmp")
}

#[derive(Debug)]
pub struct Testbed<'a> {
    pub model: &'a Model,
    dir: &'a Path,
    path: std::ffi::OsString,
}

impl Testbed<'_> {
    /// Fills the empty `dir`, and serves the model while `work` runs.
    ///
    /// `agents` is the directory of the agents' commands and of `node`.
    pub fn with<T>(
        _: Isolated,
        dir: &Path,
        exeunt: &Path,
        agents: &Path,
        work: impl FnOnce(&Testbed<'_>) -> Result<T>,
    ) -> Result<T> {
        for name in ["home", "work", "state", "tmp", "bin", "model"] {
            fs::DirBuilder::new().mode(0o700).create(dir.join(name))?;
        }
        symlink(exeunt, dir.join("bin/exeunt"))?;
        let path = [&dir.join("bin"), agents, Path::new("/usr/bin"), Path::new("/bin")];
        let path = env::join_paths(path)?;
        Model::serve(&dir.join("model"), |model| {
            for agent in Agent::ALL {
                let (file, text) = agent.settings(model.url());
                let file = dir.join("home").join(file);
                fs::create_dir_all(file.parent().unwrap_or(dir))?;
                fs::write(file, text)?;
            }
            work(&Testbed { model, dir, path })
        })
    }

    /// A path in the testbed's directory, such as `work/notes.txt`.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.dir.join(relative)
    }

    /// `program`, in `work`, with no input and with none of our environment.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path("work")).stdin(Stdio::null()).env_clear();
        command.env("PATH", &self.path).env("HOME", self.path("home"));
        command.env("TMPDIR", self.path("tmp")).env("EXEUNT_HOME", self.path("state"));
        command.envs([("TERM", "xterm-256color"), ("LANG", "C.UTF-8"), ("SHELL", "/bin/bash")]);
        for agent in Agent::ALL {
            command.envs(agent.environment(self.model.url()));
        }
        command
    }
}
