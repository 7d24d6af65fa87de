//! Waking when files change.
//!
//! A user may have only a few inotify queues, so all watches share one. It needs no task of its
//! own: whichever watch is waiting reads it for all.
//!
//! Closing a queue takes about 15 ms, so nothing is watched until somebody has to wait.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{future, mem};

use exeunt_detached::ignore;
use exeunt_sys::watch::{FileEvents, Interest};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::limits::POLL;
use crate::off_thread::OffThread;

#[derive(Debug, Default)]
pub(crate) struct Watcher {
    events: OnceLock<Option<FileEvents>>,
    reading: tokio::sync::Mutex<()>,
    subscribers: Mutex<HashMap<i32, Vec<Arc<Subscriber>>>>,
}

#[derive(Debug, Default)]
struct Subscriber {
    notify: Notify,
    changed: Mutex<HashSet<i32>>,
}

impl Watcher {
    /// Reads events and wakes their subscribers, until this future is dropped.
    async fn serve(&self) {
        if let Some(Some(events)) = self.events.get() {
            let _turn_guard = self.reading.lock().await;
            loop {
                match events.next().await {
                    Ok(ids) => ids.into_iter().for_each(|id| self.wake(id)),
                    failed => break ignore(failed, "changes are polled for instead"),
                }
            }
        }
        future::pending().await
    }

    fn wake(&self, id: Option<i32>) {
        let subscribers = self.subscribers.lock();
        let wake_one = |id: &i32| {
            for subscriber in subscribers.get(id).into_iter().flatten() {
                subscriber.changed.lock().insert(*id);
                subscriber.notify.notify_one();
            }
        };
        match id {
            Some(id) => wake_one(&id),
            // Events were lost, so any path may have changed.
            None => subscribers.keys().for_each(wake_one),
        }
    }
}

/// The paths that one waiter watches. It misses no change that is made after a path is added.
#[derive(Debug)]
pub(crate) struct Watch {
    watcher: OffThread<Watcher>,
    subscriber: Arc<Subscriber>,
    ids: Mutex<HashSet<i32>>,
    deferred: Mutex<Vec<PathBuf>>,
    /// One of those could not be watched.
    is_partial: AtomicBool,
}

impl OffThread<Watch> {
    /// Returns when something may have changed. Cancel-safe.
    pub(crate) async fn changed(&self) {
        self.changed_or(POLL).await;
    }

    /// As [`changed`](Self::changed), with that pause between polls if every path is watched.
    pub(crate) async fn changed_or(&self, poll: Duration) {
        if !self.deferred.lock().is_empty() {
            let begin = self.with(|watch| {
                let paths = mem::take(&mut *watch.deferred.lock());
                if paths.iter().filter(|path| watch.add(path).is_none()).count() > 0 {
                    watch.is_partial.store(true, Relaxed);
                }
                // Whatever changed since the waiter's last look had no event.
                watch.subscriber.notify.notify_one();
                Ok(())
            });
            ignore(begin.await, "changes are polled for instead");
        }
        self.changed_within(if self.is_partial.load(Relaxed) { POLL } else { poll }).await;
    }
}

impl Watch {
    /// The paths are added by the first wait for a change.
    pub(crate) fn of(
        watcher: &OffThread<Watcher>,
        paths: impl Into<Vec<PathBuf>>,
    ) -> OffThread<Self> {
        OffThread::new(Self {
            watcher: watcher.clone(),
            subscriber: Arc::default(),
            ids: Mutex::default(),
            deferred: Mutex::new(paths.into()),
            is_partial: AtomicBool::default(),
        })
    }

    /// Has the next wait for a change add this path too.
    pub(crate) fn add_later(&self, path: PathBuf) {
        self.deferred.lock().push(path);
    }

    /// Watches a path and returns its watch id, or `None` if it must be polled. This blocks.
    pub(crate) fn add(&self, path: &Path) -> Option<i32> {
        fn or_poll<T>(result: std::io::Result<T>) -> Option<T> {
            result.map_err(|error| ignore::<(), _>(Err(error), "the path is polled instead")).ok()
        }
        let events = self.watcher.events.get_or_init(|| or_poll(FileEvents::new())).as_ref()?;
        // Under the lock, so that the last watch to leave cannot remove what this has just added.
        let mut subscribers = self.watcher.subscribers.lock();
        let interest = if path.is_dir() { Interest::Entries } else { Interest::Writes };
        let id = or_poll(events.add(path, interest))?;
        if self.ids.lock().insert(id) {
            subscribers.entry(id).or_default().push(self.subscriber.clone());
        }
        Some(id)
    }

    /// Stops watching a path. This blocks.
    pub(crate) fn remove(&self, id: i32) {
        self.ids.lock().remove(&id);
        let mut all = self.watcher.subscribers.lock();
        let subscribers = all.entry(id).or_default();
        subscribers.retain(|subscriber| !Arc::ptr_eq(subscriber, &self.subscriber));
        if let (true, Some(Some(events))) = (subscribers.is_empty(), self.watcher.events.get()) {
            all.remove(&id);
            ignore(events.remove(id), "the kernel ends the watch of a deleted path itself");
        }
    }

    /// Waits for an event, for at most `limit`. Cancel-safe.
    pub(crate) async fn changed_within(&self, limit: Duration) {
        tokio::select! {
            biased;
            () = self.subscriber.notify.notified() => {}
            () = self.watcher.serve() => {}
            () = tokio::time::sleep(limit) => {}
        }
    }

    /// The watch ids that have had events since the last call.
    pub(crate) fn take_changed(&self) -> HashSet<i32> {
        mem::take(&mut self.subscriber.changed.lock())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        for id in mem::take(self.ids.get_mut()) {
            self.remove(id);
        }
    }
}
