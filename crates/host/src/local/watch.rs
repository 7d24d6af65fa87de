//! Waiting for a worker's progress and for its end, with or without its keeper.

use exeunt_detached::ignore;
use exeunt_exit_evidence::{Reason, Verdict, WorkerId};
use tokio::net::unix::pipe::Receiver;
use tokio::time::{Instant, sleep};

use super::LocalHost;
use super::dial::{
    BACKOFF, KEEPER_TIMEOUT, KeeperClient, connection_error, keeper_may_know, keeper_runs,
    reply_error,
};
use crate::protocol::{Progress, Reply, Request};
use crate::{HostError, Worker};

#[derive(Debug)]
pub(super) struct Watch {
    host: LocalHost,
    id: WorkerId,
    request: Request,
    client: Option<KeeperClient>,
    needs_keeper: bool,
}

#[derive(Debug)]
pub(super) enum WatchEvent {
    Progress(Progress),
    /// The worker has exited, or is unverifiable, or has lost the keeper that was needed.
    Finished(Box<Worker>),
}

impl Watch {
    pub(super) fn progress(host: &LocalHost, id: &WorkerId) -> Self {
        Self {
            host: host.clone(),
            id: id.clone(),
            request: Request::Follow,
            client: None,
            needs_keeper: false,
        }
    }

    /// Gives up on an orphan, whose output nobody sees, instead of waiting for its end.
    pub(super) fn needing_keeper(self) -> Self {
        Self { needs_keeper: true, ..self }
    }

    pub(super) async fn exit(host: &LocalHost, id: &WorkerId) -> Result<Worker, HostError> {
        let mut watch = Self { request: Request::Wait, ..Self::progress(host, id) };
        loop {
            if let WatchEvent::Finished(worker) = watch.next().await? {
                return Ok(*worker);
            }
        }
    }

    /// Cancel-safe.
    pub(super) async fn next(&mut self) -> Result<WatchEvent, HostError> {
        loop {
            let Some(client) = &mut self.client else {
                match self.connect().await? {
                    Ok(client) => self.client = Some(client),
                    Err(over) => return Ok(WatchEvent::Finished(Box::new(over))),
                }
                continue;
            };
            match client.connection.reader.message().await.map_err(connection_error)? {
                Some(Reply::Progress(progress)) => return Ok(WatchEvent::Progress(progress)),
                Some(Reply::Ended(worker)) => return Ok(WatchEvent::Finished(worker)),
                Some(other) => return Err(reply_error(other)),
                // A closed socket says nothing about the worker.
                None => self.client = None,
            }
        }
    }

    /// A connection to the keeper, or the worker once there is nothing more to wait for.
    async fn connect(&self) -> Result<Result<KeeperClient, Worker>, HostError> {
        let (mut backoff, mut awaited_since) = (BACKOFF, None);
        let mut orphan: Option<Receiver> = None;
        let mut dialled = false;
        loop {
            let worker = self.read_worker().await?;
            let verdict = &worker.verdict;
            if keeper_runs(verdict) || keeper_may_know(verdict) && !dialled {
                if let Some(client) = self.host.dial(&self.id).await? {
                    return client.ask(&self.request, &[]).await.map(Ok);
                }
                dialled = true;
                // A keeper's thread can die in a program that lives on, and then no receipt comes.
                if *verdict == Verdict::Unverifiable(Reason::AwaitingReceipt)
                    && awaited_since.get_or_insert_with(Instant::now).elapsed() > KEEPER_TIMEOUT
                {
                    return Ok(Err(worker));
                }
                sleep(backoff.next_delay()).await;
            } else if let (Verdict::Live { .. }, Some(run)) = (verdict, &worker.run)
                && !self.needs_keeper
            {
                // A pidfd is awaited only after the next round has found the worker still live, since
                // the pid may have been reused before it was opened.
                if let Some(pidfd) = orphan.take() {
                    pidfd.readable().await.map_err(HostError::cannot("watch a process"))?;
                } else {
                    let opened = open_pidfd(run.pid).map(|pidfd| orphan = pidfd);
                    ignore(opened, "the process is polled for instead");
                    if orphan.is_none() {
                        sleep(backoff.next_delay()).await;
                    }
                }
            } else {
                return Ok(Err(worker));
            }
        }
    }

    /// Reads the worker from the disk, and announces its exit if its keeper has not.
    async fn read_worker(&self) -> Result<Worker, HostError> {
        let read = self.host.on_disk(&self.id, |home, id| {
            let worker = home.read_worker(id);
            if let Some(ending) = worker.verdict.ending() {
                home.finalize_and_settle(id, ending);
            }
            Ok::<_, HostError>(worker)
        });
        read.await
    }
}

/// Tokio's pipe takes any descriptor that can be polled.
fn open_pidfd(pid: u32) -> std::io::Result<Option<Receiver>> {
    exeunt_sys::process::pidfd(pid)?.map(Receiver::from_owned_fd_unchecked).transpose()
}
