//! `cargo xtask guard`: `exeunt-guard`, with this workspace's exemptions and its own fixes.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use exeunt_guard::{Guard, Rule};

use crate::workspace::Workspace;

/// Where the outcomes of background work finally land.
const EXEMPT_FILE: &str = "crates/detached/src/landing.rs";

/// All that a marker may exempt, once each.
const PLACES: [&str; 2] = ["start-up", "exit"];

const SPAWN_FIX: &str = "start it with exeunt-detached's `run_owned` or `run_detached`";
const RESULT_FIX: &str = "handle it, or pass it to `exeunt_detached::ignore(result, reason)` or \
                          `exeunt_detached::report(result, what)`";

/// Checks `dir`, or the whole workspace.
pub(crate) fn run(workspace: &Workspace, dir: Option<&Path>) -> Result<()> {
    let dir = dir.unwrap_or(workspace.root());
    let dir = dir.canonicalize().with_context(|| format!("cannot find {}", dir.display()))?;
    let here = std::env::current_dir()?;
    let mut guard =
        Guard::new(dir.strip_prefix(here).map_or(dir.clone(), |it| Path::new(".").join(it)))
            .places(PLACES)
            .fix(Rule::UnjoinedSpawn, SPAWN_FIX)
            .fix(Rule::DiscardedResult, RESULT_FIX);
    if let Ok(file) = workspace.root().join(EXEMPT_FILE).strip_prefix(&dir) {
        guard = guard.exempt_file(file);
    }
    let report = guard.check()?;
    println!("{report}");
    ensure!(report.is_clean(), "the guard has findings");
    Ok(())
}
