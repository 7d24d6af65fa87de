//! Holding a task's attach lock, from taking it to the terminal record.

use std::sync::Arc;
use std::time::SystemTime;
use std::{fmt, process};

use exeunt_detached::{blocking, describe, ignore, report};
use parking_lot::Mutex;

use super::turns::Turns;
use super::{Attempt, Drive, Goal, Lease, Tenure};
use crate::executor::hook;
use crate::failpoint::reach;
use crate::journal::Writer;
use crate::pool::{OffThread, on_disk};
use crate::store::task::{ATTACH_LOCK, COMPLETION, HOLDER, JOURNAL};
use crate::store::{Lock, Task};
use crate::wait::Display;
use crate::watch::{Watch, Watcher};
use crate::{Approver, Assignment, Entry, Error, Event, Holder, Note, Outcome, Stop};

/// The right to execute a task. Fields drop in order, so the lock goes after the journal.
pub(crate) struct Attachment {
    pub task: Arc<Task>,
    pub watcher: OffThread<Watcher>,
    pub approver: Option<Arc<dyn Approver>>,
    pub(super) journal: Mutex<Writer>,
    /// Locked for a whole event, so that the file and the display get events in one order.
    display: tokio::sync::Mutex<Option<Display>>,
    _lock: Lock,
    _lease: Lease,
}

impl fmt::Debug for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attachment").field("task", &self.task.id).finish_non_exhaustive()
    }
}

impl OffThread<Attachment> {
    pub(crate) async fn emit(&self, event: Event) {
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
        attachment.emit(Event::Attached { pid: process::id() }).await;
        let executed = self.execute(&attachment, tenure, saved, goal, watch).await;
        if let Err(error) = &executed {
            // The caller gets the error itself, but may be in the background with nobody to tell.
            *attachment.display.lock().await = None;
            attachment.emit(Event::Notice { text: describe(error).to_string() }).await;
        }
        executed.map(|()| Attempt::Reached)
    }

    async fn execute(
        &self,
        attachment: &OffThread<Attachment>,
        tenure: Option<OffThread<Tenure>>,
        saved: Option<Outcome>,
        goal: Goal,
        watch: &OffThread<Watch>,
    ) -> Result<(), Error> {
        let task = &attachment.task;
        let assignment = Assignment {
            task: task.clone(),
            home: self.tasks.store.home.clone(),
            attachment: attachment.downgrade(),
            tenure: tenure.as_ref().map(OffThread::downgrade).unwrap_or_default(),
        };

        let completion = match (saved, &tenure) {
            (None, Some(tenure)) => {
                Turns::run(self, attachment, tenure, &assignment, goal, watch).await?
            }
            (saved, _) => saved,
        };
        let Some(completion) = completion else { return Ok(()) };

        self.release_notes(attachment, &assignment).await?;
        if let Some(tenure) = tenure {
            // A process without the executor can still settle a task that left no note.
            if let Ok(executor) = self.tasks.executor(&task.spec.plan.executor) {
                let cleaned = hook(executor.clean_up(&assignment)).await;
                cleaned.map_err(|source| Error::Lack { task: task.id, source })?;
            }
            // A child may be waiting to continue this very conversation.
            tenure.close().await;
        }
        self.settle(attachment, completion, watch).await
    }

    async fn enter(&self, task: &Arc<Task>, goal: Goal) -> Result<Entrance, Error> {
        let (hold, lease) = (self.hold_for(task).cloned(), self.lease.clone());
        let (watcher, approver) = (self.tasks.watcher.clone(), self.wait.approver.clone());
        let display = self.wait.display.clone().filter(|_| task.id == self.asked);
        let task = task.clone();
        on_disk(move || {
            let path = task.dir.join(ATTACH_LOCK);
            reach("lock").map_err(Error::cannot("lock", &path))?;
            let Some(lock) = Lock::try_take(&path)? else {
                return Ok(Entrance::Refused(Attempt::Beaten));
            };
            // Another may have attached, done the work and let go since our look.
            if goal.is_reached(&task)? {
                return Ok(Entrance::Refused(Attempt::Reached));
            }
            let tenure = Tenure::try_take(&task.conversation, hold, lease.clone())?;
            let saved = task.saved_or_doomed()?;
            let attachment = || {
                report(task.dir.write_lightly(HOLDER, &fingerprint()), "record who is attached");
                OffThread::new(Attachment {
                    journal: Mutex::new(Writer::Unopened(task.dir.join(JOURNAL))),
                    display: display.into(),
                    task: task.clone(),
                    watcher,
                    approver,
                    _lock: lock,
                    _lease: lease,
                })
            };
            Ok(match (saved, tenure.map(OffThread::new)) {
                (Some(saved), tenure) => Entrance::Settling(attachment(), tenure, saved),
                (None, Some(tenure)) => Entrance::Turns(attachment(), tenure),
                (None, None) => Entrance::Refused(Attempt::GaveWay),
            })
        })
        .await
    }

    /// Hands the executor the note of each turn that will never run again.
    ///
    /// A note is released before the next turn begins, so only two can exist: the last committed
    /// turn's, and that of the turn after it.
    pub(super) async fn release_notes(
        &self,
        attachment: &OffThread<Attachment>,
        assignment: &Assignment,
    ) -> Result<(), Error> {
        let spent = attachment.with(|Attachment { task, .. }| {
            let queue = task.queue()?;
            let given_up = task.dir.has(COMPLETION)?.then(|| queue.head());
            let mut spent = Vec::new();
            for message in queue.last_answered().into_iter().chain(given_up) {
                spent.extend(task.dir.has(&Note::name(message))?.then_some(message));
            }
            Ok(spent)
        });
        for message in spent.await? {
            let executor = self.tasks.executor(&assignment.plan().executor)?;
            let released =
                hook(executor.release(assignment, &Note::of_turn(assignment, message))).await;
            released.map_err(|source| Error::Lack { task: assignment.id(), source })?;
            attachment.with(move |at| at.task.dir.remove(&Note::name(message))).await?;
        }
        Ok(())
    }
}

impl Task {
    /// The pending completion, which is saved first if a cancel or the deadline has decided it.
    pub(super) fn saved_or_doomed(&self) -> Result<Option<Outcome>, Error> {
        if let Some(saved) = self.completion()? {
            return Ok(Some(saved));
        }
        let outcome = match self.doom()? {
            None => return Ok(None),
            Some(Stop::Cancel) => Outcome::cancelled(self.usage()?),
            Some(_) => Outcome::late(self.usage()?),
        };
        self.save_completion(outcome).map(Some)
    }

    /// After this the task runs no more turns, and takes no more messages or children.
    pub(super) fn save_completion(&self, outcome: Outcome) -> Result<Outcome, Error> {
        let _inbox_lock = self.lock_inbox()?;
        self.dir.write(COMPLETION, &outcome).map(|()| outcome)
    }
}

fn fingerprint() -> Holder {
    let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
    Holder { pid: process::id(), machine, since: SystemTime::now() }
}
