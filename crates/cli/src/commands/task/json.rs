//! Tasks, messages and turns as `--json` gives them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use exeunt_attach::{
    Allow, Approve, Audit, ConversationId, Decision, Holder, Message, MessageId, MessageState,
    Outcome, Question, Reply, Retry, State, Status, StoppedBy, TaskId, TurnRecord, Usage, Waited,
};
use schemars::JsonSchema;
use serde::Serialize;

/// From `task spawn`, `wait`, `show`, `ls` and `cancel`.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct TaskLine<'a> {
    id: TaskId,
    state: State,
    result: Option<&'a str>,
    error: Option<&'a str>,
    stopped_by: Option<StoppedBy>,
    truncated: bool,
    usage: Usage,
    turns: u32,
    inherited_turns: u32,
    pending_messages: u32,
    in_flight: Option<MessageId>,
    questions: &'a [Question],
    retry: Option<&'a Retry>,
    cancel_requested: bool,
    settling: bool,
    holder: Option<&'a Holder>,
    prompt: &'a str,
    executor: &'a str,
    command: &'a [String],
    options: &'a BTreeMap<String, String>,
    agent: Option<&'a str>,
    auth: Option<&'a str>,
    mcp: &'a [PathBuf],
    approve: Approve,
    allow: &'a [Allow],
    tool_budget: Option<u64>,
    token_budget: Option<u64>,
    workspace: &'a Path,
    parent: Option<TaskId>,
    detached: bool,
    conversation: ConversationId,
    continues: Option<TaskId>,
    forked_from: Option<TaskId>,
    spawned_at: String,
    deadline: Option<String>,
    finished_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    children: Option<&'a [TaskId]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    audit: Option<&'a Audit>,
    #[serde(flatten)]
    timeout: Option<Timeout>,
}

/// What a wait adds if its time ran out.
#[derive(Debug, Serialize, JsonSchema)]
struct Timeout {
    timed_out: bool,
    attached: bool,
}

impl Timeout {
    fn of<T>(waited: &Waited<T>) -> Option<Self> {
        match *waited {
            Waited::Done(_) => None,
            Waited::TimedOut { attached } => Some(Self { timed_out: true, attached }),
        }
    }
}

impl<'a> TaskLine<'a> {
    pub(super) fn of(status: &'a Status) -> Self {
        let (outcome, plan) = (status.outcome.as_ref(), &status.plan);
        Self {
            id: status.id,
            state: status.state,
            result: outcome.and_then(|outcome| outcome.result.as_deref()),
            error: outcome.and_then(|outcome| outcome.error.as_deref()),
            stopped_by: outcome.and_then(|outcome| outcome.stopped_by),
            truncated: outcome.is_some_and(|outcome| outcome.truncated),
            usage: status.usage,
            turns: status.turns,
            inherited_turns: status.inherited_turns,
            pending_messages: status.pending_messages,
            in_flight: status.in_flight,
            questions: &status.questions,
            retry: status.retry.as_ref(),
            cancel_requested: status.cancel_requested,
            settling: status.settling,
            holder: status.holder.as_ref(),
            prompt: &status.prompt,
            executor: &plan.executor,
            command: &plan.command,
            options: &plan.options,
            agent: plan.agent.as_deref(),
            auth: plan.auth.as_deref(),
            mcp: &plan.mcp,
            approve: plan.approve,
            allow: &plan.allow,
            tool_budget: plan.tool_budget,
            token_budget: plan.token_budget,
            workspace: &status.workspace,
            parent: status.parent,
            detached: status.detached,
            conversation: status.conversation,
            continues: status.continues,
            forked_from: status.forked_from,
            spawned_at: time(status.spawned_at),
            deadline: status.deadline.map(time),
            finished_at: outcome.map(|outcome| time(outcome.at)),
            children: None,
            audit: None,
            timeout: None,
        }
    }

    pub(super) fn in_full(self, children: &'a [TaskId], audit: &'a Audit) -> Self {
        Self { children: Some(children), audit: Some(audit), ..self }
    }

