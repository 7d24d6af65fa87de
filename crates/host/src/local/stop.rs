//! Stops and signals: through the keeper, or without one to the very processes that a record names.

use std::time::Duration;

use exeunt_detached::Owner;
use exeunt_exit_evidence::{Ending, Finding, Presence, Record, Verdict, WorkerId};
use exeunt_pty_supervisor::{Sent, Signal, Stopping, Tree};

use super::LocalHost;
use super::dial::{Dialled, KEEPER_TIMEOUT, KeeperClient, reply_error};
use crate::home::Home;
use crate::keeper::stopping;
use crate::protocol::{Reply, Request};
use crate::systemd::Cgroup;
use crate::{Host, HostError, Notes, Run, Worker, orphans};

pub(super) async fn stop(
    host: &LocalHost,
    id: &WorkerId,
    grace: Duration,
) -> Result<Worker, HostError> {
    loop {
        let worker = match host.dial_with_retry(id, KEEPER_TIMEOUT).await? {
            Dialled::Keeper(client) => match ask_to_stop(client, grace).await? {
                Some(Reply::Worker(worker)) => return Ok(*worker),
                Some(Reply::Ended(worker)) => worker,
                Some(other) => return Err(reply_error(other)),
                None => continue,
            },
            Dialled::NoKeeper(worker) => worker,
        };
        // This goes by the id alone, since the record may have been removed.
        let Some(client) = host.dial_lingering(id).await? else {
            return stop_without_keeper(host, *worker, grace).await;
        };
        match ask_to_stop(client, grace).await? {
            Some(Reply::Worker(worker)) => return Ok(*worker),
            Some(other) => return Err(reply_error(other)),
            None => {}
        }
    }
}

/// `None` if the keeper died in mid-stop. Stopping twice does no harm.
async fn ask_to_stop(client: KeeperClient, grace: Duration) -> Result<Option<Reply>, HostError> {
    match client.ask(&Request::Stop(grace), &[]).await?.reply().await {
        Err(HostError::Unanswered(_)) => Ok(None),
        reply => reply.map(Some),
    }
}

pub(super) async fn signal(
    host: &LocalHost,
    id: &WorkerId,
    signal: Signal,
) -> Result<Sent, HostError> {
    match host.dial_with_retry(id, KEEPER_TIMEOUT).await? {
        Dialled::Keeper(client) => {
            match client.ask(&Request::Signal(signal), &[]).await?.reply().await? {
                Reply::Signalled(sent) => Ok(sent),
                other => Err(reply_error(other)),
            }
        }
        Dialled::NoKeeper(_) => {
            let signal = move |home: &Home, id: &WorkerId| {
                let found = home.store().inspect(id);
                match (&found.verdict, found.record) {
                    (Verdict::Live { orphaned: true }, Some(record)) => {
                        Ok(Tree::new(record.process()).signal(signal)?)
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

/// Ends an orphan, or what an ended worker left running, where no keeper answers.
async fn stop_without_keeper(
    host: &LocalHost,
    worker: Worker,
    grace: Duration,
) -> Result<Worker, HostError> {
    let lingered = worker.run.as_ref().is_some_and(|run| run.notes.lingered);
    match worker.verdict {
        Verdict::Live { orphaned: true } => {}
        Verdict::Exited(_)
            if lingered || !worker.survivors.is_empty() || is_unobserved(&worker.verdict) => {}
        Verdict::Exited(_) | Verdict::Unverifiable(_) => return Ok(worker),
        Verdict::Live { orphaned: false } => return Err(worker.without_keeper()),
    }
    let owner = Owner::new("stop");
    let runner = owner.runner();
    let begin = move |home: &Home, id: &WorkerId| -> Result<Option<Stopping>, HostError> {
        let Finding { verdict, record: Some(mut record), .. } = home.store().inspect(id) else {
            return Ok(None);
        };
        let Some(tree) = tree_without_keeper(home, &verdict, &record) else { return Ok(None) };
        let begin = || tree.stop(stopping::options(grace), &runner);
        Ok(Some(stopping::request(home, &mut record, begin)?))
    };
    let Some(stopping) = host.on_disk(&worker.id, begin).await? else {
        return host.status(&worker.id).await;
    };
    let notes = worker.run.as_ref().map(|run| &run.notes);
    let report = stopping::finish(notes.and_then(Cgroup::of), &stopping, grace).await;
    if report.is_complete() && lingered {
        let settle = |home: &Home, id: &WorkerId| {
            Ok::<_, HostError>(home.remove_dead_linger_socket(id.incarnation()))
        };
        let was_killed = host.on_disk(&worker.id, settle).await?;
        // A keeper that is only suspended still adopts, so the status may know of more than we did.
        let mut stopped = host.status(&worker.id).await?;
        let is_untracked = |run: &Run| run.notes.cgroup.is_none() && !run.before_reboot;
        stopped.survivors_unlisted |= was_killed && stopped.run.as_ref().is_some_and(is_untracked);
        return Ok(stopped);
    }
    Ok(stopping::after_stop(host.status(&worker.id).await?, report, false))
}

/// `None` if nothing can be left, or the record's pids mean nothing here.
fn tree_without_keeper(home: &Home, verdict: &Verdict, record: &Record<Notes>) -> Option<Tree> {
    let (notes, leader, session) =
        (&record.detail, record.process(), record.detail.holder.unwrap_or(record.observer()));
    let probe = |process| home.store().probe(record, process);
    let survivors = record.receipt().map_or(&[][..], |receipt| receipt.survivors());
    // The probe checks the boot and the namespace too, so only these pids are safe to signal.
    let named = survivors.iter().copied().chain([leader]);
    let mut known: Vec<_> = named.filter(|&it| probe(it) == Presence::Running).collect();

    // A killed keeper leaves no list of its orphans, so they are searched for. If the worker's session has any other process, the stop reports that there may be
    // more.
    let is_unlisted = is_unobserved(verdict)
        || *verdict == Verdict::Live { orphaned: true }
        || notes.lingered && home.has_linger_socket(record.id().incarnation());
    if is_unlisted && !matches!(probe(leader), Presence::Unknown(_)) {
        known.extend(orphans::find(record));
    } else if known.is_empty() {
        return None;
    }
    let tree = Tree::new(leader).with(known);
    Some(if notes.pty && !notes.in_process { tree.in_session(session.pid) } else { tree })
}

/// Whether no keeper saw the exit, in which case its empty list of survivors proves nothing.
fn is_unobserved(verdict: &Verdict) -> bool {
    verdict.ending() == Some(Ending::StatusUnknown)
}
