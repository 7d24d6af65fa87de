//! Stops and signals: through the keeper, or without one to the very processes that a record names.

use std::time::Duration;

use exeunt_detached::Owner;
use exeunt_exit_evidence::{Ending, Finding, Presence, Record, Verdict, WorkerId};
use exeunt_pty_supervisor::{Sent, Signal, Stopping, Tree};

use super::LocalHost;
use super::reach::{PATIENCE, Reached, refusal};
use crate::home::Home;
use crate::keeper::stopping;
use crate::protocol::{Reply, Request};
use crate::worker::supervised;
use crate::{Host, HostError, Notes, WORKER_ID_VARIABLE, Worker, os};

pub(super) async fn stop(
    host: &LocalHost,
    id: &WorkerId,
    grace: Duration,
) -> Result<Worker, HostError> {
    loop {
        let line = match host.reach(id, PATIENCE).await? {
            Reached::Keeper(line) => line,
            Reached::Nobody(worker) => return stop_unkept(host, *worker, grace).await,
        };
        match line.ask(&Request::Stop(grace), &[]).await?.reply().await {
            Ok(Reply::Worker(worker)) => return Ok(*worker),
            Ok(Reply::Ended(worker)) => return stop_unkept(host, *worker, grace).await,
            Ok(other) => return Err(refusal(other)),
            // The keeper died in mid-stop, and stopping twice does no harm.
            Err(HostError::Unanswered(_)) => {}
            Err(error) => return Err(error),
        }
    }
}

pub(super) async fn signal(
    host: &LocalHost,
    id: &WorkerId,
    signal: Signal,
) -> Result<Sent, HostError> {
    match host.reach(id, PATIENCE).await? {
        Reached::Keeper(line) => {
            match line.ask(&Request::Signal(signal), &[]).await?.reply().await? {
                Reply::Signalled(sent) => Ok(sent),
                other => Err(refusal(other)),
            }
        }
        Reached::Nobody(_) => {
            let signal = move |home: &Home, id: &WorkerId| {
                let found = home.store().inspect(id);
                match (&found.verdict, found.record) {
                    (Verdict::Live { orphaned: true }, Some(record)) => {
                        Ok(Tree::new(supervised(record.process())).signal(signal)?)
                    }
                    (_, record) => {
                        Err(home.describe(found.id, found.verdict, record).without_keeper())
                    }
                }
            };
            host.on_disk(id, signal).await
        }
    }
}

/// Ends an orphan, or what an ended worker left running.
async fn stop_unkept(
    host: &LocalHost,
    worker: Worker,
    grace: Duration,
) -> Result<Worker, HostError> {
    match worker.verdict {
        Verdict::Live { orphaned: true } => {}
        Verdict::Exited(_) if !worker.survivors.is_empty() || is_uncounted(&worker.verdict) => {}
        Verdict::Exited(_) | Verdict::Unverifiable(_) => return Ok(worker),
        Verdict::Live { orphaned: false } => return Err(worker.without_keeper()),
    }
    let owner = Owner::new("stop");
    let runner = owner.runner();
    let begin = move |home: &Home, id: &WorkerId| -> Result<Option<Stopping>, HostError> {
        let Finding { verdict, record: Some(mut record), .. } = home.store().inspect(id) else {
            return Ok(None);
        };
        let tree = match is_uncounted(&verdict) {
            true => uncounted_tree(home, &record),
            false => tree_seen_here(home, &record),
        };
        let Some(tree) = tree else { return Ok(None) };
        let begin = || tree.stop(stopping::options(grace), &runner);
        Ok(Some(stopping::request(home, &mut record, begin)?))
    };
    let Some(stopping) = host.on_disk(&worker.id, begin).await? else {
        return host.status(&worker.id).await;
    };
    let report = stopping.wait().await;
    Ok(host.status(&worker.id).await?.after(report))
}

/// Only processes that the probe finds running are known to mean here what they meant to the record.
fn tree_seen_here(home: &Home, record: &Record<Notes>) -> Option<Tree> {
    let survivors = record.receipt().map_or(&[][..], |receipt| receipt.survivors());
    let named = survivors.iter().copied().chain([record.process()]);
    let running: Vec<_> =
        named.filter(|&it| home.store().probe(record, it) == Presence::Running).collect();
    let tree = Tree::new(supervised(record.process()));
    (!running.is_empty()).then(|| tree.with(running.into_iter().map(supervised)))
}

/// An exit that no keeper saw names no survivors, which is no evidence that there are none.
fn is_uncounted(verdict: &Verdict) -> bool {
    verdict.ending() == Some(Ending::StatusUnknown)
}

/// The session's number may have been handed out again, so a process in it counts only if it has
/// inherited this worker's id. For any other, the stop says that there may be more.
fn uncounted_tree(home: &Home, record: &Record<Notes>) -> Option<Tree> {
    let (leader, mark) = (record.process(), format!("{WORKER_ID_VARIABLE}={}", record.id()));
    let is_from_here = home.store().probe(record, leader) == Presence::Gone;
    is_from_here
        .then(|| Tree::new(supervised(leader)).with(os::marked_in_session(leader.pid, &mark)))
}
