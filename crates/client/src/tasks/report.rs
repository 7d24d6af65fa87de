//! Tasks, messages and turns, as words and as JSON. Fields of the JSON are only ever added.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use exeunt_attach::{
    Allow, Approve, Audit, ConversationId, Ending, Holder, MessageId, MessageState, Outcome, Plan,
    Question, Retry, State, Status, StoppedBy, TaskId, TurnRecord, Usage,
};
use exeunt_exit_evidence::Timestamp;
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

/// From `task spawn`, `wait`, `show`, `ls` and `cancel`. It displays as a sentence.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct TaskReport {
    /// Where it stands.
    #[serde(flatten, with = "StatusJson")]
    pub status: Status,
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
#[derive(Debug, Clone, JsonSchema)]
#[schemars(with = "MessageJson")]
#[non_exhaustive]
pub struct MessageReport {
    /// The message.
    pub id: MessageId,
    /// The task that it was sent to.
    pub task: TaskId,
    /// What has become of it.
    pub state: MessageState,
    /// From [`inbox`](crate::Client::inbox), its text.
    pub text: Option<String>,
    /// From a wait that ends unanswered, the task's terminal record.
    pub outcome: Option<Outcome>,
    /// From a wait whose time ran out.
    pub timed_out: Option<TimedOut>,
}

/// From `task turns`.
#[derive(Debug, Clone, JsonSchema)]
#[schemars(with = "TurnJson")]
pub struct TurnReport(pub TurnRecord);

/// What a wait adds if its time ran out.
#[derive(Debug, Clone, Copy, Serialize, JsonSchema)]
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

impl From<Status> for TaskReport {
    fn from(status: Status) -> Self {
        Self { status, children: None, audit: None, timed_out: None }
    }
}

impl MessageReport {
    pub(super) fn pending(task: TaskId, id: MessageId) -> Self {
        Self { id, task, state: MessageState::Pending, text: None, outcome: None, timed_out: None }
    }

    /// Its turn, if it is answered.
    pub fn turn(&self) -> Option<&TurnRecord> {
        match &self.state {
            MessageState::Answered(turn) => Some(turn),
            _ => None,
        }
    }

    /// The name of its state.
    pub fn state_name(&self) -> &'static str {
        match self.state {
            MessageState::Pending => "pending",
            MessageState::InFlight => "in_flight",
            MessageState::Answered(_) => "answered",
            MessageState::Unanswered => "unanswered",
            MessageState::Withdrawn => "withdrawn",
        }
    }
}

impl fmt::Display for TaskReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.status.outcome {
            Some(outcome) => write_outcome(f, self.status.id, outcome),
            None => write!(f, "task {} is {}", self.status.id, self.status.state.name()),
        }
    }
}

impl fmt::Display for MessageReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = match self.state {
            MessageState::Pending | MessageState::InFlight => "has no reply yet",
            MessageState::Answered(_) => "is answered",
            MessageState::Unanswered => "is unanswered",
            MessageState::Withdrawn => "was withdrawn",
        };
        write!(f, "message {} {state}", self.id)?;
        let Some(outcome) = &self.outcome else { return Ok(()) };
        f.write_str(": ").and_then(|()| write_outcome(f, self.task, outcome))
    }
}

fn write_outcome(f: &mut fmt::Formatter<'_>, id: TaskId, outcome: &Outcome) -> fmt::Result {
    match outcome.ending {
        Ending::Succeeded => write!(f, "task {id} succeeded"),
        Ending::Cancelled => write!(f, "task {id} was cancelled"),
        Ending::Failed => write!(f, "task {id} failed: {}", outcome.error.as_deref().unwrap_or("")),
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(remote = "Status")]
struct StatusJson {
    id: TaskId,
    state: State,
    #[serde(flatten, getter = "ResultAndTimes::of")]
    result_and_times: ResultAndTimes,
    usage: Usage,
    turns: u32,
    inherited_turns: u32,
    pending_messages: u32,
    in_flight: Option<MessageId>,
    questions: Vec<Question>,
    retry: Option<Retry>,
    cancel_requested: bool,
    settling: bool,
    holder: Option<Holder>,
    prompt: String,
    #[serde(flatten, with = "PlanJson")]
    plan: Plan,
    workspace: PathBuf,
    parent: Option<TaskId>,
    detached: bool,
    conversation: ConversationId,
    continues: Option<TaskId>,
    forked_from: Option<TaskId>,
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
    approve: Approve,
    allow: Vec<Allow>,
    tool_budget: Option<u64>,
    token_budget: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
struct ResultAndTimes {
    result: Option<String>,
    error: Option<String>,
    stopped_by: Option<StoppedBy>,
    truncated: bool,
    spawned_at: Timestamp,
    deadline: Option<Timestamp>,
    finished_at: Option<Timestamp>,
}

impl ResultAndTimes {
    fn of(status: &Status) -> Self {
        let outcome = status.outcome.as_ref();
        Self {
            result: outcome.and_then(|outcome| outcome.result.clone()),
            error: outcome.and_then(|outcome| outcome.error.clone()),
            stopped_by: outcome.and_then(|outcome| outcome.stopped_by),
            truncated: outcome.is_some_and(|outcome| outcome.truncated),
            spawned_at: status.spawned_at.into(),
            deadline: status.deadline.map(Timestamp::from),
            finished_at: outcome.map(|outcome| outcome.at.into()),
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct MessageJson<'a> {
    id: MessageId,
    task: TaskId,
    state: &'static str,
    result: Option<&'a str>,
    stopped_by: Option<StoppedBy>,
    truncated: bool,
    turn: Option<u32>,
    usage: Option<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<&'a Outcome>,
    #[serde(flatten)]
    timeout: Option<TimedOut>,
}

impl Serialize for MessageReport {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let turn = self.turn();
        let json = MessageJson {
            id: self.id,
            task: self.task,
            state: self.state_name(),
            result: turn.map(|turn| &*turn.result),
            stopped_by: turn.and_then(|turn| turn.stopped_by),
            truncated: turn.is_some_and(|turn| turn.truncated),
            turn: turn.map(|turn| turn.number),
            usage: turn.map(|turn| turn.usage),
            text: self.text.as_deref(),
            outcome: self.outcome.as_ref(),
            timeout: self.timed_out,
        };
        json.serialize(to)
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct TurnJson<'a> {
    turn: u32,
    task: TaskId,
    message: MessageId,
    input: &'a str,
    result: &'a str,
    stopped_by: Option<StoppedBy>,
    truncated: bool,
    usage: Usage,
    at: Timestamp,
}

impl Serialize for TurnReport {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let TurnRecord { number: turn, task, message, stopped_by, truncated, usage, at, .. } =
            self.0;
        let (input, result, at) = (&*self.0.input, &*self.0.result, at.into());
        TurnJson { turn, task, message, input, result, stopped_by, truncated, usage, at }
            .serialize(to)
    }
}
