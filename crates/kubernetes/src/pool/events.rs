//! A pool's events, from one watch of its pods. A cursor is a version of the cluster's, and a place within that.
//!
//! The cluster keeps its past versions for some minutes. An older cursor gives a gap, and then each pod's present state.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use exeunt_detached::ignore;
use exeunt_exit_evidence::{Timestamp, Verdict};
use exeunt_host::{Change, Cursor, Entry, Event, Feed, HostError, HostId};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};

use super::Pool;
use super::news::News;
use crate::Result;
use crate::api::{Listing, Watched};
use crate::claim::Kind;
use crate::objects::{Pod, annotation, label};
use crate::verdict::{self, Standing};

/// The cursors of one version. The first few are for what the pod's object shows, in the order of [`milestones`].
const PLACES: u64 = 1024;
const MILESTONES: usize = 4;
const WATCH_SPAN: Duration = Duration::from_secs(60);
/// With no `follow`, the watch ends this soon after the last change.
const CATCH_UP_SPAN: Duration = Duration::from_secs(1);
const REWATCH_PAUSE: Duration = Duration::from_millis(200);

type Milestones = [Option<Entry>; MILESTONES];

/// What has happened to a pod's worker, as far as the object shows.
fn milestones(pod: &Pod, is_deleted: bool) -> Milestones {
    let Some(id) = pod.metadata.id().filter(|_| Kind::Worker.is_of(&pod.metadata)) else {
        return Milestones::default();
    };
    let entry = |change, at: Option<Timestamp>| {
        let mut entry = Entry::now(id.clone(), change);
        entry.at = at.unwrap_or(entry.at);
        entry
    };
    let standing = verdict::in_granted(&id, None, pod);
    let (run, exit) = match &standing {
        Standing::Ended(worker) => (worker.run.clone(), Some(&worker.verdict)),
        _ => (verdict::noted(pod, annotation::STARTED).and_then(|it| it.run), None),
    };
    let is_removed = is_deleted || !pod.metadata.has_finalizer();
    let is_lost = run.is_some() && matches!(standing, Standing::Silent(_) | Standing::Gone(_));
    [
        run.map(|run| entry(Change::Started, Some(run.started_at))),
        // It has no status any more, and whoever shows it should ask again.
        is_lost.then(|| entry(Change::Status(None), None)),
        match exit {
            Some(Verdict::Exited(it)) => {
                Some(entry(Change::Exited(it.exit().ending()), Some(it.seen_at())))
            }
            _ => None,
        },
        is_removed.then(|| entry(Change::Removed, pod.metadata.deletion_timestamp)),
    ]
}

struct Reader {
    pool: Pool,
    host: HostId,
    /// Every change up to this version is in `seen`.
    version: u64,
    /// The offset of the last event that was given or queued.
    offset: u64,
    /// The version at which a reader that does not follow stops.
    until: Option<u64>,
    /// For each pod's UID, which of its milestones have been reached.
    seen: HashMap<String, [bool; MILESTONES]>,
    ready: VecDeque<Event>,
    watch: Option<BoxStream<'static, Result<Watched<Pod>>>>,
    news: Option<News>,
}

impl Pool {
    /// Follows the starts, exits and removals alone. Unlike [`events`](exeunt_host::Host::events), it makes no link to any pod.
    pub async fn lifecycle_events(&self) -> Result<Feed<Event>> {
        self.read_events(None, true, false).await
    }

    pub(super) async fn read_events(
        &self,
        after: Option<Cursor>,
        follow: bool,
        with_news: bool,
    ) -> Result<Feed<Event>> {
        let host = self.identify().await?;
        if after.is_some_and(|cursor| cursor.host != host) {
            return Err(HostError::ForeignCursor);
        }
        let (seen, ready, watch) = Default::default();
        let (offset, news) = (
            after.map_or(0, |it| it.offset),
            (follow && with_news).then(|| News::new(self.clone())),
        );
        let mut reader = Reader {
            pool: self.clone(),
            host,
            version: 0,
            offset,
            until: None,
            seen,
            ready,
            watch,
            news,
        };
        reader.begin(follow).await?;
        let events = stream::try_unfold(reader, async |mut reader| {
            Ok(reader.next().await?.map(|it| (it, reader)))
        });
        Ok(events.boxed())
    }
}

impl Reader {
    async fn begin(&mut self, follow: bool) -> Result<()> {
        let api = self.pool.api().await?.clone();
        // The cursor may lie within its version, so that version is read again.
        let before = (self.offset / PLACES).checked_sub(1).filter(|&it| it > 0);
        let then = match before {
            Some(version) => api.list_at::<Pod>(label::RUN, Some(version)).await?,
            None => None,
        };
        let is_now_needed = !follow || then.is_none();
        let now = if is_now_needed { Some(api.list::<Pod>(label::RUN).await?) } else { None };
        self.until = now.as_ref().filter(|_| !follow).map(|it| it.version);
        match (then, now) {
            (Some(then), _) => {
                for pod in &then.items {
                    self.seen.insert(
                        pod.metadata.uid.clone(),
                        milestones(pod, false).map(|it| it.is_some()),
                    );
                    self.follow_news(pod, false);
                }
                self.version = then.version;
            }
            (None, Some(now)) => self.resume_from(now, before.is_some()),
            (None, None) => {}
        }
        Ok(())
    }

