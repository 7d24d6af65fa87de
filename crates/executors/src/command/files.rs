//! The files that a turn's command reads: its message, and the turns before it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use exeunt_attach::{BoxError, StoppedBy, Turn, TurnRecord};
use exeunt_detached::blocking;
use exeunt_sys::fs::{StorageError, private_file};
use serde::Serialize;

/// Nothing here is synced: a loss of power ends the command too, and its next run has them anew.
#[derive(Debug, Clone)]
pub(super) struct Files {
    dir: PathBuf,
    /// How many turns and bytes we have put in the history, so that a long task only appends.
    written: (usize, u64),
}

#[derive(Serialize)]
struct HistoryEntry<'a> {
    turn: u32,
    input: &'a str,
    result: &'a str,
    stopped_by: Option<StoppedBy>,
    truncated: bool,
}

impl Files {
    pub(super) fn new(dir: PathBuf) -> Self {
        Self { dir, written: (0, 0) }
    }

    pub(super) fn input(&self) -> PathBuf {
        self.dir.join("input")
    }

    pub(super) fn history(&self) -> PathBuf {
        self.dir.join("history.jsonl")
    }

    pub(super) async fn prepare(&mut self, turn: &Turn) -> Result<(), BoxError> {
        let (files, turn) = (self.clone(), turn.clone());
        let write = move || {
            let (input, history) = (files.input(), files.history());
            let message = || create(&input)?.write_all(turn.input().as_bytes());
            message().map_err(StorageError::of("write", &input))?;
            files.extend_history(turn.history()).map_err(StorageError::of("write", &history))
        };
        self.written = blocking("write a turn's files", write).await??;
        Ok(())
    }

    fn extend_history(&self, turns: &[TurnRecord]) -> io::Result<(usize, u64)> {
        let (path, (count, bytes)) = (self.history(), self.written);
        let is_as_left = bytes > 0 && fs::metadata(&path).is_ok_and(|file| file.len() == bytes);
        let (mut file, known) = match is_as_left {
            true => (File::options().append(true).open(&path)?, count),
            false => (create(&path)?, 0),
        };
        for TurnRecord { number, input, result, stopped_by, truncated, .. } in &turns[known..] {
            let (turn, stopped_by, truncated) = (*number, *stopped_by, *truncated);
            let mut line =
                serde_json::to_vec(&HistoryEntry { turn, input, result, stopped_by, truncated })?;
            line.push(b'\n');
            file.write_all(&line)?;
        }
        Ok((turns.len(), file.metadata()?.len()))
    }
}

fn create(path: &Path) -> io::Result<File> {
    private_file().truncate(true).open(path)
}
