//! The only code that spawns a task or a thread, and that drops a join handle.
//!
//! Everything spawned here catches its own panics and reports being dropped before it ran, so its
//! join handle carries no information.
#![expect(clippy::disallowed_methods, reason = "every other spawn goes through this file")]

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{io, thread};

use exeunt_error_boundary::{BoxError, Failure, catch, describe_panic, escaped};
use parking_lot::Mutex;
use pin_project_lite::pin_project;
use tokio::runtime::{Handle, TryCurrentError};
use tokio::task::JoinHandle;

use crate::Cancelled;
use crate::contain::poll_caught;
use crate::outcome::Outcome;
use crate::work::Flag;

/// Runs `task`, or reports why there is none, and takes the result through `outcome`.
pub(crate) fn on_runtime<T, F, E>(
    runtime: Result<Handle, TryCurrentError>,
    task: Result<F, Failure>,
    outcome: Outcome<T>,
) -> Option<JoinHandle<()>>
where
    T: 'static,
    F: Future<Output = Result<T, E>> + Send + 'static,
    E: Into<BoxError>,
{
    let owned = OwnedTask::new(task, outcome);
    match runtime {
        Ok(runtime) => return Some(runtime.spawn(owned)),
        Err(none) => owned.refuse(Failure::new(none)),
    }
    None
}

/// As [`on_runtime`], on this thread's `LocalSet` or `LocalRuntime`.
#[cfg(feature = "local")]
pub(crate) fn on_local_set<T, F, E>(task: Result<F, Failure>, outcome: Outcome<T>)
where
    T: 'static,
    F: Future<Output = Result<T, E>> + 'static,
    E: Into<BoxError>,
{
    let owned = OwnedTask::new(task, outcome);
    // Only its panic shows that there is none, and that would drop the task as a shutdown does.
    match catch(|| drop(tokio::task::spawn_local(async {}))) {
        Ok(()) => drop(tokio::task::spawn_local(owned)),
        Err(refusal) => owned.refuse(as_error(refusal)),
    }
}

/// Boxed, because tokio's code for a task is compiled again for each type of closure.
type PoolJob = Box<dyn FnOnce(Result<(), Failure>) + Send>;

/// Calls `job` with `Ok` on the blocking pool, or else here with the reason that it cannot go there.
pub(crate) fn on_pool(runtime: Result<Handle, TryCurrentError>, job: PoolJob) {
    let runtime = match runtime {
        Ok(runtime) => runtime,
        Err(none) => return job(Err(Failure::new(none))),
    };
    // When no thread can start, tokio panics but leaves the closure queued. Taking the job back
    // keeps work that was reported as failed from running later.
    let queued = Arc::new(Mutex::new(Some(job)));
    let run = move |started| {
        let job = queued.lock().take();
        if let Some(job) = job {
            job(started);
        }
    };
    let on_pool = run.clone();
    if let Err(refusal) = catch(|| drop(runtime.spawn_blocking(move || on_pool(Ok(()))))) {
        run(Err(as_error(refusal)));
    }
}

/// Tokio panics when it has no thread or no `LocalSet` for the work. That is the work's error.
fn as_error(refusal: Failure) -> Failure {
    match refusal.into_panic().map(|payload| payload.downcast::<String>()) {
        Ok(Ok(message)) => Failure::new(*message),
        Ok(Err(other)) => Failure::new(String::from(describe_panic(&*other))),
        Err(error) => error,
    }
}

pub(crate) fn on_new_thread(label: &str, job: Box<dyn FnOnce() + Send>) -> io::Result<()> {
    // A NUL in a thread's name would panic.
    thread::Builder::new().name(escaped(label).to_string()).spawn(job).map(drop)
}

pin_project! {
    /// The future that the runtime polls: a task, followed by its handlers.
    struct OwnedTask<F, T> {
        #[pin]
        task: Option<F>,
        // Why the task never began.
        start_failure: Option<Failure>,
        outcome: Outcome<T>,
    }

    impl<F, T> PinnedDrop for OwnedTask<F, T> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            if this.task.is_some() {
                this.outcome.subject().clean_up(|| this.task.set(None));
            }
            if let Some(failure) = this.start_failure.take() {
                this.outcome.task_ended(Err(failure));
            }
        }
    }
}

impl<F, T> OwnedTask<F, T> {
    fn new(task: Result<F, Failure>, outcome: Outcome<T>) -> Self {
        match task {
            Ok(task) => Self { task: Some(task), start_failure: None, outcome },
            Err(panic) => Self { task: None, start_failure: Some(panic), outcome },
        }
    }

    /// Fails it without a poll. The factory's own panic, if there was one, is the more useful failure.
    fn refuse(mut self, why: Failure) {
        self.start_failure.get_or_insert(why);
    }
}

impl<T, F, E> Future for OwnedTask<F, T>
where
    F: Future<Output = Result<T, E>>,
    E: Into<BoxError>,
{
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut this = self.project();
        if let Some(failure) = this.start_failure.take() {
            this.outcome.task_ended(Err(failure));
        }
        if let Some(task) = this.task.as_mut().as_pin_mut() {
            let aborted = this.outcome.work().has(Flag::Aborted);
            let polled = if aborted { Poll::Pending } else { poll_caught(task, cx) };
            let result = match polled {
                Poll::Ready(result) => result,
                Poll::Pending => {
                    ready!(this.outcome.poll_aborted(cx));
                    Err(Failure::new(Cancelled))
                }
            };
            // What the task held is free again by the time a handler runs.
            this.outcome.subject().clean_up(|| this.task.set(None));
            this.outcome.task_ended(result);
        }
        this.outcome.poll_handlers(cx)
    }
}
