//! The files of one task.
//!
//! The holder of the attach lock writes its progress. Anyone may write a message, a child, a cancel,
//! an interrupt or an answer, in a transaction on the inbox, as the terminal record is written in one.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use exeunt_detached::ignore;
use exeunt_sys::time::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Conversation, Dir, Transaction};
use crate::outcome::StoredOutcome;
use crate::{
    ConversationId, Error, MessageId, Name, Outcome, Plan, Schedule, TaskId, TurnRecord, Usage,
};

pub(crate) const SPEC: &str = "task";
/// What [`SPEC`] is renamed to, where the directory itself cannot be.
pub(crate) const REMOVED: &str = "removed";
pub(crate) const ATTACH_LOCK: &str = "attach-lock";
pub(crate) const HOLDER: &str = "holder";
pub(crate) const RUNNING: &str = "running";
pub(crate) const TURN_NOTE: &str = "note";
pub(crate) const TASK_NOTE: &str = "task-note";
pub(crate) const WITHDRAWN: &str = "withdrawn";
pub(crate) const CANCEL: &str = "cancel";
pub(crate) const COMPLETION: &str = "completion";
pub(crate) const UNANSWERED: &str = "unanswered";
pub(crate) const OUTCOME: &str = "outcome";
pub(crate) const JOURNAL: &str = "journal";
/// The last error that left the task resumable, as the journal shows it.
pub(crate) const LAST_ERROR: &str = "last-error";
pub(crate) const CHILDREN: &str = "children";
pub(crate) const SCRATCH: &str = "scratch";
/// Ends the name of a child that its parent does not wait for.
pub(crate) const DETACHED: &str = ".detached";

/// What was decided at the spawn. It never changes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Spec {
    pub prompt: String,
    pub plan: Plan,
    pub workspace: PathBuf,
    /// The root first and the parent last.
    pub ancestors: Vec<TaskId>,
    pub detached: bool,
    pub conversation: ConversationId,
    /// How many turns the conversation had.
    pub inherited: u32,
    pub continues: Option<TaskId>,
    pub forked_from: Option<TaskId>,
    /// Kept to the nanosecond, because it orders tasks that were spawned in one millisecond.
    pub spawned_at: Timestamp,
    /// The time that was asked for, which the parent's deadline may have shortened.
    pub allowed: Option<Duration>,
    pub deadline: Option<Timestamp>,
    /// The digest of its key.
    pub key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<Name>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Schedule::is_default")]
    pub schedule: Schedule,
    /// The task that it is a copy of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_of: Option<TaskId>,
}

/// The turn that was begun last. It is in flight until it is committed.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Running {
    pub message: MessageId,
    pub attempt: u32,
    /// How many of those attempts count against [the limit](crate::limits::TURN_ATTEMPTS).
    #[serde(default)]
    pub runs: u32,
    /// How many questions were asked before this attempt. Those are void.
    pub earlier_questions: u32,
}

#[derive(Debug)]
pub(crate) struct Task {
    pub id: TaskId,
    pub dir: Dir,
    /// The directory of its store.
    pub root: Dir,
    pub spec: Spec,
    pub conversation: Conversation,
}

impl Task {
    pub(crate) fn parent(&self) -> Option<TaskId> {
        self.spec.ancestors.last().copied()
    }

    /// The directory of another task of the same store.
    pub(crate) fn sibling(&self, other: TaskId) -> Dir {
        self.root.sub("all").sub(&other.to_string())
    }

    /// Whether any executor has begun its first turn.
    pub(crate) fn has_begun(&self) -> Result<bool, Error> {
        // The first of these is not synced.
        Ok(self.dir.has(RUNNING)?
            || self.has_note(MessageId::PROMPT)?
            || self.is_answered(MessageId::PROMPT)?)
    }

    /// The ids listed as its children, detached ones included. Some may not exist.
    pub(crate) fn listed_children(&self) -> Result<Vec<TaskId>, Error> {
        let names = self.dir.sub(CHILDREN).names()?;
        Ok(names.iter().flat_map(|name| name.trim_end_matches(DETACHED).parse()).collect())
    }

    pub(crate) fn deadline(&self) -> Option<SystemTime> {
        self.spec.deadline.map(Into::into)
    }

