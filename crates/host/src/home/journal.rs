//! The host's events: lines of JSON that any process appends under one lock.
//!
//! Each exit gets exactly one line, whoever crashes when:
//! 1. A worker's socket file stays for as long as its exit is unannounced.
//! 2. Whoever finds a receipt beside such a file appends the exit, under the lock.
//! 3. The next holder of the lock finds that exit on the last line, syncs it, and removes the file.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use exeunt_detached::report;
use exeunt_exit_evidence::{DirLock, Ending, Incarnation, StorageError, Timestamp, WorkerId};

use super::Home;
use crate::segments::Segments;
use crate::{Change, Cursor, Entry, Event, HostError, stored};

const SEGMENT: u64 = 1 << 20;
/// With the one being written, the newest 8 MiB or so are held: about 50,000 events.
const SEGMENTS: usize = 9;
/// The most that is read for one batch of events. No line comes near it.
const BATCH: usize = 256 << 10;

/// The last segment, locked, and ending in a whole line.
struct Tail {
    _lock: DirLock,
    start: u64,
    len: u64,
    file: File,
}

impl Home {
    pub(crate) fn journal_dir(&self) -> &Path {
        self.0.events.path()
    }

    /// Appends an event other than an exit. A failure is logged, and holds nothing up.
    pub(crate) fn publish(&self, id: &WorkerId, change: Change) {
        report(self.tail().and_then(|tail| self.append(tail, id, change)), "note an event");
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
        if self.is_unannounced(id.incarnation()) {
            let tail = self.tail()?;
            if self.is_unannounced(id.incarnation()) {
                return self.append(tail, id, Change::Exited(ending));
            }
        }
        Ok(())
    }

    /// Does step 3 now, rather than leave it to the next event.
    pub(crate) fn settle_journal(&self) -> Result<(), StorageError> {
        self.tail().map(drop)
    }

    pub(crate) fn remove_socket(&self, run: Incarnation) -> Result<(), StorageError> {
        self.0.live.remove(&format!("{run}.agent"))?;
        self.0.live.remove(&run.to_string())
    }

    /// A batch of the events that follow `after`, or begin with the oldest. It is empty at the end.
    ///
    /// It takes no lock, or a reader that is suspended could hold up every keeper. The listing comes
    /// before the read, so a segment that was seen to have a successor was whole when it was read.
    pub(crate) fn events(&self, after: Option<Cursor>) -> Result<Vec<Event>, HostError> {
        let (host, segments) = (self.identity()?, self.journal());
        let starts = segments.starts()?;
        let mut offset = after.map_or(starts.first().copied().unwrap_or(0), |after| after.offset);
        if after.is_some_and(|after| after.host != host) || offset > segments.end()? {
            return Err(HostError::ForeignCursor);
        }
        let (before, later) = starts.split_at(starts.partition_point(|&start| start <= offset));

        let mut batch = vec![0; BATCH];
        let mut len = 0;
        if let Some(&start) = before.last()
            && let Some(file) = segments.open(start)?
        {
            // What is handed out must not be lost to a power cut, or its cursor would be used again.
            let read = file.read_at(&mut batch, offset - start);
            let read = read.and_then(|len| file.sync_data().map(|()| len));
            len = read.map_err(StorageError::of("read", &segments.path(start)))?;
        }
        let lines = batch[..len].split_inclusive(|&byte| byte == b'\n');
        let mut events = Vec::new();
        for line in lines.filter(|line| line.ends_with(b"\n") || line.len() == BATCH) {
            offset += line.len() as u64;
            let entry = report(stored::decode(line), "read an event");
            events.push(Event { cursor: Cursor { host, offset }, entry });
        }
        if let (true, Some(&offset)) = (events.is_empty(), later.first()) {
            events.push(Event { cursor: Cursor { host, offset }, entry: None });
        }
        Ok(events)
    }

    fn journal(&self) -> Segments {
        Segments::new(self.journal_dir(), "jsonl")
    }

    fn tail(&self) -> Result<Tail, StorageError> {
        let (lock, segments) = (self.0.events.lock("lock")?, self.journal());
        let start = segments.starts()?.last().copied().unwrap_or(0);
        let (file, path) = (segments.create(start)?, segments.path(start));
        let (len, last) = mend(&file).map_err(StorageError::of("read", &path))?;
        if let Ok(Entry { id, change: Change::Exited(_), .. }) = stored::decode(&last)
            && self.is_unannounced(id.incarnation())
        {
            file.sync_data().map_err(StorageError::of("sync", &path))?;
            self.remove_socket(id.incarnation())?;
        }
        Ok(Tail { _lock: lock, start, len, file })
    }

    fn append(&self, mut tail: Tail, id: &WorkerId, change: Change) -> Result<(), StorageError> {
        let segments = self.journal();
        if tail.len >= SEGMENT {
            segments.sync(tail.start)?;
            tail.start += tail.len;
            tail.file = segments.create(tail.start)?;
            self.0.events.sync()?;
            for &expired in segments.starts()?.iter().rev().skip(SEGMENTS) {
                segments.remove(expired)?;
            }
        }
        let line = stored::encode(&Entry { id: id.clone(), at: Timestamp::now(), change });
        let written = line.and_then(|line| tail.file.write_all(&line));
        written.map_err(StorageError::of("write", &segments.path(tail.start)))
    }
}

/// Cuts off what a crash or a full disk left of a line. Gives the new length and the last line.
fn mend(file: &File) -> io::Result<(u64, Vec<u8>)> {
    let len = file.metadata()?.len();
    let mut window = 512;
    loop {
        let from = len.saturating_sub(window);
        let mut bytes = vec![0; (len - from) as usize];
        file.read_exact_at(&mut bytes, from)?;
        let mut ends = memchr::memrchr_iter(b'\n', &bytes).map(|at| at + 1);
        let (end, begin) = (ends.next().unwrap_or(0), ends.next());
        if begin.is_some() || from == 0 {
            let whole = from + end as u64;
            if whole < len {
                file.set_len(whole)?;
            }
            return Ok((whole, bytes[begin.unwrap_or(0)..end].to_vec()));
        }
        window *= 8;
    }
}
