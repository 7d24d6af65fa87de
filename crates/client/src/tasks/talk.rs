//! Writing to a task, and answering its questions.

use std::time::Duration;

use exeunt_attach::{Decision, MessageId, MessageState, Question, QuestionId, Response, TaskId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::about;
use crate::rpc::calls::{AnswerQuestion, SendMessage};
use crate::{Client, ErrorCode, MessageReport, Result, TaskRef, TaskRequest, TaskTarget, TaskWait};

/// How long a message waits for a task that is settling, in order to continue it.
const SETTLING_TIMEOUT: Duration = Duration::from_secs(5);

/// From `task answer`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Answered {
    /// The request for permission.
    #[serde(flatten)]
    pub question: Question,
    /// Its answer.
    pub decision: Decision,
}

impl Client {
    /// Puts a message in a task's inbox. Each gets a turn of its own, in order.
    pub async fn send_to_task(&self, task: &TaskRef, text: String) -> Result<MessageReport> {
        self.call(task.on.as_ref(), SendMessage { id: task.id, text }).await
    }

    /// As [`send_to_task`](Self::send_to_task). If the target is the name of a task that has finished, a new
    /// task of that name continues its conversation in the background, with the message as its prompt.
    pub async fn write_to_task(&self, target: &TaskTarget, text: String) -> Result<MessageReport> {
        let task = self.resolve_task(target).await?;
        if task.id.to_string().starts_with(&target.task.to_ascii_lowercase()) {
            return self.send_to_task(&task, text).await;
        }
        let sequel = TaskRequest { background: true, ..TaskRequest::default() };
        self.send_or_continue(&task, text, || Ok(sequel)).await
    }

    /// As [`send_to_task`](Self::send_to_task), but if the task has finished, the message is the prompt of a
    /// new one that continues it. `sequel` is called only then, and gives the rest of that request.
    pub async fn send_or_continue(
        &self,
        task: &TaskRef,
        text: String,
        sequel: impl FnOnce() -> Result<TaskRequest>,
    ) -> Result<MessageReport> {
        match self.send_to_task(task, text.clone()).await {
            Err(error)
                if matches!(error.code(), ErrorCode::TaskFinished | ErrorCode::TaskSettling) => {}
            sent => return sent,
        }
        // If it does not finish in time, the spawn says so.
        let wait =
            TaskWait { passive: true, timeout: Some(SETTLING_TIMEOUT), ..TaskWait::default() };
        self.wait_for_task(task, wait).await?;
        let (prompt, continues) = (Some(text), Some(task.clone().into()));
        let sequel = self.spawn_task(&TaskRequest { prompt, continues, ..sequel()? }).await?;
        Ok(MessageReport::new(sequel.id, MessageId::PROMPT, MessageState::Pending))
    }

    /// Answers one of a task's requests for permission, or its only one. The first answer stands.
    pub async fn answer(
        &self,
        task: &TaskRef,
        question: Option<QuestionId>,
        response: Response,
    ) -> Result<Answered> {
        let (decision, always, say) =
            (response.decision(), response.is_always(), response.message());
        let answer =
            AnswerQuestion { id: task.id, question, decision, always, say: say.map(str::to_owned) };
        self.call(task.on.as_ref(), answer).await
    }

    pub(crate) async fn send_here(&self, id: TaskId, text: String) -> Result<MessageReport> {
        let message = self.tasks().await?.send(id, text).await.map_err(about(id))?;
        Ok(MessageReport::new(self.own(id), message, MessageState::Pending))
    }

    pub(crate) async fn answer_here(
        &self,
        id: TaskId,
        question: Option<QuestionId>,
        decision: Decision,
        always: bool,
        say: Option<String>,
    ) -> Result<Answered> {
        let mut response = if always && decision == Decision::Allow {
            Response::always()
        } else {
            decision.into()
        };
        if let Some(text) = say {
            response = response.saying(text);
        }
        let question =
            self.tasks().await?.answer(id, question, response).await.map_err(about(id))?;
        Ok(Answered { question, decision })
    }
}
