//! Help, completions and man pages.

use std::fs;

use crate::support::*;

/// The verbs that the help of `exeunt ARGS` lists.
fn verbs(home: &Home, args: &[&str]) -> Vec<String> {
    let help = home.run(&[args, &["-h"]].concat()).passes().text();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let rows = listed.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    let verbs = rows.map(|row| row.trim().split_once(' ').expect("it has no summary").0.to_owned());
    verbs.filter(|verb| verb != "help").collect()
}

#[test]
fn every_verb_has_help_with_an_example_and_a_man_page() {
    let home = Home::new();
    home.run(&["man", "pages"]).passes();
    let all = verbs(&home, &[]);
    assert!(all.len() > 20, "{all:?}");
    for verb in all {
        assert!(home.run(&[&verb, "-h"]).passes().text().contains("Example"), "{verb}");
        let nested = verbs(&home, &[&verb]).into_iter().map(|inner| format!("{verb}-{inner}"));
        for page in nested.chain([verb.clone()]) {
            let text = fs::read_to_string(home.dir().join(format!("pages/exeunt-{page}.1")));
            assert!(text.expect(&page).contains(".SH SYNOPSIS"));
        }
    }
    assert_eq!(
        home.run(&["--version"]).passes().line(),
        concat!("exeunt ", env!("CARGO_PKG_VERSION"))
    );
    assert!(!home.state().exists());
}

#[test]
fn bash_completes_a_verb_whatever_the_settings() {
    let home = Home::with_settings("not toml");
    let script = r#"source <(exeunt completions bash)
        COMP_WORDS=(exeunt doc) COMP_CWORD=1; _exeunt exeunt doc exeunt; echo "${COMPREPLY[@]}""#;
    assert_eq!(home.bash(script).passes().line(), "doctor");
}

#[test]
fn the_published_schema_is_this_build_s() {
    let printed = Home::new().run(&["schema"]).passes().text();
    assert!(printed == schema::PUBLISHED, "run: cargo run -- schema > docs/schema.json");
}
