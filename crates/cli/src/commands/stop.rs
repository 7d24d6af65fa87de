//! `exeunt stop`, `exeunt signal` and `exeunt rm`

use std::time::Duration;

use clap::Subcommand;
use exeunt_client::words::count;
use exeunt_client::{Result, WorkerReport};
use exeunt_host::DEFAULT_GRACE;
use exeunt_host::supervisor::Signal;
use futures_util::future::join_all;
use humantime::format_duration;

use super::{WorkerArg, WorkersArg, combine, duration};
use crate::app::App;
use crate::out::note;
use crate::status::Status;
use crate::words;

#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub(crate) enum Verb {
    /// End a worker and all that it started: ask, wait out the grace, then kill
    ///
    /// It returns once it has seen that all of it is gone. For a worker that has ended, it ends what that
    /// left running. Whatever cannot be ended is listed, and the status is then 3. A dispatch is stopped
    /// through the ledger, as by `ledger stop`.
    #[command(after_help = "Example:\n  exeunt stop server --grace 30s --rm")]
    Stop {
        #[command(flatten)]
        workers: WorkersArg,
        /// The time between asking and killing [default: 5s]
        #[arg(long, value_name = "DURATION", value_parser = duration)]
        grace: Option<Duration>,
        /// Then remove its receipt and its log, if nothing is left running
        #[arg(long)]
        rm: bool,
    },
    /// Signal a worker's foreground job, as Ctrl-C does with INT
    #[command(after_help = "Example:\n  exeunt signal server HUP")]
    Signal {
        #[command(flatten)]
        worker: WorkerArg,
        /// A name, with or without SIG, or a number
        signal: Signal,
    },
    /// Release an ended worker's receipt and delete its log. No signal is ever sent
    #[command(after_help = "Example:\n  exeunt rm build")]
    Rm {
        #[command(flatten)]
        workers: WorkersArg,
        /// Also remove its worktree and branch, unless they hold uncommitted or unmerged work
        #[arg(long)]
        worktree: bool,
        /// Also if the receipt is pinned, the record unverifiable, or the worktree unsaved. That claims no death
        #[arg(long)]
        force: bool,
    },
}

impl Verb {
    pub(super) async fn run(self, app @ App { client, out, .. }: &App) -> Result<Status> {
        match self {
            Self::Stop { workers, grace, rm } => {
                let (targets, grace) =
                    (workers.targets(client).await?, grace.unwrap_or(DEFAULT_GRACE));
                let what = if let [only] = &targets[..] {
                    only.to_string()
                } else {
                    count(targets.len(), "worker")
                };
                let step = format!("stopping {what}, with a grace of {}", format_duration(grace));
                let stops = join_all(targets.iter().map(|target| client.stop(target, grace)));
                let mut results = Vec::new();
                for stopped in app.terminal.progress(step, stops).await {
                    results.push(async { after_stop(app, stopped?.worker, rm).await }.await);
                }
                Ok(combine(out, results))
            }
            Self::Signal { worker, signal } => {
                let done = client.signal(&worker.target()?, signal).await?;
                let (id, sent) = (&done.id, done.sent);
                out.say(&done, || {
                    format!("{id}: sent {signal} to {} ({})", sent.target, sent.source)
                })
            }
            Self::Rm { workers, worktree, force } => {
                let mut results = Vec::new();
                for target in workers.targets(client).await? {
                    let removed = match worktree {
                        true => client.remove_with_worktree(&target, force).await,
                        false => client.remove(&target, force).await,
                    };
                    results.push(removed.and_then(|done| {
                        let words = if done.removed { "removed" } else { "nothing of it is held" };
                        out.say(&done, || format!("{}: {words}", done.id))
                    }));
                }
                Ok(combine(out, results))
            }
        }
    }
}

async fn after_stop(app: &App, worker: WorkerReport, rm: bool) -> Result<Status> {
    app.out.say(&worker, || words::line(&worker))?;
    if !worker.left_nothing() {
        note(&worker);
        for left in worker.survivors_in_words() {
            note(format_args!("still running: {left}"));
        }
        return Ok(Status::UNSURE);
    }
    if rm {
        app.client.remove(&worker.target, false).await?;
    }
    Ok(Status::DONE)
}
