//! The mutants checked in as `xtask/mutants/*.toml`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

/// An edit that breaks a promise, and the test that must notice.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Mutant {
    pub(super) name: String,
    /// From the workspace root.
    pub(super) file: PathBuf,
    pub(super) find: String,
    pub(super) replace: String,
    pub(super) package: String,
    /// `lib`, or the name of an integration test.
    pub(super) target: String,
    /// As the test harness lists it.
    pub(super) test: String,
    #[serde(default)]
    tier: Tier,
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

impl Mutant {
    /// The arguments with which `cargo test` runs its test.
    pub(super) fn test_arguments(&self) -> String {
        match self.target.as_str() {
            "lib" => format!("-p {} --lib {}", self.package, self.test),
            name => format!("-p {} --test {name} {}", self.package, self.test),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Catalog {
    mutant: Vec<Mutant>,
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
            let keys = [&*stem, &mutant.name, &mutant.package];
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
