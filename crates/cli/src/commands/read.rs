//! `exeunt status`, `ls` and `events`

use clap::Args;
use exeunt_client::{EventKind, Result, Scope, Since, Subject, WorkerFilter};
use exeunt_detached::escaped;
use exeunt_exit_evidence::{Name, Verdict};
use exeunt_host::Cursor;
use futures_util::StreamExt;

use super::{ScopeArgs, WorkersArg, combine, label};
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
    workers: WorkersArg,
}

impl Inspect {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let mut results = Vec::new();
        for target in self.workers.targets(&app.client).await? {
            results.push(app.client.status(&target).await.and_then(|worker| {
                app.out.say(&worker, || words::page(&worker))?;
                if let Verdict::Unverifiable(_) = worker.verdict {
                    note(&worker);
                    return Ok(Status::UNSURE);
                }
                Ok(Status::DONE)
            }));
        }
        Ok(combine(&app.out, results))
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

/// Show what has happened to workers and tasks
///
/// Each event comes with a cursor from which to resume. Events that expired before they were read are
/// shown as a gap, and the status is then 3. While it follows, `notify` is run for other hosts too.
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  exeunt events --json -f --after \"$cursor\"
  exeunt events -f --all-hosts --from-now")]
pub(crate) struct Events {
    /// Begin after that event. With --all-hosts, give one for each [default: at the oldest that is held]
    #[arg(long, value_name = "CURSOR")]
    after: Vec<Cursor>,
    /// Leave out what has happened so far
    #[arg(long)]
    from_now: bool,
    /// Go on, and show each event as it happens
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    scope: ScopeArgs,
}

impl Events {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let (scope, since) = (self.scope.into(), Since { cursors: self.after, now: self.from_now });
        tokio::select! {
            printed = print_events(app, &scope, &since, self.follow) => printed,
            never = app.client.notify_for_remote_hosts(), if self.follow => match never {},
        }
    }
}

async fn print_events(app: &App, scope: &Scope, since: &Since, follow: bool) -> Result<Status> {
    let mut events = app.client.events(scope, since, follow).await?;
    let mut status = Status::DONE;
    while !app.out.is_closed()
        && let Some(event) = events.next().await
    {
        let event = match event {
            Err(error) if *scope == Scope::AllHosts => {
                status = app.out.partial(&[error]);
                continue;
            }
            event => event?,
        };
        let happened = &event.happened;
        if happened.kind == EventKind::Gap {
            status = Status::UNSURE;
        }
        app.out.say(&event, || {
            let what = match &happened.id {
                Some(Subject::Worker(id)) => format!("{id}: {}", happened.kind),
                Some(Subject::Task(_)) | None => happened.sentence(),
            };
            let at = happened.at.map(|at| format!("{at}  ")).unwrap_or_default();
            format!("{:<36}  {at}{}", event.cursor.to_string(), escaped(&what))
        })?;
    }
    Ok(status)
}
