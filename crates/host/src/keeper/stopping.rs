//! Stopping the worker, and noting that on its record.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use exeunt_detached::{ignore, report};
use exeunt_pty_supervisor::{LeaderState, SignalError, StopOptions, StopReport, Stopping};
use tokio::time::timeout;

use super::takeover::holder_runs;
use super::{Keeper, KeeperMode};
use crate::holder::Field;
use crate::home::Home;
use crate::protocol::Reply;
use crate::role::is_keeper;
use crate::systemd::Cgroup;
use crate::{HostError, Survivor, Worker};

/// How long the answer to a stop waits for a lingering keeper to count again and sync the log.
const LAST_OUTPUT_TIMEOUT: Duration = Duration::from_secs(5);

/// The values of [`Field::StopReason`].
const REQUESTED: u64 = 1;
const TIMED_OUT: u64 = 2;

pub(crate) fn options(grace: Duration) -> StopOptions {
    StopOptions::new().grace(grace).spare(is_keeper)
}

/// Begins a stop through `begin`. It is noted as requested only if it reached a live leader.
pub(crate) fn request(
    home: &Home,
    record: &mut exeunt_exit_evidence::Record<crate::Notes>,
    begin: impl FnOnce() -> Result<Stopping, SignalError>,
) -> Result<Stopping, SignalError> {
    let noted = home.store().request_stop(record, || match begin() {
        Ok(stopping) if !stopping.leader_had_ended() => Ok(stopping),
        unnoted => Err(unnoted),
    });
    noted.or_else(|unnoted| unnoted)
}

/// Replaces the worker's survivors with those of a stop, which has looked at the whole tree.
pub(crate) fn after_stop(mut worker: Worker, stop: StopReport, may_be_more: bool) -> Worker {
    let survivors = stop.survivors.into_iter();
    worker.survivors = survivors.map(|left| Survivor::new(left.id, left.error)).collect();
    worker.survivors_unlisted = stop.unverified.is_some() || may_be_more;
    worker
}

/// Returns once the tree is gone and the receipt written, or the leader has outlived the kill.
pub(super) async fn stop(keeper: &Keeper, grace: Duration) -> Result<Reply, HostError> {
    let report = finish(cgroup_to_kill(keeper), &begin(keeper, grace, REQUESTED)?, grace).await;
    let worker = match keeper.control.look() {
        LeaderState::Exited(_) | LeaderState::Gone => keeper.ended().await,
        LeaderState::Live | LeaderState::Unobservable(_) => keeper.worker(),
    };
    Ok(Reply::Worker(after_stop(*worker, report, may_miss_orphans(keeper)).into()))
}

/// Ends what an exited worker left running. If it all ends, this returns once its output is logged.
pub(super) async fn stop_descendants(keeper: &Keeper, grace: Duration) -> Result<Reply, HostError> {
    let mut tree_gone = keeper.tree_gone.subscribe();
    if *tree_gone.borrow() {
        return Ok(Reply::Worker(keeper.worker()));
    }
    let report = finish(cgroup_to_kill(keeper), &keeper.control.stop(options(grace))?, grace).await;
    if report.is_complete() {
        let logged = timeout(LAST_OUTPUT_TIMEOUT, tree_gone.wait_for(|&gone| gone)).await;
        ignore(logged.map(drop), "the stop's own report stands");
    }
    Ok(Reply::Worker(after_stop(*keeper.worker(), report, may_miss_orphans(keeper)).into()))
}

/// Whether the worker's orphans go to no process of ours, and no cgroup has them either.
pub(super) fn may_miss_orphans(keeper: &Keeper) -> bool {
    let notes = &keeper.record.lock().detail;
    keeper.mode == KeeperMode::Successor && notes.cgroup.is_none() && !holder_runs(notes)
}

/// How long the worker may still run. The first call starts the clock.
pub(super) fn time_left(keeper: &Keeper) -> Option<Duration> {
    let limit = keeper.plan.max_time?;
    keeper.shared.timer(Field::TimeLimit).or_else(|| {
        keeper.shared.set_timer(Field::TimeLimit, limit);
        Some(limit)
    })
}

pub(super) async fn after(limit: Duration, keeper: Arc<Keeper>) -> Result<(), SignalError> {
    tokio::time::sleep(limit).await;
    let (was_stopping, grace) = (keeper.record.lock().stop_requested(), keeper.plan.grace);
    let reason = if was_stopping { REQUESTED } else { TIMED_OUT };
    let (cgroup, stop) = (cgroup_to_kill(&keeper), begin(&keeper, grace, reason)?);
    if !stop.leader_had_ended() && !was_stopping {
        keeper.note(|notes| notes.timed_out = true);
    }
    finish(cgroup, &stop, grace).await;
    Ok(())
}

/// Begins again a stop that a dead keeper had begun, with what is left of its grace. Gives the rest of it.
pub(super) fn resume(
    keeper: &Keeper,
) -> Option<impl Future<Output = Result<(), Infallible>> + use<>> {
    let (grace, reason) =
        (keeper.shared.timer(Field::KillAt)?, keeper.shared.get(Field::StopReason));
    if reason >= REQUESTED {
        let Ok(()) =
            keeper.home.store().request_stop(&mut keeper.record.lock(), || Ok::<_, Infallible>(()));
        keeper.note(|notes| notes.timed_out = reason == TIMED_OUT);
    }
    let (cgroup, stop) =
        (cgroup_to_kill(keeper), report(keeper.control.stop(options(grace)), "go on with a stop")?);
    Some(async move {
        finish(cgroup, &stop, grace).await;
        Ok(())
    })
}

/// Waits for the end of a stop, which kills that cgroup too.
pub(crate) async fn finish(cgroup: Option<Cgroup>, stop: &Stopping, grace: Duration) -> StopReport {
    match cgroup {
        Some(cgroup) => cgroup.enforce(stop, grace, is_keeper).await,
        None => stop.wait().await,
    }
}

/// `None` while a stop is running, since one that joins it must not shorten its grace.
fn cgroup_to_kill(keeper: &Keeper) -> Option<Cgroup> {
    Cgroup::of(&keeper.record.lock().detail).filter(|_| !is_stopping(keeper))
}

fn is_stopping(keeper: &Keeper) -> bool {
    keeper.control.stopping().is_some_and(|stop| stop.try_report().is_none())
}

/// A successor is told before the first signal, which the worker may die of at once.
fn begin(keeper: &Keeper, grace: Duration, reason: u64) -> Result<Stopping, SignalError> {
    let Keeper { shared, control, .. } = keeper;
    let is_first = shared.get(Field::KillAt) == 0;
    if !is_stopping(keeper) {
        shared.set_timer(Field::KillAt, grace);
    }
    if is_first && matches!(control.look(), LeaderState::Live) {
        shared.set(Field::StopReason, reason);
    }
    let begun = request(&keeper.home, &mut keeper.record.lock(), || control.stop(options(grace)));
    if is_first && begun.is_err() {
        [Field::KillAt, Field::StopReason].into_iter().for_each(|field| shared.set(field, 0));
    }
    // The pump may be waiting for the end of the output.
    keeper.fanout_changed.notify_one();
    begun
}
