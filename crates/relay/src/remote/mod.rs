//! The host at the far end of a transport.

mod attach;
mod builder;
mod exchange;
mod feeds;
mod link;
mod service;
mod start;

use std::sync::{Arc, OnceLock};
use std::{fmt, mem};

use async_trait::async_trait;
use exeunt_exit_evidence::{ExitSource, Name, Seal, Verdict, WorkerId};
use exeunt_host_api::backend::{Answer, Call, CallKind, Proxy};
use exeunt_host_api::{
    Attachment, Cursor, Event, Feed, HostError, HostId, LinkFault, LogQuery, Piece, Start, Started,
    View, Worker,
};

pub use self::builder::Builder;
use self::link::Connector;
pub use self::service::{Served, ServiceCall};
use crate::wire::message::Request;
use crate::{InstallError, Installed, Peer, Programs, Transport};

/// A [`Host`](crate::host::Host) behind a relay. All its requests and clones share one link.
///
/// | When the link is lost | |
/// |---|---|
/// | waits, feeds and attachments | reconnect, and go on where they were |
/// | a start | is settled by a seal, or is [`StartUnknown`](HostError::StartUnknown) |
/// | other questions, and seals | fail as [`Unreachable`](HostError::Unreachable) |
/// | other acts | fail as [`ReplyLost`](HostError::ReplyLost), and are not sent again |
///
/// It speaks to one identity for good: the first that it meets, or the one that it was
/// [pinned](Self::pinned) to. Any other gives [`HostChanged`](HostError::HostChanged).
///
/// Its methods need a Tokio runtime with IO and timers.
#[derive(Clone)]
pub struct RemoteHost {
    connector: Arc<Connector>,
    pin: Arc<OnceLock<HostId>>,
}

impl RemoteHost {
    /// Begins a host that errors and notices will call `name`.
    pub fn builder(name: impl Into<String>, transport: Transport) -> Builder {
        Builder::new(name.into(), transport)
    }

    /// A host on the same link that answers only as that identity.
    #[must_use]
    pub fn pinned(&self, identity: HostId) -> Self {
        Self { connector: Arc::clone(&self.connector), pin: Arc::new(identity.into()) }
    }

    /// Connects, and gives the relay's greeting, whatever identity that names.
    pub async fn peer(&self) -> Result<Peer, HostError> {
        Ok(self.connector.link().await?.peer.clone())
    }

    /// Copies a build to where [ssh](Transport::ssh) looks first for a relay. Workers that run are
    /// not disturbed.
    pub async fn install(&self, programs: Programs<'_>) -> Result<Installed, InstallError> {
        self.connector.settings.transport.install(&self.connector.dial(), programs).await
    }

    /// Fails unless the verdict is about the very run that was asked about.
    fn check(
        &self,
        asked: &WorkerId,
        named: &WorkerId,
        verdict: &Verdict,
    ) -> Result<(), HostError> {
        let run = match verdict {
            Verdict::Exited(receipt) => receipt.exit().of(),
            Verdict::Live { .. } | Verdict::Unverifiable(_) => named.incarnation(),
        };
        if run != asked.incarnation() {
            let detail = format!("it was asked about {asked}, and answered about {run}");
            return Err(self.connector.dial().failed(LinkFault::Incompatible, detail));
        }
        Ok(())
    }
}

impl fmt::Debug for RemoteHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, identity) = (&self.connector.settings.name, self.pin.get());
        f.debug_struct("RemoteHost").field("name", name).field("identity", &identity).finish()
    }
}

#[async_trait]
impl ExitSource for RemoteHost {
    type Error = HostError;

    async fn inspect(&self, id: &WorkerId) -> Result<Verdict, HostError> {
        let verdict = self.query(Request::Inspect { id: id.clone() }).await?;
        self.check(id, id, &verdict).map(|()| verdict)
    }

    async fn seal(&self, id: &WorkerId) -> Result<Seal, HostError> {
        let seal = self.query(Request::Seal { id: id.clone() }).await?;
        if let Seal::Started(verdict) = &seal {
            self.check(id, id, verdict)?;
        }
        Ok(seal)
    }

    async fn consume(&self, id: &WorkerId) -> Result<bool, HostError> {
        self.command(id, Request::Consume { id: id.clone() }, Vec::new()).await
    }
}

#[async_trait]
impl Proxy for RemoteHost {
    async fn call(&self, mut call: Call) -> Result<Answer, HostError> {
        let (id, kind, parse) = (call.id().clone(), call.kind(), call.answer_parser());
        let bytes = match &mut call {
            Call::Send { input, .. } => mem::take(&mut input.text),
            _ => Vec::new(),
        };
        let request = match call {
            Call::WaitFor { id, condition } if condition.stop_at_gap => {
                Request::WaitUntilGap { id, condition }
            }
            call => Request::Call(call),
        };
        let json = match kind {
            CallKind::Query => self.query(request).await?,
            CallKind::Wait => self.open_with_retry(&request).await?.0,
            CallKind::Command => self.command(&id, request, bytes).await?,
        };
        let answer = parse(json).map_err(|error| {
            let detail = format!("cannot understand its reply: {error}");
            let cause = self.connector.dial().failed(LinkFault::Incompatible, detail);
            match kind {
                CallKind::Query | CallKind::Wait => cause,
                CallKind::Command => {
                    HostError::ReplyLost { id: id.clone(), cause: cause.to_string() }
                }
            }
        })?;
        if let Some(worker) = answer.worker() {
            self.check(&id, &worker.id, &worker.verdict)?;
        }
        Ok(answer)
    }

    async fn identity(&self) -> Result<HostId, HostError> {
        self.query(Request::Identity {}).await
    }

    async fn start(&self, start: Start) -> Result<Started, HostError> {
        self.launch(start).await
    }

    async fn resolve(&self, name: &Name) -> Result<Option<WorkerId>, HostError> {
        self.query(Request::Resolve { name: name.clone() }).await
    }

    async fn list(&self) -> Result<Vec<Worker>, HostError> {
        let ((), mut exchange) = self.open(&Request::List {}, Vec::new()).await?;
        exchange.replies.widen();
        let mut workers = Vec::new();
        while let Some((worker, _)) = exchange.replies.item().await? {
            workers.push(worker);
        }
        Ok(workers)
    }

    async fn log(&self, id: &WorkerId, query: LogQuery) -> Result<Feed<Piece>, HostError> {
        self.read_log(id.clone(), query).await
    }

    async fn attach(&self, id: &WorkerId, view: View) -> Result<Attachment, HostError> {
        self.view(id.clone(), view).await
    }

    async fn events(&self, after: Option<Cursor>, follow: bool) -> Result<Feed<Event>, HostError> {
        self.read_events(after, follow).await
    }
}
