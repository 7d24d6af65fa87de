//! Where state and settings live, and the settings themselves.

mod edit;
mod host;

use std::collections::BTreeMap;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt, fs};

use bytesize::ByteSize;
use exeunt_executors::Presets;
use exeunt_exit_evidence::Name;
use exeunt_host::{HostError, Limits};
use exeunt_screen::DetachKey;
use exeunt_sys::fs::PrivateDir;
use serde::Deserialize;

pub(crate) use self::edit::{add_host, remove_host};
pub use self::host::HostSettings;
use crate::{Error, ErrorCode, Result};

/// The prefixes of the settings that are about running tasks.
const FOR_PODS: [&str; 3] = ["agent", "worktree_", "hook_"];

/// What `config.toml` holds. It deserializes from that file's TOML.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The key that leaves a worker's terminal.
    pub detach_key: DetachKey,
    /// The other machines.
    #[serde(deserialize_with = "host::table")]
    pub hosts: BTreeMap<Name, HostSettings>,
    /// The agents that are known by name.
    pub agents: Presets,
    /// The ledger's path or URL. It is parsed only when the ledger is needed.
    pub ledger: Option<String>,
    /// The program and arguments to run for each thing that needs the user, and each task that ends.
    pub notify: Vec<String>,
    /// The program and arguments to run in each new worktree.
    pub worktree_setup: Vec<String>,
    #[serde(with = "humantime_serde")]
    worktree_timeout: Option<Duration>,
    #[serde(with = "humantime_serde")]
    hook_timeout: Option<Duration>,
    pub(crate) log_limit: Option<ByteSize>,
    #[serde(with = "humantime_serde")]
    pub(crate) agent_patience: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub(crate) agent_silence: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub(crate) agent_retry_delay: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub(crate) agent_retry_for: Option<Duration>,
    receipts: Option<std::num::NonZeroUsize>,
    ended_logs: Option<ByteSize>,
    /// The part of the file that a pool's pods get, since they have no settings of their own.
    #[serde(skip)]
    pub(crate) for_pods: String,
}

impl Settings {
    /// Reads the user's file. Without one, the defaults hold.
    pub fn load() -> Result<Self> {
        let Some(path) = settings_file() else { return Ok(Self::default()) };
        let text = match fs::read_to_string(&path) {
            Ok(text) => text,
            // What is wrong with the directory is for whoever opens it to say.
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => String::new(),
            Err(error) => return Err(unusable(&path, "", error)),
        };
        let mut settings = Self::parse(&path, &text)?;
        if settings.hosts.values().any(|host| host.kubernetes) {
            let mut table: toml::Table = text.parse().map_err(|why| unusable(&path, "", why))?;
            table.retain(|key, _| FOR_PODS.iter().any(|prefix| key.starts_with(prefix)));
            settings.for_pods = table.to_string();
        }
        Ok(settings)
    }

    fn parse(path: &Path, text: &str) -> Result<Self> {
        toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start));
            let line = before.map(|before| format!(", line {}", before.matches('\n').count() + 1));
            let hint = before
                .and_then(|before| hint_for(&text[before.rfind('\n').map_or(0, |at| at + 1)..]));
            let cause = [error.message()].into_iter().chain(hint).collect::<Vec<_>>().join("; ");
            unusable(path, &line.unwrap_or_default(), cause)
        })
    }

    /// How long one run of git, or the set-up of a worktree, may take.
    pub(crate) fn worktree_timeout(&self) -> Duration {
        self.worktree_timeout.unwrap_or(Duration::from_secs(600))
    }

    /// How long `notify`, or a hook of git's, may take.
    pub(crate) fn hook_timeout(&self) -> Duration {
        self.hook_timeout.unwrap_or(Duration::from_secs(30))
    }

    pub(crate) fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        // The user's number is the only limit on receipts, however they were read.
        if let Some(receipts) = self.receipts {
            (limits.receipts, limits.delivered) = (receipts.get(), receipts.get());
        }
        limits.ended_logs = self.ended_logs.map_or(limits.ended_logs, |size| size.as_u64());
        limits
    }
}

/// What a paste has left in the first line of `text`, where that is hard to see. The line itself is
/// not shown, since it may hold the ledger's password.
fn hint_for(text: &str) -> Option<&'static str> {
    let line = text.lines().next()?;
    if line.starts_with("```") {
        Some("remove the ``` lines that came with it from Markdown")
    } else if line.contains(['\u{a0}', '\u{2007}', '\u{200b}', '\u{202f}']) {
        Some("the line has a no-break or zero-width space; type it again")
    } else if line.contains(['“', '”', '‘', '’']) {
        Some("the line has curly quotes; use straight ones")
    } else {
        None
    }
}

fn unusable(path: &Path, at: &str, cause: impl fmt::Display) -> Error {
    Error::new(ErrorCode::BadSettings, format!("cannot use {path:?}{at}: {cause}"))
}

/// The state directory that the environment names. It is made if need be, and refused unless it is private.
pub fn make_state_dir() -> Result<PathBuf> {
    Ok(PrivateDir::open(state_dir()?).map_err(HostError::from)?.path().to_owned())
}

pub(crate) fn state_dir() -> Result<PathBuf> {
    let unknown = "cannot tell where to keep state: set EXEUNT_HOME, XDG_STATE_HOME or HOME";
    given_home().or_else(usual_state_dir).ok_or_else(|| Error::new(ErrorCode::Storage, unknown))
}

pub(crate) fn settings_file() -> Option<PathBuf> {
    const FILE: &str = "config.toml";
    // A task's turn is always given `EXEUNT_HOME`, and must not lose its user's settings by that.
    let is_usual = |home: &Path| {
        let usual = usual_state_dir().and_then(|usual| usual.canonicalize().ok());
        usual.is_some() && usual == home.canonicalize().ok() && !home.join(FILE).exists()
    };
    let home = given_home().filter(|home| !is_usual(home));
    Some(home.or_else(|| xdg_dir("XDG_CONFIG_HOME", ".config"))?.join(FILE))
}

fn given_home() -> Option<PathBuf> {
    env::var_os("EXEUNT_HOME").filter(|home| !home.is_empty()).map(PathBuf::from)
}

fn usual_state_dir() -> Option<PathBuf> {
    xdg_dir("XDG_STATE_HOME", ".local/state")
}

fn xdg_dir(variable: &str, in_home: &str) -> Option<PathBuf> {
    // The XDG specification has a relative path ignored.
    let base = env::var_os(variable).map(PathBuf::from).filter(|base| base.is_absolute());
    Some(base.or_else(|| Some(env::home_dir()?.join(Path::new(in_home))))?.join("exeunt"))
}
