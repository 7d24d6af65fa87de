use crate::fixture::{Fixture, fails};

/// It names no real program or agent, so nothing could run even if it did not refuse.
const SCENARIO: &str = "inside-agents claude prompt missing missing .";

#[test]
fn no_agent_is_installed_or_run_without_namespaces() {
    let fixture = Fixture::new();
    fixture.member("screen", "exeunt-screen", "");
    fixture.confine_path(&[
        ("unshare", "echo not permitted >&2; exit 1"),
        ("setpriv", ""),
        ("ip", ""),
    ]);
    let run = fixture.xtask("e2e agents --program Cargo.toml");
    fails(run, &["agents run only in namespaces of their own: not permitted"]);
    assert!(!fixture.path("target/tools/agents").exists());
}

#[test]
fn a_scenario_refuses_to_start_beside_another_network_interface() {
    let fixture = Fixture::new();
    fixture.confine_path(&[("ip", "echo '1: lo: <UP>'; echo '2: eth0: <UP>'")]);
    fails(fixture.xtask(SCENARIO), &[r#"with the interfaces ["lo", "eth0"] up"#]);
}

#[test]
fn a_scenario_refuses_to_start_in_a_shared_pid_namespace() {
    let fixture = Fixture::new();
    fixture.confine_path(&[("ip", "echo '1: lo: <UP>'")]);
    fails(fixture.xtask(SCENARIO), &["outside a private pid namespace"]);
}
