//! Reading a worker's output into its log, and going on where a dead keeper stopped.

use std::io;
use std::os::fd::BorrowedFd;

use exeunt_detached::report;
use exeunt_sys::fs::StorageError;

use super::{Capture, Reader, Staging, Writer};
use crate::holder::{Field, Shared};
use crate::{Piece, Stream, failpoint};

/// Whatever it gives to its caller is in the log already, or in a gap.
#[derive(Debug)]
pub(crate) struct Intake {
    pub writer: Writer,
    /// Absent without a holder.
    staging: Option<Staging>,
    capture: Option<Capture>,
    shared: Shared,
    /// The stream of the read in progress, and where it ends.
    reading: (Stream, u64),
    /// After repeated panics, the output is only counted.
    pub only_counts: bool,
}

impl Intake {
    /// With `capture`, that many of the first bytes of stdout are also kept in a [`Capture`].
    pub(crate) fn new(
        writer: Writer,
        staging: Option<Staging>,
        capture: Option<u64>,
        shared: Shared,
    ) -> Result<Self, StorageError> {
        let capture =
            capture.map(|limit| Capture::open(writer.path(), limit, shared.clone())).transpose()?;
        Ok(Self {
            writer,
            staging,
            capture,
            shared,
            reading: (Stream::Stdout, 0),
            only_counts: false,
        })
    }

    /// Finishes the read that a dead keeper had begun.
    pub(crate) fn recover(&mut self) -> io::Result<()> {
        let Some(staging) = &self.staging else { return Ok(()) };
        let (stream, taken_to) = (staging.stream(), staging.recover()?);
        let mut staged = vec![0; staging.len()?];
        self.writer.skip_to(taken_to);
        if self.shared.get(Field::LogIncomplete) == 1 {
            self.writer.note_incomplete();
        }
        self.note_gaps();
        report(self.catch_capture_up(stream), "capture a worker's stdout");
        self.store(stream, &mut staged)
    }

    /// Does what `read` would, and logs the bytes.
    pub(crate) fn read(
        &mut self,
        stream: Stream,
        source: BorrowedFd<'_>,
        buffer: &mut [u8],
    ) -> io::Result<usize> {
        let len = match self.staging.as_mut().map(|it| it.fill(stream, source, buffer.len())) {
            // Some kernels and sandboxes cannot splice from a terminal.
            Some(Err(error)) if error.kind() == io::ErrorKind::InvalidInput => {
                self.staging = None;
                return self.read(stream, source, buffer);
            }
            Some(filled) => filled?,
            None => rustix::io::read(source, &mut *buffer)?,
        };
        self.reading = (stream, self.writer.end() + len as u64);
        if self.only_counts {
            self.lose_read();
        } else if len > 0 {
            failpoint::reach("pump");
            self.store(stream, &mut buffer[..len])?;
        }
        Ok(len)
    }

    /// Makes a gap of what the log lacks of the read in progress, which may be what caused a panic.
    pub(crate) fn lose_read(&mut self) {
        let (stream, end) = self.reading;
        if let Some(staging) = &self.staging {
            report(
                staging.len().and_then(|len| staging.take(&mut vec![0; len], end)),
                "drop output",
            );
        }
        self.writer.skip_to(end);
        self.note_gaps();
        if let Some(capture) = self.capture.as_mut().filter(|capture| capture.end() < end) {
            capture.skip(stream, end - capture.end());
        }
    }

    /// Ends the capture, if there is one, and gives the length of stdout so far.
    pub(crate) fn finish_capture(&mut self) -> Option<u64> {
        self.capture.take().map(Capture::finish)
    }

    /// With staging, the bytes are there, and are put in `bytes`.
    fn store(&mut self, stream: Stream, bytes: &mut [u8]) -> io::Result<()> {
        let (end, mut moved) = (self.writer.end() + bytes.len() as u64, 0);
        if let Some(staging) = self.staging.as_ref().filter(|_| !bytes.is_empty()) {
            moved = self.writer.append_with(stream, |file, at| staging.move_to(file, at, bytes))?;
            failpoint::reach("logged");
            if moved < bytes.len() {
                staging.take(&mut bytes[moved..], end)?;
            }
        }
        if moved < bytes.len() {
            self.writer.append(stream, &bytes[moved..]);
            self.note_gaps();
        }
        if let Some(capture) = &mut self.capture {
            capture.append(stream, bytes);
        }
        Ok(())
    }

    fn note_gaps(&self) {
        if self.writer.is_incomplete() {
            self.shared.set(Field::LogIncomplete, 1);
        }
    }

    /// A capture is at most one read behind, and that was of `stream`.
    fn catch_capture_up(&mut self, stream: Stream) -> Result<(), StorageError> {
        let Some(capture) = &mut self.capture else { return Ok(()) };
        let mut reader = Reader::open_whole(self.writer.path(), capture.end())?;
        while let Some(piece) = reader.next(self.writer.end())? {
            match piece {
                Piece::Output { bytes, .. } => capture.append(stream, &bytes),
                Piece::Gap { range, .. } => capture.skip(stream, range.end - range.start),
            }
        }
        Ok(())
    }
}
