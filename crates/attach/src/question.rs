//! A turn's requests for permission, and their answers.

use async_trait::async_trait;
use exeunt_sys::fs::{DirLock, LockKind};
use serde::{Deserialize, Serialize};

use crate::store::Task;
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
    /// What it wants to do, as a sentence.
    pub title: String,
    /// Details, such as a command or a diff. It may be empty.
    pub detail: String,
}

/// Whether a request for permission is granted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// Go ahead.
    Allow,
    /// Do not.
    Deny,
}

/// An answer to a question. A bare [`Decision`] converts into one that holds for that request alone.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Response {
    decision: Decision,
    always: bool,
    message: Option<String>,
}

impl Response {
    /// Allows the request, and the same call whenever this task makes it again.
    pub fn always() -> Self {
        Self { always: true, ..Decision::Allow.into() }
    }

    /// Whether it allows the request.
    pub fn decision(&self) -> Decision {
        self.decision
    }

    /// Whether it holds for the same call [in future](Self::always).
    pub fn is_always(&self) -> bool {
        self.always
    }

    /// The message that [goes with it](Self::saying).
    pub fn message(&self) -> Option<&str> {
        self.message.as_deref()
    }

    /// Also [sends](Tasks::send) the task a message. With a denial that interrupts the turn too, so
    /// that the agent reads the message before it tries something else.
    pub fn saying(self, text: impl Into<String>) -> Self {
        Self { message: Some(text.into()), ..self }
    }
}

impl From<Decision> for Response {
    fn from(decision: Decision) -> Self {
        Self { decision, always: false, message: None }
    }
}

/// A question as it is stored.
#[derive(Serialize, Deserialize)]
struct StoredQuestion {
    #[serde(flatten)]
    question: Question,
    /// The [digest](crate::ToolCall::digest) of the call that it is about.
    call: Option<String>,
}

/// The user of a process that waits for tasks. See [`Wait::approver`](crate::Wait::approver).
#[async_trait]
pub trait Approver: Send + Sync + 'static {
    /// Puts the question to the user. `None` leaves it to [`Tasks::answer`].
    ///
    /// Several may be asked at once. This is dropped if the answer comes from elsewhere first, or
    /// the turn stops.
    async fn ask(&self, question: &Question) -> Option<Decision>;

    /// What a wait calls. Override it to offer more than a decision, such as [`Response::always`].
    async fn respond(&self, question: &Question) -> Option<Response> {
        self.ask(question).await.map(Response::from)
    }
}

#[async_trait]
impl Approver for std::sync::Arc<dyn Approver> {
    async fn ask(&self, question: &Question) -> Option<Decision> {
        (**self).ask(question).await
    }

    async fn respond(&self, question: &Question) -> Option<Response> {
        (**self).respond(question).await
    }
}

impl Tasks {
    /// Answers one of the task's [open questions](crate::Status::questions), or its only one.
    ///
    /// The first answer stands, and a later one is refused.
    pub async fn answer(
        &self,
        id: TaskId,
        which: Option<QuestionId>,
        response: impl Into<Response>,
    ) -> Result<Question, Error> {
        let Response { decision, always, message } = response.into();
        let (mut which, interrupts) = (which, message.is_some() && decision == Decision::Deny);
        if let Some(text) = message {
            // The message goes first. Once the turn has its answer it may end, and the task with it.
            let question = self.on_task(id, move |task| task.open_question(which)).await?;
            self.send(id, text).await?;
            which = Some(question.id);
        }
        self.on_task(id, move |task| {
            task.transact(|inbox| {
                let question = task.open_question(which)?;
                let stored = task.read_unsynced::<StoredQuestion>(&question_name(question.id));
                if let Some(call) = stored.and_then(|stored| stored.call).filter(|_| always) {
                    task.dir.mark(&allowed_name(&call))?;
                }
                if interrupts {
                    task.dir.mark(&Task::interrupt_name(question.message))?;
                }
                inbox.write_unsynced(&task.dir, &answer_name(question.id), &decision)?;
                Ok(question)
            })
        })
        .await
    }
}

fn allowed_name(digest: &str) -> String {
    format!("allowed.{digest}")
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

/// A question is void once its attempt ends, so none of these records is synced.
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
                if !self.dir.has(&answer_name(id))? && self.dir.is_locked(&lock_name(id))? {
                    open.extend(self.read_unsynced::<Question>(&question_name(id)));
                }
            }
        }
        Ok(open)
    }

    /// The open question that has that id, or the only one.
    fn open_question(&self, which: Option<QuestionId>) -> Result<Question, Error> {
        let mut open = self.open_questions()?;
        open.retain(|question| which.is_none_or(|which| which == question.id));
        if open.len() > 1 {
            return Err(Error::SeveralQuestions(self.id, open.len()));
        }
        open.pop().ok_or(Error::NoQuestion(self.id))
    }

    /// Whether the call with that digest has been allowed [for always](Response::always).
    pub(crate) fn always_allows(&self, digest: &str) -> Result<bool, Error> {
        self.dir.has(&allowed_name(digest))
    }

    /// The question is open until it is answered, or the lock is dropped.
    pub(crate) fn create_question(
        &self,
        message: MessageId,
        title: String,
        detail: String,
        digest: String,
    ) -> Result<(Question, DirLock), Error> {
        self.transact(|inbox| {
            let id = QuestionId(self.questions_asked()? + 1);
            let lock = self.dir.0.lock_as(&lock_name(id), LockKind::Ofd, DirLock::TIMEOUT)?;
            let (title, detail) = (title.clone(), detail.clone());
            let question = Question { id, task: self.id, message, title, detail };
            let stored = StoredQuestion { question, call: Some(digest.clone()) };
            inbox.write_unsynced(&self.dir, &question_name(id), &stored)?;
            Ok((stored.question, lock))
        })
    }

    pub(crate) fn decision(&self, question: QuestionId) -> Result<Option<Decision>, Error> {
        self.dir.read(&answer_name(question))
    }

    /// Stores our answer, unless there is one already, which is returned.
    pub(crate) fn decide(
        &self,
        question: QuestionId,
        ours: Decision,
    ) -> Result<Option<Decision>, Error> {
        self.transact(|inbox| match self.decision(question)? {
            Some(theirs) => Ok(Some(theirs)),
            None => inbox.write_unsynced(&self.dir, &answer_name(question), &ours).map(|()| None),
        })
    }
}
