//! What a supervisor tells its consumer.

use std::collections::VecDeque;
use std::fmt;
use std::time::Duration;

use tokio::sync::mpsc;

use super::Remnant;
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
pub struct Notices(pub(super) mpsc::Receiver<Notice>);

impl Notices {
    /// The next notice. `None` once the supervisor has been shut down or dropped, and every notice
    /// has been read. Cancel-safe.
    pub async fn next(&mut self) -> Option<Notice> {
        self.0.recv().await
    }
}

/// One sender's notices, on their way to the consumer.
#[derive(Debug)]
pub(super) struct Outbox {
    sender: mpsc::Sender<Notice>,
    backlog: VecDeque<Notice>,
}

impl Outbox {
    pub(super) fn new(sender: mpsc::Sender<Notice>) -> Self {
        Self { sender, backlog: VecDeque::new() }
    }

    pub(super) fn push(&mut self, child: ChildId, generation: u64, news: News) {
        self.backlog.push_back(Notice { child, generation, news });
    }

    /// Waits until the backlog has been handed over. Cancel-safe.
    pub(super) async fn flush(&mut self) {
        while !self.backlog.is_empty() {
            match (self.sender.reserve().await, self.backlog.pop_front()) {
                (Ok(room), Some(notice)) => room.send(notice),
                // The consumer has dropped the receiver, so the notices are discarded.
                (Err(_), _) | (_, None) => self.backlog.clear(),
            }
        }
    }
}
