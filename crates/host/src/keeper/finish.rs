//! Recording an exit, in order: drain the output, sync the log, write the receipt, append the event,
//! and tell the waiters.

use std::io;
use std::time::Duration;

use exeunt_detached::report;
use exeunt_exit_evidence::{ObservedExit, ProcessId, StorageError};
use exeunt_pty_supervisor::{Exit, Process};
use tokio::time::Instant;

use super::pump::Pump;
use super::{Keeper, KeeperMode, stopping};
use crate::holder::Field;
use crate::role::is_keeper;
use crate::systemd::Cgroup;
use crate::{HostError, Usage, failpoint, os};

/// How often a failed write of the receipt is retried, a second apart. Meanwhile the keeper answers
/// from memory.
const RECEIPT_ATTEMPTS: u64 = 60;

/// An exit that the waiters know of, and the result of writing its receipt.
pub(super) struct Recorded {
    observed: ObservedExit,
    survivors: Vec<ProcessId>,
    stored: Result<(), StorageError>,
}

/// Leaves the status for a successor before the worker is reaped, and notes what the worker used.
pub(super) fn note_exit(keeper: &Keeper, exit: &Exit) {
    let own = || {
        report(os::peek_exit(Some(keeper.control.id().pid)), "read what a worker used").flatten()
    };
    let usage = match keeper.mode {
        KeeperMode::Successor => keeper.shared.usage(),
        KeeperMode::Thread => own().map(|it| it.usage),
        KeeperMode::First { .. } => own().zip(os::usage_of_reaped()).map(|(own, orphans)| {
            Usage::new(
                own.usage.cpu_ms + orphans.cpu_ms,
                own.usage.peak_memory.max(orphans.peak_memory),
            )
        }),
    };
    keeper.shared.set_exit(exit.status, usage);
    let mut record = keeper.record.lock();
    if record.receipt().is_none() {
        let oom_kills =
            Cgroup::of(&record.detail).and_then(|it| report(it.oom_kills(), "read a cgroup")?);
        (record.detail.usage, record.detail.oom_kills) = (usage, oom_kills);
    }
}

/// Reads the output to its end and hangs the terminal up. Gives what is left running, or `None` if
/// that cannot be told.
pub(super) async fn end_output(
    keeper: &Keeper,
    pump: &mut Pump,
    process: &mut Process,
    time_limit: Option<Instant>,
) -> Result<Option<Vec<ProcessId>>, HostError> {
    if pump.is_late() {
        return Ok(Some(Vec::new()));
    }
    let mut output_open = pump.until_eof(keeper, process, time_limit).await?;
    process.end_session();
    let list = |process: &Process| {
        report(process.survivors(is_keeper), "list what the worker left running")
    };
    let mut left = list(process);
    if left.as_ref().is_none_or(|left| !left.is_empty()) {
        keeper.handover.give_up_terminal();
    }
    if keeper.plan.kill_rest && left.as_ref().is_none_or(|left| !left.is_empty()) {
        let stop = keeper.control.stop(stopping::options(Duration::ZERO));
        if report(stop, "kill what the worker left running").is_some() {
            pump.drain(keeper, process).await?;
            (left, output_open) = (list(process), process.output_is_held());
        }
    }
    let may_be_more = left.is_none() || stopping::may_miss_orphans(keeper);
    let notes = &mut keeper.record.lock().detail;
    (notes.output_open, notes.scan_failed) = (output_open, may_be_more);
    Ok(left)
}

pub(super) async fn record(keeper: &Keeper, exit: Exit, survivors: Vec<ProcessId>) -> Recorded {
    let Keeper { home, id, .. } = keeper;
    let observed = ObservedExit::waited(id.incarnation(), exit.status);
    if keeper.shared.get(Field::Recorded) == 0 {
        save_output(keeper);
    }

    failpoint::reach("before-receipt");
    let stored = home.store().record_exit(&mut keeper.record.lock(), observed, &*survivors);
    failpoint::reach("after-receipt");
    if stored.is_ok() {
        keeper.shared.set(Field::Recorded, 1);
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
    if let Some(screen) = keeper.fanout.lock().snapshot() {
        report(keeper.home.save_screen(&keeper.id, &screen), "store the last screen");
    }
    let mut log = keeper.log.lock();
    let stdout_len = log.finish_capture();
    log.writer.finish();
    let notes = &mut keeper.record.lock().detail;
    notes.stdout_len = stdout_len;
    notes.log_incomplete |= log.writer.is_incomplete();
    notes.log_end = Some(log.writer.end());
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
