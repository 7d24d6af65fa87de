//! Holding a task's attach lock, from taking it to the terminal record.

use std::sync::Arc;
use std::{fmt, process};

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
use crate::store::task::{ATTACH_LOCK, HOLDER, JOURNAL};
use crate::wait::{Display, show_all};
use crate::watch::{Watch, Watcher};
use crate::{Assignment, Entry, Error, Event, Holder, Outcome, Tasks};

/// The file with the last error that left the task resumable, as the journal shows it.
pub(super) const LAST_ERROR: &str = "last-error";

/// The right to execute a task. Fields drop in order, so the lock goes after the journal.
pub(crate) struct Attachment {
    pub task: Arc<Task>,
    pub watcher: OffThread<Watcher>,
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
            watcher: tasks.watcher.clone(),
            asked,
            _lock: lock,
            _token: token,
        })
    }
}

impl fmt::Debug for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attachment").field("task", &self.task.id).finish_non_exhaustive()
    }
}

impl OffThread<Attachment> {
    pub(crate) async fn emit(&self, event: Event) {
        if let Event::Asked { question: Some(_), .. } = event {
            self.asked.notify_one();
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
    Turns(OffThread<Attachment>, OffThread<TurnLock>),
    /// The outcome is saved. Settling needs no conversation, so one that is busy cannot delay it.
    Settling(OffThread<Attachment>, Option<OffThread<TurnLock>>, Outcome),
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
            Acquired::Turns(attachment, turn_lock) => (attachment, Some(turn_lock), None),
            Acquired::Settling(attachment, turn_lock, saved) => {
                (attachment, turn_lock, Some(saved))
            }
        };
        self.follower.catch_up(task.id).await;
        attachment.emit(Event::Attached { pid: process::id() }).await;
        let executed = self.execute(&attachment, turn_lock, saved, goal, watch).await;
        if let Err(error) = &executed {
            // The caller gets the error itself, but may be in the background with nobody to tell.
            *attachment.display.lock().await = None;
            let text = describe(error).to_string();
            let record = text.clone();
            let recorded =
                attachment.with(move |at| at.task.dir.write_unsynced(LAST_ERROR, &record));
            ignore(recorded.await, "a waiter then shows the notice as well as the error");
            attachment.emit(Event::Notice { text }).await;
        }
        executed
    }

    async fn execute(
        &self,
        attachment: &OffThread<Attachment>,
        turn_lock: Option<OffThread<TurnLock>>,
        saved: Option<Outcome>,
        goal: Goal,
        watch: &OffThread<Watch>,
    ) -> Result<Attempt, Error> {
        let assignment = Assignment::new(&self.tasks, attachment, turn_lock.as_ref());
        let completion = match (saved, &turn_lock) {
            (None, Some(turn_lock)) => {
                match Turns::run(self, attachment, turn_lock, &assignment, goal, watch).await {
                    Err(error) if assignment.is_cancelled().await? => {
                        // An unreadable turn must not block a cancel.
                        ignore::<(), _>(Err(error), "the turn of a cancelled task is not needed");
                        attachment.with(|at| at.task.pending_outcome(false)).await?
                    }
                    ended => ended?,
                }
            }
            (saved, _) => saved,
        };
        let Some(completion) = completion else {
            let is_cut_short = self.drain.is_draining();
            return Ok(if is_cut_short { Attempt::Yielded } else { Attempt::Reached });
        };

        self.tasks.release_turn_notes(attachment, &assignment).await?;
        // Before the children, since one may be waiting to continue exactly this conversation.
        self.tasks.clean_up(&assignment, turn_lock).await?;
        self.settle(attachment, &assignment, completion, watch).await.map(|()| Attempt::Reached)
    }

    async fn acquire(&self, task: &Arc<Task>, goal: Goal) -> Result<Acquired, Error> {
        let token = self.token.clone();
        let display = self.follower.display().filter(|_| task.id == self.asked);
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
            let turn_lock = TurnLock::try_take(&task, token.clone())?;
            let saved = task.pending_outcome(turn_lock.is_some())?;
            let attachment = || {
                report(
                    task.dir.write_unsynced(HOLDER, &current_holder()),
                    "record who is attached",
                );
                Attachment::new(&tasks, task.clone(), display, asked, lock.into(), token)
            };
            Ok(match (saved, turn_lock.map(OffThread::new)) {
                (Some(saved), turn_lock) => Acquired::Settling(attachment(), turn_lock, saved),
                (None, Some(turn_lock)) => Acquired::Turns(attachment(), turn_lock),
                (None, None) => Acquired::Refused(Attempt::Yielded),
            })
        })
        .await
    }
}

fn current_holder() -> Holder {
    let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
    Holder { pid: process::id(), machine, since: crate::time::now() }
}
