//! What a supervisor tells its consumer.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use exeunt_detached::Runner;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::{Remnant, Shared};
use crate::{Exit, LaunchError, ProcessError, ProcessId, StopReport, Stream};

/// How many notices wait for the consumer before the children have to.
pub const MAX_QUEUED_NOTICES: usize = 64;
/// The most output in one notice.
pub const MAX_OUTPUT_CHUNK: usize = 16 * 1024;

/// One child of one supervisor, across all its restarts. It is never reused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ChildId(pub(super) u64);

impl fmt::Display for ChildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "child {}", self.0)
    }
}

/// Something that has happened to one generation of one child.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Notice {
    /// Which child.
    pub child: ChildId,
    /// Which of its runs. The first is 0, and each restart is the next.
    pub generation: u64,
    /// What happened.
    pub news: News,
}

/// A generation gives `Started`, any `Output`, `Exited` and perhaps `Restarting`, in that order and
/// before anything of the next. `GaveUp` and `Forgotten` can come at any point after its start.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum News {
    /// Its program is running.
    Started(ProcessId),
    /// A restart ran nothing. This takes the place of both `Started` and `Exited`.
    LaunchFailed(LaunchError),
    /// It wrote something.
    Output {
        /// Where.
        stream: Stream,
        /// From 1 to [`MAX_OUTPUT_CHUNK`] bytes.
        bytes: Vec<u8>,
    },
    /// A stream failed, or the exit cannot be observed. The second takes the place of `Exited`, and
    /// no restart follows it.
    Failed(ProcessError),
    /// This many bytes of queued input were never written. It comes just before `Exited`.
    InputLost(usize),
    /// Its leader has exited, and has been reaped.
    Exited(Exit),
    /// The next generation starts after this pause, unless a stop comes first.
    Restarting(Duration),
    /// It would be restarted, but has used up its restarts.
    RestartsExhausted,
    /// A stop ended without having seen all of its tree gone.
    GaveUp(StopReport),
    /// The ledger was full, and has dropped a group that was not seen to be gone.
    Forgotten(Remnant),
}

/// The notices of all of a supervisor's children.
///
/// While these are not read, the children block in their writes and are not restarted. Stops and a
/// shutdown go ahead regardless. Once this is dropped, notices are thrown away as they come.
#[derive(Debug)]
pub struct Notices {
    pub(super) receiver: mpsc::UnboundedReceiver<Queued>,
    pub(super) runner: Runner,
    pub(super) supervisor: Weak<Shared>,
}

/// A notice, and its place in the queue if it waited for one.
pub(super) type Queued = (Notice, Option<OwnedSemaphorePermit>);

impl Notices {
    /// The next notice. `None` once the supervisor has been shut down or dropped or its owner has
    /// been cancelled, and every notice has been read. Cancel-safe.
    pub async fn next(&mut self) -> Option<Notice> {
        tokio::select! {
            biased;
            queued = self.receiver.recv() => return Some(queued?.0),
            () = self.runner.cancelled() => {}
        }
        if let Some(supervisor) = self.supervisor.upgrade() {
            supervisor.state.lock().open = None;
        }
        Some(self.receiver.recv().await?.0)
    }
}

/// One sender's notices, on their way to the consumer.
///
/// Dropping it queues its backlog, past the limit if need be: a task that is cancelled cannot wait,
/// and must lose no exit. A backlog holds no more than the kernel's buffers did.
#[derive(Debug)]
pub(super) struct Outbox {
    sender: mpsc::UnboundedSender<Queued>,
    /// The places in the queue, which all senders share.
    room: Arc<Semaphore>,
    backlog: VecDeque<Notice>,
}

impl Outbox {
    pub(super) fn new(sender: mpsc::UnboundedSender<Queued>, room: &Arc<Semaphore>) -> Self {
        Self { sender, room: Arc::clone(room), backlog: VecDeque::new() }
    }

    pub(super) fn push(&mut self, child: ChildId, generation: u64, news: News) {
        self.backlog.push_back(Notice { child, generation, news });
    }

    /// Waits until the backlog has been handed over. Cancel-safe.
    pub(super) async fn flush(&mut self) {
        while !self.backlog.is_empty() {
            let place = Arc::clone(&self.room).acquire_owned().await;
            self.send_oldest(place.ok());
        }
    }

    fn send_oldest(&mut self, place: Option<OwnedSemaphorePermit>) {
        let Some(notice) = self.backlog.pop_front() else { return };
        // The consumer has dropped the receiver, so the notices are discarded.
        if self.sender.send((notice, place)).is_err() {
            self.backlog.clear();
        }
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        while !self.backlog.is_empty() {
            self.send_oldest(None);
        }
    }
}
