//! The attach protocol: take the lock or watch, run the turns, settle.

mod attachment;
mod delegate;
mod follow;
mod hold;
mod next;
mod questions;
mod queue;
mod release;
mod retries;
mod settle;
mod turns;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use exeunt_detached::ignore;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::{Notify, Semaphore, mpsc, oneshot, watch};

pub(crate) use attachment::Attachment;
pub use hold::ConversationHold;
pub(crate) use hold::TurnLock;

use self::attachment::Execution;
use self::delegate::LostExecutors;
use self::follow::Follower;
use crate::limits::{CHILDREN_AT_ONCE, POLL};
use crate::queue::STANDBY_LOCK;
use crate::store::Task;
use crate::watch::Watch;
use crate::{Error, MessageId, TaskId, Tasks, Wait};

/// Every lock that a wait takes holds a clone, so the channel closes when all are released.
pub(crate) type LockToken = mpsc::Sender<Infallible>;

/// The state of one wait, which executes the root task and its descendants.
pub(crate) struct Drive {
    tasks: Tasks,
    asked: TaskId,
    wait: Wait,
    token: LockToken,
    drain: Drain,
    follower: Follower,
    /// Notified by the turns that are executed here, so that their questions need no poll.
    question_asked: Arc<Notify>,
    /// Each running task holds a concurrency permit. A parent lends its own to its children, so
    /// that a tree of any shape makes progress. These are the rest, shared by all parents.
    shared_permits: Semaphore,
    /// A parent has at most [`CHILDREN_AT_ONCE`] of these outstanding.
    jobs: mpsc::UnboundedSender<Job>,
}

/// Lets a wait that has timed out finish the turns which would otherwise be lost.
#[derive(Debug, Clone, Default)]
pub(crate) struct Drain {
    is_draining: Arc<AtomicBool>,
    /// Has one receiver for each task whose turn would be lost if the drive were dropped now.
    at_risk: watch::Sender<()>,
}

impl Drain {
    /// Stops the drive from starting anything. Returns whether it has turns to finish.
    pub(crate) fn begin(&self) -> bool {
        self.is_draining.store(true, Ordering::Relaxed);
        self.at_risk.receiver_count() > 0
    }

    fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::Relaxed)
    }

    /// Keeps the drive running until the guard is dropped.
    fn delay(&self) -> watch::Receiver<()> {
        self.at_risk.subscribe()
    }

    pub(crate) async fn turns_finished(&self) {
        self.at_risk.closed().await;
    }
}

/// A task to drive, polled beside its parent. Nested in the parent's future, a deep tree would
/// overflow the stack.
struct Job {
    id: TaskId,
    goal: Goal,
    parent_permit: Arc<Semaphore>,
    done: oneshot::Sender<Result<(), Error>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Goal {
    Outcome,
    /// The reply, or else the outcome.
    Reply(MessageId),
    /// The end of what a lost executor left running, so that the task needs no slot. No turn is started.
    Adoption,
}

impl Goal {
    fn message(self) -> Option<MessageId> {
        match self {
            Self::Outcome | Self::Adoption => None,
            Self::Reply(message) => Some(message),
        }
    }

    fn is_reached(self, task: &Task) -> Result<bool, Error> {
        let is_decided = match self {
            Self::Outcome | Self::Adoption => false,
            Self::Reply(message) => {
                task.is_answered(message)? || task.withdrawn()?.contains(&message)
            }
        };
        Ok(is_decided || task.outcome()?.is_some())
    }
}

/// A task's state as found without taking a lock.
#[derive(Debug, Clone, Copy)]
enum Availability {
    Reached,
    /// Another holds the task or the conversation that it needs, or is its standby.
    Busy,
    /// It is to begin with the environment of a standby that is gone.
    Lost,
    Free {
        has_turns: bool,
    },
}

/// How a try at executing a task ended.
#[derive(Debug, Clone, Copy)]
enum Attempt {
    Reached,
    /// Another got the attach lock first.
    LostRace,
    /// The goal is not reached, and the task may now be idle.
    Yielded,
}

impl Drive {
    /// Returns once the goal is reached, by this process or another.
    pub(crate) async fn run(
        tasks: Tasks,
        asked: TaskId,
        goal: Goal,
        wait: Wait,
        token: LockToken,
        drain: Drain,
    ) -> Result<(), Error> {
        if let Some(hold) = &wait.hold {
            hold.admit(&tasks, asked).await?;
        }
        let shared_permits = Semaphore::new(CHILDREN_AT_ONCE - 1);
        let (jobs, mut new_jobs) = mpsc::unbounded_channel();
        let follower = Follower::new(tasks.clone(), asked, goal, &wait, drain.clone());
        let question_asked = Arc::default();
        let drive = Self {
            tasks,
            asked,
            wait,
            token,
            drain,
            follower,
            question_asked,
            shared_permits,
            jobs,
        };
        let run = async |Job { id, goal, parent_permit, done }| {
            let told = done.send(drive.drive_task(id, goal, &parent_permit).await);
            ignore(told.map_err(|_| "nobody waits"), "its parent has an error of its own to give");
        };
        let mut reached = std::pin::pin!(drive.submit(asked, goal, Semaphore::new(1).into()));
        let mut questions = Box::pin(drive.relay_questions());
        let mut running = FuturesUnordered::new();
        let reached = loop {
            tokio::select! {
                reached = &mut reached => break reached,
                Err(error) = &mut questions => return Err(error),
                Some(submit) = new_jobs.recv() => running.push(run(submit)),
                Some(()) = running.next() => {}
            }
        };
        drop((questions, running));
        drive.follower.finish(reached.is_ok()).await;
        reached
    }

