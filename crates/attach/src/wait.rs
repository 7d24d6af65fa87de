//! Waiting for a task or a reply, which executes the task if nobody else does.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, future, io};

use async_trait::async_trait;
use exeunt_detached::{BoxError, blocking, ignore, report};
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::drive::{Drain, Drive, Goal};
use crate::store::Task;
use crate::{
    Approver, ConversationHold, Entry, Error, MessageId, Outcome, Plan, Standby, TaskId, Tasks,
    TurnRecord,
};

/// A timeout of this much, or more, is none.
const FOREVER: Duration = Duration::from_secs(30 * 365 * 24 * 3600);

/// How long a wait that is over waits for its last write to end and its locks to be released.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) type Display = Arc<dyn Fn(&Entry) -> io::Result<()> + Send + Sync>;

/// Shows entries, and returns whether the display still works. It is a blocking job of its own, so
/// that a display which blocks cannot keep the attach lock past a timeout.
pub(crate) async fn show_all(display: Display, entries: Vec<Entry>) -> bool {
    let shown = blocking("show an event", move || entries.iter().try_for_each(&*display)).await;
    let Some(shown) = report(shown, "show an event") else { return false };
    let works = shown.is_ok();
    ignore(shown, "a task goes on without its display");
    works
}

/// How to wait. By default: for ever, executing the task whenever nobody else does, showing nothing.
#[derive(Clone, Default)]
#[must_use]
pub struct Wait {
    pub(crate) timeout: Option<Duration>,
    pub(crate) passive: bool,
    pub(crate) is_background: bool,
    pub(crate) display: Option<Display>,
    pub(crate) approver: Option<Arc<dyn Approver>>,
    pub(crate) hold: Option<ConversationHold>,
}

impl Wait {
    /// The default.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives up after so long, even in the middle of a turn, and settles nothing.
    ///
    /// Turns that would be lost by that are left to the [`Background`]. If there is none they run
    /// here, and those under way at the timeout go on, unshown, as a task of the Tokio runtime. They
    /// keep their locks and this wait's approver until they are committed, and no other is begun.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout).filter(|&timeout| timeout < FOREVER), ..self }
    }

    /// Only watches, and never executes.
    pub fn passive(self) -> Self {
        Self { passive: true, ..self }
    }

    /// Says that this is the wait which a [`Background`] has started, and so the one to execute a task
    /// that was left to that.
    pub fn in_background(self) -> Self {
        Self { is_background: true, ..self }
    }

    /// Shows each event of the task asked about, but not of its children, as it is journalled. A turn
    /// that is already running is shown from its start.
    ///
    /// It runs on the blocking pool, and a turn that this wait executes waits for it. After an error
    /// it is not called again.
    pub fn show(self, display: impl Fn(&Entry) -> io::Result<()> + Send + Sync + 'static) -> Self {
        Self { display: Some(Arc::new(display)), ..self }
    }

    /// Puts to `approver` the questions of the task and its descendants, whoever executes them.
    pub fn approver(self, approver: impl Approver) -> Self {
        Self { approver: Some(Arc::new(approver)), ..self }
    }

    /// Lets the task run turns under a hold on their conversation, which would otherwise keep it out.
    pub fn holding(self, hold: ConversationHold) -> Self {
        Self { hold: Some(hold), ..self }
    }
}

impl fmt::Debug for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Wait")
            .field("timeout", &self.timeout)
            .field("passive", &self.passive)
            .finish_non_exhaustive()
    }
}

/// How a wait ended.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub enum Waited<T> {
    /// What was waited for exists.
    Done(T),
    /// The time ran out first.
    TimedOut {
        /// Whether the task is still being executed, by somebody else or to finish a turn.
        attached: bool,
    },
}

impl<T> Waited<T> {
    /// What was waited for, unless the time ran out.
    pub fn done(self) -> Option<T> {
        match self {
            Self::Done(value) => Some(value),
            Self::TimedOut { .. } => None,
        }
    }
}

/// What became of one message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reply {
    /// Its own turn.
    Answered(TurnRecord),
    /// The task finished without answering it.
    Unanswered {
        /// The message.
        message: MessageId,
        /// The task's terminal record.
        outcome: Outcome,
    },
    /// It was [withdrawn](Tasks::withdraw) before its turn.
    Withdrawn,
}

