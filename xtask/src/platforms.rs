//! `cargo xtask platforms`: what the READMEs say of the minimum Rust and of Windows.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use cargo_metadata::diagnostic::DiagnosticLevel;
use cargo_metadata::{Message, Package};
use xshell::{Shell, cmd};

use crate::tools::Toolbox;
use crate::workspace::{COMMAND, Workspace};

const WINDOWS: &str = "x86_64-pc-windows-msvc";

/// These build on Windows. Every other depends on `exeunt-sys`, which says [`NEEDS_UNIX`].
const PORTABLE: [&str; 4] =
    ["exeunt-detached", "exeunt-error-boundary", "exeunt-guard", "exeunt-screen"];
const NEEDS_UNIX: &str = "this crate of exeunt's needs Linux or macOS; on Windows, build it in WSL";
/// The command turns that feature on, and so fails before it comes to `exeunt-sys`.
const SINK_NEEDS_UNIX: &str = "the feature `sink` of exeunt-error-boundary needs Unix";

/// Makes an empty archive, which `cc` goes on to copy. It is called as `lib.exe` is, or as `ar`.
const ARCHIVER: &str = r#"#!/bin/sh
case $1 in
    -out:*) : > "${1#-out:}" ;;
    *) : > "$2" ;;
esac
"#;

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

/// Requires the portable crates to type-check, and the others to give only our own errors.
///
/// Each group is checked apart, since Cargo gives a crate every feature that any of a group asks for.
fn check_windows(workspace: &Workspace, sh: &Shell) -> Result<()> {
    // Nothing is linked, so bundled C needs only a compiler and an archiver that claim success.
    let archiver = workspace.target_dir().join("stub-archiver");
    sh.write_file(&archiver, ARCHIVER)?;
    fs::set_permissions(&archiver, PermissionsExt::from_mode(0o755))?;
    sh.set_var(format!("CC_{WINDOWS}"), "env true");
    sh.set_var(format!("AR_{WINDOWS}"), archiver);
    sh.set_var("CC_KNOWN_WRAPPER_CUSTOM", "env");

    let (portable, mut libraries): (Vec<_>, Vec<_>) =
        workspace.published().partition(|package| PORTABLE.contains(&package.name.as_str()));
    ensure!(portable.len() == PORTABLE.len(), "not all of {PORTABLE:?} are published");
    let command = Vec::from_iter(libraries.extract_if(.., |it| it.name.as_str() == COMMAND));
    check_group(sh, &portable, &[])?;
    check_group(sh, &libraries, &[NEEDS_UNIX])?;
    check_group(sh, &command, &[SINK_NEEDS_UNIX])?;
    eprintln!("Windows type-checks {}. The others give: {NEEDS_UNIX}", PORTABLE.join(", "));
    Ok(())
}

/// Requires just those errors. With none every package must type-check, and otherwise none may.
fn check_group(sh: &Shell, group: &[&Package], expected: &[&str]) -> Result<()> {
    let flags = ["-q", "--locked", "--keep-going", "--message-format=json", "--target", WINDOWS];
    let names = Vec::from_iter(group.iter().map(|package| package.name.as_str()));
    let packages = names.iter().flat_map(|name| ["-p", name]);
    let output = cmd!(sh, "cargo check {flags...} {packages...}").ignore_status().output()?;

    let (mut built, mut errors) = (BTreeSet::new(), BTreeSet::new());
    for message in Message::parse_stream(&*output.stdout) {
        match message? {
            Message::CompilerArtifact(it) if !it.target.is_custom_build() => {
                let package = group.iter().find(|package| package.id == it.package_id);
                built.extend(package.map(|package| package.name.as_str()));
            }
            Message::CompilerMessage(it) if it.message.level == DiagnosticLevel::Error => {
                errors.insert(it.message.message);
            }
            _ => {}
        }
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(
        errors == expected.iter().map(ToString::to_string).collect()
            && output.status.success() == expected.is_empty()
            && !stderr.contains("failed to run custom build command"),
        "on Windows, {names:?} should give the errors {expected:?}, and give {errors:?}\n{stderr}"
    );
    ensure!(expected.is_empty() || built.is_empty(), "Windows should not build {built:?}");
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
