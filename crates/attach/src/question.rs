//! A turn's requests for permission, and their answers.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::store::{Lock, Task};
use crate::{Error, MessageId, QuestionId, TaskId, Tasks};

/// A request for permission that waits for a person.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Question {
    /// What to name in [`Tasks::answer`].
    pub id: QuestionId,
    /// The task that asks.
    pub task: TaskId,
    /// The message whose turn asks.
    pub message: MessageId,
    /// What it wants to do.
    pub title: String,
    /// The particulars, such as a command or a diff. There may be none.
    pub detail: String,
}

/// The answer to a request for permission. It holds for that request alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// Go ahead.
    Allow,
    /// Do not.
    Deny,
}

/// The user of a process that executes tasks. See [`Wait::approver`](crate::Wait::approver).
#[async_trait]
pub trait Approver: Send + Sync + 'static {
    /// Puts the question to the user. `None` leaves it to [`Tasks::answer`].
    ///
    /// Several may be asked at once. This is dropped if the answer comes from elsewhere first, or
    /// the turn stops.
    async fn ask(&self, question: &Question) -> Option<Decision>;
}

impl Tasks {
    /// Answers one of the task's [open questions](crate::Status::questions), or its only one.
    ///
    /// The first answer stands, and a later one is refused.
    pub async fn answer(
        &self,
        id: TaskId,
        which: Option<QuestionId>,
        decision: Decision,
    ) -> Result<Question, Error> {
        self.on_task(id, move |task| {
            task.transact(|inbox| {
                let mut open = task.open_questions()?;
                open.retain(|question| which.is_none_or(|which| which == question.id));
                if open.len() > 1 {
                    return Err(Error::SeveralQuestions(id, open.len()));
                }
                let question = open.pop().ok_or(Error::NoQuestion(id))?;
                inbox.write_lightly(&task.dir, &answer_name(question.id), &decision)?;
                Ok(question)
            })
        })
        .await
    }
}

fn question_name(question: QuestionId) -> String {
    format!("question.{question}")
}

/// Held for as long as somebody waits for the answer.
fn lock_name(question: QuestionId) -> String {
    format!("question-lock.{question}")
}

fn answer_name(question: QuestionId) -> String {
    format!("answer.{question}")
}

/// A question dies with the attempt that asked it, so none of these records is synced.
impl Task {
    pub(crate) fn questions_asked(&self) -> Result<u32, Error> {
        self.dir.count(|number| question_name(QuestionId(number + 1)))
    }

    pub(crate) fn open_questions(&self) -> Result<Vec<Question>, Error> {
        let mut open = Vec::new();
        if let (true, Some(running)) = (self.is_attached()?, self.in_flight()?) {
            for id in
                (running.earlier_questions..self.questions_asked()?).map(|n| QuestionId(n + 1))
            {
                if !self.dir.has(&answer_name(id))?
                    && Lock::is_held(&self.dir.join(&lock_name(id)))?
                {
                    open.extend(self.light::<Question>(&question_name(id)));
                }
            }
        }
        Ok(open)
    }

    /// The question is open until it is answered, or the lock is dropped.
    pub(crate) fn pose(
        &self,
        message: MessageId,
        title: String,
        detail: String,
    ) -> Result<(Question, Lock), Error> {
        self.transact(|inbox| {
            let id = QuestionId(self.questions_asked()? + 1);
            let lock = Lock::take(&self.dir.join(&lock_name(id)))?;
            let (title, detail) = (title.clone(), detail.clone());
            let question = Question { id, task: self.id, message, title, detail };
            inbox.write_lightly(&self.dir, &question_name(id), &question).map(|()| (question, lock))
        })
    }

    pub(crate) fn decision(&self, question: QuestionId) -> Result<Option<Decision>, Error> {
        self.dir.read(&answer_name(question))
    }

    /// Gives the answer that stands, which is this one unless another came first.
    pub(crate) fn decide(&self, question: QuestionId, ours: Decision) -> Result<Decision, Error> {
        self.transact(|inbox| match self.decision(question)? {
            Some(theirs) => Ok(theirs),
            None => inbox.write_lightly(&self.dir, &answer_name(question), &ours).map(|()| ours),
        })
    }
}
