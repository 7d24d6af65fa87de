//! The installed command: its output and its exit codes.
#![cfg(test)]

use std::process::Command;

use tempfile::TempDir;

fn project() -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    let source = "fn main() {\n    let _ = file.write_all(b\"x\");\n    tokio::spawn(work());\n}\n";
    std::fs::write(dir.path().join("main.rs"), source).unwrap();
    dir
}

/// The exit code, and all that was printed.
fn guard(dir: &TempDir, arguments: &[&str]) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_exeunt-guard"));
    let output = command.current_dir(dir).args(arguments).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), printed)
}

#[test]
fn a_finding_is_printed_with_its_place_and_the_project_s_own_fix() {
    let expected = "\
main.rs:2:5: discarded-result: `let _ = file.write_all(..);` throws away a result
    fix: log it
main.rs:3:5: unjoined-spawn: `tokio::spawn(..);` spawns work that is never joined
    fix: own it
findings: 2, files read: 1
";
    let fixes = ["--result-fix", "log it", "--spawn-fix", "own it"];
    assert_eq!(guard(&project(), &fixes), (1, expected.to_owned()));
}

#[test]
fn a_baseline_or_an_exemption_makes_the_tree_pass() {
    let dir = project();
    assert_eq!(guard(&dir, &["--write-baseline", "known"]).0, 0);
    let known = std::fs::read_to_string(dir.path().join("known")).unwrap();
    assert!(known.contains("\nmain.rs: main: unjoined-spawn: tokio::spawn(..);\n"), "{known}");

    let clean = (0, "findings: 0, files read: 1\n".to_owned());
    assert_eq!(guard(&dir, &["--baseline", "known"]), clean);
    assert_eq!(guard(&dir, &["--exempt", "main.rs"]), clean);
}

#[test]
fn a_check_that_cannot_be_made_is_told_apart_from_a_finding() {
    let (code, printed) = guard(&project(), &["--baseline", "absent"]);
    assert_eq!(code, 2);
    assert!(printed.starts_with("error: cannot read absent: No such file"), "{printed}");
}

#[test]
fn files_and_directories_can_be_named_together_and_count_once() {
    let dir = project();
    std::fs::create_dir(dir.path().join("sub")).unwrap();
    std::fs::write(dir.path().join("sub/a.rs"), "fn f() { a().ok(); }").unwrap();
    let (code, printed) = guard(&dir, &["./sub/a.rs"]);
    assert!(code == 1 && printed.starts_with("sub/a.rs:1:10: "), "{printed}");
    let (_, printed) = guard(&dir, &["main.rs", "sub", "sub/a.rs"]);
    assert!(printed.ends_with("findings: 3, files read: 2\n"), "{printed}");
}

#[test]
fn a_missing_path_is_named() {
    let (code, printed) = guard(&project(), &["main.rs", "absent.rs"]);
    assert!(code == 2 && printed.contains("absent.rs: No such file"), "{printed}");
}

#[test]
fn a_named_file_of_tests_is_skipped_unless_tests_are_asked_for() {
    let dir = project();
    std::fs::write(dir.path().join("a.rs"), "#![cfg(test)] fn f() { a().ok(); }").unwrap();
    let skipped = "findings: 0, files read: 0, files skipped: 1\n".to_owned();
    assert_eq!(guard(&dir, &["a.rs"]), (0, skipped));
    assert_eq!(guard(&dir, &["a.rs", "--tests"]).0, 1);
}

#[test]
fn the_format_changes_no_exit_code() {
    for (format, start) in [("json", "{"), ("sarif", "{"), ("github", "::error file=main.rs,")] {
        let (code, printed) = guard(&project(), &["--format", format]);
        assert!(code == 1 && printed.starts_with(start), "{printed}");
        assert_eq!(guard(&project(), &["--format", format, "--exempt", "main.rs"]).0, 0);
    }
    assert_eq!(guard(&project(), &["--format", "xml"]).0, 2);
}

#[test]
fn sarif_gives_a_relative_path_as_a_relative_reference() {
    let dir = project();
    std::fs::write(dir.path().join("a:b #é.rs"), "fn f() { a().ok(); }").unwrap();
    let (_, printed) = guard(&dir, &["--format", "sarif"]);
    assert!(printed.contains(r#""uri": "a%3Ab%20%23%C3%A9.rs""#), "{printed}");
}
