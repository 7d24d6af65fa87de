//! Connecting to a worker's keeper, and sending it a request.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

use exeunt_detached::report;
use exeunt_exit_evidence::{Reason, Verdict, WorkerId};
use exeunt_sys::Backoff;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use tokio::net::UnixStream;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::LocalHost;
use crate::connection::{Channel, Connection, Frames, unexpected, unless_gone};
use crate::protocol::{Reply, Request, VERSION};
use crate::{HostError, Worker, os};

/// How long a keeper that is known to run gets to answer. It may be syncing a large log.
pub(super) const KEEPER_TIMEOUT: Duration = Duration::from_secs(10);
/// The same for a status, which can fall back on the disk.
const STATUS_TIMEOUT: Duration = Duration::from_secs(2);

/// How many keepers in a row may die over one request.
const ATTEMPTS: usize = 8;

/// The pauses between tries to reach a keeper, or between polls for an orphan's exit.
pub(super) const BACKOFF: Backoff =
    Backoff::new(Duration::from_millis(1), Duration::from_millis(250));

/// A connection on which that worker's keeper has said hello.
#[derive(Debug)]
pub(super) struct KeeperClient {
    pub id: WorkerId,
    pub connection: Connection,
    pub takes_appearance: bool,
}

pub(super) enum Dialled {
    Keeper(KeeperClient),
    /// No keeper answers, and this is what the disk says.
    NoKeeper(Box<Worker>),
}

