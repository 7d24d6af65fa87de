//! `cargo xtask check`: the steps, and the summary of a run.

use std::fmt;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use xshell::{Shell, cmd};

use crate::tools::{self, Toolbox};
use crate::workspace::Workspace;
use crate::{chaos, cherry_pick, examples, guard, layers, macos, mutants};

/// In the order of a whole run: the quick ones first.
#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum Step {
    /// rustfmt would change nothing
    Fmt,
    /// Each crate uses only what its layer reaches
    Layers,
    /// Each library's package is whole, and brings in nothing unasked
    Packages,
    /// No task goes unjoined, and no result is thrown away
    Guard,
    /// The dependencies' licences, bans and sources
    Deny,
    /// clippy on all targets and features, warnings denied
    Clippy,
    /// Each library type-checks with no features, and with each one alone
    Features,
    /// rustdoc, warnings denied
    Doc,
    /// The tests, the doc tests and the libraries' examples
    Test,
    /// A short run under random faults breaks no invariant
    Chaos,
    /// Each checked-in mutant is killed by its test
    Mutants,
    /// The workspace type-checks for macOS
    Macos,
}

impl Step {
    fn run(self, workspace: &Workspace, toolbox: &mut Toolbox) -> Result<()> {
        let sh = workspace.shell()?;
        let everything = ["--workspace", "--all-features", "--locked"];
        match self {
            Step::Fmt => cmd!(sh, "cargo fmt --all --check").run()?,
            Step::Layers => layers::check(workspace)?,
            Step::Packages => cherry_pick::run(workspace, cherry_pick::Depth::Weigh)?,
            Step::Guard => guard::run(workspace, None)?,
            Step::Deny => {
                if toolbox.provide(&tools::CARGO_DENY)? {
                    // cargo-deny reads the dependencies of every platform, not just those built.
                    cmd!(sh, "cargo fetch --locked").run()?;
                    cmd!(sh, "cargo-deny --frozen check licenses bans sources").run()?;
                }
            }
            Step::Clippy => {
                cmd!(sh, "cargo clippy {everything...} --all-targets --keep-going -- -D warnings")
                    .run()?;
            }
            Step::Features => features(workspace, &sh)?,
            Step::Doc => cmd!(sh, "cargo doc {everything...} --no-deps --keep-going")
                .env("RUSTDOCFLAGS", "-D warnings")
                .run()?,
            Step::Test => {
                toolbox.provide_for(tools::Purpose::Tests)?;
                cmd!(sh, "cargo test {everything...} --no-fail-fast").run()?;
                examples::run(workspace)?;
            }
            Step::Chaos => chaos::run(workspace, toolbox, chaos::Options::default())?,
            Step::Mutants => {
                toolbox.provide_for(tools::Purpose::Tests)?;
                mutants::run(workspace, &mutants::Options::default())?;
            }
            Step::Macos => macos::check(workspace, toolbox)?,
        }
        Ok(())
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// One package at a time, because Cargo merges the features of all that it builds together.
fn features(workspace: &Workspace, sh: &Shell) -> Result<()> {
    for package in workspace.libraries() {
        let name = package.name.as_str();
        let check = || cmd!(sh, "cargo check -q --locked -p {name} --lib --no-default-features");
        check().run()?;
        for feature in package.features.keys() {
            check().args(["--features", feature]).run()?;
        }
    }
    Ok(())
}

/// Runs `steps`, or all if none is named. A failure does not stop the steps after it.
pub(crate) fn run(workspace: &Workspace, steps: &[Step]) -> Result<()> {
    let steps = if steps.is_empty() { Step::value_variants() } else { steps };
    let began = Instant::now();
    let mut summary = Vec::new();
    let mut failed = Vec::new();
    for &step in steps {
        eprintln!("\n== {step}");
        let started = Instant::now();
        let mut toolbox = Toolbox::new(workspace)?;
        let outcome = match (step.run(workspace, &mut toolbox), toolbox.skipped()) {
            (Ok(()), []) => "ok".to_owned(),
            (Ok(()), skipped) => format!("SKIPPED what needs {}", skipped.join(", ")),
            (Err(error), _) => {
                eprintln!("error: {error:#}");
                failed.push(step.to_string());
                "FAILED".to_owned()
            }
        };
        summary.push(format!("{step:<8} {:>7.1}s  {outcome}", started.elapsed().as_secs_f32()));
    }
    eprintln!("\n== summary\n{}", summary.join("\n"));
    eprintln!("{:<8} {:>7.1}s", "total", began.elapsed().as_secs_f32());
    ensure!(failed.is_empty(), "to try again: cargo xtask check {}", failed.join(" "));
    Ok(())
}
