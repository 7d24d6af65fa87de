//! `exeunt doctor`

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::support::*;

/// The checks that failed, each of which must say how to fix it.
fn failures(findings: &[Value]) -> Vec<&str> {
    assert!(
        findings.iter().all(|it| it["fix"].is_null() == (it["outcome"] == "ok")),
        "{findings:?}"
    );
    let failed = findings.iter().filter(|it| it["outcome"] == "failed");
    failed.map(|it| it["check"].as_str().unwrap()).collect()
}

#[test]
fn a_sound_machine_passes_and_the_trial_costs_no_receipt() {
    let home = Home::with_settings("receipts = 1\n[hosts.again]\ncommand = ['exeunt', 'relay']");
    let held = home.start(&[], "exit 3");
    home.wait(&held);
    let findings = home.run(&["doctor", "--json"]).passes().json_lines();
    assert_eq!(failures(&findings), [""; 0]);
    for check in ["settings", "locks", "pty", "ledger", "host", "keeper"] {
        assert!(findings.iter().any(|it| it["check"] == check && it["outcome"] == "ok"), "{check}");
    }
    assert_eq!(home.run(&["ls", "--json"]).json()["id"], held);
    assert!(!home.state().join("ledger.sqlite").exists());
}

#[test]
fn what_would_stop_any_other_verb_is_a_finding() {
    let home = Home::with_settings("recipts = 1");
    assert_eq!(failures(&home.run(&["doctor", "--json"]).code(1).json_lines()), ["settings"]);
    assert!(home.run(&["doctor"]).code(1).text().contains("line 1"));

    let home = Home::with_settings("");
    fs::set_permissions(home.state(), fs::Permissions::from_mode(0o777)).unwrap();
    assert_eq!(failures(&home.run(&["doctor", "--json"]).code(1).json_lines()), ["state"]);
}

#[test]
fn a_damaged_ledger_and_a_dead_host_are_both_named() {
    let home = Home::with_settings("[hosts.gone]\ncommand = ['false']");
    fs::write(home.state().join("ledger.sqlite"), [b'x'; 4096]).unwrap();
    let findings = home.run(&["doctor", "--json"]).code(1).json_lines();
    assert_eq!(failures(&findings), ["ledger", "host"]);
}

#[test]
fn a_machine_without_terminals_fails_the_trial() {
    let home = Home::new();
    let Some(()) = home.can_unshare() else { return };
    let script = "mount -t tmpfs none /dev/pts && exeunt doctor --json";
    let ran = home.program("unshare").args(["-Urm", "sh", "-c", script]).finish();
    assert_eq!(failures(&ran.code(1).json_lines()), ["pty"]);
}
