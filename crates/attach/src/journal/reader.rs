//! Replaying and following a journal.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::sync::Arc;

use exeunt_sys::fs::unless_missing;

use super::{Cursor, Entry};
use crate::off_thread::OffThread;
use crate::store::Task;
use crate::store::task::JOURNAL;
use crate::watch::Watch;
use crate::{Error, TaskId, Tasks};

/// About how much is read ahead.
const BATCH_BYTES: u64 = 256 << 10;

/// A reader of one task's journal. It executes nothing, and skips any line that a crash tore.
#[derive(Debug)]
pub struct Journal {
    tasks: Tasks,
    task: Arc<Task>,
    watch: OffThread<Watch>,
    /// After the last entry given out.
    cursor: Cursor,
    ahead: Batch,
}

#[derive(Debug, Default)]
struct Batch {
    entries: VecDeque<(Entry, Cursor)>,
    end: Cursor,
    /// Nothing will ever follow.
    is_last: bool,
}

impl Tasks {
    /// Opens the task's journal, to read what comes after `from`.
    pub async fn journal(&self, id: TaskId, from: Cursor) -> Result<Journal, Error> {
        let task = self.on_store(move |store| store.task(id)).await?;
        let paths = [task.dir.path().to_owned(), task.dir.join(JOURNAL)];
        let watch = Watch::of(&self.watcher, paths);
        let ahead = Batch { end: from, ..Batch::default() };
        Ok(Journal { tasks: self.clone(), task, watch, cursor: from, ahead })
    }
}

impl Journal {
    /// The next entry, waiting for one until the task has finished. Cancel-safe.
    pub async fn next(&mut self) -> Result<Option<Entry>, Error> {
        loop {
            match self.try_next().await? {
                None if !self.ahead.is_last => self.watch.changed().await,
                entry => return Ok(entry),
            }
        }
    }

    /// The next entry, if it has been written. Cancel-safe.
    pub async fn try_next(&mut self) -> Result<Option<Entry>, Error> {
        if self.ahead.entries.is_empty() {
            let (task, from) = (self.task.clone(), self.ahead.end);
            let read = self.tasks.on_store(move |store| match store.has(task.id)? {
                true => read(&task, from),
                false => Err(Error::NotFound(task.id)),
            });
            self.ahead = read.await?;
        }
        Ok(self.ahead.entries.pop_front().map(|(entry, after)| {
            self.cursor = after;
            entry
        }))
    }

    /// Where another reader would go on from the last entry that this one gave.
    pub fn cursor(&self) -> Cursor {
        self.cursor
    }
}

fn read(task: &Task, from: Cursor) -> Result<Batch, Error> {
    // Checked first, because the journal is complete once the terminal record exists.
    let finished = task.is_finished()?;
    let (path, mut batch) = (task.dir.join(JOURNAL), Batch { end: from, ..Batch::default() });
    let mut fill = || {
        let (mut file, mut line) = (BufReader::new(File::open(&path)?), Vec::new());
        file.seek(SeekFrom::Start(from.0))?;
        while batch.entries.is_empty() || batch.end.0 - from.0 < BATCH_BYTES {
            line.clear();
            file.read_until(b'\n', &mut line)?;
            let Some(whole) = line.strip_suffix(b"\n") else { break };
            batch.end.0 += line.len() as u64;
            batch.entries.extend(Entry::parse(whole).map(|entry| (entry, batch.end)));
        }
        Ok(())
    };
    unless_missing(fill()).map_err(Error::cannot("read", &path))?;
    Ok(Batch { is_last: finished && batch.entries.is_empty(), ..batch })
}
