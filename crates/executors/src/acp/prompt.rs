//! One prompt: what the agent says until it answers, and the cancel that may come between.

use std::collections::VecDeque;
use std::time::Duration;

use agent_client_protocol_schema::v1::RequestPermissionRequest;
use exeunt_attach::{Budget, Stop, StoppedBy, ToolCall, Turn};
use futures_util::StreamExt;
use futures_util::future::{BoxFuture, FutureExt};
use futures_util::stream::FuturesUnordered;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::agent::Agent;
use super::connection::Incoming;
use super::error::{AgentError, RpcError, seconds};
use super::permission::{Decided, Request};
use super::replay::{Origin, Replay};
use super::reply::Reply;
use super::transcript::Transcript;

/// How long an agent has to end a turn that is cancelled. With the stop that then follows, that is
/// within the grace which the task gives us.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(5);

/// How long a request for permission waits for its call's input, which opencode may send after it.
const INPUT_TIMEOUT: Duration = Duration::from_millis(500);

/// So many requests for permission are open at once. Then the agent's output is left unread.
const QUESTIONS: usize = 16;

/// How a prompt that did not fail came to its end.
#[derive(Debug, Clone, Copy)]
pub(super) enum End {
    Complete,
    /// The turn was told to stop, and the agent did.
    Stopped,
    By(StoppedBy),
    /// The turn was told to stop, and the agent may still be at work.
    CancelIgnored,
}

pub(super) struct Prompt<'a, 't> {
    pub agent: &'a mut Agent,
    pub session: &'a str,
    pub replay: Replay,
    pub turn: &'t Turn,
    pub transcript: &'a mut Transcript<'t>,
    pub silence: Duration,
}

impl Prompt<'_, '_> {
    pub(super) async fn run(mut self, text: &str) -> Result<End, AgentError> {
        let calls_before = self.transcript.calls;
        let response = self.exchange(text).await;
        self.transcript.end_calls().await;
        self.write_notices().await;
        let Some((response, was_cancelled)) = response? else {
            let timeout = seconds(CANCEL_TIMEOUT);
            self.transcript
                .notice(format!("the agent ignored a cancel for {timeout}, and is ended"))
                .await;
            return Ok(End::CancelIgnored);
        };

        let total = response.as_ref().ok().and_then(|it| it["usage"]["totalTokens"].as_u64());
        self.transcript.meter.end_prompt(total, self.agent.preset.tokens_per_turn);
        self.transcript.report_tokens().await;
        let failure = self.transcript.failure.take();
        // Agents answer a cancel in all three ways: with `cancelled`, with `end_turn`, or with an error.
        if was_cancelled || self.turn.stop() == Some(Stop::Budget(Budget::Tokens)) {
            return Ok(End::Stopped);
        }
        match (response, failure) {
            (Ok(response), None) => {
                let did_nothing =
                    self.transcript.reply.is_blank() && self.transcript.calls == calls_before;
                // A slash command need not call the model.
                let is_command = text.starts_with('/');
                self.conclude(&response["stopReason"], did_nothing, is_command).await
            }
            (Ok(_), Some(mut text)) => {
                if text.trim().is_empty() {
                    text = self.transcript.reply.take_open_message();
                }
                let text = if text.trim().is_empty() { "it gave no cause" } else { &text };
                Err(self.agent.logins.advise(AgentError::Flagged(RpcError::text(text).into())))
            }
            (Err(error), _) => {
                let error = AgentError::Refused { method: "session/prompt", error: error.into() };
                Err(self.agent.logins.advise(error))
            }
        }
    }

    async fn conclude(
        &mut self,
        reason: &Value,
        did_nothing: bool,
        is_command: bool,
    ) -> Result<End, AgentError> {
        let is_unmeasured = self.transcript.meter.tokens().is_none() && !is_command;
        let is_empty =
            did_nothing && !is_command && self.agent.preset.empty_turn_fails == Some(true);
        let limit = match reason.as_str() {
            _ if is_unmeasured && self.turn.task().plan().token_budget.is_some() => {
                return Err(AgentError::Unmeasured);
            }
            Some("end_turn") if is_empty => return Err(AgentError::EmptyTurn),
            Some("end_turn" | "cancelled") if self.transcript.ends_in_denial => {
                return Ok(End::By(StoppedBy::Denial));
            }
            Some("end_turn") => return Ok(End::Complete),
            // Text may still come between a denial and the cancel that it causes.
            Some("cancelled") if self.turn.usage().denials > 0 => {
                return Ok(End::By(StoppedBy::Denial));
            }
            Some("refusal") => return Err(AgentError::Declined),
            Some("max_tokens") => "at its limit of tokens".to_owned(),
            Some("max_turn_requests") => "at its limit of requests".to_owned(),
            _ => format!("with the reason {reason}"),
        };
        self.transcript.notice(format!("the agent stopped {limit}")).await;
        Ok(End::By(StoppedBy::Executor))
    }

