//! What anyone may do to a task, whoever executes it: send, withdraw, interrupt and cancel.

use exeunt_detached::report;

use crate::limits::{MESSAGE_BYTES, PENDING_MESSAGES};
use crate::store::Task;
use crate::store::task::{CANCEL, WITHDRAWN};
use crate::{Error, MessageId, TaskId, Tasks};

impl Tasks {
    /// Puts a message at the end of the task's inbox, durably. [`reply`](Self::reply) waits for its turn.
    pub async fn send(&self, id: TaskId, text: impl Into<String>) -> Result<MessageId, Error> {
        let text = text.into();
        check_text(&text)?;
        self.on_task(id, move |task| {
            task.transact_if_open(|inbox| {
                let sent = task.sent()?;
                if task.queue()?.pending(sent).count() >= PENDING_MESSAGES as usize {
                    return Err(Error::InboxFull(id));
                }
                let message = MessageId(sent + 1);
                let name = Task::message_name(message);
                match inbox.write(&task.dir, &name, &text) {
                    Err(error) if inbox.is_committed() => Err(Error::Unconfirmed {
                        task: id,
                        message: Some(message),
                        source: error.into(),
                    }),
                    written => written.map(|()| message),
                }
            })
        })
        .await
    }

    /// Takes messages out of the task's inbox, durably, so that they get no turn: all, or none.
    ///
    /// It is none, with [`Error::NotQueued`], if the turn of one has begun or one is withdrawn already.
    pub async fn withdraw(&self, id: TaskId, messages: &[MessageId]) -> Result<(), Error> {
        let messages = messages.to_vec();
        self.on_task(id, move |task| {
            // A turn begins only under this lock, but may be committed meanwhile, so that is
            // checked last.
            task.transact_if_open(|inbox| {
                let in_flight = task.in_flight()?.map(|running| running.message);
                let (sent, mut withdrawn) = (task.sent()?, task.withdrawn()?);
                for &message in &messages {
                    if message.0 > sent {
                        return Err(Error::NoMessage { task: id, message });
                    }
                    let is_taken = message == MessageId::PROMPT
                        || in_flight == Some(message)
                        || task.has_note(message)?
                        || task.is_answered(message)?;
                    if is_taken || !withdrawn.insert(message) {
                        return Err(Error::NotQueued { task: id, message });
                    }
                }
                inbox.write(&task.dir, WITHDRAWN, &withdrawn)
            })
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
            task.transact(|inbox| {
                let running = task.in_flight()?.map(|running| running.message);
                let message = running.filter(|&running| only.is_none_or(|only| only == running));
                let message = message.ok_or(Error::NoTurn(id))?;
                inbox.mark(&task.dir, &Task::interrupt_name(message)).map(|()| message)
            })
        })
        .await
    }

    /// Marks the task and its unfinished descendants, other than detached ones, as cancelled.
    ///
    /// Each ends as cancelled once it is executed or [waited for](Self::wait). Returns the marked
    /// tasks, parents first, or none if the task had finished.
    pub async fn cancel(&self, id: TaskId) -> Result<Vec<TaskId>, Error> {
        let (store, caller) = (self.store.clone(), self.caller);
        self.on_task(id, move |task| {
            check_subtree(caller, task)?;
            if !task.mark_cancelled()? {
                return Ok(Vec::new());
            }
            // A marked task takes no more children, so its list is complete.
            let (mut marked, mut below) = (vec![id], store.children_in_scope(task)?);
            while let Some(child) = below.pop() {
                let mark = store.with_task(child, |child| {
                    if child.mark_cancelled()? {
                        marked.push(child.id);
                        below.extend(store.children_in_scope(child)?);
                    }
                    Ok(())
                });
                // Its parent retries the cancel when it settles, and cannot finish if that fails too.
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
    /// Marks it as cancelled, and returns false if it had already finished.
    pub(crate) fn mark_cancelled(&self) -> Result<bool, Error> {
        let marked = self.transact(|inbox| match self.is_cancelled()? {
            true => self.dir.sync(),
            false => inbox.mark(&self.dir, CANCEL),
        });
        match marked {
            Err(Error::Finished(_)) => Ok(false),
            marked => marked.map(|()| true),
        }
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
