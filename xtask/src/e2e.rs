//! `cargo xtask e2e`: exeunt beside the real programs that it works with. Too slow for `check`.

pub(crate) mod agents;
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
    /// The `exeunt` to try [default: the one that the tests use]
    #[arg(long, value_name = "PATH")]
    program: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    /// Claude Code, Codex, Gemini CLI and opencode, against a mock model
    Agents,
    /// A guest with systemd and Linux 6.1: logouts, memory limits, and kills on an old kernel
    Vm,
}

pub(crate) fn run(workspace: &Workspace, options: Options) -> Result<()> {
    let program = workspace.program(options.program)?;
    match options.part {
        Some(Part::Agents) => agents::run(workspace, &program, &options.filters),
        Some(Part::Vm) => vm::run(workspace, &program, &options.filters),
        None => agents::run(workspace, &program, &[]).and(vm::run(workspace, &program, &[])),
    }
}
