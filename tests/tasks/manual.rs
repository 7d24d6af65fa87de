//! The scripts in docs/agents.md, run from the page's own text.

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
