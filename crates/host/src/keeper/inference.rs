//! Applies a worker's status rules to its screen, at a limited rate.
//!
//! It runs only for a worker that has rules, and sleeps while that writes nothing.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch::error::RecvError;
use tokio::time::{Instant, sleep};

use super::Keeper;

/// The shortest and the longest pause between two scans of the screen.
const MIN_PAUSE: Duration = Duration::from_millis(90);
const MAX_PAUSE: Duration = Duration::from_secs(5);
/// A pause is this many times as long as the scan before it, which bounds what slow rules cost.
const PAUSE_PER_SCAN_TIME: u32 = 20;

pub(super) async fn run(keeper: Arc<Keeper>) -> Result<(), RecvError> {
    let mut progress = keeper.progress.subscribe();
    let (mut scanned_to, mut is_unsettled) = (0, false);
    loop {
        if !is_unsettled {
            progress.wait_for(|progress| progress.end > scanned_to).await?;
        }
        let now = Instant::now();
        let has_changed = {
            let mut fanout = keeper.fanout.lock();
            scanned_to = fanout.end();
            let has_changed =
                fanout.frame().is_some_and(|it| fanout.status.scan(scanned_to, &it, now));
            is_unsettled = fanout.status.is_unsettled(now);
            has_changed
        };
        if has_changed {
            keeper.progress.send_modify(|progress| progress.reported = scanned_to);
            keeper.status_changed.notify_one();
        }
        sleep((now.elapsed() * PAUSE_PER_SCAN_TIME).clamp(MIN_PAUSE, MAX_PAUSE)).await;
    }
}
