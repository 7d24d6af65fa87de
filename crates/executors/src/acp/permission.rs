//! An agent's request for permission, put to the task and answered for that one call.

use agent_client_protocol_schema::v1::{PermissionOption, PermissionOptionKind as Kind};
use exeunt_attach::{Approve, DecidedBy, Decision, Error, Event, ToolCall, Turn};
use serde_json::{Value, json};

pub(super) struct Request {
    /// The id of the JSON-RPC request.
    pub id: Value,
    /// The id of the tool call.
    pub call: String,
    pub options: Vec<PermissionOption>,
}

pub(super) struct Decided {
    pub request: Request,
    pub decision: Decision,
    pub by: DecidedBy,
    /// The result to send.
    pub response: Value,
}

impl Request {
    pub(super) async fn decide(self, turn: &Turn, call: ToolCall) -> Result<Decided, Error> {
        let (mut decision, by) = turn.approve_call(&call).await?;
        // An agent may store an "always", which would then answer for other calls and other tasks.
        let acceptable: &[Kind] = match (decision, turn.task().plan().approve) {
            _ if turn.stop().is_some() => &[],
            (Decision::Allow, Approve::Always) => &[Kind::AllowOnce, Kind::AllowAlways],
            (Decision::Allow, _) => &[Kind::AllowOnce],
            (Decision::Deny, _) => &[Kind::RejectOnce, Kind::RejectAlways],
        };
        let chosen =
            acceptable.iter().find_map(|kind| self.options.iter().find(|it| it.kind == *kind));
        let outcome = match chosen {
            Some(option) => json!({"outcome": "selected", "optionId": option.option_id}),
            None => json!({"outcome": "cancelled"}),
        };
        if chosen.is_none() && decision == Decision::Allow {
            decision = Decision::Deny;
            if turn.stop().is_none() {
                let text = "the agent offers no way to allow just this call, so it is not allowed";
                turn.emit(Event::Notice { text: text.to_owned() }).await;
            }
        }
        Ok(Decided { request: self, decision, by, response: json!({"outcome": outcome}) })
    }
}
