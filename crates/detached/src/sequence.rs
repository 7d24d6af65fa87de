//! What roots and retirements share: steps that run once, however many callers ask.

use std::convert::Infallible;
use std::time::Duration;

use exeunt_error_boundary::{BoxError, Failure};
use tokio::sync::watch;
use tracing::Level;

use crate::contain::{BoxFuture, boxed};
use crate::guarded::limited;
use crate::log::Subject;
use crate::{Label, Owner};

/// A step that has not begun.
pub(crate) struct Step {
    label: Label,
    limit: Duration,
    future: BoxFuture<()>,
}

impl Step {
    pub(crate) fn new<E: Into<BoxError>>(
        label: Label,
        limit: Duration,
        future: impl Future<Output = Result<(), E>> + Send + 'static,
    ) -> Self {
        Self { label, limit, future: boxed(future) }
    }

    pub(crate) async fn run(self, owner: &str) -> Result<(), Failure> {
        let subject = Subject { owner: Some(owner), ..Subject::new(&self.label) };
        limited(subject, self.limit, self.future).await
    }

    pub(crate) fn skip(self, owner: &str, why: &str) {
        let subject = Subject { owner: Some(owner), ..Subject::new(&self.label) };
        subject.say(Level::WARN, format_args!(" did not run: {why}"));
        subject.clean_up(|| drop(self.future));
    }
}

/// A sequence under way, and its report once it has one.
#[derive(Clone)]
pub(crate) struct Running<R>(watch::Receiver<Option<R>>);

impl<R: Clone + Send + Sync + 'static> Running<R> {
    /// Starts `sequence` as a task, so that it goes on even if every caller stops waiting.
    ///
    /// It gets an owner of its own, because its steps usually cancel and join the caller's.
    pub(crate) fn start(
        label: &'static str,
        owner: Label,
        sequence: impl Future<Output = R> + Send + 'static,
    ) -> Self {
        let (done, report) = watch::channel(None);
        let owner = Owner::new(owner);
        owner.runner().run_detached(label, |_| async move {
            done.send_replace(Some(sequence.await));
            // Held to the end, so that a runtime which shuts down first is not taken to be obeying
            // a cancellation, and earns a warning.
            drop(owner);
            Ok::<(), Infallible>(())
        });
        Self(report)
    }

    /// The report, or `None` if the runtime shut down under the sequence.
    pub(crate) async fn report(mut self) -> Option<R> {
        self.0.wait_for(Option::is_some).await.ok()?.clone()
    }
}
