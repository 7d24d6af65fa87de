//! Holding a task's attach lock, from taking it to the terminal record.

use std::sync::Arc;
use std::{fmt, process};

use exeunt_detached::{blocking, describe, ignore, report};
use exeunt_sys::failpoint::reach;
use exeunt_sys::fs::DirLock;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::turns::Turns;
use super::{Attempt, Drive, Goal, Lease, Tenure};
use crate::journal::Writer;
use crate::pool::{OffThread, on_disk};
use crate::store::Task;
use crate::store::task::{ATTACH_LOCK, HOLDER, JOURNAL};
use crate::wait::Display;
use crate::watch::{Watch, Watcher};
use crate::{Assignment, Entry, Error, Event, Holder, Outcome, Tasks};

/// The record of the last error that left the task resumable, as its journal has it.
pub(super) const LAST_ERROR: &str = "last-error";

/// How an attach's events reach the wait that made it.
#[derive(Default)]
pub(super) struct Listeners {
    display: Option<Display>,
    /// Notified of each question.
    asked: Arc<Notify>,
}

/// The right to execute a task. Fields drop in order, so the lock goes after the journal.
pub(crate) struct Attachment {
    pub task: Arc<Task>,
    pub watcher: OffThread<Watcher>,
    pub(super) journal: Mutex<Writer>,
    /// Locked for a whole event, so that the file and the display get events in one order.
    display: tokio::sync::Mutex<Option<Display>>,
    asked: Arc<Notify>,
    _lock: Arc<DirLock>,
    _lease: Lease,
}

impl Attachment {
    pub(super) fn new(
        tasks: &Tasks,
        task: Arc<Task>,
        Listeners { display, asked }: Listeners,
        lock: Arc<DirLock>,
        lease: Lease,
    ) -> OffThread<Self> {
        OffThread::new(Self {
            journal: Mutex::new(Writer::Unopened(task.dir.join(JOURNAL))),
            display: display.into(),
            task,
            watcher: tasks.watcher.clone(),
            asked,
            _lock: lock,
            _lease: lease,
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
        // A job of its own, so that a display which blocks cannot keep the lock past a timeout.
        if let Some((entries, show)) = entries.zip(display.clone()) {
            let shown =
                blocking("show an event", move || entries.iter().try_for_each(&*show)).await;
            match report(shown, "show an event") {
                Some(Ok(())) => return,
                Some(closed) => ignore(closed, "a task goes on without its display"),
                None => {}
            }
            *display = None;
        }
    }
}

/// What came of trying the locks.
enum Entrance {
    Refused(Attempt),
    Turns(OffThread<Attachment>, OffThread<Tenure>),
    /// The outcome is saved. Settling needs no conversation, so one that is busy cannot delay it.
    Settling(OffThread<Attachment>, Option<OffThread<Tenure>>, Outcome),
}

impl Drive {
    pub(super) async fn attach(
        &self,
        task: &Arc<Task>,
        goal: Goal,
        watch: &OffThread<Watch>,
    ) -> Result<Attempt, Error> {
        let (attachment, tenure, saved) = match self.enter(task, goal).await? {
            Entrance::Refused(attempt) => return Ok(attempt),
            Entrance::Turns(attachment, tenure) => (attachment, Some(tenure), None),
            Entrance::Settling(attachment, tenure, saved) => (attachment, tenure, Some(saved)),
        };
        self.follower.hand_over(task.id).await;
        attachment.emit(Event::Attached { pid: process::id() }).await;
        let executed = self.execute(&attachment, tenure, saved, goal, watch).await;
        if let Err(error) = &executed {
            // The caller gets the error itself, but may be in the background with nobody to tell.
            *attachment.display.lock().await = None;
            let text = describe(error).to_string();
            let record = text.clone();
            let recorded =
                attachment.with(move |at| at.task.dir.write_lightly(LAST_ERROR, &record));
            ignore(recorded.await, "a waiter then shows the notice as well as the error");
            attachment.emit(Event::Notice { text }).await;
        }
        executed
    }

    async fn execute(
        &self,
        attachment: &OffThread<Attachment>,
        tenure: Option<OffThread<Tenure>>,
        saved: Option<Outcome>,
        goal: Goal,
        watch: &OffThread<Watch>,
    ) -> Result<Attempt, Error> {
        let assignment = Assignment::new(&self.tasks, attachment, tenure.as_ref());
        let completion = match (saved, &tenure) {
            (None, Some(tenure)) => {
                match Turns::run(self, attachment, tenure, &assignment, goal, watch).await {
                    Err(error) if assignment.is_cancelled().await? => {
                        // Whatever keeps its turn from being read does not hold up a cancel.
                        ignore::<(), _>(Err(error), "the turn of a cancelled task is not needed");
                        attachment.with(|at| at.task.saved_or_doomed(false)).await?
                    }
                    ended => ended?,
                }
            }
            (saved, _) => saved,
        };
        let Some(completion) = completion else {
            return Ok(if self.departure.is_leaving() {
                Attempt::GaveWay
            } else {
                Attempt::Reached
            });
        };

        self.tasks.release_turn_notes(attachment, &assignment).await?;
        // Before the children, since one may be waiting to continue this very conversation.
        self.tasks.clean_up(&assignment, tenure).await?;
        self.settle(attachment, &assignment, completion, watch).await.map(|()| Attempt::Reached)
    }

    async fn enter(&self, task: &Arc<Task>, goal: Goal) -> Result<Entrance, Error> {
        let lease = self.lease.clone();
        let display = self.follower.display().filter(|_| task.id == self.asked);
        let listeners = Listeners { display, asked: self.question_posed.clone() };
        let (tasks, task) = (self.tasks.clone(), task.clone());
        on_disk(move || {
            reach("task-lock").map_err(Error::cannot("lock", &task.dir.join(ATTACH_LOCK)))?;
            let Some(lock) = task.dir.try_lock(ATTACH_LOCK)? else {
                return Ok(Entrance::Refused(Attempt::Beaten));
            };
            // Another may have attached, done the work and let go since our look.
            if goal.is_reached(&task)? {
                return Ok(Entrance::Refused(Attempt::Reached));
            }
            let tenure = Tenure::try_take(&task, lease.clone())?;
            let saved = task.saved_or_doomed(tenure.is_some())?;
            let attachment = || {
                report(task.dir.write_lightly(HOLDER, &fingerprint()), "record who is attached");
                Attachment::new(&tasks, task.clone(), listeners, lock.into(), lease)
            };
            Ok(match (saved, tenure.map(OffThread::new)) {
                (Some(saved), tenure) => Entrance::Settling(attachment(), tenure, saved),
                (None, Some(tenure)) => Entrance::Turns(attachment(), tenure),
                (None, None) => Entrance::Refused(Attempt::GaveWay),
            })
        })
        .await
    }
}

fn fingerprint() -> Holder {
    let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
    Holder { pid: process::id(), machine, since: crate::time::now() }
}
