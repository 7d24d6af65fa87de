//! One turn: a prompt, what the agent says until it answers, and the cancel that may come between.

use std::future;
use std::time::Duration;

use agent_client_protocol::v1::schema::{PromptRequest, PromptResponse, SessionId, StopReason};
use exeunt_attach::{Answer, Budget, Stop, StoppedBy, Turn};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

use super::agent::Agent;
use super::link::{Heard, Link};
use super::permission::Permission;
use super::transcript::Transcript;
use super::trouble::{Trouble, seconds};

/// How long an agent has to end a turn that is cancelled. With the stop that then follows, that is
/// within the grace which the task gives us.
const HEEDING: Duration = Duration::from_secs(5);

/// So many requests for permission are open at once, and as many more queue. Then the agent waits.
const QUESTIONS: usize = 16;

pub(super) enum Ended {
    /// The agent answered the prompt, and can take another.
    Heard(Result<Answer, Trouble>),
    /// It did not, and may still be at work.
    Unheard(Result<Answer, Trouble>),
}

pub(super) async fn run(
    agent: &mut Agent,
    session: &SessionId,
    turn: &Turn,
    silence: Duration,
) -> Ended {
    let (asking, mut asked) = mpsc::channel(QUESTIONS);
    let questions = stream::poll_fn(|context| asked.poll_recv(context))
        .map(Ok)
        .try_for_each_concurrent(QUESTIONS, |(permission, title): (Permission, String)| {
            permission.settle(turn, title)
        });
    let (link, transcript) = (&mut agent.link, Transcript::new(turn));
    let mut prompt = Prompt { link, session, turn, transcript, asking, cancelled: None };
    // Side by side, since an agent goes on talking while a person makes up their mind.
    let answered = tokio::select! {
        answered = prompt.listen(silence) => answered,
        Err(error) = questions => Err(error.into()),
    };
    match answered {
        Ok(Some(response)) => Ended::Heard(prompt.conclude(response).await),
        Ok(None) => {
            let ignored =
                format!("the agent ignored a cancel for {}, and is ended", seconds(HEEDING));
            prompt.transcript.notice(ignored).await;
            Ended::Unheard(Ok(prompt.transcript.answer(Answer::stopped)))
        }
        Err(trouble) => Ended::Unheard(Err(trouble)),
    }
}

type Response = Result<PromptResponse, agent_client_protocol::Error>;

struct Prompt<'a> {
    link: &'a mut Link,
    session: &'a SessionId,
    turn: &'a Turn,
    transcript: Transcript<'a>,
    asking: mpsc::Sender<(Permission, String)>,
    cancelled: Option<Instant>,
}

impl Prompt<'_> {
    /// `None` if the agent does not heed a cancel.
    async fn listen(&mut self, silence: Duration) -> Result<Option<Response>, Trouble> {
        self.link
            .prompt(PromptRequest::new(self.session.clone(), vec![self.turn.input().into()]))?;
        loop {
            let heeding = async {
                match self.cancelled {
                    Some(since) => sleep_until(since + HEEDING).await,
                    None => future::pending().await,
                }
            };
            let heard = tokio::select! {
                biased;
                _ = self.turn.stopped(), if self.cancelled.is_none() => {
                    self.link.cancel(self.session)?;
                    self.cancelled = Some(Instant::now());
                    continue;
                }
                () = heeding => return Ok(None),
                heard = self.link.next() => heard?,
                () = sleep(silence), if self.cancelled.is_none() && !self.transcript.awaits_tool() => {
                    return Err(self.link.complain(format!("said nothing for {}", seconds(silence))));
                }
            };
            match heard {
                Heard::Update(update) if update.session_id == *self.session => {
                    self.transcript.hear(update.update).await;
                }
                // A session that the agent made for itself, as for a helper, is no part of the reply.
                Heard::Update(_) => {}
                Heard::Permission(permission) => {
                    let title = self.transcript.asks(&permission.request.tool_call).await;
                    // The receiver lasts as long as this future does.
                    if let Ok(place) = self.asking.reserve().await {
                        place.send((*permission, title));
                    }
                }
                Heard::Finished(response) => return Ok(Some(*response)),
            }
        }
    }

    async fn conclude(mut self, response: Response) -> Result<Answer, Trouble> {
        if let Ok(PromptResponse { usage: Some(usage), .. }) = &response {
            self.transcript.used(usage.total_tokens).await;
        }
        // Agents answer a cancel in all three ways: with `cancelled`, with `end_turn`, or with an error.
        let is_over_budget = self.turn.stop() == Some(Stop::Budget(Budget::Tokens));
        if self.cancelled.is_some() || is_over_budget {
            return Ok(self.transcript.answer(Answer::stopped));
        }
        let response = response.map_err(|error| self.link.blame("session/prompt", error))?;
        if self.turn.task().plan().token_budget.is_some() && !self.transcript.has_usage() {
            return Err(Trouble::Unmeasured);
        }
        let limit = match response.stop_reason {
            StopReason::EndTurn => return Ok(self.transcript.answer(Answer::complete)),
            StopReason::Refusal => return Err(Trouble::Declined),
            StopReason::MaxTokens => "at its limit of tokens",
            StopReason::MaxTurnRequests => "at its limit of requests",
            _ => "of its own accord",
        };
        self.transcript.notice(format!("the agent stopped {limit}")).await;
        Ok(self.transcript.answer(|text| Answer::stopped_by(StoppedBy::Executor, text)))
    }
}
