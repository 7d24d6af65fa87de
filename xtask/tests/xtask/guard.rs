use crate::fixture::{Fixture, fails, passes};

const LANDING: &str = "crates/detached/src/landing.rs";
const LIB: &str = "crates/screen/src/lib.rs";

/// The guard's table in this workspace's own manifest, which ends at an empty line.
fn set_up() -> &'static str {
    let manifest = include_str!("../../../Cargo.toml");
    let table = &manifest[manifest.find("[workspace.metadata.exeunt-guard]").unwrap()..];
    table.split("\n\n").next().unwrap()
}

/// A workspace in which the exempt file spawns, beside a library whose one function has this body.
fn with_body(body: &str) -> Fixture {
    let fixture = Fixture::new();
    fixture.write("Cargo.toml", &format!("{}{}\n", fixture.read("Cargo.toml"), set_up()));
    fixture.member("detached", "exeunt-detached", "");
    fixture.write(LANDING, "fn land() { tokio::spawn(work()); }");
    fixture.member("screen", "exeunt-screen", "");
    fixture.write(LIB, &format!("fn f() {{\n    {body}\n}}"));
    fixture
}

#[test]
fn a_finding_fails_the_check_and_names_this_workspace_s_fix() {
    let finding = format!("{LIB}:2:5: discarded-result");
    fails(with_body("a().ok();").xtask("check guard"), &[&finding, "exeunt_detached::ignore"]);
}

#[test]
fn tests_are_checked_too() {
    let fixture = with_body("");
    fixture.write("crates/screen/tests/a.rs", "#[test] fn f() { a().ok(); }");
    fails(fixture.xtask("guard"), &["crates/screen/tests/a.rs:1:18: discarded-result"]);
}

#[test]
fn only_start_up_and_exit_can_be_marked() {
    let marked = |place| with_body(&format!("a().ok(); // guard-exempt({place}): why"));
    passes(marked("start-up").xtask("guard"), &["findings: 0"]);
    passes(marked("exit").xtask("guard"), &["findings: 0"]);
    fails(marked("cache").xtask("guard"), &["bad-marker"]);
}

#[test]
fn the_exempt_file_must_need_its_exemption() {
    let fixture = with_body("");
    fixture.write(LANDING, "");
    fails(fixture.xtask("guard"), &[&format!("{LANDING}:1:1: stale-exemption")]);
}

#[test]
fn a_directory_is_checked_alone() {
    let fixture = with_body("a().ok();");
    passes(fixture.xtask("guard crates/detached"), &["findings: 0, files read: 2"]);
    fails(fixture.xtask("guard crates/screen"), &[&format!("{LIB}:2:5:"), "findings: 1,"]);
    fails(fixture.xtask("guard absent"), &["cannot find absent"]);
}
