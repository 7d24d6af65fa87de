//! Bad input gets one clear error, and starts nothing.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{Finish, Home};

#[test]
fn wrong_usage_is_2_and_names_the_cause() {
    let home = Home::new();
    let long = "n".repeat(129);
    let cases: &[(&[&str], &str)] = &[
        (&["run", "--name", "a b", "--", "true"], "letters, digits"),
        (&["run", "--name=-x", "--", "true"], "cannot start with"),
        (&["run", "--name", &long, "--", "true"], "1 to 128"),
        (&["run", "--log-limit", "lots", "--", "true"], "64MiB"),
        (&["run", "--log-limit", "0", "--", "true"], "at least one byte"),
        (&["run", "--size", "0x0", "--", "true"], "COLSxROWS"),
        (&["run", "--env", "NOVALUE", "--", "true"], "NAME=VALUE"),
        (&["run", "--label", "=v", "--", "true"], "KEY=VALUE"),
        (&["run", "--pipe", "--pty", "--", "true"], "cannot be used with"),
        (&["run", "--nmae", "w", "--", "true"], "--nmae"),
        (&["run"], "CMD"),
        (&["wait", "w", "--timeout", "5"], "500ms"),
        (&["wait", "w", "--after", "5"], "--text"),
        (&["status", "../../etc"], "name"),
        (&["status", "w@nonsense"], "incarnation"),
        (&["signal", "w", "NOPE"], "NOPE"),
    ];
    for (args, cause) in cases {
        assert_eq!(home.run(args).code(2).says(cause).text(), "");
        let error = home.run(&[&["--json"], *args].concat()).code(2).json()["error"].clone();
        assert!(
            error["code"] == "usage" && error["message"].as_str().unwrap().contains(cause),
            "{error}"
        );
    }
    assert_eq!(home.run(&["ls"]).passes().text(), "");
}

#[test]
fn a_launch_that_cannot_work_is_refused_with_its_cause() {
    let home = Home::new();
    fs::write(home.dir().join("plain"), "").unwrap();
    let label = format!("k={}", "v".repeat(2000));
    let cases: &[(&[&str], i32, &str, &str)] = &[
        (&["--", "no-such-program"], 127, "not_found", "PATH"),
        (&["--", "./plain"], 126, "cannot_execute", "plain"),
        (&["--", "/"], 126, "cannot_execute", "/"),
        (&["--cwd", "missing", "--", "touch", "ran"], 126, "bad_directory", "missing"),
        (&["--cwd", "plain", "--", "touch", "ran"], 126, "bad_directory", "plain"),
        (&["--stdin-file", "missing", "--", "touch", "ran"], 1, "invalid", "missing"),
        (&["--key", "", "--", "touch", "ran"], 1, "invalid", "key"),
        (&["--label", &label, "--", "touch", "ran"], 1, "over_limit", "1024"),
        (&["--on", "far", "--", "touch", "ran"], 1, "no_route", "far"),
    ];
    for &(args, status, code, cause) in cases {
        let detached =
            home.run(&[&["run", "-d", "--json"], args].concat()).code(status).says(cause);
        assert_eq!(
            (detached.stderr.lines().count(), &detached.json()["error"]["code"]),
            (1, &json!(code))
        );
        let foreground =
            home.run(&[&["run"], args].concat()).code(if status == 1 { 125 } else { status });
        assert_eq!(foreground.says(cause).text(), "");
    }
    home.wait_until_nothing_runs();
    assert!(!home.dir().join("ran").exists() && home.run(&["ls"]).passes().text().is_empty());
}

