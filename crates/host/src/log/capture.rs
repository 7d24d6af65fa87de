//! A copy of the start of a worker's standard output, beside the log and outside its limit.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use exeunt_detached::report;
use exeunt_sys::fs::{PrivateDir, StorageError, private_file};

use crate::Stream;
use crate::holder::{Field, Shared};

const FILE: &str = "stdout";

/// Counts every byte, and stores a prefix: nothing is written past the limit or after a failure.
#[derive(Debug)]
pub(crate) struct Capture {
    file: File,
    /// How many more bytes may be written.
    room: u64,
    len: u64,
    stderr_len: u64,
    shared: Shared,
}

impl Capture {
    /// Goes on from the counts in `shared`.
    pub(super) fn open(dir: &Path, limit: u64, shared: Shared) -> Result<Self, StorageError> {
        let path = dir.join(FILE);
        let opened = private_file().open(&path).and_then(|file| Ok((file.metadata()?.len(), file)));
        let (stored, file) = opened.map_err(StorageError::of("write", &path))?;
        let (len, stderr_len) = (shared.get(Field::StdoutLen), shared.get(Field::StderrLen));
        let room = if stored < len { 0 } else { limit.saturating_sub(len) };
        Ok(Self { file, room, len, stderr_len, shared })
    }

    /// What the capture in `dir` holds, if there is one.
    pub(crate) fn read(dir: &Path) -> Result<Option<Vec<u8>>, StorageError> {
        PrivateDir::at(dir).read(FILE)
    }

    /// The offset in the log up to which it has been given the output.
    pub(super) fn end(&self) -> u64 {
        self.len + self.stderr_len
    }

    pub(super) fn append(&mut self, stream: Stream, bytes: &[u8]) {
        if stream == Stream::Stdout {
            let kept = &bytes[..self.room.min(bytes.len() as u64) as usize];
            self.room =
                match report(self.file.write_all_at(kept, self.len), "capture a worker's stdout") {
                    Some(()) => self.room - kept.len() as u64,
                    None => 0,
                };
        }
        self.count(stream, bytes.len() as u64);
    }

    /// Counts bytes that were lost before they came here.
    pub(super) fn skip(&mut self, stream: Stream, lost: u64) {
        if stream == Stream::Stdout {
            self.room = 0;
        }
        self.count(stream, lost);
    }

    fn count(&mut self, stream: Stream, more: u64) {
        let (len, field) = match stream {
            Stream::Stdout => (&mut self.len, Field::StdoutLen),
            Stream::Stderr => (&mut self.stderr_len, Field::StderrLen),
        };
        *len += more;
        self.shared.set(field, *len);
    }

    /// Syncs the file, and gives the count of all bytes, stored or not.
    pub(super) fn finish(self) -> u64 {
        if self.len > 0 {
            report(self.file.sync_data(), "sync a worker's captured stdout");
        }
        self.len
    }
}
