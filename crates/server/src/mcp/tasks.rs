//! The tools with which an agent delegates to another.

use std::path::PathBuf;

use exeunt_client::attach::{self, Approve, Decision, QuestionId, Response};
use exeunt_client::host::evidence::Name;
use exeunt_client::{
    ErrorCode, PlanOptions, Result, TaskRef, TaskReport, TaskRequest, TaskTarget, WorktreeRequest,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Server;
use super::output::MaxBytes;
use super::tool::{Answer, WaitSeconds, tools};
use crate::values::Text;

tools! {
    "task_start" Destructive Start,
    "task_send" Destructive SendMessage,
    "task_answer" Destructive AnswerQuestion,
    "task_result" None ReadResult,
}

/// Gives a piece of work to another agent, and waits a while for its result or for a question. It outlives this call.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Start {
    /// What it is to do.
    prompt: String,
    /// "claude", "codex", "gemini", "opencode", or one from the user's settings.
    agent: Option<String>,
    /// Or else a program and its arguments, which gets the prompt on its input and prints the result.
    #[serde(default)]
    command: Vec<String>,
    /// A name to find it by.
    name: Option<Text<attach::Name>>,
    /// Any unique text. A repeat of this call with the same key starts nothing, and gives the first one's task.
    key: Option<String>,
    /// Another machine to run it on.
    host: Option<Text<Name>>,
    /// Its directory.
    cwd: Option<PathBuf>,
    /// The name of a git worktree to make for it, so that it edits a copy.
    worktree: Option<Text<attach::Name>>,
    /// The group whose limit it waits for.
    group: Option<Text<attach::Name>>,
    #[serde(default)]
    wait_seconds: WaitSeconds,
}

impl Start {
    async fn run(self, server @ Server { client, delegate }: &Server) -> Result<Answer> {
        let approve = self.agent.is_some().then_some(Approve::Prompt);
        let request = TaskRequest {
            prompt: Some(self.prompt),
            plan: PlanOptions {
                agent: self.agent,
                command: self.command,
                approve,
                ..PlanOptions::default()
            },
            on: Text::of(self.host),
            name: Text::of(self.name),
            labels: vec![delegate.label()],
            key: self.key,
            cwd: self.cwd,
            worktree: Text::of(self.worktree).map(|name| WorktreeRequest { name, base: None }),
            group: Text::of(self.group),
            background: true,
            ..TaskRequest::default()
        };
        let id = client.spawn_task(&request).await?.id;
        let answer = after_waiting(server, &id, self.wait_seconds, MaxBytes::default()).await;
        answer.map_err(|error| error.and(format_args!("task {id} was started")).about(&id))
    }
}

/// Sends a task another message. If it has finished, a new task goes on with its conversation. Waits as `task_start` does.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SendMessage {
    /// Its name or id.
    task: Text<TaskTarget>,
    /// The message.
    text: String,
    #[serde(default)]
    wait_seconds: WaitSeconds,
}

impl SendMessage {
    async fn run(self, server @ Server { client, delegate }: &Server) -> Result<Answer> {
        let task = delegate.own_task(client, &self.task).await?;
        let sequel = || {
            Ok(TaskRequest {
                labels: vec![delegate.label()],
                background: true,
                ..TaskRequest::default()
            })
        };
        let sent = client.send_or_continue(&task, self.text, sequel).await?;
        let answer =
            after_waiting(server, &sent.task, self.wait_seconds, MaxBytes::default()).await;
        answer.map_err(|error| error.and("the message was sent"))
    }
}

/// Allows or denies what a task asks permission for. Waits as `task_start` does.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AnswerQuestion {
    /// Its name or id.
    task: Text<TaskTarget>,
    /// The question's id, so that the answer goes to no later one.
    question: Text<QuestionId>,
    /// The answer.
    decision: Decision,
    /// A message for the agent.
    say: Option<String>,
    #[serde(default)]
    wait_seconds: WaitSeconds,
}

