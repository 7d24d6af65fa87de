//! Where a test panicked, by what the test harness printed.

use std::path::Path;

#[derive(Debug)]
pub(super) struct Location<'a> {
    /// From the workspace root, unless it is a dependency's.
    pub(super) file: &'a Path,
    line: usize,
}

/// The panic that ended `test`: the last on its thread, which has the test's name.
pub(super) fn last<'a>(output: &'a str, test: &str) -> Option<Location<'a>> {
    let thread = format!("thread '{test}'");
    let line = output.lines().rfind(|line| line.starts_with(&thread))?;
    let mut parts = line.split_once(" panicked at ")?.1.split(':');
    Some(Location { file: Path::new(parts.next()?), line: parts.next()?.parse().ok()? })
}

impl Location<'_> {
    /// Whether this is in a file of tests, or below the first test of `source`, the file's text.
    pub(super) fn is_in_test_code(&self, source: Option<&str>) -> bool {
        let is_tests = |part: &std::ffi::OsStr| part == "tests" || part == "tests.rs";
        let begins_tests = |line: &str| {
            ["#[test]", "mod tests {"].iter().any(|start| line.trim_start().starts_with(start))
        };
        let mut lines_so_far = source.unwrap_or_default().lines().take(self.line);
        self.file.is_relative()
            && (self.file.iter().any(is_tests) || lines_so_far.any(begins_tests))
    }
}
