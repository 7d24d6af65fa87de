//! Lints what is not Rust: the Python, the shell scripts and the workflows.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ignore::WalkBuilder;
use xshell::cmd;

use crate::tools::{self, Toolbox};
use crate::workspace::Workspace;

/// How much of a file is read to find its interpreter.
const SHEBANG_BYTES: u64 = 64;

pub(crate) fn python(workspace: &Workspace, toolbox: &mut Toolbox) -> Result<()> {
    if toolbox.provide(&tools::RUFF)? {
        let sh = workspace.shell()?;
        cmd!(sh, "python-ruff -m ruff check --no-cache").run()?;
    }
    Ok(())
}

pub(crate) fn shell(workspace: &Workspace, toolbox: &mut Toolbox) -> Result<()> {
    let scripts = shell_scripts(workspace.root())?;
    if !scripts.is_empty() && toolbox.provide(&tools::SHELLCHECK)? {
        let sh = workspace.shell()?;
        cmd!(sh, "shellcheck {scripts...}").run()?;
    }
    if workspace.root().join(".github/workflows").is_dir() && toolbox.provide(&tools::ACTIONLINT)? {
        let sh = workspace.shell()?;
        cmd!(sh, "actionlint").run()?;
    }
    Ok(())
}

/// The files under `root` that git does not ignore, and that are named `*.sh` or run by a shell.
fn shell_scripts(root: &Path) -> Result<Vec<PathBuf>> {
    let mut walk = WalkBuilder::new(root);
    walk.hidden(false).require_git(false).filter_entry(|entry| entry.file_name() != ".git");
    let mut scripts = Vec::new();
    for entry in walk.sort_by_file_path(Path::cmp).build() {
        let path = entry?.into_path();
        if path.is_file() && is_shell_script(&path)? {
            scripts.push(path.strip_prefix(root)?.to_owned());
        }
    }
    Ok(scripts)
}

fn is_shell_script(path: &Path) -> Result<bool> {
    let mut start = Vec::new();
    File::open(path)?.take(SHEBANG_BYTES).read_to_end(&mut start)?;
    let start = String::from_utf8_lossy(&start);
    let shebang = start.lines().next().and_then(|line| line.strip_prefix("#!")).unwrap_or_default();
    let names_a_shell = shebang.split(['/', ' ']).any(|word| matches!(word, "sh" | "bash"));
    Ok(names_a_shell || path.extension().is_some_and(|extension| extension == "sh"))
}
