//! Running many stops together, so that they share each reading of the process table.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use std::{io, mem, thread};

use exeunt_detached::{BoxError, Runner};
use tokio::sync::watch;

use super::driver::{Progress, Stop, Stoppable};
use super::{StopOptions, StopReport, Stopping};
use crate::SignalError;
use crate::table::LazyTable;

#[derive(Default)]
pub(crate) struct Batch {
    /// The process table for each stop's first scan.
    snapshot: LazyTable,
    stops: Vec<(Stop, watch::Sender<Option<StopReport>>)>,
}

impl Batch {
    /// Sends the first signal. The rest waits for [`run`](Self::run).
    pub(crate) fn begin(
        &mut self,
        tree: Arc<dyn Stoppable>,
        options: StopOptions,
    ) -> Result<Stopping, SignalError> {
        let mut stop = Stop::new(tree, options, &self.snapshot);
        stop.term_leader()?;
        Ok(self.add(stop))
    }

    /// Adds a stop that sends `KILL` without a `TERM` first.
    pub(crate) fn begin_by_force(&mut self, tree: Arc<dyn Stoppable>) -> Stopping {
        let options = StopOptions::new().grace(Duration::ZERO);
        self.add(Stop::new(tree, options, &self.snapshot).without_term())
    }

    fn add(&mut self, stop: Stop) -> Stopping {
        let (publish, report) = watch::channel(None);
        let leader_had_ended = stop.leader_had_ended();
        self.stops.push((stop, publish));
        Stopping { leader_had_ended, report }
    }

    /// Runs the stops as a task. It ignores cancellation, since a stop is bounded and must not be
    /// left half done.
    pub(crate) fn run(mut self, runner: &Runner) {
        if self.stops.is_empty() {
            return;
        }
        runner.run_detached("stop a process tree", |_| async move {
            while let Some(pause) = self.advance() {
                tokio::time::sleep(pause).await;
            }
            Ok::<(), Infallible>(())
        });
    }

    /// For a destructor, whose runtime or whole process may be about to end: the first round is
    /// made before this returns, and the others, followed by `then`, on a thread.
    pub(crate) fn run_without_runtime<E: Into<BoxError>>(
        mut self,
        runner: &Runner,
        then: impl FnOnce() -> Result<(), E> + Send + 'static,
    ) -> io::Result<()> {
        let pause = self.advance().unwrap_or_default();
        let rest = runner.run_thread("stop a dropped process tree", move |_| {
            thread::sleep(pause);
            self.run_blocking();
            then()
        });
        rest.map(drop)
    }

    /// Runs the stops to their end on this thread.
    pub(crate) fn run_blocking(mut self) {
        while let Some(pause) = self.advance() {
            thread::sleep(pause);
        }
    }

    /// Returns the pause before the next call, or `None` once every stop is over.
    fn advance(&mut self) -> Option<Duration> {
        drop(mem::take(&mut self.snapshot));
        let mut shortest = Duration::MAX;
        let mut due = mem::take(&mut self.stops);
        while !due.is_empty() {
            let snapshot = LazyTable::default();
            for (mut stop, publish) in mem::take(&mut due) {
                match stop.advance(&snapshot) {
                    Progress::Again => due.push((stop, publish)),
                    Progress::Pause(pause) => {
                        shortest = shortest.min(pause);
                        self.stops.push((stop, publish));
                    }
                    Progress::Done(report) => {
                        // Dropped first, so that its descriptors are closed when a waiter gets the
                        // report.
                        drop(stop);
                        publish.send_replace(Some(report));
                    }
                }
            }
        }
        (!self.stops.is_empty()).then_some(shortest)
    }
}
