//! `cargo xtask cherry-pick`: each library, as the only crate of ours in somebody else's project.

use std::collections::BTreeSet;
use std::slice;

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::{DependencyKind, Package, Target};
use toml::{Table, toml};
use xshell::cmd;

use crate::bounded::{self, Ending};
use crate::outside::Outside;
use crate::workspace::Workspace;
use crate::{examples, layers, readme};

/// What nobody gets unasked, and the feature that asks for it.
const HEAVY: &[(&str, &str)] = &[
    ("termstate-core", "emulator"),
    ("libsqlite3-sys", "sqlite"),
    ("tokio-postgres", "postgres"),
    ("agent-client-protocol-schema", "acp"),
];

/// The list of the examples that are built from a git URL. Each library's first is also built from its package.
const FROM_GIT: &str = "from-git-examples";

/// Has a row for each library, with the number of packages that it brings in.
const COUNTS: &str = "docs/embedding.md";

/// The features without which the client would lack verbs.
const CLIENT_NEEDS: [&str; 3] = ["emulator", "sqlite", "acp"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Depth {
    /// Only what each brings in, which takes no compiler.
    Weigh,
    /// Also each feature alone, and the examples.
    Run,
}

pub(crate) fn run(workspace: &Workspace, depth: Depth) -> Result<()> {
    let outside = Outside::new(workspace)?;
    let mut faults = Vec::new();
    for library in workspace.libraries().filter(|it| layers::has_layer(it.name.as_str())) {
        let project = Project { workspace, outside: &outside, library };
        match project.try_out(depth) {
            Ok(()) => eprintln!("{}: ok", library.name),
            Err(error) => faults.push(format!("{}: {error:#}", library.name)),
        }
    }
    ensure!(faults.is_empty(), "these do not stand alone:\n{}", faults.join("\n"));
    Ok(())
}

struct Project<'a> {
    workspace: &'a Workspace,
    outside: &'a Outside,
    library: &'a Package,
}

impl Project<'_> {
    fn try_out(&self, depth: Depth) -> Result<()> {
        let source = self.outside.source(self.library);
        for file in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
            ensure!(source.join(file).is_file(), "its package has no {file}");
        }
        let readme = self.outside.sh.read_file(source.join("README.md"))?;
        let line = readme::dependency(self.library, &readme)?;
        let examples = || self.library.targets.iter().filter(|target| target.is_example());
        let first = examples().next().context("it has no example")?;
        let defaults = self.library.features.get("default").cloned().unwrap_or_default();
        self.compare_counts(self.weigh(&defaults)?, self.weigh(&[])?)?;
        if depth == Depth::Weigh {
            return Ok(());
        }
        for feature in self.library.features.keys().filter(|&it| it != "default") {
            self.write(self.packaged(slice::from_ref(feature)), Table::new(), "fn main() {}")?;
            let check = cmd!(self.outside.sh, "cargo check -q --manifest-path picker/Cargo.toml");
            check.quiet().run().with_context(|| format!("with only the feature `{feature}`"))?;
        }
        self.run(first, self.packaged(&[defaults, first.required_features.clone()].concat()))?;
        for example in examples().filter(|it| examples::is_listed(self.library, FROM_GIT, &it.name))
        {
            // The README's own line. Cargo takes the last commit from that URL.
            let mut entry = line.clone();
            entry
                .insert("git".into(), format!("file://{}", self.workspace.root().display()).into());
            entry.insert("features".into(), example.required_features.clone().into());
            self.run(example, entry)?;
            eprintln!("{}: `{}` runs from a git URL", self.library.name, example.name);
        }
        Ok(())
    }

    fn compare_counts(&self, by_default: usize, least: usize) -> Result<()> {
        let cells = format!("| `{}` | {by_default} | {least} |", self.library.name);
        let page = self.outside.sh.read_file(self.workspace.root().join(COUNTS))?;
        ensure!(page.contains(&cells), "its counts of packages in {COUNTS} should be: {cells}");
        Ok(())
    }

    /// Counts the crates that come with those features.
    fn weigh(&self, features: &[String]) -> Result<usize> {
        self.write(self.packaged(features), Table::new(), "fn main() {}")?;
        let listing =
            ["--edges=normal,build", "--prefix=none", "--target=x86_64-unknown-linux-gnu"];
        let tree = cmd!(self.outside.sh, "cargo tree -q --manifest-path picker/Cargo.toml");
        let tree = tree.args(listing).read()?;
        // Each line starts with a name and a version.
        let packages = tree.lines().skip(1).map(|line| line.split(' ').take(2).collect::<Vec<_>>());
        let packages = BTreeSet::from_iter(packages);
        for name in packages.iter().filter_map(|package| package.first()) {
            ensure!(layers::may_bring_in(&self.library.name, name), "it brings in {name}");
            if let Some((_, feature)) = HEAVY.iter().find(|(heavy, _)| heavy == name) {
                let is_needed =
                    CLIENT_NEEDS.contains(feature) && layers::reaches_client(&self.library.name);
                let asked = is_needed || features.iter().any(|it| it == feature);
                ensure!(asked, "it brings in {name} without the feature `{feature}`");
            }
        }
        Ok(packages.len())
    }

    /// Runs the example as the project's `main`, beside the crates of others that it names.
    fn run(&self, example: &Target, ours: Table) -> Result<()> {
        let main = self.outside.sh.read_file(&example.src_path)?;
        let mut others = Table::new();
        let declared = || {
            let all = self.library.dependencies.iter();
            all.filter(|it| it.path.is_none() && it.kind != DependencyKind::Build)
        };
        for used in declared().filter(|it| main.contains(&(it.name.replace('-', "_") + "::"))) {
            let same = declared().filter(|it| it.name == used.name);
            let features = Vec::from_iter(same.flat_map(|it| it.features.clone()));
            let (version, defaults) = (used.req.to_string(), used.uses_default_features);
            let entry = toml! {
                version = version
                features = features
                default-features = defaults
            };
            others.insert(used.name.clone(), entry.into());
        }
        self.write(ours, others, &main)?;
        let (sh, dir) = (&self.outside.sh, self.outside.dir());
        cmd!(sh, "cargo build -q --manifest-path picker/Cargo.toml").quiet().run()?;
        if examples::is_listed(self.library, examples::INTERACTIVE, &example.name) {
            return Ok(());
        }
        let picker = sh.cmd(dir.join("target/debug/picker")).env("EXEUNT_HOME", dir.join("state"));
        let run = bounded::run(picker.into(), examples::TIME_LIMIT)?;
        match run.ending {
            Ending::Succeeded => Ok(()),
            Ending::Failed | Ending::Hung => {
                bail!("its example `{}` did not succeed:\n{}", example.name, run.output)
            }
        }
    }

    /// The dependency on the library's package, with only those features.
    fn packaged(&self, features: &[String]) -> Table {
        let (version, features) = (self.library.version.to_string(), features.to_vec());
        toml! {
            version = version
            features = features
            default-features = false
        }
    }

    fn write(&self, ours: Table, mut dependencies: Table, main: &str) -> Result<()> {
        dependencies.insert(self.library.name.to_string(), ours.into());
        let manifest = toml! {
            dependencies = dependencies
            [package]
            name = "picker"
            edition = "2024"
        };
        let sh = &self.outside.sh;
        sh.write_file("picker/Cargo.toml", manifest.to_string())?;
        sh.write_file("picker/src/main.rs", main)?;
        // With our versions, so that somebody else's new release does not fail our check.
        Ok(sh.copy_file(self.workspace.root().join("Cargo.lock"), "picker")?)
    }
}
