//! Stopping, signalling and removing a worker.

use std::sync::Arc;
use std::time::Duration;

use exeunt_exit_evidence::{Reason, Verdict};
use exeunt_pty_supervisor::{Sent, Signal};
use exeunt_recovery::Dispatch;
use schemars::JsonSchema;
use serde::Serialize;

use crate::ledger::HostRoutes;
use crate::resolve::Located;
use crate::{Client, Error, Result, Swept, Target, WorkerReport};

/// What came of a stop.
#[derive(Debug)]
#[non_exhaustive]
pub struct Stopped {
    /// The worker afterwards. The stop is complete if that has [left nothing](WorkerReport::left_nothing).
    pub worker: WorkerReport,
    /// What the ledger made of it, if it was an open dispatch.
    pub dispatch: Option<Swept>,
}

/// From `signal`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Signalled {
    /// The worker.
    pub id: Target,
    /// The signal.
    pub signal: Signal,
    /// Where it went.
    #[serde(flatten)]
    pub sent: Sent,
}

/// From `rm`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Removed {
    /// The worker.
    pub id: Target,
    /// Whether anything of it was still held.
    pub removed: bool,
}

impl Client {
    /// Ends a worker and all that it started: asks, waits out the grace, and then kills.
    ///
    /// If it is an open dispatch, the ledger first records the intent, and afterwards settles it on proof.
    pub async fn stop(&self, target: &Target, grace: Duration) -> Result<Stopped> {
        let plain = |worker| Stopped { worker, dispatch: None };
        let worker = match self.locate(target).await {
            Ok(worker) => worker,
            Err(error) => return WorkerReport::unverifiable(target.clone(), error).map(plain),
        };
        if self.has_ledger() {
            // A dispatch's record is pinned, so a ledger that is down delays no other worker's stop.
            let before = worker.status().await?;
            if !before.has(|run| !run.pinned)
                && let Some(dispatch) = self.recall(&worker.target).await
                && dispatch.state().is_open()
            {
                match self.stop_open_dispatch(&worker, &dispatch, grace).await {
                    Ok((after, swept)) => {
                        return Ok(Stopped {
                            worker: after.unwrap_or(before),
                            dispatch: Some(swept),
                        });
                    }
                    Err(error) => self.warn(error.and("the stop is not recorded in the ledger")),
                }
            } else if before.verdict == Verdict::Unverifiable(Reason::HostUnreachable) {
                return Ok(plain(before));
            }
        }
        worker.report(worker.host.stop(&worker.id, grace).await).map(plain)
    }

    /// Gives what the host said to the stop, if it was reached. Settling then takes its record away.
    async fn stop_open_dispatch(
        &self,
        worker: &Located,
        dispatch: &Dispatch,
        grace: Duration,
    ) -> Result<(Option<WorkerReport>, Swept)> {
        let routes = Arc::new(HostRoutes::new(self.hosts().clone()));
        let coordinator = self.coordinator_over(routes.clone()).await?;
        let swept = coordinator.stop(dispatch, grace).await?.swept.into();
        Ok((routes.take_last_stop().map(|answer| worker.report(answer)).transpose()?, swept))
    }

    /// Signals a worker's foreground job.
    pub async fn signal(&self, target: &Target, signal: Signal) -> Result<Signalled> {
        let worker = self.locate(target).await?;
        let sent = worker.answer(worker.host.signal(&worker.id, signal).await)?;
        Ok(Signalled { id: worker.target, signal, sent })
    }

    /// Releases an ended worker's receipt and deletes its log. No signal is ever sent.
    ///
    /// A pinned receipt or an unverifiable record needs `force`, which claims no death.
    pub async fn remove(&self, target: &Target, force: bool) -> Result<Removed> {
        let worker = self.locate(target).await?;
        let removed = worker.answer(worker.host.remove(&worker.id, force).await);
        let removed = removed.map_err(|error| match error.reason() {
            Some(Reason::HostUnreachable | Reason::NoRoute) | None => error,
            Some(_) => error.and("--force drops the record all the same"),
        })?;
        // Only an id shows that this is a repeat of the same removal.
        if !removed && target.incarnation.is_none() {
            return Err(Error::unverifiable(target, Reason::NoRecord));
        }
        Ok(Removed { id: worker.target, removed })
    }
}
