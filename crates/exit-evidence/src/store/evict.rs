//! Eviction: removing the receipts that are past the limits. It never writes a receipt.

use std::collections::HashSet;

use exeunt_detached::report;

use super::{SPARE, Store, order::Cursors};
use crate::{Detail, DirLock, Incarnation, Reason, Record, StorageError, WorkerId};

/// What came of trying to evict the receipt of one entry.
enum Attempt<D> {
    Evicted(Box<Record<D>>),
    /// It had been released already.
    Gone,
    /// The entry or its record is damaged or not evictable, and does not count against the limit.
    Unusable,
    /// The host is not ready, so it stays at the head of its queue.
    Deferred,
}

impl<D: Detail> Store<D> {
    /// Evicts the exits that are past the [`Limits`](crate::Limits), in the order in which they were
    /// observed, and returns their records so that the host can delete what it keeps beside them. Call it
    /// after each exit. Its cost does not grow with the store, except the weekly [sweep](Self::sweep).
    pub fn tidy(&self) -> Result<Vec<Record<D>>, StorageError> {
        report(self.sweep(), "sweep the store");
        self.tidy_if(|_| true)
    }

    /// The eviction of [`tidy`](Self::tidy) without its sweep, for a host that has something to do
    /// while a receipt still exists.
    ///
    /// `is_ready` is called just before each eviction. If it says no, that receipt and those after it
    /// stay until a later call. So does everything while another process is evicting.
    pub fn tidy_if(
        &self,
        mut is_ready: impl FnMut(&Record<D>) -> bool,
    ) -> Result<Vec<Record<D>>, StorageError> {
        let mut evicted = Vec::new();
        match self.evict(&mut is_ready, &mut evicted) {
            Err(error) if evicted.is_empty() => return Err(error),
            // The caller must still get the records that were evicted.
            rest => report(rest, "evict old receipts"),
        };
        Ok(evicted)
    }

    /// Notes that whoever started the worker has been given its exit, so that the receipt may go before
    /// older ones that nobody has read. It does nothing unless there is an unpinned receipt.
    pub fn mark_delivered(&self, id: &WorkerId) -> Result<(), StorageError> {
        match self.read(id.incarnation()) {
            Ok(record) if record.id == *id && record.receipt.is_some() && !record.pinned => {
                self.order.delivered().push(id.incarnation())
            }
            Ok(_) | Err(_) => Ok(()),
        }
    }

    /// How many receipts count against [`Limits::receipts`](crate::Limits::receipts).
    pub fn receipts_held(&self) -> Result<usize, StorageError> {
        Ok(self.finished()?.len())
    }

    fn evict(
        &self,
        is_ready: &mut impl FnMut(&Record<D>) -> bool,
        evicted: &mut Vec<Record<D>>,
    ) -> Result<(), StorageError> {
        let lengths =
            || Ok::<_, StorageError>((self.order.exits().len()?, self.order.delivered().len()?));
        while let Some(lock) = self.order.try_lock()? {
            let before = match self.order.progress(&lock)? {
                Some(progress) if !self.order.needs_rebuild(progress)? => progress,
                progress => self.rebuild_order(&lock, progress.is_none())?,
            };
            let ((exits, delivered), mut progress) = (lengths()?, before);

            while delivered.saturating_sub(progress.delivered) > self.limits.delivered as u64 {
                match self.try_evict(self.order.delivered().get(progress.delivered)?, is_ready)? {
                    Attempt::Evicted(record) => evicted.push(*record),
                    Attempt::Gone | Attempt::Unusable => {}
                    Attempt::Deferred => break,
                }
                progress.delivered += 1;
            }
            // At most `exits - releases` receipts are held, and at most `exits - progress.exits`. The
            // second bound keeps the newest exits even if a crash has lost some of the releases.
            while exits.saturating_sub(progress.exits.max(self.order.releases()?))
                > self.limits.receipts as u64
            {
                match self.try_evict(self.order.exits().get(progress.exits)?, is_ready)? {
                    Attempt::Evicted(record) => evicted.push(*record),
                    Attempt::Gone => {}
                    Attempt::Unusable => self.order.count_release()?,
                    Attempt::Deferred => break,
                }
                progress.exits += 1;
            }
            if progress != before {
                self.order.store(&lock, progress)?;
            }
            // A process that added an entry meanwhile found the lock taken, so we evict for it.
            drop(lock);
            if lengths()? == (exits, delivered) {
                break;
            }
        }
        Ok(())
    }

    fn try_evict(
        &self,
        entry: Option<Incarnation>,
        is_ready: &mut impl FnMut(&Record<D>) -> bool,
    ) -> Result<Attempt<D>, StorageError> {
        let record = match entry.map(|incarnation| self.read(incarnation)) {
            Some(Ok(record)) if record.receipt.is_some() && !record.pinned => record,
            Some(Err(Reason::NoRecord)) => return Ok(Attempt::Gone),
            Some(_) | None => return Ok(Attempt::Unusable),
        };
        let incarnation = record.id.incarnation();
        if !is_ready(&record) {
            return Ok(Attempt::Deferred);
        }
        if !self.turn_into_fence(incarnation, &self.fences.released(incarnation))? {
            return Ok(Attempt::Gone);
        }
        report(self.order.count_release(), "count a release");
        Ok(Attempt::Evicted(Box::new(record)))
    }

    /// Adds the receipts that a crash kept out of the queue.
    pub(super) fn repair_order(&self) -> Result<(), StorageError> {
        let Some(lock) = self.order.try_lock()? else { return Ok(()) };
        self.rebuild_order(&lock, self.order.progress(&lock)?.is_none()).map(drop)
    }

    /// Rebuilds the queue. Receipts that it lacks are ordered by their stored times. At the first
    /// build they go first, since they predate the queue; later they go last, which keeps them
    /// longer.
    fn rebuild_order(&self, lock: &DirLock, is_first: bool) -> Result<Cursors, StorageError> {
        self.order.rebuild(lock, |queued| {
            let mut missing = self.finished()?;
            let mut held = queued.to_vec();
            held.retain(|entry| missing.remove(entry));
            let seen = |run| Some((self.read(run).ok()?.receipt?.seen_at, run));
            let mut missing = Vec::from_iter(missing.into_iter().filter_map(seen));
            missing.sort_unstable();
            let at = if is_first { 0 } else { held.len() };
            held.splice(at..at, missing.into_iter().map(|(_, run)| run));
            Ok(held)
        })
    }

    /// The unpinned records that have used up their spare.
    fn finished(&self) -> Result<HashSet<Incarnation>, StorageError> {
        let files = self.unpinned.names()?;
        let mut records: HashSet<_> = files.iter().flat_map(|file| file.parse()).collect();
        for running in files.iter().filter_map(|file| file.strip_suffix(SPARE)).flat_map(str::parse)
        {
            records.remove(&running);
        }
        Ok(records)
    }
}
