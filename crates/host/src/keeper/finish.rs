//! Recording an exit, in order: drain the output, sync the log, write the receipt, append the event,
//! and tell the waiters.

use std::io;
use std::time::Duration;

use exeunt_detached::report;
use exeunt_exit_evidence::{ObservedExit, ProcessId, StorageError};
use exeunt_pty_supervisor::{Exit, Process};
use tokio::time::Instant;

use super::entry::is_keeper;
use super::pump::Pump;
use super::{Keeper, stopping};
use crate::{HostError, failpoint};

/// How often a failed write of the receipt is retried, a second apart. Meanwhile the keeper answers
/// from memory.
const RECEIPT_ATTEMPTS: u64 = 60;

/// An exit that the waiters know of, and the result of writing its receipt.
pub(super) struct Recorded {
    observed: ObservedExit,
    survivors: Vec<ProcessId>,
    stored: Result<(), StorageError>,
}

/// Reads the output to its end and hangs the terminal up. Gives what is left running, or `None` if
/// that cannot be told.
pub(super) async fn end_output(
    keeper: &Keeper,
    pump: &mut Pump,
    process: &mut Process,
    time_limit: Option<Instant>,
    kill_rest: bool,
) -> Result<Option<Vec<ProcessId>>, HostError> {
    let mut output_open = pump.until_eof(keeper, process, time_limit).await?;
    process.end_session();
    let list = |process: &Process| {
        report(process.survivors(is_keeper), "list what the worker left running")
    };
    let mut left = list(process);
    if kill_rest && left.as_ref().is_none_or(|left| !left.is_empty()) {
        let stop = keeper.control.stop(stopping::options(Duration::ZERO));
        if report(stop, "kill what the worker left running").is_some() {
            pump.drain(keeper, process).await?;
            (left, output_open) = (list(process), process.output_is_held());
        }
    }
    let notes = &mut keeper.record.lock().detail;
    (notes.output_open, notes.scan_failed) = (output_open, left.is_none());
    Ok(left)
}

pub(super) async fn record(keeper: &Keeper, exit: Exit, survivors: Vec<ProcessId>) -> Recorded {
    let Keeper { home, id, .. } = keeper;
    let observed = ObservedExit::waited(id.incarnation(), exit.status);
    save_output(keeper);

    failpoint::reach("before-receipt");
    let stored = home.store().record_exit(&mut keeper.record.lock(), observed, &*survivors);
    failpoint::reach("after-receipt");
    if stored.is_ok() {
        home.finalize_exit(id, observed.ending());
    }
    failpoint::reach("after-event");
    keeper.ended.send_replace(Some(keeper.worker()));
    // The waiters' replies go out first.
    tokio::task::yield_now().await;
    tracing::info!(%id, status = %exit.status, survivors = survivors.len(), "worker exited");
    Recorded { observed, survivors, stored }
}

/// Retries the receipt until it is on disk, or the error is permanent.
pub(super) async fn until_stored(keeper: &Keeper, recorded: Recorded) -> Result<(), StorageError> {
    let Keeper { home, id, .. } = keeper;
    let Recorded { observed, survivors, mut stored } = recorded;
    let store = || home.store().record_exit(&mut keeper.record.lock(), observed, &*survivors);
    for attempts in 1_u64.. {
        if !stored.as_ref().is_err_and(|error| is_worth_retrying(error.cause().kind(), attempts)) {
            break;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
        stored = store().inspect(|()| home.finalize_exit(id, observed.ending()));
    }
    stored
}

fn is_worth_retrying(refusal: io::ErrorKind, attempts: u64) -> bool {
    match refusal {
        // A record that has been removed, perhaps with the whole directory, will not come back.
        io::ErrorKind::NotFound => false,
        // Where the file system copies on write, the receipt needs space that somebody has to free.
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => true,
        _ => attempts < RECEIPT_ATTEMPTS,
    }
}

fn save_output(keeper: &Keeper) {
    let mut fanout = keeper.fanout.lock();
    if let Some(screen) = fanout.snapshot() {
        report(keeper.home.save_screen(&keeper.id, &screen), "store the last screen");
    }
    let stdout_len = fanout.log.finish_capture();
    fanout.log.finish();
    let notes = &mut keeper.record.lock().detail;
    notes.stdout_len = stdout_len;
    notes.log_incomplete |= fanout.log.is_incomplete();
    notes.log_end = Some(fanout.log.end());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_full_disk_is_waited_for_without_a_limit() {
        use io::ErrorKind::{NotFound, ReadOnlyFilesystem, StorageFull};
        let tried = |kind| [1, 1_000_000].map(|attempts| is_worth_retrying(kind, attempts));
        let retried = [StorageFull, ReadOnlyFilesystem, NotFound].map(tried);
        assert_eq!(retried, [[true, true], [true, false], [false, false]]);
    }
}
