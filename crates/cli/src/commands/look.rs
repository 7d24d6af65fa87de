//! `exeunt status` and `exeunt ls`

use clap::Args;
use exeunt_exit_evidence::{Name, Verdict};

use super::label;
use crate::app::App;
use crate::fault::Fault;
use crate::report::Report;
use crate::status::Status;
use crate::target::Target;

/// Say whether a worker is live, how it ended, or why that cannot be told
///
/// Exits with 0 for a worker that is live or has exited, and with 3 for one that is unverifiable.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt status --json build | jq .exit")]
pub(crate) struct Inspect {
    worker: Target,
}

impl Inspect {
    pub(super) async fn run(self, app: &App) -> Result<Status, Fault> {
        let report = app.report(&self.worker, async |host, id| host.status(id).await).await?;
        app.out.say(&report, || report.page())?;
        if let Verdict::Unverifiable(_) = report.verdict {
            app.out.note(report.sentence());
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
    /// Only those that are live
    #[arg(long)]
    live: bool,
    /// Only those that have this label
    #[arg(long, value_name = "K=V", value_parser = label)]
    label: Vec<(String, String)>,
}

impl List {
    pub(super) async fn run(self, app: &App) -> Result<Status, Fault> {
        let route = app.hosts.on(self.on.as_ref())?;
        let workers = route.host.list().await.map_err(|error| route.fault(error))?;
        let reports = workers.into_iter().map(|worker| Report::new(route.on.as_ref(), worker));
        let reports: Vec<_> = reports.filter(|report| self.wants(report)).collect();
        if app.out.is_json() {
            app.out.json_lines(&reports)?;
        } else if !reports.is_empty() {
            app.out.words(Report::listing(&reports))?;
        }
        Ok(Status::DONE)
    }

    fn wants(&self, report: &Report) -> bool {
        let labels = report.run.as_ref().map(|run| &run.notes.labels);
        let has = |(key, value): &(String, String)| {
            labels.and_then(|labels| labels.get(key)) == Some(value)
        };
        self.label.iter().all(has) && (!self.live || matches!(report.verdict, Verdict::Live { .. }))
    }
}
