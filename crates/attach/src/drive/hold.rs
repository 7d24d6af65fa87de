//! The lock that lets one task at a time add turns to a conversation.

use std::sync::Arc;

use tokio::sync::{Mutex, OwnedMutexGuard};

use super::Lease;
use crate::pool::OffThread;
use crate::store::{Conversation, Lock};
use crate::{ConversationId, Error, TaskId, Tasks};

/// A conversation's lock, kept between tasks, as by a program that has the conversation on screen.
///
/// Only a wait that is [given it](crate::Wait::holding) runs turns there, and one at a time. It is
/// released when the last clone is dropped.
#[derive(Debug, Clone)]
pub struct ConversationHold {
    conversation: ConversationId,
    lock: OffThread<Lock>,
    in_use: Arc<Mutex<()>>,
}

impl ConversationHold {
    /// The conversation that is held.
    pub fn conversation(&self) -> ConversationId {
        self.conversation
    }

    /// Drops this clone. If it was the last, the lock is free when this returns.
    pub async fn release(self) {
        self.lock.close().await;
    }
}

impl Tasks {
    /// Takes the lock of the task's conversation, unless somebody holds it.
    pub async fn try_hold(&self, id: TaskId) -> Result<Option<ConversationHold>, Error> {
        self.on_task(id, |task| {
            Ok(Lock::try_take(&task.conversation.lock_path())?.map(|lock| ConversationHold {
                conversation: task.conversation.id,
                lock: OffThread::new(lock),
                in_use: Arc::default(),
            }))
        })
        .await
    }
}

/// One attach's right to a conversation.
#[derive(Debug)]
pub(crate) struct Tenure {
    _right: Right,
    _lease: Lease,
}

#[derive(Debug)]
enum Right {
    Own { _lock: Lock },
    Lent { _turn: OwnedMutexGuard<()>, _hold: ConversationHold },
}

impl Tenure {
    pub(super) fn try_take(
        conversation: &Conversation,
        hold: Option<ConversationHold>,
        lease: Lease,
    ) -> Result<Option<Self>, Error> {
        let right = match hold {
            Some(hold) => {
                let turn = hold.in_use.clone().try_lock_owned().ok();
                turn.map(|turn| Right::Lent { _turn: turn, _hold: hold })
            }
            None => {
                Lock::try_take(&conversation.lock_path())?.map(|lock| Right::Own { _lock: lock })
            }
        };
        Ok(right.map(|right| Self { _right: right, _lease: lease }))
    }
}
