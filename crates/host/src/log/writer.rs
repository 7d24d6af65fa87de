//! Writes a log.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::mem;
use std::path::Path;

use exeunt_detached::{ignore, report};
use exeunt_screen::{Checkpoint, Size};
use exeunt_sys::fs::{PrivateDir, StorageError};

use super::terminal::TerminalWriter;
use super::{Capture, HEADER, Header, OPEN, OUTPUT, SWITCHES};
use crate::segments::Segments;
use crate::{Resize, Stream, os, stored};

/// A log is dropped in this many parts, so the disk holds at most one part more than the limit.
const PARTS: u64 = 8;
/// A smaller file would take no less of the disk.
const SMALLEST_SEGMENT: u64 = 4096;
/// Each failed write ends a segment. Past this many, the oldest goes whatever the limit.
const MAX_SEGMENTS: usize = 64;
/// The most that is gathered for one write.
const GATHERED: usize = 64 << 10;
/// Writeback of piped output starts after each this many bytes, so that the sync at the exit is
/// short. A terminal's buffer is too small to hide that pause from its worker.
const WRITE_BEHIND: u64 = 2 << 20;

/// Counts every byte, and stores what the disk will take. A failing disk never holds the worker up.
#[derive(Debug)]
pub(crate) struct Writer {
    output: Segments,
    switches: Segments,
    limit: u64,
    starts: VecDeque<u64>,
    /// Absent before the first byte, and after a failed write.
    current: Option<Segment>,
    end: u64,
    /// What follows `end` on stdout, and is not yet written.
    gathered: Vec<u8>,
    incomplete: bool,
    capture: Option<Capture>,
    /// After the verdict, where the current segment starts and which stream it has come to. No file
    /// is kept open then, or removing the log would not free its space.
    closed: Option<(u64, Stream)>,
    has_late_output: bool,
    terminal: TerminalWriter,
}

#[derive(Debug)]
struct Segment {
    start: u64,
    file: File,
    switches: Option<File>,
    stream: Stream,
}

impl Writer {
    pub(crate) fn create(dir: &Path, limit: u64, size: Option<Size>) -> Result<Self, StorageError> {
        stored::write(dir, HEADER, &Header { limit, size })?;
        Ok(Self {
            output: Segments::new(dir, OUTPUT),
            switches: Segments::new(dir, SWITCHES),
            limit,
            starts: VecDeque::new(),
            current: None,
            end: 0,
            gathered: Vec::new(),
            incomplete: false,
            capture: None,
            closed: None,
            has_late_output: false,
            terminal: TerminalWriter::default(),
        })
    }

    /// Goes on in the same directory, by another path to it.
    pub(crate) fn use_path(&mut self, dir: &Path) {
        (self.output, self.switches) = (Segments::new(dir, OUTPUT), Segments::new(dir, SWITCHES));
    }

    /// Copies the first `limit` bytes of stdout to a [`Capture`].
    pub(crate) fn capture_stdout(&mut self, limit: u64) -> Result<(), StorageError> {
        self.capture = Some(Capture::create(self.output.dir(), limit)?);
        Ok(())
    }

    /// Ends the capture, if there is one, and gives the length of stdout so far.
    pub(crate) fn finish_capture(&mut self) -> Option<u64> {
        self.flush();
        self.capture.take().map(Capture::finish)
    }

    pub(crate) fn end(&self) -> u64 {
        self.end + self.gathered.len() as u64
    }

    pub(crate) fn is_incomplete(&self) -> bool {
        self.incomplete
    }

    pub(crate) fn append(&mut self, stream: Stream, bytes: &[u8]) {
        self.flush();
        let before = self.end;
        self.store(stream, bytes);
        // Past the limit, most output is dropped before the disk need ever see it.
        if before / WRITE_BEHIND != self.end / WRITE_BEHIND
            && self.end <= self.limit
            && let Some(segment) = &self.current
        {
            ignore(os::start_writeback(&segment.file), "the sync at the exit reports any error");
        }
    }

    /// Appends a small piece of stdout, which readers may not find before [`flush`](Self::flush).
    pub(crate) fn gather(&mut self, bytes: &[u8]) {
        if self.gathered.len() + bytes.len() > GATHERED {
            self.flush();
        }
        // Growing by steps would leave each outgrown buffer's pages in use.
        self.gathered.reserve_exact(GATHERED.saturating_sub(self.gathered.len()));
        self.gathered.extend_from_slice(bytes);
    }

    pub(crate) fn flush(&mut self) {
        if !self.gathered.is_empty() {
            let mut gathered = mem::take(&mut self.gathered);
            self.store(Stream::Stdout, &gathered);
            gathered.clear();
            self.gathered = gathered;
        }
    }

    fn store(&mut self, stream: Stream, bytes: &[u8]) {
        // The capture goes first, so a reader who finds bytes in the log finds them there too.
        if let (Stream::Stdout, Some(capture)) = (stream, &mut self.capture) {
            capture.append(bytes);
        }
        let written = self.write(stream, bytes);
        self.end += bytes.len() as u64;
        if written.is_err() {
            self.abandon_segment();
            if mem::replace(&mut self.incomplete, true) {
                ignore(written, "the log is known to be incomplete");
            } else {
                report(written, "write a worker's log");
            }
        }
    }

    /// Notes that the terminal has that size from here on.
    pub(crate) fn resize(&mut self, size: Size) {
        let resize = Resize { offset: self.end(), size };
        report(self.terminal.resize(&self.dir(), resize), "note a terminal's size");
    }

