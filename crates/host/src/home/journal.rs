//! The host's events: lines of JSON that any process appends. Nobody waits for a lock, since its
//! holder could be a client that is suspended.
//!
//! Each exit is read exactly once, whoever races or crashes:
//! 1. A worker's socket file stays for as long as its exit is not known to be in the journal.
//! 2. Before it appends, a writer *settles* the exits at the end: it syncs them and removes their
//!    socket files. Its line says up to where it did so, and the next writer goes on from there.
//! 3. Whoever then still finds a receipt beside a socket file appends the exit.
//! 4. Several may do so at once. Each line but the first has another between where its writer had
//!    settled and itself, and readers skip it.

mod segment;

use std::path::Path;
use std::time::Duration;

use exeunt_detached::{ignore, report};
use exeunt_exit_evidence::{Ending, Incarnation, StorageError, WorkerId};

use self::segment::{Segment, StoredEvent};
use super::Home;
use crate::segments::Segments;
use crate::{Change, Cursor, Entry, Event, HostError};

/// With the one being written, the newest 8 MiB or so are held: about 50,000 events.
const SEGMENTS: usize = 9;

/// Appends are not atomic on NFS. So on a shared disk a writer waits for a lock, at most this long.
const LOCK_TIMEOUT: Duration = Duration::from_millis(250);

impl Home {
    pub(crate) fn journal_dir(&self) -> &Path {
        self.0.events.path()
    }

    /// Appends an event other than an exit. A failure is logged, and holds nothing up.
    pub(crate) fn publish(&self, id: &WorkerId, change: Change) {
        report(self.append_if(id, &change, || true), "note an event");
    }

    pub(crate) fn is_unannounced(&self, run: Incarnation) -> bool {
        self.socket(run).exists()
    }

    /// The runs whose exits, past or to come, are not yet among the events.
    pub(super) fn unannounced(&self) -> Result<Vec<Incarnation>, StorageError> {
        Ok(self.0.live.names()?.iter().flat_map(|name| name.parse()).collect())
    }

    /// Appends the exit, unless somebody has.
    pub(super) fn announce(&self, id: &WorkerId, ending: Ending) -> Result<(), StorageError> {
        self.append_if(id, &Change::Exited(ending), || self.is_unannounced(id.incarnation()))
    }

    /// Does step 2 now, rather than leave it to the next event.
    pub(crate) fn settle_journal(&self) -> Result<(), StorageError> {
        self.settled_tail().map(drop)
    }

    pub(crate) fn remove_socket(&self, run: Incarnation) -> Result<(), StorageError> {
        self.0.live.remove(&format!("{run}.agent"))?;
        self.0.live.remove(&run.to_string())
    }

    /// A batch of the events that follow `after`, or begin with the oldest. It is empty at the end.
    ///
    /// The listing comes before the read, so a segment that was seen to have a successor was whole
    /// when it was read.
    pub(crate) fn events(&self, after: Option<Cursor>) -> Result<Vec<Event>, HostError> {
        let (host, segments) = (self.identity()?, self.journal());
        let starts = segments.starts()?;
        let mut offset = after.map_or(starts.first().copied().unwrap_or(0), |after| after.offset);
        if after.is_some_and(|after| after.host != host) || offset > segments.end()? {
            return Err(HostError::ForeignCursor);
        }
        let event = |(offset, entry)| Event::new(Cursor { host, offset }, entry);
        loop {
            let (before, later) = starts.split_at(starts.partition_point(|&start| start <= offset));
            let segment =
                before.last().map(|&start| Segment::read(&segments, start)).transpose()?;
            let (entries, end) = match segment.flatten() {
                Some(segment) => segment.batch(offset)?,
                None => (Vec::new(), offset),
            };
            if !entries.is_empty() {
                // Sync the socket files, so that a reported start gets its exit even after a power
                // cut.
                if entries.iter().flat_map(|(_, it)| it).any(|it| it.change == Change::Started) {
                    self.0.live.sync()?;
                }
                return Ok(entries.into_iter().map(event).collect());
            } else if end == offset {
                return Ok(Vec::from_iter(later.first().map(|&next| event((next, None)))));
            }
            offset = end;
        }
    }

