//! Tasks, messages and turns, as words and as JSON. Fields of the JSON are only ever added.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use derive_more::Display;
use exeunt_attach::{
    Allow, Approve, Audit, ConversationId, Ending, Holder, MessageId, MessageState, Name, Outcome,
    Plan, Question, Retry, State, Status, StoppedBy, TaskId, TurnRecord, Usage,
};
use exeunt_exit_evidence::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::TaskRef;

/// From `task spawn`, `wait`, `show`, `ls` and `cancel`. It displays as a sentence.
///
/// Each field is that of the same name in [`Status`], its [`Outcome`] or its
/// [`Schedule`](exeunt_attach::Schedule). The other tasks that it names are on its own host.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields are described where they come from")]
pub struct TaskReport {
    pub id: TaskRef,
    pub host: String,
    pub name: Option<Name>,
    pub labels: BTreeMap<String, String>,
    pub state: State,
    pub result: Option<String>,
    pub error: Option<String>,
    pub stopped_by: Option<StoppedBy>,
    pub truncated: bool,
    pub spawned_at: Timestamp,
    pub deadline: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub usage: Usage,
    pub turns: u32,
    pub inherited_turns: u32,
    pub pending_messages: u32,
    pub in_flight: Option<MessageId>,
    pub questions: Vec<Question>,
    pub retry: Option<Retry>,
    pub cancel_requested: bool,
    pub settling: bool,
    pub holder: Option<Holder>,
    pub prompt: String,
    #[serde(flatten, serialize_with = "PlanJson::serialize")]
    #[schemars(with = "PlanJson")]
    pub plan: Plan,
    pub workspace: PathBuf,
    pub parent: Option<TaskId>,
    pub detached: bool,
    pub conversation: ConversationId,
    pub continues: Option<TaskId>,
    pub forked_from: Option<TaskId>,
    pub group: Option<Name>,
    pub priority: i32,
    pub needs: Vec<TaskId>,
    pub waits_for: Vec<TaskId>,
    pub unmet_need: Option<TaskId>,
    pub retries: u32,
    pub retried: u32,
    pub retry_of: Option<TaskId>,
    #[serde(rename = "awaited")]
    pub is_awaited: bool,
    pub lost: bool,
    pub last_error: Option<String>,
    /// From [`show_task`](crate::Client::show_task), its children.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub children: Option<Vec<TaskId>>,
    /// From the same, what its tools did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audit: Option<Audit>,
    /// From a wait whose time ran out.
    #[serde(flatten)]
    pub timed_out: Option<TimedOut>,
}

/// From `task send`, `ask`, `inbox` and `wait --message`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct MessageReport {
    /// The message.
    pub id: MessageId,
    /// The task that it was sent to.
    pub task: TaskRef,
    /// What has become of it.
    pub state: MessageStatus,
    /// Its reply, if it is answered.
    pub result: Option<String>,
    /// What ended that turn early.
    pub stopped_by: Option<StoppedBy>,
    /// Whether the reply may not be whole.
    pub truncated: bool,
    /// That turn's number.
    pub turn: Option<u32>,
    /// What it used.
    pub usage: Option<Usage>,
    /// From [`inbox`](crate::Client::inbox), its text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// From a wait that ends unanswered, the task's terminal record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// From a wait whose time ran out.
    #[serde(flatten)]
    pub timed_out: Option<TimedOut>,
}

/// What has become of a message. See [`MessageState`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
#[expect(missing_docs, reason = "the variants are described where they come from")]
pub enum MessageStatus {
    Pending,
    InFlight,
    Answered,
    Unanswered,
    Withdrawn,
}

/// From `task turns`. See [`TurnRecord`].
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields are described where they come from")]
pub struct TurnReport {
    pub turn: u32,
    pub task: TaskId,
    pub message: MessageId,
    pub input: String,
    pub result: String,
    pub stopped_by: Option<StoppedBy>,
    pub truncated: bool,
    pub usage: Usage,
    pub at: Timestamp,
}

/// What a wait adds if its time ran out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TimedOut {
    timed_out: bool,
    /// Whether the task is still being executed.
    pub attached: bool,
}

impl TimedOut {
    pub(super) fn new(attached: bool) -> Self {
        Self { timed_out: true, attached }
    }
}

