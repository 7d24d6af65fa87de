//! The pipe through which output goes to the log, so that none is ever only in a keeper's memory.
//!
//! The holder has both its ends. What a dead keeper left in it is the next thing that the log lacks.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;

use exeunt_detached::ignore;

use crate::holder::{Field, Shared};
use crate::{Stream, os};

#[derive(Debug)]
pub(crate) struct Staging {
    reader: OwnedFd,
    writer: OwnedFd,
    shared: Shared,
    stream: Stream,
}

impl Staging {
    /// A pipe for reads of at most `len` bytes, as its reader and its writer.
    pub(crate) fn pipe(len: usize) -> io::Result<(OwnedFd, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        // Past a total for all of a user's pipes, new ones get two pages.
        ignore(os::set_pipe_size(writer.as_fd(), len), "it works at any size");
        Ok((reader.into(), writer.into()))
    }

    pub(crate) fn new(reader: OwnedFd, writer: OwnedFd, shared: Shared) -> Self {
        let stream =
            if shared.get(Field::StagedStderr) == 1 { Stream::Stderr } else { Stream::Stdout };
        Self { reader, writer, shared, stream }
    }

    /// The stream of the last bytes that were staged.
    pub(super) fn stream(&self) -> Stream {
        self.stream
    }

    pub(super) fn len(&self) -> io::Result<usize> {
        Ok(rustix::io::ioctl_fionread(&self.reader)? as usize)
    }

    /// Reads from `source` into the pipe, which must be empty.
    pub(super) fn fill(
        &mut self,
        stream: Stream,
        source: BorrowedFd<'_>,
        most: usize,
    ) -> io::Result<usize> {
        if std::mem::replace(&mut self.stream, stream) != stream {
            self.shared.set(Field::StagedStderr, (stream == Stream::Stderr).into());
        }
        os::splice(source, self.writer.as_fd(), None, most)
    }

    /// Moves as much to the file as it takes, copies that to `buffer`, and gives its length.
    pub(super) fn move_to(&self, file: &File, at: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let moved = os::splice(self.reader.as_fd(), file.as_fd(), Some(at), buffer.len());
        // The rest is written from memory, and any error is met again there.
        let len = moved.unwrap_or(0);
        file.read_exact_at(&mut buffer[..len], at).map(|()| len)
    }

    /// Empties the pipe into `buffer`. Its bytes end at the offset `end`, and are a gap if we die before they
    /// are written.
    pub(super) fn take(&self, buffer: &mut [u8], end: u64) -> io::Result<()> {
        self.shared.set(Field::Unstaging, end);
        if !buffer.is_empty() {
            rustix::io::read(&self.reader, buffer)?;
        }
        self.shared.set(Field::Unstaged, end);
        Ok(())
    }

    /// Finishes a [`take`](Self::take) that a dead keeper had begun, and gives the end of the last one.
    pub(super) fn recover(&self) -> io::Result<u64> {
        let end = self.shared.get(Field::Unstaging);
        if end > self.shared.get(Field::Unstaged) {
            self.take(&mut vec![0; self.len()?], end)?;
        }
        Ok(end)
    }
}
