//! The contestants, and how each one is told to do the same thing.

use std::ffi::OsString;
use std::path::Path;
use std::{env, fmt};

use anyhow::{Context, Result};

/// tmux has its defaults, but for a pane as large as the others' terminals and a way to learn of
/// an exit and its status.
pub(crate) const TMUX_SETTINGS: &str = "\
set -g status off
set -g remain-on-exit on
set-hook -g pane-died 'wait-for -S died'
";

/// pueue has its defaults, but for where it keeps its state and its socket.
pub(crate) fn pueue_settings(dir: &Path) -> String {
    let dir = dir.display();
    format!(
        "shared:
  pueue_directory: {dir}/pueue
  runtime_directory: {dir}
  use_unix_socket: true
  unix_socket_path: {dir}/pueue.socket
"
    )
}

/// A way to run a program.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    /// No tool: the benchmark reads the program's PTY itself.
    Bare,
    Exeunt,
    Tmux,
    Dtach,
    /// A queue, which has no terminals.
    Pueue,
}

impl Tool {
    /// The words that begin each of its commands. Paths are relative to the turn's directory.
    pub(crate) fn program(self) -> Result<Vec<OsString>> {
        let words = |words: &[&str]| words.iter().map(OsString::from).collect();
        Ok(match self {
            Self::Bare => words(&["env"]),
            Self::Exeunt => {
                vec![env::var_os("EXEUNT_BIN").context("no EXEUNT_BIN: run `cargo xtask bench`")?]
            }
            Self::Tmux => words(&["tmux", "-S", "tmux.socket", "-f", "tmux.conf"]),
            Self::Dtach => words(&["dtach"]),
            Self::Pueue => words(&["pueue", "--config", "pueue.yml"]),
        })
    }

    /// The arguments that run the command after them in the background, if it can do that.
    pub(crate) fn start(self, name: &str) -> Option<Vec<&str>> {
        match self {
            Self::Bare | Self::Pueue => None,
            Self::Exeunt => Some(vec!["run", "-d", "--size", "80x24", "--name", name, "--"]),
            Self::Tmux => Some(vec!["new-session", "-d", "-x", "80", "-y", "24", "-s", name]),
            Self::Dtach => Some(vec!["-n", name]),
        }
    }

    pub(crate) fn attach(self, name: &str) -> Option<Vec<&str>> {
        match self {
            Self::Bare | Self::Pueue => None,
            Self::Exeunt => Some(vec!["attach", name]),
            Self::Tmux => Some(vec!["attach-session", "-t", name]),
            Self::Dtach => Some(vec!["-a", name, "-r", "none"]),
        }
    }

    /// The arguments that print a worker's screen, if it keeps one.
    pub(crate) fn screen(self, name: &str) -> Option<Vec<&str>> {
        match self {
            Self::Bare | Self::Dtach | Self::Pueue => None,
            Self::Exeunt => Some(vec!["screen", name]),
            Self::Tmux => Some(vec!["capture-pane", "-p", "-t", name]),
        }
    }
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Bare => "bare PTY",
            Self::Exeunt => "exeunt",
            Self::Tmux => "tmux",
            Self::Dtach => "dtach",
            Self::Pueue => "pueue",
        })
    }
}
