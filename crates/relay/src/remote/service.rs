//! A call of the relay's [`Service`](crate::Service), whose bytes mean nothing here.

use exeunt_host_api::HostError;
use serde::de::IgnoredAny;

use super::RemoteHost;
use super::exchange::{Replies, RequestError};
use crate::wire::message::Request;

/// One request to a relay's [`Service`](crate::Service). Dropping it withdraws the request.
#[must_use = "nothing is sent until `next` is called"]
pub struct ServiceCall {
    host: RemoteHost,
    request: Vec<u8>,
    resends: bool,
    replies: Option<Replies>,
    may_have_arrived: bool,
}

/// What comes of a [`ServiceCall`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Served {
    /// The next bytes of the answer.
    Bytes(Vec<u8>),
    /// The link was lost and made again. The request is sent again, and its answer begins anew.
    Resent,
}

impl RemoteHost {
    /// Prepares a request to the relay's service. With `resends` it is sent again on each new link, so
    /// it must be safe to repeat.
    pub fn call_service(&self, request: Vec<u8>, resends: bool) -> ServiceCall {
        ServiceCall { host: self.clone(), request, resends, replies: None, may_have_arrived: false }
    }
}

impl ServiceCall {
    /// The next part of the answer, or `None` at its end.
    pub async fn next(&mut self) -> Result<Option<Served>, HostError> {
        let failure = match self.read().await {
            Ok(bytes) => return Ok(bytes.map(Served::Bytes)),
            Err(failure) => failure,
        };
        self.may_have_arrived |= matches!(failure, RequestError::Unanswered(_));
        self.replies = None;
        match self.resends {
            true => self.host.recover(failure).await.map(|()| Some(Served::Resent)),
            false => Err(failure.into()),
        }
    }

    /// After an error, whether the service may have been given the request.
    pub fn may_have_arrived(&self) -> bool {
        self.may_have_arrived
    }

    async fn read(&mut self) -> Result<Option<Vec<u8>>, RequestError> {
        let replies = match &mut self.replies {
            Some(replies) => replies,
            None => {
                let ((), mut exchange) =
                    self.host.open(&Request::Service {}, self.request.clone()).await?;
                exchange.replies.widen();
                self.replies.insert(exchange.replies)
            }
        };
        Ok(replies.item::<IgnoredAny>().await?.map(|(_, bytes)| bytes))
    }
}

impl std::fmt::Debug for ServiceCall {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ServiceCall").field("host", &self.host).finish_non_exhaustive()
    }
}
