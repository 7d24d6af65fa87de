//! `cargo xtask chaos`: real work under random faults, held against the workers' own records.
//!
//! Each round runs its jobs while [`havoc`] strikes, lets the faults stop, and is [audited](audit).
//! A seed fixes the jobs and the kinds of blow. Where a blow lands is up to the scheduler.

mod arena;
mod audit;
mod havoc;
mod job;
mod output;
mod play;
mod queue;

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Args;
use fastrand::Rng;
use xshell::cmd;

use self::arena::Arena;
use self::job::Job;
use crate::tools::{self, Toolbox};
use crate::workspace::Workspace;

/// The workers of one round, and of the run in `check`.
const ROUND: usize = 200;

#[derive(Debug, Args)]
pub(crate) struct Options {
    /// Fixes the jobs and the kinds of fault
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many workers to run, counting dispatches and the turns of tasks
    #[arg(long, default_value_t = ROUND)]
    workers: usize,
    /// The `exeunt` to try [default: the one that the tests use]
    #[arg(long, value_name = "PATH")]
    program: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        Self { seed: 1, workers: ROUND, program: None }
    }
}

/// Starts [`inside`] in namespaces of its own. All that is in them ends when it does.
pub(crate) fn run(workspace: &Workspace, toolbox: &mut Toolbox, options: Options) -> Result<()> {
    let sh = workspace.shell()?;
    for program in [&tools::UNSHARE, &tools::SSH, &tools::SSHD, &tools::FAKETIME] {
        if !toolbox.provide(program)? {
            return Ok(());
        }
    }
    let mut private = vec!["--pid", "--mount", "--net", "--fork", "--mount-proc", "--kill-child"];
    if !rustix::process::geteuid().is_root() {
        private.extend(["--map-current-user", "--keep-caps"]);
    }
    let private = &private;
    if cmd!(sh, "unshare {private...} true").quiet().run().is_err() {
        return toolbox.skip("support for namespaces");
    }
    let program = workspace.program(options.program)?;
    let (us, dir) = (workspace.xtask(), tempfile::Builder::new().prefix("chaos").tempdir()?);
    let (seed, workers) = (options.seed.to_string(), options.workers.to_string());
    // The shell is the namespace's init, and reaps its orphans.
    let init = ["sh", "-c", r#""$@"; exit"#, "init"];
    let inside =
        cmd!(sh, "unshare {private...} {init...} {us} inside-chaos {seed} {workers} {program}");
    let ran = inside.arg(dir.path()).quiet().run();
    ran.with_context(|| format!("chaos --seed {seed} failed, and left {:?}", dir.keep()))
}

pub(crate) fn inside(
    root: &Path,
    seed: u64,
    workers: usize,
    program: &Path,
    dir: &Path,
) -> Result<()> {
    let is_private = std::process::id() == 2 && std::os::unix::process::parent_id() == 1;
    ensure!(is_private, "this signals every process that it sees, so only `chaos` may start it");
    let arena = Arena::build(root, dir, program, workers)?;
    let (mut rng, mut tally, began) =
        (Rng::with_seed(seed), audit::Tally::default(), Instant::now());
    let mut planned = 0;
    while planned < workers {
        let (mut jobs, enough) = (Vec::new(), workers.min(planned + ROUND));
        while planned < enough {
            let job = Job::draw(planned, &mut rng);
            planned += job.workers();
            jobs.push(job);
        }
        let (heard, damage) = play::round(&arena, &jobs, rng.fork())?;
        let broken = audit::round(&arena, &jobs, &heard, &damage, &mut tally)?;
        if !broken.is_empty() {
            arena.keep_state()?;
        }
        ensure!(broken.is_empty(), "the invariants are broken:\n{}", broken.join("\n"));
        eprintln!("{planned} workers, {:.0?}", began.elapsed());
    }
    tally.counts.iter().for_each(|(what, count)| println!("{count:>7} {what}"));
    println!("Every invariant held.");
    Ok(())
}
