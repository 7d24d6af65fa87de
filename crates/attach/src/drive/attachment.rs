//! Holding a task's attach lock, from taking it to the terminal record.

use std::process;
use std::sync::Arc;

use exeunt_detached::{describe, ignore, report};
use exeunt_sys::failpoint::reach;
use exeunt_sys::fs::DirLock;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::turns::Turns;
use super::{Attempt, Drive, Goal, LockToken, TurnLock};
use crate::journal::Writer;
use crate::off_thread::{OffThread, on_disk};
use crate::store::Task;
use crate::store::task::{ATTACH_LOCK, HOLDER, JOURNAL, LAST_ERROR};
use crate::wait::{Display, show_all};
use crate::watch::Watch;
use crate::{Assignment, Entry, Error, Event, Holder, Milestone, Outcome, Tasks};

/// The right to execute a task. Fields drop in order, so the lock goes after the journal.
pub(crate) struct Attachment {
    pub task: Arc<Task>,
    pub tasks: Tasks,
    pub(super) journal: Mutex<Writer>,
    /// Locked for a whole event, so that the file and the display get events in one order.
    display: tokio::sync::Mutex<Option<Display>>,
    /// Notified of each question.
    asked: Arc<Notify>,
    _lock: Arc<DirLock>,
    _token: LockToken,
}

impl Attachment {
    pub(super) fn new(
        tasks: &Tasks,
        task: Arc<Task>,
        display: Option<Display>,
        asked: Arc<Notify>,
        lock: Arc<DirLock>,
        token: LockToken,
    ) -> OffThread<Self> {
        OffThread::new(Self {
            journal: Mutex::new(Writer::Unopened(task.dir.join(JOURNAL))),
            display: display.into(),
            task,
            tasks: tasks.clone(),
            asked,
            _lock: lock,
            _token: token,
        })
    }
}

impl OffThread<Attachment> {
    pub(crate) async fn emit(&self, event: Event) {
        if let Event::Asked { question: Some(question), title } = &event {
            self.asked.notify_one();
            let (question, title) = (*question, title.clone());
            self.tasks.announce(&self.task, Milestone::Asked { question, title }).await;
        }
        let mut display = self.display.lock().await;
        let append = self.with(|attachment| {
            let entries = Entry::of(event).map_err(Error::internal)?;
            attachment.journal.lock().append(&entries);
            Ok(entries)
        });
        let entries = report(append.await, "journal an event");
        if let Some((entries, show)) = entries.zip(display.clone())
            && !show_all(show, entries).await
        {
            *display = None;
        }
    }
}

/// The result of trying the attach lock and the conversation's lock.
enum Acquired {
    Refused(Attempt),
    /// The attach lock, with the conversation's lock, a saved outcome, or both. Settling needs no
    /// conversation, so one that is busy cannot delay it.
    Held(OffThread<Attachment>, Option<OffThread<TurnLock>>, Option<Outcome>),
}

/// A task that a drive has attached to.
pub(super) struct Execution<'a> {
    pub drive: &'a Drive,
    pub assignment: &'a Assignment,
    pub goal: Goal,
    pub watch: &'a OffThread<Watch>,
}

impl Drive {
    pub(super) async fn attach(
        &self,
        task: &Arc<Task>,
        goal: Goal,
        watch: &OffThread<Watch>,
    ) -> Result<Attempt, Error> {
        let (attachment, turn_lock, saved) = match self.acquire(task, goal).await? {
            Acquired::Refused(attempt) => return Ok(attempt),
            Acquired::Held(attachment, turn_lock, saved) => (attachment, turn_lock, saved),
        };
        self.follower.catch_up(task.id).await;
        attachment.emit(Event::Attached { pid: process::id() }).await;
        let assignment = &Assignment::new(&self.tasks, &attachment, turn_lock.as_ref());
        let execution = Execution { drive: self, assignment, goal, watch };
        let executed = execution.run(turn_lock, saved).await;
        if let Err(error) = &executed {
            // The caller gets the error itself, but may be in the background with nobody to tell.
            *attachment.display.lock().await = None;
            let text = describe(error).to_string();
            let record = text.clone();
            let recorded =
                attachment.with(move |at| at.task.dir.write_unsynced(LAST_ERROR, &record));
            ignore(recorded.await, "a waiter then shows the notice as well as the error");
            attachment.emit(Event::Notice { text: text.clone() }).await;
            if goal != Goal::Adoption {
                self.tasks.announce(task, Milestone::Stalled(text)).await;
            }
        }
        executed
    }

