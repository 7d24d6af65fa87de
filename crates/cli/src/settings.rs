//! Where state and settings live, and the settings themselves.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use bytesize::ByteSize;
use exeunt_host::Limits;
use exeunt_screen::DetachKey;
use serde::Deserialize;

use crate::fault::{Class, Fault};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    pub detach_key: DetachKey,
    pub log_limit: Option<ByteSize>,
    /// Parsed only by the commands that use it.
    pub ledger: Option<String>,
    receipts: Option<std::num::NonZeroUsize>,
    ended_logs: Option<ByteSize>,
}

impl Settings {
    pub(crate) fn load() -> Result<Self, Fault> {
        let Some(path) = settings_file() else { return Ok(Self::default()) };
        let bad = |at: String, cause: &str| {
            Fault::new(Class::Failed, "bad_settings", format!("cannot use {path:?}{at}: {cause}"))
        };
        let text = match fs::read_to_string(&path) {
            Ok(text) => text,
            // What is wrong with the directory is for whoever opens it to say.
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                ) =>
            {
                String::new()
            }
            Err(error) => return Err(bad(String::new(), &error.to_string())),
        };
        toml::from_str(&text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start));
            let line = before.map(|before| format!(", line {}", before.matches('\n').count() + 1));
            bad(line.unwrap_or_default(), error.message())
        })
    }

    pub(crate) fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        limits.receipts = self.receipts.map_or(limits.receipts, Into::into);
        limits.ended_logs = self.ended_logs.map_or(limits.ended_logs, |size| size.as_u64());
        limits
    }
}

pub(crate) fn state_dir() -> Result<PathBuf, Fault> {
    let unknown = "cannot tell where to keep state: set EXEUNT_HOME, XDG_STATE_HOME or HOME";
    own_dir("XDG_STATE_HOME", ".local/state")
        .ok_or_else(|| Fault::new(Class::Failed, "storage", unknown))
}

pub(crate) fn settings_file() -> Option<PathBuf> {
    own_dir("XDG_CONFIG_HOME", ".config").map(|dir| dir.join("config.toml"))
}

fn own_dir(xdg_variable: &str, in_home: &str) -> Option<PathBuf> {
    if let Some(home) = env::var_os("EXEUNT_HOME").filter(|home| !home.is_empty()) {
        return Some(home.into());
    }
    // The XDG specification has a relative path ignored.
    let base = env::var_os(xdg_variable).map(PathBuf::from).filter(|base| base.is_absolute());
    Some(base.or_else(|| Some(env::home_dir()?.join(Path::new(in_home))))?.join("exeunt"))
}
