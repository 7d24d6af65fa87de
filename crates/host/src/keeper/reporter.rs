//! Takes a program's status reports to the disk, at a pace that no program can force.

use std::sync::Arc;
use std::time::Duration;

use exeunt_detached::{Cancel, Failure, blocking, report};

use super::Keeper;
use crate::Change;

/// The pause that each event costs, so that one worker cannot flush out the events of all others.
const PACE: Duration = Duration::from_millis(100);

/// Once cancelled, it stores what is left and returns.
pub(super) async fn run(keeper: Arc<Keeper>, last_call: Cancel) -> Result<(), Failure> {
    let mut pause = Duration::ZERO;
    loop {
        let is_last = tokio::select! {
            biased;
            () = last_call.cancelled() => true,
            () = keeper.reported.notified(), if pause.is_zero() => false,
            () = tokio::time::sleep(pause), if !pause.is_zero() => false,
        };
        let news = keeper.stage.lock().take_news();
        pause = Duration::ZERO;
        if let Some((reports, news)) = news {
            pause = PACE * news.len().max(1) as u32;
            let (home, id) = (keeper.home.clone(), keeper.id.clone());
            // The journal's lock may be held by anyone, and the output must not wait for it.
            blocking("store status reports", move || {
                report(home.save_reports(&id, &reports), "store a status");
                news.into_iter().for_each(|status| home.publish(&id, Change::Status(status)));
            })
            .await?;
            keeper.progress.send_modify(|progress| progress.reports += 1);
        }
        if is_last {
            return Ok(());
        }
    }
}
