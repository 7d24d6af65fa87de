//! Takes a program's status reports to the disk, at a pace that no program can force.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use exeunt_detached::{Cancel, Failure, blocking, report};
use tokio::time::{Instant, sleep_until};

use super::Keeper;
use super::status::MAX_NEWS;
use crate::Change;

/// The pause that each event costs, so that one worker cannot flush out the events of all others.
const EVENT_PACE: Duration = Duration::from_millis(100);
/// The status itself is stored no more often than this, and never waits for its event.
const STORE_PACE: Duration = Duration::from_millis(20);

/// Once cancelled, it stores what is left and returns.
pub(super) async fn run(keeper: Arc<Keeper>, last_call: Cancel) -> Result<(), Failure> {
    let (mut next_store, mut next_events) = (Instant::now(), Instant::now());
    let mut waiting = VecDeque::new();
    loop {
        let is_last = tokio::select! {
            biased;
            () = last_call.cancelled() => true,
            () = sleep_until(next_events), if !waiting.is_empty() => false,
            () = async { keeper.reported.notified().await; sleep_until(next_store).await } => false,
        };
        let (reports, news) = keeper.stage.lock().status.take_news().unzip();
        waiting.extend(news.into_iter().flatten());
        waiting.drain(..waiting.len().saturating_sub(MAX_NEWS));
        let (now, mut due) = (Instant::now(), VecDeque::new());
        if is_last || now >= next_events {
            due = mem::take(&mut waiting);
            next_events = now + EVENT_PACE * due.len() as u32;
        }
        next_store = now + STORE_PACE;
        if reports.is_some() || !due.is_empty() {
            let (home, id) = (keeper.home.clone(), keeper.id.clone());
            // The journal's lock may be held by anyone, and the output must not wait for it.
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