    /// Gives the agent's answer, and whether it was sent a cancel. `None` if it ignores that.
    async fn exchange(
        &mut self,
        text: &str,
    ) -> Result<Option<(Result<Value, RpcError>, bool)>, AgentError> {
        self.drop_earlier_messages().await?;
        let params = json!({"sessionId": self.session, "prompt": [{"type": "text", "text": text}]});
        let prompt = self.agent.connection.request("session/prompt", params);

        let (mut last_message, mut cancelled) = (Instant::now(), None);
        let mut unasked = VecDeque::<(Request, Instant)>::new();
        let mut questions = FuturesUnordered::<BoxFuture<'_, _>>::new();
        loop {
            self.write_notices().await;
            while unasked.front().is_some_and(|(request, until)| {
                let call = self.transcript.running.get(&request.call);
                !call.is_some_and(|call| call.awaits_input()) || *until <= Instant::now()
            }) && let Some((request, _)) = unasked.pop_front()
            {
                let known =
                    self.transcript.running.get(&request.call).map(|call| call.known.clone());
                let call = known.unwrap_or_else(|| ToolCall::new(&request.call, &request.call));
                questions.push(request.decide(self.turn, call).boxed());
            }

            let open = unasked.len() + questions.len();
            let is_busy = open > 0 || self.transcript.awaits_tool();
            let silent_at =
                last_message.checked_add(self.silence).filter(|_| cancelled.is_none() && !is_busy);
            // An agent goes on talking while a person makes up their mind.
            let incoming = tokio::select! {
                biased;
                _ = self.turn.stopped(), if cancelled.is_none() => {
                    self.agent.connection.notify("session/cancel", json!({"sessionId": self.session}));
                    cancelled = Some(Instant::now());
                    continue;
                }
                Some(decided) = questions.next() => {
                    let Decided { request, decision, by, response } = decided?;
                    self.transcript.decided(&request.call, decision, by);
                    self.agent.connection.respond(request.id, response);
                    last_message = Instant::now();
                    continue;
                }
                () = at(cancelled.map(|since| since + CANCEL_TIMEOUT)) => return Ok(None),
                () = at(unasked.front().map(|(_, until)| *until)) => continue,
                incoming = self.agent.connection.next(), if open < QUESTIONS => incoming?,
                () = at(silent_at) => {
                    return Err(self.agent.connection.failure(format!("said nothing for {}", seconds(self.silence))));
                }
            };
            last_message = Instant::now();
            match incoming {
                Incoming::Update { session, update } if session == self.session => {
                    self.record(&update, text).await;
                }
                // A session that the agent made for itself, as for a helper, is no part of the reply.
                Incoming::Update { .. } => {}
                Incoming::Permission { id, params } => {
                    let request = self.read_request(id, &params).await;
                    unasked.extend(request.map(|request| (request, last_message + INPUT_TIMEOUT)));
                }
                Incoming::Response { id, result } if id == prompt => {
                    return Ok(Some((result, cancelled.is_some())));
                }
                Incoming::Response { .. } => {}
            }
        }
    }

    /// What has come since the last prompt is no part of this one.
    async fn drop_earlier_messages(&mut self) -> Result<(), AgentError> {
        // This renews the task's budget of work, without which nothing would seem to be ready.
        tokio::task::yield_now().await;
        let agent = &mut self.agent.connection;
        while let Some(incoming) = agent.next().now_or_never() {
            match incoming? {
                Incoming::Update { update, .. } => self.replay.skip(&update),
                Incoming::Permission { id, .. } => agent.decline(id),
                Incoming::Response { .. } => {}
            }
        }
        Ok(())
    }

    async fn record(&mut self, update: &Value, prompt: &str) {
        match self.replay.origin(update, prompt) {
            Origin::Replayed => {}
            Origin::EarlierTurn => self.transcript.reply = Reply::default(),
            Origin::Live => {
                if let Err(why) = self.transcript.record(update, &self.agent.preset).await {
                    let (kind, why) = (&update["sessionUpdate"], why.to_string());
                    let text = match why.starts_with("unknown variant") {
                        true => format!("the agent sent an update {kind}, which is unknown"),
                        false => format!("the agent sent an update {kind} that is invalid: {why}"),
                    };
                    self.agent.connection.note(text);
                }
            }
        }
    }

    async fn read_request(&mut self, id: Value, params: &Value) -> Option<Request> {
        match RequestPermissionRequest::deserialize(params) {
            Ok(RequestPermissionRequest { tool_call, options, .. }) => {
                let call = tool_call.tool_call_id.to_string();
                self.transcript.asks(tool_call, &self.agent.preset).await;
                Some(Request { id, call, options })
            }
            Err(why) => {
                let text = format!(
                    "the agent's request for permission is invalid, and is declined: {why}"
                );
                self.agent.connection.note(text);
                self.agent.connection.decline(id);
                None
            }
        }
    }

    async fn write_notices(&mut self) {
        for text in self.agent.connection.take_notices() {
            self.transcript.notice(text).await;
        }
    }
}

/// Completes at that time, or never.
async fn at(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}
