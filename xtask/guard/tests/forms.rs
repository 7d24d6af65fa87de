//! The allowed and the denied forms. The fixtures do not end in `.rs`, or the guard would find them
//! when it checks this workspace.
#![cfg(test)]

use exeunt_guard::Guard;

/// Requires exactly the findings that `source` announces, each where its line's code begins.
#[track_caller]
fn check(source: &str) {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("forms.rs"), source).unwrap();
    let report = Guard::new(dir.path()).check().unwrap();

    let found = report.findings().iter();
    let found: Vec<_> =
        found.map(|it| (it.position.line, it.position.column, it.rule.name())).collect();
    let announced = (1..).zip(source.lines()).filter_map(|(number, line)| {
        let (code, rule) = line.split_once("//~ ")?;
        Some((number, code.len() - code.trim_start().len() + 1, rule))
    });
    assert_eq!(found, announced.collect::<Vec<_>>(), "{report}");
}

#[test]
fn each_denied_form_is_found_where_its_statement_starts() {
    check(include_str!("fixtures/denied.rs.txt"));
}

#[test]
fn no_allowed_form_is_found() {
    check(include_str!("fixtures/allowed.rs.txt"));
}

#[test]
fn a_failure_that_is_handled_is_not_found() {
    check(include_str!("fixtures/handled.rs.txt"));
}

#[test]
fn a_result_is_found_however_it_is_discarded() {
    check(include_str!("fixtures/discards.rs.txt"));
}

#[test]
fn a_call_is_only_found_if_it_may_fail() {
    check(include_str!("fixtures/declarations.rs.txt"));
}

#[test]
fn handles_that_are_collected_or_detached_are_found_unless_joined() {
    check(include_str!("fixtures/handles.rs.txt"));
}

#[test]
fn code_that_only_tests_compile_is_skipped() {
    check(include_str!("fixtures/tests.rs.txt"));
}

#[test]
fn aliases_of_types_that_go_in_a_circle_end_the_search() {
    check("type A = B; type B = A; fn f() -> A { let _ = f(); }");
}

#[test]
fn a_shebang_and_carriage_returns_shift_no_position() {
    check("#!/usr/bin/env cargo\r\nfn main() {\r\n\tsave().ok(); //~ discarded-result\r\n}\r\n");
}

#[test]
fn imports_that_go_in_a_circle_end_the_search() {
    check("use a as b; use b as a; use c::c; fn f() { a(); c::spawn(); }");
}

#[test]
fn a_file_that_does_not_parse_is_a_finding() {
    check("fn f() {\n    let x =\n    ; //~ unparsable\n}");
}
