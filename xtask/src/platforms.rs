//! `cargo xtask platforms`: what the READMEs say of the minimum Rust and of Windows.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use cargo_metadata::Message;
use cargo_metadata::diagnostic::DiagnosticLevel;
use xshell::{Shell, cmd};

use crate::tools::Toolbox;
use crate::workspace::Workspace;

const WINDOWS: &str = "x86_64-pc-windows-msvc";

/// These build on Windows. Every other depends on [`REFUSES_WINDOWS`].
const PORTABLE: [&str; 4] =
    ["exeunt-detached", "exeunt-error-boundary", "exeunt-guard", "exeunt-screen"];
const REFUSES_WINDOWS: &str = "exeunt-sys";

pub(crate) fn run(workspace: &Workspace) -> Result<()> {
    let mut by_minimum = BTreeMap::<_, Vec<_>>::new();
    for package in workspace.published() {
        let minimum = package.rust_version.as_ref();
        let minimum = minimum.with_context(|| format!("{} has no rust-version", package.name))?;
        by_minimum.entry(minimum).or_default().push(package.name.as_str());
    }
    let mut newest = None;
    for (minimum, names) in by_minimum {
        let sh = shell_with_rust(workspace, &minimum.to_string())?;
        let packages = names.iter().flat_map(|name| ["-p", name]);
        cmd!(sh, "cargo build -q --locked --all-features {packages...}").run()?;
        eprintln!("Rust {minimum} builds {}", names.join(", "));
        newest = Some(sh);
    }
    check_windows(workspace, &newest.context("no package is published")?)
}

/// Requires the portable crates to type-check, and all the others together to give one error.
fn check_windows(workspace: &Workspace, sh: &Shell) -> Result<()> {
    // Nothing is linked, so bundled C needs only a compiler that claims success.
    sh.set_var(format!("CC_{WINDOWS}"), "env true");
    sh.set_var(format!("AR_{WINDOWS}"), "true");
    sh.set_var("CC_KNOWN_WRAPPER_CUSTOM", "env");
    let flags = ["-q", "--locked", "--keep-going", "--message-format=json", "--target", WINDOWS];
    let packages = workspace.published().flat_map(|package| ["-p", package.name.as_str()]);
    let output = cmd!(sh, "cargo check {flags...} {packages...}").ignore_status().output()?;

    let (mut built, mut errors) = (BTreeSet::new(), Vec::new());
    for message in Message::parse_stream(&*output.stdout) {
        match message? {
            Message::CompilerArtifact(artifact) => built.extend([artifact.package_id]),
            Message::CompilerMessage(it) if it.message.level == DiagnosticLevel::Error => {
                errors.push(format!(
                    "{}: {}",
                    it.target.name.replace('_', "-"),
                    it.message.message
                ));
            }
            _ => {}
        }
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(
        matches!(&errors[..], [only] if only.starts_with(REFUSES_WINDOWS))
            && !stderr.contains("failed to run custom build command"),
        "Windows should give one error, from {REFUSES_WINDOWS}:\n{}\n{stderr}",
        errors.join("\n")
    );
    let built = workspace.published().filter(|package| built.contains(&package.id));
    let built = BTreeSet::from_iter(built.map(|package| package.name.as_str()));
    ensure!(built == PORTABLE.into(), "Windows should build {PORTABLE:?}, and builds {built:?}");
    eprintln!("Windows type-checks {}. The others give: {}", PORTABLE.join(", "), errors.concat());
    Ok(())
}

/// A shell in which Cargo uses that compiler, with a target directory of its own.
fn shell_with_rust(workspace: &Workspace, version: &str) -> Result<Shell> {
    let sh = workspace.shell()?;
    let rustc = from_rustup(&sh, version).or_else(|error| {
        eprintln!("warning: {error:#}; taking Rust {version} from conda-forge instead");
        from_conda_forge(workspace, version)
    })?;
    sh.set_var("RUSTC", rustc);
    sh.set_var("CARGO_TARGET_DIR", workspace.target_dir().join(format!("rust-{version}")));
    sh.set_var("CARGO_PROFILE_DEV_DEBUG", "false");
    sh.set_var("CARGO_INCREMENTAL", "0");
    Ok(sh)
}

fn from_rustup(sh: &Shell, version: &str) -> Result<PathBuf> {
    let flags = ["--no-self-update", "--profile=minimal", "--target", WINDOWS];
    cmd!(sh, "rustup toolchain install {version} {flags...}").run()?;
    Ok(cmd!(sh, "rustup which --toolchain {version} rustc").read()?.into())
}

fn from_conda_forge(workspace: &Workspace, version: &str) -> Result<PathBuf> {
    let specs = [format!("rust={version}"), format!("rust-std-{WINDOWS}={version}")];
    let prefix = Toolbox::new(workspace)?.conda_forge(
        &format!("rust-{version}"),
        &specs[0],
        &[&specs[1]],
    )?;
    Ok(prefix.join("bin/rustc"))
}