/// Whether the verdict implies that the keeper's process is running.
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
    pub(super) async fn dial(&self, id: &WorkerId) -> Result<Option<KeeperClient>, HostError> {
        self.dial_at(id, &self.home.socket(id.incarnation())).await
    }

    /// The keeper that has stayed for what an ended worker left running, if it answers in time.
    pub(super) async fn dial_lingering(
        &self,
        id: &WorkerId,
    ) -> Result<Option<KeeperClient>, HostError> {
        let socket = self.home.linger_socket(id.incarnation());
        timeout(KEEPER_TIMEOUT, self.dial_at(id, &socket)).await.unwrap_or(Ok(None))
    }

    async fn dial_at(
        &self,
        id: &WorkerId,
        socket: &Path,
    ) -> Result<Option<KeeperClient>, HostError> {
        let dial = async {
            let path = os::SocketPath::new(socket)?;
            let mut connection = Connection::new(UnixStream::connect(&path).await?);
            Ok::<_, io::Error>(connection.reader.message().await?.map(|hello| (hello, connection)))
        };
        match dial.await {
            Ok(Some((
                Reply::Hello { version: VERSION, id: theirs, takes_appearance },
                connection,
            ))) => Ok((theirs == *id).then_some(KeeperClient {
                id: theirs,
                connection,
                takes_appearance,
            })),
            Ok(Some((Reply::Hello { version, .. }, _))) => Err(HostError::Unsupported(format!(
                "the keeper of {id} speaks protocol {version}, and this build {VERSION}"
            ))),
            Ok(Some((other, _))) => Err(reply_error(other)),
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
    pub(super) async fn dial_with_retry(
        &self,
        id: &WorkerId,
        limit: Duration,
    ) -> Result<Dialled, HostError> {
        let (give_up, mut backoff) = (Instant::now() + limit, BACKOFF);
        loop {
            if let Ok(dialled) = timeout_at(give_up, self.dial(id)).await
                && let Some(client) = dialled?
            {
                return Ok(Dialled::Keeper(client));
            }
            let worker = self.read_worker(id).await?;
            if !keeper_runs(&worker.verdict) || Instant::now() >= give_up {
                return Ok(Dialled::NoKeeper(Box::new(worker)));
            }
            sleep(backoff.next_delay()).await;
        }
    }

    /// Sends a request that only a keeper can carry out.
    pub(super) async fn call(
        &self,
        id: &WorkerId,
        request: &Request,
        bytes: &[u8],
    ) -> Result<KeeperClient, HostError> {
        match self.dial_with_retry(id, KEEPER_TIMEOUT).await? {
            Dialled::Keeper(client) => client.ask(request, bytes).await,
            Dialled::NoKeeper(worker) => Err(worker.without_keeper()),
        }
    }

    /// Sends a request that does no harm twice. If the keeper dies over it, its successor gets it.
    pub(super) async fn call_until_done(
        &self,
        id: &WorkerId,
        request: &Request,
    ) -> Result<KeeperClient, HostError> {
        again_if_unanswered(|| async { self.call(id, request, &[]).await?.done().await }).await
    }

    /// Asks the keeper if the disk gives no verdict, or names a keeper that has been replaced.
    /// If it does not answer, `seen` is returned.
    pub(super) async fn confirm_with_keeper(&self, seen: Worker) -> Worker {
        if !keeper_may_know(&seen.verdict) && !names_dead_keeper(&seen) {
            return seen;
        }
        let ask = async {
            let client = match self.dial_with_retry(&seen.id, STATUS_TIMEOUT).await? {
                Dialled::Keeper(client) => client,
                Dialled::NoKeeper(worker) => return Ok(*worker),
            };
            let reply = async { client.ask(&Request::Status, &[]).await?.reply().await };
            match timeout(STATUS_TIMEOUT, reply).await {
                Ok(Ok(Reply::Worker(worker) | Reply::Ended(worker))) => Ok(*worker),
                Ok(Ok(other)) => Err(reply_error(other)),
                Ok(Err(_)) | Err(_) => self.read_worker(&seen.id).await,
            }
        };
        report(ask.await, "ask a keeper").unwrap_or(seen)
    }
}

impl KeeperClient {
    pub(super) async fn ask(mut self, request: &Request, bytes: &[u8]) -> Result<Self, HostError> {
        let mut frames = Frames::default();
        frames.message(request).map_err(|error| HostError::OverLimit(error.to_string()))?;
        frames.bytes(Channel::Main, bytes);
        // A keeper that has stopped listening may have said why, which the next read finds.
        unless_gone(self.connection.writer.write(&frames).await).map_err(connection_error)?;
        Ok(self)
    }

    pub(super) async fn reply(&mut self) -> Result<Reply, HostError> {
        let reply = self.connection.reader.message().await.map_err(connection_error)?;
        reply.ok_or_else(|| HostError::Unanswered(self.id.clone()))
    }

    pub(super) async fn done(mut self) -> Result<Self, HostError> {
        match self.reply().await? {
            Reply::Done => Ok(self),
            other => Err(reply_error(other)),
        }
    }
}

/// Only while a successor starts, or if the disk was too full for its name.
fn names_dead_keeper(worker: &Worker) -> bool {
    let keeper = worker.run.as_ref().and_then(|run| Pid::from_raw(run.keeper_pid.cast_signed()));
    worker.verdict == Verdict::Live { orphaned: false }
        && keeper.is_some_and(|keeper| test_kill_process(keeper) == Err(Errno::SRCH))
}

/// Repeats a request whose keeper died before it answered.
pub(super) async fn again_if_unanswered<T, F: Future<Output = Result<T, HostError>>>(
    ask: impl Fn() -> F,
) -> Result<T, HostError> {
    for _ in 1..ATTEMPTS {
        match ask().await {
            Err(HostError::Unanswered(_)) => {}
            answered => return answered,
        }
    }
    ask().await
}

/// The error for a reply other than the expected one.
pub(super) fn reply_error(reply: Reply) -> HostError {
    match reply {
        Reply::Failed(error) => error,
        Reply::Ended(worker) => HostError::Ended(worker.id),
        other => connection_error(unexpected(format_args!("{other:?}"))),
    }
}

pub(super) fn connection_error(error: io::Error) -> HostError {
    HostError::cannot("talk to a keeper")(error)
}
