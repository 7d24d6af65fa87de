//! A task whose turn waits for other tasks lends its slot, so that they can run in its group.

use std::time::Duration;

use exeunt_sys::Backoff;
use exeunt_sys::fs::DirLock;
use tokio::time::{Instant, sleep};

use super::Slots;
use super::slots::LOAN_LOCK;
use crate::limits::POLL;
use crate::off_thread::{OffThread, on_disk};
use crate::{Error, TaskId, Tasks};

const RECLAIM: Backoff = Backoff::new(Duration::from_millis(5), POLL);

/// The slot of the task from [inside](Tasks::inside) which this process waits, while others may use it.
///
/// If it is dropped, the task goes on beside whichever has the slot now.
#[derive(Debug)]
#[must_use]
pub struct Loan(Option<(Slots, TaskId, OffThread<DirLock>)>);

impl Tasks {
    /// Lends the caller's slot, if it has one. Each wait does this itself, so only a caller that may
    /// abandon some of several waits needs it.
    pub async fn lend_slot(&self) -> Result<Loan, Error> {
        let Some(caller) = self.caller else { return Ok(Loan(None)) };
        let lent = self.on_task(caller, |caller| match caller.slots() {
            Some(slots) if !caller.is_finished()? && slots.is_held_by(caller.id)? => {
                let lock = OffThread::new(caller.dir.lock_shared(LOAN_LOCK)?);
                slots.lend(caller.id).map(|()| Some((slots, caller.id, lock)))
            }
            Some(_) | None => Ok(None),
        });
        match lent.await {
            Err(Error::NotFound(_)) => Ok(Loan(None)),
            lent => lent.map(Loan),
        }
    }
}

impl Loan {
    /// Waits until the task may go on within its group's limit, or until `give_up`. It goes before
    /// every task of the queue.
    pub async fn reclaim(self, tasks: &Tasks, give_up: Option<Instant>) -> Result<(), Error> {
        let Some((slots, task, lock)) = self.0 else { return Ok(()) };
        lock.close().await;
        let (dir, mut backoff) = (tasks.store.dir_of(task), RECLAIM);
        loop {
            let (slots, dir) = (slots.clone(), dir.clone());
            let force = give_up.is_some_and(|time| time <= Instant::now());
            // While another wait of the same turn goes on, so does the loan.
            let reclaim = move || Ok(dir.is_locked(LOAN_LOCK)? || slots.try_reclaim(task, force)?);
            if on_disk(reclaim).await? {
                return Ok(());
            }
            sleep(backoff.next_delay()).await;
        }
    }
}
