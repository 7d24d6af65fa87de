//! The attach protocol: take the lock or watch, run the turns, settle.

mod attachment;
mod delegate;
mod departure;
mod follow;
mod hold;
mod next;
mod questions;
mod release;
mod settle;
mod turns;

use std::convert::Infallible;
use std::sync::Arc;

use exeunt_detached::ignore;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::{Notify, Semaphore, mpsc, oneshot};

pub(crate) use attachment::Attachment;
pub(crate) use departure::Departure;
pub use hold::ConversationHold;
pub(crate) use hold::Tenure;

use self::delegate::Losses;
use self::follow::Follower;
use crate::limits::{CHILDREN_AT_ONCE, POLL};
use crate::store::Task;
use crate::watch::Watch;
use crate::{Error, MessageId, TaskId, Tasks, Wait};

/// Each lock that a wait takes keeps one of these, so the wait can tell when all are released.
pub(crate) type Lease = mpsc::Sender<Infallible>;

/// One wait, and all that it executes: the task asked about, and descendants.
pub(crate) struct Drive {
    tasks: Tasks,
    asked: TaskId,
    wait: Wait,
    lease: Lease,
    departure: Departure,
    follower: Follower,
    /// Notified by the turns that are executed here, so that their questions need no poll.
    question_posed: Arc<Notify>,
    /// A task is executed in a place. A parent lends its own to its children, so that a tree of any
    /// shape makes progress, and these are for all the parents to share.
    spare_places: Semaphore,
    /// A parent has at most [`CHILDREN_AT_ONCE`] of these outstanding.
    errands: mpsc::UnboundedSender<Errand>,
}

/// A task to be pursued beside its parent. Inside it, a deep tree would overflow the stack.
struct Errand {
    id: TaskId,
    goal: Goal,
    lent_place: Arc<Semaphore>,
    done: oneshot::Sender<Result<(), Error>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Goal {
    Outcome,
    /// The reply, or else the outcome.
    Reply(MessageId),
}

impl Goal {
    fn message(self) -> Option<MessageId> {
        match self {
            Self::Outcome => None,
            Self::Reply(message) => Some(message),
        }
    }

    fn is_reached(self, task: &Task) -> Result<bool, Error> {
        let is_decided = match self {
            Self::Outcome => false,
            Self::Reply(message) => {
                task.is_answered(message)? || task.withdrawn()?.contains(&message)
            }
        };
        Ok(is_decided || task.outcome()?.is_some())
    }
}

/// What a look at a task, which takes no lock, says to do next.
#[derive(Debug, Clone, Copy)]
enum Prospect {
    Reached,
    /// Another holds the task, or the conversation that it needs.
    Busy,
    Free {
        has_turns: bool,
    },
}

/// How a try at executing a task ended.
#[derive(Debug, Clone, Copy)]
enum Attempt {
    Reached,
    /// Another got the attach lock first.
    Beaten,
    /// The goal is not reached, and nobody may be attached.
    GaveWay,
}

impl Drive {
    /// Returns once the goal is reached, by this process or another.
    pub(crate) async fn run(
        tasks: Tasks,
        asked: TaskId,
        goal: Goal,
        wait: Wait,
        lease: Lease,
        departure: Departure,
    ) -> Result<(), Error> {
        if let Some(hold) = &wait.hold {
            hold.admit(&tasks, asked).await?;
        }
        let spare_places = Semaphore::new(CHILDREN_AT_ONCE - 1);
        let (errands, mut to_begin) = mpsc::unbounded_channel();
        let follower = Follower::new(tasks.clone(), asked, goal, wait.display.clone());
        let question_posed = Arc::default();
        let drive = Self {
            tasks,
            asked,
            wait,
            lease,
            departure,
            follower,
            question_posed,
            spare_places,
            errands,
        };
        let run = async |Errand { id, goal, lent_place, done }| {
            let told = done.send(drive.pursue(id, goal, &lent_place).await);
            ignore(told.map_err(|_| "nobody waits"), "its parent has an error of its own to give");
        };
        let mut reached = std::pin::pin!(drive.errand(asked, goal, Semaphore::new(1).into()));
        let mut questions = Box::pin(drive.relay_questions());
        let mut running = FuturesUnordered::new();
        let reached = loop {
            tokio::select! {
                reached = &mut reached => break reached,
                Err(error) = &mut questions => return Err(error),
                Some(errand) = to_begin.recv() => running.push(run(errand)),
                Some(()) = running.next() => {}
            }
        };
        drop((questions, running));
        drive.follower.finish(reached.is_ok()).await;
        reached
    }

    async fn errand(
        &self,
        id: TaskId,
        goal: Goal,
        lent_place: Arc<Semaphore>,
    ) -> Result<(), Error> {
        let (done, result) = oneshot::channel();
        self.errands.send(Errand { id, goal, lent_place, done }).map_err(Error::internal)?;
        result.await.map_err(Error::internal)?
    }

    async fn pursue(&self, id: TaskId, goal: Goal, lent_place: &Semaphore) -> Result<(), Error> {
        let task = self.tasks.on_store(move |store| store.task(id)).await?;
        let paths = [&task.dir, &task.conversation.dir].map(|dir| dir.path().to_owned());
        let watch = Watch::of(&self.tasks.watcher, paths);
        let mut losses = Losses::default();
        loop {
            match self.look(&task, goal).await? {
                Prospect::Reached => return Ok(()),
                Prospect::Busy => self.follower.during(id, watch.changed()).await,
                Prospect::Free { .. } if self.wait.passive || self.departure.is_leaving() => {
                    self.follower.during(id, watch.changed()).await
                }
                Prospect::Free { has_turns } => {
                    let place = tokio::select! {
                        biased;
                        place = lent_place.acquire() => place,
                        place = self.spare_places.acquire() => place,
                    };
                    let attempt = match self.background_for(&task).filter(|_| has_turns) {
                        Some(other) => {
                            let delegated = self.delegate(other, &task, goal, &watch, &mut losses);
                            self.follower.during(id, delegated).await?
                        }
                        None => self.attach(&task, goal, &watch).await?,
                    };
                    drop(place);
                    match attempt {
                        Attempt::Reached => return Ok(()),
                        Attempt::Beaten => {}
                        // Letting go of a lock is a file event, so waiting for one would spin.
                        Attempt::GaveWay => tokio::time::sleep(POLL).await,
                    }
                }
            }
        }
    }

    async fn look(&self, task: &Arc<Task>, goal: Goal) -> Result<Prospect, Error> {
        let task = task.clone();
        self.tasks
            .on_store(move |store| {
                if goal.is_reached(&task)? {
                    return Ok(Prospect::Reached);
                } else if task.is_attached()? {
                    return Ok(Prospect::Busy);
                } else if !store.has(task.id)? {
                    return Err(Error::NotFound(task.id));
                }
                let has_turns = task.may_run_turns()?;
                if has_turns && task.is_conversation_busy()? {
                    return Ok(Prospect::Busy);
                }
                Ok(Prospect::Free { has_turns })
            })
            .await
    }
}
