//! Attaching, at other sizes, to a UI that has scrolled well past one screen.
//!
//! This file makes the recordings, and [`viewing`] checks what a viewer gets of them.

mod tmux;
mod viewing;

use std::fmt;

use anyhow::Result;
use exeunt_testbed::Step::{Count, Hold};
use exeunt_testbed::{Agent, prompt};

use self::viewing::Subject;
use super::Scenario;
use super::cell::Cell;
use super::ui::{self, TIMEOUT, WORKER};

pub(super) const SCENARIOS: &[Scenario] = &[
    Scenario::new("reattach-80x24", "its UI: attached at three sizes, from 80x24", |cell| {
        agent(cell, SMALL)
    }),
    Scenario::new("reattach-160x50", "its UI: attached at three sizes, from 160x50", |cell| {
        agent(cell, LARGE)
    }),
    Scenario::new("reattach-ink", "An Ink program, attached at three sizes from two", ink)
        .without_agent(),
];

/// The source of the command [`INK_COMMAND`].
pub(super) const INK_PROGRAM: &str = include_str!("reattach/list.mjs");
pub(super) const INK_COMMAND: &str = "ink-list";

const SMALL: Size = Size(80, 24);
const LARGE: Size = Size(160, 50);

const TURNS: usize = 3;
const MARKERS_PER_TURN: usize = 40;
const MARKERS: usize = TURNS * MARKERS_PER_TURN;

/// Columns and rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Size(u16, u16);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.0, self.1)
    }
}

/// Claude Code and Codex use the alternate screen, which has no history. So they run a second time,
/// told to stay on the main one.
fn agent(cell: &Cell<'_>, size: Size) -> Result<()> {
    ui::start_trusted(cell, &size.to_string())?;
    let (name, is_alternate) = (cell.agent.name(), cell.agent != Agent::Gemini);
    converse(cell, name, size, is_alternate)?;

    let inline = match cell.agent {
        Agent::Claude => ["--env", "CLAUDE_CODE_DISABLE_ALTERNATE_SCREEN=1"],
        Agent::Codex => ["--", "--no-alt-screen"],
        Agent::Gemini | Agent::Opencode => return Ok(()),
    };
    remove(cell, WORKER)?;
    let run = ["run", "-d", "--name", WORKER, "--size", &size.to_string(), "--agent", name];
    cell.exeunt(&[&run[..], &inline].concat())?.success()?;
    converse(cell, &format!("{name}-inline"), size, false)
}

fn converse(cell: &Cell<'_>, program: &str, size: Size, is_alternate: bool) -> Result<()> {
    let spinner = match cell.agent {
        Agent::Claude | Agent::Codex => "esc to interrupt",
        Agent::Gemini => "esc to cancel",
        Agent::Opencode => "esc interrupt",
    };
    for turn in 0..TURNS {
        // Each reply pauses halfway, so that the UI draws a frame which it later has to erase.
        let gate = format!("{program}-{turn}");
        let reply = Count(turn * MARKERS_PER_TURN + 1, (turn + 1) * MARKERS_PER_TURN);
        let sent = cell.start(&ui::send_arguments(&prompt(&[Hold(&gate), reply])))?;
        let sent = cell.wait_during(sent, "the spinner", || {
            Ok(cell.model.has_reached(&gate) && shows(cell, spinner)?)
        })?;
        cell.model.open(&gate);
        sent.finish()?.success()?;
    }
    Subject { cell, program, size, spinner, is_alternate }.check()
}

fn ink(cell: &Cell<'_>) -> Result<()> {
    for size in [SMALL, LARGE] {
        let run = ["run", "-d", "--name", WORKER, "--size", &size.to_string(), "--"];
        cell.exeunt(&[&run[..], &[INK_COMMAND, &MARKERS.to_string()]].concat())?.success()?;
        cell.wait_until("the last line", || shows(cell, "all done"))?;
        Subject { cell, program: "ink", size, spinner: "spinning", is_alternate: false }.check()?;
        remove(cell, WORKER)?;
    }
    Ok(())
}

fn shows(cell: &Cell<'_>, text: &str) -> Result<bool> {
    Ok(cell.exeunt(&["screen", WORKER])?.success()?.stdout.contains(text))
}

fn wait_until_idle(cell: &Cell<'_>, worker: &str) -> Result<()> {
    cell.exeunt(&["wait", worker, "--idle", "1s", "--timeout", TIMEOUT])?.success().map(drop)
}

fn remove(cell: &Cell<'_>, worker: &str) -> Result<()> {
    cell.exeunt(&["stop", worker])?.success()?;
    cell.exeunt(&["rm", worker])?.success().map(drop)
}
