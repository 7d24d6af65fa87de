//! Which handler an outcome goes to. The table on [`Handlers`] is this file's specification.

use std::mem;
use std::task::{Context, Poll, Waker, ready};

use exeunt_error_boundary::{Failure, catch};
use tracing::Level;

use crate::contain::{BoxFuture, poll_caught};
use crate::handlers::Callback;
use crate::handlers::sealed::Answer;
use crate::log::Subject;
use crate::work::{FinishGuard, Flag};
use crate::{Cancelled, Handlers, Work, is_cancellation};

/// The state machine that takes a task's result through its handlers.
///
/// Dropping it runs whichever handlers are still due.
pub(crate) struct Outcome<T> {
    handlers: Handlers<T>,
    stage: Stage,
    /// Whether the task's failure is logged here, and not left to `on_error`.
    logs_failure: bool,
    /// Last, so that the work is finished only when everything it held has been released.
    guard: FinishGuard,
}

enum Stage {
    Task,
    /// An async predicate is judging the task's error.
    Predicate(BoxFuture<bool>, Failure),
    Handler(BoxFuture<()>, Handler),
    Done,
}

#[derive(Clone, Copy)]
enum Handler {
    Result,
    Cancel,
    Error,
}

#[derive(Debug, thiserror::Error)]
#[error("it had to wait, and no runtime is running")]
struct NoRuntime;

impl<T> Outcome<T> {
    pub(crate) fn new(guard: FinishGuard, handlers: Handlers<T>) -> Self {
        Self { handlers, stage: Stage::Task, logs_failure: true, guard }
    }

    /// For handlers that see to it themselves that a failure is reported.
    pub(crate) fn unlogged(guard: FinishGuard, handlers: Handlers<T>) -> Self {
        Self { handlers, stage: Stage::Task, logs_failure: false, guard }
    }

    pub(crate) fn subject(&self) -> Subject<'_> {
        self.guard.subject()
    }

    pub(crate) fn work(&self) -> &Work {
        &self.guard.work
    }

    pub(crate) fn poll_aborted(&mut self, cx: &Context<'_>) -> Poll<()> {
        self.guard.poll_aborted(cx)
    }

    /// Runs the handlers for `result` on the calling thread, where they cannot await.
    pub(crate) fn settle_in_place(mut self, result: Result<T, Failure>) {
        self.task_ended(result);
    }

    pub(crate) fn task_ended(&mut self, result: Result<T, Failure>) {
        self.stage = Stage::Done;
        match result {
            Ok(value) => self.call(Handler::Result, |all| all.on_result.take(), value),
            Err(panic) if panic.is_panic() => self.failed(panic),
            Err(error) if is_cancellation(&error) => self.cancelled(&error),
            Err(error) => self.ask_predicate(error),
        }
    }

    fn predicate_ended(&mut self, verdict: Result<bool, Failure>, error: Failure) {
        match verdict {
            Ok(true) => self.cancelled(&error),
            Ok(false) => self.failed(error),
            Err(failure) => {
                self.subject().handler_failed("is_cancellation", &failure);
                self.failed(error);
            }
        }
    }

    fn handler_ended(&mut self, handler: Handler, result: Result<(), Failure>) {
        let Err(failure) = result else { return };
        match handler {
            // The result was lost, so this is a failure even if the error is a cancellation.
            Handler::Result => self.failed(failure),
            Handler::Cancel => self.subject().handler_failed("on_cancel", &failure),
            Handler::Error => self.subject().handler_failed("on_error", &failure),
        }
    }

    fn cancelled(&mut self, cause: &Failure) {
        self.subject().cancelled(cause);
        self.call(Handler::Cancel, |all| all.on_cancel.take(), ());
    }

    fn failed(&mut self, failure: Failure) {
        if self.logs_failure {
            self.subject().failed(&failure);
        }
        self.call(Handler::Error, |all| all.on_error.take(), failure);
    }

    fn ask_predicate(&mut self, error: Failure) {
        let Some(predicate) = self.handlers.is_cancellation.take() else {
            return self.failed(error);
        };
        match catch(|| predicate(&error)) {
            Ok(Answer::Later(future)) => self.stage = Stage::Predicate(future, error),
            Ok(Answer::Now(verdict)) => self.predicate_ended(verdict, error),
            Err(panic) => self.predicate_ended(Err(panic), error),
        }
    }

    fn call<In>(
        &mut self,
        handler: Handler,
        take: impl FnOnce(&mut Handlers<T>) -> Option<Callback<In>>,
        input: In,
    ) {
        let Some(mut callback) = take(&mut self.handlers) else { return };
        match catch(|| callback(input)) {
            Ok(Answer::Later(future)) => self.stage = Stage::Handler(future, handler),
            Ok(Answer::Now(result)) => self.handler_ended(handler, result),
            Err(panic) => self.handler_ended(handler, Err(panic)),
        }
    }

    /// Drives async callbacks until none is left.
    pub(crate) fn poll_handlers(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        loop {
            let result = match &mut self.stage {
                Stage::Task | Stage::Done => return Poll::Ready(()),
                Stage::Predicate(future, _) => ready!(poll_caught(future.as_mut(), cx)),
                Stage::Handler(future, _) => {
                    ready!(poll_caught(future.as_mut(), cx)).map(|()| true)
                }
            };
            self.callback_ended(result);
        }
    }

    /// Moves on from the async callback in progress. Only a predicate's `bool` means anything.
    fn callback_ended(&mut self, result: Result<bool, Failure>) {
        match mem::replace(&mut self.stage, Stage::Done) {
            Stage::Task | Stage::Done => {}
            Stage::Predicate(future, error) => {
                self.release(future);
                self.predicate_ended(result, error);
            }
            Stage::Handler(future, handler) => {
                self.release(future);
                self.handler_ended(handler, result.map(drop));
            }
        }
    }

    fn release(&self, value: impl Sized) {
        self.subject().clean_up(|| drop(value));
    }

    /// The runtime dropped the task before it ended.
    #[cold]
    fn shut_down(&mut self) {
        if !self.work().has(Flag::Cancelled) {
            let rest = format_args!(" had not finished when its runtime shut down");
            self.subject().log(Level::WARN, rest);
        }
        self.task_ended(Err(Failure::new(Cancelled)));
    }
}

impl<T> Drop for Outcome<T> {
    fn drop(&mut self) {
        if let Stage::Task = self.stage {
            self.shut_down();
        }
        while self.poll_handlers(&mut Context::from_waker(Waker::noop())).is_pending() {
            self.callback_ended(Err(Failure::new(NoRuntime)));
        }

        // One at a time: a second panic while the first unwinds would abort the process.
        let Self { handlers, guard, .. } = self;
        let subject = guard.subject();
        subject.clean_up(|| handlers.on_result = None);
        subject.clean_up(|| handlers.on_cancel = None);
        subject.clean_up(|| handlers.on_error = None);
        subject.clean_up(|| handlers.is_cancellation = None);
    }
}
