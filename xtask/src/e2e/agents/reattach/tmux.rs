//! tmux as a user's terminal, on a socket in the testbed.

use std::fs::{self, File};
use std::io::Write;

use anyhow::{Result, ensure};

use super::Size;
use crate::e2e::agents::cell::Cell;

/// The defaults, but for a pane as large as its window and a history that drops nothing.
const SETTINGS: &str = "\
set -g status off
set -g history-limit 50000
set -s exit-empty off
";

/// What a pane does with the rows of a screen that is cleared.
#[derive(Debug, Clone, Copy)]
pub(super) enum OnClear {
    /// They go to the history, which is tmux's default.
    Scroll,
    /// They are lost, as in xterm and in exeunt's emulator.
    Erase,
}

/// A tmux session with one pane. The server ends with the cell's pid namespace.
pub(super) struct Pane<'a> {
    cell: &'a Cell<'a>,
    name: String,
}

impl<'a> Pane<'a> {
    pub(super) fn run(
        cell: &'a Cell<'a>,
        size: Size,
        on_clear: OnClear,
        script: &str,
    ) -> Result<Self> {
        fs::write(cell.testbed.path("tmux.conf"), SETTINGS)?;
        let (columns, rows) = (size.0.to_string(), size.1.to_string());
        let new = ["new-session", "-dP", "-F", "#{session_id}", "-x", &columns, "-y", &rows];
        let scrolls = if matches!(on_clear, OnClear::Scroll) { "on" } else { "off" };
        let rest = ["sh", "-c", script, ";", "set", "-p", "scroll-on-clear", scrolls];
        Ok(Self { cell, name: tmux(cell, &[&new[..], &rest].concat())?.trim_end().to_owned() })
    }

    /// A pane that shows only what [`Self::write`] gives it.
    pub(super) fn blank(cell: &'a Cell<'a>, size: Size) -> Result<Self> {
        let pane = Self::run(cell, size, OnClear::Erase, "stty raw -echo; exec sleep 3600")?;
        cell.wait_until("a raw pane", || Ok(pane.variable("pane_current_command")? == "sleep"))?;
        Ok(pane)
    }

    /// Writes a program's output to the pane, and waits until tmux has read it.
    pub(super) fn write(&self, output: &[u8]) -> Result<()> {
        let title = format!("written-{}", fastrand::u64(..));
        let mut tty = File::options().write(true).open(self.variable("pane_tty")?)?;
        tty.write_all(output)?;
        write!(tty, "\x1b]2;{title}\x07")?;
        self.cell.wait_until("tmux to read", || Ok(self.variable("pane_title")? == title))
    }

    pub(super) fn resize(&self, Size(columns, rows): Size) -> Result<()> {
        self.command("resize-window", &["-x", &columns.to_string(), "-y", &rows.to_string()])
            .map(drop)
    }

    /// The rows of the screen.
    pub(super) fn screen(&self) -> Result<String> {
        self.command("capture-pane", &["-p"])
    }

    /// The lines of the history and the screen, with wrapped rows joined.
    pub(super) fn text(&self) -> Result<String> {
        self.command("capture-pane", &["-p", "-J", "-S", "-"])
    }

    pub(super) fn is_on_alternate_screen(&self) -> Result<bool> {
        Ok(self.variable("alternate_on")? == "1")
    }

    /// Presses exeunt's detach key, and waits for the pane's program to end.
    pub(super) fn detach(self) -> Result<()> {
        self.command("send-keys", &[r"C-\"])?;
        self.cell.wait_until("the viewer to leave", || {
            let sessions = tmux(self.cell, &["list-sessions", "-F", "#{session_id}"])?;
            Ok(sessions.lines().all(|name| name != self.name))
        })
    }

    fn variable(&self, name: &str) -> Result<String> {
        let value = self.command("display-message", &["-p", &format!("#{{{name}}}")])?;
        Ok(value.trim_end().to_owned())
    }

    fn command(&self, name: &str, args: &[&str]) -> Result<String> {
        tmux(self.cell, &[&[name, "-t", &self.name], args].concat())
    }
}

fn tmux(cell: &Cell<'_>, args: &[&str]) -> Result<String> {
    let mut tmux = cell.testbed.command("tmux");
    tmux.arg("-S").arg(cell.testbed.path("tmux.socket"));
    let ran = tmux.arg("-f").arg(cell.testbed.path("tmux.conf")).args(args).output()?;
    ensure!(ran.status.success(), "tmux {args:?}: {}", String::from_utf8_lossy(&ran.stderr));
    Ok(String::from_utf8(ran.stdout)?)
}
