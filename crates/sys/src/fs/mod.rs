//! Private directories, atomic writes and file locks. Every call blocks.

mod lock;
mod socket;

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub use lock::{DirLock, LockKind, is_same_file};
pub use socket::SocketPath;
use tempfile::NamedTempFile;

/// The start of a [`Staged`] file's name. A crash can leave such files behind.
pub const STAGING_PREFIX: &str = ".tmp";

/// A file or directory could not be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {path:?}")]
pub struct StorageError {
    action: &'static str,
    path: PathBuf,
    #[source]
    cause: io::Error,
}

impl StorageError {
    /// For `map_err`: says what was being done, as a verb, and to which path.
    pub fn of(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self { action, path: path.to_owned(), cause }
    }

    /// The system's own error.
    pub fn cause(&self) -> &io::Error {
        &self.cause
    }

    /// The action, the path and the system's error.
    pub fn into_parts(self) -> (&'static str, PathBuf, io::Error) {
        (self.action, self.path, self.cause)
    }
}

/// A directory in which files are created with mode 0600.
#[derive(Debug, Clone)]
pub struct PrivateDir(PathBuf);

impl PrivateDir {
    /// Opens `path`, first creating it and its parents with mode 0700 if need be.
    ///
    /// It is refused if another user owns it, or if anyone may replace what is in it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, StorageError> {
        Self::open_checked(path.as_ref(), |mode| mode & 0o1002 == 0o0002)
    }

    /// Like [`open`](Self::open), and also refuses a sticky directory that anyone may add files to.
    pub fn open_strict(path: impl AsRef<Path>) -> Result<Self, StorageError> {
        Self::open_checked(path.as_ref(), |mode| mode & 0o0002 != 0)
    }

    /// Names a directory, without creating or checking it.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    fn open_checked(path: &Path, is_shared: fn(u32) -> bool) -> Result<Self, StorageError> {
        let open = || {
            let found = match unless_missing(fs::metadata(path))? {
                Some(found) => found,
                None => {
                    private_dir().recursive(true).create(path).and_then(|()| fs::metadata(path))?
                }
            };
            let refuse = |why: String| Err(io::Error::new(io::ErrorKind::PermissionDenied, why));
            if !found.is_dir() {
                Err(io::ErrorKind::NotADirectory.into())
            } else if found.uid() != rustix::process::geteuid().as_raw() {
                refuse(format!("it belongs to another user (uid {})", found.uid()))
            } else if is_shared(found.mode()) {
                refuse("any user may write to it".to_owned())
            } else {
                std::path::absolute(path)
            }
        };
        open().map(Self).map_err(StorageError::of("use the directory", path))
    }

    /// Its path, which is absolute if the directory was opened.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The path of an entry.
    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.join(name)
    }

    /// The names of the entries, in no order.
    pub fn names(&self) -> Result<Vec<String>, StorageError> {
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        fs::read_dir(&self.0)
            .and_then(|entries| entries.map(|entry| entry.map(name)).collect())
            .map_err(StorageError::of("read", &self.0))
    }

    /// Reads a file, if it is there.
    pub fn read(&self, name: &str) -> Result<Option<Vec<u8>>, StorageError> {
        let path = self.join(name);
        // Most files fit in a page, and `take` saves the system calls that ask for the size.
        let mut contents = Vec::with_capacity(4096);
        let read = File::open(&path).and_then(|it| it.take(u64::MAX).read_to_end(&mut contents));
        unless_missing(read.map(|_| contents)).map_err(StorageError::of("read", &path))
    }

    /// Opens a file for reading and writing, first creating it empty with mode 0600 if need be.
    pub fn file(&self, name: &str) -> Result<File, StorageError> {
        let path = self.join(name);
        private_file().read(true).open(&path).map_err(StorageError::of("open", &path))
    }

    /// Creates or replaces a file, atomically and durably.
    pub fn write(&self, name: &str, contents: &[u8]) -> Result<(), StorageError> {
        self.stage_durably(contents)?.publish(name)?;
        self.sync()
    }

    /// Creates a file, atomically and durably, unless it exists.
    pub fn write_new(&self, name: &str, contents: &[u8]) -> Result<(), StorageError> {
        let path = self.join(name);
        match self.stage_durably(contents)?.file.persist_noclobber(&path) {
            Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => {
                Err(StorageError::of("write", &path)(failed.error))
            }
            Ok(_) | Err(_) => self.sync(),
        }
    }

    /// Adds to the end of a file, first creating it if need be. It takes no lock and is not synced.
    pub fn append(&self, name: &str, contents: &[u8]) -> Result<File, StorageError> {
        let path = self.join(name);
        let file = private_file().append(true).open(&path);
        let written = file.and_then(|mut file| file.write_all(contents).map(|()| file));
        written.map_err(StorageError::of("write", &path))
    }

    /// The length of a file, which is 0 if it is not there.
    pub fn len_of(&self, name: &str) -> Result<u64, StorageError> {
        let path = self.join(name);
        let found = unless_missing(fs::metadata(&path)).map_err(StorageError::of("read", &path))?;
        Ok(found.map_or(0, |found| found.len()))
    }

    /// Removes a file, if it is there.
    pub fn remove(&self, name: &str) -> Result<(), StorageError> {
        let path = self.join(name);
        unless_missing(fs::remove_file(&path)).map(drop).map_err(StorageError::of("remove", &path))
    }

    /// Makes the directory's entries durable.
    pub fn sync(&self) -> Result<(), StorageError> {
        File::open(&self.0)
            .and_then(|dir| dir.sync_all())
            .map_err(StorageError::of("sync", &self.0))
    }

    /// Whether that entry exists.
    pub fn has(&self, name: &str) -> Result<bool, StorageError> {
        let path = self.join(name);
        path.try_exists().map_err(StorageError::of("read", &path))
    }

    /// Writes a temporary file, to be renamed into place by [`Staged::publish`]. It is not synced.
    pub fn stage(&self, contents: &[u8]) -> Result<Staged<'_>, StorageError> {
        // tempfile's own errors name the staging file, which is gone by the time anyone reads them.
        let create = |path: &Path| private_file().create_new(true).open(path);
        let file = tempfile::Builder::new().prefix(STAGING_PREFIX).make_in(&self.0, create);
        let file = file.and_then(|file| file.as_file().write_all(contents).map(|()| file));
        Ok(Staged { dir: self, file: file.map_err(StorageError::of("write in", &self.0))? })
    }

    /// Like [`stage`](Self::stage), and syncs the contents.
    pub fn stage_durably(&self, contents: &[u8]) -> Result<Staged<'_>, StorageError> {
        let staged = self.stage(contents)?;
        staged.file.as_file().sync_data().map_err(StorageError::of("write in", &self.0))?;
        Ok(staged)
    }
}

/// A complete file under a temporary name. Dropping it removes it.
#[derive(Debug)]
pub struct Staged<'a> {
    dir: &'a PrivateDir,
    file: NamedTempFile,
}

impl Staged<'_> {
    /// The open file.
    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    /// Renames it to `name`, replacing any file there. [`PrivateDir::sync`] makes the rename durable.
    pub fn publish(self, name: impl AsRef<Path>) -> Result<(), StorageError> {
        let path = self.dir.join(name);
        let published = self.file.persist(&path).map(drop).map_err(|failed| failed.error);
        published.map_err(StorageError::of("write", &path))
    }
}

/// Options that open a file for writing, and create it with mode 0600 if need be.
pub fn private_file() -> OpenOptions {
    File::options().write(true).create(true).truncate(false).mode(0o600).clone()
}

/// A builder of directories with mode 0700.
pub fn private_dir() -> DirBuilder {
    let mut builder = DirBuilder::new();
    builder.mode(0o700);
    builder
}

/// Turns "no such file" into `None`.
pub fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
