//! Waking when files change.
//!
//! A user may have few kernel queues for file events, so all watches share one. It needs no task of
//! its own: whichever watch is waiting reads it for all.
//!
//! Closing a queue that has had a watch takes the kernel some 15 ms, which a process pays as it exits.
//! So nothing is watched until somebody has to wait.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{future, mem};

use exeunt_detached::ignore;
use exeunt_sys::watch::{FileEvents, Interest};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::limits::POLL;
use crate::pool::OffThread;

#[derive(Debug, Default)]
pub(crate) struct Watcher {
    events: OnceLock<Option<FileEvents>>,
    reading: tokio::sync::Mutex<()>,
    bells: Mutex<HashMap<i32, Vec<Arc<Bell>>>>,
}

#[derive(Debug, Default)]
struct Bell {
    rung: Notify,
    changed: Mutex<HashSet<i32>>,
}

impl Watcher {
    /// Rings the bell of each watch that an event is for, until this is dropped.
    async fn serve(&self) {
        if let Some(Some(events)) = self.events.get() {
            let _turn_guard = self.reading.lock().await;
            loop {
                match events.next().await {
                    Ok(numbers) => numbers.into_iter().for_each(|number| self.ring(number)),
                    failed => break ignore(failed, "changes are polled for instead"),
                }
            }
        }
        future::pending().await
    }

    fn ring(&self, number: Option<i32>) {
        let ring = |(&number, bells): (&i32, &Vec<Arc<Bell>>)| {
            for bell in bells {
                bell.changed.lock().insert(number);
                bell.rung.notify_one();
            }
        };
        let bells = self.bells.lock();
        match number {
            Some(number) => bells.get_key_value(&number).into_iter().for_each(ring),
            None => bells.iter().for_each(ring),
        }
    }
}

/// Some paths, for one waiter. It misses no change that is made after a path is added.
#[derive(Debug)]
pub(crate) struct Watch {
    watcher: OffThread<Watcher>,
    bell: Arc<Bell>,
    numbers: Mutex<HashSet<i32>>,
    deferred: Mutex<Vec<PathBuf>>,
}

impl OffThread<Watch> {
    /// Returns when something may have changed. Cancel-safe.
    pub(crate) async fn changed(&self) {
        if !self.deferred.lock().is_empty() {
            let begin = self.with(|watch| {
                let paths = mem::take(&mut *watch.deferred.lock());
                for path in paths {
                    watch.add(&path);
                }
                // Whatever changed since the waiter's last look had no event.
                watch.bell.rung.notify_one();
                Ok(())
            });
            ignore(begin.await, "changes are polled for instead");
        }
        self.changed_within(POLL).await;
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
            bell: Arc::default(),
            numbers: Mutex::default(),
            deferred: Mutex::new(paths.into()),
        })
    }

    /// Gives the path's number, unless it can only be polled. This makes file calls.
    pub(crate) fn add(&self, path: &Path) -> Option<i32> {
        fn or_poll<T>(result: std::io::Result<T>) -> Option<T> {
            result.map_err(|error| ignore::<(), _>(Err(error), "the path is polled instead")).ok()
        }
        let events = self.watcher.events.get_or_init(|| or_poll(FileEvents::new())).as_ref()?;
        // Under the lock, so that the last watch to leave cannot remove what this has just added.
        let mut bells = self.watcher.bells.lock();
        let interest = if path.is_dir() { Interest::Entries } else { Interest::Writes };
        let number = or_poll(events.add(path, interest))?;
        if self.numbers.lock().insert(number) {
            bells.entry(number).or_default().push(self.bell.clone());
        }
        Some(number)
    }

    /// This makes file calls.
    pub(crate) fn remove(&self, number: i32) {
        self.numbers.lock().remove(&number);
        let mut all = self.watcher.bells.lock();
        let bells = all.entry(number).or_default();
        bells.retain(|bell| !Arc::ptr_eq(bell, &self.bell));
        if let (true, Some(Some(events))) = (bells.is_empty(), self.watcher.events.get()) {
            all.remove(&number);
            ignore(events.remove(number), "the kernel ends the watch of a deleted path itself");
        }
    }

    /// Waits for an event, and says whether one came in time. Cancel-safe.
    pub(crate) async fn changed_within(&self, limit: Duration) -> bool {
        tokio::select! {
            biased;
            () = self.bell.rung.notified() => true,
            () = self.watcher.serve() => true,
            () = tokio::time::sleep(limit) => false,
        }
    }

    /// The numbers of the paths that have had events since the last call.
    pub(crate) fn take_changed(&self) -> HashSet<i32> {
        mem::take(&mut self.bell.changed.lock())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        for number in mem::take(self.numbers.get_mut()) {
            self.remove(number);
        }
    }
}
