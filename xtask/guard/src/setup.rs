//! The settings that apply to one source file, merged from the tables above it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::error::Error;
use crate::finding::{Finding, Position, Rule};
use crate::manifest::{Manifests, Table};
use crate::sources::{Source, from_here};
use crate::syntax::OwnSpawn;

/// Where Cargo looks for the targets that are no part of a package's product.
const TEST_DIRS: &[&str] = &["tests", "benches", "examples"];

#[derive(Debug, Default)]
pub(crate) struct Setup {
    /// An `exclude` matches the file, so it is not even opened.
    pub(crate) excluded: bool,
    /// An `include` does not match it, so only its declarations count.
    pub(crate) not_included: bool,
    pub(crate) in_test_dir: bool,
    /// It is in a package, but not where Cargo looks for sources, so it may be a template.
    pub(crate) outside_source_dirs: bool,
    pub(crate) tests: bool,
    pub(crate) spawns: Vec<OwnSpawn>,
    pub(crate) ignore_calls: BTreeSet<String>,
    /// Absolute paths.
    pub(crate) exempt: BTreeSet<PathBuf>,
    pub(crate) places: Option<BTreeSet<String>>,
    pub(crate) baseline: Option<BaselineFile>,
    rules: BTreeMap<Rule, bool>,
    fixes: BTreeMap<Rule, String>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BaselineFile {
    /// A path that opens from the current directory.
    pub(crate) file: PathBuf,
    /// The absolute directory that the paths in it start at.
    pub(crate) base: PathBuf,
}

impl Setup {
    /// Merges the tables of the workspaces around `source`, outermost first, and its package's.
    pub(crate) fn of(source: &Source, manifests: &mut Manifests) -> Result<Self, Error> {
        let dirs = source.path.ancestors().skip(1);
        let dirs = dirs.take_while(|dir| dir.starts_with(&source.project));
        let nearest_first =
            dirs.map(|dir| Ok((dir, manifests.of(dir)?))).collect::<Result<Vec<_>, Error>>()?;

        let mut setup = Self::default();
        for (dir, manifest) in nearest_first.iter().rev() {
            if let Some(workspace) = &manifest.workspace {
                setup.apply(workspace.table(), dir, source);
            }
        }
        let package = nearest_first.iter().find_map(|(dir, it)| Some((dir, it.package.as_ref()?)));
        let is_test_dir = |name: &std::ffi::OsStr| TEST_DIRS.iter().any(|dir| name == *dir);
        if let Some((dir, package)) = package {
            setup.apply(package.table(), dir, source);
            let top = source.path_from(dir).parent().and_then(|dirs| dirs.iter().next());
            setup.in_test_dir = top.is_some_and(is_test_dir);
            setup.outside_source_dirs = top.is_some_and(|top| top != "src" && !is_test_dir(top));
        } else {
            setup.in_test_dir = source.path_from(&source.project).iter().any(is_test_dir);
        }
        Ok(setup)
    }

    /// Adds the lists and globs of `table`, and lets its other keys replace what is there.
    pub(crate) fn apply(&mut self, table: &Table, dir: &Path, source: &Source) {
        let file = source.path_from(dir);
        self.excluded |= table.exclude.as_ref().is_some_and(|globs| globs.cover(file));
        self.not_included |= table.include.as_ref().is_some_and(|globs| !globs.cover(file));
        self.tests = table.tests.unwrap_or(self.tests);
        self.spawns.extend_from_slice(&table.spawns);
        self.ignore_calls.extend(table.ignore_calls.iter().map(|name| name.0.clone()));
        self.exempt.extend(table.exempt.iter().map(|file| dir.join(file)));
        self.rules.extend(table.rules.iter().map(|(rule, on)| (rule.0, *on)));
        self.fixes.extend(table.fixes.iter().map(|(rule, fix)| (rule.0, fix.clone())));
        if let Some(places) = &table.places {
            self.places = Some(places.clone());
        }
        if let Some(file) = &table.baseline {
            let file = from_here(&dir.join(file));
            self.baseline = Some(BaselineFile { file, base: dir.to_owned() });
        }
    }

    pub(crate) fn is_on(&self, rule: Rule) -> bool {
        self.rules.get(&rule).copied().unwrap_or(true)
    }

    /// `None` if the rule is off.
    pub(crate) fn finding(
        &self,
        file: &Path,
        position: Position,
        rule: Rule,
        message: impl Into<String>,
    ) -> Option<Finding> {
        let fix = self.fixes.get(&rule).map_or(rule.default_fix(), String::as_str).to_owned();
        let finding = Finding { file: file.into(), position, rule, message: message.into(), fix };
        self.is_on(rule).then_some(finding)
    }
}
