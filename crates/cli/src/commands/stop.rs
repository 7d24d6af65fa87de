//! `exeunt stop`, `exeunt signal` and `exeunt rm`

use std::time::Duration;

use clap::Args;
use exeunt_client::Result;
use exeunt_host::DEFAULT_GRACE;
use exeunt_host::supervisor::Signal;
use humantime::format_duration;

use super::duration;
use crate::app::App;
use crate::out::note;
use crate::status::Status;
use crate::target::WorkerArg;
use crate::words;

/// End a worker and all that it started: ask, wait out the grace, then kill
///
/// It returns once it has seen that all of it is gone. For a worker that has ended, it ends what that
/// left running. Whatever cannot be ended is listed, and the status is then 3. A dispatch is stopped
/// through the ledger, as by `ledger stop`.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt stop server --grace 30s --rm")]
pub(crate) struct Stop {
    #[command(flatten)]
    worker: WorkerArg,
    /// The time between asking and killing [default: 5s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    grace: Option<Duration>,
    /// Then remove its receipt and its log, if nothing is left running
    #[arg(long)]
    rm: bool,
}

impl Stop {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let (target, grace) = (self.worker.target()?, self.grace.unwrap_or(DEFAULT_GRACE));
        let step = format!("stopping {target}, with a grace of {}", format_duration(grace));
        let worker = app.terminal.progress(step, app.client.stop(&target, grace)).await?.worker;
        app.out.say(&worker, || words::line(&worker))?;
        if !worker.left_nothing() {
            note(&worker);
            for left in worker.survivors_in_words() {
                note(format_args!("still running: {left}"));
            }
            return Ok(Status::UNSURE);
        }
        if self.rm {
            app.client.remove(&worker.target, false).await?;
        }
        Ok(Status::DONE)
    }
}

/// Signal a worker's foreground job, as Ctrl-C does with INT
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt signal server HUP")]
pub(crate) struct Kill {
    #[command(flatten)]
    worker: WorkerArg,
    /// A name, with or without SIG, or a number
    signal: Signal,
}

impl Kill {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let done = app.client.signal(&self.worker.target()?, self.signal).await?;
        let (id, signal, sent) = (&done.id, done.signal, done.sent);
        app.out.say(&done, || format!("{id}: sent {signal} to {} ({})", sent.target, sent.source))
    }
}

/// Release an ended worker's receipt and delete its log. No signal is ever sent
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt rm build")]
pub(crate) struct Remove {
    #[command(flatten)]
    worker: WorkerArg,
    /// Also if the receipt is pinned, or the record unverifiable. That claims no death
    #[arg(long)]
    force: bool,
}

impl Remove {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let done = app.client.remove(&self.worker.target()?, self.force).await?;
        let words = if done.removed { "removed" } else { "nothing of it is held" };
        app.out.say(&done, || format!("{}: {words}", done.id))
    }
}
