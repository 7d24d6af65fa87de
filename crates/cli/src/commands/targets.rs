//! The arguments that say which hosts, workers or tasks a verb is about.

use clap::Args;
use exeunt_client::attach::Name as BranchName;
use exeunt_client::{Client, Result, Scope, Target, WorkerFilter, WorktreeRequest};
use exeunt_exit_evidence::Name;

use super::label;
use crate::out::{Out, note};
use crate::status::{Convention, Status};

#[derive(Debug, Args)]
pub(crate) struct ScopeArgs {
    /// That host, in place of this machine
    #[arg(long, value_name = "HOST")]
    on: Option<Name>,
    /// Every host. Each that does not answer is named
    #[arg(long, conflicts_with = "on")]
    all_hosts: bool,
}

impl From<ScopeArgs> for Scope {
    fn from(ScopeArgs { on, all_hosts }: ScopeArgs) -> Self {
        if all_hosts { Self::AllHosts } else { Self::On(on) }
    }
}

#[derive(Debug, Args)]
pub(crate) struct LabelArgs {
    /// Only those that have this label
    #[arg(long, value_name = "K=V", value_parser = label)]
    pub label: Vec<(String, String)>,
}

#[derive(Debug, Clone, Args)]
pub(crate) struct WorktreeArgs {
    /// Run it in a new git worktree, on a new branch of that name
    #[arg(long, value_name = "NAME")]
    worktree: Option<BranchName>,
    /// The revision that the branch starts from [default: HEAD]
    #[arg(long, value_name = "REF", requires = "worktree")]
    base: Option<String>,
}

impl WorktreeArgs {
    pub(super) fn into_request(self) -> Option<WorktreeRequest> {
        Some(WorktreeRequest { name: self.worktree?, base: self.base })
    }
}

#[derive(Debug, Args)]
pub(crate) struct WorkerArg {
    /// A name, HOST/NAME, or an id
    worker: Target,
    /// The host that it is on
    #[arg(long, value_name = "HOST")]
    on: Option<Name>,
}

impl WorkerArg {
    pub(super) fn target(&self) -> Result<Target> {
        self.worker.clone().on(self.on.as_ref())
    }
}

#[derive(Debug, Args)]
pub(crate) struct WorkersArg {
    /// Names, HOST/NAMEs, or ids
    #[arg(value_name = "WORKER", required_unless_present = "label")]
    workers: Vec<Target>,
    /// In their place, every worker that has this label
    #[arg(long, value_name = "K=V", value_parser = label, conflicts_with = "workers")]
    pub label: Vec<(String, String)>,
    /// The host that they are on
    #[arg(long, value_name = "HOST")]
    pub on: Option<Name>,
}

impl WorkersArg {
    pub(super) async fn targets(&self, client: &Client) -> Result<Vec<Target>> {
        if self.label.is_empty() {
            return self.workers.iter().map(|target| target.clone().on(self.on.as_ref())).collect();
        }
        let filter = WorkerFilter {
            on: self.on.clone(),
            labels: self.label.clone(),
            ..WorkerFilter::default()
        };
        let workers = client.list(&filter).await?.workers;
        if workers.is_empty() {
            note("no worker has that label");
        }
        Ok(workers.into_iter().map(|worker| worker.target).collect())
    }
}

/// Prints the errors of a verb that had several targets. The status is theirs if they agree, and else 3.
pub(super) fn combine(out: &Out, results: Vec<Result<Status>>) -> Status {
    let mut statuses =
        Vec::from_iter(results.into_iter().map(|it| out.conclude(it, Convention::PLAIN)));
    statuses.dedup();
    match statuses[..] {
        [] => Status::DONE,
        [status] => status,
        _ => Status::UNSURE,
    }
}
