//! The crates as strangers get them: packaged, and unpacked away from the checkout.

use std::path::{Path, PathBuf};

use anyhow::Result;
use cargo_metadata::Package;
use tempfile::TempDir;
use toml::{Table, Value};
use xshell::{Shell, cmd};

use crate::workspace::Workspace;

pub(crate) struct Outside {
    dir: TempDir,
    /// Runs in that directory, where Cargo takes our packages in place of the registry's.
    pub(crate) sh: Shell,
}

impl Outside {
    pub(crate) fn new(workspace: &Workspace) -> Result<Self> {
        // Packaged files all bear one date, so nothing that was built from older ones may be at hand.
        let (dir, sh) = (tempfile::tempdir()?, workspace.shell()?);
        let target = dir.path().join("target");
        sh.set_var("CARGO_TARGET_DIR", &target);
        sh.set_var("CARGO_PROFILE_DEV_DEBUG", "false");
        sh.set_var("CARGO_INCREMENTAL", "0");
        let packages = workspace.published().flat_map(|package| ["-p", package.name.as_str()]);
        cmd!(sh, "cargo package -q --locked --allow-dirty --no-verify {packages...}").run()?;

        sh.change_dir(dir.path());
        let outside = Self { dir, sh };
        let mut patches = Table::new();
        for package in workspace.published() {
            let archive = target.join("package").join(format!("{}.crate", stem(package)));
            cmd!(outside.sh, "tar -xzf {archive}").quiet().run()?;
            let path = Value::try_from(outside.source(package))?;
            patches.insert(package.name.to_string(), toml::toml!(path = path).into());
        }
        let config = toml::toml!(patch.crates - io = patches);
        outside.sh.write_file(".cargo/config.toml", config.to_string())?;
        outside.sh.copy_file(workspace.root().join("rust-toolchain.toml"), outside.dir())?;
        Ok(outside)
    }

    pub(crate) fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub(crate) fn source(&self, package: &Package) -> PathBuf {
        self.dir().join(stem(package))
    }
}

fn stem(package: &Package) -> String {
    format!("{}-{}", package.name, package.version)
}
