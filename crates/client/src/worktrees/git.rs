//! The user's own git, in one directory.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use exeunt_pty_supervisor::Spec;

use crate::program::{self, Ran};
use crate::{Error, ErrorCode, Result};

/// These are set inside a git hook, and would lead git to another repository.
const REPOSITORY_VARIABLES: [&str; 6] = [
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_WORK_TREE",
];

#[derive(Debug, Clone)]
pub(super) struct Git {
    pub dir: PathBuf,
    pub limit: Duration,
    /// The index to use in place of the worktree's own.
    pub index: Option<PathBuf>,
}

/// The program, run in `dir` as if no git had started this process.
pub(super) fn command_in(dir: &Path, program: impl AsRef<OsStr>) -> Spec {
    REPOSITORY_VARIABLES.iter().fold(Spec::new(program).cwd(dir).env("PWD", dir), Spec::env_remove)
}

impl Git {
    pub(super) fn at(&self, dir: &Path) -> Self {
        Self { dir: dir.to_owned(), ..self.clone() }
    }

    /// Runs git, whatever its status will be.
    pub(super) async fn status(&self, args: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Ran> {
        let mut spec = command_in(&self.dir, "git").args(args).env("GIT_TERMINAL_PROMPT", "0");
        if let Some(index) = &self.index {
            spec = spec.env("GIT_INDEX_FILE", index);
        }
        program::run(spec, input, self.limit).await.map_err(|how| failed(args, &how))
    }

    /// The output of a git that must succeed.
    pub(super) async fn run(&self, args: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
        self.status(args, b"").await?.output().map_err(|how| failed(args, &how))
    }

    /// The one line that it prints, as a path.
    pub(super) async fn path(&self, args: &[&str]) -> Result<PathBuf> {
        let mut line = self.run(args).await?;
        line.pop_if(|last| *last == b'\n');
        Ok(self.dir.join(OsString::from_vec(line)))
    }

    /// The commit that `revision` names, if it names one.
    pub(super) async fn commit(&self, revision: &str) -> Result<Option<String>> {
        let revision = format!("{revision}^{{commit}}");
        let args = ["rev-parse", "--verify", "--quiet", "--end-of-options", &revision];
        let ran = self.status(&args, b"").await?;
        if ran.status.code() == Some(1) {
            return Ok(None);
        }
        let line = ran.output().map_err(|how| failed(&args, &how))?;
        Ok(Some(String::from_utf8_lossy(&line).trim().to_owned()))
    }
}

pub(super) fn failed(args: &[impl AsRef<OsStr>], how: &str) -> Error {
    let verb = args.first().map(|verb| verb.as_ref().to_string_lossy()).unwrap_or_default();
    Error::new(ErrorCode::GitFailed, format!("git {verb} {how}"))
}
