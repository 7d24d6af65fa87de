//! `cargo xtask guard`: `exeunt-guard`, with the set-up in the workspace's `Cargo.toml`.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use exeunt_guard::Guard;

use crate::workspace::Workspace;

/// Checks `path`, or the whole workspace.
pub(crate) fn run(workspace: &Workspace, path: Option<&Path>) -> Result<()> {
    let path = path.unwrap_or(workspace.root());
    let path = path.canonicalize().with_context(|| format!("cannot find {}", path.display()))?;
    let here = std::env::current_dir()?;
    let shown = path.strip_prefix(here).map_or(path.clone(), |it| Path::new(".").join(it));
    let report = Guard::new(shown).check()?;
    println!("{report}");
    ensure!(report.is_clean(), "the guard has findings");
    Ok(())
}
