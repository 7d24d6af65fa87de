//! The script in docs/driving.md, run from the page's own text.

use crate::support::{Home, program};

const PAGE: &str = include_str!("../../docs/driving.md");

/// The first block in that language under the script's heading.
fn block(language: &str) -> &'static str {
    let (_, section) = PAGE.split_once("\n## A script\n").unwrap();
    let (_, rest) = section.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0
}

#[test]
fn the_script_drives_python_and_bash_without_sleeping() {
    let Some(_) = program("python3") else { return };
    let (home, script) = (Home::new(), block("bash"));
    assert!(!script.contains("sleep") && !script.contains("--idle"));
    assert_eq!(home.bash(script).passes().text(), block("text"));
    home.wait_until_nothing_runs();
    assert_eq!(home.run(&["ls", "--json"]).passes().text(), "");
}
