//! The start-up and exit of a process.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use exeunt_error_boundary::{BoxError, Failure};
use parking_lot::Mutex;
use tracing::Level;

use crate::guarded::with_timeout;
use crate::log::Subject;
use crate::sequence::{Running, Step};
use crate::{Label, Runner, TimedOut};

/// The start-up and exit of a process, in steps that are each guarded alone.
///
/// A step that fails, panics or outlasts its limit is logged once at ERROR, and the next one runs.
/// Steps are futures and need no thread. A limit cannot interrupt a future that blocks, so make a
/// sync step with [`on_thread`](crate::on_thread). The runtime must have timers enabled.
///
/// ```
/// use std::io::{self, Write};
/// use std::time::Duration;
/// use exeunt_detached::{Root, on_thread};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> std::process::ExitCode {
/// const LIMIT: Duration = Duration::from_secs(5);
///
/// let root = Root::start("greeter");
/// root.on_flush("stdout", LIMIT, on_thread("stdout", || io::stdout().flush()));
/// let status = match root.step("greet", LIMIT, async { write!(io::stdout(), "hello") }).await {
///     Ok(()) => 0,
///     Err(_) => 1,
/// };
/// root.exit(status).await.into()
/// # }
/// ```
#[derive(Clone)]
pub struct Root(Arc<Shared>);

struct Shared {
    label: Label,
    state: Mutex<State>,
}

struct State {
    plan: Plan,
    exit: Option<Running<Exit>>,
    bad_flush_status: u8,
}

#[derive(Default)]
struct Plan {
    steps: Vec<Step>,
    flushes: Vec<Step>,
}

impl Root {
    /// Logs at INFO that `label` has started. This needs no runtime.
    pub fn start(label: impl Into<Label>) -> Self {
        let label = label.into();
        Subject::new(&label).log(Level::INFO, format_args!(" started"));
        let state = State { plan: Plan::default(), exit: None, bad_flush_status: 1 };
        Self(Arc::new(Shared { label, state: Mutex::new(state) }))
    }

    /// Sets the status that a bad flush gives the process. It is 1 by default.
    #[must_use]
    pub fn bad_flush_status(self, status: u8) -> Self {
        self.0.state.lock().bad_flush_status = status;
        self
    }

    /// Runs a step of start-up now. A failure has been logged, and a late step gives [`TimedOut`].
    pub async fn step<T, E: Into<BoxError>>(
        &self,
        label: impl Into<Label>,
        limit: Duration,
        step: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Failure> {
        with_timeout(Subject::new(&label.into()).of(&self.0.label), limit, step).await
    }

    /// Adds a step to the exit. Steps run in the order added, and do not change the status.
    ///
    /// Once the exit has begun it is too late, and the step is dropped with a warning.
    pub fn on_exit<E: Into<BoxError>>(
        &self,
        label: impl Into<Label>,
        limit: Duration,
        step: impl Future<Output = Result<(), E>> + Send + 'static,
    ) {
        self.add(Step::new(label.into(), limit, step), |plan| &mut plan.steps);
    }

    /// Like [`on_exit`](Self::on_exit), for a step that saves something.
    ///
    /// Flushes run after all the other steps, and a bad one shows in the status.
    pub fn on_flush<E: Into<BoxError>>(
        &self,
        label: impl Into<Label>,
        limit: Duration,
        flush: impl Future<Output = Result<(), E>> + Send + 'static,
    ) {
        self.add(Step::new(label.into(), limit, flush), |plan| &mut plan.flushes);
    }

    /// Runs the exit steps and the flushes, logs the exit at INFO, and says what to exit with.
    ///
    /// The first request decides the status and starts the steps, which then run even if it stops
    /// waiting. Any later request waits for the same steps and gets the same answer. This does not
    /// end the process: return the answer from `main`.
    pub async fn exit(&self, status: u8) -> Exit {
        let (running, if_bad) = {
            let mut state = self.0.state.lock();
            let (plan, if_bad) = (mem::take(&mut state.plan), state.bad_flush_status);
            let label = self.0.label.clone();
            let runner = Runner::new(label.clone());
            let start = || Running::start(&runner, "exit", plan.run(label, status, if_bad));
            (state.exit.get_or_insert_with(start).clone(), if_bad)
        };
        running.report().await.unwrap_or(Exit { status: if_bad, flush: Flush::Failed })
    }

    fn add(&self, step: Step, list: impl FnOnce(&mut Plan) -> &mut Vec<Step>) {
        let mut state = self.0.state.lock();
        if state.exit.is_none() {
            return list(&mut state.plan).push(step);
        }
        drop(state);
        step.skip(&self.0.label, "the exit had begun");
    }
}

impl Plan {
    async fn run(self, label: Label, requested: u8, if_bad: u8) -> Exit {
        let mut failed_steps = 0;
        for step in self.steps {
            failed_steps += usize::from(step.run(&label).await.is_err());
        }
        let mut flush = Flush::Ok;
        for step in self.flushes {
            flush = flush.max(Flush::of(step.run(&label).await));
        }

        let status = if flush == Flush::Ok { requested } else { if_bad };
        let subject = Subject::new(&label);
        if (failed_steps, flush) == (0, Flush::Ok) {
            subject.log(Level::INFO, format_args!(" exited with status {status}"));
        } else {
            let details =
                format!("asked for {requested}, failed steps {failed_steps}, flush {flush}");
            subject.log(Level::INFO, format_args!(" exited with status {status} ({details})"));
        }
        Exit { status, flush }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let Plan { steps, flushes } = mem::take(&mut self.state.get_mut().plan);
        for step in steps.into_iter().chain(flushes) {
            step.skip(&self.label, "nothing asked for the exit");
        }
    }
}

impl fmt::Debug for Root {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Root").field("label", &self.0.label).finish_non_exhaustive()
    }
}

/// How a root's exit went. It converts into the [`ExitCode`] for `main` to return.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use = "the process should exit with this"]
pub struct Exit {
    status: u8,
    flush: Flush,
}

impl Exit {
    /// The status first asked for, or [the one for a bad flush](Root::bad_flush_status).
    pub fn status(self) -> u8 {
        self.status
    }

    /// How the worst of the flushes ended.
    pub fn flush(self) -> Flush {
        self.flush
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        exit.status.into()
    }
}

/// How a flush ended, from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flush {
    /// It finished, or there was none.
    Ok,
    /// It ran out of time, so what it saved is unknown.
    TimedOut,
    /// It returned an error or panicked.
    Failed,
}

impl Flush {
    fn of(result: Result<(), Failure>) -> Self {
        match result {
            Ok(()) => Self::Ok,
            Err(failure) if failure.downcast_ref::<TimedOut>().is_some() => Self::TimedOut,
            Err(_) => Self::Failed,
        }
    }
}

impl fmt::Display for Flush {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ok => "ok",
            Self::TimedOut => "timed out",
            Self::Failed => "failed",
        })
    }
}