impl TaskReport {
    /// What the host called `on`, or the local one, has said.
    pub fn new(on: Option<&exeunt_exit_evidence::Name>, status: Status) -> Self {
        let (id, outcome) = (TaskRef::of(on, status.id), status.outcome.as_ref());
        Self {
            host: id.host().to_owned(),
            id,
            name: status.name,
            labels: status.labels,
            state: status.state,
            result: outcome.and_then(|outcome| outcome.result.clone()),
            error: outcome.and_then(|outcome| outcome.error.clone()),
            stopped_by: outcome.and_then(|outcome| outcome.stopped_by),
            truncated: outcome.is_some_and(|outcome| outcome.truncated),
            spawned_at: status.spawned_at.into(),
            deadline: status.deadline.map(Timestamp::from),
            finished_at: outcome.map(|outcome| outcome.at.into()),
            usage: status.usage,
            turns: status.turns,
            inherited_turns: status.inherited_turns,
            pending_messages: status.pending_messages,
            in_flight: status.in_flight,
            questions: status.questions,
            retry: status.retry,
            cancel_requested: status.cancel_requested,
            settling: status.settling,
            holder: status.holder,
            prompt: status.prompt,
            plan: status.plan,
            workspace: status.workspace,
            parent: status.parent,
            detached: status.detached,
            conversation: status.conversation,
            continues: status.continues,
            forked_from: status.forked_from,
            group: status.schedule.group,
            priority: status.schedule.priority,
            needs: status.schedule.needs,
            waits_for: status.waits_for,
            unmet_need: outcome.and_then(|outcome| outcome.unmet_need),
            retries: status.schedule.retries,
            retried: status.retried,
            retry_of: status.retry_of,
            is_awaited: status.is_awaited,
            lost: status.is_lost,
            last_error: status.last_error,
            children: None,
            audit: None,
            timed_out: None,
        }
    }

    /// Whether it has its terminal record.
    pub fn is_finished(&self) -> bool {
        self.finished_at.is_some()
    }

    /// Its name with its id, or else its id.
    pub fn title(&self) -> String {
        self.name.as_ref().map_or(self.id.to_string(), |name| format!("{name} ({})", self.id))
    }

    /// The agent that it runs, if it runs one.
    pub fn agent(&self) -> Option<&str> {
        let program = self.plan.command.first().and_then(|program| program.rsplit('/').next());
        let is_agent = self.plan.executor == exeunt_executors::AcpExecutor::NAME;
        self.plan.agent.as_deref().or(program.filter(|_| is_agent))
    }
}

impl MessageReport {
    pub(super) fn new(task: TaskRef, id: MessageId, state: MessageState) -> Self {
        let (state, turn) = match state {
            MessageState::Pending => (MessageStatus::Pending, None),
            MessageState::InFlight => (MessageStatus::InFlight, None),
            MessageState::Answered(turn) => (MessageStatus::Answered, Some(turn)),
            MessageState::Unanswered => (MessageStatus::Unanswered, None),
            MessageState::Withdrawn => (MessageStatus::Withdrawn, None),
        };
        Self {
            id,
            task,
            state,
            stopped_by: turn.as_ref().and_then(|turn| turn.stopped_by),
            truncated: turn.as_ref().is_some_and(|turn| turn.truncated),
            turn: turn.as_ref().map(|turn| turn.number),
            usage: turn.as_ref().map(|turn| turn.usage),
            result: turn.map(|turn| turn.result),
            text: None,
            outcome: None,
            timed_out: None,
        }
    }
}

impl From<TurnRecord> for TurnReport {
    fn from(record: TurnRecord) -> Self {
        let TurnRecord {
            number, task, message, input, result, stopped_by, truncated, usage, ..
        } = record;
        let at = record.at.into();
        Self { turn: number, task, message, input, result, stopped_by, truncated, usage, at }
    }
}

impl fmt::Display for TaskReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_state(f, &self.title(), self.state, self.error.as_deref())
    }
}

impl fmt::Display for MessageReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = match self.state {
            MessageStatus::Pending | MessageStatus::InFlight => "has no reply yet",
            MessageStatus::Answered => "is answered",
            MessageStatus::Unanswered => "is unanswered",
            MessageStatus::Withdrawn => "was withdrawn",
        };
        write!(f, "message {} {state}", self.id)?;
        let Some(Outcome { ending, error, .. }) = &self.outcome else { return Ok(()) };
        f.write_str(": ")?;
        write_state(f, &self.task.to_string(), Ending::into(*ending), error.as_deref())
    }
}

/// Says how a task stands, as a sentence.
fn write_state(
    f: &mut fmt::Formatter<'_>,
    task: &str,
    state: State,
    error: Option<&str>,
) -> fmt::Result {
    match state {
        State::Succeeded => write!(f, "task {task} succeeded"),
        State::Cancelled => write!(f, "task {task} was cancelled"),
        State::Failed => write!(f, "task {task} failed: {}", error.unwrap_or("")),
        State::Queued | State::Resumable | State::Running => {
            write!(f, "task {task} is {}", state.name())
        }
    }
}

/// Unlike a stored plan, this leaves out no field that is empty.
#[derive(Serialize, JsonSchema)]
#[serde(remote = "Plan")]
struct PlanJson {
    executor: String,
    command: Vec<String>,
    options: BTreeMap<String, String>,
    agent: Option<String>,
    auth: Option<String>,
    mcp: Vec<PathBuf>,
    login: bool,
    approve: Approve,
    allow: Vec<Allow>,
    tool_budget: Option<u64>,
    token_budget: Option<u64>,
}
