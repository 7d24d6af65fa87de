//! A project in a temporary directory.

use std::{env, fs};

use exeunt_guard::Guard;
use tempfile::TempDir;

pub(crate) const LOSSY: &str = "fn f() { save(a).ok(); }";

pub(crate) fn tree(files: &[(&str, &str)]) -> TempDir {
    let dir = tempfile::tempdir_in(env::temp_dir().canonicalize().unwrap()).unwrap();
    for (name, text) in files {
        let path = dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    dir
}

/// Each finding as `file:line rule`.
#[track_caller]
pub(crate) fn check(dir: &TempDir, configure: impl FnOnce(Guard) -> Guard, expected: &[&str]) {
    let report = configure(Guard::new(dir.path())).check().unwrap();
    let found = report.findings().iter().map(|finding| {
        let file = finding.file.strip_prefix(dir.path()).unwrap().display();
        format!("{file}:{} {}", finding.position.line, finding.rule.name())
    });
    assert_eq!(found.collect::<Vec<_>>(), expected, "{report}");
}