    /// Stores what `take` gives for the present offset, if a checkpoint is due.
    pub(crate) fn checkpoint(&mut self, take: impl FnOnce(u64) -> Option<Checkpoint>) {
        if self.terminal.is_due(self.end())
            && let Some(checkpoint) = take(self.end())
        {
            self.flush();
            let stored = self.terminal.store(self.output.dir(), &checkpoint, self.limit);
            ignore(stored, "a reader begins at an earlier checkpoint");
        }
    }

    /// Counts the bytes up to `end` as written and lost, so that readers find a gap there.
    pub(crate) fn skip_to(&mut self, end: u64) {
        self.flush();
        if end > self.end {
            self.closed = None;
            // Their stream is not known, so they may have been stdout's.
            if let Some(capture) = &mut self.capture {
                capture.skip(end - self.end);
            }
            self.abandon_segment();
            (self.end, self.incomplete) = (end, true);
            // An empty segment shows how far the log goes, even if this keeper says no more.
            let marked = self.begin_segment().map(|segment| self.current = Some(segment));
            ignore(marked, "the log is known to be incomplete");
        }
    }

    /// Makes the log durable, and closes its files.
    pub(crate) fn finish(&mut self) {
        self.flush();
        if report(self.sync(), "sync a worker's log").is_none() {
            self.incomplete = true;
        }
        self.close();
    }

    /// Appends after [`finish`](Self::finish). Once the log has been removed, this stores nothing.
    pub(crate) fn append_late(&mut self, stream: Stream, bytes: &[u8]) {
        if self.reopen() {
            self.has_late_output = true;
            self.store(stream, bytes);
            if self.current.is_none() {
                // The receipt cannot say how far the log goes now, so an empty segment must.
                let marked = self.begin_segment().map(|segment| self.current = Some(segment));
                ignore(marked, "the log is known to be incomplete");
            }
            self.close();
        }
    }

    /// Notes on disk that output may follow the verdict, until [`finish_late`](Self::finish_late).
    pub(crate) fn mark_open(&self) -> Result<(), StorageError> {
        self.dir().file(OPEN).map(drop)
    }

    /// Makes what was [appended late](Self::append_late) durable. Says whether the log has grown.
    pub(crate) fn finish_late(&mut self) -> bool {
        let has_grown = mem::take(&mut self.has_late_output) && self.reopen();
        if has_grown {
            self.finish();
        }
        report(self.dir().remove(OPEN), "close a log");
        has_grown
    }

    fn dir(&self) -> PrivateDir {
        PrivateDir::at(self.output.dir())
    }

    fn close(&mut self) {
        self.closed = self.current.take().map(|segment| (segment.start, segment.stream));
    }

    /// Says whether the log is still there.
    fn reopen(&mut self) -> bool {
        let is_there = self.output.dir().join(HEADER).try_exists().unwrap_or(true);
        if let Some((start, stream)) = self.closed.take().filter(|_| is_there) {
            let file = report(self.output.create(start), "open a worker's log again");
            self.current = file.map(|file| Segment { start, file, switches: None, stream });
        }
        is_there
    }

    fn write(&mut self, stream: Stream, bytes: &[u8]) -> Result<(), StorageError> {
        let full = (self.limit / PARTS).max(SMALLEST_SEGMENT);
        let segment = match self.current.take() {
            Some(segment) if self.end - segment.start < full => segment,
            Some(_) | None => self.begin_segment()?,
        };
        let segment = self.current.insert(segment);
        // The switch of stream is written first, so that no reader sees bytes without knowing their
        // stream.
        if segment.stream != stream {
            let switches = match &mut segment.switches {
                Some(switches) => switches,
                None => segment.switches.insert(self.switches.create(segment.start)?),
            };
            let noted = switches.write_all(&self.end.to_le_bytes());
            noted.map_err(StorageError::of("write in", self.switches.dir()))?;
            segment.stream = stream;
        }
        segment.file.write_all(bytes).map_err(StorageError::of("write in", self.output.dir()))
    }

    fn begin_segment(&mut self) -> Result<Segment, StorageError> {
        let oldest_kept = self.end.saturating_sub(self.limit);
        while self.starts.get(1).is_some_and(|&next| next <= oldest_kept)
            || self.starts.len() >= MAX_SEGMENTS
        {
            if let Some(oldest) = self.starts.pop_front() {
                self.remove(oldest);
            }
        }
        let file = self.output.create(self.end)?;
        self.starts.push_back(self.end);
        Ok(Segment { start: self.end, file, switches: None, stream: Stream::Stdout })
    }

    /// Ends the segment after a failed write. Its bytes stay readable, and an empty one is removed.
    fn abandon_segment(&mut self) {
        if let Some(segment) = self.current.take()
            && segment.file.metadata().is_ok_and(|file| file.len() == 0)
        {
            self.starts.pop_back();
            self.remove(segment.start);
        }
    }

    fn remove(&self, start: u64) {
        // In this order, a reader that finds the output finds its switches too.
        report(self.output.remove(start).and_then(|()| self.switches.remove(start)), "trim a log");
    }

    fn sync(&mut self) -> Result<(), StorageError> {
        if self.end == 0 {
            return Ok(());
        }
        // An empty segment needs no block, and shows how far the lost tail went.
        let marked = match self.current {
            Some(_) => Ok(()),
            None => self.begin_segment().map(|segment| self.current = Some(segment)),
        };
        for &start in &self.starts {
            self.switches.sync(start)?;
            self.output.sync(start)?;
        }
        self.terminal.sync(&self.dir())?;
        self.dir().sync()?;
        marked
    }
}
