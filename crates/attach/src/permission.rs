//! Deciding a turn's requests for permission: by the plan, by an earlier answer, or by a question.

use crate::drive::Attachment;
use crate::limits::{EVENT_BYTES, cut};
use crate::off_thread::OffThread;
use crate::watch::Watch;
use crate::{Approve, DecidedBy, Decision, Error, Event, Question, ToolCall, Turn};

impl Turn {
    /// Asks for permission, as the task's plan says. A turn that is told to stop is denied.
    pub async fn approve(
        &self,
        title: impl Into<String>,
        detail: impl Into<String>,
    ) -> Result<Decision, Error> {
        let call = ToolCall { input: Some(detail.into()), ..ToolCall::new("", title) };
        Ok(self.approve_call(&call).await?.0)
    }

    /// Like [`approve`](Self::approve), for a call that the plan's patterns may allow. Also says who decided.
    pub async fn approve_call(&self, call: &ToolCall) -> Result<(Decision, DecidedBy), Error> {
        let (mut title, mut detail) = (call.sentence(), call.detail());
        for text in [&mut title, &mut detail] {
            if cut(text, EVENT_BYTES) {
                text.push_str("<truncated>");
            }
        }
        let (question, decision, by) = match self.decide_unasked(call).await? {
            Some((decision, by)) => {
                self.emit(Event::Asked { question: None, title }).await;
                (None, decision, by)
            }
            None => {
                let (question, decision, by) = self.ask(title, detail, call.digest()).await?;
                (Some(question.id), decision, by)
            }
        };
        if decision == Decision::Deny && by != DecidedBy::Stop {
            self.0.usage.lock().denials += 1;
        }
        self.emit(Event::Answered { question, decision }).await;
        Ok((decision, by))
    }

    async fn decide_unasked(
        &self,
        call: &ToolCall,
    ) -> Result<Option<(Decision, DecidedBy)>, Error> {
        let plan = self.task().plan();
        Ok(match plan.approve {
            _ if self.stop().is_some() => Some((Decision::Deny, DecidedBy::Stop)),
            Approve::Always => Some((Decision::Allow, DecidedBy::ApproveMode)),
            _ if plan.allow.iter().any(|allow| allow.matches(call)) => {
                Some((Decision::Allow, DecidedBy::AllowPattern))
            }
            Approve::Never => Some((Decision::Deny, DecidedBy::ApproveMode)),
            Approve::Prompt => {
                let digest = call.digest();
                let allowed = self.task().with(move |at| at.task.always_allows(&digest));
                allowed.await?.then_some((Decision::Allow, DecidedBy::EarlierAnswer))
            }
        })
    }

    /// Asks a question and waits for its answer. The attachment is held only during each read, so
    /// an abandoned question keeps no task attached.
    async fn ask(
        &self,
        title: String,
        detail: String,
        digest: String,
    ) -> Result<(Question, Decision, DecidedBy), Error> {
        let (task, message) = (self.task(), self.message());
        let watcher = task.attached()?.tasks.watcher.clone();
        let watch = Watch::of(&watcher, [task.task.dir.path().to_owned()]);
        let create_question = move |at: &Attachment| {
            let (question, lock) = at.task.create_question(message, title, detail, digest)?;
            Ok((question, OffThread::new(lock)))
        };
        let (question, _question_lock) = task.with(create_question).await?;
        let Question { id, title, .. } = question.clone();
        self.emit(Event::Asked { question: Some(id), title }).await;

        let from_file = async {
            loop {
                match task.with(move |at| at.task.decision(id)).await? {
                    Some(decision) => return Ok::<_, Error>(decision),
                    None => watch.changed().await,
                }
            }
        };
        let (ours, by) = tokio::select! {
            decision = from_file => (decision?, DecidedBy::User),
            _ = self.stopped() => (Decision::Deny, DecidedBy::Stop),
        };
        Ok(match task.with(move |at| at.task.decide(id, ours)).await? {
            Some(earlier) => (question, earlier, DecidedBy::User),
            None => (question, ours, by),
        })
    }
}
