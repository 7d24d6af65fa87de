//! A task's position in its queue of messages.
//!
//! No file is ever moved. A message leaves the queue by the commit of its turn, or by being
//! withdrawn, and each of those is one write.

use std::collections::BTreeSet;

use super::task::WITHDRAWN;
use super::{Conversation, Task};
use crate::{Error, MessageId};

#[derive(Debug)]
pub(crate) struct Queue {
    /// How many turns of its own the task has.
    pub turns: u32,
    withdrawn: BTreeSet<MessageId>,
}

impl Queue {
    /// The message for the task's turn at that index.
    fn nth(&self, index: u32) -> MessageId {
        let skip = |number, gone: &MessageId| number + u32::from(gone.0 <= number);
        MessageId(self.withdrawn.iter().fold(index, skip))
    }

    pub(crate) fn last_answered(&self) -> Option<MessageId> {
        self.turns.checked_sub(1).map(|index| self.nth(index))
    }

    /// The message to answer next, which may not have been sent yet.
    pub(crate) fn head(&self) -> MessageId {
        self.nth(self.turns)
    }

    /// Those of the first `sent` messages that still wait for a reply. The prompt is not among them.
    pub(crate) fn pending(&self, sent: u32) -> impl Iterator<Item = MessageId> {
        let later = (self.head().0.max(1)..=sent).map(MessageId);
        later.filter(|message| !self.withdrawn.contains(message))
    }
}

impl Task {
    pub(crate) fn queue(&self) -> Result<Queue, Error> {
        let queue = Queue { turns: 0, withdrawn: self.withdrawn()? };
        let name = |index| Conversation::turn_name(self.id, queue.nth(index));
        Ok(Queue { turns: self.conversation.dir.count(name)?, ..queue })
    }

    pub(crate) fn withdrawn(&self) -> Result<BTreeSet<MessageId>, Error> {
        Ok(self.dir.read(WITHDRAWN)?.unwrap_or_default())
    }
}
