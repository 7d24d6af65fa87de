//! Running stops in step, so that a thousand of them read the process table as often as one.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use std::{io, mem, thread};

use exeunt_detached::{BoxError, Runner};
use tokio::sync::watch;

use super::driver::{Progress, Stop, Subject};
use super::{StopOptions, StopReport, Stopping};
use crate::SignalError;
use crate::table::Reading;

#[derive(Default)]
pub(crate) struct Batch {
    /// What the stops begin from.
    reading: Reading,
    stops: Vec<(Stop, watch::Sender<Option<StopReport>>)>,
}

impl Batch {
    /// Sends the first signal. The rest waits for [`run`](Self::run).
    pub(crate) fn begin(
        &mut self,
        subject: Arc<dyn Subject>,
        options: StopOptions,
    ) -> Result<Stopping, SignalError> {
        let mut stop = Stop::new(subject, options, &self.reading);
        stop.ask_leader()?;
        Ok(self.add(stop))
    }

    /// Adds a stop that kills without asking first.
    pub(crate) fn begin_by_force(&mut self, subject: Arc<dyn Subject>) {
        let options = StopOptions::new().grace(Duration::ZERO);
        self.add(Stop::new(subject, options, &self.reading).without_asking());
    }

    fn add(&mut self, stop: Stop) -> Stopping {
        let (publish, report) = watch::channel(None);
        let leader_had_ended = stop.leader_had_ended();
        self.stops.push((stop, publish));
        Stopping { leader_had_ended, report }
    }

    /// A stop is bounded, and half of one helps nobody, so this does not heed a cancellation.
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
        let mut next = self.advance();
        let rest = runner.run_thread("see a dropped process tree off", move |_| {
            while let Some(pause) = next {
                thread::sleep(pause);
                next = self.advance();
            }
            then()
        });
        rest.map(drop)
    }

    /// Returns the pause before the next call, or `None` once every stop is over.
    fn advance(&mut self) -> Option<Duration> {
        drop(mem::take(&mut self.reading));
        let mut shortest = Duration::MAX;
        let mut due = mem::take(&mut self.stops);
        while !due.is_empty() {
            let reading = Reading::default();
            for (mut stop, publish) in mem::take(&mut due) {
                match stop.advance(&reading) {
                    Progress::Again => due.push((stop, publish)),
                    Progress::Pause(pause) => {
                        shortest = shortest.min(pause);
                        self.stops.push((stop, publish));
                    }
                    Progress::Done(report) => {
                        // Whoever hears of the end may count on the descriptors being closed.
                        drop(stop);
                        publish.send_replace(Some(report));
                    }
                }
            }
        }
        (!self.stops.is_empty()).then_some(shortest)
    }
}
