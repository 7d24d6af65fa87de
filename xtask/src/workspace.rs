//! The workspace as Cargo describes it, and a shell at its root.

use std::path::{Path, PathBuf};
use std::{env, iter};

use anyhow::{Context, Result};
use cargo_metadata::{Metadata, MetadataCommand, Package, Target, TargetKind};
use xshell::{Shell, cmd};

/// The name of the command's package, and of its binary.
pub(crate) const COMMAND: &str = "exeunt";

#[derive(Debug)]
pub(crate) struct Workspace {
    metadata: Metadata,
    xtask: PathBuf,
}

impl Workspace {
    /// The workspace around the current directory.
    pub(crate) fn find() -> Result<Self> {
        Ok(Self { metadata: MetadataCommand::new().no_deps().exec()?, xtask: env::current_exe()? })
    }

    /// This program. Building the tests replaces its file, after which the kernel no longer names it.
    pub(crate) fn xtask(&self) -> &Path {
        &self.xtask
    }

    pub(crate) fn root(&self) -> &Path {
        self.metadata.workspace_root.as_std_path()
    }

    /// Where Cargo puts finished artifacts.
    pub(crate) fn target_dir(&self) -> &Path {
        self.metadata.target_directory.as_std_path()
    }

    /// Where Cargo puts intermediate artifacts: the target directory, unless configured apart.
    pub(crate) fn build_dir(&self) -> &Path {
        self.metadata.build_directory.as_ref().map_or(self.target_dir(), |dir| dir.as_std_path())
    }

    /// The prefix for tools that we install ourselves.
    pub(crate) fn tools_dir(&self) -> PathBuf {
        self.target_dir().join("tools")
    }

    pub(crate) fn members(&self) -> &[Package] {
        &self.metadata.packages
    }

    /// The members that go to the registry.
    pub(crate) fn published(&self) -> impl Iterator<Item = &Package> {
        self.members().iter().filter(|package| package.publish.is_none())
    }

    /// The members that have a library.
    pub(crate) fn libraries(&self) -> impl Iterator<Item = &Package> {
        self.members().iter().filter(|package| package.targets.iter().any(Target::is_lib))
    }

    /// Every target of one kind, with its package.
    pub(crate) fn targets(&self, kind: TargetKind) -> impl Iterator<Item = (&Package, &Target)> {
        self.members()
            .iter()
            .flat_map(|package| iter::repeat(package).zip(&package.targets))
            .filter(move |(_, target)| target.kind.contains(&kind))
    }

    /// The `exeunt` to try: the one `given` by `--program`, or else that of the tests, built now.
    pub(crate) fn program(&self, given: Option<PathBuf>) -> Result<PathBuf> {
        if let Some(program) = given {
            return program.canonicalize().context("cannot find --program");
        }
        let sh = self.shell()?;
        // Any other selection has other features, and would be built anew.
        cmd!(sh, "cargo test --workspace --all-features --locked --no-run --test black-box")
            .run()?;
        Ok(self.target_dir().join("debug").join(COMMAND))
    }

    /// A shell at the root, with the tools that we installed first on its `PATH`.
    pub(crate) fn shell(&self) -> Result<Shell> {
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = iter::once(self.tools_dir().join("bin")).chain(env::split_paths(&inherited));
        let sh = Shell::new()?;
        sh.set_var("PATH", env::join_paths(path)?);
        sh.change_dir(self.root());
        Ok(sh)
    }
}
