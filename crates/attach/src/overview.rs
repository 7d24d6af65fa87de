//! Following every task, at no cost while nothing happens.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::limits::POLL;
use crate::off_thread::OffThread;
use crate::store::Store;
use crate::watch::Watch;
use crate::{Error, Status, TaskId, Tasks};

/// How often unfinished tasks are read again although each is watched, and where some cannot be.
const RESCAN: Duration = Duration::from_secs(30);
const RESCAN_UNWATCHED: Duration = Duration::from_secs(1);

/// What has changed since the last call.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Changes {
    /// Tasks that are new or have changed.
    pub tasks: Vec<Status>,
    /// Tasks that have been found unreadable, with the reason.
    pub unreadable: Vec<(TaskId, Error)>,
    /// Tasks that are gone.
    pub removed: Vec<TaskId>,
}

impl Changes {
    fn is_empty(&self) -> bool {
        self.tasks.is_empty() && self.unreadable.is_empty() && self.removed.is_empty()
    }
}

/// A feed of the changes to every task. See [`Tasks::overview`].
#[derive(Debug)]
pub struct Overview {
    tasks: Tasks,
    watch: OffThread<Watch>,
    seen: OffThread<Mutex<Seen>>,
    /// When to scan if no event comes. Absent before the first scan, or after a cancelled one.
    due: Option<Instant>,
    rescan: Instant,
}

#[derive(Debug, Default)]
struct Seen {
    begun: bool,
    root: Option<i32>,
    tasks: BTreeMap<TaskId, Row>,
    /// Tasks to read once more, a little later. The kernel reports the closing of a dead executor's
    /// lock file just before it frees the lock.
    again: BTreeSet<TaskId>,
    undelivered: Option<Changes>,
}

#[derive(Debug, Default)]
struct Row {
    /// Absent while it is unreadable.
    status: Option<Status>,
    watched: Option<i32>,
}

impl Row {
    fn is_finished(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.outcome.is_some())
    }
}

impl Tasks {
    /// Follows every task by file events. Its first [`next`](Overview::next) gives them all.
    pub async fn overview(&self) -> Result<Overview, Error> {
        let watch = Watch::of(&self.watcher, []);
        let seen = OffThread::new(Mutex::default());
        Ok(Overview { tasks: self.clone(), watch, seen, due: None, rescan: Instant::now() })
    }
}

impl Overview {
    /// Waits for changes. The first call returns at once, even if there is no task. Cancel-safe.
    pub async fn next(&mut self) -> Result<Changes, Error> {
        loop {
            if let Some(due) = self.due {
                self.watch.changed_within(due.saturating_duration_since(Instant::now())).await;
            }
            self.due = None;
            let (store, watch) = (self.tasks.store.clone(), self.watch.clone());
            let (now, everything) = (Instant::now(), Instant::now() >= self.rescan);
            let scan = self.seen.with(move |seen| seen.lock().scan(&store, &watch, everything));
            scan.await?;

            let mut seen = self.seen.lock();
            let unwatched = |row: &Row| row.watched.is_none() && !row.is_finished();
            let unwatched = seen.root.is_none() || seen.tasks.values().any(unwatched);
            let next_rescan = now + if unwatched { RESCAN_UNWATCHED } else { RESCAN };
            self.rescan = if everything { next_rescan } else { self.rescan.min(next_rescan) };
            if let Some(changes) = seen.undelivered.take() {
                self.due = Some(now + POLL);
                return Ok(changes);
            }
            self.due = Some(if seen.again.is_empty() { self.rescan } else { now + POLL });
        }
    }
}

impl Seen {
    fn scan(
        &mut self,
        store: &Store,
        watch: &OffThread<Watch>,
        everything: bool,
    ) -> Result<(), Error> {
        // Changes that a cancelled call found are delivered before any newer ones.
        if self.undelivered.is_some() {
            return Ok(());
        }
        let events: HashSet<i32> = watch.take_changed();
        let changed = |row: &Row| row.watched.is_some_and(|watch_id| events.contains(&watch_id));
        let changed =
            self.tasks.iter().filter(|(_, row)| changed(row)).map(|(&id, _)| id).collect();
        let mut stale = std::mem::replace(&mut self.again, changed);
        stale.extend(&self.again);

        if everything {
            self.root = watch.add(store.all.path());
            stale.extend(self.tasks.iter().filter(|(_, row)| !row.is_finished()).map(|(id, _)| id));
        }
        if everything || self.root.is_some_and(|root| events.contains(&root)) {
            let present: BTreeSet<_> = store.all.ids()?.into_iter().collect();
            stale.extend(present.symmetric_difference(&self.tasks.keys().copied().collect()));
        }

        let mut changes = Changes::default();
        stale.into_iter().for_each(|id| self.read(store, watch, id, &mut changes));
        self.undelivered = (!self.begun || !changes.is_empty()).then_some(changes);
        self.begun = true;
        Ok(())
    }

    fn read(&mut self, store: &Store, watch: &OffThread<Watch>, id: TaskId, changes: &mut Changes) {
        let known = self.tasks.remove(&id);
        let was_known = known.is_some();
        let mut row = known.unwrap_or_default();
        let status = store.with_task(id, |task| {
            if row.watched.is_none() && !task.is_finished()? {
                row.watched = watch.add(task.dir.path());
            }
            task.status()
        });
        let gone = matches!(status, Err(Error::NotFound(_)));
        match status {
            Ok(status) if row.status.as_ref() == Some(&status) => {}
            Ok(status) => changes.tasks.push(row.status.insert(status).clone()),
            Err(_) if gone => changes.removed.extend(was_known.then_some(id)),
            Err(error) if row.status.take().is_some() || !was_known => {
                changes.unreadable.push((id, error));
            }
            Err(_) => {}
        }
        if let (true, Some(watch_id)) = (gone || row.is_finished(), row.watched) {
            watch.remove(watch_id);
            row.watched = None;
        }
        if !gone {
            self.tasks.insert(id, row);
        }
    }
}
