//! Reads the sources, and sets what is found there against the markers and the exempt files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::error::{Error, read};
use crate::finding::{Finding, Position, Rule};
use crate::index::Index;
use crate::markers::{self, Marker};
use crate::setup::Setup;
use crate::sources::{Source, Target};
use crate::syntax::{self, Offence};
use crate::test_code::Modules;

/// All that is left for a baseline to excuse.
#[derive(Debug, Default)]
pub(crate) struct Survey {
    pub(crate) files: Vec<File>,
    /// How many files were checked, and how many were asked for but left out.
    pub(crate) checked: usize,
    pub(crate) skipped: usize,
    /// Those that no baseline can excuse.
    pub(crate) findings: Vec<Finding>,
    places_taken: BTreeSet<String>,
}

#[derive(Debug)]
pub(crate) struct File {
    pub(crate) source: Source,
    pub(crate) shown: PathBuf,
    pub(crate) setup: Setup,
    /// The statements to report.
    pub(crate) offences: Vec<Offence>,
    /// Those that have an offending form, but cannot fail, are in tests, or break a rule that is
    /// off. They keep an exemption from being stale, since an edit elsewhere can make them count.
    pub(crate) tolerated: Vec<Offence>,
}

/// What one parse of a file gives. The trees of a large project would not fit in memory together.
enum Parsed {
    Rust(Vec<Offence>, Vec<Marker>),
    Broken(Position, String),
}

impl Survey {
    pub(crate) fn of(sources: Vec<(Source, Setup)>, targets: &[Target]) -> Result<Self, Error> {
        let mut survey = Self::default();
        let (mut index, mut modules) = (Index::default(), Modules::default());
        let mut parsed = Vec::new();
        for (number, (source, setup)) in sources.into_iter().enumerate() {
            let left_out = setup.excluded || setup.not_included;
            survey.skipped += usize::from(left_out && source.shown.is_some());
            if setup.excluded {
                continue;
            }
            if setup.in_test_dir {
                modules.add_test_file(&source.path);
            }
            let shown = source.shown.clone().filter(|_| !left_out);
            let text = match (read(shown.as_ref().unwrap_or(&source.path)), &shown) {
                (Ok(text), _) => text,
                (Err(error), Some(_)) if setup.tests || !setup.in_test_dir => return Err(error),
                // This file is not to be checked, so only its declarations are missed.
                (Err(_), _) => String::new(),
            };
            let tree = syn::parse_file(&text);
            if let Ok(tree) = &tree {
                index.add(number, tree);
                modules.add(&source.path, tree);
            }
            let Some(shown) = shown else { continue };
            let outcome = match tree {
                Ok(tree) => Parsed::Rust(
                    syntax::offences(&tree, &source.path, &setup.spawns),
                    markers::find(&text, &tree),
                ),
                Err(error) => Parsed::Broken(Position::start_of(error.span()), error.to_string()),
            };
            let file = File { source, shown, setup, offences: Vec::new(), tolerated: Vec::new() };
            parsed.push((number, file, outcome));
        }

        let test_files = modules.test_files();
        for (number, mut file, outcome) in parsed {
            let is_template = matches!(outcome, Parsed::Broken(..))
                && file.setup.outside_source_dirs
                && !modules.is_declared(&file.source.path);
            let skipped =
                is_template || !file.setup.tests && test_files.contains(&file.source.path);
            *(if skipped { &mut survey.skipped } else { &mut survey.checked }) += 1;
            match outcome {
                Parsed::Rust(offences, _) if skipped => file.tolerated = offences,
                Parsed::Broken(..) if skipped => {}
                Parsed::Rust(offences, markers) => {
                    file.weigh(offences, &index, number);
                    for marker in &markers {
                        survey.apply_marker(&mut file, marker);
                    }
                }
                Parsed::Broken(position, message) => {
                    survey.report(&file, position, Rule::Unparsable, message);
                }
            }
            survey.files.push(file);
        }
        survey.apply_exempt_files(targets);
        Ok(survey)
    }

    fn report(&mut self, file: &File, position: Position, rule: Rule, message: String) {
        self.findings.extend(file.setup.finding(&file.shown, position, rule, message));
    }

    fn apply_marker(&mut self, file: &mut File, marker: &Marker) {
        if let Err(message) = self.admit(marker, &file.setup) {
            return self.report(file, marker.position, Rule::BadMarker, message);
        }
        let before = file.statements();
        for offences in [&mut file.offences, &mut file.tolerated] {
            offences.retain(|offence| offence.position.line != marker.covers);
        }
        if file.statements() == before {
            let message = "this marker excuses nothing".into();
            self.report(file, marker.position, Rule::StaleExemption, message);
        }
    }

    fn admit(&mut self, marker: &Marker, setup: &Setup) -> Result<(), String> {
        let place = marker.place.as_ref().ok_or("a marker needs a place and a reason")?;
        match &setup.places {
            Some(places) if !places.contains(place) => {
                Err(format!("{place:?} is not among the places that may be exempt, {places:?}"))
            }
            Some(_) if !self.places_taken.insert(place.clone()) => {
                Err(format!("{place:?} is already marked elsewhere"))
            }
            Some(_) | None => Ok(()),
        }
    }

    fn apply_exempt_files(&mut self, targets: &[Target]) {
        let mut idle = BTreeMap::new();
        for File { setup, .. } in &self.files {
            idle.extend(setup.exempt.iter().map(|path| (path, setup)));
        }
        for file in self.files.iter().filter(|file| file.is_exempt() && file.statements() > 0) {
            idle.remove(&file.source.path);
        }
        self.findings.extend(idle.into_iter().filter_map(|(path, setup)| {
            // Nothing is known of an exempt file that is outside what was checked.
            let shown = targets.iter().find_map(|target| target.shown(path))?;
            let message = "this exempt file is missing, or has nothing to excuse";
            setup.finding(&shown, Position::TOP, Rule::StaleExemption, message)
        }));
        for file in self.files.iter_mut().filter(|file| file.is_exempt()) {
            file.offences.clear();
            file.tolerated.clear();
        }
    }
}

impl File {
    /// Keeps one of `offences` for each statement, to be reported or tolerated.
    fn weigh(&mut self, offences: Vec<Offence>, index: &Index, number: usize) {
        let setup = &self.setup;
        let counts = |offence: &Offence| {
            setup.is_on(offence.rule)
                && (setup.tests || !offence.in_test)
                && offence.evidence.iter().any(|it| index.confirms(it, number, &setup.ignore_calls))
        };
        let mut weighed: Vec<_> = offences.into_iter().map(|it| (!counts(&it), it)).collect();
        // A lost handle sorts before a lost result, and is the one to keep.
        weighed.sort_by_key(|(tolerated, offence)| (offence.position, *tolerated, offence.rule));
        weighed.dedup_by_key(|(_, offence)| offence.position);
        for (tolerated, offence) in weighed {
            (if tolerated { &mut self.tolerated } else { &mut self.offences }).push(offence);
        }
    }

    fn is_exempt(&self) -> bool {
        self.setup.exempt.contains(&self.source.path)
    }

    fn statements(&self) -> usize {
        self.offences.len() + self.tolerated.len()
    }
}
