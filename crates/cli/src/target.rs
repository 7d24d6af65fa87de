//! A worker on the command line.

use clap::Args;
use exeunt_client::{Result, Target};
use exeunt_exit_evidence::Name;

#[derive(Debug, Args)]
pub(crate) struct WorkerArg {
    /// A name, HOST/NAME, or an id
    worker: Target,
    /// The host that it is on
    #[arg(long, value_name = "HOST")]
    on: Option<Name>,
}

impl WorkerArg {
    pub(crate) fn target(&self) -> Result<Target> {
        self.worker.clone().on(self.on.as_ref())
    }
}
