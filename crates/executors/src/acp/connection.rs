//! JSON-RPC with one agent process. It runs only while somebody waits on it, and has no task.

use std::collections::VecDeque;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use exeunt_detached::ignore;
use exeunt_host_api::{Attachment, HostError, Typed};
use futures_util::{Sink, SinkExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::error::{AgentError, RpcError, seconds};
use super::output::{Output, OutputLine};

/// How many stray lines and unknown updates of one agent process are noted in the journal.
const NOTICES: usize = 16;
/// How many messages may wait for an agent to read them. Past that, its output is not read either.
const UNSENT: usize = 1024;
const METHOD_NOT_FOUND: i32 = -32601;

/// What an agent sends, in the order in which it did.
pub(super) enum Incoming {
    Update { session: Value, update: Value },
    Permission { id: Value, params: Value },
    Response { id: u64, result: Result<Value, RpcError> },
}

pub(super) struct Connection {
    output: Output,
    outbox: Outbox,
    requests_sent: u64,
    timeout: Duration,
    /// Every notice so far.
    notices: Vec<String>,
    notices_taken: usize,
}

struct Outbox {
    /// `None` once the agent has closed it. Its output then says why.
    input: Option<Pin<Box<dyn Sink<Typed, Error = HostError> + Send>>>,
    unsent: VecDeque<Value>,
}

impl Connection {
    /// `timeout` is for each [call](Self::call).
    pub(super) fn new(Attachment { output, input }: Attachment, timeout: Duration) -> Self {
        Self {
            output: Output::new(output),
            outbox: Outbox { input: Some(input), unsent: VecDeque::new() },
            requests_sent: 0,
            timeout,
            notices: Vec::new(),
            notices_taken: 0,
        }
    }

    /// Asks, and drops the updates that come before the answer.
    pub(super) async fn call<T: DeserializeOwned>(
        &mut self,
        method: &'static str,
        params: impl Serialize,
    ) -> Result<T, AgentError> {
        self.call_seeing(method, params, |_| {}).await
    }

    /// Asks, and gives `see` the updates that come before the answer.
    pub(super) async fn call_seeing<T: DeserializeOwned>(
        &mut self,
        method: &'static str,
        params: impl Serialize,
        mut see: impl FnMut(&Value),
    ) -> Result<T, AgentError> {
        let (asked, timeout) = (self.request(method, params), self.timeout);
        let answer = async {
            loop {
                match self.next().await? {
                    Incoming::Response { id, result } if id == asked => return Ok(result),
                    Incoming::Response { .. } => {}
                    Incoming::Update { update, .. } => see(&update),
                    Incoming::Permission { id, .. } => self.decline(id),
                }
            }
        };
        match tokio::time::timeout(timeout, answer).await {
            Ok(Ok(Ok(Value::Null))) => self.parse(method, json!({})),
            Ok(Ok(Ok(result))) => self.parse(method, result),
            Ok(Ok(Err(error))) => Err(AgentError::Refused { method, error: error.into() }),
            Ok(Err(lost)) => Err(lost),
            Err(_elapsed) => {
                let notice = self.notices.first().map(|first| format!("; {first}"));
                let (within, notice) = (seconds(timeout), notice.unwrap_or_default());
                Err(self.failure(format!("did not answer {method} within {within}{notice}")))
            }
        }
    }

    pub(super) fn parse<T: DeserializeOwned>(
        &self,
        method: &str,
        result: Value,
    ) -> Result<T, AgentError> {
        T::deserialize(result)
            .map_err(|why| self.failure(format!("gave an invalid answer to {method} ({why})")))
    }

    /// Gives the id that its [response](Incoming::Response) will have.
    pub(super) fn request(&mut self, method: &str, params: impl Serialize) -> u64 {
        self.requests_sent += 1;
        self.send(json!({"id": self.requests_sent, "method": method, "params": params}));
        self.requests_sent
    }

    pub(super) fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({"method": method, "params": params}));
    }

    pub(super) fn respond(&mut self, id: Value, result: Value) {
        self.send(json!({"id": id, "result": result}));
    }

    /// Answers a request for permission with none of its options.
    pub(super) fn decline(&mut self, id: Value) {
        self.respond(id, json!({"outcome": {"outcome": "cancelled"}}));
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.outbox.unsent.push_back(message);
    }

    /// The next message. What has been sent is written meanwhile. Cancel-safe.
    pub(super) async fn next(&mut self) -> Result<Incoming, AgentError> {
        loop {
            // Lines that are already here would otherwise keep every timer from firing.
            tokio::task::coop::consume_budget().await;
            let has_room = self.outbox.unsent.len() < UNSENT;
            let outbox = &mut self.outbox;
            let written = poll_fn(|context| match outbox.poll_write(context) {
                Poll::Ready(()) if !has_room => Poll::Ready(()),
                Poll::Ready(()) | Poll::Pending => Poll::Pending,
            });
            let line = tokio::select! {
                biased;
                () = written => continue,
                line = self.output.next(), if has_room => line?,
            };
            match line {
                OutputLine::Stray(start) => {
                    self.note(format!("the agent printed {start:?}, which is not ACP"))
                }
                OutputLine::Message(message) => {
                    if let Some(incoming) = self.route(message) {
                        return Ok(incoming);
                    }
                }
            }
        }
    }

    fn route(&mut self, mut message: Value) -> Option<Incoming> {
        let [id, method, mut params, result, error] = ["id", "method", "params", "result", "error"]
            .map(|name| message.get_mut(name).map(Value::take).unwrap_or_default());
        match method.as_str() {
            Some("session/update") => Some(Incoming::Update {
                session: params.get_mut("sessionId")?.take(),
                update: params.get_mut("update")?.take(),
            }),
            Some("session/request_permission") => Some(Incoming::Permission { id, params }),
            // Notifications are optional, and agents have many of their own.
            Some(_) if id.is_null() => None,
            Some(_) => {
                let error = json!({"code": METHOD_NOT_FOUND, "message": "Method not found"});
                self.send(json!({"id": id, "error": error}));
                None
            }
            None => {
                let parse = || RpcError::deserialize(&error).unwrap_or(RpcError::text(&error));
                let result = if error.is_null() { Ok(result) } else { Err(parse()) };
                if let (None, Err(error)) = (id.as_u64(), &result) {
                    self.note(format!("the agent sent an error that answers no request: {error}"));
                }
                Some(Incoming::Response { id: id.as_u64()?, result })
            }
        }
    }

    /// Keeps a notice for the journal, unless it is a repeat or there have been too many.
    pub(super) fn note(&mut self, text: String) {
        let notices = &mut self.notices;
        if notices.len() <= NOTICES && !notices.contains(&text) {
            let is_last = notices.len() == NOTICES;
            let last = "the agent sent more that is not understood, which is not noted";
            notices.push(if is_last { last.to_owned() } else { text });
        }
    }

    /// The notices that have not been taken yet.
    pub(super) fn take_notices(&mut self) -> Vec<String> {
        let taken = std::mem::replace(&mut self.notices_taken, self.notices.len());
        self.notices[taken..].to_vec()
    }

    /// An error of what the agent did, given as a verb phrase.
    pub(super) fn failure(&self, what: impl fmt::Display) -> AgentError {
        self.output.failure(what)
    }
}

impl Outbox {
    /// Ready once all is written, or can never be.
    fn poll_write(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let written = ready!(self.try_write(context));
        if written.is_err() {
            ignore(written, "the agent's exit, or its silence, is the error to give");
            self.input = None;
        }
        self.unsent.clear();
        Poll::Ready(())
    }

    fn try_write(&mut self, context: &mut Context<'_>) -> Poll<Result<(), HostError>> {
        let Some(input) = &mut self.input else { return Poll::Ready(Ok(())) };
        while let Some(message) = self.unsent.front() {
            ready!(input.poll_ready_unpin(context))?;
            input.start_send_unpin(Typed::Keys(format!("{message}\n").into_bytes()))?;
            self.unsent.pop_front();
        }
        input.poll_flush_unpin(context)
    }
}
