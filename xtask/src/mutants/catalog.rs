//! The mutants checked in as `xtask/mutants/*.toml`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

/// An edit that breaks a promise, and the test that must notice.
#[derive(Debug, Deserialize)]
#[serde(from = "Row")]
pub(super) struct Mutant {
    pub(super) name: String,
    /// From the workspace root.
    pub(super) file: PathBuf,
    pub(super) find: String,
    pub(super) replace: String,
    pub(super) test: Test,
    pub(super) tier: Tier,
}

/// Whether `cargo xtask check` runs a mutant, or only CI does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(super) enum Tier {
    /// It breaks one of a library's main rules
    Main,
    /// Any other
    #[default]
    Other,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Test {
    pub(super) package: String,
    pub(super) target: Target,
    /// As the test harness lists it.
    pub(super) path: String,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Target {
    Lib,
    Integration(String),
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Test { package, target, path } = self;
        match target {
            Target::Lib => write!(f, "-p {package} --lib {path}"),
            Target::Integration(name) => write!(f, "-p {package} --test {name} {path}"),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Catalog {
    mutant: Vec<Mutant>,
}

/// A mutant as written. It is spelt out because serde cannot both flatten and refuse unknown keys.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Row {
    name: String,
    file: PathBuf,
    find: String,
    replace: String,
    package: String,
    target: String,
    test: String,
    #[serde(default)]
    tier: Tier,
}

impl From<Row> for Mutant {
    fn from(Row { name, file, find, replace, package, target, test, tier }: Row) -> Self {
        let target = if target == "lib" { Target::Lib } else { Target::Integration(target) };
        Self { name, file, find, replace, test: Test { package, target, path: test }, tier }
    }
}

/// The mutants of `tier` that match `filter`, in the order written. Finding none is an error.
pub(super) fn load(root: &Path, filter: Option<&str>, tier: Option<Tier>) -> Result<Vec<Mutant>> {
    let dir = root.join("xtask/mutants");
    let entries = fs::read_dir(&dir).with_context(|| format!("cannot list {}", dir.display()))?;
    let paths: BTreeSet<_> = entries.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    let filter = filter.unwrap_or_default();

    let mut names = BTreeSet::new();
    let mut chosen = Vec::new();
    for path in paths.iter().filter(|path| path.extension().is_some_and(|end| end == "toml")) {
        let catalog = read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        for mutant in catalog.mutant {
            ensure!(names.insert(mutant.name.clone()), "two mutants are named {:?}", mutant.name);
            let keys = [&*stem, &mutant.name, &mutant.test.package];
            let is_in_tier = tier.is_none_or(|tier| tier == mutant.tier);
            if is_in_tier && keys.iter().any(|key| key.contains(filter)) {
                chosen.push(mutant);
            }
        }
    }
    ensure!(!chosen.is_empty(), "no mutant in {} matches {filter:?}", dir.display());
    Ok(chosen)
}

fn read(path: &Path) -> Result<Catalog> {
    Ok(toml::from_str(&fs::read_to_string(path)?)?)
}
