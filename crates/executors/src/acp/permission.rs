//! An agent's request for permission, put to the task and answered for that one call.

use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{
    PermissionOptionKind as Kind, RequestPermissionOutcome as Outcome, RequestPermissionRequest,
    RequestPermissionResponse, SelectedPermissionOutcome,
};
use exeunt_attach::{Approve, Decision, Error, Event, Turn};
use exeunt_detached::ignore;

use super::transcript::shown;

pub(super) struct Permission {
    pub request: RequestPermissionRequest,
    pub responder: Responder<RequestPermissionResponse>,
}

impl Permission {
    pub(super) async fn settle(self, turn: &Turn, title: String) -> Result<(), Error> {
        let Self { request: RequestPermissionRequest { tool_call, options, .. }, responder } = self;
        let input = tool_call.fields.raw_input.map(|input| input.to_string());
        let content = tool_call.fields.content.as_deref().map(shown);
        let parts =
            input.into_iter().chain(content).filter(|part| !part.is_empty() && part != "{}");
        let decision = turn.approve(title, Vec::from_iter(parts).join("\n")).await?;

        // An agent may store an "always", which would then answer for other calls and other tasks.
        let acceptable: &[Kind] = match (decision, turn.task().plan().approve) {
            _ if turn.stop().is_some() => &[],
            (Decision::Allow, Approve::Always) => &[Kind::AllowOnce, Kind::AllowAlways],
            (Decision::Allow, _) => &[Kind::AllowOnce],
            (Decision::Deny, _) => &[Kind::RejectOnce, Kind::RejectAlways],
        };
        let chosen = acceptable.iter().find_map(|kind| options.iter().find(|it| it.kind == *kind));
        if chosen.is_none() && decision == Decision::Allow && turn.stop().is_none() {
            let text =
                "the agent offers no way to allow just this call, so it is not allowed".into();
            turn.emit(Event::Notice { text }).await;
        }
        let outcome = chosen.map_or(Outcome::Cancelled, |option| {
            Outcome::Selected(SelectedPermissionOutcome::new(option.option_id.clone()))
        });
        let sent = responder.respond(RequestPermissionResponse::new(outcome));
        ignore(sent, "the end of the connection is heard with its cause");
        Ok(())
    }
}
