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
use crate::log::Subject;

/// Something that becomes true of a piece of work, and then stays so.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Flag {
    Cancelled = 1,
    Aborted = 2,
    Finished = 4,
    /// Somebody has waited for a flag. Until then, raising one has nobody to wake.
    Watched = 8,
}

/// A handle on one piece of work.
///
/// It is not a join handle. The outcome lands whatever becomes of this, so it may be dropped freely.
pub struct Work {
    record: Arc<Record>,
    /// Never awaited. A starter that keeps its handle then frees the task's memory itself, and does
    /// not contend for its allocator's lock with the thread that ran the task.
    _task: Option<JoinHandle<()>>,
}

struct Record {
    label: Label,
    heading: Arc<Heading>,
    flags: AtomicU8,
    raised: Notify,
    /// Wakes the task so that it notices an abort.
    waker: Mutex<Option<Waker>>,
}

/// What the lines about all of one runner's work have in common.
pub(crate) struct Heading {
    pub(crate) owner: Label,
    pub(crate) context: Option<Label>,
}

impl Work {
    /// New work, in the record of `finished` if no other handle on that is left.
    pub(crate) fn new(label: Label, heading: &Arc<Heading>, finished: Option<Self>) -> Self {
        if let Some(mut work) = finished
            && let Some(record) = Arc::get_mut(&mut work.record)
            && Arc::ptr_eq(&record.heading, heading)
        {
            (record.label, record.flags) = (label, AtomicU8::new(0));
            return work;
        }
        let (flags, raised, waker) = Default::default();
        let record = Arc::new(Record { label, heading: Arc::clone(heading), flags, raised, waker });
        Self { record, _task: None }
    }

    pub(crate) fn keeping(self, task: Option<JoinHandle<()>>) -> Self {
        Self { _task: task, ..self }
    }

    /// The label that the work was started with.
    pub fn label(&self) -> &str {
        &self.record.label
    }

    /// Asks the work to stop, through its [`Cancel`](crate::Cancel).
    pub fn cancel(&self) {
        self.raise(Flag::Cancelled);
    }

    /// Cancels the work, and drops its future instead of polling it again.
    ///
    /// That counts as a cancellation, so `on_cancel` runs. A handler that has begun is left to
    /// finish. A thread or blocking work cannot be dropped, and is only cancelled.
    pub fn abort(&self) {
        self.raise(Flag::Aborted);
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
        let Heading { owner, context } = &*self.record.heading;
        Subject { label: self.label(), owner: Some(owner), context: context.as_deref() }
    }

    pub(crate) fn has(&self, flag: Flag) -> bool {
        self.record.flags.load(SeqCst) & flag as u8 != 0
    }

    fn raise(&self, flag: Flag) {
        if self.record.flags.fetch_or(flag as u8, SeqCst) & Flag::Watched as u8 != 0 {
            self.record.raised.notify_waiters();
        }
    }

    pub(crate) async fn wait_for(&self, flag: Flag) {
        while !self.has(flag) {
            // A `Notified` hears `notify_waiters` from its creation, so no raise is missed: one
            // before the next line is seen there, and one after it sees `Watched`.
            let raised = self.record.raised.notified();
            if self.record.flags.fetch_or(Flag::Watched as u8, SeqCst) & flag as u8 != 0 {
                return;
            }
            raised.await;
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

/// The work as its own task or thread holds it. The work is finished when this is dropped.
pub(crate) struct Entry {
    pub(crate) work: Work,
    left_a_waker: bool,
}

impl Entry {
    pub(crate) fn new(work: Work) -> Self {
        Self { work, left_a_waker: false }
    }

    /// Ready once the work has been aborted.
    pub(crate) fn poll_aborted(&mut self, cx: &Context<'_>) -> Poll<()> {
        self.left_a_waker = true;
        self.work
            .record
            .waker
            .lock()
            .get_or_insert_with(|| cx.waker().clone())
            .clone_from(cx.waker());
        if self.work.has(Flag::Aborted) { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        // A waker keeps its task's memory, and the record outlives the task.
        if self.left_a_waker {
            *self.work.record.waker.lock() = None;
        }
        self.work.raise(Flag::Finished);
    }
}
