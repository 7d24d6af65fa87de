//! Stopping the worker, and noting that on its record.

use std::sync::Arc;
use std::time::Duration;

use exeunt_detached::ignore;
use exeunt_pty_supervisor::{LeaderState, SignalError, StopOptions, StopReport, Stopping};
use tokio::time::timeout;

use super::Keeper;
use super::entry::is_keeper;
use crate::home::Home;
use crate::protocol::Reply;
use crate::{HostError, Survivor, Worker};

/// How long the answer to a stop waits for a lingering keeper to count again and sync the log.
const LAST_OUTPUT_TIMEOUT: Duration = Duration::from_secs(5);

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
pub(crate) fn after_stop(mut worker: Worker, stop: StopReport) -> Worker {
    let survivors = stop.survivors.into_iter();
    worker.survivors = survivors.map(|left| Survivor::new(left.id, left.error)).collect();
    worker.survivors_unlisted = stop.unverified.is_some();
    worker
}

/// Returns once the tree is gone and the receipt written, or the leader has outlived the kill.
pub(super) async fn stop(keeper: &Keeper, grace: Duration) -> Result<Reply, HostError> {
    let report = begin(keeper, grace)?.wait().await;
    let worker = match keeper.control.look() {
        LeaderState::Exited(_) | LeaderState::Gone => keeper.ended().await,
        LeaderState::Live | LeaderState::Unobservable(_) => keeper.worker(),
    };
    Ok(Reply::Worker(after_stop(*worker, report).into()))
}

/// Ends what an exited worker left running. If it all ends, this returns once its output is logged.
pub(super) async fn stop_descendants(keeper: &Keeper, grace: Duration) -> Result<Reply, HostError> {
    let mut tree_gone = keeper.tree_gone.subscribe();
    if *tree_gone.borrow() {
        return Ok(Reply::Worker(keeper.worker()));
    }
    let report = keeper.control.stop(options(grace))?.wait().await;
    if report.is_complete() {
        let logged = timeout(LAST_OUTPUT_TIMEOUT, tree_gone.wait_for(|&gone| gone)).await;
        ignore(logged.map(drop), "the stop's own report stands");
    }
    Ok(Reply::Worker(after_stop(*keeper.worker(), report).into()))
}

pub(super) async fn after(
    limit: Duration,
    grace: Duration,
    keeper: Arc<Keeper>,
) -> Result<(), SignalError> {
    tokio::time::sleep(limit).await;
    let was_stopping = keeper.record.lock().stop_requested();
    if !begin(&keeper, grace)?.leader_had_ended() && !was_stopping {
        keeper.note(|notes| notes.timed_out = true);
    }
    Ok(())
}

fn begin(keeper: &Keeper, grace: Duration) -> Result<Stopping, SignalError> {
    let begun =
        request(&keeper.home, &mut keeper.record.lock(), || keeper.control.stop(options(grace)));
    // The pump may be waiting for the end of the output.
    keeper.fanout_changed.notify_one();
    begun
}