    async fn acquire(&self, task: &Arc<Task>, goal: Goal) -> Result<Acquired, Error> {
        let token = self.token.clone();
        let display = self.follower.display.clone().filter(|_| task.id == self.asked);
        let asked = self.question_asked.clone();
        let (tasks, task) = (self.tasks.clone(), task.clone());
        on_disk(move || {
            reach("task-lock").map_err(Error::cannot("lock", &task.dir.join(ATTACH_LOCK)))?;
            let Some(lock) = task.dir.try_lock(ATTACH_LOCK)? else {
                return Ok(Acquired::Refused(Attempt::LostRace));
            };
            // Another process may have attached, finished and released the lock since our check.
            if goal.is_reached(&task)? {
                return Ok(Acquired::Refused(Attempt::Reached));
            }
            if goal == Goal::Adoption {
                if task.is_awaited()? {
                    return Ok(Acquired::Refused(Attempt::Reached));
                }
            // Only the holder of the attach lock frees a slot, so this stays true.
            } else if !task.is_admitted()? && task.may_run_turns()? {
                return Ok(Acquired::Refused(Attempt::Yielded));
            } else if task.dir.has(LAST_ERROR)? {
                task.dir.remove(LAST_ERROR)?;
            }
            let turn_lock = TurnLock::try_take(&task, token.clone())?;
            let saved = task.pending_outcome(turn_lock.is_some())?;
            if saved.is_none() && turn_lock.is_none() {
                if goal == Goal::Adoption && task.must_start_turn(true)? {
                    task.slots().map_or(Ok(()), |slots| slots.release(&task))?;
                }
                return Ok(Acquired::Refused(Attempt::Yielded));
            }
            report(task.dir.write_unsynced(HOLDER, &current_holder()), "record who is attached");
            let attachment = Attachment::new(&tasks, task, display, asked, lock.into(), token);
            Ok(Acquired::Held(attachment, turn_lock.map(OffThread::new), saved))
        })
        .await
    }
}

impl Execution<'_> {
    async fn run(
        &self,
        turn_lock: Option<OffThread<TurnLock>>,
        saved: Option<Outcome>,
    ) -> Result<Attempt, Error> {
        let Self { drive, assignment, .. } = *self;
        let completion = match (saved, &turn_lock) {
            (None, Some(turn_lock)) => match Turns::run(self, turn_lock).await {
                Err(error) if assignment.is_cancelled().await? => {
                    // An unreadable turn must not block a cancel.
                    ignore::<(), _>(Err(error), "the turn of a cancelled task is not needed");
                    assignment.with(|at| at.task.pending_outcome(false)).await?
                }
                ended => ended?,
            },
            (saved, _) => saved,
        };
        let Some(completion) = completion else {
            if self.goal == Goal::Adoption {
                drive.tasks.clean_up(assignment, turn_lock).await?;
                self.release_slot().await?;
            }
            return Ok(if drive.drain.is_draining() { Attempt::Yielded } else { Attempt::Reached });
        };

        drive.tasks.release_turn_notes(assignment).await?;
        // Before the children, since one may be waiting to continue exactly this conversation.
        drive.tasks.clean_up(assignment, turn_lock).await?;
        self.settle(completion).await.map(|()| Attempt::Reached)
    }
}

fn current_holder() -> Holder {
    let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
    Holder { pid: process::id(), machine, since: crate::time::now() }
}
