//! `cargo xtask mutants`: proof that the tests which guard a promise can fail.
//!
//! Every named test first runs on the unmutated source, and then once against its mutant.

mod catalog;
mod scratch;
mod trial;

use std::collections::btree_map::{BTreeMap, Entry};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use self::catalog::Tier;
use self::scratch::Scratch;
use self::trial::Trial;
use crate::workspace::Workspace;

const DEFAULT_GRACE: Duration = Duration::from_secs(90);

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// Only the mutants whose name, package or catalog file contains this
    filter: Option<String>,
    /// Only the mutants of this tier
    #[arg(long)]
    tier: Option<Tier>,
    /// How long a mutated test may run, beyond five times what it took unmutated
    #[arg(long, value_name = "DURATION", default_value_t = DEFAULT_GRACE.into())]
    grace: humantime::Duration,
}

pub(crate) fn run(workspace: &Workspace, options: &Options) -> Result<()> {
    let mutants = catalog::load(workspace.root(), options.filter.as_deref(), options.tier)?;
    let scratch = Scratch::of(workspace)?;
    let mut trial = Trial::new(workspace, &scratch)?;

    // All of these come first, since they share one build.
    let mut baselines = BTreeMap::new();
    for mutant in &mutants {
        if let Entry::Vacant(baseline) = baselines.entry(mutant.test_arguments()) {
            baseline.insert(trial.unmutated(mutant)?);
        }
    }

    let mut faults = 0;
    for mutant in &mutants {
        let (started, test) = (Instant::now(), mutant.test_arguments());
        let verdict = match &baselines[&test] {
            Ok(usual) => trial.mutated(mutant, *usual * 5 + *options.grace)?,
            Err(fault) => Err(fault.clone()),
        };
        match verdict {
            // What the test printed stays unsaid: it would read as a failure of the suite.
            Ok(()) => {
                eprintln!("killed {:>5.1}s  {}", started.elapsed().as_secs_f32(), mutant.name)
            }
            Err(fault) => {
                faults += 1;
                eprintln!("FAILED {} ({test}): {fault}", mutant.name);
            }
        }
    }
    ensure!(faults == 0, "{faults} of {} mutants were not killed", mutants.len());
    eprintln!("all {} mutants were killed", mutants.len());
    Ok(())
}
