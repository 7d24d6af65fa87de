use std::fs::{self, File};
use std::time::SystemTime;

use crate::fixture::{Fixture, fails, passes};

const LIB: &str = "crates/sums/src/lib.rs";
const SOURCE: &str = r#"
#![deny(warnings)]
pub fn add(a: u8, b: u8) -> u8 { a + b }
#[test] fn adds() { assert_eq!(add(1, 2), 3) }
#[test] fn adds_zero() { assert_eq!(add(1, 0), 1) }
#[test] fn is_wrong() { assert_eq!(add(1, 2), 4) }
#[test] #[ignore] fn is_ignored() { assert_eq!(add(1, 2), 3) }
"#;

fn row(name: &str, find: &str, replace: &str, target: &str, test: &str) -> String {
    format!(
        "[[mutant]]\nname = '{name}'\nfile = '{LIB}'\nfind = '{find}'\nreplace = '{replace}'\n\
         package = 'sums'\ntarget = '{target}'\ntest = '{test}'\n"
    )
}

fn killable() -> String {
    row("subtracts", "a + b", "b - a", "lib", "adds") + "tier = 'main'\n"
}

fn with_mutants(rows: &[String]) -> Fixture {
    let fixture = Fixture::new();
    fixture.member("sums", "sums", "");
    fixture.write(LIB, SOURCE);
    fixture.write("xtask/mutants/arithmetic.toml", &rows.concat());
    fixture
}

#[track_caller]
fn check_fault(find: &str, replace: &str, test: &str, fault: &str) {
    let fixture = with_mutants(&[row("faulty", find, replace, "lib", test), killable()]);
    fails(fixture.xtask("mutants"), &["FAILED faulty", fault, "s  subtracts", "1 of 2 mutants"]);
}

#[test]
fn check_reaches_the_mutants_after_the_tests_have_rebuilt_xtask() {
    let fixture = with_mutants(&[killable()]);
    fixture.write(
        LIB,
        &SOURCE.replace("is_wrong", "rebuilds").replace(
            "assert_eq!(add(1, 2), 4)",
            r#"std::fs::rename("../../rebuilt", "../../running").unwrap()"#,
        ),
    );
    passes(fixture.cargo("generate-lockfile --offline"), &[]);
    for name in ["running", "rebuilt"] {
        passes(fixture.run("cp", "--").args([env!("CARGO_BIN_EXE_xtask"), name]), &[]);
    }
    fixture.confine_path(&[]);
    passes(
        fixture.run(fixture.path("running"), "check test mutants"),
        &["all 1 mutants were killed"],
    );
}

#[test]
fn killed_mutants_pass_without_showing_their_failing_tests() {
    let fixture = with_mutants(&[killable(), row("multiplies", "a + b", "a * b", "api", "sum")]);
    fixture.write("crates/sums/tests/api.rs", "#[test] fn sum() { assert!(sums::add(1, 2) == 3) }");
    let printed = passes(fixture.xtask("mutants"), &["all 2 mutants were killed"]);
    assert!(!printed.contains("test result") && !printed.contains("panicked"), "{printed}");
    assert_eq!(fixture.read(LIB), SOURCE);
}

#[test]
fn a_denied_warning_does_not_stop_a_mutant() {
    let fixture = with_mutants(&[row("leaves b unused", "a + b", "a", "lib", "adds")]);
    passes(fixture.xtask("mutants"), &["all 1 mutants were killed"]);
}

#[test]
fn a_survivor_fails_the_run() {
    check_fault("a + b", "a - b", "adds_zero", "it survived");
}

#[test]
fn only_the_test_s_own_assertion_kills() {
    for crash in ["a - b", "std::process::abort()", "std::process::exit(1)"] {
        check_fault("a + b", crash, "adds", "its test failed, but not by its own assertion");
    }
}

#[test]
fn check_runs_the_main_mutants_and_the_others_in_separate_steps() {
    let fixture = with_mutants(&[killable(), row("survivor", "a + b", "b + a", "lib", "adds")]);
    fixture.confine_path(&[]);
    passes(fixture.xtask("check mutants"), &["all 1 mutants were killed"]);
    fails(fixture.xtask("check other-mutants"), &["FAILED survivor", "1 of 1 mutants"]);
}

#[test]
fn a_mutant_must_apply_in_exactly_one_place() {
    check_fault("a / b", "a - b", "adds", "lib.rs does not have this");
    check_fault("u8", "i8", "adds", "lib.rs has this more than once");
}

#[test]
fn a_mutant_that_does_not_compile_is_not_killed() {
    check_fault("a + b", "a + c", "adds", "cannot find value `c`");
}

#[test]
fn the_test_must_exist_run_and_pass_unmutated() {
    check_fault("a + b", "a - b", "add", "does not exist, or is ignored");
    check_fault("a + b", "a - b", "is_ignored", "does not exist, or is ignored");
    check_fault("a + b", "a - b", "is_wrong", "fails unmutated");
}

