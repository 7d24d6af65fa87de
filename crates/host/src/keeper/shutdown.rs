//! The steps of a keeper's own exit. They run however it ends, even after a panic.

use std::sync::Arc;

use exeunt_detached::{Root, on_thread};
use exeunt_exit_evidence::StorageError;

use super::{Keeper, STEP_TIMEOUT};
use crate::failpoint;

/// Each step blocks on the disk, so it gets a thread, which its time limit can leave behind.
pub(super) fn register(root: &Root, keeper: &Arc<Keeper>) {
    let step = |job: fn(&Keeper) -> Result<(), StorageError>| {
        let keeper = Arc::clone(keeper);
        on_thread("keeper exit", move || job(&keeper))
    };
    root.on_exit("sweep the state directory", STEP_TIMEOUT, step(sweep));
    root.on_flush("sync the log and the events", STEP_TIMEOUT, step(flush));
}

fn sweep(keeper: &Keeper) -> Result<(), StorageError> {
    failpoint::reach("sweep");
    keeper.home.store().sweep()?;
    let lingered = keeper.record.lock().detail.lingered;
    if lingered { keeper.home.sweep_linger_sockets() } else { Ok(()) }
}

fn flush(keeper: &Keeper) -> Result<(), StorageError> {
    // A keeper that recorded the exit had synced the log before that.
    if keeper.ended.borrow().is_none() {
        keeper.log.lock().writer.finish();
    }
    keeper.home.settle_journal()
}
