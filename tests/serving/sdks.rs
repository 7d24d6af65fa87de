//! The tests in `sdk/` and the manual's examples, each in a home of its own.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use crate::support::{Finish, Home, Ran, program, skip};

fn sdk(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../sdk").join(path).canonicalize().unwrap()
}

fn python(home: &Home, interpreter: &str, args: &[&str]) -> Option<Ran> {
    program("python-acp")?;
    let path = std::env::join_paths([sdk("python"), sdk("python/tests")]).unwrap();
    let mut command = home.program(program(interpreter)?);
    Some(
        command
            .args(["-B", "-W", "error::RuntimeWarning"])
            .args(args)
            .env("PYTHONPATH", path)
            .finish(),
    )
}

fn node(home: &Home, file: PathBuf) -> Option<Ran> {
    program("python-acp")?;
    if !sdk("typescript").join("dist/index.js").exists() {
        return skip("the TypeScript SDK is not built; `cargo xtask check sdk` builds it");
    }
    Some(home.program(program("node")?).arg(file).finish())
}

fn unit_tests(interpreter: &str, name: &str) {
    if let Some(ran) = python(&Home::new(), interpreter, &["-m", "unittest", name]) {
        ran.passes().says("\nOK");
    }
}

/// A home in which the manual's examples can run. The agent that they name is the tests' own.
fn for_the_manual() -> Home {
    let agent = sdk("../tests/tasks/agent.py");
    let home =
        Home::with_settings(&format!("[agents.claude]\nacp = [\"python-acp\", {agent:?}]\n"));
    home.bash(
        "git init -q; git -c user.name=a -c user.email=a@example.com commit -qm. --allow-empty",
    )
    .passes();
    home.bash("mkdir bin; printf '#!/bin/sh\necho built\n' > bin/make; chmod +x bin/make").passes();
    home
}

fn examples(language: &str) -> Vec<&'static str> {
    let blocks = include_str!("../../docs/sdk.md")
        .split("```")
        .filter_map(|it| it.strip_prefix(language)?.strip_prefix('\n'));
    let blocks = Vec::from_iter(blocks);
    assert!(!blocks.is_empty());
    blocks
}

#[test]
fn python_fans_out_with_a_question_a_failure_and_a_killed_server() {
    unit_tests("python3", "test_client.Scenario");
}

#[test]
fn python_resumes_streams() {
    unit_tests("python3", "test_client.Streams");
}

#[test]
fn python_types_its_errors() {
    unit_tests("python3", "test_client.Errors");
}

#[test]
fn python_has_asyncio() {
    unit_tests("python3", "test_client.Asyncio");
}

#[test]
fn typescript_does_the_same() {
    node(&Home::new(), sdk("typescript/tests/client.test.js")).map(Ran::passes);
}

#[test]
fn the_official_python_client_drives_every_tool() {
    unit_tests("python-mcp", "test_mcp");
}

#[test]
fn the_official_typescript_client_drives_every_tool() {
    node(&Home::new(), sdk("typescript/tests/mcp.test.js")).map(Ran::passes);
}

#[test]
fn the_manuals_python_examples_run() {
    for example in examples("python") {
        let ran = python(&for_the_manual(), "python3", &["-c", example]).map(Ran::passes);
        assert!(ran.is_none_or(|ran| !ran.stdout.is_empty()), "{example}");
    }
}

#[test]
fn the_manuals_typescript_examples_run() {
    for example in examples("js") {
        let home = for_the_manual();
        fs::create_dir(home.dir().join("node_modules")).unwrap();
        symlink(sdk("typescript"), home.dir().join("node_modules/exeunt")).unwrap();
        fs::write(home.dir().join("example.mjs"), example).unwrap();
        let ran = node(&home, "example.mjs".into()).map(Ran::passes);
        assert!(ran.is_none_or(|ran| !ran.stdout.is_empty()), "{example}");
    }
}
