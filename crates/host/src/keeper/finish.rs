//! The end, in its order: the log, the receipt, the event, the waiters, and last the reap.

use std::io;
use std::time::Duration;

use exeunt_detached::report;
use exeunt_exit_evidence::{ObservedExit, ProcessId, StorageError};
use exeunt_pty_supervisor::{Exit, Process};

use super::entry::is_keeper;
use super::{Keeper, stopping};
use crate::worker::recorded;
use crate::{HostError, failpoint};

/// A receipt that the disk refuses is offered again this often, a second apart. Meanwhile the
/// keeper answers from memory.
const RECEIPT_ATTEMPTS: u32 = 60;

pub(super) async fn record(
    keeper: &Keeper,
    process: Process,
    exit: Exit,
    kill_rest: bool,
) -> Result<(), HostError> {
    let Keeper { home, id, .. } = keeper;
    let survivors = survivors(keeper, &process, kill_rest).await;
    let observed = ObservedExit::waited(id.incarnation(), exit.status);
    save_output(keeper);

    failpoint::reach("before-receipt");
    let store = || home.store().record_exit(&mut keeper.record.lock(), observed, &*survivors);
    let mut stored = store();
    failpoint::reach("after-receipt");
    if stored.is_ok() {
        home.wind_up(id, observed.ending());
    }
    failpoint::reach("after-event");
    keeper.ended.send_replace(Some(keeper.worker()));
    // The waiters' replies go out first.
    tokio::task::yield_now().await;
    tracing::info!(%id, status = %exit.status, survivors = survivors.len(), "worker exited");
    report(process.reap().await, "reap the worker");

    for _ in 1..RECEIPT_ATTEMPTS {
        if !stored.as_ref().is_err_and(may_pass) {
            break;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
        stored = store().inspect(|()| home.wind_up(id, observed.ending()));
    }
    Ok(stored?)
}

/// A record that has been removed, perhaps with the whole directory, will not come back.
fn may_pass(error: &StorageError) -> bool {
    error.cause().kind() != io::ErrorKind::NotFound
}

async fn survivors(keeper: &Keeper, process: &Process, kill_rest: bool) -> Vec<ProcessId> {
    let list = || report(process.survivors(is_keeper), "list what the worker left running");
    let mut left = list();
    if kill_rest && left.as_ref().is_none_or(|left| !left.is_empty()) {
        let stop = keeper.control.stop(stopping::options(Duration::ZERO));
        if let Some(stop) = report(stop, "kill what the worker left running") {
            stop.wait().await;
            left = list();
        }
    }
    left.into_iter().flatten().map(recorded).collect()
}

fn save_output(keeper: &Keeper) {
    let mut stage = keeper.stage.lock();
    if let Some(screen) = stage.snapshot() {
        report(keeper.home.save_screen(&keeper.id, &screen), "store the last screen");
    }
    let stdout_len = stage.log.finish_capture();
    stage.log.finish();
    let notes = &mut keeper.record.lock().detail;
    notes.stdout_len = stdout_len;
    notes.log_incomplete |= stage.log.is_incomplete();
    notes.log_end = Some(stage.log.end());
}