    /// Gives what is new in a listing. Only the last event has the listing's cursor, so a reader that stops
    /// before that one is given them again.
    fn resume_from(&mut self, mut listing: Listing<Pod>, is_after_gap: bool) {
        let (host, resumed) = (self.host, self.offset);
        let mut entries = Vec::from_iter(is_after_gap.then_some(None));
        listing.items.sort_by_key(|pod| pod.metadata.version());
        let mut seen = std::mem::take(&mut self.seen);
        for pod in &listing.items {
            let (all, earlier) =
                (milestones(pod, false), seen.remove(&pod.metadata.uid).unwrap_or_default());
            self.seen.insert(pod.metadata.uid.clone(), all.each_ref().map(Option::is_some));
            if pod.metadata.version() > resumed / PLACES {
                entries.extend(
                    all.into_iter()
                        .zip(earlier)
                        .filter(|it| it.0.is_some() && !it.1)
                        .map(|it| it.0),
                );
            }
            self.follow_news(pod, false);
        }
        (self.version, self.watch) = (listing.version, None);
        self.offset = listing.version.saturating_mul(PLACES) + MILESTONES as u64;
        let last = entries.len().saturating_sub(1);
        for (at, entry) in entries.into_iter().enumerate() {
            let offset = if at == last { self.offset } else { resumed };
            self.ready.push_back(Event::new(Cursor { host, offset }, entry));
        }
    }

    async fn next(&mut self) -> Result<Option<Event>> {
        loop {
            if let Some(event) = self.ready.pop_front() {
                return Ok(Some(event));
            }
            if self.until.is_some_and(|until| self.version >= until) {
                return Ok(None);
            }
            let watch = match &mut self.watch {
                Some(watch) => watch,
                None => {
                    self.watch.insert(open(&self.pool, self.version, self.until.is_none()).await?)
                }
            };
            let news = async { Some(self.news.as_mut()?.next().await) };
            let watched = tokio::select! {
                watched = watch.next() => watched,
                Some(entry) = news => {
                    self.pass_on(entry);
                    continue;
                }
            };
            match watched {
                Some(Ok(Watched::Changed(pod))) => self.apply(&pod, false),
                Some(Ok(Watched::Deleted(pod))) => self.apply(&pod, true),
                Some(Ok(Watched::Bookmark(version))) => self.version = self.version.max(version),
                Some(Ok(Watched::Expired)) => {
                    let list = || async { self.pool.api().await?.list(label::RUN).await };
                    let listing = self.pool.persistently(list).await?;
                    self.resume_from(listing, true);
                }
                None if self.until.is_some() => return Ok(None),
                Some(Err(error)) if self.until.is_some() => return Err(error),
                ended => {
                    ignore(ended.transpose(), "the next watch goes on from the same version");
                    self.watch = None;
                    tokio::time::sleep(REWATCH_PAUSE).await;
                }
            }
        }
    }

    fn apply(&mut self, pod: &Pod, is_deleted: bool) {
        let (uid, all) = (&pod.metadata.uid, milestones(pod, is_deleted));
        self.version = self.version.max(pod.metadata.version());
        let mut seen = self.seen.remove(uid).unwrap_or_default();
        for ((place, entry), seen) in (0..).zip(all).zip(&mut seen) {
            let offset = self.version.saturating_mul(PLACES) + place;
            if entry.is_some() && !std::mem::replace(seen, true) && offset > self.offset {
                self.offset = offset;
                self.ready.push_back(Event::new(Cursor { host: self.host, offset }, entry));
            }
        }
        if !is_deleted {
            self.seen.insert(uid.clone(), seen);
        }
        self.follow_news(pod, is_deleted);
    }

    fn follow_news(&mut self, pod: &Pod, is_deleted: bool) {
        if let Some(news) = &mut self.news {
            news.update(pod, is_deleted);
        }
    }

    /// It has no version of its own, so it takes the next place within the present one.
    fn pass_on(&mut self, entry: Entry) {
        let first = self.version.saturating_mul(PLACES);
        self.offset =
            (self.offset + 1).clamp(first + MILESTONES as u64, first + PLACES - 1).max(self.offset);
        self.ready
            .push_back(Event::new(Cursor { host: self.host, offset: self.offset }, Some(entry)));
    }
}

async fn open(
    pool: &Pool,
    version: u64,
    follow: bool,
) -> Result<BoxStream<'static, Result<Watched<Pod>>>> {
    let (version, span) = (version.to_string(), if follow { WATCH_SPAN } else { CATCH_UP_SPAN });
    let query = [
        ("labelSelector", label::RUN),
        ("resourceVersion", &version),
        ("allowWatchBookmarks", "true"),
    ];
    pool.persistently(|| async { pool.api().await?.watch(&query, span).await }).await
}
