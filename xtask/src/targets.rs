//! The standard library for another target: from rustup, or else from its source.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::tools::Toolbox;
use crate::workspace::Workspace;

pub(crate) fn add(sh: &Shell, target: &str) -> Result<()> {
    let libraries = cmd!(sh, "rustc --print target-libdir --target {target}").read()?;
    if !Path::new(&libraries).is_dir() {
        cmd!(sh, "rustup target add {target}").run()?;
    }
    Ok(())
}

/// A copy of the compiler with conda-forge's `rust-src` beside it, where Cargo looks for that.
pub(crate) fn sysroot_with_source(workspace: &Workspace, toolbox: &Toolbox) -> Result<PathBuf> {
    let sh = workspace.shell()?;
    let banner = cmd!(sh, "rustc --version").read()?;
    let version = banner.split(' ').nth(1).unwrap_or_default();
    let name = format!("sysroot-{version}");
    let finished = workspace.tools_dir().join(&name);
    if !finished.exists() {
        let sysroot = toolbox.conda_forge(&name, &format!("rust-src={version}"), &["--no-deps"])?;
        let real = cmd!(sh, "rustc --print sysroot").read()?;
        cmd!(sh, "cp -R {real}/bin {real}/lib {sysroot}").run()?;
        std::fs::rename(sysroot, &finished)?;
    }
    Ok(finished)
}
