//! Type-checks the workspace for macOS, from any host.

use anyhow::Result;
use xshell::cmd;

use crate::targets;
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
    if let Err(error) = targets::add(&sh, TARGET) {
        eprintln!("warning: {error:#}; building the standard library from its source instead");
        match targets::sysroot_with_source(workspace, toolbox) {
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
