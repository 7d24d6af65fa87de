//! Type-checks the workspace for macOS, from any host.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::tools::Toolbox;
use crate::workspace::Workspace;

const TARGET: &str = "aarch64-apple-darwin";

pub(crate) fn check(workspace: &Workspace, toolbox: &mut Toolbox) -> Result<()> {
    let sh = workspace.shell()?;
    // In the usual one it would block the other steps, and make their build scripts run again.
    sh.set_var("CARGO_TARGET_DIR", workspace.target_dir().join("macos"));
    let everything = ["--workspace", "--all-features", "--locked"];
    let mut check = cmd!(sh, "cargo check -q {everything...} --target {TARGET}");
    if !cfg!(target_os = "macos") {
        // Nothing is linked, so bundled C needs only a compiler that claims success.
        // Unless it has a wrapper already, `cc` puts sccache before it, which rejects it.
        check = check.env(format!("CC_{TARGET}"), "env true").env("CC_KNOWN_WRAPPER_CUSTOM", "env");
        check = check.env(format!("AR_{TARGET}"), "true");
    }
    if let Err(error) = add_target(&sh) {
        eprintln!("warning: {error:#}; building the standard library from its source instead");
        match sysroot_with_source(workspace, toolbox) {
            Ok(sysroot) => {
                check = check
                    .arg("-Zbuild-std=std")
                    .env("RUSTC_BOOTSTRAP", "1")
                    .env("RUSTC", sysroot.join("bin/rustc"));
            }
            Err(error) => {
                eprintln!("warning: {error:#}");
                return toolbox.skip("the standard library for macOS");
            }
        }
    }
    Ok(check.arg("--keep-going").run()?)
}

fn add_target(sh: &Shell) -> Result<()> {
    let libraries = cmd!(sh, "rustc --print target-libdir --target {TARGET}").read()?;
    if !Path::new(&libraries).is_dir() {
        cmd!(sh, "rustup target add {TARGET}").run()?;
    }
    Ok(())
}

/// A copy of the compiler with conda-forge's `rust-src` beside it, where Cargo looks for that.
fn sysroot_with_source(workspace: &Workspace, toolbox: &Toolbox) -> Result<PathBuf> {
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
