//! Writes a log.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::mem;
use std::os::unix::fs::FileExt;
use std::path::Path;

use exeunt_detached::{ignore, report};
use exeunt_screen::Size;
use exeunt_sys::fs::{PrivateDir, StorageError};

use super::{HEADER, Header, OPEN, OUTPUT, SWITCHES, terminal};
use crate::segments::Segments;
use crate::{Stream, os, stored};

/// A log is dropped in this many parts, so the disk holds at most one part more than the limit.
const PARTS: u64 = 8;
/// A smaller file would take no less of the disk.
const SMALLEST_SEGMENT: u64 = 4096;
/// Each failed write ends a segment. Past this many, the oldest goes whatever the limit.
const MAX_SEGMENTS: usize = 64;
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
    incomplete: bool,
    is_terminal: bool,
    /// The verdict has been given.
    is_late: bool,
    /// After the verdict, where the current segment starts and which stream it has come to. No file
    /// is kept open then, or removing the log would not free its space.
    closed: Option<(u64, Stream)>,
    has_late_output: bool,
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
        Ok(Self::empty(dir, limit, size.is_some()))
    }

    /// Goes on with a log that another keeper has written. One that has been removed stays so.
    pub(crate) fn resume(
        dir: &Path,
        limit: u64,
        is_terminal: bool,
        is_late: bool,
    ) -> Result<Self, StorageError> {
        let mut log = Self::empty(dir, limit, is_terminal);
        (log.starts, log.end) = (log.output.starts()?.into(), log.output.end()?);
        if let Some(&start) = log.starts.back() {
            let switches = log.dir().len_of(&log.switches.name(start))?;
            let stream = if switches / 8 % 2 == 0 { Stream::Stdout } else { Stream::Stderr };
            // A switch that the disk took only a part of has ended its segment.
            log.closed = Some((start, stream)).filter(|_| switches % 8 == 0);
        }
        // Its last keeper may not have synced what came late.
        (log.is_late, log.has_late_output) = (is_late, is_late);
        Ok(log)
    }

    fn empty(dir: &Path, limit: u64, is_terminal: bool) -> Self {
        Self {
            output: Segments::new(dir, OUTPUT),
            switches: Segments::new(dir, SWITCHES),
            limit,
            starts: VecDeque::new(),
            current: None,
            end: 0,
            incomplete: false,
            is_terminal,
            is_late: false,
            closed: None,
            has_late_output: false,
        }
    }

    pub(crate) fn exists(dir: &Path) -> bool {
        dir.join(HEADER).try_exists().unwrap_or(true)
    }

    pub(crate) fn path(&self) -> &Path {
        self.output.dir()
    }

    pub(crate) fn end(&self) -> u64 {
        self.end
    }

    pub(crate) fn is_incomplete(&self) -> bool {
        self.incomplete
    }

    pub(super) fn note_incomplete(&mut self) {
        self.incomplete = true;
    }

    /// What the disk refuses is a gap.
    pub(super) fn append(&mut self, stream: Stream, bytes: &[u8]) {
        let end = self.end + bytes.len() as u64;
        let written =
            self.write(stream, |file, at| file.write_all_at(bytes, at).map(|()| bytes.len()));
        if self.incomplete {
            ignore(written.map(drop), "the log is known to be incomplete");
        } else {
            report(written, "write a worker's log");
        }
        self.skip_to(end);
    }

    /// Has `put` write at a position in a file, and gives the length that it wrote. That is 0 if there is no file.
    pub(super) fn append_with(
        &mut self,
        stream: Stream,
        put: impl FnOnce(&File, u64) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let mut outcome = Ok(0);
        let written = self.write(stream, |file, at| {
            outcome = put(file, at);
            Ok(*outcome.as_ref().unwrap_or(&0))
        });
        ignore(written.map(drop), "the caller appends the rest, and meets the error there");
        outcome
    }

    /// Counts the bytes up to `end` as written and lost, so that readers find a gap there.
    pub(super) fn skip_to(&mut self, end: u64) {
        if end > self.end {
            let is_there = self.reopen();
            self.abandon_segment();
            (self.end, self.incomplete) = (end, true);
            if is_there {
                // An empty segment needs no block, and shows how far the log goes.
                let marked = self.begin_segment().map(|segment| self.current = Some(segment));
                ignore(marked, "the log is known to be incomplete");
            }
            self.close_if_late();
        }
    }

    /// Makes the log durable, and closes its files. Whatever follows is late.
    pub(crate) fn finish(&mut self) {
        if report(self.sync(), "sync a worker's log").is_none() {
            self.incomplete = true;
        }
        self.is_late = true;
        self.close_if_late();
    }

    /// Notes on disk that output may follow the verdict, until [`finish_late`](Self::finish_late).
    pub(crate) fn mark_open(&self) -> Result<(), StorageError> {
        self.dir().file(OPEN).map(drop)
    }

    /// Makes what was appended since [`finish`](Self::finish) durable. Says whether the log has grown.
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

    fn close_if_late(&mut self) {
        if let Some(segment) = self.current.take_if(|_| self.is_late) {
            self.closed = Some((segment.start, segment.stream));
        }
    }

    /// Says whether the log is still there.
    fn reopen(&mut self) -> bool {
        let is_there = !self.is_late || Self::exists(self.path());
        if let Some((start, stream)) = self.closed.take().filter(|_| is_there) {
            let file = report(self.output.overwrite(start), "open a worker's log again");
            self.current = file.map(|file| Segment { start, file, switches: None, stream });
        }
        is_there
    }

    /// Once the log has been removed, this stores nothing.
    fn write(
        &mut self,
        stream: Stream,
        put: impl FnOnce(&File, u64) -> io::Result<usize>,
    ) -> Result<usize, StorageError> {
        if !self.reopen() {
            return Ok(0);
        }
        self.has_late_output = self.is_late;
        let written = self.write_in_segment(stream, put);
        if written.is_err() {
            self.abandon_segment();
        }
        self.close_if_late();
        written
    }

    fn write_in_segment(
        &mut self,
        stream: Stream,
        put: impl FnOnce(&File, u64) -> io::Result<usize>,
    ) -> Result<usize, StorageError> {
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
        let len = put(&segment.file, self.end - segment.start);
        let (before, len) =
            (self.end, len.map_err(StorageError::of("write in", self.output.dir()))?);
        self.end += len as u64;
        // Past the limit, most output is dropped before the disk need ever see it.
        if !self.is_terminal
            && before / WRITE_BEHIND != self.end / WRITE_BEHIND
            && self.end <= self.limit
        {
            ignore(os::start_writeback(&segment.file), "the sync at the exit reports any error");
        }
        Ok(len)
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
        let file = self.output.overwrite(self.end)?;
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
        if self.end == 0 || !self.reopen() {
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
        if self.is_terminal {
            terminal::sync(self.path())?;
        }
        self.dir().sync()?;
        marked
    }
}
