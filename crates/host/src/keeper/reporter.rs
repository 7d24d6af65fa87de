//! Stores a program's status reports and their events, at a limited rate.

use std::collections::VecDeque;
use std::mem;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use exeunt_detached::{Cancel, Failure, blocking, report};
use exeunt_screen::{ProgramStatus, State};
use tokio::time::{Instant, sleep_until};

use super::status::MAX_PENDING_CHANGES;
use super::{Keeper, Plan};
use crate::{Change, Entry, HostError, Keepers, LocalHost, os};

/// The pause after each event, so that one worker cannot push all others out of the journal.
const EVENT_PACE: Duration = Duration::from_millis(100);
/// The status itself is stored no more often than this, and never waits for its event.
const STORE_PACE: Duration = Duration::from_millis(20);

/// Starts the command for a worker that needs the user, if there is one.
pub(super) async fn raise_alert(keeper: &Keeper, entry: Entry) {
    let Plan { home, limits, alert, .. } = &keeper.plan;
    let start = async {
        let program = os::this_program().map_err(HostError::cannot("find this program"))?;
        let host = LocalHost::open(Path::new(home), Keepers::Program(program), *limits)?;
        host.with_alert(alert).alert(&entry).await
    };
    if !alert.is_empty() {
        report(Box::pin(start).await, "start the alert's command");
    }
}

/// Once cancelled, it stores what is left and returns.
pub(super) async fn run(keeper: Arc<Keeper>, cancel: Cancel) -> Result<(), Failure> {
    let (mut next_store, mut next_events) = (Instant::now(), Instant::now());
    let (mut waiting, mut was_blocked) = (VecDeque::new(), false);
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
        let mut newly_blocked = None;
        for status in &due {
            let is_blocked =
                status.as_ref().is_some_and(|it: &ProgramStatus| it.state == State::Blocked);
            if !mem::replace(&mut was_blocked, is_blocked) && is_blocked {
                newly_blocked = Some(Entry::now(keeper.id.clone(), Change::Status(status.clone())));
            }
        }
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
        if let Some(entry) = newly_blocked {
            raise_alert(&keeper, entry).await;
        }
    }
}
