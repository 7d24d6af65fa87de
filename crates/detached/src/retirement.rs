//! Taking something out of service, in order and exactly once.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use exeunt_error_boundary::{BoxError, Failure};
use parking_lot::Mutex;
use tracing::Level;

use crate::log::Subject;
use crate::sequence::{Running, Step};
use crate::{Label, Owner, Runner};

/// The phases of a [`Retirement`], in the order that they run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Ask its work to stop.
    Cancel,
    /// Wait until that work has.
    WaitForIdle,
    /// Retire whatever it started.
    DrainDescendants,
    /// Save what must outlast it.
    Flush,
    /// Release what it holds.
    Dispose,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cancel => "cancel",
            Self::WaitForIdle => "wait for idle",
            Self::DrainDescendants => "drain descendants",
            Self::Flush => "flush",
            Self::Dispose => "dispose",
        })
    }
}

/// How to take one thing out of service.
///
/// Each phase has a time limit. One that fails, panics or runs out of time is logged and recorded,
/// and the rest run regardless. Phases are futures, as [a root's steps](crate::Root) are. A
/// retirement that is dropped without being asked for runs nothing.
///
/// ```
/// use std::sync::Arc;
/// use std::time::Duration;
/// use exeunt_detached::{Owner, Phase, Retirement};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// const LIMIT: Duration = Duration::from_secs(5);
///
/// let session = Arc::new(Owner::new("session"));
/// let retirement = Retirement::of_owner(session, LIMIT)
///     .phase(Phase::Flush, LIMIT, async { Err("the disk is full") });
///
/// let retired = retirement.retire().await;
/// assert_eq!(retired.failures()[0].0, Phase::Flush);
/// # }
/// ```
#[must_use = "a retirement runs nothing until `retire` is called"]
pub struct Retirement {
    label: Label,
    runner: Runner,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    phases: Vec<(Phase, Step)>,
    running: Option<Running<Retired>>,
}

#[derive(Debug, thiserror::Error)]
#[error("no runtime was left to finish the retirement")]
struct Interrupted;

impl Retirement {
    /// The retirement of `label`, with nothing to do in any phase.
    pub fn new(label: impl Into<Label>) -> Self {
        let label = label.into();
        Self { runner: Runner::new(label.clone()), label, state: Mutex::default() }
    }

    /// A retirement that begins by cancelling the work of `owner` and waiting `limit` for it.
    ///
    /// Work that is late is named in an [`Unfinished`](crate::Unfinished), and is not aborted.
    pub fn of_owner(owner: Arc<Owner>, limit: Duration) -> Self {
        let cancelled = Arc::clone(&owner);
        Self::new(owner.label().clone())
            .phase(Phase::Cancel, limit, async move {
                cancelled.cancel();
                Ok::<(), Failure>(())
            })
            // The join keeps the limit itself, so that its error can name the work that is late.
            .phase(Phase::WaitForIdle, Duration::MAX, async move { owner.join(limit).await })
    }

    /// Adds a step to `phase`. Steps of one phase run in the order added, each with its own limit.
    pub fn phase<E: Into<BoxError>>(
        mut self,
        phase: Phase,
        limit: Duration,
        step: impl Future<Output = Result<(), E>> + Send + 'static,
    ) -> Self {
        let step = Step::new(format!("{} {phase}", self.label).into(), limit, step);
        match self.state.get_mut() {
            State { phases, running: None } => phases.push((phase, step)),
            State { running: Some(_), .. } => step.skip(&self.label, "the retirement had begun"),
        }
        self
    }

    /// Starts the retirement unless it has started, and returns a future of its one report.
    ///
    /// It starts before this returns, and runs to its end whether or not anybody waits.
    pub fn retire(&self) -> impl Future<Output = Retired> + Send + use<> {
        let State { phases, running } = &mut *self.state.lock();
        let label = self.label.clone();
        let start = || Running::start(&self.runner, "retirement", run(label, mem::take(phases)));
        let report = running.get_or_insert_with(start).clone().report();
        async {
            let interrupted = || Retired([(Phase::Dispose, Failure::new(Interrupted))].into());
            report.await.unwrap_or_else(interrupted)
        }
    }
}

async fn run(label: Label, mut phases: Vec<(Phase, Step)>) -> Retired {
    phases.sort_by_key(|&(phase, _)| phase);
    let mut failures = Vec::new();
    for (phase, step) in phases {
        if let Err(failure) = step.run(&label).await {
            failures.push((phase, failure));
        }
    }
    let subject = Subject::new(&label);
    match failures.len() {
        0 => subject.log(Level::INFO, format_args!(" retired")),
        failed => subject.log(Level::INFO, format_args!(" retired (failed steps {failed})")),
    }
    Retired(failures.into())
}

impl fmt::Debug for Retirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retirement").field("label", &self.label).finish_non_exhaustive()
    }
}

/// How a retirement went. Everyone who asked for it gets the same report.
#[derive(Debug, Clone)]
pub struct Retired(Arc<[(Phase, Failure)]>);

impl Retired {
    /// Whether every phase succeeded.
    pub fn is_clean(&self) -> bool {
        self.0.is_empty()
    }

    /// What failed, in order. Each has been logged. A late step gives [`TimedOut`](crate::TimedOut).
    ///
    /// A retirement that lost its runtime reports one failure, of [`Phase::Dispose`].
    pub fn failures(&self) -> &[(Phase, Failure)] {
        &self.0
    }
}
