//! Reading tasks' state. Nothing here takes a lock or writes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::queue::Needs;
use crate::store::Task;
use crate::store::task::{COMPLETION, HOLDER, LAST_ERROR, UNANSWERED};
use crate::{
    ConversationId, Ending, Error, MessageId, Name, Outcome, Plan, Question, Retry, Schedule,
    TaskId, Tasks, TurnRecord, Usage,
};

/// A task as it was found.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// Its id.
    pub id: TaskId,
    /// Its name, which a newer task may have taken.
    pub name: Option<Name>,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// Where it stands.
    pub state: State,
    /// When it may run, and how often.
    pub schedule: Schedule,
    /// Those of its needs that have not finished.
    pub waits_for: Vec<TaskId>,
    /// How many of its retries it has spent.
    pub retried: u32,
    /// The task that it is a [copy](Tasks::retry) of.
    pub retry_of: Option<TaskId>,
    /// Whether a process waits in order to execute it, as its standby does.
    pub is_awaited: bool,
    /// Whether it was queued or left to the background, and no process has it any more.
    pub is_lost: bool,
    /// The error with which its last executor left it, if no process has it now.
    pub last_error: Option<String>,
    /// Its terminal record, if it has finished.
    pub outcome: Option<Outcome>,
    /// Its prompt. A fork has its source's.
    pub prompt: String,
    /// How its turns are run.
    pub plan: Plan,
    /// The canonical directory that they run in.
    pub workspace: PathBuf,
    /// The task from inside which it was spawned.
    pub parent: Option<TaskId>,
    /// Whether it is outside that parent's scope.
    pub detached: bool,
    /// The conversation that its turns belong to.
    pub conversation: ConversationId,
    /// The task that it continues.
    pub continues: Option<TaskId>,
    /// The task that it is a fork of.
    pub forked_from: Option<TaskId>,
    /// When it was spawned.
    pub spawned_at: SystemTime,
    /// When it fails unless it is done.
    pub deadline: Option<SystemTime>,
    /// How many turns its conversation had when it was spawned or forked.
    pub inherited_turns: u32,
    /// How many turns of its own are committed.
    pub turns: u32,
    /// What those used.
    pub usage: Usage,
    /// The message whose turn was begun and is not committed.
    pub in_flight: Option<MessageId>,
    /// How many sent messages wait for their reply, one in flight included.
    pub pending_messages: u32,
    /// The requests for permission that its executor is waiting on.
    pub questions: Vec<Question>,
    /// The wait that its running turn is in, after a temporary fault.
    pub retry: Option<Retry>,
    /// Whether it is unfinished and marked as cancelled.
    pub cancel_requested: bool,
    /// Whether it is unfinished, and will run no more turns.
    pub settling: bool,
    /// Who attached last, while it is running. This is for diagnostics, and proves nothing.
    pub holder: Option<Holder>,
}

/// Where a task stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "TaskState"))]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// It waits for the tasks that it needs, or for a slot in its group.
    Queued,
    /// It is unfinished, and nobody holds its attach lock.
    Resumable,
    /// It is unfinished, and somebody does.
    Running,
    /// See [`Ending::Succeeded`].
    Succeeded,
    /// See [`Ending::Failed`].
    Failed,
    /// See [`Ending::Cancelled`].
    Cancelled,
}

impl State {
    /// Its name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Resumable => "resumable",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}

impl From<Ending> for State {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Succeeded => Self::Succeeded,
            Ending::Failed => Self::Failed,
            Ending::Cancelled => Self::Cancelled,
        }
    }
}

/// A process that attached.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Holder {
    /// Its pid.
    pub pid: u32,
    /// The name of its machine.
    pub machine: String,
    /// When it attached.
    #[serde(with = "crate::time")]
    #[cfg_attr(feature = "schemars", schemars(with = "String"))]
    pub since: SystemTime,
}

/// A message that was sent to a task.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// Its id.
    pub id: MessageId,
    /// Its text.
    pub text: String,
    /// What has become of it.
    pub state: MessageState,
}

/// What has become of a message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum MessageState {
    /// It waits for its turn.
    Pending,
    /// Its turn was begun. If that executor is gone, it is the first that the next one takes.
    InFlight,
    /// This turn answered it.
    Answered(Box<TurnRecord>),
    /// The task ended without answering it.
    Unanswered,
    /// It was [withdrawn](Tasks::withdraw) before its turn.
    Withdrawn,
}

/// Every task.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Listing {
    /// Those that could be read, oldest first.
    pub tasks: Vec<Status>,
    /// Those that could not, with the reason.
    pub unreadable: Vec<(TaskId, Error)>,
}

impl Tasks {
    /// Reads a task's status.
    pub async fn status(&self, id: TaskId) -> Result<Status, Error> {
        self.on_task(id, |task| task.status()).await
    }

