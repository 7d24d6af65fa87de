//! `exeunt status`, `ls` and `events`

use clap::Args;
use exeunt_client::{EventKind, Result, WorkerFilter};
use exeunt_detached::escaped;
use exeunt_exit_evidence::{Name, Verdict};
use exeunt_host::Cursor;
use futures_util::TryStreamExt;

use super::{WorkerArg, label};
use crate::app::App;
use crate::out::note;
use crate::status::Status;
use crate::words;

/// Say whether a worker is live, how it ended, or why that cannot be told
///
/// Exits with 0 for a worker that is live or has exited, and with 3 for one that is unverifiable.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt status --json build | jq .exit")]
pub(crate) struct Inspect {
    #[command(flatten)]
    worker: WorkerArg,
}

impl Inspect {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let worker = app.client.status(&self.worker.target()?).await?;
        app.out.say(&worker, || words::page(&worker))?;
        if let Verdict::Unverifiable(_) = worker.verdict {
            note(&worker);
            return Ok(Status::UNSURE);
        }
        Ok(Status::DONE)
    }
}

/// List the live workers and the exits that are held, oldest first
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt ls --live --label project=web")]
pub(crate) struct List {
    /// List that host's
    #[arg(long, value_name = "HOST")]
    on: Option<Name>,
    /// List every host's. Each that does not answer is named, and the status is then 3
    #[arg(long, conflicts_with = "on")]
    all_hosts: bool,
    /// Only those that are live
    #[arg(long)]
    live: bool,
    /// Only those that have this label
    #[arg(long, value_name = "K=V", value_parser = label)]
    label: Vec<(String, String)>,
}

impl List {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let Self { on, all_hosts, live, label: labels } = self;
        let filter = WorkerFilter { on, all_hosts, live, labels };
        let step = if all_hosts { "asking each host" } else { "listing" };
        let listing = app.terminal.progress(step, app.client.list(&filter)).await?;
        app.out.list(&listing.workers, words::listing)?;
        listing.warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
        Ok(app.out.partial(&listing.errors))
    }
}

/// Show what has happened on a host: started, status, exited, evicted, log_dropped, removed
///
/// Each event comes with a cursor from which to resume. Events that expired before they were read are
/// shown as a gap, and the status is then 3.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt events --json -f --after \"$cursor\"")]
pub(crate) struct Events {
    /// Begin after that event [default: at the oldest that is held]
    #[arg(long, value_name = "CURSOR")]
    after: Option<Cursor>,
    /// Go on, and show each event as it happens
    #[arg(short, long)]
    follow: bool,
    /// Show that host's
    #[arg(long, value_name = "HOST")]
    on: Option<Name>,
}

impl Events {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let mut events = app.client.events(self.on.as_ref(), self.after, self.follow).await?;
        let mut status = Status::DONE;
        while !app.out.is_closed()
            && let Some(event) = events.try_next().await?
        {
            if event.kind == EventKind::Gap {
                status = Status::UNSURE;
            }
            app.out.say(&event, || {
                let about = event.at.zip(event.id.as_ref()).map(|(at, id)| format!("{at}  {id}: "));
                let (cursor, kind) = (event.cursor.to_string(), event.kind.to_string());
                format!("{cursor:<36}  {}{}", about.unwrap_or_default(), escaped(&kind))
            })?;
        }
        Ok(status)
    }
}
