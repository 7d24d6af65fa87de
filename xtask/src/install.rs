//! `cargo xtask install`: the command, installed as strangers do it, has to do the main job.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::outside::Outside;
use crate::workspace::{COMMAND, Workspace};

pub(crate) fn run(workspace: &Workspace) -> Result<()> {
    let outside = Outside::new(workspace)?;
    let (sh, dir) = (&outside.sh, outside.dir());
    let package = workspace.published().find(|package| package.name.as_str() == COMMAND);
    let source = outside.source(package.context("the workspace has no command")?);

    // Its lock file expects our libraries in the registry, so the workspace's stands in.
    sh.copy_file(workspace.root().join("Cargo.lock"), &source)?;
    cmd!(sh, "cargo update -q --workspace --manifest-path {source}/Cargo.toml").run()?;
    cmd!(sh, "cargo install -q --locked --debug --root from-package --path {source}").run()?;
    main_job(sh, &dir.join("from-package"))?;

    sh.remove_path(".cargo")?;
    let checkout = workspace.root();
    cmd!(sh, "cargo install -q --locked --debug --root from-git --git file://{checkout} {COMMAND}")
        .run()?;
    main_job(sh, &dir.join("from-git"))
}

fn main_job(sh: &Shell, root: &Path) -> Result<()> {
    ensure!(root.join("bin/exeunt-keeper").is_file(), "exeunt-keeper was not installed");
    let exeunt = || sh.cmd(root.join("bin").join(COMMAND)).env("EXEUNT_HOME", root.join("state"));
    let id = exeunt().args(["run", "-d", "--", "sh", "-c", "printf built; exit 7"]).read()?;
    let waited = exeunt().args(["wait", &id]).ignore_status().output()?.status;
    ensure!(waited.code() == Some(7), "the wait ended with {waited}");
    let log = exeunt().args(["logs", &id]).read()?;
    ensure!(log == "built", "the log is {log:?}");
    Ok(exeunt().args(["rm", &id]).run()?)
}