impl AnswerQuestion {
    async fn run(self, server @ Server { client, delegate }: &Server) -> Result<Answer> {
        let task = delegate.answerable_task(client, &self.task).await?;
        let response = self.say.into_iter().fold(self.decision.into(), Response::saying);
        client.answer(&task, Some(*self.question), response).await?;
        let answer = after_waiting(server, &task, self.wait_seconds, MaxBytes::default()).await;
        answer.map_err(|error| error.and("the answer was given"))
    }
}

/// Waits a while for a task's result or for a question. Gives that, and a summary of its changes if it has a worktree.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReadResult {
    /// Its name or id.
    task: Text<TaskTarget>,
    #[serde(default)]
    wait_seconds: WaitSeconds,
    #[serde(default)]
    max_bytes: MaxBytes,
}

impl ReadResult {
    async fn run(self, server @ Server { client, .. }: &Server) -> Result<Answer> {
        after_waiting(
            server,
            &client.resolve_task(&self.task).await?,
            self.wait_seconds,
            self.max_bytes,
        )
        .await
    }
}

async fn after_waiting(
    Server { client, delegate }: &Server,
    id: &TaskRef,
    wait: WaitSeconds,
    most: MaxBytes,
) -> Result<Answer> {
    timeout(wait.duration(), client.until_finished_or_asking(id, delegate))
        .await
        .unwrap_or(Ok(()))?;
    let task = client.task(id).await?;
    let (mut text, mut facts) = (in_words(&task), summary(&task));
    if let Some(result) = &task.result {
        let (shown, note) = bounded(
            result,
            most,
            &format!("`task_result` with a larger max_bytes, or `exeunt task wait {id}`,"),
        );
        (facts["result"], facts["result_is_whole"]) = (shown.into(), note.is_empty().into());
        text += &format!("\n{shown}{note}");
    }
    if task.is_finished() {
        let changes = match client.diff(&id.clone().into(), true).await {
            Ok(diff) => {
                let (shown, note) =
                    bounded(&diff.text, most, &format!("`exeunt diff --stat {id}`"));
                Some(format!("{shown}{note}"))
            }
            Err(error) if error.code() == ErrorCode::NoWorktree => None,
            Err(error) => Some(format!("[its changes cannot be read: {error}]")),
        };
        text.extend(changes.iter().map(|changes| format!("\nchanges in its worktree:\n{changes}")));
        facts["diff_stat"] = changes.into();
    }
    Ok(Answer { text, facts })
}

/// The start of `text`, and if that is not all a note that `remedy` gives the rest.
pub(super) fn bounded<'a>(text: &'a str, most: MaxBytes, remedy: &str) -> (&'a str, String) {
    let (shown, rest) = text.split_at(text.floor_char_boundary(most.get()));
    (
        shown,
        if rest.is_empty() {
            String::new()
        } else {
            format!("\n[{} more bytes are left out; {remedy} gives them]", rest.len())
        },
    )
}

/// Its JSON without the prompt and the result, which may be long.
pub(super) fn summary(task: &TaskReport) -> Value {
    let TaskReport {
        id,
        name,
        state,
        error,
        stopped_by,
        questions,
        usage,
        turns,
        workspace,
        last_error,
        ..
    } = task;
    json!({
        "id": id, "name": name, "state": state, "error": error, "stopped_by": stopped_by, "questions": questions,
        "usage": usage, "turns": turns, "workspace": workspace, "last_error": last_error,
    })
}

pub(super) fn in_words(task: &TaskReport) -> String {
    let why = task.error.as_ref().or(task.last_error.as_ref()).map(|error| format!(": {error}"));
    let questions = task.questions.iter().map(|question| {
        let asked = json!(question).to_string();
        let (shown, note) = bounded(&asked, MaxBytes::default(), "`exeunt task show`");
        format!("\nit waits for `task_answer` to this question: {shown}{note}")
    });
    format!(
        "task {}: {}{}{}",
        task.id,
        task.state.name(),
        why.unwrap_or_default(),
        String::from_iter(questions)
    )
}