    async fn submit(
        &self,
        id: TaskId,
        goal: Goal,
        parent_permit: Arc<Semaphore>,
    ) -> Result<(), Error> {
        let (done, result) = oneshot::channel();
        self.jobs.send(Job { id, goal, parent_permit, done }).map_err(Error::internal)?;
        result.await.map_err(Error::internal)?
    }

    async fn drive_task(
        &self,
        id: TaskId,
        goal: Goal,
        parent_permit: &Semaphore,
    ) -> Result<(), Error> {
        let task = self.tasks.on_store(move |store| store.task(id)).await?;
        let paths = [&task.dir, &task.conversation.dir].map(|dir| dir.path().to_owned());
        let watch = Watch::of(&self.tasks.watcher, paths);
        if goal == Goal::Adoption {
            return self.attach(&task, goal, &watch).await.map(drop);
        }
        let (mut losses, mut waiter_lock, mut has_warned) = (LostExecutors::default(), None, false);
        loop {
            match self.availability(&task, goal).await? {
                Availability::Reached => return Ok(()),
                Availability::Busy => {
                    self.leave_queue(&task).await;
                    self.follower.during(id, watch.changed()).await
                }
                Availability::Lost => {
                    if !std::mem::replace(&mut has_warned, true) {
                        self.warn_of_lost_standby(id).await;
                    }
                    self.follower.during(id, watch.changed()).await
                }
                Availability::Free { .. } if self.wait.passive || self.drain.is_draining() => {
                    self.follower.during(id, watch.changed()).await
                }
                Availability::Free { has_turns } => {
                    let background = self.background_for(&task).filter(|_| has_turns);
                    if has_turns && background.is_none() && task.spec.schedule.is_queued() {
                        waiter_lock.replace(self.wait_in_queue(&task).await?);
                    }
                    self.leave_queue(&task).await;
                    let permit = tokio::select! {
                        biased;
                        permit = parent_permit.acquire() => permit,
                        permit = self.shared_permits.acquire() => permit,
                    };
                    let attempt = match background {
                        Some(other) => {
                            let delegated = self.delegate(other, &task, goal, &watch, &mut losses);
                            self.follower.during(id, delegated).await?
                        }
                        None => self.attach(&task, goal, &watch).await?,
                    };
                    drop(permit);
                    match attempt {
                        Attempt::Reached => return Ok(()),
                        Attempt::LostRace => {}
                        // Releasing our own lock causes a file event, so waiting for one would spin.
                        Attempt::Yielded => tokio::time::sleep(POLL).await,
                    }
                }
            }
        }
    }

    async fn availability(&self, task: &Arc<Task>, goal: Goal) -> Result<Availability, Error> {
        let (task, is_standby) = (task.clone(), self.wait.is_background && task.id == self.asked);
        self.tasks
            .on_store(move |store| {
                // First, so that a standby which has finished its task is not taken for lost.
                let has_standby = task.dir.is_locked(STANDBY_LOCK)?;
                if goal.is_reached(&task)? {
                    return Ok(Availability::Reached);
                } else if task.is_attached()? {
                    return Ok(Availability::Busy);
                } else if !store.has(task.id)? {
                    return Err(Error::NotFound(task.id));
                }
                let has_turns = task.may_run_turns()?;
                if has_turns && task.is_conversation_busy()? {
                    return Ok(Availability::Busy);
                }
                if has_turns && !is_standby && task.has_had_standby()? {
                    if has_standby || task.is_awaited()? && !task.has_begun()? {
                        return Ok(Availability::Busy);
                    } else if task.spec.schedule.is_queued() && !task.has_begun()? {
                        return Ok(Availability::Lost);
                    }
                }
                Ok(Availability::Free { has_turns })
            })
            .await
    }
}
