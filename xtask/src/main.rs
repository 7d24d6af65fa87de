//! The workspace's own commands, run as `cargo xtask`. `docs/contributing.md` is their manual.
#![forbid(unsafe_code)]

mod bench;
mod bounded;
mod chaos;
mod check;
mod cherry_pick;
mod dist;
mod e2e;
mod examples;
mod guard;
mod install;
mod layers;
mod macos;
mod mutants;
mod outside;
mod platforms;
mod readme;
mod scripts;
mod sdk;
mod targets;
mod tools;
mod workspace;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::tools::Toolbox;
use crate::workspace::Workspace;

/// Checks, mutants and benchmarks for the workspace around the current directory.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run the lints, the tests and the main mutants, installing the tools that are missing
    Check {
        /// The steps to run [default: all but other-mutants, chaos and macos]
        #[arg(value_name = "STEP")]
        steps: Vec<check::Step>,
    },
    /// Find tasks that nobody joins and results that are thrown away
    Guard {
        /// The directory or file to check [default: the workspace]
        dir: Option<PathBuf>,
    },
    /// Break a copy of the source in known ways, and require a test to notice each
    Mutants(mutants::Options),
    #[command(hide = true)]
    Examples,
    /// Run workers, dispatches and tasks under random faults, in namespaces of their own
    Chaos(chaos::Options),
    #[command(hide = true)]
    InsideChaos { seed: u64, workers: usize, program: PathBuf, dir: PathBuf },
    /// Run the command with the real programs that it works with, which takes minutes
    E2e(e2e::Options),
    #[command(hide = true)]
    InsideAgents(e2e::agents::Inside),
    #[command(hide = true)]
    McpServer,
    /// Build and run each packaged library in an outside project that has no other crate of ours
    CherryPick,
    /// Build each package with its minimum Rust, and type-check for Windows
    Platforms,
    /// Install the command from its package and from the last commit, and run the main job with each
    Install {
        /// Try only the files of `dist`, and not the crate and the git URL
        #[arg(long)]
        only_dist: bool,
    },
    /// Build a tarball, a wheel and an npm package for this platform, in target/dist
    Dist,
    /// Run the benchmarks, one at a time, against the release binary
    Bench {
        /// The `[[bench]]` targets to run [default: all]
        #[arg(value_name = "NAME")]
        names: Vec<String>,
    },
}

impl Task {
    fn run(self) -> Result<()> {
        // The commands that run beside an agent have no Cargo to ask.
        let workspace = Workspace::find;
        match self {
            Task::E2e(options) => e2e::run(&workspace()?, options),
            Task::InsideAgents(cell) => cell.run(),
            Task::McpServer => e2e::agents::mcp_server::serve(),
            Task::Chaos(options) => {
                let workspace = workspace()?;
                chaos::run(&workspace, &mut Toolbox::new(&workspace)?, options)
            }
            Task::InsideChaos { seed, workers, program, dir } => {
                chaos::inside(workspace()?.root(), seed, workers, &program, &dir)
            }
            Task::Check { steps } => check::run(&workspace()?, &steps),
            Task::Guard { dir } => guard::run(&workspace()?, dir.as_deref()),
            Task::Mutants(options) => mutants::run(&workspace()?, &options),
            Task::Examples => examples::run(&workspace()?),
            Task::CherryPick => cherry_pick::run(&workspace()?, cherry_pick::Depth::Run),
            Task::Platforms => platforms::run(&workspace()?),
            Task::Install { only_dist } => install::run(&workspace()?, only_dist),
            Task::Dist => dist::run(&workspace()?).map(drop),
            Task::Bench { names } => bench::run(&workspace()?, &names),
        }
    }
}

fn main() -> ExitCode {
    match Task::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
