//! What roots and retirements share: steps that run once, however many callers ask.

use std::convert::Infallible;
use std::time::Duration;

use exeunt_error_boundary::{BoxError, Failure};
use tokio::sync::watch;
use tracing::{Instrument, Level};

use crate::contain::{BoxFuture, boxed};
use crate::guarded::with_timeout;
use crate::log::Subject;
use crate::{Label, Runner};

/// A step that has not begun. Dropping it is safe even if its future's destructor panics.
pub(crate) struct Step {
    label: Label,
    limit: Duration,
    /// Taken when the step runs.
    future: Option<BoxFuture<()>>,
}

impl Step {
    pub(crate) fn new<E: Into<BoxError>>(
        label: Label,
        limit: Duration,
        future: impl Future<Output = Result<(), E>> + Send + 'static,
    ) -> Self {
        Self { label, limit, future: Some(boxed(future)) }
    }

    pub(crate) async fn run(mut self, owner: &str) -> Result<(), Failure> {
        let Some(future) = self.future.take() else { return Ok(()) };
        with_timeout(Subject::new(&self.label).of(owner), self.limit, future).await
    }

    pub(crate) fn skip(self, owner: &str, why: &str) {
        Subject::new(&self.label).of(owner).log(Level::WARN, format_args!(" did not run: {why}"));
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        // Steps are dropped together, and a second panic while the first unwinds would abort.
        Subject::new(&self.label).clean_up(|| self.future = None);
    }
}

/// A sequence under way, and its report once it has one.
#[derive(Clone)]
pub(crate) struct Running<R>(watch::Receiver<Option<R>>);

impl<R: Clone + Send + Sync + 'static> Running<R> {
    /// Starts `sequence` as a task, so that it goes on even if every caller stops waiting.
    ///
    /// `runner` must be the sequence's own, because its steps usually cancel and join an owner.
    pub(crate) fn start(
        runner: &Runner,
        label: &'static str,
        sequence: impl Future<Output = R> + Send + 'static,
    ) -> Self {
        let (done, report) = watch::channel(None);
        let sequence = sequence.in_current_span();
        runner.run_detached(label, |_| async move {
            done.send_replace(Some(sequence.await));
            Ok::<(), Infallible>(())
        });
        Self(report)
    }

    /// The report, or `None` if the runtime shut down under the sequence.
    pub(crate) async fn report(mut self) -> Option<R> {
        self.0.wait_for(Option::is_some).await.ok()?.clone()
    }
}
