//! `cargo xtask check`: the steps, and the summary of a run.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{fmt, iter, panic, thread};

use anyhow::{Result, ensure};
use cargo_metadata::DependencyKind::Normal;
use clap::ValueEnum;
use xshell::{Shell, cmd};

use crate::sdk;
use crate::tools::{self, Toolbox};
use crate::workspace::Workspace;
use crate::{chaos, cherry_pick, guard, layers, macos, scripts};

/// In the order of the summary.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Step {
    /// rustfmt would change nothing
    Fmt,
    /// Each crate uses only what its layer reaches
    Layers,
    /// Each library's package is whole, and brings in nothing unasked
    Packages,
    /// No task goes unjoined, and no result is thrown away
    Guard,
    /// ruff finds nothing in the Python
    Python,
    /// ShellCheck finds nothing in the shell scripts
    Shell,
    /// The SDKs' generated files, mypy, tsc and eslint
    Sdk,
    /// The dependencies' licences, bans and sources
    Deny,
    /// clippy on all targets and features, warnings denied
    Clippy,
    /// rustdoc, warnings denied
    Doc,
    /// The mutants of the libraries' main rules are killed by their tests
    Mutants,
    /// The tests, the doc tests and the libraries' examples
    Test,
    /// clippy on the libraries with no features
    Features,
    /// Only when named: the other mutants are killed by their tests
    OtherMutants,
    /// Only when named: a short run under random faults breaks no invariant
    Chaos,
    /// Only when named: the workspace type-checks for macOS
    Macos,
}

/// The slow steps, longest first. Each leaves a core idle for much of its time, so two run at once.
const SLOW: [Step; 9] = [
    Step::OtherMutants,
    Step::Test,
    Step::Clippy,
    Step::Mutants,
    Step::Doc,
    Step::Features,
    Step::Macos,
    Step::Packages,
    Step::Chaos,
];

/// What `.ci/run` adds to the default steps.
const ONLY_WHEN_NAMED: [Step; 3] = [Step::OtherMutants, Step::Chaos, Step::Macos];

impl Step {
    fn run(self, workspace: &Workspace, toolbox: &mut Toolbox) -> Result<()> {
        let sh = workspace.shell()?;
        let everything = ["--workspace", "--all-features", "--locked"];
        if matches!(self, Step::Clippy | Step::Doc | Step::Features) {
            // Cargo runs one build at a time in a directory, and the mutants need the usual one.
            sh.set_var("CARGO_TARGET_DIR", workspace.target_dir().join("checked"));
        }
        // `bounded` ends every child of its process, which here includes the other lane's step.
        let apart = |task| sh.cmd(workspace.xtask()).arg(task);
        match self {
            Step::Fmt => cmd!(sh, "cargo fmt --all --check").run()?,
            Step::Layers => layers::check(workspace)?,
            Step::Packages => cherry_pick::run(workspace, cherry_pick::Depth::Weigh)?,
            Step::Guard => guard::run(workspace, None)?,
            Step::Python => scripts::python(workspace, toolbox)?,
            Step::Shell => scripts::shell(workspace, toolbox)?,
            Step::Sdk => sdk::check(workspace, toolbox)?,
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
                sdk::build(workspace, toolbox)?;
                // Many tests spend their time waiting for a process or a timeout.
                let threads = (2 * thread::available_parallelism()?.get()).to_string();
                let test = cmd!(sh, "cargo test {everything...} --no-fail-fast");
                test.env("RUST_TEST_THREADS", threads).run()?;
                apart("examples").run()?;
            }
            Step::Chaos => chaos::run(workspace, toolbox, chaos::Options::default())?,
            Step::Mutants => apart("mutants").arg("--tier=main").run()?,
            Step::OtherMutants => {
                toolbox.provide_for(tools::Purpose::Tests)?;
                apart("mutants").arg("--tier=other").run()?;
            }
            Step::Macos => macos::check(workspace, toolbox)?,
        }
        Ok(())
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

/// Cargo merges the features of all that it builds together, so the libraries in which another
/// turns a feature on have a build of their own.
fn features(workspace: &Workspace, sh: &Shell) -> Result<()> {
    let libraries = || workspace.libraries().filter(|package| layers::has_layer(&package.name));
    let is_asked_for_more = |name: &&str| {
        let mut uses = libraries().flat_map(|package| &package.dependencies);
        uses.any(|it| it.name == *name && it.kind == Normal && !it.features.is_empty())
    };
    let names = libraries().map(|package| package.name.as_str());
    let builds: [Vec<_>; 2] = names.partition(is_asked_for_more).into();
    for names in builds.iter().filter(|names| !names.is_empty()) {
        let packages = names.iter().flat_map(|name| ["-p", name]);
        cmd!(
            sh,
            "cargo clippy -q --locked {packages...} --lib --no-default-features -- -D warnings"
        )
        .run()?;
    }
    Ok(())
}

/// What came of one step: what it had to skip, unless it failed.
struct Row(Step, Duration, Option<Vec<&'static str>>);

impl Row {
    fn of(step: Step, workspace: &Workspace) -> Self {
        eprintln!("\n== {step}");
        let started = Instant::now();
        let ran = Toolbox::new(workspace).and_then(|mut toolbox| {
            step.run(workspace, &mut toolbox).map(|()| toolbox.skipped().to_vec())
        });
        Self(step, started.elapsed(), ran.inspect_err(|error| eprintln!("error: {error:#}")).ok())
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<13} {:>7.1}s  ", self.0, self.1.as_secs_f32())?;
        match self.2.as_deref() {
            Some([]) => f.write_str("ok"),
            Some(skipped) => write!(f, "SKIPPED what needs {}", skipped.join(", ")),
            None => f.write_str("FAILED"),
        }
    }
}

/// Runs the steps that are `named`, or the default ones. A failure does not stop the steps after it.
pub(crate) fn run(workspace: &Workspace, named: &[Step]) -> Result<()> {
    let began = Instant::now();
    let is_chosen = |step: &&Step| match named {
        [] => !ONLY_WHEN_NAMED.contains(step),
        named => named.contains(step),
    };
    let run_one = |step: &Step| Row::of(*step, workspace);
    let quick = Step::value_variants().iter().filter(|step| !SLOW.contains(step));
    let mut rows = Vec::from_iter(quick.filter(is_chosen).map(run_one));
    let taken = AtomicUsize::new(0);
    let lane = || {
        let queue = iter::from_fn(|| SLOW.get(taken.fetch_add(1, Ordering::Relaxed)));
        Vec::from_iter(queue.filter(is_chosen).map(run_one))
    };
    thread::scope(|scope| {
        for lane in [scope.spawn(lane), scope.spawn(lane)] {
            rows.extend(lane.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        }
    });
    rows.sort_by_key(|row| row.0);
    eprintln!("\n== summary");
    rows.iter().for_each(|row| eprintln!("{row}"));
    eprintln!("{:<13} {:>7.1}s", "total", began.elapsed().as_secs_f32());
    let failed = rows.iter().filter(|row| row.2.is_none()).map(|row| row.0.to_string());
    let failed = Vec::from_iter(failed);
    ensure!(failed.is_empty(), "to try again: cargo xtask check {}", failed.join(" "));
    Ok(())
}
