//! A pool with no cluster behind it. `cargo xtask e2e kubernetes` has the rest.

use std::fs;

use crate::support::Home;

const ADD: [&str; 6] = ["host", "add", "pool", "--kubernetes", "--image", "work:1"];

/// A home with a pool, whose `PATH` has only this `kubectl`, if any.
fn with_pool(
    kubectl: Option<&str>,
    options: &[&str],
) -> impl Fn(&str) -> crate::support::Ran + use<> {
    let home = Home::new();
    home.run(&[&ADD[..], options].concat()).code(0);
    let install = kubectl.map_or(String::new(), |script| {
        format!("echo '#!/bin/sh\n{script}' >bin/kubectl; chmod +x bin/kubectl")
    });
    home.bash(&format!("mkdir bin; {install}")).code(0);
    move |line| {
        let ran =
            home.bash(&format!(r#"exeunt=$(command -v exeunt); PATH=$PWD/bin "$exeunt" {line}"#));
        assert!(!home.dir().join("ran").exists());
        assert_eq!(home.run(&["--json", "ps"]).passes().text(), "");
        ran
    }
}

#[test]
fn adding_a_pool_only_writes_the_settings() {
    let home = Home::new();
    let options = ["--namespace", "agents", "--template", "no-such.yaml", "--start-timeout", "1h"];
    home.run(&[&ADD[..], &options].concat()).code(0);
    let listed = home.run(&["host", "ls", "--json"]).passes().json();
    assert_eq!((&listed["kubernetes"], &listed["start_timeout"]), (&true.into(), &"1h".into()));
    assert!(listed["template"].as_str().unwrap().starts_with('/'));
    assert!(
        home.run(&["host", "ls"])
            .passes()
            .text()
            .contains("kubernetes --image work:1 --namespace agents")
    );
    home.run(&["host", "rm", "pool"]).code(0);
    assert_eq!(fs::read_to_string(home.state().join("config.toml")).unwrap().trim(), "");
}

#[test]
fn settings_that_make_no_pool_are_refused() {
    let home = Home::new();
    home.run(&ADD[..4]).code(2).says("--image");
    home.run(&["host", "add", "box", "--ssh", "box", "--image", "work:1"]).code(2);
    home.run(&[&ADD[..], &["--namespace", "../secrets"]].concat()).code(1).says("a namespace has");
    for (host, words) in [
        ("image = 'work:1'", "needs `kubernetes = true`"),
        ("kubernetes = true", "a pool has an `image`"),
        ("kubernetes = true\nimage = 'a'\nssh = 'b'", "neither `ssh` nor `command`"),
    ] {
        Home::with_settings(&format!("[hosts.pool]\n{host}")).run(&["ls"]).code(1).says(words);
    }
}

#[test]
fn a_kubectl_that_is_missing_or_fails_is_one_error_and_nothing_runs_here() {
    let refusing = r#"echo "error: no context \"$3\"" >&2; exit 1"#;
    for (kubectl, options, words) in [
        (None, &[][..], r#"cannot run "kubectl""#),
        (None, &["--context", "c", "--namespace", "n"], "kubectl"),
        (Some(refusing), &["--context=-x y", "--namespace", "n"], r#"no context "--context=-x y""#),
    ] {
        let run = with_pool(kubectl, options);
        for verb in ["run -d", "dispatch", "task spawn"] {
            run(&format!("{verb} --on pool -- /bin/sh -c ': >ran'")).code(1).says(words);
        }
        assert!(run("doctor").code(1).text().contains(words));
        assert_eq!(run("--json status pool/a").code(3).json()["verdict"], "unverifiable");
    }
}

#[test]
fn what_cannot_apply_to_a_pool_is_refused_by_name() {
    let run = with_pool(None, &[]);
    run("task spawn --on pool --group g -- true").code(1).says("no groups");
    run("run -d --on pool --worktree w -- true").code(1).says("no worktrees for workers");
    run("run -d --on pool --rm -- true").code(1).says("a pod cannot remove itself");
    run("host install pool").code(1).says("is a pool");
    run("pod init --grace 1s").code(1).says("only for the pods of a pool");
}
