//! A start, which is sent once. If its reply is lost, a seal says what came of it.

use exeunt_exit_evidence::{Seal, WorkerId};
use exeunt_host_api::backend::Call;
use exeunt_host_api::{HostError, LinkFault, Start, Started, Worker};
use exeunt_screen::Appearance;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::RemoteHost;
use super::attach::{for_peer, knows_terminals};
use super::exchange::RequestError;
use crate::wire::message::{Request, StartReply};

impl RemoteHost {
    pub(super) async fn launch(&self, mut start: Start) -> Result<Started, HostError> {
        let peer = self.peer().await?;
        let (id, view) = (start.id().clone(), start.view.clone().map(|view| for_peer(view, &peer)));
        if let Some(view) = &view {
            start = start.attached(view.clone().offsets(true));
        }
        // A relay that lacks the request lacks this option too, and has no use for it in its keys.
        if !peer.knows("mark_delivered") {
            start = start.pipes_asked_for(false);
        }
        if !knows_terminals(&peer) {
            start = start.appearance(Appearance::default());
        }
        let (worker, retried, viewing) =
            match self.open(&Request::Start(Box::new(start)), Vec::new()).await {
                Ok((StartReply { worker, retried, attached }, exchange)) => {
                    (worker, retried, attached.then_some(Some(exchange)))
                }
                Err(RequestError::Unanswered(cause)) => {
                    (self.settle(id, cause).await?, false, Some(None))
                }
                Err(failure) => return Err(failure.into()),
            };
        let attachment =
            view.zip(viewing).map(|(view, on)| self.view_from_start(&worker, view, &peer, on));
        Ok(Started::new(worker, retried, attachment))
    }

    /// Learns the outcome of a start whose reply was lost. The seal also forbids a request that a
    /// suspended relay has yet to read.
    async fn settle(&self, id: WorkerId, lost: HostError) -> Result<Worker, HostError> {
        let unknown = |why: String| HostError::StartUnknown { id: id.clone(), cause: why };
        let give_up = Instant::now() + self.connector.dial().timeout;
        let seal = self.query_until(give_up, Request::Seal { id: id.clone() }).await;
        match seal.map_err(|error| unknown(error.to_string()))? {
            Seal::Started(_) => {}
            Seal::Forbidden => {
                let why = match lost {
                    HostError::Unreachable { detail, .. } => detail,
                    other => other.to_string(),
                };
                let detail = format!("{why}; {id} did not start, and now cannot");
                return Err(self.connector.dial().failed(LinkFault::NoAnswer, detail));
            }
            Seal::Unprovable => return Err(unknown(lost.to_string())),
        }
        let status = Request::Call(Call::Status { id: id.clone() });
        match self.query_until::<Worker>(give_up, status).await {
            // The record was that of a launch that then failed, or it has been released since.
            Ok(worker) if worker.is_unknown() => Err(unknown(lost.to_string())),
            worker => worker.map_err(|error| unknown(error.to_string())),
        }
    }

    async fn query_until<T: DeserializeOwned>(
        &self,
        give_up: Instant,
        request: Request,
    ) -> Result<T, HostError> {
        loop {
            let cause = match self.open(&request, Vec::new()).await {
                Ok((answer, _)) => return Ok(answer),
                Err(RequestError::Refused(error)) => return Err(error),
                Err(RequestError::Unsent(cause) | RequestError::Unanswered(cause)) => cause,
            };
            let left = give_up.saturating_duration_since(Instant::now());
            self.connector.reconnect(cause, left).await?;
        }
    }
}