    /// Reads the status of every task, of every workspace.
    pub async fn list(&self) -> Result<Listing, Error> {
        self.on_store(|store| {
            let mut listing = Listing::default();
            for id in store.all.ids()? {
                match store.with_task(id, |task| task.status()) {
                    Ok(status) => listing.tasks.push(status),
                    Err(Error::NotFound(_)) => {}
                    Err(error) => listing.unreadable.push((id, error)),
                }
            }
            listing.tasks.sort_by_key(|status| status.spawned_at);
            Ok(listing)
        })
        .await
    }

    /// The task's children, detached ones included, in the order of their ids. No other task is read.
    pub async fn children(&self, id: TaskId) -> Result<Vec<TaskId>, Error> {
        let store = self.store.clone();
        self.on_task(id, move |task| {
            let mut children = Vec::new();
            for child in task.listed_children()? {
                children.extend(store.has(child)?.then_some(child));
            }
            children.sort_unstable();
            Ok(children)
        })
        .await
    }

    /// Every message that was sent to the task, in order. The prompt is not among them.
    pub async fn inbox(&self, id: TaskId) -> Result<Vec<Message>, Error> {
        self.on_task(id, move |task| {
            let unanswered: Vec<MessageId> = task.dir.read(UNANSWERED)?.unwrap_or_default();
            let in_flight = task.in_flight()?.map(|running| running.message);
            let withdrawn = task.withdrawn()?;
            let message = |message| {
                let state = if task.is_answered(message)? {
                    MessageState::Answered(task.conversation.turn(id, message)?.into())
                } else if withdrawn.contains(&message) {
                    MessageState::Withdrawn
                } else if unanswered.contains(&message) {
                    MessageState::Unanswered
                } else if in_flight == Some(message) {
                    MessageState::InFlight
                } else {
                    MessageState::Pending
                };
                let text = task.dir.require(&Task::message_name(message))?;
                Ok(Message { id: message, text, state })
            };
            (1..=task.sent()?).map(MessageId).map(message).collect()
        })
        .await
    }

    /// The task's conversation as far as its own last turn, inherited turns included.
    pub async fn turns(&self, id: TaskId) -> Result<Vec<TurnRecord>, Error> {
        self.on_task(id, |task| {
            let last_turn_number = task.last_turn_number()?;
            let mut turns = task.conversation.turns()?;
            turns.truncate(last_turn_number as usize);
            Ok(turns)
        })
        .await
    }
}

impl Task {
    /// The number of the last turn that it ran or inherited.
    pub(crate) fn last_turn_number(&self) -> Result<u32, Error> {
        Ok(self.last_turn()?.map_or(self.spec.inherited, |last| last.number))
    }

    pub(crate) fn status(&self) -> Result<Status, Error> {
        // In this order, or a task that finished between the reads would seem resumable.
        let (awaited, attached, outcome) =
            (self.is_awaited()?, self.is_attached()?, self.outcome()?);
        let (spec, queue) = (&self.spec, self.queue()?);
        let mut status = Status {
            id: self.id,
            state: if attached { State::Running } else { State::Resumable },
            name: spec.name.clone(),
            labels: spec.labels.clone(),
            schedule: spec.schedule.clone(),
            waits_for: Vec::new(),
            retried: self.failures()?.map_or(0, |failures| failures.count),
            retry_of: spec.retry_of,
            is_awaited: awaited && outcome.is_none(),
            is_lost: false,
            last_error: None,
            outcome: None,
            prompt: spec.prompt.clone(),
            plan: spec.plan.clone(),
            workspace: spec.workspace.clone(),
            parent: self.parent(),
            detached: spec.detached,
            conversation: spec.conversation,
            continues: spec.continues,
            forked_from: spec.forked_from,
            spawned_at: spec.spawned_at.into(),
            deadline: self.deadline(),
            inherited_turns: spec.inherited,
            turns: queue.turns,
            usage: Usage::default(),
            in_flight: None,
            pending_messages: 0,
            questions: Vec::new(),
            retry: None,
            cancel_requested: false,
            settling: false,
            holder: None,
        };
        if let Some(outcome) = outcome {
            let (state, usage) = (outcome.ending.into(), outcome.usage);
            return Ok(Status { state, usage, outcome: Some(outcome), ..status });
        }
        status.usage = self.usage()?;
        status.pending_messages = queue.pending(self.sent()?).count() as u32;
        status.cancel_requested = self.is_cancelled()?;
        status.settling = self.dir.has(COMPLETION)?;
        status.holder = self.read_unsynced(HOLDER).filter(|_| attached);
        if !attached && !awaited {
            status.is_lost = spec.schedule.is_queued() || self.has_had_standby()?;
            status.last_error = self.read_unsynced(LAST_ERROR);
        }
        if !attached && spec.schedule.is_queued() && !(self.has_begun()? && self.is_admitted()?) {
            status.state = State::Queued;
            if let Needs::Pending(needs) = self.needs()? {
                status.waits_for = needs;
            }
        }
        if !status.settling {
            status.in_flight = self.in_flight()?.map(|running| running.message);
            status.questions = self.open_questions()?;
            status.retry = self.retry()?;
        }
        Ok(status)
    }
}
