//! The ways to start owned work.

use std::sync::Arc;
use std::{fmt, io};

use exeunt_error_boundary::{BoxError, Failure, catch};
use tokio::runtime::{Handle, TryCurrentError};

use crate::contain::attempt;
use crate::landing;
use crate::outcome::Outcome;
use crate::registry::Registry;
use crate::work::{FinishGuard, LogContext};
use crate::{Cancel, Handlers, Label, Work};

pub(crate) type Notifier = dyn Fn(&str, &Failure) + Send + Sync;

/// Starts work for an [`Owner`](crate::Owner). Cloning one costs a reference count.
///
/// Work runs on the current tokio runtime, or else on the one that the owner was made in. With
/// neither, it fails like any other work; nothing here panics.
#[derive(Clone)]
pub struct Runner(Arc<Settings>);

#[derive(Clone)]
struct Settings {
    registry: Arc<Registry>,
    log_context: Arc<LogContext>,
    /// The runtime that the owner was made in, for work started from outside any.
    fallback: Option<Handle>,
    notifier: Option<Arc<Notifier>>,
}

impl Runner {
    /// A runner with an empty registry of its own.
    pub(crate) fn new(owner: Label) -> Self {
        Self(Arc::new(Settings {
            registry: Arc::default(),
            log_context: Arc::new(LogContext { owner, context: None }),
            fallback: Handle::try_current().ok(),
            notifier: None,
        }))
    }

    /// A runner for the same owner whose log lines also carry `context`, such as a worker's id.
    #[must_use]
    pub fn with_context(&self, context: impl Into<Label>) -> Self {
        let log_context = LogContext { owner: self.owner().clone(), context: Some(context.into()) };
        Self(Arc::new(Settings { log_context: Arc::new(log_context), ..Settings::clone(&self.0) }))
    }

    /// A runner for the same owner that tells the user when work without handlers fails.
    ///
    /// `notify` gets the label and the failure, after the log has. It is not called for a
    /// cancellation, nor for [`run_owned`](Self::run_owned), which has `on_error`.
    #[must_use]
    pub fn with_notifier(&self, notify: impl Fn(&str, &Failure) + Send + Sync + 'static) -> Self {
        Self(Arc::new(Settings { notifier: Some(Arc::new(notify)), ..Settings::clone(&self.0) }))
    }

    /// Whether the owner has been cancelled, aborted or dropped. That is never taken back.
    pub fn is_cancelled(&self) -> bool {
        self.0.registry.is_cancelled()
    }

    /// Completes once the owner [is cancelled](Self::is_cancelled). Safe to use in `select!`.
    pub async fn cancelled(&self) {
        self.0.registry.cancelled().await;
    }

    /// Starts work whose result nobody consumes.
    ///
    /// `factory` runs before this returns, and a panic in it is the work's own failure. A failure is
    /// logged once at ERROR and given to the [notifier](Self::with_notifier). A cancellation is
    /// only a DEBUG line.
    pub fn run_detached<F, E>(
        &self,
        label: impl Into<Label>,
        factory: impl FnOnce(Cancel) -> F,
    ) -> Work
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<BoxError>,
    {
        self.start(self.detached_outcome(self.register(label)), factory)
    }

    /// Starts work whose outcome goes to `handlers`. See [`Handlers`] for which of them runs.
    ///
    /// `factory` runs before this returns, so whatever it takes (a draft, a latch, a snapshot) is
    /// taken at once. A panic in it is the work's own failure. The handlers run on the work's task,
    /// and so not inside this call, unless there is no running runtime to give it one.
    pub fn run_owned<T, F, E>(
        &self,
        label: impl Into<Label>,
        factory: impl FnOnce(Cancel) -> F,
        handlers: Handlers<T>,
    ) -> Work
    where
        T: 'static,
        F: Future<Output = Result<T, E>> + Send + 'static,
        E: Into<BoxError>,
    {
        self.start(Outcome::new(self.register(label), handlers), factory)
    }

    /// Like [`run_detached`](Self::run_detached), for short blocking work on the runtime's pool.
    ///
    /// Dropping the runtime waits for such work. Give a long wait [a thread](Self::run_thread).
    pub fn run_blocking<E: Into<BoxError>>(
        &self,
        label: impl Into<Label>,
        job: impl FnOnce(Cancel) -> Result<(), E> + Send + 'static,
    ) -> Work {
        let outcome = self.detached_outcome(self.register(label));
        let work = outcome.work().clone();
        let cancel = Cancel(work.clone());
        let job = |started: Result<(), Failure>| {
            outcome.settle_in_place(started.and_then(|()| attempt(|| job(cancel))));
        };
        landing::on_pool(self.or_fallback(Handle::try_current()), Box::new(job));
        work
    }

    /// Like [`run_detached`](Self::run_detached), on a new thread. It needs no runtime.
    ///
    /// # Errors
    /// If the thread cannot start. Then `job` has not run, and nothing has been logged.
    pub fn run_thread<E: Into<BoxError>>(
        &self,
        label: impl Into<Label>,
        job: impl FnOnce(Cancel) -> Result<(), E> + Send + 'static,
    ) -> io::Result<Work> {
        let (runner, guard) = (self.clone(), self.register(label));
        let work = guard.work.clone();
        let cancel = Cancel(work.clone());
        let job = move || runner.detached_outcome(guard).settle_in_place(attempt(|| job(cancel)));
        landing::on_new_thread(work.label(), Box::new(job))?;
        Ok(work)
    }

    pub(crate) fn register(&self, label: impl Into<Label>) -> FinishGuard {
        FinishGuard::new(self.0.registry.register(label.into(), &self.0.log_context))
    }

    pub(crate) fn start<T, F, E>(
        &self,
        outcome: Outcome<T>,
        factory: impl FnOnce(Cancel) -> F,
    ) -> Work
    where
        T: 'static,
        F: Future<Output = Result<T, E>> + Send + 'static,
        E: Into<BoxError>,
    {
        let cancel = Cancel(outcome.work().clone());
        let work = outcome.work().clone();
        let current = Handle::try_current();
        let fallback = self.0.fallback.as_ref().filter(|_| current.is_err());
        let task = catch(|| {
            // The factory may make a timer or a socket, and those need a runtime's context.
            let context = fallback.map(Handle::enter);
            let task = factory(cancel);
            drop(context);
            task
        });
        work.with_join_handle(landing::on_runtime(self.or_fallback(current), task, outcome))
    }

    fn or_fallback(
        &self,
        current: Result<Handle, TryCurrentError>,
    ) -> Result<Handle, TryCurrentError> {
        current.or_else(|none| self.0.fallback.clone().ok_or(none))
    }

    /// The outcome of work that has no handlers of its own.
    pub(crate) fn detached_outcome(&self, guard: FinishGuard) -> Outcome<()> {
        let mut handlers = Handlers::on_result(|()| ());
        if let Some(notify) = self.notifier() {
            let work = guard.work.clone();
            handlers = handlers.on_error(move |failure| notify(work.label(), &failure));
        }
        Outcome::new(guard, handlers)
    }

    pub(crate) fn notifier(&self) -> Option<Arc<Notifier>> {
        self.0.notifier.clone()
    }

    pub(crate) fn registry(&self) -> &Registry {
        &self.0.registry
    }

    pub(crate) fn owner(&self) -> &Label {
        &self.0.log_context.owner
    }
}

impl fmt::Debug for Runner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runner")
            .field("owner", self.owner())
            .field("context", &self.0.log_context.context)
            .finish_non_exhaustive()
    }
}
