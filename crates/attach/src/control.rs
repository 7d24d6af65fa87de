//! What anyone may do to a task, whoever executes it: send, withdraw, interrupt and cancel.

use exeunt_detached::report;

use crate::limits::{MESSAGE_BYTES, PENDING_MESSAGES};
use crate::store::Task;
use crate::store::task::{CANCEL, WITHDRAWN};
use crate::{Error, MessageId, Note, TaskId, Tasks};

impl Tasks {
    /// Puts a message at the end of the task's inbox, durably. [`reply`](Self::reply) waits for its turn.
    pub async fn send(&self, id: TaskId, text: impl Into<String>) -> Result<MessageId, Error> {
        let text = text.into();
        check_text(&text)?;
        self.on_task(id, move |task| {
            let _inbox_lock = task.lock_open_inbox()?;
            let sent = task.sent()?;
            if task.queue()?.pending(sent).count() >= PENDING_MESSAGES as usize {
                return Err(Error::InboxFull(id));
            }
            let message = MessageId(sent + 1);
            let name = Task::message_name(message);
            task.dir.write(&name, &text).map_err(|error| match task.dir.has(&name) {
                Ok(false) => error,
                Ok(true) | Err(_) => {
                    Error::Unconfirmed { task: id, message: Some(message), source: error.into() }
                }
            })?;
            Ok(message)
        })
        .await
    }

    /// Takes messages out of the task's inbox, durably, so that they get no turn: all, or none.
    ///
    /// It is none, with [`Error::NotQueued`], if the turn of one has begun or one is withdrawn already.
    pub async fn withdraw(&self, id: TaskId, messages: &[MessageId]) -> Result<(), Error> {
        let messages = messages.to_vec();
        self.on_task(id, move |task| {
            // A turn is begun under this lock. It may be committed meanwhile, so that is looked at last.
            let _inbox_lock = task.lock_open_inbox()?;
            let in_flight = task.in_flight()?.map(|running| running.message);
            let (sent, mut withdrawn) = (task.sent()?, task.withdrawn()?);
            for message in messages {
                if message.0 > sent {
                    return Err(Error::NoMessage { task: id, message });
                }
                let is_taken = message == MessageId::PROMPT
                    || in_flight == Some(message)
                    || task.dir.has(&Note::name(message))?
                    || task.is_answered(message)?;
                if is_taken || !withdrawn.insert(message) {
                    return Err(Error::NotQueued { task: id, message });
                }
            }
            task.dir.write(WITHDRAWN, &withdrawn)
        })
        .await
    }

    /// Ends the running turn, which is recorded as interrupted and not asked again. The task goes on
    /// with its inbox, so to steer it, send first.
    ///
    /// With `only`, any turn but that message's is left alone. The message whose turn was marked is
    /// returned at once. If the turn's executor is gone, the next one acts on the mark.
    pub async fn interrupt(&self, id: TaskId, only: Option<MessageId>) -> Result<MessageId, Error> {
        let caller = self.caller;
        self.on_task(id, move |task| {
            check_subtree(caller, task)?;
            let _inbox_lock = task.lock_inbox()?;
            let running = task.in_flight()?.map(|running| running.message);
            let message = running.filter(|&running| only.is_none_or(|only| only == running));
            let message = message.ok_or(Error::NoTurn(id))?;
            task.dir.mark(&Task::interrupt_name(message))?;
            task.dir.sync().map(|()| message)
        })
        .await
    }

    /// Marks the task and its unfinished descendants, other than detached ones, as cancelled.
    ///
    /// Each ends as cancelled once it is executed or [waited for](Self::wait). Those that bear the mark
    /// are returned, parents first: none, if the task had finished.
    pub async fn cancel(&self, id: TaskId) -> Result<Vec<TaskId>, Error> {
        let (store, caller) = (self.store.clone(), self.caller);
        self.on_task(id, move |task| {
            check_subtree(caller, task)?;
            if !task.mark_cancelled()? {
                return Ok(Vec::new());
            }
            // A marked task takes no more children, so its list is complete.
            let (mut marked, mut below) = (vec![id], task.children_in_scope()?);
            while let Some(child) = below.pop() {
                let mark = store.with_task(child, |child| {
                    if child.mark_cancelled()? {
                        marked.push(child.id);
                        below.extend(child.children_in_scope()?);
                    }
                    Ok(())
                });
                // Its parent will try again as it settles, and is held up if that fails too.
                if !matches!(mark, Err(Error::NotFound(_))) {
                    report(mark, "cancel a descendant");
                }
            }
            Ok(marked)
        })
        .await
    }
}

impl Task {
    /// Says whether it bears the mark. If so, its terminal record will say that it was cancelled.
    pub(crate) fn mark_cancelled(&self) -> Result<bool, Error> {
        let _inbox_lock = match self.lock_inbox() {
            Err(Error::Finished(_)) => return Ok(false),
            lock => lock?,
        };
        if !self.is_cancelled()? {
            self.dir.mark(CANCEL)?;
            self.dir.sync()?;
        }
        Ok(true)
    }
}

fn check_subtree(caller: Option<TaskId>, task: &Task) -> Result<(), Error> {
    match caller {
        Some(caller) if caller != task.id && !task.spec.ancestors.contains(&caller) => {
            Err(Error::OutsideSubtree { caller, task: task.id })
        }
        Some(_) | None => Ok(()),
    }
}

pub(crate) fn check_text(text: &str) -> Result<(), Error> {
    if text.len() > MESSAGE_BYTES {
        Err(Error::TooLong(text.len()))
    } else if text.trim().is_empty() {
        Err(Error::Blank)
    } else {
        Ok(())
    }
}
