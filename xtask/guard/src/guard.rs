//! Walks a tree, and sets what is found there against the exemptions.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io, mem};

use ignore::WalkBuilder;

use crate::baseline::Baseline;
use crate::finding::{Finding, Position, Report, Rule};
use crate::markers::{self, Marker};
use crate::syntax::{self, Offence};

/// The check could not be made. Code that breaks a rule is a [`Finding`] instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A directory could not be listed.
    #[error("cannot walk the tree")]
    Walk(#[source] io::Error),
    /// A source file or the baseline could not be read.
    #[error("cannot read {}", .0.display())]
    Read(PathBuf, #[source] io::Error),
    /// The baseline could not be written.
    #[error("cannot write {}", .0.display())]
    Write(PathBuf, #[source] io::Error),
    /// Passing a tree without Rust in it would hide a mistyped path.
    #[error("there are no Rust files under {}", .0.display())]
    NothingToCheck(PathBuf),
}

/// A tree to check, with its exemptions.
#[derive(Debug, Clone)]
#[must_use]
pub struct Guard {
    dir: PathBuf,
    exempt_files: BTreeSet<PathBuf>,
    places: Option<BTreeSet<String>>,
    baseline: Option<PathBuf>,
    fixes: BTreeMap<Rule, String>,
}

/// What a walk leaves once the exempt files and the markers have been applied.
#[derive(Default)]
struct Survey {
    files: usize,
    /// Each with its file's path from the top of the tree.
    offences: Vec<(PathBuf, Offence)>,
    /// Those that no baseline can excuse.
    findings: Vec<Finding>,
    places_taken: BTreeSet<String>,
}

impl Guard {
    /// Checks each `*.rs` under `dir` that is not hidden, ignored, or in a Cargo target directory.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self {
            dir: dir.into(),
            exempt_files: BTreeSet::new(),
            places: None,
            baseline: None,
            fixes: BTreeMap::new(),
        }
    }

    /// Exempts a whole file, given by its path from the top of the tree.
    pub fn exempt_file(mut self, file: impl AsRef<Path>) -> Self {
        self.exempt_files.insert(undotted(file.as_ref()));
        self
    }

    /// Lets markers name only these places, each once in the tree. Otherwise any marker counts.
    pub fn places(mut self, places: impl IntoIterator<Item: Into<String>>) -> Self {
        self.places = Some(places.into_iter().map(Into::into).collect());
        self
    }

    /// Tolerates what [`write_baseline`](Self::write_baseline) recorded in `file`.
    pub fn baseline(mut self, file: impl Into<PathBuf>) -> Self {
        self.baseline = Some(file.into());
        self
    }

    /// Words the fix for `rule` in your project's terms.
    pub fn fix(mut self, rule: Rule, text: impl Into<String>) -> Self {
        self.fixes.insert(rule, text.into());
        self
    }

    /// Reads the tree and reports all that is not excused.
    pub fn check(&self) -> Result<Report, Error> {
        let Survey { files, offences, mut findings, .. } = self.survey()?;
        let mut baseline = match &self.baseline {
            Some(file) => Baseline::parse(&read(file)?),
            None => Baseline::default(),
        };
        for (file, offence) in offences {
            if !baseline.take(&file, &offence) {
                let Offence { position, rule, .. } = offence;
                findings.push(self.finding(&self.shown(&file), position, rule, offence.message()));
            }
        }
        if let Some(file) = &self.baseline {
            findings.extend(baseline.into_left_over().map(|position| {
                self.finding(file, position, Rule::StaleExemption, "this is no longer in the code")
            }));
        }
        findings.sort();
        Ok(Report { findings, files })
    }

    /// Records in `file` each offending statement that is not exempt, and tells how many.
    pub fn write_baseline(&self, file: impl AsRef<Path>) -> Result<usize, Error> {
        let (file, offences) = (file.as_ref(), self.survey()?.offences);
        fs::write(file, Baseline::render(&offences))
            .map_err(|error| Error::Write(file.into(), error))?;
        Ok(offences.len())
    }

    fn survey(&self) -> Result<Survey, Error> {
        let mut survey = Survey::default();
        let mut idle_exemptions = self.exempt_files.clone();
        for file in self.sources()? {
            let mut offences = self.read_source(&file, &mut survey)?;
            if !offences.is_empty() && idle_exemptions.remove(&file) {
                offences.clear();
            }
            survey.offences.extend(offences.into_iter().map(|offence| (file.clone(), offence)));
            survey.files += 1;
        }
        if survey.files == 0 {
            return Err(Error::NothingToCheck(self.dir.clone()));
        }
        survey.findings.extend(idle_exemptions.iter().map(|file| {
            let message = "this exempt file is missing, or has nothing to excuse";
            self.finding(&self.shown(file), Position::TOP, Rule::StaleExemption, message)
        }));
        Ok(survey)
    }

    fn sources(&self) -> Result<Vec<PathBuf>, Error> {
        let walk = WalkBuilder::new(&self.dir)
            // An ignore file above the tree may belong to something else, such as a home directory.
            .parents(false)
            .require_git(false)
            .git_global(false)
            .filter_entry(|entry| !entry.path().join("CACHEDIR.TAG").exists())
            .sort_by_file_name(Ord::cmp)
            .build();
        let mut sources = Vec::new();
        for entry in walk {
            let path = entry.map_err(|error| Error::Walk(io::Error::other(error)))?.into_path();
            if let Ok(file) = path.strip_prefix(&self.dir)
                && file.extension().is_some_and(|extension| extension == "rs")
                && path.is_file()
            {
                sources.push(file.to_owned());
            }
        }
        Ok(sources)
    }

    /// The offences in `file` that no marker excuses.
    fn read_source(&self, file: &Path, survey: &mut Survey) -> Result<Vec<Offence>, Error> {
        let file = self.shown(file);
        let text = read(&file)?;
        let mut report = |position, rule, message: String| {
            survey.findings.push(self.finding(&file, position, rule, message));
        };
        let tree = match syn::parse_file(&text) {
            Ok(tree) => tree,
            Err(error) => {
                report(Position::start_of(error.span()), Rule::Unparsable, error.to_string());
                return Ok(Vec::new());
            }
        };
        let mut offences = syntax::offences(&tree);
        for marker in markers::find(&text, &tree) {
            if let Err(message) = self.admit(&marker, &mut survey.places_taken) {
                report(marker.position, Rule::BadMarker, message);
                continue;
            }
            let (excused, rest): (Vec<_>, _) = mem::take(&mut offences)
                .into_iter()
                .partition(|offence| offence.position.line == marker.covers);
            offences = rest;
            if excused.is_empty() {
                report(marker.position, Rule::StaleExemption, "this marker excuses nothing".into());
            }
        }
        Ok(offences)
    }

    fn admit(&self, marker: &Marker<'_>, taken: &mut BTreeSet<String>) -> Result<(), String> {
        let place = marker.place.ok_or("a marker needs a place and a reason")?;
        match &self.places {
            Some(places) if !places.contains(place) => {
                Err(format!("{place:?} is not among the places that may be exempt, {places:?}"))
            }
            Some(_) if !taken.insert(place.to_owned()) => {
                Err(format!("{place:?} is already marked elsewhere"))
            }
            Some(_) | None => Ok(()),
        }
    }

    fn shown(&self, file: &Path) -> PathBuf {
        undotted(&self.dir.join(file))
    }

    fn finding(
        &self,
        file: &Path,
        position: Position,
        rule: Rule,
        message: impl Into<String>,
    ) -> Finding {
        let fix = self.fixes.get(&rule).map_or(rule.default_fix(), String::as_str).to_owned();
        Finding { file: file.to_owned(), position, rule, message: message.into(), fix }
    }
}

fn undotted(path: &Path) -> PathBuf {
    path.strip_prefix(".").unwrap_or(path).to_owned()
}

fn read(file: &Path) -> Result<String, Error> {
    fs::read_to_string(file).map_err(|error| Error::Read(file.to_owned(), error))
}
