//! Stopping one child or all of them, and gathering what went wrong.

use std::collections::HashSet;
use std::convert::Infallible;

use tokio::sync::watch;

use super::ledger::Attempt;
use super::notice::Outbox;
use super::{ChildId, News, Shared};
use crate::stop::Batch;
use crate::{SignalError, StopOptions, StopReport};

/// Some trees were not seen to be gone. The others have been stopped all the same.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", Vec::from_iter(.0.iter().map(StopFailure::to_string)).join("; and "))]
pub struct StopError(Vec<StopFailure>);

impl StopError {
    /// One for each such tree. Never empty.
    pub fn failures(&self) -> &[StopFailure] {
        &self.0
    }
}

/// One generation's tree was not seen to be gone.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what its fields mean")]
pub enum StopFailure {
    /// Its leader refused the first signal, and was left as it was.
    #[error("{child}, generation {generation}: {error}")]
    Refused { child: ChildId, generation: u64, error: SignalError },
    /// The stop ran, and gave up on some of it.
    #[error("{child}, generation {generation}: {report}")]
    Incomplete { child: ChildId, generation: u64, report: StopReport },
}

/// Stops that have begun. Its channels carry no values: each signals by closing.
pub(super) struct PendingStops {
    /// A leader's stop comes with a channel that closes when it is reaped.
    attempts: Vec<(Attempt, Option<watch::Receiver<()>>)>,
    /// Closes once what the stops gave up on is on its way to the consumer.
    announced: watch::Receiver<()>,
}

impl Shared {
    /// Begins to stop one child, or with `None` all of them.
    pub(super) fn stop(&self, only: Option<ChildId>, options: &StopOptions) -> PendingStops {
        let mut batch = Batch::default();
        let (mut attempts, mut refused) = (Vec::new(), HashSet::new());
        let mut state = self.state.lock();
        let range = only.map_or(ChildId(0)..=ChildId(u64::MAX), |id| id..=id);
        for (&child, slot) in state.children.range(range.clone()) {
            if let Some(running) = &slot.running {
                let joined =
                    running.control.stopping().is_some_and(|stopping| stopping.is_joinable());
                let stopping = running.control.stop_in(&mut batch, options.clone());
                if stopping.is_err() {
                    refused.insert(child);
                }
                let attempt = Attempt { child, generation: running.generation, stopping, joined };
                attempts.push((attempt, Some(running.reaped.clone())));
            }
            // A shutdown forbids restarts whatever becomes of its signals.
            if only.is_none() || !refused.contains(&child) {
                slot.stopped.send_replace(true);
            }
        }
        let chosen = |child| range.contains(&child) && !refused.contains(&child);
        let remnants = state.ledger.arm(chosen, &mut batch, options);
        attempts.extend(remnants.into_iter().map(|attempt| (attempt, None)));
        let outbox = state.notices.upgrade().map(|sender| Outbox::new(sender, &self.room));
        drop(state);

        batch.run(&self.runner);
        let (announcing, announced) = watch::channel(());
        let ending = PendingStops { attempts, announced };
        if let Some(outbox) = outbox {
            self.announce_giving_up(&ending, outbox, announcing);
        }
        ending
    }

    /// Sends `GaveUp` notices from a task of its own, since the caller may not wait and must not
    /// block on the consumer.
    fn announce_giving_up(
        &self,
        ending: &PendingStops,
        mut outbox: Outbox,
        announcing: watch::Sender<()>,
    ) {
        let begun =
            ending.attempts.iter().map(|(attempt, _)| attempt).filter(|attempt| !attempt.joined);
        let begun: Vec<_> = begun
            .filter_map(|one| Some((one.child, one.generation, one.stopping.clone().ok()?)))
            .collect();
        self.runner.run_detached("announce what a stop gave up on", |cancel| async move {
            for (child, generation, stopping) in begun {
                let report = stopping.wait().await;
                if !report.is_complete() {
                    outbox.push(child, generation, News::GaveUp(report));
                }
            }
            drop(announcing);
            tokio::select! {
                () = outbox.flush() => {}
                () = cancel.cancelled() => {}
            }
            Ok::<(), Infallible>(())
        });
    }
}

impl PendingStops {
    pub(super) async fn finish(self) -> Result<(), StopError> {
        let mut failures = Vec::new();
        for (Attempt { child, generation, stopping, .. }, reaped) in self.attempts {
            match stopping {
                Err(error) => failures.push(StopFailure::Refused { child, generation, error }),
                Ok(stopping) => match (stopping.wait().await, reaped) {
                    (report, _) if !report.is_complete() => {
                        failures.push(StopFailure::Incomplete { child, generation, report });
                    }
                    (_, Some(reaped)) => wait_until_closed(reaped).await,
                    (_, None) => {}
                },
            }
        }
        wait_until_closed(self.announced).await;
        if failures.is_empty() { Ok(()) } else { Err(StopError(failures)) }
    }
}

async fn wait_until_closed(mut channel: watch::Receiver<()>) {
    while channel.changed().await.is_ok() {}
}
