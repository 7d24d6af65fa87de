//! A copy of the start of a worker's standard output, beside the log and outside its limit.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use exeunt_detached::report;
use exeunt_sys::fs::{PrivateDir, StorageError, private_file};

const FILE: &str = "stdout";

/// Counts every byte, and stores a prefix: nothing is written past the limit or after a failure.
#[derive(Debug)]
pub(crate) struct Capture {
    file: File,
    /// How many more bytes may be written.
    room: u64,
    len: u64,
}

impl Capture {
    pub(crate) fn create(dir: &Path, limit: u64) -> Result<Self, StorageError> {
        let path = dir.join(FILE);
        let file = private_file().create_new(true).open(&path);
        Ok(Self { file: file.map_err(StorageError::of("write", &path))?, room: limit, len: 0 })
    }

    /// What the capture in `dir` holds, if there is one.
    pub(crate) fn read(dir: &Path) -> Result<Option<Vec<u8>>, StorageError> {
        PrivateDir::at(dir).read(FILE)
    }

    pub(super) fn append(&mut self, bytes: &[u8]) {
        let kept = &bytes[..self.room.min(bytes.len() as u64) as usize];
        self.len += bytes.len() as u64;
        self.room = match report(self.file.write_all(kept), "capture a worker's stdout") {
            Some(()) => self.room - kept.len() as u64,
            None => 0,
        };
    }

    /// Counts bytes that were lost before they came here.
    pub(super) fn skip(&mut self, lost: u64) {
        (self.len, self.room) = (self.len + lost, 0);
    }

    /// Syncs the file, and gives the count of all bytes, stored or not.
    pub(super) fn finish(self) -> u64 {
        if self.len > 0 {
            report(self.file.sync_data(), "sync a worker's captured stdout");
        }
        self.len
    }
}
