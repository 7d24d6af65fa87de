//! Ending a whole tree: ask, wait out the grace, kill, and see that it is gone.
//!
//! [`schedule`] decides what is due, [`driver`] does it, and this file holds what callers see.

mod driver;
mod schedule;

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use exeunt_detached::Runner;
use tokio::sync::watch;

pub(crate) use self::driver::{Progress, Stop, Subject};
use crate::{Errno, Presence, ProcessId, SignalError};

/// How to stop a tree. By default the grace is five seconds and nothing is spared.
#[derive(Clone)]
#[must_use]
pub struct StopOptions {
    grace: Duration,
    spare: Arc<dyn Fn(ProcessId) -> bool + Send + Sync>,
}

impl StopOptions {
    /// The grace, unless another is set.
    pub const DEFAULT_GRACE: Duration = Duration::from_secs(5);

    /// The defaults.
    pub fn new() -> Self {
        Self { grace: Self::DEFAULT_GRACE, spare: Arc::new(|_| false) }
    }

    /// Sets the time between asking and killing.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Leaves alone each process for which `spare` is true, and all that descends from it.
    ///
    /// It is asked about every descendant each time the tree is counted, so it can recognise one
    /// that starts during the stop. It is not asked about the leader, and must not call back into
    /// the process that is being stopped.
    pub fn spare(self, spare: impl Fn(ProcessId) -> bool + Send + Sync + 'static) -> Self {
        Self { spare: Arc::new(spare), ..self }
    }
}

impl Default for StopOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for StopOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StopOptions").field("grace", &self.grace).finish_non_exhaustive()
    }
}

/// A stop that has begun. It goes on whether or not anyone waits for it.
#[derive(Debug, Clone)]
pub struct Stopping {
    leader_had_ended: bool,
    report: watch::Receiver<Option<StopReport>>,
}

impl Stopping {
    /// A stop is bounded, and half of one helps nobody, so it does not heed a cancellation.
    pub(crate) fn run(mut stop: Stop, runner: &Runner) -> Self {
        let (publish, report) = watch::channel(None);
        let leader_had_ended = stop.leader_had_ended();
        runner.run_detached("stop a process tree", |_| async move {
            let report = loop {
                match stop.advance() {
                    Progress::Pause(pause) => tokio::time::sleep(pause).await,
                    Progress::Done(report) => break report,
                }
            };
            drop(stop);
            publish.send_replace(Some(report));
            Ok::<(), Infallible>(())
        });
        Self { leader_had_ended, report }
    }

    /// Whether the leader had ended before the stop could signal it. Its exit is then its own.
    pub fn leader_had_ended(&self) -> bool {
        self.leader_had_ended
    }

    /// Waits until all of the tree has been seen to be gone, or the stop has given up on the rest.
    /// Cancelling this does not affect the stop.
    pub async fn wait(&self) -> StopReport {
        let mut receiver = self.report.clone();
        let report = receiver.wait_for(Option::is_some).await.ok().and_then(|seen| seen.clone());
        report.unwrap_or_else(|| self.cut_short())
    }

    /// The report, if the stop is over.
    pub fn try_report(&self) -> Option<StopReport> {
        let abandoned = self.report.has_changed().is_err();
        self.report.borrow().clone().or_else(|| abandoned.then(|| self.cut_short()))
    }

    /// Its task was aborted, or its runtime has shut down.
    fn cut_short(&self) -> StopReport {
        let unverified = Some(Errno::new(libc::ECANCELED));
        StopReport { unverified, ..StopReport::new(self.leader_had_ended) }
    }
}

/// How a stop went.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct StopReport {
    /// The leader had ended before the stop could signal it.
    pub leader_had_ended: bool,
    /// The grace ran out, and what was left was sent `KILL`.
    pub escalated: bool,
    /// What the stop gave up on.
    pub survivors: Vec<Survivor>,
    /// The first [`MAX_REFUSALS`](Self::MAX_REFUSALS) signals that failed. A process that ends just
    /// before its signal gives one, so a refusal does not imply a survivor.
    pub refusals: Vec<SignalError>,
    /// Why there may be survivors that are not listed: the process table could not be read in
    /// full, or the stop itself was cut short (`ECANCELED`).
    pub unverified: Option<Errno>,
}

impl StopReport {
    /// The most refusals that a report keeps. A survivor has its own besides.
    pub const MAX_REFUSALS: usize = 32;

    fn new(leader_had_ended: bool) -> Self {
        let (escalated, survivors, refusals, unverified) = Default::default();
        Self { leader_had_ended, escalated, survivors, refusals, unverified }
    }

    /// Whether all of the tree was seen to be gone.
    pub fn is_complete(&self) -> bool {
        self.survivors.is_empty() && self.unverified.is_none()
    }
}

/// A process that a stop did not see end.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Survivor {
    /// Which process it is.
    pub id: ProcessId,
    /// What the last probe found: present or unknown.
    pub presence: Presence,
    /// Why the last `KILL` failed. Without one, the kernel took the signal and the process has not
    /// died of it yet, as happens in uninterruptible IO.
    pub error: Option<SignalError>,
}
