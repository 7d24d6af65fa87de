//! One log file: opened for each line, private, and bounded in size.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fmt, mem, process};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, geteuid, getrlimit};
use tracing::Level;

use super::prune::{Directory, Kind};
use super::{SinkError, line};
use crate::{BoxError, describe};

/// A file that has reached this size is rotated before the next line.
const FILE_BYTES: u64 = 256 * 1024;

/// A line was written, but old files could not be counted or removed.
#[derive(Debug, thiserror::Error)]
#[error("cannot keep the diagnostics in {} within bounds", directory.display())]
struct PruneError {
    directory: PathBuf,
    source: io::Error,
}

#[derive(Debug, Default)]
pub(super) struct LogFile {
    path: PathBuf,
    /// Absent for a file that the user named, which any number of processes may share.
    directory: Option<Directory>,
    pid: u32,
    /// Whether a line has ever been written.
    has_written: bool,
    marked_warned: bool,
    stderr_failed: bool,
    /// Lines that could not be written, and how many of those the file has a note about.
    lost: u64,
    lost_noted: u64,
}

impl LogFile {
    pub(super) fn at(path: PathBuf) -> Self {
        Self { path, pid: process::id(), ..Self::default() }
    }

    pub(super) fn in_directory(directory: PathBuf, name: &str) -> Self {
        let directory = Directory { path: directory, name: name.to_owned() };
        let file = Self::at(directory.file(process::id(), Kind::Log));
        Self { directory: Some(directory), ..file }
    }

    pub(super) fn append(&mut self, level: Level, line: &str) -> Result<(), BoxError> {
        let first = !self.has_written;
        self.write(line).map_err(|source| {
            self.lost += 1;
            self.unwritable(source)
        })?;

        let Some(directory) = &self.directory else { return Ok(()) };
        let prune_error = |source| PruneError { directory: directory.path.clone(), source };
        if level <= Level::WARN && !mem::replace(&mut self.marked_warned, true) {
            directory.mark_warned(self.pid).map_err(prune_error)?;
        }
        if first {
            directory.count_new_file().map_err(prune_error)?;
        }
        Ok(())
    }

    /// Notes in the file, once, that stderr cannot be written.
    pub(super) fn note_stderr_failure(&mut self, error: &io::Error) {
        if !self.stderr_failed {
            let note = note(format_args!("cannot write to stderr: {}", describe(error)));
            self.stderr_failed = self.write(&note).is_ok();
        }
    }

    pub(super) fn sync(&self) -> Result<(), SinkError> {
        if self.lost > 0 {
            return Err(SinkError::Lost { path: self.path.clone(), lines: self.lost });
        }
        if !self.has_written {
            return Ok(());
        }
        // Syncing a terminal or a pipe is an error.
        (self.open())
            .and_then(|(file, found)| if found.is_file() { file.sync_data() } else { Ok(()) })
            .map_err(|source| self.unwritable(source))
    }

    /// Writes `line`, after a note of any gap that comes before it.
    fn write(&mut self, line: &str) -> io::Result<()> {
        let (mut file, mut found) = self.open()?;
        let mut text = String::new();
        if found.len() >= FILE_BYTES && self.rotate(&file)? {
            (file, found) = self.open()?;
            text += &note("earlier lines are in the .old file, and any before those are gone");
        } else if self.has_written && self.directory.is_some() && found.len() == 0 {
            text += &note("this file was removed, and its earlier lines with it");
            self.marked_warned = false;
        }
        if self.lost > self.lost_noted {
            // The write that failed may have left half a line.
            text += if found.len() == 0 { "" } else { "\n" };
            text +=
                &note(format_args!("{} lines could not be written", self.lost - self.lost_noted));
        }
        text += line;

        // A write past the process's limit on file size would kill it with SIGXFSZ.
        let end = found.len() + text.len() as u64;
        if found.is_file() && getrlimit(Resource::Fsize).current.is_some_and(|limit| end > limit) {
            return Err(ErrorKind::FileTooLarge.into());
        }
        file.write_all(text.as_bytes())?;
        self.lost_noted = self.lost;
        self.has_written = true;
        Ok(())
    }

    fn open(&self) -> io::Result<(File, Metadata)> {
        let Some(directory) = &self.directory else {
            let file = open_private(&self.path, OFlags::empty())?;
            return file.metadata().map(|found| (file, found));
        };
        let file = match open_private(&self.path, OFlags::NOFOLLOW) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                // Only the first line makes parents. A process that outlives the tree it logs
                // into must not bring that tree back.
                make_private_directory(&directory.path, !self.has_written)?;
                open_private(&self.path, OFlags::NOFOLLOW)?
            }
            opened => opened?,
        };
        let found = file.metadata()?;
        if found.uid() != geteuid().as_raw() {
            return Err(io::Error::new(ErrorKind::PermissionDenied, "it belongs to another user"));
        }
        Ok((file, found))
    }

    /// Renames the full file to `.old`. Returns whether it did.
    fn rotate(&self, file: &File) -> io::Result<bool> {
        // Two processes that share the file must not both rename it, or the second would put the
        // new, short file in place of the old one. Whoever loses the lock just writes its line.
        match file.try_lock() {
            Ok(()) => {}
            Err(fs::TryLockError::WouldBlock) => return Ok(false),
            Err(fs::TryLockError::Error(error)) => return Err(error),
        }
        // The name may also be a link, such as /dev/stderr, which is not ours to rename.
        let named = fs::symlink_metadata(&self.path);
        let full = named.is_ok_and(|named| named.is_file() && named.len() >= FILE_BYTES);
        if full {
            let mut old = self.path.clone().into_os_string();
            old.push(".old");
            fs::rename(&self.path, old)?;
        }
        file.unlock().map(|()| full)
    }

    fn unwritable(&self, source: io::Error) -> SinkError {
        SinkError::Unwritable { path: self.path.clone(), source }
    }
}

/// A line about the sink itself.
fn note(text: impl fmt::Display) -> String {
    line::for_file(SystemTime::now(), Level::INFO, "sink", &text.to_string())
}

/// Opens for appending, without waiting for a pipe's reader or adopting a terminal.
pub(super) fn open_private(path: &Path, extra: OFlags) -> io::Result<File> {
    let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE | OFlags::CLOEXEC;
    let flags = flags | OFlags::NONBLOCK | OFlags::NOCTTY | extra;
    Ok(rustix::fs::open(path, flags, Mode::RUSR | Mode::WUSR)?.into())
}

fn make_private_directory(path: &Path, with_parents: bool) -> io::Result<()> {
    match DirBuilder::new().mode(0o700).recursive(with_parents).create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        made => made,
    }
}
