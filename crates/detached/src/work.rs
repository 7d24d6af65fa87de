//! One piece of work, as its owner and its starter see it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use crate::Label;
use crate::log::{StartSpan, Subject};

/// A flag on a piece of work. Once set, it is never cleared.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Flag {
    Cancelled = 1,
    Aborted = 2,
    Finished = 4,
    /// Somebody has waited for a flag. Until then, setting one skips the notification.
    Watched = 8,
}

/// A handle on one piece of work.
///
/// It is not a join handle. The outcome is handled whatever becomes of this, so it may be dropped.
pub struct Work {
    record: Arc<Record>,
    /// Never awaited. A starter that keeps its handle then frees the task's memory itself, and does
    /// not contend for its allocator's lock with the thread that ran the task.
    _task: Option<JoinHandle<()>>,
}

struct Record {
    label: Label,
    log_context: Arc<LogContext>,
    flags: AtomicU8,
    flag_set: Notify,
    /// Wakes the task so that it notices an abort.
    waker: Mutex<Option<Waker>>,
}

/// The fields that one runner adds to each log line.
pub(crate) struct LogContext {
    pub(crate) owner: Label,
    pub(crate) context: Option<Label>,
}

impl Work {
    /// New work. It reuses the record of `finished` if no other handle on that is left.
    pub(crate) fn new(label: Label, log_context: &Arc<LogContext>, finished: Option<Self>) -> Self {
        if let Some(mut work) = finished
            && let Some(record) = Arc::get_mut(&mut work.record)
            && Arc::ptr_eq(&record.log_context, log_context)
        {
            (record.label, record.flags) = (label, AtomicU8::new(0));
            return work;
        }
        let (flags, flag_set, waker) = Default::default();
        let record = Arc::new(Record {
            label,
            log_context: Arc::clone(log_context),
            flags,
            flag_set,
            waker,
        });
        Self { record, _task: None }
    }

    pub(crate) fn with_join_handle(self, task: Option<JoinHandle<()>>) -> Self {
        Self { _task: task, ..self }
    }

    /// The label that the work was started with.
    pub fn label(&self) -> &str {
        &self.record.label
    }

    /// Asks the work to stop, through its [`Cancel`](crate::Cancel).
    pub fn cancel(&self) {
        self.set_flag(Flag::Cancelled);
    }

    /// Cancels the work, and drops its future instead of polling it again.
    ///
    /// That counts as a cancellation, so `on_cancel` runs. A handler that has begun is left to
    /// finish. A thread or blocking work cannot be dropped, and is only cancelled.
    pub fn abort(&self) {
        self.set_flag(Flag::Aborted);
        self.cancel();
        let waker = self.record.waker.lock().take();
        if let Some(waker) = waker {
            waker.wake();
        }
    }

    /// Whether the work has ended and its handlers have returned.
    pub fn is_finished(&self) -> bool {
        self.has(Flag::Finished)
    }

    /// Completes once the work [is finished](Self::is_finished). Safe to use in `select!`.
    pub async fn finished(&self) {
        self.wait_for(Flag::Finished).await;
    }

    pub(crate) fn subject(&self) -> Subject<'_> {
        let LogContext { owner, context } = &*self.record.log_context;
        Subject { context: context.as_deref(), ..Subject::new(self.label()).of(owner) }
    }

    pub(crate) fn has(&self, flag: Flag) -> bool {
        self.record.flags.load(SeqCst) & flag as u8 != 0
    }

    fn set_flag(&self, flag: Flag) {
        if self.record.flags.fetch_or(flag as u8, SeqCst) & Flag::Watched as u8 != 0 {
            self.record.flag_set.notify_waiters();
        }
    }

    pub(crate) async fn wait_for(&self, flag: Flag) {
        while !self.has(flag) {
            // A `Notified` receives `notify_waiters` from its creation, so no flag is missed: one
            // set before the next line is seen there, and a later setter sees `Watched`.
            let flag_set = self.record.flag_set.notified();
            if self.record.flags.fetch_or(Flag::Watched as u8, SeqCst) & flag as u8 != 0 {
                return;
            }
            flag_set.await;
        }
    }
}

impl Clone for Work {
    fn clone(&self) -> Self {
        Self { record: Arc::clone(&self.record), _task: None }
    }
}

impl fmt::Debug for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Work")
            .field("label", &self.label())
            .field("cancelled", &self.has(Flag::Cancelled))
            .field("finished", &self.is_finished())
            .finish()
    }
}

/// Held by the work's own task or thread. Dropping it marks the work as finished.
pub(crate) struct FinishGuard {
    pub(crate) work: Work,
    /// Not in the record, which outlives the work and would keep the span open.
    span: StartSpan,
    has_stored_waker: bool,
}

impl FinishGuard {
    pub(crate) fn new(work: Work) -> Self {
        Self { work, span: StartSpan::current(), has_stored_waker: false }
    }

    pub(crate) fn subject(&self) -> Subject<'_> {
        self.work.subject().within(&self.span)
    }

    /// Ready once the work has been aborted.
    pub(crate) fn poll_aborted(&mut self, cx: &Context<'_>) -> Poll<()> {
        self.has_stored_waker = true;
        let mut waker = self.work.record.waker.lock();
        waker.get_or_insert_with(|| cx.waker().clone()).clone_from(cx.waker());
        drop(waker);
        if self.work.has(Flag::Aborted) { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl Drop for FinishGuard {
    fn drop(&mut self) {
        // A waker keeps its task's memory, and the record outlives the task.
        if self.has_stored_waker {
            *self.work.record.waker.lock() = None;
        }
        self.work.set_flag(Flag::Finished);
    }
}