#[test]
fn an_unknown_worker_is_unverifiable_to_every_verb() {
    let home = Home::new();
    let verbs: &[&[&str]] =
        &[&["status"], &["logs"], &["stop"], &["screen"], &["send", "x"], &["signal", "INT"]];
    for worker in ["nobody", "nobody@01maqejactmcj80q9xy7pf2v0n"] {
        for verb in verbs {
            home.run(&[&[verb[0], worker], &verb[1..]].concat())
                .code(3)
                .says(worker)
                .says("no record");
        }
        let waited = home.run(&["wait", "--json", worker]).code(125).says("no record").json();
        assert_eq!((&waited["verdict"], &waited["exit"]), (&json!("unverifiable"), &json!(null)));
    }
    home.run(&["rm", "nobody"]).code(3).says("no record");
}

#[test]
fn a_state_directory_that_cannot_be_trusted_is_refused_untouched() {
    let home = Home::new();
    let refused = |cause: &str| {
        let ran = home
            .run(&["run", "-d", "--json", "--", "touch", "ran"])
            .code(1)
            .says(cause)
            .says("state");
        assert_eq!(
            (ran.stderr.lines().count(), &ran.json()["error"]["code"]),
            (1, &json!("storage"))
        );
    };
    fs::write(home.state(), "").unwrap();
    refused("not a directory");
    fs::remove_file(home.state()).and_then(|()| fs::create_dir(home.state())).unwrap();
    fs::set_permissions(home.state(), fs::Permissions::from_mode(0o777)).unwrap();
    refused("any user may write");
    assert_eq!(fs::read_dir(home.state()).unwrap().count(), 0);
    assert!(!home.dir().join("ran").exists());
}

#[test]
fn another_user_s_state_and_one_s_own_unwritable_state_are_refused() {
    let home = Home::new();
    let Some(mut other) = home.as_other_user() else { return };
    other.args(["ls"]).finish().passes();
    home.run(&["run", "-d", "--", "touch", "ran"]).code(1).says("belongs to another user");

    fs::set_permissions(home.state().join("evidence/records"), fs::Permissions::from_mode(0o500))
        .unwrap();
    let ran = home.as_other_user().unwrap().args(["run", "-d", "--", "touch", "ran"]).finish();
    assert_eq!(ran.code(1).says("Permission denied").says("records").stderr.lines().count(), 1);
    assert!(!home.dir().join("ran").exists());
}

#[test]
fn settings_work_as_people_save_them() {
    for text in
        ["log_limit = 4", "log_limit = '4 B'\r\n\r\n", "\u{feff}# mine\nlog_limit=\"4b\" # tiny\n"]
    {
        let home = Home::with_settings(text);
        home.run(&["run", "--name", "w", "--", "echo", "abcdef"]).passes();
        assert_eq!(home.run(&["logs", "w"]).code(3).text(), "def\n", "{text:?}");
    }
    Home::with_settings("").run(&["ls"]).passes();
}

#[test]
fn a_bad_setting_is_named_with_its_line() {
    let cases = [
        ("\nreciepts = 5", "reciepts"),
        ("\nreceipts = 0", "nonzero"),
        ("\ndetach_key = 'x'", "\"x\""),
        ("\nlog_limit = ", ""),
        ("\nlog_limit\u{a0}= 4", "no-break"),
        ("\nlog_limit = “4MiB”", "curly quotes"),
        ("\n```toml\nlog_limit = 4\n```", "Markdown"),
    ];
    for (text, cause) in cases {
        let ran = Home::with_settings(text).run(&["ls", "--json"]).code(1);
        assert_eq!(
            ran.says("config.toml").says("line 2").says(cause).json()["error"]["code"],
            "bad_settings"
        );
    }
}

#[test]
fn state_and_settings_follow_the_xdg_variables() {
    let home = Home::new();
    let script = "unset EXEUNT_HOME; exeunt run -- true; test -d .local/state/exeunt/evidence || exit 7
        export XDG_STATE_HOME=$PWD/s XDG_CONFIG_HOME=$PWD/c; exeunt ls; test -d s/exeunt/evidence || exit 8
        mkdir -p c/exeunt; echo wrong = 1 > c/exeunt/config.toml; exeunt ls";
    assert_eq!(home.bash(script).code(1).says("c/exeunt/config.toml").text(), "");
}
