//! A conversation's two locks: one for the task that runs turns in it, and one that reserves it.

use exeunt_sys::fs::DirLock;
use parking_lot::Mutex;

use super::LockToken;
use crate::off_thread::OffThread;
use crate::store::{Conversation, Task};
use crate::{ConversationId, Error, TaskId, Tasks};

const HOLD_LOCK: &str = "hold-lock";
/// The tasks that may run turns in spite of the hold, with their descendants.
const ADMITTED: &str = "admitted";

/// A conversation reserved between tasks, as by a program that has it on screen.
///
/// Only a task whose wait was [given the hold](crate::Wait::holding) runs turns there, and one at a
/// time. It is released when the last clone is dropped, which ends no turn.
#[derive(Debug, Clone)]
pub struct ConversationHold(OffThread<Held>);

#[derive(Debug)]
struct Held {
    conversation: Conversation,
    admitted: Mutex<Vec<TaskId>>,
    _lock: DirLock,
}

impl ConversationHold {
    /// The conversation that is held.
    pub fn conversation(&self) -> ConversationId {
        self.0.conversation.id
    }

    /// Drops this clone. If it was the last, the conversation is free when this returns.
    pub async fn release(self) {
        self.0.close().await;
    }

    /// Lets the task and its descendants run turns here, whichever process executes them.
    pub(super) async fn admit(&self, tasks: &Tasks, id: TaskId) -> Result<(), Error> {
        let store = tasks.store.clone();
        let admit = self.0.with(move |held| {
            let is_over = |id| match store.with_task(id, |task| task.is_finished()) {
                Ok(is_finished) => is_finished,
                Err(error) => matches!(error, Error::NotFound(_)),
            };
            let mut admitted = held.admitted.lock();
            admitted.retain(|&earlier| earlier != id && !is_over(earlier));
            admitted.push(id);
            held.conversation.dir.write_unsynced(ADMITTED, &*admitted)
        });
        admit.await
    }
}

impl Tasks {
    /// Reserves the task's conversation, unless somebody holds it or runs turns there.
    pub async fn try_hold(&self, id: TaskId) -> Result<Option<ConversationHold>, Error> {
        self.on_task(id, |task| {
            let conversation = task.conversation.clone();
            let Some(lock) = conversation.dir.try_lock(HOLD_LOCK)? else {
                return Ok(None);
            };
            conversation.dir.remove(ADMITTED)?;
            // A hold and an executor each take their own lock before they check the other's.
            if conversation.dir.is_locked(Conversation::LOCK)? {
                return Ok(None);
            }
            let held = Held { conversation, admitted: Mutex::default(), _lock: lock };
            Ok(Some(ConversationHold(OffThread::new(held))))
        })
        .await
    }
}

impl Task {
    /// Whether its conversation is in use, or reserved for other tasks.
    pub(super) fn is_conversation_busy(&self) -> Result<bool, Error> {
        Ok(self.conversation.dir.is_locked(Conversation::LOCK)? || self.is_reserved_for_others()?)
    }

    fn is_reserved_for_others(&self) -> Result<bool, Error> {
        let dir = &self.conversation.dir;
        if !dir.is_locked(HOLD_LOCK)? {
            return Ok(false);
        }
        let admitted: Vec<TaskId> = match dir.read(ADMITTED) {
            // A loss of power may tear it, and the new hold is about to remove it.
            Err(Error::Damaged { .. }) => Vec::new(),
            read => read?.unwrap_or_default(),
        };
        Ok(!admitted.iter().any(|id| *id == self.id || self.spec.ancestors.contains(id)))
    }
}

/// The lock that an attach holds to run turns in a conversation.
#[derive(Debug)]
pub(crate) struct TurnLock {
    _lock: DirLock,
    _token: LockToken,
}

impl TurnLock {
    pub(super) fn try_take(task: &Task, token: LockToken) -> Result<Option<Self>, Error> {
        let conversation = &task.conversation;
        match conversation.dir.try_lock(Conversation::LOCK)? {
            Some(lock) if !task.is_reserved_for_others()? => {
                Ok(Some(Self { _lock: lock, _token: token }))
            }
            Some(_) | None => Ok(None),
        }
    }
}
