use crate::fixture::{Fixture, fails, passes};

/// A locked workspace of one library.
fn library(manifest: &str, source: &str) -> Fixture {
    let fixture = Fixture::new();
    fixture.member("screen", "exeunt-screen", manifest);
    fixture.write("crates/screen/src/lib.rs", source);
    passes(fixture.cargo("generate-lockfile --offline"), &[]);
    fixture
}

const README: &str =
    "```toml\nexeunt-screen = { git = 'URL' }\n```\n```rust\n```\nIt needs Rust 1.88.";

/// A library with all that its package and the manual must have.
fn packaged(manifest: &str, source: &str) -> Fixture {
    let fixture = library(&format!("version = '0.1.0'\nrust-version = '1.88'\n{manifest}"), source);
    for file in ["LICENSE-MIT", "LICENSE-APACHE", "examples/first.rs"] {
        fixture.write(&format!("crates/screen/{file}"), "fn main() {}");
    }
    fixture.write("crates/screen/README.md", README);
    fixture.write("docs/embedding.md", "| `exeunt-screen` | 1 | 1 |");
    fixture.write("rust-toolchain.toml", include_str!("../../../rust-toolchain.toml"));
    fixture
}

#[test]
fn a_stale_minimum_rust_or_count_of_packages_fails() {
    let fixture = packaged("", "");
    passes(fixture.xtask("check packages"), &["exeunt-screen: ok"]);
    fixture.write("docs/embedding.md", "| `exeunt-screen` | 2 | 1 |");
    fails(fixture.xtask("check packages"), &["should be: | `exeunt-screen` | 1 | 1 |"]);
    fixture.write("crates/screen/README.md", &README.replace("1.88", "1.87"));
    fails(fixture.xtask("check packages"), &["does not say: It needs Rust 1.88."]);
}

#[test]
fn a_run_goes_on_after_a_failed_step() {
    let printed = fails(
        library("", "fn  untidy( ){}").xtask("check fmt layers"),
        &["to try again: cargo xtask check fmt\n"],
    );
    let summary = printed.split_once("== summary\n").unwrap().1;
    let rows = summary.lines().map(|row| row.split_whitespace().step_by(2).collect::<Vec<_>>());
    assert_eq!(rows.take(2).collect::<Vec<_>>(), [["fmt", "FAILED"], ["layers", "ok"]]);
}

#[test]
fn a_library_that_leans_on_a_default_feature_fails() {
    let of = |source| library("[features]\ndefault = ['a']\na = []", source);
    let leaning = of("#[cfg(feature = \"a\")] pub fn a() {} pub fn b() { a() }");
    fails(leaning.xtask("check features"), &["cannot find function `a`"]);
    passes(of("#[cfg(feature = \"a\")] pub fn a() {}").xtask("check features"), &[]);
}

#[test]
fn a_feature_that_leans_on_another_fails() {
    let with_b = |needs| {
        let source =
            r#"#[cfg(feature = "a")] pub fn a() {} #[cfg(feature = "b")] pub fn b() { a() }"#;
        packaged(&format!("[features]\na = []\nb = {needs}"), source)
    };
    fails(with_b("[]").xtask("cherry-pick"), &["with only the feature `b`"]);
    passes(with_b("['a']").xtask("cherry-pick"), &["exeunt-screen: ok"]);
}

#[test]
fn a_tool_that_cannot_be_had_is_skipped_loudly_except_in_ci() {
    let fixture = library("", "");
    fixture.confine_path(&[]);
    let check = || fixture.xtask("check test");
    passes(check(), &["SKIPPED: vim cannot be installed", "SKIPPED what needs tmux, vim,"]);
    fails(check().env("CI", "true"), &["tmux cannot be installed, and CI=true"]);
}

#[test]
fn an_old_tmux_serves_where_no_newer_can_be_had() {
    let fixture = library("", "");
    let others = ["bash", "dtach", "postgres", "ssh", "sshd", "time"].map(|name| (name, ""));
    fixture.confine_path(&[&[("tmux", "echo tmux 3.3a")], &others[..]].concat());
    passes(fixture.xtask("bench").env("CI", "true"), &["making do with a tmux older than 3.6"]);
}

#[test]
fn examples_run_unless_they_are_listed_as_interactive() {
    let with_example = |manifest| {
        let fixture = library(manifest, "");
        fixture.write("crates/screen/examples/demo.rs", "fn main() { panic!(\"no terminal\") }");
        fixture.confine_path(&[]);
        fixture
    };
    fails(with_example("").xtask("check test"), &["demo of exeunt-screen failed", "no terminal"]);
    let listed = with_example("[package.metadata.xtask]\ninteractive-examples = ['demo']");
    passes(listed.xtask("check test"), &["demo of exeunt-screen: interactive"]);
}

#[test]
fn named_benchmarks_run_against_the_release_binary() {
    let fixture = Fixture::new();
    let benches = "[[bench]]\nname = 'a'\nharness = false\n[[bench]]\nname = 'b'\nharness = false";
    fixture.member("cli", "exeunt", benches);
    fixture
        .write("crates/cli/src/main.rs", "fn main() { println!(\"{}\", cfg!(debug_assertions)) }");
    fixture.write("crates/cli/benches/a.rs", "fn main() { panic!() }");
    fixture.write(
        "crates/cli/benches/b.rs",
        r#"fn main() {
            print!("debug: ");
            std::io::Write::flush(&mut std::io::stdout()).unwrap();
            std::process::Command::new(std::env::var("EXEUNT_BIN").unwrap()).status().unwrap();
        }"#,
    );
    passes(fixture.cargo("generate-lockfile --offline"), &[]);
    fixture.confine_path(&[]);

    passes(fixture.xtask("bench b"), &["debug: false"]);
    fails(fixture.xtask("bench"), &["debug: false", "to try again: cargo xtask bench a\n"]);
    fails(fixture.xtask("bench c"), &["no benchmark is called c"]);
}

#[test]
fn every_shell_script_that_git_would_keep_is_linted() {
    let fixture = library("", "");
    fixture.write(".gitignore", "/bin\n/target\n");
    fixture.write(".ci/run", "#!/usr/bin/env bash\n");
    fixture.write("tests/sourced.sh", "true\n");
    fixture.write("tests/tool", "#!/usr/bin/python3\n");
    fixture.confine_path(&[("shellcheck", r#"echo "linted $*."; exit 1"#)]);
    fails(fixture.xtask("check shell"), &["linted .ci/run tests/sourced.sh."]);
}
