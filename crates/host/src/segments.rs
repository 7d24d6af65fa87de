//! An endless stream of bytes kept as files, each named by the offset of its first byte.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use exeunt_sys::fs::{StorageError, private_file, unless_missing};

#[derive(Debug, Clone)]
pub(crate) struct Segments {
    dir: PathBuf,
    extension: &'static str,
}

impl Segments {
    pub(crate) fn new(dir: &Path, extension: &'static str) -> Self {
        Self { dir: dir.to_owned(), extension }
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    pub(crate) fn name(&self, start: u64) -> String {
        format!("{start:020}.{}", self.extension)
    }

    pub(crate) fn path(&self, start: u64) -> PathBuf {
        self.dir.join(self.name(start))
    }

    /// Where each segment starts, in order. A directory that is gone has none.
    pub(crate) fn starts(&self) -> Result<Vec<u64>, StorageError> {
        // Only a name that `path` would give counts, and only an offset to which a length can be added.
        let start = |name: &str| {
            let digits = name.strip_suffix(self.extension)?.strip_suffix('.')?;
            let start = u64::try_from(digits.parse::<i64>().ok()?).ok()?;
            (digits.len() == 20 && digits.starts_with('0')).then_some(start)
        };
        let list = || {
            let mut starts: Vec<u64> = Vec::new();
            for entry in unless_missing(fs::read_dir(&self.dir))?.into_iter().flatten() {
                starts.extend(entry?.file_name().to_str().and_then(start));
            }
            starts.sort_unstable();
            Ok(starts)
        };
        list().map_err(StorageError::of("list", &self.dir))
    }

    /// The offset just past the last byte.
    pub(crate) fn end(&self) -> Result<u64, StorageError> {
        // The segment that was listed as the last may be dropped before it is measured.
        while let Some(&last) = self.starts()?.last() {
            let path = self.path(last);
            let found = unless_missing(fs::symlink_metadata(&path));
            if let Some(found) = found.map_err(StorageError::of("read", &path))? {
                return Ok(last + found.len());
            }
        }
        Ok(0)
    }

    pub(crate) fn open(&self, start: u64) -> Result<Option<File>, StorageError> {
        let path = self.path(start);
        unless_missing(File::open(&path)).map_err(StorageError::of("read", &path))
    }

    /// Opens a segment for appending and reading, first making it if need be.
    pub(crate) fn create(&self, start: u64) -> Result<File, StorageError> {
        let path = self.path(start);
        private_file().read(true).append(true).open(&path).map_err(StorageError::of("write", &path))
    }

    /// As [`create`](Self::create), for writes at a position. `splice` refuses a file that is appended to.
    pub(crate) fn overwrite(&self, start: u64) -> Result<File, StorageError> {
        let path = self.path(start);
        private_file().read(true).open(&path).map_err(StorageError::of("write", &path))
    }

    pub(crate) fn sync(&self, start: u64) -> Result<(), StorageError> {
        let synced = self.open(start)?.map_or(Ok(()), |file| file.sync_data());
        synced.map_err(StorageError::of("sync", &self.path(start)))
    }

    pub(crate) fn remove(&self, start: u64) -> Result<(), StorageError> {
        let path = self.path(start);
        unless_missing(fs::remove_file(&path)).map(drop).map_err(StorageError::of("remove", &path))
    }
}
