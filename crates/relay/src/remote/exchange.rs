//! One request and its replies, and what to do when they do not come.

use std::sync::Arc;

use exeunt_detached::ignore;
use exeunt_exit_evidence::WorkerId;
use exeunt_host_api::backend::CallKind;
use exeunt_host_api::{HostError, LinkFault};
use serde::de::DeserializeOwned;
use tokio::sync::OwnedSemaphorePermit;

use super::RemoteHost;
use super::link::{Link, MAX_LONG_REQUESTS};
use crate::wire::channel::{Channel, Message, Receiver, Sender};
use crate::wire::message::{Reply, Request};

/// Why a request got no answer. None of these says anything about a worker.
#[derive(Debug)]
pub(super) enum RequestError {
    /// It was refused, here or by the host.
    Refused(HostError),
    /// There was no link to send it on.
    Unsent(HostError),
    /// It may have been carried out.
    Unanswered(HostError),
}

impl From<RequestError> for HostError {
    fn from(failure: RequestError) -> Self {
        let (RequestError::Refused(error)
        | RequestError::Unsent(error)
        | RequestError::Unanswered(error)) = failure;
        error
    }
}

/// A request that has had its first reply.
pub(super) struct Exchange {
    pub sender: Sender,
    pub replies: Replies,
}

pub(super) struct Replies {
    receiver: Receiver,
    link: Arc<Link>,
    /// Shared with whoever holds the sender, since the channel is open until both are dropped.
    pub slot: Arc<OwnedSemaphorePermit>,
}

impl RemoteHost {
    /// Sends the request once, and gives the value of its `Ok`.
    pub(super) async fn open<T: DeserializeOwned>(
        &self,
        request: &Request,
        bytes: Vec<u8>,
    ) -> Result<(T, Exchange), RequestError> {
        let link = self.connector.link().await.map_err(RequestError::Unsent)?;
        let (expected, found) = (*self.pin.get_or_init(|| link.peer.identity), link.peer.identity);
        if expected != found {
            return Err(RequestError::Refused(HostError::HostChanged { expected, found }));
        }
        let (name, relay) = (request.name(), &link.peer.version);
        if !link.peer.knows(name) {
            let why = format!("the relay, of release {relay}, lacks `{name}`");
            return Err(RequestError::Refused(HostError::Unsupported(why)));
        }
        let ask = request.encode(expected, bytes).map_err(RequestError::Refused)?;

        let slot = Arc::new(slot_for(request, &link).await.map_err(RequestError::Refused)?);
        let Channel { mut sender, receiver } =
            link.mux.open().ok_or_else(|| RequestError::Unsent(link.lost()))?;
        let mut replies = Replies { receiver, link, slot };
        ignore(sender.send(&ask).await, "the reply, or its absence, says why");
        match replies.next().await? {
            (Reply::Ok(value), _) => Ok((value, Exchange { sender, replies })),
            _ => Err(replies.garbled("a stream began with no `ok`")),
        }
    }

    /// For a request that changes nothing, or nothing more the second time.
    pub(super) async fn query<T: DeserializeOwned>(
        &self,
        request: Request,
    ) -> Result<T, HostError> {
        Ok(self.open(&request, Vec::new()).await?.0)
    }

    /// For a request that does something to a worker. It is never sent twice.
    pub(super) async fn command<T: DeserializeOwned>(
        &self,
        id: &WorkerId,
        request: Request,
        bytes: Vec<u8>,
    ) -> Result<T, HostError> {
        match self.open(&request, bytes).await {
            Ok((value, _)) => Ok(value),
            Err(RequestError::Unanswered(cause)) => {
                Err(HostError::ReplyLost { id: id.clone(), cause: cause.to_string() })
            }
            Err(failure) => Err(failure.into()),
        }
    }

    /// For a request that waits. It is sent again on each new link.
    pub(super) async fn open_with_retry<T: DeserializeOwned>(
        &self,
        request: &Request,
    ) -> Result<(T, Exchange), HostError> {
        loop {
            match self.open(request, Vec::new()).await {
                Ok(opened) => return Ok(opened),
                Err(failure) => self.recover(failure).await?,
            }
        }
    }

    /// Reconnects after a lost link, so that the request can be sent again. A refusal is returned.
    pub(super) async fn recover(&self, failure: RequestError) -> Result<(), HostError> {
        match failure {
            RequestError::Refused(error) => Err(error),
            RequestError::Unsent(cause) | RequestError::Unanswered(cause) => {
                self.connector.reconnect(cause, self.connector.settings.reconnect_for).await
            }
        }
    }
}

/// Takes a slot for the request. Long requests have their own pool, so they cannot block a stop.
async fn slot_for(request: &Request, link: &Link) -> Result<OwnedSemaphorePermit, HostError> {
    let full =
        || HostError::OverLimit(format!("at most {MAX_LONG_REQUESTS} waits and feeds may be open"));
    let is_long = match request {
        Request::Start(start) => start.view.is_some(),
        Request::Call(call) => call.kind() == CallKind::Wait,
        Request::WaitUntilGap { .. }
        | Request::Log { .. }
        | Request::Attach { .. }
        | Request::Events { .. }
        | Request::Service {} => true,
        _ => false,
    };
    match is_long {
        true => Arc::clone(&link.long_slots).try_acquire_owned().map_err(|_| full()),
        false => Arc::clone(&link.short_slots).acquire_owned().await.map_err(|_| full()),
    }
}

impl Replies {
    /// The next item of a stream, with its bytes. Cancel-safe.
    pub(super) async fn item<T: DeserializeOwned>(
        &mut self,
    ) -> Result<Option<(T, Vec<u8>)>, RequestError> {
        match self.next().await? {
            (Reply::Item(item), bytes) => Ok(Some((item, bytes))),
            (Reply::End, _) => Ok(None),
            _ => Err(self.garbled("a stream had a second `ok`")),
        }
    }

    pub(super) fn widen(&mut self) {
        self.receiver.widen();
    }

    async fn next<T: DeserializeOwned>(&mut self) -> Result<(Reply<T>, Vec<u8>), RequestError> {
        let received = self.receiver.receive().await.map_err(|error| self.garbled(error))?;
        let Message { json, bytes } =
            received.ok_or_else(|| RequestError::Unanswered(self.link.lost()))?;
        match serde_json::from_slice(&json).map_err(|error| self.garbled(error))? {
            Reply::Error(refusal) => Err(RequestError::Refused(refusal.into())),
            reply => Ok((reply, bytes)),
        }
    }

    fn garbled(&self, why: impl ToString) -> RequestError {
        let detail = format!("cannot understand its reply: {}", why.to_string());
        RequestError::Unanswered(self.link.failed(LinkFault::Incompatible, detail))
    }
}
