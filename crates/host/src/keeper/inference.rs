//! Applies a worker's status rules to its screen, at a pace that no program can force.
//!
//! It runs only for a worker that has rules, and sleeps while that writes nothing.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch::error::RecvError;
use tokio::time::{Instant, sleep};

use super::Keeper;

/// The shortest and the longest pause between two looks at the screen.
const MIN_PAUSE: Duration = Duration::from_millis(90);
const MAX_PAUSE: Duration = Duration::from_secs(5);
/// A pause is this many times as long as the look before it, which bounds what slow rules cost.
const PAUSE_PER_LOOK_TIME: u32 = 20;

pub(super) async fn run(keeper: Arc<Keeper>) -> Result<(), RecvError> {
    let mut progress = keeper.progress.subscribe();
    let (mut looked_at, mut is_unsettled) = (0, false);
    loop {
        if !is_unsettled {
            progress.wait_for(|progress| progress.end > looked_at).await?;
        }
        let now = Instant::now();
        let has_changed = {
            let mut stage = keeper.stage.lock();
            looked_at = stage.log.end();
            let has_changed =
                stage.frame().is_some_and(|it| stage.status.look(looked_at, &it, now));
            is_unsettled = stage.status.is_unsettled(now);
            has_changed
        };
        if has_changed {
            keeper.progress.send_modify(|progress| progress.reported = looked_at);
            keeper.reported.notify_one();
        }
        sleep((now.elapsed() * PAUSE_PER_LOOK_TIME).clamp(MIN_PAUSE, MAX_PAUSE)).await;
    }
}