    fn journal(&self) -> Segments {
        Segments::new(self.journal_dir(), "jsonl")
    }

    fn append_if(
        &self,
        id: &WorkerId,
        change: &Change,
        is_due: impl Fn() -> bool,
    ) -> Result<(), StorageError> {
        let mut held_lock = None;
        if !self.store().is_on_local_disk() {
            let locked = self.0.events.lock_within("lock", LOCK_TIMEOUT);
            ignore(locked.map(|lock| held_lock = Some(lock)), "its holder may be suspended");
        }
        loop {
            let (tail, settled) = self.settled_tail()?;
            let entry = Entry::now(id.clone(), change.clone());
            // Another writer may close the segment first, and then the line does not count.
            if !is_due() || tail.append(&StoredEvent { entry, settled: Some(settled) })? {
                return Ok(());
            }
        }
    }

    /// The segment to append to, and the position in it before which every exit is settled.
    fn settled_tail(&self) -> Result<(Segment, u64), StorageError> {
        let segments = self.journal();
        loop {
            let last = segments.starts()?.last().copied().unwrap_or(0);
            let tail = Segment::write(&segments, last)?;
            let (mut exits, end) = tail.unsettled_exits()?;
            exits.retain(|&run| self.is_unannounced(run));
            let successor = Segment::is_closed_by(end).then_some(last + end);
            if !exits.is_empty() || successor.is_some() {
                tail.sync()?;
            }
            exits.into_iter().try_for_each(|run| self.remove_socket(run))?;
            // A segment that has expired since the listing was made anew just now, and is not the last.
            if end == 0 && segments.starts()?.last() != Some(&last) {
                continue;
            }
            let Some(successor) = successor else { return Ok((tail, end)) };
            segments.create(successor)?;
            self.0.events.sync()?;
            for &expired in segments.starts()?.iter().rev().skip(SEGMENTS) {
                segments.remove(expired)?;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;
    use crate::Limits;

    fn home() -> (tempfile::TempDir, Home) {
        let dir = tempfile::tempdir().unwrap();
        let home = Home::open(dir.path(), Limits::default()).unwrap();
        (dir, home)
    }

    /// Its name is long, so that few events fill a segment.
    fn mint() -> WorkerId {
        WorkerId::new("w".repeat(128).parse().unwrap(), Incarnation::mint().unwrap())
    }

    fn read_all(home: &Home) -> Vec<Entry> {
        let (mut entries, mut after) = (Vec::new(), None);
        while let batch @ [.., last] = &home.events(after).unwrap()[..] {
            after = Some(last.cursor);
            entries.extend(batch.iter().map(|event| event.entry.clone().expect("a gap")));
        }
        entries
    }

    #[test]
    fn racing_writers_lose_and_repeat_nothing_across_a_rotation() {
        let (_dir, home) = home();
        let ids = [(); 20].map(|()| mint());
        ids.iter().for_each(|id| std::fs::write(home.socket(id.incarnation()), "").unwrap());
        let write = || {
            for id in &ids {
                (0..60).for_each(|_| home.publish(id, Change::Started));
                home.announce(id, Ending::Code(0)).unwrap();
            }
        };
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(write))));

        let entries = read_all(&home);
        let exits = entries.iter().filter(|entry| entry.change != Change::Started);
        assert_eq!(Vec::from_iter(exits.map(|entry| entry.id.clone())), ids);
        assert_eq!((entries.len(), home.journal().starts().unwrap().len()), (4820, 2));
    }

    #[test]
    fn a_writer_that_was_suspended_across_a_rotation_learns_that_its_line_is_void() {
        let (_dir, home) = home();
        let ((tail, settled), id) = (home.settled_tail().unwrap(), mint());
        (0..4500).for_each(|_| home.publish(&id, Change::Started));

        let entry = Entry::now(id, Change::Removed);
        assert!(!tail.append(&StoredEvent { entry, settled: Some(settled) }).unwrap());
        assert_eq!(read_all(&home).len(), 4500);
    }
}
