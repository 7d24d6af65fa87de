//! `cargo xtask e2e kubernetes`: installs a cluster's programs, and runs the tests in `xtask/cluster`.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::cmd;

use super::agents::install;
use crate::dist;
use crate::tools::{self, Toolbox};
use crate::workspace::{COMMAND, Workspace};

const VERSION: &str = "1.34";

pub(super) fn run(workspace: &Workspace, program: Option<&Path>, filters: &[String]) -> Result<()> {
    let mut toolbox = Toolbox::new(workspace)?;
    ensure!(toolbox.provide(&tools::POSTGRES)?, "the coordinators need PostgreSQL");
    let agents = install::provide(workspace, &mut toolbox)?;
    let (variables, sh) = (provide(workspace, &mut toolbox, program)?, workspace.shell()?);
    // Any other selection has other features, and would be built anew.
    let test =
        cmd!(sh, "cargo test --workspace --all-features --locked --test cluster -- {filters...}");
    Ok(test.envs(variables).env("AGENTS_BIN", agents).run()?)
}

/// Gives the variables that `Cluster::with` reads. Without a `program`, the static build is made.
pub(crate) fn provide(
    workspace: &Workspace,
    toolbox: &mut Toolbox,
    program: Option<&Path>,
) -> Result<[(&'static str, OsString); 2]> {
    ensure!(
        rustix::process::geteuid().is_root(),
        "only root can map the range of ids that a cluster needs"
    );
    for tool in [&tools::UNSHARE, &tools::SETPRIV, &tools::IP, &tools::BUSYBOX, &tools::OPENSSL] {
        ensure!(toolbox.provide(tool)?, "no cluster can be made here");
    }
    let program = match program {
        Some(program) => program.canonicalize().context("cannot find --program")?,
        None => dist::build::run(workspace, toolbox)?.join(COMMAND),
    };
    let _lock = toolbox.lock()?;
    let mut path = Vec::new();
    let parts = ["server", "node", "client"].map(|part| format!("kubernetes-{part}={VERSION}"));
    for spec in parts.iter().map(String::as_str).chain(["etcd"]) {
        let prefix = workspace.tools_dir().join("conda").join(spec);
        let is_there = prefix.join("conda-meta/history").exists();
        path.push(
            if is_there { prefix } else { toolbox.conda_forge(spec, spec, &[])? }.join("bin"),
        );
    }
    let runtime = workspace.tools_dir().join("containerd");
    if !runtime.join("usr/sbin/runc").exists() {
        toolbox.unpack_debian(&runtime, &["containerd", "runc"])?;
    }
    path.extend([
        runtime.join("usr/bin"),
        runtime.join("usr/sbin"),
        workspace.tools_dir().join("bin"),
    ]);
    Ok([("CLUSTER_PATH", env::join_paths(path)?), ("EXEUNT_BIN", program.into())])
}
