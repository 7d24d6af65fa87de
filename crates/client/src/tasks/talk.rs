//! Waiting for a task, writing to it, and answering its questions.

use std::time::Duration;

use exeunt_attach::{
    Decision, Error as TaskError, MessageId, MessageState, Question, QuestionId, Reply, Response,
    Spawn, TaskId, Wait, Waited,
};
use schemars::JsonSchema;
use serde::Serialize;

use super::about;
use crate::{Client, MessageReport, Result, TaskReport, TimedOut};

/// How long a message waits for a task that is settling, in order to continue it.
const SETTLING_TIMEOUT: Duration = Duration::from_secs(5);

/// From `task answer`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Answered {
    /// The request for permission.
    #[serde(flatten)]
    pub question: Question,
    /// Its answer.
    pub decision: Decision,
}

/// Where a message to a conversation went.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Update {
    /// Into the inbox of the task that was named.
    Sent(MessageId),
    /// It is the prompt of this new task, since that one had finished.
    Continued(TaskId),
}

impl Client {
    /// Has a task executed, unless it already is, and waits for its end or for the wait's timeout.
    pub async fn wait_for_task(&self, id: TaskId, wait: Wait) -> Result<TaskReport> {
        let waited = self.tasks().await?.wait(id, wait).await.map_err(about(id))?;
        let mut task = self.task(id).await?;
        if let (Waited::TimedOut { attached }, None) = (waited, &task.status.outcome) {
            task.timed_out = Some(TimedOut::new(attached));
        }
        Ok(task)
    }

    /// As [`wait_for_task`](Self::wait_for_task), but only until that message has its reply.
    pub async fn wait_for_reply(
        &self,
        id: TaskId,
        message: MessageId,
        wait: Wait,
    ) -> Result<MessageReport> {
        let mut report = MessageReport::pending(id, message);
        match self.tasks().await?.reply(id, message, wait).await.map_err(about(id))? {
            Waited::Done(Reply::Answered(turn)) => {
                report.state = MessageState::Answered(turn.into())
            }
            Waited::Done(Reply::Unanswered { outcome, .. }) => {
                (report.state, report.outcome) = (MessageState::Unanswered, Some(outcome));
            }
            Waited::Done(Reply::Withdrawn) => report.state = MessageState::Withdrawn,
            Waited::TimedOut { attached } => report.timed_out = Some(TimedOut::new(attached)),
        }
        Ok(report)
    }

    /// Puts a message in a task's inbox. Each gets a turn of its own, in order.
    pub async fn send_to_task(&self, id: TaskId, text: String) -> Result<MessageReport> {
        let message = self.tasks().await?.send(id, text).await.map_err(about(id))?;
        Ok(MessageReport::pending(id, message))
    }

    /// As [`send_to_task`](Self::send_to_task), but if the task has finished, a new one continues its
    /// conversation. `sequel` is called only then, and gives that task's spawn or withdraws the message.
    pub async fn send_or_continue(
        &self,
        id: TaskId,
        text: String,
        sequel: impl FnOnce() -> Result<Spawn>,
    ) -> Result<Update> {
        let tasks = self.tasks().await?;
        match tasks.send(id, text).await {
            Err(TaskError::Finished(_) | TaskError::Settling(_)) => {
                // If it does not finish in time, the spawn says so.
                tasks.wait(id, Wait::new().passive().timeout(SETTLING_TIMEOUT)).await?.done();
                Ok(Update::Continued(tasks.spawn(sequel()?.continuing(id)).await?))
            }
            sent => sent.map(Update::Sent).map_err(about(id)),
        }
    }

    /// Answers one of a task's requests for permission, or its only one. The first answer stands.
    pub async fn answer(
        &self,
        id: TaskId,
        which: Option<QuestionId>,
        response: Response,
    ) -> Result<Answered> {
        let decision = response.decision();
        let question = self.tasks().await?.answer(id, which, response).await.map_err(about(id))?;
        Ok(Answered { question, decision })
    }
}
