//! Prints a report for a person, a script, a code scanner or GitHub Actions.

use std::path::{Component, Path};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use crate::finding::{Finding, Position, Report, Rule};

/// All but the unreserved characters of RFC 3986.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

const SARIF_SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

/// How to print a [`Report`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Format {
    /// Each finding with its fix, and then the counts.
    #[default]
    Text,
    /// One JSON object.
    Json,
    /// A SARIF 2.1.0 log, for code scanning.
    Sarif,
    /// Workflow commands, which GitHub Actions shows as annotations.
    Github,
}

impl Report {
    /// The whole report, without a newline at its end.
    pub fn render(&self, format: Format) -> String {
        match format {
            Format::Text => self.to_string(),
            Format::Json => format!("{:#}", json(self)),
            Format::Sarif => format!("{:#}", sarif(self)),
            Format::Github => self.findings.iter().map(annotation).chain([self.counts()]).collect(),
        }
    }
}

fn json(report: &Report) -> Value {
    let findings = report.findings.iter().map(|finding| {
        json!({
            "file": finding.file.to_string_lossy(),
            "line": finding.position.line,
            "column": finding.position.column,
            "rule": finding.rule.name(),
            "message": finding.message,
            "fix": finding.fix,
        })
    });
    json!({
        "findings": findings.collect::<Value>(),
        "files_read": report.files,
        "files_skipped": report.skipped,
    })
}

fn sarif(report: &Report) -> Value {
    let rules = Rule::ALL.map(|rule| {
        json!({
            "id": rule.name(),
            "shortDescription": { "text": rule.summary() },
            "fullDescription": { "text": rule.summary() },
            "help": { "text": sarif_text(rule.default_fix()) },
        })
    });
    let results = report.findings.iter().map(|finding| {
        let text = sarif_text(&format!("{}. Fix: {}", finding.message, finding.fix));
        json!({
            "ruleId": finding.rule.name(),
            "ruleIndex": Rule::ALL.iter().position(|rule| *rule == finding.rule),
            "level": "error",
            "message": { "text": text },
            "locations": [{ "physicalLocation": {
                "artifactLocation": { "uri": uri(&finding.file) },
                "region": {
                    "startLine": finding.position.line,
                    "startColumn": finding.position.column,
                },
            }}],
        })
    });
    json!({
        "$schema": SARIF_SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": env!("CARGO_PKG_NAME"),
                "version": env!("CARGO_PKG_VERSION"),
                "rules": rules,
            }},
            "columnKind": "unicodeCodePoints",
            "results": results.collect::<Value>(),
        }],
    })
}

/// In SARIF's plain text, `{0}` is a placeholder and `[a](b)` is a link. Braces are doubled. No
/// escape is defined for a bracket outside a link, so a space keeps one from forming.
fn sarif_text(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}").replace("](", "] (")
}

/// A relative reference for a relative path, and a `file` URI for an absolute one.
fn uri(file: &Path) -> String {
    let parts = file.components().filter_map(|part| match part {
        Component::RootDir => None,
        _ => Some(percent_encode(part.as_os_str().as_encoded_bytes(), RESERVED).to_string()),
    });
    let scheme = if file.has_root() { "file:///" } else { "" };
    format!("{scheme}{}", parts.collect::<Vec<_>>().join("/"))
}

/// One line, escaped as the runner expects.
fn annotation(finding: &Finding) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let Finding { file, position: Position { line, column }, rule, message, fix } = finding;
    let file = data(&file.to_string_lossy()).replace(':', "%3A").replace(',', "%2C");
    let message = data(&format!("{message}\nfix: {fix}"));
    format!("::error file={file},line={line},col={column},title={}::{message}\n", rule.name())
}
