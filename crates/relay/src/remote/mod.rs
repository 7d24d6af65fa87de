//! The host at the far end of a transport.

mod attach;
mod builder;
mod exchange;
mod feeds;
mod link;
mod start;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use exeunt_exit_evidence::{ExitSource, Name, Seal, Verdict, WorkerId};
use exeunt_host::{
    Attachment, Awaited, Condition, Cursor, Delivery, Event, Feed, Host, HostError, HostId, Input,
    LinkFault, LogQuery, Piece, Start, Started, Stream, View, Worker,
};
use exeunt_pty_supervisor::{Sent, Signal};
use exeunt_screen::{Size, Snapshot};

pub use self::builder::Builder;
use self::link::Linker;
use crate::wire::message::Request;
use crate::{InstallError, Peer, Transport};

/// A [`Host`] behind a relay. Its requests share one link, as do its clones, which are cheap.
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
    linker: Arc<Linker>,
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
        Self { linker: Arc::clone(&self.linker), pin: Arc::new(identity.into()) }
    }

    /// Connects, and gives the relay's greeting, whatever identity that names.
    pub async fn peer(&self) -> Result<Peer, HostError> {
        Ok(self.linker.link().await?.peer.clone())
    }

    /// Copies a build of `exeunt` for this machine, and any `exeunt-keeper` of that build, to where
    /// [ssh](Transport::ssh) looks first for a relay.
    ///
    /// Workers that run are not disturbed. Gives the directory.
    pub async fn install(
        &self,
        exeunt: &Path,
        keeper: Option<&Path>,
    ) -> Result<PathBuf, InstallError> {
        self.linker.settings.transport.install(&self.linker.dial(), exeunt, keeper).await
    }

    /// A verdict counts only if it is about the very run that was asked about.
    fn about(&self, id: &WorkerId, worker: Worker) -> Result<Worker, HostError> {
        self.check(id, &worker.id, &worker.verdict).map(|()| worker)
    }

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
            return Err(self.linker.dial().failed(LinkFault::Incompatible, detail));
        }
        Ok(())
    }
}

impl fmt::Debug for RemoteHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, identity) = (&self.linker.settings.name, self.pin.get());
        f.debug_struct("RemoteHost").field("name", name).field("identity", &identity).finish()
    }
}

#[async_trait]
impl ExitSource for RemoteHost {
    type Error = HostError;

    async fn inspect(&self, id: &WorkerId) -> Result<Verdict, HostError> {
        let verdict = self.ask(Request::Inspect { id: id.clone() }).await?;
        self.check(id, id, &verdict).map(|()| verdict)
    }

    async fn seal(&self, id: &WorkerId) -> Result<Seal, HostError> {
        let seal = self.ask(Request::Seal { id: id.clone() }).await?;
        if let Seal::Started(verdict) = &seal {
            self.check(id, id, verdict)?;
        }
        Ok(seal)
    }

    async fn consume(&self, id: &WorkerId) -> Result<bool, HostError> {
        self.act(id, Request::Consume { id: id.clone() }, Vec::new()).await
    }
}

#[async_trait]
impl Host for RemoteHost {
    async fn identity(&self) -> Result<HostId, HostError> {
        self.ask(Request::Identity {}).await
    }

    async fn start(&self, start: Start) -> Result<Started, HostError> {
        self.launch(start).await
    }

    async fn resolve(&self, name: &Name) -> Result<Option<WorkerId>, HostError> {
        self.ask(Request::Resolve { name: name.clone() }).await
    }

    async fn status(&self, id: &WorkerId) -> Result<Worker, HostError> {
        self.about(id, self.ask(Request::Status { id: id.clone() }).await?)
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

    async fn wait(&self, id: &WorkerId) -> Result<Worker, HostError> {
        self.about(id, self.insist(&Request::Wait { id: id.clone() }).await?.0)
    }

    async fn wait_for(&self, id: &WorkerId, condition: Condition) -> Result<Awaited, HostError> {
        let request = match condition.stops_at_gap() {
            true => Request::WaitUntilGap { id: id.clone(), condition },
            false => Request::WaitFor { id: id.clone(), condition },
        };
        match self.insist(&request).await?.0 {
            Awaited::Ended(worker) => Ok(Awaited::Ended(Box::new(self.about(id, *worker)?))),
            matched => Ok(matched),
        }
    }

    async fn log(&self, id: &WorkerId, query: LogQuery) -> Result<Feed<Piece>, HostError> {
        self.read_log(id.clone(), query).await
    }

    async fn stop(&self, id: &WorkerId, grace: Duration) -> Result<Worker, HostError> {
        self.about(id, self.act(id, Request::Stop { id: id.clone(), grace }, Vec::new()).await?)
    }

    async fn signal(&self, id: &WorkerId, signal: Signal) -> Result<Sent, HostError> {
        self.act(id, Request::Signal { id: id.clone(), signal }, Vec::new()).await
    }

    async fn remove(&self, id: &WorkerId, force: bool) -> Result<bool, HostError> {
        self.act(id, Request::Remove { id: id.clone(), force }, Vec::new()).await
    }

    async fn mark_delivered(&self, id: &WorkerId) -> Result<(), HostError> {
        self.act(id, Request::MarkDelivered { id: id.clone() }, Vec::new()).await
    }

    async fn attach(&self, id: &WorkerId, view: View) -> Result<Attachment, HostError> {
        self.view(id.clone(), view).await
    }

    async fn screen(&self, id: &WorkerId) -> Result<Snapshot, HostError> {
        self.ask(Request::Screen { id: id.clone() }).await
    }

    async fn resize(&self, id: &WorkerId, size: Size) -> Result<(), HostError> {
        self.act(id, Request::Resize { id: id.clone(), size }, Vec::new()).await
    }

    async fn send(&self, id: &WorkerId, mut input: Input) -> Result<Delivery, HostError> {
        let text = input.replace_text(Vec::new());
        self.act(id, Request::Send { id: id.clone(), input }, text).await
    }

    async fn close_output(&self, id: &WorkerId, stream: Stream) -> Result<(), HostError> {
        self.act(id, Request::CloseOutput { id: id.clone(), stream }, Vec::new()).await
    }

    async fn events(&self, after: Option<Cursor>, follow: bool) -> Result<Feed<Event>, HostError> {
        self.read_events(after, follow).await
    }
}
