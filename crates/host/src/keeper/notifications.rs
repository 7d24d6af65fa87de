//! Records the bells and notifications that nobody was attached to see.

use std::sync::Arc;
use std::time::Duration;

use exeunt_detached::{Cancel, Failure, blocking};
use tokio::time::sleep;

use super::Keeper;
use super::reporter::raise_alert;
use crate::{Change, Entry};

/// The pause after each event. Of the notifications that come meanwhile, the last is the next event.
const PACE: Duration = Duration::from_secs(1);

/// Once cancelled, it records what is left and returns.
pub(super) async fn run(keeper: Arc<Keeper>, cancel: Cancel) -> Result<(), Failure> {
    loop {
        let is_last = tokio::select! {
            biased;
            () = cancel.cancelled() => true,
            () = keeper.notified.notified() => false,
        };
        let taken = keeper.fanout.lock().take_notification();
        if let Some((notification, is_seen)) = taken {
            let unseen = keeper.record.lock().detail.notification.clone();
            let repeated =
                unseen.is_some_and(|unseen| notification.is_bell() || notification == unseen);
            if !repeated && !is_seen {
                keeper.note(|notes| notes.notification = Some(notification.clone()));
            }
            let entry = Entry::now(keeper.id.clone(), Change::Notified { notification, repeated });
            let (home, id, change) = (keeper.home.clone(), entry.id.clone(), entry.change.clone());
            blocking("announce a notification", move || home.publish(&id, change)).await?;
            if !repeated {
                raise_alert(&keeper, entry).await;
            }
        }
        if is_last {
            return Ok(());
        }
        tokio::select! {
            () = cancel.cancelled() => {}
            () = sleep(PACE) => {}
        }
    }
}

/// Clears the notification, now that somebody has attached.
pub(super) fn seen(keeper: &Keeper) {
    if keeper.record.lock().detail.notification.is_some() {
        keeper.note(|notes| notes.notification = None);
        keeper.home.publish(&keeper.id, Change::Seen);
    }
}
