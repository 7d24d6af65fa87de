//! `cargo xtask e2e`: exeunt beside the real programs that it works with. Too slow for `check`.

pub(crate) mod agents;
pub(crate) mod kubernetes;
mod vm;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};

use crate::workspace::Workspace;

#[derive(Debug, Args)]
pub(crate) struct Options {
    /// The part to run [default: all]
    part: Option<Part>,
    /// Run less of it: the name of an agent, or part of the name of a scenario
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// The `exeunt` to try [default: the one that the tests use, or for a cluster the static build]
    #[arg(long, value_name = "PATH")]
    program: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    /// Claude Code, Codex, Gemini CLI and opencode, against a mock model
    Agents,
    /// A guest with systemd and Linux 6.1: logouts, memory limits, and kills on an old kernel
    Vm,
    /// A one-node cluster: the conformance suite, faults, and an agent in a pod. It needs root
    Kubernetes,
}

pub(crate) fn run(workspace: &Workspace, options: Options) -> Result<()> {
    let (given, filters) = (options.program, &options.filters);
    let program = || workspace.program(given.clone());
    let run_part = |part| match part {
        Part::Agents => agents::run(workspace, &program()?, filters),
        Part::Vm => vm::run(workspace, &program()?, filters),
        Part::Kubernetes => kubernetes::run(workspace, given.as_deref(), filters),
    };
    let parts = options.part.as_ref().map_or(Part::value_variants(), std::slice::from_ref);
    Vec::from_iter(parts.iter().copied().map(run_part)).into_iter().collect()
}
