//! The set-up in `Cargo.toml`, and what a project's other files change.
#![cfg(test)]

mod support;

use exeunt_guard::{Error, Guard};
use support::{LOSSY, check, tree};
use tempfile::TempDir;

const WORKSPACE: &str = "[workspace.metadata.exeunt-guard]\n";
const PACKAGE: &str = "[package.metadata.exeunt-guard]\n";

/// A package with this set-up and these files.
fn package(setup: &str, files: &[(&str, &str)]) -> TempDir {
    let manifest = format!("{PACKAGE}{setup}");
    tree(&[&[("Cargo.toml", manifest.as_str())], files].concat())
}

/// Makes each of `files` lose a result, and requires findings in just those of `found`.
#[track_caller]
fn check_files(setup: &str, files: &[&str], found: &[&str]) {
    let dir = package(setup, &files.iter().map(|file| (*file, LOSSY)).collect::<Vec<_>>());
    let found: Vec<_> = found.iter().map(|file| format!("{file}:1 discarded-result")).collect();
    check(&dir, |guard| guard, &found.iter().map(String::as_str).collect::<Vec<_>>());
}

#[track_caller]
fn check_error(setup: &str, phrases: &[&str]) {
    let error = Guard::new(package(setup, &[("a.rs", LOSSY)]).path()).check().unwrap_err();
    assert!(matches!(error, Error::Setup(..)), "{error}");
    for phrase in phrases.iter().chain(&["Cargo.toml", "line 2"]) {
        assert!(error.to_string().contains(phrase), "{phrase:?} is not in {error}");
    }
}

#[test]
fn tests_benchmarks_and_examples_are_skipped_unless_asked_for() {
    let files = ["benches/a.rs", "examples/a.rs", "src/tests/a.rs", "tests/deep/a.rs"];
    check_files("", &files, &["src/tests/a.rs"]);
    check_files("tests = true", &files, &files);
}

#[test]
fn a_module_that_only_tests_declare_is_skipped() {
    let root = "#[cfg(test)] mod a; mod b; #[cfg(test)] #[path = \"../c.rs\"] mod c; mod both;";
    let dir = package(
        "",
        &[
            ("src/lib.rs", root),
            ("src/a.rs", "mod deep { mod er; }"),
            ("src/a/deep/er/mod.rs", LOSSY),
            ("src/b.rs", "#[cfg(test)] mod both; #[cfg(test)] #[path = \"both.rs\"] mod again;"),
            ("src/b/both.rs", LOSSY),
            ("src/both.rs", LOSSY),
            ("c.rs", LOSSY),
        ],
    );
    check(&dir, |guard| guard, &["src/both.rs:1 discarded-result"]);
    check(&dir, |guard| guard.only([dir.path().join("src/a/deep/er/mod.rs")]), &[]);
}

#[test]
fn a_skipped_file_need_not_parse_nor_be_text() {
    let dir =
        package("exclude = ['old']", &[("a.rs", ""), ("tests/a.rs", "fn"), ("old/a.rs", "fn")]);
    for file in ["tests/b.rs", "old/b.rs"] {
        std::fs::write(dir.path().join(file), [0xff]).unwrap();
    }
    check(&dir, |guard| guard, &[]);
    assert!(matches!(Guard::new(dir.path()).tests(true).check(), Err(Error::Read(..))));
}

#[test]
fn a_file_that_does_not_parse_is_a_template_if_cargo_would_not_compile_it() {
    let root = ("src/lib.rs", "#[path = \"../shared/a.rs\"] mod a;");
    let broken = ["build.rs", "shared/a.rs", "src/b.rs", "templates/c.rs"].map(|file| (file, "fn"));
    let found = ["build.rs:1 unparsable", "shared/a.rs:1 unparsable", "src/b.rs:1 unparsable"];
    check(&package("", &[&[root], &broken[..]].concat()), |guard| guard, &found);
}

#[test]
fn globs_choose_the_files() {
    let files = ["build.rs", "src/a.rs", "src/gen/b.rs", "src/gen/c.rs"];
    check_files("include = ['src']", &files, &files[1..]);
    check_files("include = ['./src/*.rs']", &files, &["src/a.rs"]);
    check_files("exclude = ['gen/', 'build.rs']", &files, &["src/a.rs"]);
    check_files(
        "include = ['src/**']\nexclude = ['src/gen/*', '!c.rs']",
        &files,
        &[files[1], files[3]],
    );
}

#[test]
fn a_tree_in_which_all_is_skipped_is_an_error() {
    let dir = package("include = ['scr']", &[("src/a.rs", LOSSY)]);
    assert!(matches!(Guard::new(dir.path()).check(), Err(Error::AllSkipped(_))));
}

#[test]
fn a_rule_that_is_off_finds_nothing() {
    let files = [("a.rs", "fn f() { let _ = tokio::spawn(a());\nb().ok(); }"), ("b.rs", "fn")];
    let dir = package("rules = { unjoined-spawn = false, unparsable = false }", &files);
    check(&dir, |guard| guard, &["a.rs:2 discarded-result"]);
}

