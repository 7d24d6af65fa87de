//! Reading the journal, and following it.

use std::time::Duration;

use exeunt_detached::ignore;
use exeunt_sys::watch::{FileEvents, Interest};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep, timeout_at};

use super::run_blocking;
use crate::home::Home;
use crate::{Cursor, Event, Feed, HostError};

/// The bounds on the pause between scans for exits that a dead keeper did not announce.
const MIN_SCAN_PAUSE: Duration = Duration::from_secs(2);
const MAX_SCAN_PAUSE: Duration = Duration::from_secs(30);
/// Within those bounds, a pause is this many times as long as the scan before it.
const PAUSE_PER_SCAN_TIME: u32 = 4000;
/// How often the journal is polled if it cannot be watched.
const POLL: Duration = Duration::from_millis(100);

struct EventReader {
    home: Home,
    after: Option<Cursor>,
    watch: Option<FileEvents>,
    next_scan: Instant,
}

pub(super) async fn read(
    home: &Home,
    after: Option<Cursor>,
    follow: bool,
) -> Result<Feed<Event>, HostError> {
    let mut reader =
        EventReader { home: home.clone(), after, watch: None, next_scan: Instant::now() };
    if follow {
        let watch = FileEvents::new()
            .and_then(|watch| watch.add(home.journal_dir(), Interest::Writes).map(|_| watch));
        ignore(watch.map(|watch| reader.watch = Some(watch)), "the journal is polled instead");
    }
    // A bad cursor is refused by the call, and not by the feed.
    let first = reader.batch().await?;
    let later = stream::try_unfold(reader, move |mut reader| async move {
        loop {
            match reader.batch().await? {
                batch if !batch.is_empty() => return Ok::<_, HostError>(Some((batch, reader))),
                _ if follow => reader.wait().await?,
                _ => return Ok(None),
            }
        }
    });
    let batches = stream::iter([Ok(first)]).chain(later);
    Ok(batches.map_ok(|batch| stream::iter(batch).map(Ok)).try_flatten().boxed())
}

impl EventReader {
    async fn batch(&mut self) -> Result<Vec<Event>, HostError> {
        let (home, after) = (self.home.clone(), self.after);
        let is_scan_due = Instant::now() >= self.next_scan;
        let batch = run_blocking(move || {
            let began = Instant::now();
            if is_scan_due {
                home.finalize_all_exits()?;
            }
            Ok::<_, HostError>((began.elapsed(), home.events(after)?))
        });
        let (took, batch) = batch.await?;
        if is_scan_due {
            self.next_scan =
                Instant::now() + (took * PAUSE_PER_SCAN_TIME).clamp(MIN_SCAN_PAUSE, MAX_SCAN_PAUSE);
        }
        self.after = batch.last().map(|last| last.cursor).or(after);
        Ok(batch)
    }

    async fn wait(&mut self) -> Result<(), HostError> {
        let Some(watch) = &self.watch else {
            sleep(POLL).await;
            return Ok(());
        };
        let woken = timeout_at(self.next_scan, watch.next()).await;
        woken
            .map_or(Ok(()), |events| events.map(drop))
            .map_err(HostError::cannot("watch the journal"))
    }
}
