//! Being woken by a worker's progress and by its end, with or without its keeper.

use exeunt_detached::ignore;
use exeunt_exit_evidence::{Reason, Verdict, WorkerId};
use tokio::time::Instant;

use super::LocalHost;
use super::reach::{Backoff, Line, PATIENCE, broken, keeper_may_know, keeper_runs, refusal};
use crate::protocol::{Progress, Reply, Request};
use crate::{HostError, Worker, os};

#[derive(Debug)]
pub(super) struct Watch {
    host: LocalHost,
    id: WorkerId,
    request: Request,
    line: Option<Line>,
    needs_keeper: bool,
}

#[derive(Debug)]
pub(super) enum News {
    Progress(Progress),
    /// The worker has exited, or is unverifiable, or has lost the keeper that was needed.
    Over(Box<Worker>),
}

impl Watch {
    pub(super) fn progress(host: &LocalHost, id: &WorkerId) -> Self {
        Self {
            host: host.clone(),
            id: id.clone(),
            request: Request::Follow,
            line: None,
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
            if let News::Over(worker) = watch.next().await? {
                return Ok(*worker);
            }
        }
    }

    /// Cancel-safe.
    pub(super) async fn next(&mut self) -> Result<News, HostError> {
        loop {
            let Some(line) = &mut self.line else {
                match self.connect().await? {
                    Ok(line) => self.line = Some(line),
                    Err(over) => return Ok(News::Over(Box::new(over))),
                }
                continue;
            };
            match line.link.inbox.message().await.map_err(broken)? {
                Some(Reply::Progress(progress)) => return Ok(News::Progress(progress)),
                Some(Reply::Ended(worker)) => return Ok(News::Over(worker)),
                Some(other) => return Err(refusal(other)),
                // A closed socket says nothing about the worker.
                None => self.line = None,
            }
        }
    }

    /// A line to the keeper; or, once there is nothing more to wait for, the worker.
    async fn connect(&self) -> Result<Result<Line, Worker>, HostError> {
        let (mut backoff, mut awaited_since) = (Backoff::default(), None);
        let mut orphan: Option<os::ExitWatch> = None;
        let mut dialled = false;
        loop {
            let worker = self.look().await?;
            let verdict = &worker.verdict;
            if keeper_runs(verdict) || keeper_may_know(verdict) && !dialled {
                if let Some(line) = self.host.dial(&self.id).await? {
                    return line.ask(&self.request, &[]).await.map(Ok);
                }
                dialled = true;
                // A keeper's thread can die in a program that lives on, and then no receipt comes.
                if *verdict == Verdict::Unverifiable(Reason::AwaitingReceipt)
                    && awaited_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE
                {
                    return Ok(Err(worker));
                }
                backoff.pause().await;
            } else if let (Verdict::Live { .. }, Some(run)) = (verdict, &worker.run)
                && !self.needs_keeper
            {
                // The pid is watched first and found to be the worker's afterwards, by the next look.
                match orphan.take().map_or_else(|| Err(os::ExitWatch::new(run.pid)), Ok) {
                    Ok(watched) => {
                        watched.ended().await.map_err(HostError::cannot("watch a process"))?
                    }
                    Err(Ok(opened)) => orphan = Some(opened),
                    Err(unwatchable) => {
                        ignore(unwatchable, "the process is polled for instead");
                        backoff.pause().await;
                    }
                }
            } else {
                return Ok(Err(worker));
            }
        }
    }

    /// An exit is among the events by the time that this has seen it.
    async fn look(&self) -> Result<Worker, HostError> {
        let look = self.host.on_disk(&self.id, |home, id| {
            let worker = home.look(id);
            if let Some(ending) = worker.verdict.ending() {
                home.wind_up_for_keeper(id, ending);
            }
            Ok::<_, HostError>(worker)
        });
        look.await
    }
}