#[test]
fn a_project_s_own_spawn_is_found_by_name_or_by_path() {
    let found = "use crate::jobs::start as go;\nfn f(pool: &Pool) { go(a());\njobs::start(a());\n\
                 x.launch(a());\npool.run(a());\nlet handle = launch(a()); }";
    let others =
        "fn start() {} fn f() { start(); clock::start(); x.run(); jobs::start(a()).await; }";
    let files = [("a.rs", found), ("b.rs", others), ("jobs.rs", "fn start() { start(); }")];
    let dir = package("spawns = ['crate::jobs::start', 'launch', 'Pool::run']", &files);
    let found = ["a.rs:2", "a.rs:3", "a.rs:4", "a.rs:5", "a.rs:6", "jobs.rs:1"];
    let found = found.map(|place| format!("{place} unjoined-spawn"));
    check(&dir, |guard| guard, &found.each_ref().map(String::as_str));
}

#[test]
fn an_ignored_call_may_be_discarded_in_any_way() {
    let source = "fn f() { let _ = a.send(1); a.send(1).await.ok(); drop(send());\nsave().ok(); }";
    let dir = package("ignore-calls = ['send']", &[("a.rs", source)]);
    check(&dir, |guard| guard, &["a.rs:2 discarded-result"]);
}

#[test]
fn exemptions_start_at_the_manifest_wherever_the_check_starts() {
    let dir = package(
        "exempt = ['src/a.rs']\nbaseline = 'known'\nplaces = ['exit']",
        &[
            ("src/a.rs", LOSSY),
            ("src/b.rs", LOSSY),
            ("src/c.rs", "fn f() {} // guard-exempt(cache): why"),
            ("known", "src/b.rs: f: discarded-result: save(..).ok();"),
        ],
    );
    for start in ["", "src"] {
        check(&dir, |_| Guard::new(dir.path().join(start)), &["src/c.rs:1 bad-marker"]);
    }
}

#[test]
fn a_package_overrides_its_workspace_and_the_caller_overrides_both() {
    let dir = tree(&[
        ("Cargo.toml", &format!("{WORKSPACE}tests = true\nexclude = ['gen.rs']")),
        ("a/Cargo.toml", "[package]"),
        ("a/tests/a.rs", LOSSY),
        ("b/Cargo.toml", &format!("{PACKAGE}tests = false\nexclude = ['/old.rs']")),
        ("b/tests/a.rs", LOSSY),
        ("b/gen.rs", LOSSY),
        ("b/old.rs", LOSSY),
    ]);
    let found = ["a/tests/a.rs:1 discarded-result", "b/tests/a.rs:1 discarded-result"];
    check(&dir, |guard| guard, &found[..1]);
    check(&dir, |_| Guard::new(dir.path().join("a")), &found[..1]);
    check(&dir, |guard| guard.tests(true), &found);
}

#[test]
fn a_root_package_s_table_does_not_reach_the_other_members() {
    let dir = package(
        "rules.discarded-result = false\n[workspace]",
        &[("src/a.rs", LOSSY), ("b/Cargo.toml", "[package]"), ("b/a.rs", LOSSY)],
    );
    check(&dir, |guard| guard, &["b/a.rs:1 discarded-result"]);
}

#[test]
fn a_fix_can_be_worded_in_the_manifest() {
    let dir = package("fixes.discarded-result = 'log it'", &[("a.rs", LOSSY)]);
    assert_eq!(Guard::new(dir.path()).check().unwrap().findings()[0].fix, "log it");
}

#[test]
fn a_file_checked_alone_knows_what_its_project_declares() {
    let source = "fn f() { let _ = b::count();\nlet _done = b::save(); }";
    let declarations = "fn count() -> u8 { x().ok(); } fn save() -> Result<()> {}";
    let dir = package("", &[("a.rs", source), ("b.rs", declarations), ("c.rs", "fn")]);
    check(&dir, |guard| guard.only([dir.path().join("a.rs")]), &["a.rs:2 unread-result"]);
}

#[test]
fn a_mistake_in_the_set_up_is_named_with_its_line() {
    check_error("test = true", &["unknown field `test`", "`tests`"]);
    check_error("rules.unjoined = false", &["unknown rule `unjoined`", "`unjoined-spawn`"]);
    check_error("fixes.lost = 'x'", &["unknown rule `lost`"]);
    check_error("exclude = ['ok', 'src/[a']", &["glob 'src/[a'"]);
    check_error("include = ['{a']", &["glob '{a'"]);
    check_error("spawns = ['start()']", &["`start()` is not a name or a path"]);
    check_error("ignore-calls = ['a::b']", &["`a::b` is not a plain name"]);
    check_error("tests = 'yes'", &["expected a boolean"]);
    check_error("tests = ", &[]);
}

#[test]
fn a_broken_manifest_without_a_set_up_is_passed_over() {
    let dir = tree(&[("Cargo.toml", "[package]\nname = {{name}}"), ("a.rs", LOSSY)]);
    check(&dir, |guard| guard, &["a.rs:1 discarded-result"]);
}

#[test]
fn a_manifest_may_have_a_byte_order_mark_and_carriage_returns() {
    let manifest = format!("\u{feff}{PACKAGE}exempt = ['a.rs']\n").replace('\n', "\r\n");
    check(&tree(&[("Cargo.toml", &manifest), ("a.rs", LOSSY)]), |guard| guard, &[]);
}
