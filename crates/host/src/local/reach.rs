//! Finding a worker's keeper, and putting a request to it.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

use exeunt_detached::report;
use exeunt_exit_evidence::{Reason, Verdict, WorkerId};
use tokio::net::UnixStream;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::LocalHost;
use crate::link::{Frames, Lane, Link, unexpected, unless_gone};
use crate::protocol::{Reply, Request, VERSION};
use crate::{HostError, Worker, os};

/// How long a keeper that is known to run gets to answer. It may be syncing a large log.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
/// As [`PATIENCE`], for a mere status, which has an honest answer without the keeper.
const STATUS_PATIENCE: Duration = Duration::from_secs(2);

/// A connection on which that worker's keeper has said hello.
#[derive(Debug)]
pub(super) struct Line {
    pub id: WorkerId,
    pub link: Link,
}

pub(super) enum Reached {
    Keeper(Line),
    /// No keeper answers, and this is what the disk says.
    Nobody(Box<Worker>),
}

/// Pauses that grow from a millisecond to a quarter of a second.
#[derive(Debug, Default)]
pub(super) struct Backoff(Duration);

impl Backoff {
    pub(super) async fn pause(&mut self) {
        self.0 = (self.0 * 2).clamp(Duration::from_millis(1), Duration::from_millis(250));
        sleep(self.0).await;
    }
}

/// Whether the verdict rests on having seen the keeper's process run.
pub(super) fn keeper_runs(verdict: &Verdict) -> bool {
    matches!(
        verdict,
        Verdict::Live { orphaned: false } | Verdict::Unverifiable(Reason::AwaitingReceipt)
    )
}

/// Whether a keeper could tell more than the disk has.
pub(super) fn keeper_may_know(verdict: &Verdict) -> bool {
    use Reason::{AwaitingReceipt, OtherMachine, OtherPidNamespace, ProbeFailed};
    matches!(
        verdict,
        Verdict::Unverifiable(AwaitingReceipt | OtherMachine | OtherPidNamespace | ProbeFailed)
    )
}

impl LocalHost {
    /// Waits for the hello without a limit. `None` if no keeper of exactly that worker listens.
    pub(super) async fn dial(&self, id: &WorkerId) -> Result<Option<Line>, HostError> {
        self.dial_at(id, &self.home.socket(id.incarnation())).await
    }

    /// The keeper that has stayed for what an ended worker left running, if it answers in time.
    pub(super) async fn dial_lingering(&self, id: &WorkerId) -> Result<Option<Line>, HostError> {
        let socket = self.home.linger_socket(id.incarnation());
        timeout(PATIENCE, self.dial_at(id, &socket)).await.unwrap_or(Ok(None))
    }

    async fn dial_at(&self, id: &WorkerId, socket: &Path) -> Result<Option<Line>, HostError> {
        let dial = async {
            let path = os::SocketPath::new(socket)?;
            let mut link = Link::new(UnixStream::connect(&path).await?);
            Ok::<_, io::Error>(link.inbox.message().await?.map(|hello| (hello, link)))
        };
        match dial.await {
            Ok(Some((Reply::Hello { version: VERSION, id: theirs }, link))) => {
                Ok((theirs == *id).then_some(Line { id: theirs, link }))
            }
            Ok(Some((Reply::Hello { version, .. }, _))) => Err(HostError::Unsupported(format!(
                "the keeper of {id} speaks protocol {version}, and this build {VERSION}"
            ))),
            Ok(Some((other, _))) => Err(refusal(other)),
            Ok(None) => Ok(None),
            Err(error) => match error.kind() {
                // The last is a full queue.
                ErrorKind::NotFound | ErrorKind::ConnectionRefused | ErrorKind::WouldBlock => {
                    Ok(None)
                }
                _ => unless_gone(Err(error)).map_err(HostError::cannot("reach a keeper")),
            },
        }
    }

    /// Dials for as long as the keeper is seen to run, since it listens only just after its claim.
    pub(super) async fn reach(
        &self,
        id: &WorkerId,
        patience: Duration,
    ) -> Result<Reached, HostError> {
        let (give_up, mut backoff) = (Instant::now() + patience, Backoff::default());
        loop {
            if let Ok(dialled) = timeout_at(give_up, self.dial(id)).await
                && let Some(line) = dialled?
            {
                return Ok(Reached::Keeper(line));
            }
            let worker = self.look(id).await?;
            if !keeper_runs(&worker.verdict) || Instant::now() >= give_up {
                return Ok(Reached::Nobody(Box::new(worker)));
            }
            backoff.pause().await;
        }
    }

    /// Sends a request that only a keeper can carry out.
    pub(super) async fn call(
        &self,
        id: &WorkerId,
        request: &Request,
        bytes: &[u8],
    ) -> Result<Line, HostError> {
        match self.reach(id, PATIENCE).await? {
            Reached::Keeper(line) => line.ask(request, bytes).await,
            Reached::Nobody(worker) => Err(worker.without_keeper()),
        }
    }

    /// Asks the keeper where the disk cannot tell. Without an answer the disk's word stands.
    pub(super) async fn second_opinion(&self, seen: Worker) -> Worker {
        if !keeper_may_know(&seen.verdict) {
            return seen;
        }
        let ask = async {
            let line = match self.reach(&seen.id, STATUS_PATIENCE).await? {
                Reached::Keeper(line) => line,
                Reached::Nobody(worker) => return Ok(*worker),
            };
            match timeout(STATUS_PATIENCE, async {
                line.ask(&Request::Status, &[]).await?.reply().await
            })
            .await
            {
                Ok(Ok(Reply::Worker(worker) | Reply::Ended(worker))) => Ok(*worker),
                Ok(Ok(other)) => Err(refusal(other)),
                Ok(Err(_)) | Err(_) => self.look(&seen.id).await,
            }
        };
        report(ask.await, "ask a keeper").unwrap_or(seen)
    }
}

impl Line {
    pub(super) async fn ask(mut self, request: &Request, bytes: &[u8]) -> Result<Self, HostError> {
        let mut frames = Frames::default();
        frames.message(request).map_err(|error| HostError::OverLimit(error.to_string()))?;
        frames.bytes(Lane::Main, bytes);
        // A keeper that has stopped listening may have said why, which the next read finds.
        unless_gone(self.link.outbox.write(&frames).await.map(Some)).map_err(broken)?;
        Ok(self)
    }

    pub(super) async fn reply(&mut self) -> Result<Reply, HostError> {
        let reply = self.link.inbox.message().await.map_err(broken)?;
        reply.ok_or_else(|| HostError::Unanswered(self.id.clone()))
    }

    pub(super) async fn done(mut self) -> Result<Self, HostError> {
        match self.reply().await? {
            Reply::Done => Ok(self),
            other => Err(refusal(other)),
        }
    }
}

/// The error that a reply amounts to, when it is not the one that was hoped for.
pub(super) fn refusal(reply: Reply) -> HostError {
    match reply {
        Reply::Failed(error) => error,
        Reply::Ended(worker) => HostError::Ended(worker.id),
        other => broken(unexpected(format_args!("{other:?}"))),
    }
}

pub(super) fn broken(error: io::Error) -> HostError {
    HostError::cannot("talk to a keeper")(error)
}