    pub(crate) fn is_late(&self) -> bool {
        self.deadline().is_some_and(|deadline| deadline <= SystemTime::now())
    }

    pub(crate) fn is_attached(&self) -> Result<bool, Error> {
        self.dir.is_locked(ATTACH_LOCK)
    }

    pub(crate) fn is_finished(&self) -> Result<bool, Error> {
        self.dir.has(OUTCOME)
    }

    pub(crate) fn is_cancelled(&self) -> Result<bool, Error> {
        self.dir.has(CANCEL)
    }

    pub(crate) fn outcome(&self) -> Result<Option<Outcome>, Error> {
        Ok(self.dir.read(OUTCOME)?.map(|StoredOutcome(outcome)| outcome))
    }

    pub(crate) fn completion(&self) -> Result<Option<Outcome>, Error> {
        Ok(self.dir.read(COMPLETION)?.map(|StoredOutcome(outcome)| outcome))
    }

    /// A transaction on a task that has not finished. The task cannot finish before its commit.
    pub(crate) fn transact<T>(
        &self,
        mut job: impl FnMut(&Transaction) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let unfinished =
            || if self.is_finished()? { Err(Error::Finished(self.id)) } else { Ok(()) };
        // Taking a lock may make its file, and nothing is written to a finished task.
        unfinished()?;
        self.dir.transact("inbox-lock", |inbox| unfinished().and_then(|()| job(inbox)))
    }

    /// A transaction on a task that still takes messages and children.
    pub(crate) fn transact_if_open<T>(
        &self,
        mut job: impl FnMut(&Transaction) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.transact(|inbox| match self.is_cancelled()? || self.dir.has(COMPLETION)? {
            true => Err(Error::Settling(self.id)),
            false => job(inbox),
        })
    }

    pub(crate) fn message_name(message: MessageId) -> String {
        format!("message.{message}")
    }

    pub(crate) fn interrupt_name(message: MessageId) -> String {
        format!("interrupt.{message}")
    }

    /// How many messages were sent to it. That is also the number of the last.
    pub(crate) fn sent(&self) -> Result<u32, Error> {
        self.dir.count(|number| Self::message_name(MessageId(number + 1)))
    }

    /// Whether no message is numbered `end` or later. Unlike [`sent`](Self::sent), a lost file does
    /// not mislead it.
    pub(crate) fn inbox_ends_before(&self, end: MessageId) -> Result<bool, Error> {
        let message = |name: &String| name.strip_prefix("message.")?.parse::<MessageId>().ok();
        Ok(self.dir.names()?.iter().filter_map(message).all(|message| message < end))
    }

    pub(crate) fn text(&self, message: MessageId) -> Result<Option<String>, Error> {
        match message {
            MessageId::PROMPT => Ok(Some(self.spec.prompt.clone())),
            _ => self.dir.read(&Self::message_name(message)),
        }
    }

    pub(crate) fn is_answered(&self, message: MessageId) -> Result<bool, Error> {
        self.conversation.dir.has(&Conversation::turn_name(self.id, message))
    }

    pub(crate) fn last_turn(&self) -> Result<Option<TurnRecord>, Error> {
        let last = self.queue()?.last_answered();
        last.map(|last| self.conversation.turn(self.id, last)).transpose()
    }

    /// What its committed turns used, and the failed attempts at any turn.
    pub(crate) fn usage(&self) -> Result<Usage, Error> {
        match self.failures()? {
            Some(failures) if !self.is_answered(failures.message)? => Ok(failures.usage),
            Some(_) | None => Ok(self.last_turn()?.map(|last| last.task_usage).unwrap_or_default()),
        }
    }

    /// The turn that was begun and not committed, by an executor that may be gone.
    pub(crate) fn in_flight(&self) -> Result<Option<Running>, Error> {
        match self.read_unsynced::<Running>(RUNNING) {
            Some(running) if !self.is_answered(running.message)? => Ok(Some(running)),
            Some(_) | None => Ok(None),
        }
    }

    /// Reads a record that was written without a sync.
    pub(crate) fn read_unsynced<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        self.dir.read(name).unwrap_or_else(|torn| {
            ignore::<(), _>(Err(torn), "a loss of power tears this record, and outdates it");
            None
        })
    }
}
