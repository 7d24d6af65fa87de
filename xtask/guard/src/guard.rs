//! The entry point: what to check, and the baseline's part in the outcome.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};
use std::{fs, slice};

use crate::baseline::Baseline;
use crate::error::{Error, read};
use crate::finding::{Report, Rule};
use crate::manifest::{Manifests, RuleName, Table};
use crate::setup::{BaselineFile, Setup};
use crate::sources::{self, Target};
use crate::survey::Survey;

/// A tree to check.
///
/// The set-up comes from the `Cargo.toml` files in the tree and above it. What is set here takes
/// precedence.
#[derive(Debug, Clone)]
#[must_use]
pub struct Guard {
    dir: PathBuf,
    only: Option<Vec<PathBuf>>,
    overrides: Table,
    baseline: Option<PathBuf>,
}

impl Guard {
    /// Checks each `*.rs` under `dir` that is not hidden, ignored, or in a Cargo target directory.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into(), only: None, overrides: Table::default(), baseline: None }
    }

    /// Checks these files and directories in place of the whole tree. They open from the current
    /// directory. Exemptions for other files are not stale.
    pub fn only(mut self, paths: impl IntoIterator<Item: Into<PathBuf>>) -> Self {
        self.only = Some(paths.into_iter().map(Into::into).collect());
        self
    }

    /// Whether to check tests, benchmarks and examples. They are skipped by default.
    pub fn tests(mut self, check: bool) -> Self {
        self.overrides.tests = Some(check);
        self
    }

    /// Exempts a whole file, given by its path from the top of the tree.
    pub fn exempt_file(mut self, file: impl AsRef<Path>) -> Self {
        self.overrides.exempt.push(file.as_ref().to_owned());
        self
    }

    /// Lets markers name only these places, each once in the tree. Otherwise any marker counts.
    pub fn places(mut self, places: impl IntoIterator<Item: Into<String>>) -> Self {
        self.overrides.places = Some(places.into_iter().map(Into::into).collect());
        self
    }

    /// Tolerates what [`write_baseline`](Self::write_baseline) recorded in `file`.
    pub fn baseline(mut self, file: impl Into<PathBuf>) -> Self {
        self.baseline = Some(file.into());
        self
    }

    /// Words the fix for `rule` in your project's terms.
    pub fn fix(mut self, rule: Rule, text: impl Into<String>) -> Self {
        self.overrides.fixes.insert(RuleName(rule), text.into());
        self
    }

    /// Reads the tree and reports all that is not excused.
    pub fn check(&self) -> Result<Report, Error> {
        let (top, targets) = self.targets()?;
        let Survey { files, checked, skipped, mut findings, .. } = self.survey(&top, &targets)?;
        let mut baselines = BTreeMap::new();
        for file in &files {
            let mut offences: Vec<_> = file.offences.iter().collect();
            if let Some(place) = &file.setup.baseline {
                let (baseline, _) = match baselines.entry(place) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => {
                        new.insert((Baseline::parse(&read(&place.file)?), &file.setup))
                    }
                };
                let path = file.source.path_from(&place.base);
                offences.retain(|offence| !baseline.take(path, offence));
                for offence in &file.tolerated {
                    baseline.take(path, offence);
                }
            }
            findings.extend(offences.into_iter().filter_map(|offence| {
                file.setup.finding(&file.shown, offence.position, offence.rule, offence.message())
            }));
        }
        for (place, (baseline, setup)) in &baselines {
            for (file, position) in baseline.left_over() {
                // Nothing is known of a file that is outside what was checked.
                if targets.iter().any(|target| target.shown(&place.base.join(file)).is_some()) {
                    let (rule, message) = (Rule::StaleExemption, "this is no longer in the code");
                    findings.extend(setup.finding(&place.file, position, rule, message));
                }
            }
        }
        findings.sort();
        Ok(Report { findings, files: checked, skipped })
    }

    /// Records in `file` each offending statement that is not exempt, and tells how many.
    pub fn write_baseline(&self, file: impl AsRef<Path>) -> Result<usize, Error> {
        let (top, targets) = self.targets()?;
        let survey = self.survey(&top, &targets)?;
        let offences = survey.files.iter().flat_map(|file| {
            let path = file.source.path_from(&top);
            file.offences.iter().map(move |offence| (path, offence))
        });
        let (file, offences) = (file.as_ref(), offences.collect::<Vec<_>>());
        fs::write(file, Baseline::render(&offences))
            .map_err(|error| Error::Write(file.into(), error))?;
        Ok(offences.len())
    }

    /// The top of the tree, as an absolute path, and what to check.
    fn targets(&self) -> Result<(PathBuf, Vec<Target>), Error> {
        let paths = self.only.as_deref().unwrap_or(slice::from_ref(&self.dir));
        let targets = paths.iter().map(|path| Target::new(path)).collect::<Result<_, _>>()?;
        Ok((Target::new(&self.dir)?.dir, targets))
    }

    fn survey(&self, top: &Path, targets: &[Target]) -> Result<Survey, Error> {
        let mut manifests = Manifests::default();
        let mut sources = Vec::new();
        for source in sources::list(targets, &mut manifests)? {
            let mut setup = Setup::of(&source, &mut manifests)?;
            setup.apply(&self.overrides, top, &source);
            if let Some(file) = &self.baseline {
                setup.baseline = Some(BaselineFile { file: file.clone(), base: top.to_owned() });
            }
            sources.push((source, setup));
        }
        let survey = Survey::of(sources, targets)?;
        // A hook that passes the files of a commit may well pass only tests.
        match targets.iter().find(|target| target.is_dir()) {
            Some(dir) if survey.checked == 0 => Err(Error::AllSkipped(dir.given.clone())),
            Some(_) | None => Ok(survey),
        }
    }
}
