//! Runs the libraries' examples, so that what a reader tries first is known to work.

use std::time::Duration;

use anyhow::{Result, bail};
use cargo_metadata::{Artifact, Message, Package};
use xshell::cmd;

use crate::bounded::{self, Ending};
use crate::workspace::Workspace;

pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(120);

/// The list of the examples that need a person, and so are only built.
pub(crate) const INTERACTIVE: &str = "interactive-examples";

/// Runs each with no arguments, no input and a state directory of its own.
pub(crate) fn run(workspace: &Workspace) -> Result<()> {
    let sh = workspace.shell()?;
    // The same selection as the tests', so that everything is built already.
    let selection = ["--workspace", "--all-features", "--locked", "--examples"];
    let messages = cmd!(sh, "cargo build -q {selection...} --message-format=json").read()?;
    for message in Message::parse_stream(messages.as_bytes()) {
        let Message::CompilerArtifact(built) = message? else { continue };
        let Artifact { package_id, target, executable: Some(example), .. } = built else {
            continue;
        };
        let library = workspace.libraries().find(|package| package.id == package_id);
        let Some(package) = library.filter(|_| target.is_example()) else { continue };
        let name = format!("example {} of {}", target.name, package.name);
        if is_listed(package, INTERACTIVE, &target.name) {
            eprintln!("{name}: interactive, so only built");
            continue;
        }
        let home = tempfile::tempdir()?;
        let command = sh.cmd(example).env("EXEUNT_HOME", home.path().join("state"));
        let run = bounded::run(command.into(), TIME_LIMIT)?;
        match run.ending {
            Ending::Succeeded => eprintln!("{name}: ok"),
            Ending::Failed => bail!("{name} failed:\n{}", run.output),
            Ending::Hung => bail!("{name} still ran after {TIME_LIMIT:?}:\n{}", run.output),
        }
    }
    Ok(())
}

/// Whether that list under `[package.metadata.xtask]` has the example.
pub(crate) fn is_listed(package: &Package, list: &str, example: &str) -> bool {
    let listed = package.metadata["xtask"][list].as_array();
    listed.is_some_and(|names| names.iter().any(|name| name == example))
}
