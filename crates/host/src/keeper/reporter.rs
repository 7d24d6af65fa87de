//! Stores a program's status reports and their events, at a limited rate.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use exeunt_detached::{Cancel, Failure, blocking, report};
use tokio::time::{Instant, sleep_until};

use super::Keeper;
use super::status::MAX_PENDING_CHANGES;
use crate::Change;

/// The pause after each event, so that one worker cannot push all others out of the journal.
const EVENT_PACE: Duration = Duration::from_millis(100);
/// The status itself is stored no more often than this, and never waits for its event.
const STORE_PACE: Duration = Duration::from_millis(20);

/// Once cancelled, it stores what is left and returns.
pub(super) async fn run(keeper: Arc<Keeper>, cancel: Cancel) -> Result<(), Failure> {
    let (mut next_store, mut next_events) = (Instant::now(), Instant::now());
    let mut waiting = VecDeque::new();
    loop {
        let is_last = tokio::select! {
            biased;
            () = cancel.cancelled() => true,
            () = sleep_until(next_events), if !waiting.is_empty() => false,
            () = async { keeper.status_changed.notified().await; sleep_until(next_store).await } => false,
        };
        let (reports, changes) = keeper.fanout.lock().status.take_changes().unzip();
        waiting.extend(changes.into_iter().flatten());
        waiting.drain(..waiting.len().saturating_sub(MAX_PENDING_CHANGES));
        let (now, mut due) = (Instant::now(), VecDeque::new());
        if is_last || now >= next_events {
            due = mem::take(&mut waiting);
            next_events = now + EVENT_PACE * due.len() as u32;
        }
        next_store = now + STORE_PACE;
        if reports.is_some() || !due.is_empty() {
            let (home, id) = (keeper.home.clone(), keeper.id.clone());
            // This can block on the journal, and the output must not wait for it.
            blocking("store status reports", move || {
                report(reports.map_or(Ok(()), |it| home.save_reports(&id, &it)), "store a status");
                due.into_iter().for_each(|status| home.publish(&id, Change::Status(status)));
            })
            .await?;
            keeper.progress.send_modify(|progress| progress.reports += 1);
        }
        if is_last {
            return Ok(());
        }
    }
}
