//! `exeunt status` and `exeunt ls`

use clap::Args;
use exeunt_exit_evidence::{Name, Verdict};
use exeunt_host::{Limits, Worker};

use super::label;
use crate::app::App;
use crate::fault::Fault;
use crate::report::Report;
use crate::status::{Convention, Status};
use crate::target::Target;

/// Say whether a worker is live, how it ended, or why that cannot be told
///
/// Exits with 0 for a worker that is live or has exited, and with 3 for one that is unverifiable.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt status --json build | jq .exit")]
pub(crate) struct Inspect {
    #[command(flatten)]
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
    pub(super) async fn run(self, app: &App) -> Result<Status, Fault> {
        let listings = if self.all_hosts {
            app.hosts.desk.busy("asking each host", app.hosts.survey()).await?
        } else {
            let route = app.hosts.on(self.on.as_ref())?;
            let workers = route.host.list().await.map_err(|error| route.fault(error))?;
            vec![(route.on, Ok(workers))]
        };
        let (mut reports, mut faults, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
        for (on, listing) in listings {
            match listing {
                Ok(workers) => {
                    warnings.extend(receipt_limit_warning(app, on.as_ref(), &workers));
                    reports.extend(workers.into_iter().map(|it| Report::new(on.as_ref(), it)));
                }
                Err(error) => faults.push(Fault::of_host(on.as_ref(), error)),
            }
        }
        reports.retain(|report| self.wants(report));
        if app.out.is_json() {
            app.out.json_lines(&reports)?;
        } else if !reports.is_empty() {
            app.out.words(Report::listing(&reports))?;
        }
        warnings.iter().for_each(|warning| app.out.note(warning));
        for fault in &faults {
            app.out.fault(fault, Convention::PLAIN);
        }
        Ok(if faults.is_empty() { Status::DONE } else { Status::UNSURE })
    }

    fn wants(&self, report: &Report) -> bool {
        let labels = report.run.as_ref().map(|run| &run.notes.labels);
        let has = |(key, value): &(String, String)| {
            labels.and_then(|labels| labels.get(key)) == Some(value)
        };
        self.label.iter().all(has) && (!self.live || matches!(report.verdict, Verdict::Live { .. }))
    }
}

/// The way out for a host that is near its limit on receipts.
pub(super) const MAKE_ROOM: &str =
    "`exeunt rm` those that you have read, or raise the setting `receipts`";

/// A warning, if the host is near its limit. Another host's settings are not known here.
fn receipt_limit_warning(app: &App, on: Option<&Name>, workers: &[Worker]) -> Option<String> {
    let (host, limits, whose) = match on {
        Some(on) => (on.as_str(), Limits::default(), "the default"),
        None => ("this host", app.settings.limits(), "its"),
    };
    let counts = |it: &&Worker| {
        it.verdict.ending().is_some() && it.run.as_ref().is_some_and(|run| !run.pinned)
    };
    let (held, most) = (workers.iter().filter(counts).count(), limits.receipts);
    limits.is_near_receipt_limit(held).then(|| {
        format!(
            "warning: {host} holds {held} receipts, and past {whose} limit of {most} the oldest are \
             evicted; {MAKE_ROOM}"
        )
    })
}
