//! One file of the journal, to which any number of processes append at once.
//!
//! Nothing is ever cut off. The line that reaches [`SIZE`] closes the segment, and whatever lands after
//! it does not count. What a crash or a full disk left of a line is passed over.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use exeunt_detached::report;
use exeunt_exit_evidence::{Incarnation, StorageError};
use exeunt_sys::record;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::segments::Segments;
use crate::{Change, Entry};

const SIZE: u64 = 1 << 20;
/// The most that is read for one batch of events. No line comes near it.
const BATCH: u64 = 256 << 10;
/// How every line begins. Inside a JSON string its quotes would be escaped.
const LINE_START: &[u8] = br#"{"format":"#;

/// An event as it is stored.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct StoredEvent {
    #[serde(flatten)]
    pub entry: Entry,
    /// The position in the segment before which its writer had settled every exit.
    /// A line without it was appended under a lock, with all before it settled.
    pub settled: Option<u64>,
}

impl StoredEvent {
    /// Reads past any torn line that this one was appended to.
    fn decode(text: &[u8]) -> io::Result<Self> {
        Ok(record::decode(&text[last_start(text)..])?)
    }

    fn settled_before(&self, own_position: u64) -> u64 {
        self.settled.map_or(own_position, |settled| settled.min(own_position))
    }

    fn exit(&self) -> Option<Incarnation> {
        matches!(self.entry.change, Change::Exited(_)).then(|| self.entry.id.incarnation())
    }
}

/// Events, each with the offset just after it. `None` is a gap.
type Entries = Vec<(u64, Option<Entry>)>;

#[derive(Debug)]
pub(super) struct Segment {
    start: u64,
    file: File,
    path: PathBuf,
}

impl Segment {
    pub(super) fn read(segments: &Segments, start: u64) -> Result<Option<Self>, StorageError> {
        Ok(segments.open(start)?.map(|file| Self { start, file, path: segments.path(start) }))
    }

    pub(super) fn write(segments: &Segments, start: u64) -> Result<Self, StorageError> {
        Ok(Self { start, file: segments.create(start)?, path: segments.path(start) })
    }

    /// Whether a line that ends there is its segment's last.
    pub(super) fn is_closed_by(end: u64) -> bool {
        end >= SIZE
    }

    pub(super) fn sync(&self) -> Result<(), StorageError> {
        self.file.sync_data().map_err(StorageError::of("sync", &self.path))
    }

    /// Says whether the line counts.
    pub(super) fn append(&self, line: &StoredEvent) -> Result<bool, StorageError> {
        let append = || {
            let (encoded, mut file) = (record::encode(line)?, &self.file);
            // The rest of a short write could land inside another writer's line.
            if file.write(&encoded)? < encoded.len() {
                return Err(io::ErrorKind::StorageFull.into());
            }
            let end = file.stream_position()?;
            Ok(end <= SIZE || self.closed_at()? == Some(end))
        };
        append().map_err(StorageError::of("write", &self.path))
    }

    /// The exits that no writer says it has settled, and the end of the last line.
    pub(super) fn unsettled_exits(&self) -> Result<(Vec<Incarnation>, u64), StorageError> {
        let find = || {
            let (last, text) = self.last_line()?;
            let settled =
                StoredEvent::decode(&text).map_or(0, |line| line.settled_before(last.start));
            Ok((self.exits_in(settled..last.end)?, last.end))
        };
        find().map_err(StorageError::of("read", &self.path))
    }

    /// Some events from that offset of the journal on, and the offset up to which that was read.
    pub(super) fn batch(&self, offset: u64) -> Result<(Entries, u64), StorageError> {
        let read = || {
            let mut at = offset - self.start;
            let batch = self.bytes(at..self.end()?.min(at + BATCH))?;
            // What is handed out must not be lost to a power cut, or its cursor would be used again.
            self.file.sync_data()?;

            let mut entries = Vec::new();
            let lines = batch.split_inclusive(|&byte| byte == b'\n');
            for text in lines.filter(|text| text.ends_with(b"\n") || text.len() as u64 == BATCH) {
                let (begin, torn) = (at, &text[..last_start(text)]);
                at += text.len() as u64;
                if !is_torn(torn) {
                    entries.push((self.start + begin + torn.len() as u64, None));
                }
                let line = report(StoredEvent::decode(text), "read an event");
                if !line.as_ref().map_or(Ok(false), |line| self.is_repeat(line, begin))? {
                    entries.push((self.start + at, line.map(|line| line.entry)));
                }
            }
            Ok((entries, self.start + at))
        };
        read().map_err(StorageError::of("read", &self.path))
    }

    /// Whether a racing writer had appended the same exit before this line, which begins at `begin`.
    fn is_repeat(&self, line: &StoredEvent, begin: u64) -> io::Result<bool> {
        let Some(run) = line.exit() else { return Ok(false) };
        Ok(self.exits_in(line.settled_before(begin)..begin)?.contains(&run))
    }

    fn exits_in(&self, range: Range<u64>) -> io::Result<Vec<Incarnation>> {
        let bytes = self.bytes(range)?;
        let lines = bytes.split_inclusive(|&byte| byte == b'\n').flat_map(StoredEvent::decode);
        Ok(lines.filter_map(|line| line.exit()).collect())
    }

    /// The last whole line that counts, and where it lies.
    fn last_line(&self) -> io::Result<(Range<u64>, Vec<u8>)> {
        let (len, mut window) = (self.end()?, 512);
        loop {
            let from = len.saturating_sub(window);
            let bytes = self.bytes(from..len)?;
            let mut ends = memchr::memrchr_iter(b'\n', &bytes).map(|at| at + 1);
            let (end, begin) = (ends.next().unwrap_or(0), ends.next());
            if begin.is_some() || from == 0 {
                let begin = begin.unwrap_or(0);
                return Ok((from + begin as u64..from + end as u64, bytes[begin..end].to_vec()));
            }
            window *= 8;
        }
    }

    /// The end of what counts, so far.
    fn end(&self) -> io::Result<u64> {
        let len = self.file.metadata()?.len();
        Ok(if len < SIZE { len } else { self.closed_at()?.unwrap_or(len) })
    }

    /// The end of the line that reaches [`SIZE`], if that is whole.
    fn closed_at(&self) -> io::Result<Option<u64>> {
        let (mut file, mut line) = (BufReader::new(&self.file), Vec::new());
        file.seek(SeekFrom::Start(SIZE - 1))?;
        file.read_until(b'\n', &mut line)?;
        Ok(line.ends_with(b"\n").then(|| SIZE - 1 + line.len() as u64))
    }

    fn bytes(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; range.end.saturating_sub(range.start) as usize];
        self.file.read_exact_at(&mut bytes, range.start).map(|()| bytes)
    }
}

fn last_start(text: &[u8]) -> usize {
    memchr::memmem::rfind(text, LINE_START).unwrap_or(0)
}

/// Whether that is nothing, or only lines that were cut short, which their writers knew had failed.
/// Anything else is damage.
fn is_torn(text: &[u8]) -> bool {
    let last = &text[last_start(text)..];
    let parsed = serde_json::from_slice::<IgnoredAny>(last);
    last.iter().all(|&byte| byte == 0) || parsed.map_or_else(|error| error.is_eof(), |_| true)
}
