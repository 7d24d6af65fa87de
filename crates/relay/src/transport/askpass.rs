//! The prompts of an ssh that has no terminal.
//!
//! Such an ssh answers a password prompt with an empty password, three times, unless it is in batch
//! mode or its askpass gives it one. Batch mode does not reach the ssh of a jump host, but the
//! environment does. So each attempt gets a script of ours as its askpass. The script runs the
//! user's own, if ssh would have, and otherwise ends the attempt before anything is sent.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io};

use rustix::fs::Access;
use tempfile::TempDir;
use tokio::process::Command;
use tokio::time::sleep;

const SCRIPT: &str = include_str!("askpass.sh");
/// The step in which time outside of prompts is counted.
const TICK: Duration = Duration::from_millis(50);

/// The script, for as long as one attempt to connect lasts.
#[derive(Debug)]
pub(super) struct Askpass(TempDir);

impl Askpass {
    /// Puts the script in the first directory that has room and lets programs run.
    pub(super) fn create() -> io::Result<Self> {
        let others = [variable("XDG_RUNTIME_DIR").map(PathBuf::from), Some("/dev/shm".into())];
        let mut others = others.into_iter().chain([env::home_dir()]).flatten();
        Self::create_in(&env::temp_dir()).or_else(|cause| {
            others.find_map(|dir| Self::create_in(&dir).ok()).ok_or_else(|| {
                let dir = env::temp_dir();
                io::Error::other(format!(
                    "cannot put ssh's askpass in {dir:?}: {cause}; set TMPDIR to a directory \
                     whose programs can be run"
                ))
            })
        })
    }

    fn create_in(parent: &Path) -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let mut builder = tempfile::Builder::new();
        let dir = builder.prefix("exeunt-ssh-").permissions(private.clone()).tempdir_in(parent)?;
        let script = dir.path().join("askpass");
        fs::write(&script, SCRIPT)?;
        fs::set_permissions(&script, private)?;
        // This fails on a `noexec` mount.
        rustix::fs::access(&script, Access::EXEC_OK)?;
        Ok(Self(dir))
    }

    /// Has every ssh that descends from the command ask through the script.
    pub(super) fn apply(&self, command: &mut Command) {
        command.env("SSH_ASKPASS", self.0.path().join("askpass"));
        command.env("SSH_ASKPASS_REQUIRE", "force");
        // Before OpenSSH 8.4 an askpass needs the variable, though not a display.
        command.env("DISPLAY", env::var_os("DISPLAY").unwrap_or_default());
        command.env("EXEUNT_ASKPASS", users_program().unwrap_or_default());
        command.env("EXEUNT_ASKPASS_FIRST", if replaces_terminal() { "yes" } else { "" });
    }

    /// Returns once `limit` has passed outside of prompts, or `prompt_limit` within them.
    pub(super) async fn time_out(&self, limit: Duration, prompt_limit: Duration) -> Duration {
        let (mut outside, mut inside) = (Duration::ZERO, Duration::ZERO);
        while outside < limit {
            sleep(TICK).await;
            *if self.0.path().join("asking").exists() { &mut inside } else { &mut outside } += TICK;
            if inside >= prompt_limit {
                return prompt_limit;
            }
        }
        limit
    }

    /// Why the script ended the attempt, if it did.
    pub(super) fn refusal(&self) -> Option<String> {
        let prompt = fs::read(self.0.path().join("refused")).ok()?;
        let asked = format!("ssh asked {:?}", String::from_utf8_lossy(&prompt).trim());
        Some(match users_program() {
            Some(program) => format!("{asked}, and the askpass {program:?} gave no answer"),
            None => format!(
                "{asked}, with nobody to answer; use a key or a terminal, or set SSH_ASKPASS and \
                 SSH_ASKPASS_REQUIRE=force"
            ),
        })
    }
}

/// The user's own askpass, where ssh(1) says that an ssh with no terminal runs it.
pub(super) fn users_program() -> Option<OsString> {
    let has_display = variable("DISPLAY").or_else(|| variable("WAYLAND_DISPLAY")).is_some();
    match requirement().as_str() {
        "force" => variable("SSH_ASKPASS").or_else(|| Some("ssh-askpass".into())),
        "never" => None,
        _ => variable("SSH_ASKPASS").filter(|_| has_display),
    }
}

/// Whether ssh would run the user's askpass even if it had a terminal.
pub(super) fn replaces_terminal() -> bool {
    users_program().is_some() && matches!(requirement().as_str(), "force" | "prefer")
}

fn requirement() -> String {
    env::var("SSH_ASKPASS_REQUIRE").unwrap_or_default().to_ascii_lowercase()
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}
