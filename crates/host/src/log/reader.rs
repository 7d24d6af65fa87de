//! Reads a log. It takes no lock, and works while the keeper writes and trims.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use exeunt_detached::report;
use exeunt_exit_evidence::StorageError;

use super::{HEADER, Header, OUTPUT, SWITCHES};
use crate::segments::Segments;
use crate::{Piece, Stream, stored};

/// The most bytes in one piece.
const PIECE: u64 = 256 << 10;

#[derive(Debug)]
pub(crate) struct Reader {
    output: Segments,
    switches: Segments,
    limit: u64,
    /// The disk holds somewhat more than the limit. What lies before this counts as dropped.
    floor: u64,
    position: u64,
    current: Option<Segment>,
}

#[derive(Debug)]
struct Segment {
    start: u64,
    file: File,
    switches_file: Option<File>,
    switches: Vec<u8>,
}

impl Reader {
    /// Opens the log at offset 0, and says where it ends now. A log that is gone is empty.
    pub(crate) fn open(dir: &Path) -> Result<(Self, u64), StorageError> {
        let (output, switches) = (Segments::new(dir, OUTPUT), Segments::new(dir, SWITCHES));
        let end = output.end()?;
        let header: Option<Header> = match stored::read(dir, HEADER) {
            Err(newer) if newer.cause().kind() == io::ErrorKind::Unsupported => return Err(newer),
            // A power cut can empty the header, and the output is no less true for that.
            header => report(header, "read a log's header").flatten(),
        };
        let limit = header.map_or(u64::MAX, |header| header.limit);
        let floor = end.saturating_sub(limit);
        Ok((Self { output, switches, limit, floor, position: 0, current: None }, end))
    }

    /// Opens it at `position`, and also reads what the disk still has from before the limit.
    pub(crate) fn open_whole(dir: &Path, position: u64) -> Result<Self, StorageError> {
        Self::open(dir).map(|(reader, _)| Self { floor: 0, position, ..reader })
    }

    /// Where the files end now.
    pub(crate) fn held(&self) -> Result<u64, StorageError> {
        self.output.end()
    }

    /// Whether the limit had not dropped that offset when it was opened.
    pub(crate) fn keeps(&self, offset: u64) -> bool {
        offset >= self.floor
    }

    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    pub(crate) fn seek(&mut self, position: u64) {
        self.position = position;
        self.current = None;
    }

    /// The next piece below `end`, which is an offset that the writer is known to have reached.
    pub(crate) fn next(&mut self, end: u64) -> Result<Option<Piece>, StorageError> {
        if self.position >= end {
            return Ok(None);
        }
        let mut resumes = self.floor;
        if self.position >= self.floor {
            if let Some(piece) = self.read_current(end)? {
                return Ok(Some(piece));
            }
            let starts = self.output.starts()?;
            let (before, after) =
                starts.split_at(starts.partition_point(|&at| at <= self.position));
            // A listing can miss a file that is made meanwhile, so the likeliest name is tried too.
            for start in before.last().copied().into_iter().chain([self.position]) {
                self.current = self.open_segment(start)?;
                if let Some(piece) = self.read_current(end)? {
                    return Ok(Some(piece));
                }
            }
            resumes = after.first().copied().unwrap_or(end);
        }
        let range = self.position..resumes.min(end);
        // The keeper may have written and trimmed since the floor was measured.
        let past_limit =
            range.end <= self.floor || range.end <= self.held()?.saturating_sub(self.limit);
        self.seek(range.end);
        Ok(Some(Piece::Gap { range, past_limit }))
    }

    /// Moves on to the start of the last `lines` lines below `end`, if that lies ahead.
    pub(crate) fn skip_to_tail(
        &mut self,
        lines: u64,
        only: Option<Stream>,
        end: u64,
    ) -> Result<(), StorageError> {
        let earliest = self.position;
        let mut window = PIECE;
        loop {
            let from = end.saturating_sub(window).max(earliest);
            let mut found = 0;
            self.each_line_start(from..end, only, |_| found += 1)?;
            if found > lines {
                let (mut left, mut tail) = (found, end);
                self.each_line_start(from..end, only, |start| {
                    tail = if left == lines { start } else { tail };
                    left = left.saturating_sub(1);
                })?;
                self.seek(tail);
                return Ok(());
            }
            if from == earliest {
                self.seek(earliest);
                return Ok(());
            }
            window = window.saturating_mul(4);
        }
    }

    /// The first byte that is read counts as the start of a line. A line that follows a gap may have
    /// begun in it, so the gap counts as part of that line.
    fn each_line_start(
        &mut self,
        range: std::ops::Range<u64>,
        only: Option<Stream>,
        mut found: impl FnMut(u64),
    ) -> Result<(), StorageError> {
        self.seek(range.start);
        let (mut at_start, mut gap_start) = (true, None);
        while let Some(piece) = self.next(range.end)? {
            match piece {
                Piece::Gap { range, .. } => gap_start = gap_start.or(Some(range.start)),
                Piece::Output { offset, stream, bytes } => {
                    if only.is_none_or(|only| only == stream)
                        && let Some((&last, rest)) = bytes.split_last()
                    {
                        let first = at_start.then_some(gap_start.take().unwrap_or(offset));
                        let later =
                            memchr::memchr_iter(b'\n', rest).map(|at| offset + at as u64 + 1);
                        first.into_iter().chain(later).for_each(&mut found);
                        at_start = last == b'\n';
                    }
                }
            }
        }
        Ok(())
    }

    fn open_segment(&self, start: u64) -> Result<Option<Segment>, StorageError> {
        let switches_file = self.switches.open(start)?;
        let file = self.output.open(start)?;
        Ok(file.map(|file| Segment { start, file, switches_file, switches: Vec::new() }))
    }

    fn read_current(&mut self, end: u64) -> Result<Option<Piece>, StorageError> {
        let (Some(segment), offset) = (&mut self.current, self.position) else { return Ok(None) };
        let failed = || StorageError::of("read in", self.output.dir());
        if segment.switches_file.is_none() {
            segment.switches_file = self.switches.open(segment.start)?;
            // The keeper may have made the switches file and dropped the segment since we last
            // looked.
            if segment.switches_file.is_none() && !self.output.path(segment.start).exists() {
                return Ok(None);
            }
        }
        if let Some(file) = &mut segment.switches_file {
            file.read_to_end(&mut segment.switches).map_err(failed())?;
        }
        let (switches, _) = segment.switches.as_chunks();
        let passed = switches.partition_point(|&switch| u64::from_le_bytes(switch) <= offset);
        let stream = if passed % 2 == 0 { Stream::Stdout } else { Stream::Stderr };
        let until = switches.get(passed).map_or(end, |&switch| u64::from_le_bytes(switch).min(end));

        let mut bytes = vec![0; until.saturating_sub(offset).min(PIECE) as usize];
        let len = segment.file.read_at(&mut bytes, offset - segment.start).map_err(failed())?;
        bytes.truncate(len);
        self.position += len as u64;
        Ok((len > 0).then_some(Piece::Output { offset, stream, bytes }))
    }
}
