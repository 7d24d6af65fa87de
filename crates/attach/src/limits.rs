//! The limits on a task. Exceeding one gives an error or a flagged truncation.

use std::time::Duration;

/// A longer prompt or message is refused.
pub const MESSAGE_BYTES: usize = 256 << 10;

/// A longer result is cut on a character boundary, and flagged.
pub const RESULT_BYTES: usize = 1 << 20;

/// A longer line of the journal is split if it is streamed text, and otherwise cut and flagged.
pub const EVENT_BYTES: usize = 32 << 10;

/// An event keeps this many of a tool call's files or of a plan's steps, and is flagged if it had more.
pub const EVENT_ITEMS: usize = 128;

/// A journal ends with [`Event::JournalFull`](crate::Event::JournalFull) at this size.
pub const JOURNAL_BYTES: u64 = 32 << 20;

/// A spawn is refused in a workspace that has this many unfinished tasks.
pub const UNFINISHED_TASKS: usize = 10_000;

/// A task needs at most this many others.
pub const NEEDS: usize = 1024;

/// A task's failed turns are run again at most this many times.
pub const RETRIES: usize = 100;

/// A task has at most this many labels.
pub const LABELS: usize = 32;

/// A label's key and value have at most this many bytes together.
pub const LABEL_BYTES: usize = 1024;

/// A message is refused by a task that has this many still to answer.
pub const PENDING_MESSAGES: u32 = 1024;

/// A tree has at most this many levels.
pub const DEPTH: usize = 64;

/// One wait runs turns for at most this many descendants at once, over its whole tree.
pub const CHILDREN_AT_ONCE: usize = 64;

/// A turn that has been run this often, and lost its executor each time, fails its task.
pub const TURN_ATTEMPTS: u32 = 5;

/// A wait gives up on a task once it has lost this many background executors with no turn committed.
pub const BACKGROUND_STARTS: u32 = 2 * TURN_ATTEMPTS;

/// How often files are polled when no event reports a change.
pub const POLL: Duration = Duration::from_millis(100);

/// How long a turn has to return once it is told to stop, unless its executor says otherwise.
pub const STOP_GRACE: Duration = Duration::from_secs(15);

/// How long a fork may take before its outcome is indeterminate.
pub const FORK_TIMEOUT: Duration = Duration::from_secs(60);

/// A process that keeps the lock of an inbox, or that of spawns, for this long loses it to a waiter.
/// It then starts its own step again.
pub const LOCK_TAKEOVER: Duration = Duration::from_millis(500);

/// A key still refers to its task for at least this long after the task's removal.
pub const KEY_RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);

/// Cuts `text` to at most `bytes`, and returns whether anything was lost.
pub(crate) fn cut(text: &mut String, bytes: usize) -> bool {
    let too_long = text.len() > bytes;
    text.truncate(text.floor_char_boundary(bytes));
    too_long
}