    pub(super) fn after(self, waited: &Waited<Outcome>) -> Self {
        Self { timeout: Timeout::of(waited), ..self }
    }
}

/// From `task send`, `ask`, `inbox` and `wait --message`.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct MessageLine<'a> {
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
    /// The task's terminal record, for a wait that ends unanswered.
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<&'a Outcome>,
    #[serde(flatten)]
    timeout: Option<Timeout>,
}

impl<'a> MessageLine<'a> {
    pub(super) fn pending(task: TaskId, id: MessageId) -> Self {
        Self::new(task, id, None)
    }

    pub(super) fn of(task: TaskId, message: &'a Message) -> Self {
        let turn = match &message.state {
            MessageState::Answered(turn) => Some(&**turn),
            _ => None,
        };
        let (state, text) = (message_state(&message.state), Some(&*message.text));
        Self { state, text, ..Self::new(task, message.id, turn) }
    }

    pub(super) fn awaited(task: TaskId, id: MessageId, waited: &'a Waited<Reply>) -> Self {
        let bare = Self::pending(task, id);
        match waited {
            Waited::Done(Reply::Answered(turn)) => Self::new(task, id, Some(turn)),
            Waited::Done(Reply::Unanswered { outcome, .. }) => {
                let state = message_state(&MessageState::Unanswered);
                Self { state, outcome: Some(outcome), ..bare }
            }
            Waited::Done(Reply::Withdrawn) => {
                Self { state: message_state(&MessageState::Withdrawn), ..bare }
            }
            Waited::TimedOut { .. } => Self { timeout: Timeout::of(waited), ..bare },
        }
    }

    fn new(task: TaskId, id: MessageId, turn: Option<&'a TurnRecord>) -> Self {
        Self {
            id,
            task,
            state: if turn.is_some() { "answered" } else { "pending" },
            result: turn.map(|turn| &*turn.result),
            stopped_by: turn.and_then(|turn| turn.stopped_by),
            truncated: turn.is_some_and(|turn| turn.truncated),
            turn: turn.map(|turn| turn.number),
            usage: turn.map(|turn| turn.usage),
            text: None,
            outcome: None,
            timeout: None,
        }
    }
}

pub(super) fn message_state(state: &MessageState) -> &'static str {
    match state {
        MessageState::Pending => "pending",
        MessageState::InFlight => "in_flight",
        MessageState::Answered(_) => "answered",
        MessageState::Unanswered => "unanswered",
        MessageState::Withdrawn => "withdrawn",
    }
}

/// From `task turns`.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct TurnLine<'a> {
    turn: u32,
    task: TaskId,
    message: MessageId,
    input: &'a str,
    result: &'a str,
    stopped_by: Option<StoppedBy>,
    truncated: bool,
    usage: Usage,
    at: String,
}

impl<'a> TurnLine<'a> {
    pub(super) fn of(turn: &'a TurnRecord) -> Self {
        Self {
            turn: turn.number,
            task: turn.task,
            message: turn.message,
            input: &turn.input,
            result: &turn.result,
            stopped_by: turn.stopped_by,
            truncated: turn.truncated,
            usage: turn.usage,
            at: time(turn.at),
        }
    }
}

/// From `task answer`.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct AnswerLine<'a> {
    #[serde(flatten)]
    pub question: &'a Question,
    pub decision: Decision,
}

/// From `task interrupt`.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct InterruptLine {
    pub id: TaskId,
    pub message: MessageId,
}

/// From `task rm`.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct RemovedLine {
    pub id: TaskId,
    pub removed: bool,
}

/// From `task fork` and `task rewind`.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct ForkLine {
    pub outcome: &'static str,
    /// The fork's id, or the one to look for.
    pub id: Option<TaskId>,
    pub source: TaskId,
    pub reason: Option<String>,
}

pub(super) fn time(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time).to_string()
}
