//! Reading the journal, and following it.

use std::time::Duration;

use exeunt_detached::ignore;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep, timeout_at};

use super::off_thread;
use crate::home::Home;
use crate::{Cursor, Event, Feed, HostError, os};

/// A worker whose keeper has died tells nobody when it ends, so a follower looks for it.
const SOONEST_LOOK: Duration = Duration::from_secs(2);
const LATEST_LOOK: Duration = Duration::from_secs(30);
/// Within those bounds, a pause is this many times as long as the look before it.
const THRIFT: u32 = 4000;
/// Where the system will not watch a directory for us.
const POLL: Duration = Duration::from_millis(100);

struct Reading {
    home: Home,
    after: Option<Cursor>,
    watch: Option<os::DirWatch>,
    next_look: Instant,
}

pub(super) async fn read(
    home: &Home,
    after: Option<Cursor>,
    follow: bool,
) -> Result<Feed<Event>, HostError> {
    let mut reading = Reading { home: home.clone(), after, watch: None, next_look: Instant::now() };
    if follow {
        let watch = os::DirWatch::new(home.journal_dir());
        ignore(watch.map(|watch| reading.watch = Some(watch)), "the journal is polled instead");
    }
    // A bad cursor is refused by the call, and not by the feed.
    let first = reading.batch().await?;
    let later = stream::try_unfold(reading, move |mut reading| async move {
        loop {
            match reading.batch().await? {
                batch if !batch.is_empty() => return Ok::<_, HostError>(Some((batch, reading))),
                _ if follow => reading.wait().await?,
                _ => return Ok(None),
            }
        }
    });
    let batches = stream::iter([Ok(first)]).chain(later);
    Ok(batches.map_ok(|batch| stream::iter(batch).map(Ok)).try_flatten().boxed())
}

impl Reading {
    async fn batch(&mut self) -> Result<Vec<Event>, HostError> {
        let (home, after) = (self.home.clone(), self.after);
        let look = Instant::now() >= self.next_look;
        let batch = off_thread(move || {
            let began = Instant::now();
            if look {
                home.wind_up_all()?;
            }
            Ok::<_, HostError>((began.elapsed(), home.events(after)?))
        });
        let (took, batch) = batch.await?;
        if look {
            self.next_look = Instant::now() + (took * THRIFT).clamp(SOONEST_LOOK, LATEST_LOOK);
        }
        self.after = batch.last().map(|last| last.cursor).or(after);
        Ok(batch)
    }

    async fn wait(&mut self) -> Result<(), HostError> {
        let Some(watch) = &mut self.watch else {
            sleep(POLL).await;
            return Ok(());
        };
        let woken = timeout_at(self.next_look, watch.changed()).await;
        woken.unwrap_or(Ok(())).map_err(HostError::cannot("watch the journal"))
    }
}
