//! One worker's status, and the list of all.

use exeunt_exit_evidence::Name;
use exeunt_host::{Limits, Worker};

use crate::hosts::unless_local;
use crate::{Client, Error, Result, Target, WorkerReport};

/// The way out for a host that is near its limit on receipts.
pub(crate) const MAKE_ROOM: &str =
    "`exeunt rm` those that you have read, or raise the setting `receipts`";

/// Which workers to list. The default is all of this machine's.
#[derive(Debug, Clone, Default)]
pub struct WorkerFilter {
    /// That host's.
    pub on: Option<Name>,
    /// Every host's, whatever `on` says.
    pub all_hosts: bool,
    /// Only those that are live.
    pub live: bool,
    /// Only those that have all of these labels.
    pub labels: Vec<(String, String)>,
}

/// The live workers and the held exits, oldest first for each host. Absence from this is no evidence.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Listing {
    /// Those that the filter lets through.
    pub workers: Vec<WorkerReport>,
    /// One for each host that is near its limit on receipts.
    pub warnings: Vec<String>,
    /// With `all_hosts`, one for each host that did not answer.
    pub errors: Vec<Error>,
}

impl WorkerFilter {
    fn accepts(&self, worker: &WorkerReport) -> bool {
        let has_label = |(key, value): &(String, String)| {
            worker.has(|run| run.notes.labels.get(key) == Some(value))
        };
        self.labels.iter().all(has_label) && (!self.live || worker.is_live())
    }
}

impl Client {
    /// What a worker's host says of it now. That it is unverifiable is an answer, and no error.
    pub async fn status(&self, target: &Target) -> Result<WorkerReport> {
        match self.locate(target).await {
            Ok(worker) => worker.status().await,
            Err(error) => WorkerReport::unverifiable(target.clone(), error),
        }
    }

    /// Lists workers. Several hosts are asked in parallel.
    pub async fn list(&self, filter: &WorkerFilter) -> Result<Listing> {
        let mut listing = Listing::default();
        let mut add = |on: Option<&Name>, workers: Vec<Worker>| {
            listing.warnings.extend(self.receipt_limit_warning(on, &workers));
            let workers = workers.into_iter().map(|worker| WorkerReport::new(on, worker));
            listing.workers.extend(workers.filter(|worker| filter.accepts(worker)));
        };
        if filter.all_hosts {
            for (name, listed) in self.hosts().router.survey().await {
                match (unless_local(Some(&name)), listed) {
                    (on, Ok(workers)) => add(on, workers),
                    (on, Err(error)) => listing.errors.push(Error::of_host(on, error)),
                }
            }
        } else {
            let on = unless_local(filter.on.as_ref());
            add(on, self.hosts().get(on)?.list().await.map_err(|error| Error::of_host(on, error))?);
        }
        Ok(listing)
    }

    /// Another host's settings are not known here, so it is taken to have the default limit.
    fn receipt_limit_warning(&self, on: Option<&Name>, workers: &[Worker]) -> Option<String> {
        let (host, limits, whose) = match on {
            Some(on) => (on.as_str(), Limits::default(), "the default"),
            None => ("this host", self.settings().limits(), "its"),
        };
        let counts = |it: &&Worker| {
            it.verdict.ending().is_some() && it.run.as_ref().is_some_and(|run| !run.pinned)
        };
        let (held, most) = (workers.iter().filter(counts).count(), limits.receipts);
        limits.is_near_receipt_limit(held).then(|| {
            format!(
                "{host} holds {held} receipts, and past {whose} limit of {most} the oldest are \
                 evicted; {MAKE_ROOM}"
            )
        })
    }
}
