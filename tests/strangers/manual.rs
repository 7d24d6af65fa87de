//! The manual's examples, run from the pages' own text, and its links.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::{Home, Sshd};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|it| it.unwrap().path());
    let docs = docs.filter(|it| it.extension().is_some_and(|it| it == "md"));
    docs.chain([Path::new(ROOT).join("README.md")]).collect()
}

fn blocks(page: impl AsRef<Path>, language: &str) -> Vec<String> {
    let text = fs::read_to_string(Path::new(ROOT).join(page)).unwrap();
    let opening = format!("```{language}\n");
    text.split(&opening).skip(1).map(|it| it.split_once("```").unwrap().0.to_owned()).collect()
}

/// Gives `home` a program of the reader's, which says that it ran.
fn stand_in(home: &Home, path: &str) {
    let script = format!("printf '#!/bin/sh\\necho stood in\\n' >{path}; chmod +x {path}");
    home.bash(&format!("mkdir -p bin; {script}")).passes();
}

#[test]
fn getting_started_prints_what_it_shows() {
    let (home, transcript) = (Home::new(), blocks("docs/getting-started.md", "console").concat());
    let steps = home.replay(&transcript);
    assert!(steps.len() > 10);
    for step in steps {
        let shown = String::from_iter(step.shown.iter().map(|line| format!("{line}\n")));
        let pattern = Regex::new(&format!("^{}$", regex::escape(&shown).replace('…', ".*")));
        assert!(pattern.unwrap().is_match(&step.printed), "{step:#?}");
    }
    home.wait_until_nothing_runs();
}

#[test]
fn the_readme_runs_the_main_job() {
    let home = crate::tasks::known_agents::replaying("status reply");
    stand_in(&home, "bin/cargo");
    let script = blocks("README.md", "sh").concat();
    let printed = home.bash(&format!("set -e\n{script}")).passes().text();
    assert!(printed.contains("It is 42.\n"), "{printed}");
    assert!(printed.contains("hello\n") && printed.contains(r#""code":0"#), "{printed}");
}

#[test]
fn the_recovery_page_dispatches_and_recovers() {
    let home = Home::new();
    stand_in(&home, "review");
    let script = blocks("docs/recovery.md", "sh").concat();
    assert!(home.bash(&format!("set -e\n{script}")).passes().text().contains("review-"));
}

#[test]
fn the_remote_page_builds_on_another_machine() {
    let Some(sshd) = Sshd::start() else { return };
    let home = Home::new();
    sshd.admit(&home, "box.example", &[]);
    fs::create_dir(sshd.far.dir().join("project")).unwrap();
    stand_in(&sshd.far, "project/build");
    // The machine has its programs already, and the install has tests of its own.
    let script = blocks("docs/remote.md", "sh").concat().replace("exeunt host install", ":");
    assert!(home.bash(&format!("set -e\n{script}")).passes().text().contains("with code 0"));
}

#[test]
fn each_settings_file_is_accepted() {
    let settings = ["commands", "remote"].map(|page| blocks(format!("docs/{page}.md"), "toml"));
    for text in settings.map(|blocks| blocks.concat()) {
        assert!(text.contains('='));
        Home::with_settings(&text).run(&["ls"]).passes();
    }
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let anchor = |line: &str| {
        let title = line.strip_prefix('#')?.trim_start_matches(['#', ' ']).to_lowercase();
        Some(title.replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-', ""))
    };
    let mut broken = Vec::new();
    for page in pages() {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let to =
                if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has = |heading: &str| {
                fs::read_to_string(&to).unwrap().lines().filter_map(anchor).any(|it| it == heading)
            };
            if !to.exists() || found.get(2).is_some_and(|heading| !has(heading.as_str())) {
                broken.push(format!("{}: {}", page.file_name().unwrap().display(), &found[0]));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn every_error_code_is_in_the_schema_and_the_manual() {
    let schema: serde_json::Value = include_str!("../../docs/schema.json").parse().unwrap();
    let codes = schema["$defs"]["ErrorCode"]["enum"].as_array().unwrap();
    for code in codes {
        let code = format!("`{}`", code.as_str().unwrap());
        assert!(include_str!("../../docs/commands.md").contains(&code), "{code}");
    }
    // The lower crates give their codes as text.
    let quoted = regex::Regex::new(r#""([a-z_]+)""#).unwrap();
    for source in [
        include_str!("../../crates/host-api/src/error.rs"),
        include_str!("../../crates/attach/src/error.rs"),
        include_str!("../../crates/recovery/src/ledger.rs"),
    ] {
        let body = source.split_once("pub fn code(").unwrap().1.split_once("\n    }\n").unwrap().0;
        quoted.captures_iter(body).for_each(|it| assert!(codes.contains(&it[1].into()), "{it:?}"));
    }
}
