//! Installs Node, the agents and Ink under `target/tools`.

use std::ffi::OsStr;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, fs, iter};

use anyhow::{Context, Result, bail, ensure};
use exeunt_testbed::{ACPX, Agent, isolate};
use xshell::{Shell, cmd};

use super::reattach::{INK_COMMAND, INK_PROGRAM};
use crate::tools::{self, Toolbox};
use crate::workspace::Workspace;

/// The oldest Node that all the agents accept.
const NODE_MAJOR: u32 = 22;

const INK: [&str; 2] = ["ink@8.0.0", "react@19.3.1"];

/// Returns a directory with `node`, `acpx` and each agent's commands.
///
/// It fails first if the namespaces cannot be had, since nothing may run without them.
pub(crate) fn provide(workspace: &Workspace, toolbox: &mut Toolbox) -> Result<PathBuf> {
    for program in [&tools::UNSHARE, &tools::SETPRIV, &tools::IP] {
        ensure!(toolbox.provide(program)?, "agents run only in namespaces of their own");
    }
    let trial = isolate(Path::new("true")).output()?;
    let complaint = String::from_utf8_lossy(&trial.stderr);
    ensure!(trial.status.success(), "agents run only in namespaces of their own: {complaint}");

    let arch = match env::consts::ARCH {
        "x86_64" => "x64",
        "aarch64" => "arm64",
        other => bail!("the agents are not built for {other}"),
    };
    let packages = || Agent::ALL.into_iter().flat_map(Agent::packages).chain([&ACPX]);
    let specs = packages().map(|it| format!("{}@{}", it.name.replace("ARCH", arch), it.version));
    let specs = &Vec::from_iter(specs);

    let _lock = toolbox.lock()?;
    let (sh, dir) = (workspace.shell()?, workspace.tools_dir().join("agents"));
    let (bin, stamp) = (dir.join("bin"), dir.join("installed"));
    let is_current = fs::read_to_string(&stamp).is_ok_and(|it| it == specs.join("\n"));
    if is_current && is_new_enough(&sh, &bin.join("node")) {
        return Ok(bin);
    }

    let node = node(&sh, workspace, toolbox)?;
    sh.remove_path(&dir)?;
    symlink(node.join("node"), sh.create_dir(&bin)?.join("node"))?;
    npm_install(&sh, &node, &dir, specs)?;
    for package in packages() {
        let file = dir.join("node_modules").join(package.path.replace("ARCH", arch));
        ensure!(file.exists(), "{} did not install {}", package.name, file.display());
        symlink(file, bin.join(package.command))?;
    }
    sh.write_file(stamp, specs.join("\n"))?;
    Ok(bin)
}

/// Adds `tmux` and the Ink program to the directory that [`provide`] returned.
///
/// Ink has a prefix of its own, so that a new version does not install the agents again.
pub(super) fn add_tmux_and_ink(
    workspace: &Workspace,
    toolbox: &mut Toolbox,
    bin: &Path,
) -> Result<()> {
    ensure!(toolbox.provide(&tools::TMUX)?, "tmux is the viewer's terminal");
    let _lock = toolbox.lock()?;
    let (sh, dir) = (workspace.shell()?, workspace.tools_dir().join("ink"));
    let (program, stamp) = (dir.join("list.mjs"), dir.join("installed"));
    if !fs::read_to_string(&stamp).is_ok_and(|it| it == INK.join("\n")) {
        sh.remove_path(&dir)?;
        npm_install(&sh, &node(&sh, workspace, toolbox)?, &sh.create_dir(&dir)?, &INK)?;
        sh.write_file(stamp, INK.join("\n"))?;
    }
    sh.write_file(&program, INK_PROGRAM)?;
    fs::set_permissions(&program, PermissionsExt::from_mode(0o755))?;

    let tmux = which::which_in("tmux", sh.var_os("PATH"), sh.current_dir())?;
    for (file, link) in [(tmux, bin.join("tmux")), (program, bin.join(INK_COMMAND))] {
        if link.is_symlink() {
            fs::remove_file(&link)?;
        }
        symlink(file, link)?;
    }
    Ok(())
}

fn npm_install(sh: &Shell, node: &Path, dir: &Path, specs: &[impl AsRef<OsStr>]) -> Result<()> {
    let inherited = sh.var_os("PATH").unwrap_or_default();
    let path = env::join_paths(iter::once(node.to_owned()).chain(env::split_paths(&inherited)))?;
    let flags =
        ["--ignore-scripts", "--no-package-lock", "--save-exact", "--no-audit", "--no-fund"];
    let install = cmd!(sh, "{node}/npm install --prefix {dir} {flags...} {specs...}");
    Ok(install.env("PATH", path).run()?)
}

/// A directory with `node` and `npm`: the system's if that is new enough, or else conda-forge's.
fn node(sh: &Shell, workspace: &Workspace, toolbox: &Toolbox) -> Result<PathBuf> {
    let path = sh.var_os("PATH").unwrap_or_default();
    let mut known = env::split_paths(&path).chain([workspace.tools_dir().join("conda/node/bin")]);
    if let Some(dir) =
        known.find(|it| it.join("npm").exists() && is_new_enough(sh, &it.join("node")))
    {
        return Ok(dir);
    }
    let prefix = toolbox.conda_forge("node", &format!("nodejs={NODE_MAJOR}"), &[]);
    Ok(prefix.with_context(|| format!("the agents need Node {NODE_MAJOR} or later"))?.join("bin"))
}

fn is_new_enough(sh: &Shell, node: &Path) -> bool {
    let major = cmd!(sh, "{node} --print parseInt(process.versions.node)").read();
    major.is_ok_and(|major| major.parse().is_ok_and(|major: u32| major >= NODE_MAJOR))
}