/// A way to execute a task that goes on when the wait that asked for it has gone.
///
/// It gets the turns that [would not outlive](crate::Executor::turns_outlive_attach) that wait.
#[async_trait]
pub trait Background: Send + Sync + 'static {
    /// Has something else [wait](Tasks::wait) for `task`, or for the [reply](Tasks::reply) to
    /// `message`, with no timeout. Returns when that is over, and with an error if it gave up. An
    /// [`Error`] is passed on as it is, and any other as [`Error::Lack`].
    ///
    /// One that was killed is no error: this is then called again, [up to a limit](crate::limits::BACKGROUND_STARTS).
    /// Dropping this future must not stop it.
    async fn drive(&self, task: TaskId, message: Option<MessageId>) -> Result<(), BoxError>;

    /// Starts a process that holds this one's environment, behaves as `standby` says, and then waits
    /// for `task` [in the background](Wait::in_background). Returns once that shows its presence.
    ///
    /// The standby's paths are relative to the directory that the tasks were [opened](Tasks::open) in. If
    /// it is the queue's lock that wakes the process, the wait must have that file as its standard input.
    async fn stand_by(
        &self,
        _task: TaskId,
        _plan: &Plan,
        _standby: Standby,
    ) -> Result<(), BoxError> {
        Err(Error::NoBackground.into())
    }

    /// Whether a wait with no timeout uses it too, so that killing the waiter ends no turn.
    ///
    /// This must be false for the wait that [`drive`](Self::drive) starts, which would start another.
    fn serves_every_wait(&self) -> bool {
        false
    }
}

impl Tasks {
    /// Whether every running turn goes on when a wait is dropped, or its process is killed.
    pub fn turns_outlive_waits(&self) -> bool {
        self.background.as_ref().is_some_and(|background| background.serves_every_wait())
            || self.executors.values().all(|executor| executor.turns_outlive_attach())
    }

    /// Waits for the task's terminal record, and executes the task whenever nobody else does.
    ///
    /// Dropping the future releases the task and leaves it resumable, as a crash would, unless the
    /// [`Background`] has it.
    pub async fn wait(&self, id: TaskId, wait: Wait) -> Result<Waited<Outcome>, Error> {
        self.wait_for(id, Goal::Outcome, wait, Task::outcome).await
    }

    /// Like [`wait`](Self::wait), but releases the task and returns as soon as that message has its
    /// reply.
    pub async fn reply(
        &self,
        id: TaskId,
        message: MessageId,
        wait: Wait,
    ) -> Result<Waited<Reply>, Error> {
        let find = move |task: &Task| {
            // In this order, because no turn is committed after the terminal record.
            let outcome = task.outcome()?;
            if task.is_answered(message)? {
                Ok(Some(Reply::Answered(task.conversation.turn(id, message)?)))
            } else if task.withdrawn()?.contains(&message) {
                Ok(Some(Reply::Withdrawn))
            } else if task.text(message)?.is_none() {
                Err(Error::NoMessage { task: id, message })
            } else {
                Ok(outcome.map(|outcome| Reply::Unanswered { message, outcome }))
            }
        };
        self.wait_for(id, Goal::Reply(message), wait, find).await
    }

    async fn wait_for<T: Send + 'static>(
        &self,
        id: TaskId,
        goal: Goal,
        wait: Wait,
        find: impl Fn(&Task) -> Result<Option<T>, Error> + Copy + Send + 'static,
    ) -> Result<Waited<T>, Error> {
        let give_up = wait.timeout.map(|timeout| Instant::now() + timeout);
        self.refuse_deadlock(id).await?;
        if let Some(found) = self.on_task(id, move |task| find(task)).await? {
            return Ok(Waited::Done(found));
        }

        // A background executor is no part of the turn whose environment it has.
        let loan = if wait.is_background { None } else { Some(self.lend_slot().await?) };
        let (token, mut tokens) = mpsc::channel(1);
        let expiry = async {
            match give_up {
                Some(time) if time <= Instant::now() => {}
                Some(time) => tokio::time::sleep_until(time).await,
                None => future::pending().await,
            }
        };
        let drain = Drain::default();
        let mut drive = Box::pin(Drive::run(self.clone(), id, goal, wait, token, drain.clone()));
        let driven = tokio::select! {
            biased;
            () = expiry => None,
            driven = &mut drive => Some(driven),
        };
        if driven.is_none() && drain.begin() {
            self.overdue.runner().run_detached("finish a turn", |_| async move {
                tokio::select! {
                    driven = drive => driven,
                    () = drain.turns_finished() => Ok(()),
                }
            });
        } else {
            drop(drive);
            // Wait until our locks are released, so that nobody mistakes them for another executor's.
            let released = tokio::time::timeout(RELEASE_TIMEOUT, tokens.recv()).await;
            ignore(released, "a hung write keeps its lock, so the task really is attached");
            driven.transpose()?;
        }
        if let Some(loan) = loan {
            loan.reclaim(self, give_up).await?;
        }

        self.on_task(id, move |task| {
            let attached = task.is_attached()?;
            Ok(find(task)?.map_or(Waited::TimedOut { attached }, Waited::Done))
        })
        .await
    }

    async fn refuse_deadlock(&self, task: TaskId) -> Result<(), Error> {
        let Some(caller) = self.caller else { return Ok(()) };
        let above = self.on_task(caller, move |caller| Ok(caller.spec.ancestors.contains(&task)));
        match above.await {
            Ok(above) if above || caller == task => Err(Error::WouldDeadlock { caller, task }),
            Ok(_) | Err(Error::NotFound(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
