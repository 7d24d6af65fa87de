//! Exempt files, markers and the baseline.
#![cfg(test)]

mod support;

use std::fs;

use exeunt_guard::{Error, Guard};
use support::{LOSSY, check, tree};

const CLEAN: &str = "fn f() {}";

#[track_caller]
fn check_markers(body: &str, expected: &[&str]) {
    let dir = tree(&[("a.rs", &format!("fn f() {{ {body}\n}}"))]);
    check(&dir, |guard| guard.places(["start-up", "exit"]), expected);
}

/// Records a baseline of `before`, and checks `after` against it.
#[track_caller]
fn check_baseline(before: &str, after: &str, expected: &[&str]) {
    let dir = tree(&[("a.rs", before)]);
    let baseline = dir.path().join("baseline");
    assert!(Guard::new(dir.path()).write_baseline(&baseline).unwrap() > 0);
    fs::write(dir.path().join("a.rs"), after).unwrap();
    check(&dir, |guard| guard.baseline(baseline), expected);
}

#[test]
fn the_walk_covers_tests_and_leaves_out_what_is_built_or_ignored() {
    let dir = tree(&[
        ("deep/tests/a.rs", LOSSY),
        ("notes.txt", LOSSY),
        (".gitignore", "vendor"),
        ("vendor/a.rs", LOSSY),
        ("out/CACHEDIR.TAG", ""),
        ("out/a.rs", LOSSY),
    ]);
    check(&dir, |guard| guard.tests(true), &["deep/tests/a.rs:1 discarded-result"]);
}

#[test]
fn an_ignore_file_above_the_tree_hides_nothing() {
    let dir = tree(&[(".gitignore", "*.rs"), ("project/a.rs", LOSSY)]);
    check(&dir, |_| Guard::new(dir.path().join("project")), &["project/a.rs:1 discarded-result"]);
}

#[test]
fn a_tree_without_rust_is_an_error() {
    let dir = tree(&[("notes.txt", LOSSY)]);
    assert!(matches!(Guard::new(dir.path()).check(), Err(Error::NothingToCheck(_))));
    assert!(matches!(Guard::new(dir.path().join("absent")).check(), Err(Error::Walk(_))));
}

#[test]
fn an_exempt_path_covers_that_file_alone() {
    let dir = tree(&[("a.rs", LOSSY), ("sub/a.rs", LOSSY)]);
    check(&dir, |guard| guard.exempt_file("./a.rs"), &["sub/a.rs:1 discarded-result"]);
}

#[test]
fn an_exempt_file_that_is_clean_or_gone_is_stale() {
    check(
        &tree(&[("a.rs", CLEAN)]),
        |guard| guard.exempt_file("a.rs").exempt_file("gone.rs"),
        &["a.rs:1 stale-exemption", "gone.rs:1 stale-exemption"],
    );
}

#[test]
fn a_marker_covers_its_own_line_or_the_next_if_it_stands_alone() {
    check_markers("a().ok(); // guard-exempt(exit): why\nb().ok();", &["a.rs:2 discarded-result"]);
    check_markers("a().ok();\n// guard-exempt(exit): why\nb().ok();", &["a.rs:1 discarded-result"]);
}

#[test]
fn a_marker_is_found_after_a_string_that_quotes_one() {
    check_markers(r#"a("é // guard-exempt").ok(); // guard-exempt(exit): why"#, &[]);
}

#[test]
fn a_marker_that_excuses_nothing_is_stale() {
    check_markers("a(); // guard-exempt(exit): why", &["a.rs:1 stale-exemption"]);
}

#[test]
fn a_marker_without_a_reason_or_an_allowed_place_excuses_nothing() {
    for marker in ["(exit):", "(exit)", ": why", "(): why", "(elsewhere): why"] {
        let body = format!("a().ok(); // guard-exempt{marker}");
        check_markers(&body, &["a.rs:1 discarded-result", "a.rs:1 bad-marker"]);
    }
}

#[test]
fn a_listed_place_can_be_marked_once_in_the_whole_tree() {
    let marked = "fn f() { a().ok(); } // guard-exempt(exit): why";
    let dir = tree(&[("a.rs", marked), ("b.rs", marked)]);
    check(&dir, |guard| guard, &[]);
    check(&dir, |guard| guard.places(["exit"]), &["b.rs:1 discarded-result", "b.rs:1 bad-marker"]);
}

#[test]
fn a_baseline_outlasts_moving_and_reformatting() {
    check_baseline(LOSSY, "fn new() {}\n\nfn f() {\n    save(\n  b,\n)\n        .ok();\n}", &[]);
}

#[test]
fn a_baseline_excuses_no_more_than_it_recorded() {
    let found = ["a.rs:2 discarded-result"];
    check_baseline(LOSSY, "fn f() { save(a).ok();\nsave(a).ok(); }", &found);
    check_baseline(LOSSY, "\nfn g() { save(a).ok(); }\nfn f() { save(a).ok(); }", &found);
    check_baseline(LOSSY, "\nfn f() { load(a).ok();\nsave(a).ok(); }", &found);
}

#[test]
fn a_mended_finding_makes_its_line_of_the_baseline_stale() {
    check_baseline(LOSSY, CLEAN, &["baseline:2 stale-exemption"]);
}

#[test]
fn an_exemption_of_a_statement_that_is_not_reported_is_not_stale() {
    let in_test = format!("#[test] {LOSSY}");
    check_baseline(LOSSY, &in_test, &[]);
    let baseline = "tests/a.rs: f: discarded-result: save(..).ok();";
    let dir = tree(&[("a.rs", CLEAN), ("tests/a.rs", LOSSY), ("known", baseline)]);
    check(&dir, |guard| guard.baseline(dir.path().join("known")), &[]);
    check_baseline("fn f() { let _ = g(); }", "fn f() { let _ = g(); } fn g() -> u8 {}", &[]);
    check_markers("let _ = save()?; // guard-exempt(exit): why", &[]);
    check(&tree(&[("a.rs", &in_test)]), |guard| guard.exempt_file("a.rs"), &[]);
}

#[test]
fn a_line_of_the_baseline_goes_to_a_reported_statement_first() {
    check_baseline(LOSSY, &format!("#[cfg(test)] {LOSSY}\n{LOSSY}"), &[]);
}

#[test]
fn a_baseline_may_be_saved_with_a_byte_order_mark_and_carriage_returns() {
    let baseline = "\u{feff}# Known.\r\na.rs: f: discarded-result: save(..).ok();\r\n";
    let dir = tree(&[("a.rs", LOSSY), ("known", baseline)]);
    check(&dir, |guard| guard.baseline(dir.path().join("known")), &[]);
}

#[test]
fn exemptions_of_files_that_are_not_checked_are_not_stale() {
    let baseline =
        "a.rs: f: discarded-result: save(..).ok();\nb.rs: f: discarded-result: b().ok();";
    let dir = tree(&[("a.rs", LOSSY), ("b.rs", CLEAN), ("known", baseline)]);
    let only = |file| {
        let (known, file) = (dir.path().join("known"), dir.path().join(file));
        move |guard: Guard| guard.baseline(known).exempt_file("b.rs").only([file])
    };
    check(&dir, only("a.rs"), &[]);
    check(&dir, only("b.rs"), &["b.rs:1 stale-exemption", "known:2 stale-exemption"]);
}