#[test]
fn a_bad_catalog_is_refused() {
    let misspelt = with_mutants(&[killable() + "tset = 'adds'\n"]);
    fails(misspelt.xtask("mutants"), &["arithmetic.toml", "unknown field `tset`"]);
    let repeated = with_mutants(&[killable(), killable()]);
    fails(repeated.xtask("mutants"), &["two mutants are named \"subtracts\""]);
}

#[test]
fn a_filter_chooses_mutants_and_must_match_one() {
    let fixture = with_mutants(&[killable(), row("survivor", "a + b", "b + a", "lib", "adds")]);
    passes(fixture.xtask("mutants subtr"), &["all 1 mutants"]);
    fails(fixture.xtask("mutants arithmetic"), &["1 of 2 mutants"]);
    fails(fixture.xtask("mutants nothing"), &["no mutant", "matches \"nothing\""]);
}

#[test]
fn a_later_run_sees_edits_and_removals_whatever_their_dates() {
    let fixture = with_mutants(&[killable()]);
    fixture.member("gone", "gone", "");
    passes(fixture.xtask("mutants"), &[]);

    fs::remove_dir_all(fixture.path("crates/gone")).unwrap();
    fixture.write(LIB, &SOURCE.replace("add(1, 2), 3", "add(0, 3), 3"));
    File::open(fixture.path(LIB)).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    fails(fixture.xtask("mutants"), &["it survived"]);
    assert!(!fixture.path("target/mutants/tree/crates/gone").exists());
}

#[test]
fn mutated_code_never_reaches_the_real_build() {
    let fixture = with_mutants(&[row("multiplies", "a + b", "a * b", "api", "prints")]);
    fixture.write("crates/sums/src/main.rs", r#"fn main() { print!("{}", sums::add(1, 2)) }"#);
    fixture.write(
        "crates/sums/tests/api.rs",
        r#"#[test] fn prints() {
            let sums = std::process::Command::new(env!("CARGO_BIN_EXE_sums")).output();
            assert_eq!(sums.unwrap().stdout, b"3");
        }"#,
    );
    passes(fixture.cargo("test --test api"), &[]);
    passes(fixture.xtask("mutants"), &[]);

    let real = std::process::Command::new(fixture.path("target/debug/sums")).output().unwrap();
    assert_eq!(real.stdout, b"3");
    let again = passes(fixture.cargo("test --test api"), &["1 passed"]);
    assert!(!again.contains("Compiling"), "{again}");
}

#[test]
fn a_hang_is_ended_and_fails_the_run() {
    let hang = "loop { std::thread::park() }";
    let fixture = with_mutants(&[row("hangs", "a + b", hang, "lib", "adds")]);
    fails(fixture.xtask("mutants --grace 0s"), &["FAILED hangs", "its test hung, and was ended"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_process_that_a_test_leaks_is_ended_even_outside_its_group() {
    let fixture = with_mutants(&[row("multiplies", "a + b", "a * b", "leak", "leaks")]);
    fixture.write(
        "crates/sums/tests/leak.rs",
        r#"#[test] fn leaks() {
            use std::os::unix::process::CommandExt;
            let child = std::process::Command::new("sleep").arg("600").process_group(0).spawn();
            let stat = std::fs::read(format!("/proc/{}/stat", child.unwrap().id())).unwrap();
            std::fs::write(std::env::var("LEAKED").unwrap(), stat).unwrap();
            assert_eq!(sums::add(1, 2), 3);
        }"#,
    );
    passes(fixture.xtask("mutants").env("LEAKED", fixture.path("stat")), &[]);

    let leaked: procfs::process::Stat = procfs::FromRead::from_file(fixture.path("stat")).unwrap();
    let now = procfs::process::Process::new(leaked.pid).and_then(|process| process.stat());
    assert!(!now.is_ok_and(|stat| stat.starttime == leaked.starttime));
}

#[test]
fn the_end_of_an_example_spares_the_mutants_that_run_beside_it() {
    let fixture = with_mutants(&[killable()]);
    let prelude = format!(
        "fn at(name: &str) -> std::path::PathBuf {{ std::path::Path::new({:?}).join(name) }}
        fn mark(name: &str) -> bool {{ std::fs::create_dir(at(name)).is_ok() }}
        fn until(name: &str) {{ while !at(name).exists() {{ std::thread::yield_now() }} }}",
        fixture.path("")
    );
    // The mutants' copy of the test runs from before the first example's end until the second.
    let source = r#"pub fn add(a: u8, b: u8) -> u8 { a + b }
        #[test] fn adds() {
            if env!("CARGO_MANIFEST_DIR").contains("mutants/tree") {
                mark("began"); until("ended")
            }
            assert_eq!(add(1, 2), 3)
        }"#;
    fixture.write(LIB, &format!("{prelude}{source}"));
    let example = r#"fn main() { until("began"); if !mark("first") { mark("ended"); } }"#;
    let example = format!("{prelude}{example}");
    for name in ["a", "b"] {
        fixture.write(&format!("crates/sums/examples/{name}.rs"), &example);
    }
    passes(fixture.cargo("generate-lockfile --offline"), &[]);
    fixture.confine_path(&[]);
    passes(fixture.xtask("check test mutants"), &["b of sums: ok", "all 1 mutants were killed"]);
}
