//! `host add`, `ls` and `rm`, on files as people keep them.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::support::{Home, in_parallel};

fn text_of(home: &Home) -> String {
    fs::read_to_string(home.state().join("config.toml")).unwrap()
}

/// As each of four editors would save it.
fn spellings(text: &str) -> [String; 4] {
    let crlf = text.replace('\n', "\r\n");
    [text.to_owned(), format!("\u{feff}{text}"), format!("\u{feff}{crlf}"), crlf]
}

#[test]
fn a_host_is_added_listed_and_removed() {
    let home = Home::new();
    assert_eq!(home.run(&["host", "ls"]).passes().text(), "");
    home.run(&["host", "add", "a.b", "--ssh", "me@box", "--patience", "1m"]).code(0);
    home.run(&["host", "add", "ci", "--", "docker", "-i", "it's \"so\"\n"]).code(0);
    let listed = home.run(&["host", "ls", "--json"]).passes().json_lines();
    assert_eq!(
        [&listed[0]["name"], &listed[0]["ssh"], &listed[0]["patience"]],
        ["a.b", "me@box", "1m"]
    );
    assert_eq!(listed[1]["command"], json!(["docker", "-i", "it's \"so\"\n"]));
    assert!(home.run(&["host", "ls"]).passes().text().contains("a.b   ssh me@box\n"));

    home.run(&["host", "add", "a.b", "--ssh", "me@box", "--patience", "60s"]).code(0);
    home.run(&["host", "add", "a.b", "--ssh", "other"]).code(1).says("is already `ssh me@box`");
    home.run(&["host", "rm", "a.b"]).code(0);
    home.run(&["host", "rm", "a.b"]).code(1).says("no host is called a.b");
    home.run(&["host", "rm", "ci"]).code(0);
    assert_eq!(text_of(&home).trim(), "");
}

#[test]
fn adding_and_removing_keep_every_other_byte() {
    let mine = "# Mine.\nreceipts   = 9 # nine\n\n[hosts.old]   # work\n  ssh='old'\n# The end.\n";
    let more = format!("{mine}\n[hosts.box]\nssh = \"me@box\"\n");
    for (before, after) in spellings(mine).into_iter().zip(spellings(&more)) {
        let home = Home::with_settings(&before);
        home.run(&["host", "add", "box", "--ssh", "me@box"]).code(0);
        assert_eq!(text_of(&home), after);
        home.run(&["host", "rm", "box"]).code(0);
        assert_eq!(text_of(&home), before);
    }
}

#[test]
fn a_host_is_removed_however_it_was_written() {
    for (before, after) in [
        (
            "[hosts.box]\nssh = 'a'\n# On c.\n[hosts.c]\nssh = 'c'\n",
            "# On c.\n[hosts.c]\nssh = 'c'\n",
        ),
        ("# A\n\n[ hosts.'box' ]\ncommand = [\n 'a',\n]\n\n# B", "# A\n\n# B"),
        ("[hosts]\nbox = { ssh = 'a' } # it\nc = { ssh = 'c' }\n", "[hosts]\nc = { ssh = 'c' }\n"),
        ("hosts.box.ssh = 'a'\nreceipts = 9\nhosts.box.patience = '9s'\n", "receipts = 9\n"),
        ("hosts = { box = { ssh = 'a' }, c = { ssh = 'c' } }\n", "hosts = { c = { ssh = 'c' } }\n"),
        ("hosts = { c = { ssh = 'c' }, box = { ssh = 'a' } }\n", "hosts = { c = { ssh = 'c' } }\n"),
        ("hosts = { box = { ssh = 'a' } } # all", "hosts = { } # all"),
    ] {
        for (before, after) in spellings(before).into_iter().zip(spellings(after)) {
            let home = Home::with_settings(&before);
            home.run(&["host", "rm", "box"]).code(0);
            assert_eq!(text_of(&home), after);
            home.run(&["host", "add", "box", "--ssh", "new"]).code(0);
            assert_eq!(home.run(&["host", "ls", "--json"]).json_lines()[0]["ssh"], "new");
        }
    }
}

#[test]
fn a_layout_that_cannot_be_edited_is_left_as_it_is() {
    let odd = "hosts = { box.ssh = 'a', c.ssh = 'c', box.patience = '9s' }\n";
    let home = Home::with_settings(odd);
    home.run(&["host", "rm", "box"]).code(1).says("only you can edit");
    assert_eq!(text_of(&home), odd);
}

#[test]
fn a_linked_file_stays_linked_and_loses_no_concurrent_change() {
    let home = Home::new();
    let (real, link) = (home.dir().join("dotfile"), home.state().join("config.toml"));
    home.run(&["ls"]).code(0);
    fs::write(&real, "").unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&real, &link).unwrap();
    in_parallel(12, 12, |n| home.run(&["host", "add", &format!("h{n}"), "--ssh", "box"]).passes());
    assert_eq!(home.run(&["host", "ls", "--json"]).json_lines().len(), 12);
    assert!(link.is_symlink());
    assert_eq!(fs::metadata(real).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_bad_host_is_refused_with_its_cause() {
    let home = Home::new();
    for (args, cause) in [
        (&["box", "--ssh=-v"][..], "not an ssh destination"),
        (&["box", "--ssh", "me@box -p 22"], "not an ssh destination"),
        (&["local", "--ssh", "box"], "is this machine"),
        (&["box"], "required"),
        (&["box", "--ssh", "box", "--", "cat"], "cannot be used with"),
    ] {
        home.run(&[&["host", "add"], args].concat()).code(2).says(cause);
    }
    for (settings, cause) in [
        ("\n[hosts.box]\nssh = '-v'", "line 2: \"-v\" is not an ssh destination"),
        ("[hosts.box]\ncommand = []", "either `ssh`, or a `command`"),
        ("[hosts.box]\nshh = 'box'", "unknown field `shh`"),
        ("[hosts.local]\nssh = 'box'", "is this machine"),
    ] {
        Home::with_settings(settings).run(&["ls"]).code(1).says(cause);
    }
}
