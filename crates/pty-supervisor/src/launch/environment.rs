//! The variables that a process starts with.

use std::env;
use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::command::c_string;
use crate::spec::Streams;
use crate::{LaunchError, Misuse, Spec};

const DEFAULT_TERM: &str = "xterm-256color";
const SYSTEM_TERMINFO: [&str; 5] = [
    "/lib/terminfo",
    "/usr/share/terminfo",
    "/etc/terminfo",
    "/usr/lib/terminfo",
    "/usr/local/share/terminfo",
];

pub(super) struct Environment(Vec<(OsString, OsString)>);

impl Environment {
    pub(super) fn of(spec: &Spec) -> Result<Self, LaunchError> {
        if spec.variables.keys().any(|name| name.is_empty() || name.as_bytes().contains(&b'=')) {
            return Err(Misuse::VariableName.into());
        }
        let is_inherited =
            |name: &OsStr| spec.inherits_variables && !spec.variables.contains_key(name);
        let inherited = env::vars_os().filter(|(name, _)| is_inherited(name));
        let given = spec.variables.iter();
        let given = given.filter_map(|(name, value)| Some((name.clone(), value.clone()?)));
        let mut environment = Self(inherited.chain(given).collect());

        if matches!(spec.streams, Streams::Pty(..))
            && is_inherited(OsStr::new("TERM"))
            && !environment.has_working_term()
        {
            environment.0.retain(|(name, _)| name != "TERM");
            environment.0.push(("TERM".into(), DEFAULT_TERM.into()));
        }
        Ok(environment)
    }

    pub(super) fn get(&self, wanted: &str) -> Option<&OsStr> {
        self.0.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.as_os_str())
    }

    pub(super) fn into_c_strings(self) -> Result<Vec<CString>, LaunchError> {
        let entry = |(name, value): (OsString, OsString)| {
            c_string([name.as_bytes(), b"=", value.as_bytes()].concat())
        };
        self.0.into_iter().map(entry).collect()
    }

    /// Looks for `TERM`'s description in the places where the process's ncurses will.
    fn has_working_term(&self) -> bool {
        let Some(term) = self.get("TERM").and_then(OsStr::to_str) else { return false };
        let Some(initial) = term.chars().next() else { return false };
        if ["dumb", "unknown"].contains(&term) || term.contains('/') {
            return false;
        }
        // On case-insensitive file systems, the subdirectory is the initial in hexadecimal.
        let subdirs = [initial.to_string(), format!("{:02x}", u32::from(initial))];
        (SYSTEM_TERMINFO.into_iter().map(PathBuf::from))
            .chain(self.get("TERMINFO").map(PathBuf::from))
            .chain(self.get("HOME").map(|home| Path::new(home).join(".terminfo")))
            .chain(self.get("TERMINFO_DIRS").into_iter().flat_map(env::split_paths))
            .any(|database| subdirs.iter().any(|subdir| database.join(subdir).join(term).is_file()))
    }
}
