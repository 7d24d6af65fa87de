use crate::fixture::{Fixture, fails, passes};

/// A workspace in which `from` names `to` under the manifest's `table`.
fn depending(from: &str, table: &str, to: &str) -> Fixture {
    let fixture = Fixture::new();
    fixture.member(to, &format!("exeunt-{to}"), "");
    let dependency = format!("[{table}]\nalias = {{ package = 'exeunt-{to}', path = '../{to}' }}");
    fixture.member(from, &format!("exeunt-{from}"), &dependency);
    fixture
}

#[test]
fn a_crate_may_use_what_its_row_lists_or_reaches() {
    for to in ["screen", "detached", "error-boundary", "host"] {
        passes(depending("host", "dev-dependencies", to).xtask("check layers"), &["ok"]);
    }
}

#[test]
fn an_upward_dependency_of_any_kind_fails() {
    for (table, kind) in [
        ("dependencies", "normal"),
        ("dev-dependencies", "dev"),
        ("build-dependencies", "build"),
        ("target.'cfg(windows)'.dependencies", "normal"),
    ] {
        let fault = format!("exeunt-detached depends upward on exeunt-host ({kind})");
        fails(depending("detached", table, "host").xtask("check layers"), &[&fault]);
    }
}

#[test]
fn an_earlier_row_that_is_not_reached_fails() {
    for (from, to) in [("exit-evidence", "pty-supervisor"), ("recovery", "host")] {
        let fault = format!("exeunt-{from} depends sideways on exeunt-{to}");
        fails(depending(from, "dependencies", to).xtask("check layers"), &[&fault]);
    }
}

#[test]
fn a_crate_without_a_row_fails_and_so_do_its_users() {
    fails(
        depending("host", "dependencies", "utils").xtask("check layers"),
        &["crates/utils has no layer", "exeunt-host depends outside the layers on exeunt-utils"],
    );
}

#[test]
fn a_crate_is_named_after_its_folder() {
    let fixture = Fixture::new();
    fixture.member("cli", "exeunt-cli", "");
    fails(fixture.xtask("check layers"), &["crates/cli must be named exeunt, not exeunt-cli"]);
}
