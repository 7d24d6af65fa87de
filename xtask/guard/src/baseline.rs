//! The offences that a project has not mended yet, one to a line.
//!
//! A line holds no position, so code can move and be reformatted without upsetting it.

use std::collections::BTreeMap;
use std::path::Path;

use crate::finding::Position;
use crate::syntax::Offence;

const HEADING: &str = "# exeunt-guard tolerates these. Delete each line as you mend it.\n";

/// Each entry with the numbers of the lines that hold it, since offences can be alike.
#[derive(Debug, Default)]
pub(crate) struct Baseline(BTreeMap<String, Vec<usize>>);

impl Baseline {
    pub(crate) fn parse(text: &str) -> Self {
        let mut baseline = Self::default();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim))
        {
            if !line.is_empty() && !line.starts_with('#') {
                baseline.0.entry(line.to_owned()).or_default().push(number);
            }
        }
        baseline
    }

    pub(crate) fn render(offences: &[(&Path, &Offence)]) -> String {
        let mut lines: Vec<_> =
            offences.iter().map(|(file, offence)| entry(file, offence) + "\n").collect();
        lines.sort();
        HEADING.to_owned() + &lines.concat()
    }

    /// Spends a line on this offence, if one is left.
    pub(crate) fn take(&mut self, file: &Path, offence: &Offence) -> bool {
        self.0.get_mut(&entry(file, offence)).and_then(Vec::pop).is_some()
    }

    /// The lines that were never spent, each with the file that it names.
    pub(crate) fn left_over(&self) -> impl Iterator<Item = (&Path, Position)> {
        self.0.iter().flat_map(|(entry, lines)| {
            let file = Path::new(entry.split_once(": ").map_or("", |(file, _)| file));
            lines.iter().map(move |&line| (file, Position { line, column: 1 }))
        })
    }
}

fn entry(file: &Path, Offence { function, rule, outline, .. }: &Offence) -> String {
    format!("{}: {function}: {}: {outline}", file.display(), rule.name())
}
