//! Ending a whole tree: send `TERM`, wait for the grace, send `KILL`, and verify that it is gone.
//!
//! [`schedule`] decides the next action, [`driver`] performs it, and [`batch`] sleeps in between.
//! This file has the public types.

mod batch;
mod driver;
mod schedule;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

pub(crate) use self::batch::Batch;
pub(crate) use self::driver::Stoppable;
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

    /// Sets the time between `TERM` and `KILL`.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Leaves alone each process for which `spare` is true, and all that descends from it.
    ///
    /// It is asked about every descendant each time the tree is scanned, so it can recognise one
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

    /// Whether another request can join this stop: it is running, or has left nothing to do.
    pub(crate) fn is_joinable(&self) -> bool {
        self.try_report().is_none_or(|report| report.is_complete())
    }

    /// Its task was aborted, or its runtime has shut down.
    pub(crate) fn cut_short(&self) -> StopReport {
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
    /// full; or the stop was cut short (`ECANCELED`); or a group whose id is a reaped leader's pid
    /// runs on, and may be an unrelated one (`ECHILD`).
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

/// One line, which names each survivor.
impl fmt::Display for StopReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let incomplete =
            self.unverified.map(|errno| format!("the tree cannot be seen in full: {errno}"));
        let faults: Vec<_> =
            self.survivors.iter().map(Survivor::to_string).chain(incomplete).collect();
        if faults.is_empty() {
            f.write_str("the whole tree is gone")
        } else {
            f.write_str(&faults.join("; "))
        }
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

impl fmt::Display for Survivor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.presence {
            Presence::Gone => write!(f, "process {} is gone", self.id.pid)?,
            Presence::Present => write!(f, "process {} is still there", self.id.pid)?,
            Presence::Unknown(errno) => {
                write!(f, "process {} cannot be probed: {errno}", self.id.pid)?
            }
        }
        self.error.as_ref().map_or(Ok(()), |error| write!(f, " ({error})"))
    }
}
