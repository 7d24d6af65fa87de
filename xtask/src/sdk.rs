//! Checks and builds the Python and TypeScript SDKs.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::tools::{self, Toolbox};
use crate::workspace::Workspace;

/// Requires that what is generated is current, and runs the type checkers and eslint. ruff has a step of its own.
pub(crate) fn check(workspace: &Workspace, toolbox: &mut Toolbox) -> Result<()> {
    let Some(sh) = shell(workspace)? else { return Ok(()) };
    if toolbox.provide(&tools::MYPY)? {
        cmd!(sh, "python-mypy -B -m generate --check").run()?;
        let cache = workspace.target_dir().join("mypy");
        cmd!(sh, "python-mypy -m mypy --strict --cache-dir {cache} generate python/exeunt python/tests/narrowing.py").run()?;
    }
    if build(workspace, toolbox)? {
        sh.change_dir("typescript");
        cmd!(sh, "npm run --silent lint").run()?;
    }
    Ok(())
}

/// Compiles the TypeScript, which checks its types, and says whether it could.
pub(crate) fn build(workspace: &Workspace, toolbox: &mut Toolbox) -> Result<bool> {
    let Some(sh) = shell(workspace)? else { return Ok(false) };
    for program in &tools::NODE {
        if !toolbox.provide(program)? {
            return Ok(false);
        }
    }
    sh.change_dir("typescript");
    let _lock = toolbox.lock()?;
    let installed = "node_modules/.installed-lock";
    let lock = sh.read_file("package-lock.json")?;
    if sh.read_file(installed).ok().as_ref() != Some(&lock) {
        cmd!(sh, "npm ci --silent --ignore-scripts").run()?;
        sh.write_file(installed, lock)?;
    }
    cmd!(sh, "npm run --silent build").run()?;
    Ok(true)
}

/// A shell in `sdk/`, if the workspace has that.
fn shell(workspace: &Workspace) -> Result<Option<Shell>> {
    let sh = workspace.shell()?;
    sh.change_dir("sdk");
    Ok(sh.current_dir().is_dir().then_some(sh))
}
