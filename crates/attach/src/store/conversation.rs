//! The files of a conversation: its turns, its lock, its note, and which tasks share it.

use super::Dir;
use crate::{ConversationId, Error, MessageId, TaskId, TurnRecord};

#[derive(Debug, Clone)]
pub(crate) struct Conversation {
    pub id: ConversationId,
    pub dir: Dir,
}

impl Conversation {
    pub(crate) const NOTE: &str = "conversation-note";
    pub(crate) const LOCK: &str = "lock";

    /// A turn is named for what it answers, so a reply is found without a search, and no message can
    /// have two.
    pub(super) fn turn_name(task: TaskId, message: MessageId) -> String {
        format!("turn.{task}.{message}")
    }

    pub(crate) fn commit(&self, turn: &TurnRecord) -> Result<(), Error> {
        self.dir.write(&Self::turn_name(turn.task, turn.message), turn)
    }

    pub(crate) fn turn(&self, task: TaskId, message: MessageId) -> Result<TurnRecord, Error> {
        self.dir.require(&Self::turn_name(task, message))
    }

    fn turn_names(&self) -> Result<Vec<String>, Error> {
        Ok(self.dir.names()?.into_iter().filter(|name| name.starts_with("turn.")).collect())
    }

    pub(crate) fn len(&self) -> Result<u32, Error> {
        Ok(self.turn_names()?.len() as u32)
    }

    /// Every turn, in order.
    pub(crate) fn turns(&self) -> Result<Vec<TurnRecord>, Error> {
        let read = |name: &String| self.dir.require::<TurnRecord>(name);
        let mut names = self.turn_names()?;
        loop {
            let mut turns = names.iter().map(read).collect::<Result<Vec<_>, _>>()?;
            turns.sort_by_key(|turn| turn.number);
            let Some((missing, _)) =
                (1..).zip(&turns).find(|(number, turn)| turn.number != *number)
            else {
                return Ok(turns);
            };
            // A listing can skip a turn that is committed while it runs, and yet show the next one.
            names = self.turn_names()?;
            if names.len() == turns.len() {
                let gap = format!("turn {missing} is missing");
                return Err(Error::damaged(self.dir.path().to_owned(), gap));
            }
        }
    }

    pub(crate) fn join(&self, task: TaskId) -> Result<(), Error> {
        self.dir.mark(&task.to_string())?;
        self.dir.sync()
    }

    /// The task that began it, and each that continued it. Some may have been removed.
    pub(crate) fn members(&self) -> Result<Vec<TaskId>, Error> {
        Ok([self.id.0].into_iter().chain(self.dir.ids()?).collect())
    }
}
