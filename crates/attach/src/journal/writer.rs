//! Appending to a journal, which only the holder of the attach lock does.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use exeunt_detached::report;
use exeunt_sys::failpoint::reach;
use exeunt_sys::fs::private_file;

use super::Entry;
use crate::Event;
use crate::limits::JOURNAL_BYTES;

/// Room enough for the line that says that the journal is full.
const LAST_LINE_BYTES: u64 = 128;

#[derive(Debug)]
pub(crate) enum Writer {
    Unopened(PathBuf),
    Open {
        file: File,
        len: u64,
    },
    /// It is full or has failed, or the task is about to finish.
    Closed,
}

impl Writer {
    /// A failure is logged once, and ends the journal for this attach. It never fails the task.
    pub(crate) fn append(&mut self, entries: &[Entry]) {
        let appended = entries.iter().try_for_each(|entry| self.try_append(entry));
        if report(appended, "write a task's journal").is_none() {
            *self = Self::Closed;
        }
    }

    fn try_append(&mut self, entry: &Entry) -> io::Result<()> {
        if let Self::Unopened(path) = self {
            *self = Self::open(path)?;
        }
        if let Self::Open { file, len } = self {
            if *len + entry.json.len() as u64 + LAST_LINE_BYTES < JOURNAL_BYTES {
                *len += write_line(file, &entry.json)?;
            } else {
                write_line(file, &Entry::one(Event::JournalFull)?.json)?;
                *self = Self::Closed;
            }
        }
        Ok(())
    }

    fn open(path: &Path) -> io::Result<Self> {
        let file = private_file().read(true).append(true).open(path)?;
        let mut len = file.metadata()?.len();
        let mut tail = vec![0; len.min(LAST_LINE_BYTES) as usize];
        file.read_exact_at(&mut tail, len.saturating_sub(LAST_LINE_BYTES))?;

        let last =
            tail.trim_ascii_end().rsplit(|&byte| byte == b'\n').next().and_then(Entry::parse);
        if last.is_some_and(|last| last.event == Event::JournalFull) {
            return Ok(Self::Closed);
        }
        // A crash tore the last line. Once ended, it is one line that readers skip.
        if tail.last().is_some_and(|&byte| byte != b'\n') {
            len += write_line(&file, "")?;
        }
        Ok(Self::Open { file, len })
    }
}

fn write_line(mut file: &File, text: &str) -> io::Result<u64> {
    reach("task-write")?;
    file.write_all(format!("{text}\n").as_bytes())?;
    reach("task-write").map(|()| text.len() as u64 + 1)
}
