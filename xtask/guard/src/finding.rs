//! What a check reports.

use std::fmt;
use std::path::PathBuf;

use proc_macro2::Span;

/// What is wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Rule {
    /// A task or thread is spawned and never joined.
    UnjoinedSpawn,
    /// A result is thrown away, as by `let _ =`, `drop` or `.ok();`.
    DiscardedResult,
    /// A call's result is bound to a `_name` that is never read, and nothing shows it is a guard.
    UnreadResult,
    /// An exempt file, a marker or a line of the baseline excuses nothing.
    StaleExemption,
    /// A marker is malformed, or names a place that is not allowed or is taken.
    BadMarker,
    /// A file is not Rust, so it could hide anything.
    Unparsable,
}

impl Rule {
    pub(crate) const ALL: [Self; 6] = [
        Rule::UnjoinedSpawn,
        Rule::DiscardedResult,
        Rule::UnreadResult,
        Rule::StaleExemption,
        Rule::BadMarker,
        Rule::Unparsable,
    ];

    /// The name that reports and baselines use.
    pub fn name(self) -> &'static str {
        match self {
            Rule::UnjoinedSpawn => "unjoined-spawn",
            Rule::DiscardedResult => "discarded-result",
            Rule::UnreadResult => "unread-result",
            Rule::StaleExemption => "stale-exemption",
            Rule::BadMarker => "bad-marker",
            Rule::Unparsable => "unparsable",
        }
    }

    pub(crate) fn summary(self) -> &'static str {
        match self {
            Rule::UnjoinedSpawn => "A task or thread is spawned and never joined.",
            Rule::DiscardedResult => "A result is thrown away.",
            Rule::UnreadResult => "A result is bound to a name that is never read.",
            Rule::StaleExemption => "An exemption excuses nothing.",
            Rule::BadMarker => "A marker is malformed, or names a place that it may not.",
            Rule::Unparsable => "A file does not parse as Rust.",
        }
    }

    pub(crate) fn default_fix(self) -> &'static str {
        match self {
            Rule::UnjoinedSpawn => "join the handle, or give it to an owner that will",
            Rule::DiscardedResult => "handle the error, pass it on with `?`, or log it",
            Rule::UnreadResult => {
                "handle the result; if it is a guard, name it `_…guard` or give its type"
            }
            Rule::StaleExemption => "remove the exemption",
            Rule::BadMarker => "mend the code, or write `// guard-exempt(PLACE): REASON`",
            Rule::Unparsable => "mend the syntax, or list the file in `.ignore`",
        }
    }
}

/// A place in a file. Both numbers count from one, and a column counts characters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// The line.
    pub line: usize,
    /// The column.
    pub column: usize,
}

impl Position {
    /// Stands for a file as a whole.
    pub(crate) const TOP: Self = Self { line: 1, column: 1 };

    pub(crate) fn start_of(span: Span) -> Self {
        Self { line: span.start().line, column: span.start().column + 1 }
    }

    pub(crate) fn end_of(span: Span) -> Self {
        Self { line: span.end().line, column: span.end().column + 1 }
    }
}

/// One thing to mend. It displays as `file:line:column: rule: message`, and the fix below that.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Finding {
    /// A path that opens from the current directory.
    pub file: PathBuf,
    /// Where the offending statement starts, after any attributes.
    pub position: Position,
    /// What is wrong.
    pub rule: Rule,
    /// The particulars.
    pub message: String,
    /// What to do about it.
    pub fix: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, position: Position { line, column }, rule, message, fix } = self;
        let (file, message) = (printable(&file.to_string_lossy()), printable(message));
        write!(f, "{file}:{line}:{column}: {}: {message}\n    fix: {fix}", rule.name())
    }
}

/// Escapes control characters, so that a name cannot start a line or drive the terminal.
fn printable(text: &str) -> String {
    let escape =
        |it: char| if it.is_control() { it.escape_debug().to_string() } else { it.to_string() };
    text.chars().map(escape).collect()
}

/// The outcome of a check. It displays as the findings and a count.
#[derive(Debug)]
#[must_use = "a report with findings should fail the build"]
pub struct Report {
    pub(crate) findings: Vec<Finding>,
    pub(crate) files: usize,
    /// Tests, templates, and the files that the globs leave out.
    pub(crate) skipped: usize,
}

impl Report {
    /// In order of file and position.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// Whether there is nothing to mend.
    pub fn is_clean(&self) -> bool {
        self.findings.is_empty()
    }

    pub(crate) fn counts(&self) -> String {
        let counts = format!("findings: {}, files read: {}", self.findings.len(), self.files);
        match self.skipped {
            0 => counts,
            skipped => format!("{counts}, files skipped: {skipped}"),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for finding in &self.findings {
            writeln!(f, "{finding}")?;
        }
        f.write_str(&self.counts())
    }
}
