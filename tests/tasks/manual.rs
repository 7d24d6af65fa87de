//! The scripts in docs/agents.md and docs/fleet.md, run from the pages' own text.

use std::sync::LazyLock;

use super::*;

const PAGE: &str = include_str!("../../docs/agents.md");

/// The first block in that language under that heading.
fn block(heading: &str, language: &str) -> &'static str {
    let (_, section) = PAGE.split_once(&format!("\n## {heading}\n")).unwrap();
    let (_, rest) = section.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0
}

#[test]
fn the_script_for_a_command_prints_what_the_page_says() {
    let home = Home::new();
    let script = format!("set -e\n{}", block("A command", "bash"));
    assert_eq!(home.bash(&script).passes().text(), block("A command", "text"));
}

#[test]
fn the_script_for_an_agent_gets_its_tool_allowed() {
    let preset = "agents.mine.acp = ['python-acp', 'agent.py', 'resume']";
    let Some(home) = Home::with_settings(preset).and_agent() else { return };
    let given = "set -e; agent=mine job='permit make' more=history";
    let ran = home.bash(&format!("{given}\n{}", block("An agent", "bash"))).passes();
    assert_eq!(ran.text(), "allowed q1: make\nallow_once\n[\"permit make\"]\n");
}

/// The script that docs/fleet.md begins with.
pub(crate) static FLEET: LazyLock<&str> = LazyLock::new(|| {
    let (_, rest) = include_str!("../../docs/fleet.md").split_once("```sh\n").unwrap();
    rest.split_once("```").unwrap().0
});

/// Makes what [`FLEET`] uses. Its agents wait for the gate `go`, and then `auth` asks a question.
pub(crate) fn prepare_fleet(home: &Home) -> Option<()> {
    let (python, _) = (program("python-acp")?, program("git")?);
    let file = |name: &str| home.dir().join(name);
    fs::write(file("agent.py"), include_str!("agent.py")).unwrap();
    fs::create_dir_all(home.state()).unwrap();
    let preset =
        format!("[agents.claude]\nacp = [{python:?}, {:?}]\nask_mode = 'plan'", file("agent.py"));
    fs::write(home.state().join("config.toml"), preset).unwrap();
    for (name, last) in [("auth", "permit edit"), ("search", "say done"), ("billing", "say done")] {
        let prompt = format!("gate {}; write {name}.txt by {name}; {last}", file("go").display());
        fs::write(file(&format!("{name}.md")), prompt).unwrap();
    }
    let report =
        r"printf '#!/bin/sh\ncat state/worktrees/*/*/[asb]*.txt\n' > report; chmod +x report";
    home.bash(&format!("{}\n{report}", worktrees::NEW_REPOSITORY)).passes();
    Some(())
}

/// `said` is what the script printed, and `host` goes in front of its tasks' names.
#[track_caller]
pub(crate) fn assert_fleet_finishes(home: &Home, said: &str, host: &str) {
    assert!(said.contains(&format!("exeunt task answer {host}auth allow")), "{said}");
    assert!(said.ends_with("+by auth\n"), "{said}");
    let report = home.outcome(&format!("{host}report"), 0);
    assert_eq!(report["result"], "by auth\nby billing\nby search\n");
    assert_eq!(home.show(&format!("{host}auth"))["result"], "allow_once");
}

#[test]
fn the_script_for_many_agents_runs_them_and_then_the_report() {
    let home = Home::new();
    let Some(()) = prepare_fleet(&home) else { return };
    home.open("go");
    let said = home.bash(&format!("set -e\n{}", *FLEET)).passes().text();
    assert_fleet_finishes(&home, &said, "");
    home.assert_tidy();
}
