//! `exeunt stop`, `exeunt signal` and `exeunt rm`

use std::time::Duration;

use clap::Args;
use exeunt_exit_evidence::Reason;
use exeunt_host::DEFAULT_GRACE;
use exeunt_pty_supervisor::{Sent, Signal};
use humantime::format_duration;
use schemars::JsonSchema;
use serde::Serialize;

use super::duration;
use crate::app::App;
use crate::fault::Fault;
use crate::status::Status;
use crate::target::Target;

/// End a worker and all that it started: ask, wait out the grace, then kill
///
/// It returns once it has seen that all of it is gone. For a worker that has ended, it ends what that
/// left running. Whatever cannot be ended is listed, and the status is then 3.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt stop server --grace 30s --rm")]
pub(crate) struct Stop {
    #[command(flatten)]
    worker: Target,
    /// The time between asking and killing [default: 5s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    grace: Option<Duration>,
    /// Then remove its receipt and its log, if nothing is left running
    #[arg(long)]
    rm: bool,
}

impl Stop {
    pub(super) async fn run(self, app: &App) -> Result<Status, Fault> {
        let grace = self.grace.unwrap_or(DEFAULT_GRACE);
        let stop = app.report(&self.worker, async |host, id| host.stop(id, grace).await);
        let step = format!("stopping {}, with a grace of {}", self.worker, format_duration(grace));
        let report = app.hosts.desk.busy(step, stop).await?;
        report.print(&app.out)?;
        if !report.left_nothing() {
            app.out.note(report.sentence());
            report
                .survivors_in_words()
                .for_each(|left| app.out.note(format_args!("still running: {left}")));
            return Ok(Status::UNSURE);
        }
        if self.rm {
            app.locate(&report.target)
                .await?
                .ask(async |host, id| host.remove(id, false).await)
                .await?;
        }
        Ok(Status::DONE)
    }
}

/// Signal a worker's foreground job, as Ctrl-C does with INT
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt signal server HUP")]
pub(crate) struct Kill {
    #[command(flatten)]
    worker: Target,
    /// A name, with or without SIG, or a number
    signal: Signal,
}

/// From `signal`.
#[derive(Serialize, JsonSchema)]
pub(crate) struct SignalLine {
    id: String,
    signal: Signal,
    #[serde(flatten)]
    sent: Sent,
}

impl Kill {
    pub(super) async fn run(self, app: &App) -> Result<Status, Fault> {
        let (worker, signal) = (app.locate(&self.worker).await?, self.signal);
        let sent = worker.ask(async |host, id| host.signal(id, signal).await).await?;
        let line = SignalLine { id: worker.full().to_string(), signal, sent };
        app.out.say(&line, || {
            format!("{}: sent {signal} to {} ({})", line.id, sent.target, sent.source)
        })?;
        Ok(Status::DONE)
    }
}

/// Release an ended worker's receipt and delete its log. No signal is ever sent
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt rm build")]
pub(crate) struct Remove {
    #[command(flatten)]
    worker: Target,
    /// Also if the receipt is pinned, or the record unverifiable. That claims no death
    #[arg(long)]
    force: bool,
}

/// From `rm`.
#[derive(Serialize, JsonSchema)]
pub(crate) struct RemoveLine {
    id: String,
    removed: bool,
}

impl Remove {
    pub(super) async fn run(self, app: &App) -> Result<Status, Fault> {
        let worker = app.locate(&self.worker).await?;
        let removed = worker.ask(async |host, id| host.remove(id, self.force).await).await;
        let removed = removed.map_err(|fault| match fault.reason() {
            Some(Reason::HostUnreachable | Reason::NoRoute) | None => fault,
            Some(_) => fault.and("--force drops the record all the same"),
        })?;
        // Only an id shows that this is a repeat of the same removal.
        if !removed && self.worker.incarnation.is_none() {
            return Err(Fault::unknown(&self.worker, Reason::NoRecord));
        }
        let line = RemoveLine { id: worker.full().to_string(), removed };
        app.out.say(&line, || {
            format!("{}: {}", line.id, if removed { "removed" } else { "nothing of it is held" })
        })?;
        Ok(Status::DONE)
    }
}
